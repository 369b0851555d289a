"""Reading a table, saying what each column is, and setting people aside."""

import re
from typing import Any, NoReturn

from veilfit.app.forms import Form, Step, filled, go, with_roles
from veilfit.app.running import Command
from veilfit.app.steps.page import render, table_page
from veilfit.app.work import Work, column_key
from veilfit.errors import InputError

_TEST_PERCENT = 25
_READING = ("sheet", "encoding", "hidden", "columns", "drop")


def _read(work: Work, form: Form) -> Command:
    options: dict[str, Any] = {name: form.text(name) for name in _READING}
    options["drop"] = [name for line in (options["drop"] or "").splitlines() if (name := line.strip())]
    return Command.of("schema", work.table, **options, output=work.file("draft.toml"))


def _refuse_once_released(work: Work, _: Command) -> None:
    if work.released:
        raise InputError(
            "Something has been released from this table, so the same people must stay set aside. To start again, "
            "add the table under another name, and give it the same --budget."
        )


READ = Step("read", "Reading the table", "columns", _read, _READING, prepare=_refuse_once_released)


def start_reading(work: Work) -> NoReturn:
    """Open a table's first page. If it has never been read, read it."""
    if not work.turns(READ.name):
        READ.start(work, Form(filled({}), turn=1))
    go(work, "columns")


def _choose(work: Work, form: Form) -> Work:
    if form.text("label") is None:
        raise InputError("Choose the --label, or say that there is none.")
    label = None if form.text("label") == "none" else form.column("label", work)
    person = form.column("person", work)
    if label is not None and label == person:
        raise InputError("The --person cannot be the outcome too.")
    if work.released and person != work.choices.person:
        raise InputError("The --person cannot change, since something has been released from this table.")
    work = with_roles(_with_flagged(work), form)
    # A column that stops being the person must not start to leave.
    former = {} if work.choices.person in (None, person, label) else {work.choices.person: "identifier"}
    work = work.choosing(label=label, person=person, roles=work.choices.roles | former)
    if label is not None and work.schema.get(label, {}).get("identifier"):
        raise InputError(f'"{label}" is an identifier in --schema, so it cannot be the outcome.')
    if not work.having("use", "keep"):
        raise InputError("Every column is left out. Use one at least.")
    return work


def _split(work: Work, form: Form) -> Command:
    read, percent = work.done("read"), form.number("test", needed=True)
    if read is None:
        raise InputError("Read the table first.")
    if not 0 < percent < 100:
        raise InputError("--test must be above 0 and below 100 percent.")
    return Command.of(
        "split",
        work.table,
        label=work.choices.label,
        person=work.choices.person,
        test=percent / 100,
        format="parquet" if read.result["needs_parquet"] else None,
        **{name: read.request.command.options.get(name) for name in _READING},
        output=work.file("").rstrip("/"),
        force=bool(work.turns("split")),
    )


def _keep_the_split(work: Work, command: Command) -> None:
    """Leave the same people aside if only the columns' roles have changed."""
    earlier = work.done("split")
    if earlier and work.sides:
        before = earlier.request.command.options
        if work.released or all(before.get(name) == command.options.get(name) for name in ("label", "test")):
            work.save()
            go(work, "facts")
    _refuse_once_released(work, command)


SPLIT = Step(
    "split",
    "Setting people aside",
    "columns",
    _split,
    ("label", "person", "test"),
    then=lambda _: "facts",
    choose=_choose,
    prepare=_keep_the_split,
)


def _with_flagged(work: Work) -> Work:
    """Until the owner has spoken of a column that looks like an identifier, it is taken for one."""
    flagged = {name: "identifier" for name, facts in work.columns.items() if facts.identifier}
    return work.choosing(roles=flagged | work.choices.roles)


def _suggested(work: Work) -> Work:
    work = _with_flagged(work)
    if work.turns("split"):
        return work
    return work.choosing(
        person=next((name for name, facts in work.columns.items() if facts.repeated_id), None)
    )


def _sheets(form: Form) -> list[str]:
    """Return a workbook's sheets, if a refusal lists them all."""
    listed = re.search(r': ("[^"]*"(, "[^"]*")*)\. Choose one with --sheet', form.problem or "")
    return re.findall(r'"([^"]*)"', listed[1]) if listed else []


@table_page("columns", after_split=False)
def columns(work: Work) -> str:
    reading = READ.form(work, {})
    shown, split = _suggested(work), work.last("split")
    label, person = (
        None if name is None else column_key(name) for name in (shown.choices.label, shown.choices.person)
    )
    defaults = {
        "label": label or ("none" if split else ""),
        "person": person,
        "test": f"{100 * split.request.command.options['test']:g}" if split else _TEST_PERCENT,
    }
    form = SPLIT.form(work, defaults, remember=split is not None and split.state != "done")
    read = work.done("read")
    return render(
        "columns.html",
        work,
        reading=reading,
        form=form,
        read=read,
        shown=shown,
        sheets=_sheets(reading),
        changed=read and read.result["changed"] != work.folder.path(work.table).stat().st_mtime_ns,
    )
