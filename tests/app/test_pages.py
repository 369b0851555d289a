"""The pages' behaviour, with real jobs and no browser."""

import html
import io
import json
import re
import shlex
import signal
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from hashlib import sha256

import filelock
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import veilfit
from tests.app.conftest import TABLE, Owner
from veilfit.app import verbs
from veilfit.app.folder import plain_name
from veilfit.app.running import Command, Job, Request
from veilfit.app.steps.facts import _as_form
from veilfit.app.wording import LABELS, OFFERS, with_controls, without_flags
from veilfit.app.work import column_key as key
from veilfit.pages.rendering import environment
from veilfit.releases.registry import METHODS
from veilfit.tables.draft.text import schema_text
from veilfit.tables.schema_file import read_schema

LABELS_PAGE = "release?method=labels"


def words(response):
    return " ".join(html.unescape(re.sub("<.*?>", " ", response.text.partition("<main")[2])).split())


def charges(owner):
    return [entry.epsilon for entry in veilfit.budget(owner.root / "stays.budget").releases]


def stated(owner):
    return tomllib.loads((owner.root / f"{TABLE}.work/schema.toml").read_text(encoding="utf-8"))["columns"]


def test_a_form_spends_once_however_it_is_sent_again(owner):
    owner.accept("readmitted")
    form = owner.fill(LABELS_PAGE, "release", epsilon="1")
    other_tab = owner.fill("release?method=synthetic", "release", epsilon="0.5")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: owner.post(LABELS_PAGE, form), range(4)))
    assert "A job is running" in owner.post("facts", {"accept": f"{key('age')} values"}).text
    restarted = Owner(owner.root)
    restarted.post(LABELS_PAGE, form)
    restarted.wait()
    for page, sent in ((LABELS_PAGE, form), ("release?method=synthetic", other_tab)):
        assert "had been sent already" in restarted.post(page, sent).text
    restarted.post("budget", {"turn": "0", "epsilon": "3"})
    assert not restarted.work.running
    assert charges(owner) == [1]
    assert list(restarted.work.made) == ["release-1"]
    assert [path.name for path in owner.root.glob("*.budget")] == ["stays.budget"]

    # Each class is divided in proportion, so one outcome in the whole table moves who is in the release.
    assert "what remained after people were set aside" in words(owner.get("made/release-1/record"))

    # The people set aside are now fixed.
    before = (owner.root / f"{TABLE}.work/test.csv").read_bytes()
    same = {"label": key("diabetes"), "person": key("patient_id"), "test": "50"}
    owner.run("columns", "split", **same)
    assert owner.work.choices.label == "diabetes"
    assert owner.problem(owner.run("columns", "split", **same | {"person": ""}))[0] == "person"
    assert (owner.root / f"{TABLE}.work/test.csv").read_bytes() == before


