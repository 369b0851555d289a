"""What passes between the threats, the risks and the verdicts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import pandas as pd

from veilfit.leakage.people import Integers, Panel
from veilfit.leakage.statistics import Floats, Ranking, Rates
from veilfit.releases.forms import Form, RowMap
from veilfit.releases.release import Release

Threat = Literal["release_only", "population", "known_rows", "key", "model"]
Risk = Literal["reconstruction", "inference", "membership", "label"]
Secret = Literal["attributes", "label", "membership"]
SECRETS: tuple[Secret, ...] = get_args(Secret)


@dataclass(frozen=True, eq=False)
class Subject:
    """A release, and the tools that the attacks borrow."""

    form: Form
    table: pd.DataFrame
    """Every released row. Rows in the original columns are typed as the panel's are."""
    release: Release | None = None
    """None for a table from another tool."""
    mapping: RowMap | None = None
    """The key's map."""
    generalised: tuple[str, ...] = ()
    """The columns that hold ranges or sets."""
    imitate: Callable[[pd.DataFrame], RowMap] | None = None
    """Runs the same method on an attacker's own labelled rows."""
    beliefs: Callable[[Floats], Floats] | None = None
    """For some people's attributes, each class's probability by a model trained on the release."""


@dataclass(frozen=True, eq=False)
class Links:
    """For each target, what an attacker who knows their attributes finds in the release."""

    closeness: Floats
    """Higher for someone more likely to be a member."""
    labels: Integers
    by_design: bool = False
    """As for the `Check` on the label."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A recipient's best estimate of the original table, under one threat."""

    threat: Threat
    panel: Panel
    own: Floats | None = None
    """For each member, the attributes read from their own row, if the release has a row for each person."""
    rows: Floats | None = None
    """The attributes read from every released row."""
    links: Links | None = None
    guesses: Floats | None = None
    """Each target's attributes, each guessed from the others, where the threat has already searched `rows`."""
    known_rows: int | None = None


@dataclass(frozen=True)
class Check:
    """One attack's outcome, before it is judged together with the others."""

    threat: Threat
    risk: Risk
    column: str | None
    measure: str
    outcome: Rates | Ranking
    known_rows: int | None = None
    among: str | None = None
    """The kind of target, if it is aimed at a few. They are too few to rule a leak out, so it can only show one."""
    by_design: bool = False
    """Whether the mechanism's noise was measured and fits its ε, so that a small gain is no sign of a false claim."""

    @property
    def secret(self) -> Secret:
        return "attributes" if self.risk in ("reconstruction", "inference") else self.risk


@dataclass(frozen=True)
class Disclosure:
    """Something that a release shows outright, so that no statistics are needed."""

    secret: Secret
    reason: str


@dataclass(frozen=True)
class Caveat:
    """Something that a recipient learns even if a secret passes its checks. It goes beside that verdict."""

    secret: Secret
    reason: str


@dataclass(frozen=True)
class Gap:
    """An attack that could not be run, or a fact that casts doubt on the release."""

    reason: str


@dataclass(frozen=True)
class Width:
    """Agrawal and Srikant's measure for a numeric column, in its standard deviations. Narrow is bad."""

    threat: Threat
    column: str
    confidence: float
    width: float
    known_rows: int | None = None


Evidence = Estimate | Check | Disclosure | Caveat | Gap
