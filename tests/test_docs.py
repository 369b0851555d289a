"""The manual's examples run, its links lead somewhere, and it names all that is public."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import typer

import veilfit
from veilfit.cli.demo import write_inputs
from veilfit.cli.main import app
from veilfit.tables import limits

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|console|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def name(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def quick_compare(one_strength, monkeypatch):
    monkeypatch.setattr("veilfit.study.trials._RUNS_IF_SMALL", 2)


def write_clinical_tables(data_dir):
    """Write what examples/clinical_tables.py does, from fewer rows, and of nhanes's columns those in use."""
    write_split = runpy.run_path(ROOT / "examples/clinical_tables.py")["write_split"]
    shutil.copytree(ROOT / "examples", "examples")
    Path("clinical").mkdir()
    write_split(pd.read_csv(data_dir / "clinical/visits.csv.gz", nrows=1600), Path("clinical"), "visits")
    schema = text("examples/nhanes.toml")
    blocks = [code for page in RUNNABLE for _, code in BLOCK.findall(text(page)) if " clinical/" in code]
    in_use = set(re.findall(r"\w+", " ".join([schema, text("examples/clinical.py"), *blocks])))
    nhanes = pd.read_csv(data_dir / "clinical/nhanes.csv.gz", nrows=600, usecols=in_use.__contains__)
    write_split(nhanes, Path("clinical"), "nhanes")
    # So few rows cannot settle a column's type through the noise.
    for column in nhanes.columns.difference(list(tomllib.loads(schema)["columns"])):
        kind = "number" if pd.api.types.is_numeric_dtype(nhanes[column]) else "category"
        schema += f'{column} = {{ type = "{kind}" }}\n'
    Path("examples/nhanes.toml").write_text(schema, encoding="utf-8")


RUNNABLE = [page for page in PAGES if BLOCK.search(text(page)) and page.name != "README.zh.md"]


@pytest.mark.parametrize("page", RUNNABLE, ids=name)
def test_examples_run(page, cli, quick_compare, request):
    """A page runs from top to bottom in an empty folder. A TOML block that opens with "# NAME" is saved."""
    if "make demo" in text(page):
        write_inputs(Path("veilfit-demo"))
    namespace = {"__name__": "__main__"}
    for language, code in BLOCK.findall(text(page)):
        if " clinical/" in code and not Path("clinical").exists():
            write_clinical_tables(request.getfixturevalue("data_dir"))
        if language == "python":
            exec(compile(code, name(page), "exec"), namespace)
        elif language == "toml":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code, encoding="utf-8")
        else:
            for command in re.findall(r"^\$ (.*)", code.replace("\\\n", ""), re.MULTILINE):
                program, *words = shlex.split(command, comments=True)
                assert program == "veilfit"
                cli(*words)


def test_both_readmes_have_the_same_examples_and_figures():
    english, chinese = text("README.md"), text("README.zh.md")
    assert BLOCK.findall(english) == BLOCK.findall(chinese)
    assert re.findall(r"\d*\.\d{2,}|[\d.]+%", english) == re.findall(r"\d*\.\d{2,}|[\d.]+%", chinese)


def test_the_clinical_example_runs(data_dir, tmp_path, monkeypatch, quick_compare, capsys):
    monkeypatch.chdir(tmp_path)
    write_clinical_tables(data_dir)
    runpy.run_path("examples/clinical.py")["run"](Path("clinical"), Path("job"))
    assert "all of one person's rows" in veilfit.load("job/release").statement
    assert len(veilfit.budget("job/visits.budget").releases) == 1
    assert "AUC" in capsys.readouterr().out


def test_a_new_method_takes_one_file_and_one_entry(tmp_path, people):
    module, entry, *_ = re.findall(r"```py\n(.*?)```", text("CONTRIBUTING.md"), re.DOTALL)
    (tmp_path / "clipped.py").write_text(module)
    people.to_csv(tmp_path / "people.csv", index=False)
    program = f"""
import veilfit.releases.methods
from veilfit.releases.registry import METHODS, Entry, Option
veilfit.releases.methods.__path__.append(".")
{entry}
for tried in veilfit.compare("people.csv", label="outcome", method="clipped", seed=0).to_dict()["methods"]:
    print(tried["options"]["limit"], tried["verdicts"]["attributes"], tried["auc"] > 0.9)
"""
    found = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert sorted(found.splitlines()) == ["1.0 exposed True", "2.0 exposed True"]


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", text(page), flags=re.DOTALL)
    prose = re.sub(r'<img src="(.*?)"', r"](\1)", prose)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings], path


def test_the_references_name_every_command_flag_and_public_name():
    commands = typer.main.get_command(app).commands
    flags = {
        flag for command in commands.values() for p in command.params for flag in p.opts if flag[0] == "-"
    }
    assert {*commands, *flags} <= set(re.findall(r"[\w-]+", text("docs/commands.md")))
    assert set(veilfit.__all__) <= set(re.findall(r"\w+", text("docs/api.md")))


def test_the_limits_are_stated():
    stated = re.findall(r"\d[\d,]*\d", text("docs/tables.md"))
    assert {f"{value:,}" for key, value in vars(limits).items() if key.isupper()} <= set(stated)
