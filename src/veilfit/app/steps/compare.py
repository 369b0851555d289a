"""Comparing the methods, and reading the report."""

from typing import Any

from flask import Response

from veilfit.app.forms import Form, Step
from veilfit.app.running import Command
from veilfit.app.steps.page import render, report_page, table_page
from veilfit.app.wording import OFFERS
from veilfit.app.work import Work
from veilfit.errors import InputError
from veilfit.releases.registry import METHODS

_SECRETS = {
    "membership": "Who is in the table",
    "attributes": "A person's values",
    "label": "A person's outcome",
}
_RECOMMENDABLE = [name for name in METHODS if name not in ("noise", "wavelet")]


def _compare(work: Work, form: Form) -> Command:
    assert work.sides
    hide, methods = form.values.getlist("hide"), form.values.getlist("method")
    if not hide:
        raise InputError("Tick one thing at least under --hide.")
    if not methods:
        raise InputError("Tick one --method at least.")
    return Command.of(
        "compare",
        work.sides[0],
        **work.reading,
        keep=work.having("keep"),
        hide=None if set(hide) == set(_SECRETS) else hide,
        method=None if set(methods) == set(METHODS) else methods,
        sensitive=form.columns("sensitive", work),
        positive=form.text("positive"),
        max_epsilon=form.number("max_epsilon"),
        budget=work.choices.budget if form.text("affordable") else None,
        output=work.file("report"),
        force=work.folder.has(work.file("report")),
    )


COMPARE = Step(
    "compare",
    "Comparing the methods",
    "compare",
    _compare,
    ("hide", "method", "sensitive", "positive", "max_epsilon"),
)


def _classes(work: Work) -> list[Any]:
    """List the outcome's classes, where they are known without reading the rows again."""
    if (label := work.choices.label) is None or "cuts" in work.schema.get(label, {}):
        return []
    facts = work.columns[label]
    return work.schema.get(label, {}).get("categories") or facts.values.get("categories") or facts.codes


@table_page("compare")
def compare(work: Work) -> str:
    form = COMPARE.form(work, {"hide": list(_SECRETS), "method": _RECOMMENDABLE, "affordable": "true"})
    done = work.done("compare") if work.folder.has(work.file("report/report.html")) else None
    return render(
        "compare.html",
        work,
        form=form,
        done=done,
        secrets=_SECRETS,
        methods=[(name, OFFERS[name].title) for name in OFFERS if name in METHODS],
        classes=_classes(work),
    )


@table_page("report", methods=("GET",))
def report(work: Work) -> Response:
    return report_page(work, "report/report.html")
