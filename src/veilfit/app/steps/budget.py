"""Starting or choosing a budget, and showing what it has spent."""

from functools import lru_cache

from flask import g, request
from werkzeug.datastructures import MultiDict

from veilfit.app.folder import TABLE_ENDINGS
from veilfit.app.forms import Form, filled, go, refuse_while_busy
from veilfit.app.running import Command
from veilfit.app.steps.page import render, table_page
from veilfit.app.work import Work
from veilfit.errors import InputError
from veilfit.jobs.budget import budget as budget_job
from veilfit.privacy.budget import Budget
from veilfit.privacy.guarantee import best_guess

_DEFAULTS = {"epsilon": 3, "delta": "0.00001"}
_EXAMPLES = (0.3, 1, 3, 10)


def budgets(work: Work) -> list[str]:
    return work.folder.files((".budget",))


def account_of(work: Work) -> Budget | None:
    name = work.choices.budget
    return None if name is None else _remembered(budget_job(work.folder.path(name)))


@lru_cache(maxsize=16)
def _remembered(account: Budget) -> Budget:
    """Return an equal account that has already worked out its sums, if there is one."""
    return account


def _start(work: Work, form: Form) -> Command:
    ending = max((e for e in TABLE_ENDINGS if work.table.lower().endswith(e)), key=len)
    stem = work.table[: -len(ending)]
    name = (
        work.folder.unused(f"{stem}-#.budget") if work.folder.is_taken(f"{stem}.budget") else f"{stem}.budget"
    )
    return Command.of("budget", name, epsilon=form.number("epsilon", needed=True), delta=form.number("delta"))


@table_page("budget")
def budget(work: Work) -> str | dict[str, str]:
    form = Form(filled(_DEFAULTS), ("epsilon", "delta"), turn=len(budgets(work)))
    try:
        if request.method == "POST":
            form.values = MultiDict(request.form)
            if "preview" in form.values:
                return {"command": str(_start(work, form))}
            _choose(work, form)
        form.command = _start(work, form)
    except InputError as error:
        form.refuse(str(error))
        g.status = 422
    account, unreadable = None, None
    try:
        account = account_of(work)
    except InputError as error:
        unreadable = str(error)
    return render(
        "budget.html",
        work,
        form=form,
        account=account,
        unreadable=unreadable,
        shown=account and Command.of("budget", str(work.choices.budget)),
        others=[name for name in budgets(work) if name != work.choices.budget],
        guesses={epsilon: best_guess(epsilon, 1e-6) for epsilon in _EXAMPLES},
    )


def _choose(work: Work, form: Form) -> None:
    refuse_while_busy(work, "budget")
    if "budget" in form.values:
        if (name := form.values["budget"]) not in budgets(work):
            raise InputError("That --budget is no longer in the folder.")
    elif form.values.get("turn", type=int) != form.turn:
        go(work, "budget")  # The form was sent twice, and a second budget would double the limit.
    else:
        command = _start(work, form)
        budget_job(work.folder.path(name := command.arguments[0]), **command.options)
    work.choosing(budget=name).save()
    go(work, "budget")


@table_page("meaning/<method>", methods=("GET",))
def meaning(work: Work, method: str) -> dict[str, str]:
    """Say what an ε means, as it is typed."""
    epsilon = request.args.get("epsilon", 0.0, float)
    if not 0 < epsilon <= 1e6:
        return {"meaning": ""}
    whose = "one row" if work.choices.person is None else "one person"
    guess = (
        f"which of two outcomes {whose} has"
        if method in ("labels", "groups")
        else f"whether {whose} is in the table"
    )
    return {"meaning": f"A 50–50 guess at {guess} can be raised to {best_guess(epsilon, 1e-6)}% at most."}
