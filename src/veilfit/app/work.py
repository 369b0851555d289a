"""The work on one table: what its owner has said, and what has been made. It lies in TABLE.work."""

import hashlib
import os
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from veilfit.app.folder import Folder
from veilfit.app.running import Job
from veilfit.tables.draft.facts import Facts
from veilfit.tables.draft.text import schema_text
from veilfit.tables.rules import rule_order
from veilfit.tables.schema_file import read_schema
from veilfit.tables.spelling import name_positions

Role = Literal["outcome", "person", "identifier", "out", "keep", "use"]
Keys = dict[str, Any]
"""One column's section of a schema."""

_SCHEMA_HEADING = (
    "What the owner stated as public in veilfit app. No guarantee covers it, and a release may show it."
)


def column_key(name: str) -> str:
    """Stand for a column in an address or a form, whatever characters its name has."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]


@dataclass(frozen=True)
class Choices:
    label: str | None = None
    person: str | None = None
    roles: dict[str, Role] = field(default_factory=dict)
    """For the columns that are identifiers, left out, or kept although they look like identifiers."""
    budget: str | None = None
    accepted: dict[str, Keys] = field(default_factory=dict)
    """The suggestions from the rows that the owner took as public."""


@dataclass(frozen=True)
class Work:
    """The files as they stood when they were first looked at."""

    folder: Folder
    table: str
    choices: Choices

    @classmethod
    def open(cls, folder: Folder, table: str) -> "Work":
        return cls(folder, table, Choices(**folder.read(f"{table}.work/choices.json")))

    def file(self, name: str) -> str:
        return f"{self.table}.work/{name}"

    def choosing(self, **changes: Any) -> "Work":
        return replace(self, choices=replace(self.choices, **changes))

    def save(self) -> None:
        self.folder.write(self.file("choices.json"), asdict(self.choices))

    # Jobs

    def turns(self, step: str) -> list[int]:
        place = self.folder.path(self.file(f".jobs/{step}"))
        return sorted(int(name) for name in os.listdir(place) if name.isdecimal()) if place.is_dir() else []

    @cached_property
    def jobs(self) -> dict[str, list[Job]]:
        """Each step's jobs, from the first to the last."""
        top = self.folder.path(self.file(".jobs"))
        steps = sorted(os.listdir(top)) if top.is_dir() else []
        names = {step: [self.file(f".jobs/{step}/{turn}") for turn in self.turns(step)] for step in steps}
        return {
            step: [Job(self.folder, name) for name in own if self.folder.has(f"{name}/request.json")]
            for step, own in names.items()
        }

    def last(self, step: str) -> Job | None:
        return next(reversed(self.jobs.get(step, [])), None)

    def done(self, step: str) -> Job | None:
        """Return the last job of a step that succeeded."""
        return next((job for job in reversed(self.jobs.get(step, [])) if job.state == "done"), None)

    @cached_property
    def running(self) -> Job | None:
        return next((job for step in self.jobs if (job := self.last(step)) and job.state == "running"), None)

    @cached_property
    def made(self) -> dict[str, Job]:
        """The job that made each release and model, by the file's name. One that was deleted still counts."""
        jobs = [job for own in self.jobs.values() for job in own if "made" in job.result]
        return {job.result["name"]: job for job in sorted(jobs, key=lambda job: job.result["date"])}

    @property
    def released(self) -> list[Job]:
        """The jobs that made something to hand over from the training table."""
        return [job for job in self.made.values() if "guarantee" in job.result]

    def unused(self, pattern: str, *others: str) -> str:
        """Name a new release or model. A name is never used twice, so that a record means one thing."""
        taken = {self.file(name) for name in self.made}
        return self.folder.unused(self.file(pattern), *map(self.file, others), taken=taken)

    # Columns

    @cached_property
    def columns(self) -> dict[str, Facts]:
        job = self.done("read")
        return {facts["name"]: Facts(**facts) for facts in job.result["columns"]} if job else {}

    @cached_property
    def names(self) -> dict[str, str]:
        """Each column's name, by its key."""
        return {column_key(name): name for name in self.columns}

    def role(self, name: str) -> Role:
        if name in (self.choices.label, self.choices.person):
            return "outcome" if name == self.choices.label else "person"
        if self.schema.get(name, {}).get("identifier"):
            return "identifier"
        return self.choices.roles.get(name, "use")

    def having(self, *roles: Role) -> list[str]:
        return [name for name in self.columns if self.role(name) in roles]

    @cached_property
    def used(self) -> list[str]:
        """The columns that a release or a model is made from."""
        return self.having("outcome", "keep", "use")

    @cached_property
    def sides(self) -> tuple[str, str] | None:
        """The training table and the people set aside, if both stand as the choices need them."""
        job = self.done("split")
        if job is None or job.request.command.options.get("person") != self.choices.person:
            return None
        if job.result["read"] != getattr(self.done("read"), "turn", None):
            return None
        sides = job.result["train"], job.result["test"]
        return sides if all(map(self.folder.has, sides)) else None

    @property
    def reading(self) -> dict[str, Any]:
        """The options by which jobs read the training table."""
        return {
            "label": self.choices.label,
            "person": self.choices.person,
            "drop": self.having("identifier", "out"),
            "schema": self.file("schema.toml") if self.schema else None,
        }

    @property
    def basis(self) -> str:
        """A digest of all that a report rests on, by which an outdated one is known."""
        split = self.done("split")
        return column_key(repr((self.reading, self.having("keep"), self.schema, split and split.turn)))

    def is_current(self, job: Job) -> bool:
        """Tell whether the choices stand as they did when a job started, so that its refusal or advice holds."""
        budget = job.request.command.options.get("budget", self.choices.budget)
        return job.request.basis == self.basis and budget == self.choices.budget

    # Public facts

    @cached_property
    def schema(self) -> dict[str, Keys]:
        """The sections of schema.toml, by the table's own names. The file may also be edited by hand."""
        stored = self.folder.read(self.file("schema.toml"))
        if not stored:
            return {}
        read_schema(stored)
        return self.matched(stored["columns"])

    def matched(self, sections: dict[str, Keys]) -> dict[str, Keys]:
        """Keep the sections of the columns that the table has."""
        names = list(self.columns)
        places = name_positions(list(sections), names)
        return {names[at]: keys for at, keys in zip(places, sections.values(), strict=True) if at >= 0}

    def save_schema(self, sections: dict[str, Keys]) -> None:
        """Check and write the schema. It is optional, so a rule that names a column now left out is passed over."""
        stated = {name: sections[name] for name in self.columns if sections.get(name)}
        rule_order(read_schema({"columns": stated}))
        self.folder.write(self.file("schema.toml"), schema_text(stated, _SCHEMA_HEADING, optional=True))

    def from_rows(self, name: str) -> list[str]:
        """Name the keys of a column's section that stand as the rows suggested them."""
        stated = self.schema.get(name, {})
        return [key for key, value in self.choices.accepted.get(name, {}).items() if stated.get(key) == value]
