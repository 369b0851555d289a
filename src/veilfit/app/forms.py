"""Forms: reading what was typed, putting a refusal beside its field, and starting each job once."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from flask import abort, flash, g, jsonify, redirect, request, url_for
from werkzeug.datastructures import MultiDict

from veilfit.app.running import Command, Job, Request
from veilfit.app.wording import options_named
from veilfit.app.work import Work
from veilfit.errors import InputError, flag

BUSY = "A job is running on this table, so nothing was changed. Wait for it, or cancel it."
_ROLE = "role-"


@dataclass
class Form:
    values: MultiDict[str, str]
    fields: Collection[str] = ()
    """The controls that a refusal may stand beside, by the options' names."""
    step: str = ""
    turn: int = 0
    """Which job of its step it will start. A form that is sent twice asks for the same turn."""
    command: Command | None = None
    job: Job | None = None
    """The step's last job."""
    problem: str | None = None
    at: str | None = None
    """The field that the problem concerns."""
    findings: list[dict[str, Any]] = field(default_factory=list)

    def refuse(self, message: str, at: str | None = None) -> None:
        self.problem = message
        self.at = at or next((name for name in options_named(message) if name in self.fields), None)

    def text(self, name: str) -> str | None:
        return self.values.get(name, "").strip() or None

    def number(self, name: str, kind: Callable[[str], Any] = float, *, needed: bool = False) -> Any:
        if (text := self.text(name)) is None and not needed:
            return None
        try:
            if math.isfinite(number := kind(text or "")):
                return number
        except (ValueError, OverflowError):
            pass
        example = "a whole number, such as 10" if kind is int else "a number, such as 0.5"
        raise InputError(f"{flag(name)} must be {example}.")

    def columns(self, name: str, work: Work) -> list[str]:
        """Return the columns that a control names by their keys."""
        keys = [key for key in self.values.getlist(name) if key]
        if not work.names.keys() >= set(keys):
            raise InputError(f"A column of {flag(name)} is no longer in the table. Choose again.")
        return [work.names[key] for key in keys]

    def column(self, name: str, work: Work) -> str | None:
        return next(iter(self.columns(name, work)), None)


def filled(values: Mapping[str, Any]) -> MultiDict[str, str]:
    """Hold default values as a sent form would."""
    lists = {name: value if isinstance(value, list) else [value] for name, value in values.items()}
    return MultiDict({name: [str(each) for each in own if each is not None] for name, own in lists.items()})


def go(work: Work, page: str) -> NoReturn:
    abort(redirect(base_of(work) + page, 303))


def base_of(work: Work) -> str:
    return url_for("steps.table_home", table=work.table)


def refuse_while_busy(work: Work, page: str) -> None:
    if work.running:
        flash(BUSY)
        go(work, page)


def with_roles(work: Work, form: Form) -> Work:
    """Apply what a form says of single columns. A refusal's remedies are such controls too."""
    roles = dict(work.choices.roles)
    for control, role in form.values.items():
        if control.startswith(_ROLE) and (name := work.names.get(control.removeprefix(_ROLE))) is not None:
            roles.pop(name, None)
            if role != "use":
                # What is not understood must not let a column out.
                roles[name] = "keep" if role == "keep" else "identifier" if role == "identifier" else "out"
    return work.choosing(roles=roles)


@dataclass(frozen=True)
class Step:
    """A form that starts a job."""

    name: str
    title: str
    """What the page says while the job runs."""
    page: str
    build: Callable[[Work, Form], Command]
    """Spells the command, or raises `InputError`. It changes nothing."""
    fields: Collection[str] = ()
    then: Callable[[Command], str] | None = None
    """The page to show when the job is done, if it is another."""
    choose: Callable[[Work, Form], Work] = with_roles
    prepare: Callable[[Work, Command], None] | None = None
    """Runs just before the job starts. It may refuse, or store a file that came with the form."""

    def form(self, work: Work, defaults: Mapping[str, Any], *, remember: bool = True) -> Form:
        """Return the form to show. If it has just been sent and is in order, start the job and redirect instead.

        With `remember`, it shows what was last sent, and the refusal if there was one.
        """
        job, turn = work.last(self.name), max(work.turns(self.name), default=0) + 1
        form = Form(filled(defaults), self.fields, self.name, turn, job=job if remember else None)
        if request.method == "POST" and request.form.get("step") == self.name:
            form.values, form.job = MultiDict(request.form), None
            try:
                self._submit(work, form)
            except InputError as error:
                form.refuse(str(error))
                g.status = 422
        elif form.job:
            form.values = MultiDict(form.job.request.form)
            if form.job.state not in ("running", "done") and work.is_current(form.job):
                form.refuse(form.job.outcome["message"])
                form.findings = form.job.outcome.get("findings", [])
        form.command = self._command(work, form)
        return form

    def _command(self, work: Work, form: Form) -> Command | None:
        try:
            return self.build(self.choose(work, form), form)
        except InputError:
            return None

    def _submit(self, work: Work, form: Form) -> NoReturn:
        if "preview" in form.values:
            abort(jsonify(command=str(self._command(work, form) or "Fill in the form to see the command.")))
        if form.values.get("turn", type=int) != form.turn:
            self._already_sent(work, form)
        self.start(work, form)

    def start(self, work: Work, form: Form) -> NoReturn:
        refuse_while_busy(work, self.page)
        work = self.choose(work, form)
        command = self.build(work, form)
        if self.prepare:
            self.prepare(work, command)
        work.save()
        # What a form said of single columns is now among the choices, which may change again.
        sent = {name: values for name, values in form.values.lists() if not name.startswith(_ROLE)}
        wanted = Request(
            work.table,
            self.title,
            command,
            sent,
            work.basis,
            self.page,
            self.then(command) if self.then else self.page,
        )
        try:
            Job.start(work.folder, work.file(f".jobs/{self.name}/{form.turn}"), wanted)
        except FileExistsError:
            self._already_sent(work, form)
        go(work, self.page)

    def _already_sent(self, work: Work, form: Form) -> NoReturn:
        """Show what came of the first sending. A double click needs no remark."""
        turn = form.values.get("turn", type=int)
        job = next((job for job in work.jobs.get(self.name, []) if job.turn == turn), None)
        same = job and all(form.values.getlist(k) == sent for k, sent in job.request.form.items())
        if not (job and same and job.state == "running"):
            flash("That form had been sent already, so nothing more was done or spent.")
        go(work, job.request.then if job and job.state == "done" else job.request.page if job else self.page)