def test_the_record_and_the_download_match_and_hold_no_more(owner, cli):
    page = "release?method=anonymize"
    assert "no budget can count" in words(owner.run(page, "release", k="5"))
    owner.run(page, "release", k="5", suppress="0.2", unaccounted="true")
    packed = zipfile.ZipFile(io.BytesIO(owner.get("made/release-1/download").data))
    assert sorted(packed.namelist()) == [f"release-1/{n}" for n in ("README.md", "data.csv", "release.json")]
    record = words(owner.get("made/release-1/record"))
    for name in packed.namelist():
        assert sha256(packed.read(name)).hexdigest() in record

    leaving = pd.read_csv(packed.open("release-1/data.csv")).columns
    listed = re.search("Columns that leave(.*)Columns that stay(.*?)Guarantee", record)
    columns = pd.read_csv(owner.root / TABLE).columns
    assert {name for name in columns if name in listed[1]} == set(leaving)
    assert {name for name in columns if name in listed[2]} == {"patient_id", "email"}
    # Its only figures are the options, the date and the version.
    figures = re.sub(
        r"[0-9a-f]{64}|\d{4}-\d\d-\d\d|veilfit \S+|SHA-256|release-1", "", record.partition("Record of")[2]
    )
    assert set(re.findall(r"\b\d+", figures)) <= {"5", "4", "2"}

    # The command that the page shows makes the same release.
    shown = html.unescape(
        re.search("<code>(veilfit protect .*?)</code>", owner.get("made/release-1").text)[1]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(owner.root)
        cli(*shlex.split(shown)[1:-1], "again")
    tables = (veilfit.load(owner.root / name).table for name in ("again", f"{TABLE}.work/release-1"))
    first, second = (sorted(table.to_csv(index=False).splitlines()) for table in tables)
    assert first == second

    with (owner.root / f"{TABLE}.work/release-1/data.csv").open("a") as file:
        file.write("\n")
    assert "has been changed" in words(owner.get("made/release-1/download"))


def test_every_method_has_a_form_whose_command_the_command_line_takes(owner):
    import typer

    from veilfit.cli.main import app

    assert set(OFFERS) == {*METHODS, "model"}
    assert {option.name for entry in METHODS.values() for option in entry.options} - {"hierarchy"} <= set(
        LABELS
    )
    commands = typer.main.get_command(app).commands
    for page in ("columns", "facts", "budget", "compare", *(f"release?method={name}" for name in OFFERS)):
        shown = re.findall("<code>(veilfit .*?)</code>", owner.get(page).text)
        assert shown
        for command in shown:
            _, verb, *rest = shlex.split(html.unescape(command))
            commands[verb].make_context(verb, rest)


@pytest.mark.parametrize(
    ("page", "step", "values", "control", "message"),
    [
        (LABELS_PAGE, "release", {"epsilon": "1,5"}, "epsilon", "must be a number"),
        (LABELS_PAGE, "release", {"epsilon": "nan"}, "epsilon", "must be a number"),
        ("release?method=pca", "release", {"epsilon": "1", "rows": "1.5"}, "rows", "whole number"),
        ("compare", "compare", {"method": "labels"}, None, "Must stay hidden"),
        ("columns", "split", {"test": "25"}, "label", "Choose the Outcome"),
        (
            "columns",
            "split",
            {"label": key("age"), "person": key("age"), "test": "25"},
            "person",
            "outcome too",
        ),
        ("columns", "split", {"label": key("age"), "test": "100"}, "test", "below 100"),
        ("facts", "codebook", {}, "codebook", "Choose the file"),
        ("test", "returned", {}, None, "Choose the model's file"),
    ],
)
def test_a_mistake_is_shown_beside_its_field_and_changes_nothing(owner, page, step, values, control, message):
    before = {path: path.stat().st_mtime_ns for path in owner.root.rglob("*.*") if path.is_file()}
    refused = owner.run(page, step, **values)
    at, said = owner.problem(refused)
    assert (refused.status_code, at) == (422, control)
    assert message in said
    assert "--" not in said
    assert {path: path.stat().st_mtime_ns for path in owner.root.rglob("*.*") if path.is_file()} == before


def test_a_suggestion_is_public_only_once_accepted_and_stays_marked(owner):
    assert owner.work.schema == {}
    assert "Accept for email" not in owner.get("facts").text
    owner.post("facts", {"accept": f"{key('sex')} values"})
    assert stated(owner) == {"sex": {"type": "category", "categories": ["female", "male"]}}
    assert owner.work.from_rows("sex") == ["type", "categories"]
    owner.post(f"facts/{key('age')}", {"type": "integer", "bounds": ["18", "110"], "cuts": "40, 65"})
    assert stated(owner)["age"] == {"type": "integer", "bounds": [18, 110], "cuts": [40, 65]}
    assert owner.get("facts").text.count("from the rows</span>") == 1

    refused = owner.post(f"facts/{key('age')}", {"type": "integer", "bounds": ["110", "18"]})
    assert owner.problem(refused)[0] == "bounds"
    assert stated(owner)["age"]["bounds"] == [18, 110]


def test_leaving_a_column_out_keeps_the_split_and_a_rule_that_names_it_is_no_obstacle(owner):
    owner.post(f"facts/{key('days')}", {"type": "integer", "only_if": key("sex"), "allowed": "male"})
    assert stated(owner)["days"]["only_if"] == {"sex": ["male"]}
    values = {
        "label": key("readmitted"),
        "person": key("patient_id"),
        "test": "25",
        f"role-{key('sex')}": "out",
    }
    owner.run("columns", "split", **values)
    schema = owner.root / owner.work.reading["schema"]
    assert "sex" not in veilfit.read_table(owner.root / owner.work.sides[0], drop="sex", schema=schema)
    assert owner.work.turns("split") == [1]
    assert owner.work.reading["drop"] == ["email", "sex"]


def test_a_codebook_states_facts_and_identifiers_that_survive_the_form(owner):
    dictionary = (
        'Variable / Field Name,Form Name,Field Type,Field Label,"Choices, Calculations, OR Slider Labels",'
        "Text Validation Type OR Show Slider Number,Text Validation Min,Text Validation Max,Identifier?,"
        "Branching Logic (Show field only if...)\n"
        "patient_id,stay,text,Record,,,,,,\n"
        "Age,stay,text,Age,,integer,18,110,,\n"
        'sex,stay,radio,Sex,"0, female | 1, male",,,,,\n'
        "ward,stay,text,Ward,,,,,y,\n"
        "days,stay,text,Days,,integer,1,30,,[sex] = '1'\n"
        "absent,stay,yesno,Not exported,,,,,,\n"
    )
    owner.post("facts", {"accept": f"{key('age')} values"})
    page = owner.run("facts", "codebook", codebook=(io.BytesIO(dictionary.encode()), "dictionary.csv"))
    assert "describes 5 of the table's 10 columns" in words(page)
    before = stated(owner)
    assert before["age"]["bounds"] == [18, 110]
    assert not owner.work.from_rows("age")
    assert owner.work.reading["drop"] == ["email", "ward"]
    for name in ("age", "sex", "ward", "days"):
        owner.post(f"facts/{key(name)}", _as_form(owner.work, before[name]))
    assert read_schema({"columns": stated(owner)}) == read_schema({"columns": before})


def test_an_outcome_of_numbers_leads_to_its_cuts(owner):
    owner.work.choosing(label="systolic").save()
    refused = owner.run("release?method=anonymize", "release", unaccounted="true")
    assert f'facts/{key("systolic")}">State facts of' in refused.text
    owner.post(f"facts/{key('systolic')}", {"type": "integer", "cuts": "140"})
    assert 'role="alert"' not in owner.get("release?method=anonymize").text


def test_a_table_is_never_replaced_by_an_upload(owner):
    home, before = f"{owner.guard.prefix}/", (owner.root / TABLE).read_bytes()
    owner.client.post(home, data={"file": (io.BytesIO(before), TABLE)})
    assert [path.name for path in owner.root.glob("*.csv")] == [TABLE]
    refused = owner.client.post(home, data={"file": (io.BytesIO(b"x"), "notes.docx")})
    assert "does not read .docx" in refused.text


def test_a_cancel_that_comes_after_the_charge_loses_nothing(owner, monkeypatch):
    owner.accept("readmitted")
    request = Request(
        TABLE, "", Command.of("protect", owner.work.sides[0], **owner.work.reading), {}, "", "", ""
    )
    request.command.options.update(method="labels", epsilon=1.0, budget="stays.budget", output="paid")
    owner.work.folder.write("job/request.json", asdict(request))
    save = veilfit.Release.save

    def save_after_a_cancel(release, path):
        assert charges(owner) == [1]
        signal.raise_signal(signal.SIGTERM)
        save(release, path)

    monkeypatch.setattr(veilfit.Release, "save", save_after_a_cancel)
    monkeypatch.chdir(owner.root)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        verbs.run(Job(owner.work.folder, "job"))
    except KeyboardInterrupt:
        pytest.fail("The budget was charged for nothing.")
    finally:
        signal.signal(signal.SIGTERM, before)
    assert veilfit.load("paid").method == "labels"


def test_a_job_of_an_earlier_start_runs_while_it_holds_its_lock(owner):
    job = owner.root / f"{TABLE}.work/.jobs/split/1"
    request = json.loads((job / "request.json").read_text())
    (job / "outcome.json").unlink()
    (job / "request.json").write_text(json.dumps(request | {"basis": owner.work.basis}))
    with filelock.FileLock(job / "lock"):
        assert "Setting people aside…" in owner.get("columns").text
    assert "stopped before it ended" in owner.problem(owner.get("columns"))[1]
    assert not owner.work.running


TEXTS = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)


