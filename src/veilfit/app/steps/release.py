"""Making a release or a private model."""

from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from flask import abort, request

from veilfit.app.forms import Form, Step
from veilfit.app.running import Command
from veilfit.app.steps.budget import account_of
from veilfit.app.steps.page import render, table_page
from veilfit.app.wording import OFFERS
from veilfit.app.work import Work
from veilfit.errors import InputError
from veilfit.releases.registry import METHODS, Option

MODEL = "model"
_MODEL_OPTIONS = (
    *(option for option in METHODS["synthetic"].options if option.name in ("epsilon", "delta")),
    Option("classifier", str, "logistic gives odds ratios to publish; auto may predict better."),
)
_NEEDS_EPSILON = ("synthetic", "labels", MODEL)
_NEEDS_NO_OUTCOME = ("synthetic", "anonymize")
_CHOICES = {
    "solver": ("eigh", "jacobi"),
    "diversity": ("distinct", "share"),
    "grouping": ("random", "similar"),
    "classifier": ("auto", "logistic"),
}
"""The first of each is the default."""
_NAMES_A_COLUMN = ("sensitive", "group_by")
_CHIEF = ("epsilon", "k", "quasi", "classifier", "group_size", "sigma")
"""The options that the form shows at first."""


def _options(method: str) -> list[Option]:
    options = _MODEL_OPTIONS if method == MODEL else METHODS[method].options
    return [option for option in options if option.type is not dict]


def _value(option: Option, work: Work, form: Form) -> Any:
    if option.type is list:
        return form.columns(option.name, work)
    if option.name in _NAMES_A_COLUMN:
        return form.column(option.name, work)
    return form.text(option.name) if option.type is str else form.number(option.name, option.type)


def _step(method: str) -> Step:
    """All the methods share one step's turns, so that two open forms cannot both spend."""

    def build(work: Work, form: Form) -> Command:
        assert work.sides
        options = {option.name: _value(option, work, form) for option in _options(method)}
        if method in _NEEDS_EPSILON:
            options["epsilon"] = form.number("epsilon", needed=True)
        common = {**work.reading, "keep": work.having("keep")}
        budget = None if options.get("epsilon") is None else work.choices.budget
        if method == MODEL:
            output = work.unused("model-#.veilfit")
            return Command.of("train", work.sides[0], **common, **options, budget=budget, output=output)
        output = work.unused("release-#", "release-#.key")
        return Command.of(
            "protect", work.sides[0], **common, method=method, **options, budget=budget, output=output
        )

    def check(work: Work, command: Command) -> None:
        if "epsilon" not in command.options and "unaccounted" not in request.form:
            raise InputError("Tick --unaccounted to make a release that no budget can count.")
        if "epsilon" in command.options and work.choices.budget is None:
            raise InputError("Start a --budget first, so that what you spend is counted.")

    return Step(
        "release",
        "Training the private model" if method == MODEL else "Making the release",
        f"release?method={method}",
        build,
        ["unaccounted", *(option.name for option in _options(method))],
        then=lambda command: f"made/{PurePosixPath(command.options['output']).name}",
        prepare=check,
    )


@table_page("release")
def release(work: Work) -> str:
    compared, last = work.done("compare"), work.last("release")
    advice = (compared.result["recommended"] if compared and work.is_current(compared) else None) or {}
    offers = {k: v for k, v in OFFERS.items() if work.choices.label is not None or k in _NEEDS_NO_OUTCOME}
    method = request.args.get("method") or (
        advice["method"] if advice.get("method") in offers else "synthetic"
    )
    if method not in offers:
        abort(404)
    step, options = _step(method), _options(method)
    has_epsilon = any(option.name == "epsilon" for option in options)
    defaults = advice if advice.get("method") == method else {"epsilon": 1} if has_epsilon else {}
    unfinished = last is not None and last.state != "done" and last.request.page == step.page
    form = step.form(work, {name: _shown(value) for name, value in defaults.items()}, remember=unfinished)
    account = None
    with suppress(InputError):  # The job gives the reason, as the budget's page does.
        account = account_of(work)
    return render(
        "release.html",
        work,
        form=form,
        method=method,
        asked="method" in request.args,
        offers=offers,
        advice=advice,
        account=account,
        chief=[option for option in options if option.name in _CHIEF],
        further=[option for option in options if option.name not in _CHIEF],
        choices=_CHOICES,
        names_a_column=_NAMES_A_COLUMN,
        has_epsilon=has_epsilon,
        needs_epsilon=method in _NEEDS_EPSILON,
    )


def _shown(value: Any) -> Any:
    return f"{value:g}" if isinstance(value, float) else value