@given(
    st.dictionaries(TEXTS, st.lists(TEXTS | st.integers(-99, 99) | st.booleans(), max_size=20), max_size=3)
)
def test_any_text_stays_text_in_a_schema(lists):
    columns = {name: {"categories": values, "only_if": {name: values}} for name, values in lists.items()}
    assert tomllib.loads(schema_text(columns, "A\nheading")) == {"columns": columns}


@given(st.lists(TEXTS | st.sampled_from(['"', "<i>", "--schema", "--drop ", "../", "\\", "&"])).map("".join))
def test_any_text_stays_text_in_a_message_and_a_name(text):
    shown = re.sub(r'</?bdi>|</a>|<a href="/t/[\w/]+">', "", with_controls(text, "/t/", ["<i>"]))
    assert not set(shown) & set('<>"')
    name = plain_name(text)
    assert name.isprintable()
    assert not re.search(r"[/\\]|^[.-]", name)


def test_a_reports_advice_names_controls_and_leaves_a_columns_name_alone():
    note = (
        environment("veilfit.report")
        .from_string("{{ note | unbroken }}")
        .render(note='Declare "--drop" in --schema, or raise --max-epsilon.')
    )
    shown = html.unescape(without_flags(note))
    assert shown == 'Declare "--drop" in <b>Public facts</b>, or raise <b>Largest ε</b>.'
