"""The people whom the attacks aim at: members of the table, and a control who are not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from veilfit.errors import counted, listing
from veilfit.leakage.statistics import Floats, Rates
from veilfit.tables.schema import Column, Schema

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Prints = NDArray[np.uint64]

MOST_TARGETS, MOST_COLUMNS = 4_000, 100
CLOSE = 0.1
"""A number counts as recovered within this many standard deviations."""

_FEWEST_SINGLES = 30
_UNLIKELY = 1e-4
_OUTLIERS = 0.1
_MOST_CANDIDATES = 200_000


def fingerprints(values: Floats) -> Prints:
    """Hash each row. Fractions count to float32's precision, so that a row survives any way of saving it."""
    prints = np.zeros(len(values), np.uint64)
    for column in values.T:
        fraction, exponent = np.frexp(column)
        rounded = np.where(
            column == np.floor(column), column, np.ldexp(np.float32(fraction), exponent, dtype=float)
        )
        plain = np.where(np.isnan(column), np.inf, rounded + 0.0)
        prints = pd.util.hash_array(prints ^ pd.util.hash_array(plain))
    return prints


@dataclass(frozen=True, eq=False)
class People:
    values: Floats
    """The attributes, as `Schema.numbers`."""
    labels: Integers
    persons: Integers | None = None
    """A number for each row's person. None if each row is taken to be one."""

    @classmethod
    def of(
        cls, schema: Schema, label: Column, frame: pd.DataFrame, persons: Integers | None = None
    ) -> "People":
        return cls(schema.numbers(frame), label.codes(frame), persons)

    @classmethod
    def joined(cls, *parts: "People") -> "People":
        return cls(np.vstack([p.values for p in parts]), np.concatenate([p.labels for p in parts]))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Integers | Mask) -> "People":
        return People(
            self.values[rows], self.labels[rows], None if self.persons is None else self.persons[rows]
        )

    def mapped(self, function: Callable[[Floats], Floats]) -> "People":
        return replace(self, values=function(self.values))

    @property
    def owners(self) -> Integers:
        """Each row's person, numbered from 0 in the order in which they first appear."""
        return np.arange(len(self)) if self.persons is None else pd.factorize(self.persons)[0]

    @cached_property
    def prints(self) -> Prints:
        return fingerprints(self.values)

    def digest(self) -> int:
        """Hash the rows with their labels. The digests of batches add up, modulo 2**64, in any order."""
        return int(pd.util.hash_array(self.prints ^ pd.util.hash_array(self.labels.astype(np.int64))).sum())


@dataclass(frozen=True, eq=False)
class Original:
    """What is kept of every row of the original, however large it is."""

    prints: Prints
    persons: Integers
    digest: int

    @classmethod
    def of(cls, members: People) -> "Original":
        return cls(members.prints, members.owners, members.digest())


@dataclass(frozen=True, eq=False)
class Census:
    """Every row of both kinds, for the search for copies."""

    members: People
    outsiders: People
    digest: int
    """`People.digest` of the whole table."""
    without_doubles: tuple[tuple[Prints, Integers], ...]
    """For members and for outsiders, the fingerprint and the person of each row that no other member has."""

    def mapped(self, function: Callable[[Floats], Floats]) -> "Census":
        return replace(self, members=self.members.mapped(function), outsiders=self.outsiders.mapped(function))

    @cached_property
    def everyone(self) -> People:
        """The members, and then the outsiders."""
        return People.joined(self.members, self.outsiders)

    @cached_property
    def n_members(self) -> int:
        return int(self.members.owners.max()) + 1

    @cached_property
    def persons(self) -> Integers:
        return np.append(self.members.owners, self.outsiders.owners + self.n_members)

    @property
    def n_people(self) -> int:
        return int(self.persons.max()) + 1

    @property
    def has_repeats(self) -> bool:
        """Whether some member has several rows."""
        return self.n_members < len(self.members)

    @cached_property
    def units(self) -> Integers:
        """Number the rows so that one person's share a number. Where people are not named, equal rows do."""
        if self.members.persons is not None:
            return self.persons
        return pd.factorize(self.everyone.prints)[0]


@dataclass(frozen=True, eq=False)
class Panel:
    """Targets of both kinds, in random order. A release that ignored its table could not tell them apart.

    Each target is one row of one person, so that every rate and interval counts people.
    """

    schema: Schema
    label: Column
    members: People
    outsiders: People
    """Everyone known who is not in the table."""
    eligible: Mask
    """The outsiders who may serve as the control."""
    columns: tuple[int, ...]
    """The attributes whose recovery is measured."""
    census: Census
    most: int = MOST_TARGETS
    notes: tuple[str, ...] = ()
    limitations: tuple[str, ...] = ()
    """Reasons why finding no leak would mean little."""
    alike: bool = True
    """Whether members and control look like one population."""
    overlap: str | None = None
    """The note that says so, if the control holds rows of the table."""

    @property
    def by_person(self) -> bool:
        return self.members.persons is not None

    @cached_property
    def control(self) -> People:
        return self.outsiders[np.flatnonzero(self.eligible)[: self.most]]

    @cached_property
    def targets(self) -> People:
        """The members, and then the control."""
        return People.joined(self.members, self.control)

    @cached_property
    def at_risk(self) -> dict[str, Mask]:
        """Kinds of target on whom a leak may show that an average over everyone would hide."""
        rarity = np.zeros(len(self.targets))
        for values, categorical in zip(self.targets.values.T, self.categorical, strict=True):
            distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
            if not categorical:
                present = np.where(np.isnan(distinct), 0, counts)
                tails = np.minimum(np.cumsum(present), np.cumsum(present[::-1])[::-1])
                counts = np.maximum(tails, counts)
            rarity -= np.log(counts[codes])
        labels = self.targets.labels
        classes, sizes = np.unique(labels, return_counts=True)
        kinds = {
            "outliers": rarity > np.quantile(rarity, 1 - _OUTLIERS),
            "the rarest class": labels == classes[sizes.argmin()],
        }
        if self.members.persons is not None and self.control.persons is not None:
            sides = ((self.members, self.census.members), (self.control, self.census.outsiders))
            n_rows = np.concatenate(
                [pd.Series(all_.persons).value_counts()[some.persons] for some, all_ in sides]
            )
            kinds["people with the most rows"] = n_rows >= max(np.quantile(n_rows, 1 - _OUTLIERS), 2)
        return {name: kind for name, kind in kinds.items() if all(side.any() for side in self.sides(kind))}

    @cached_property
    def centre(self) -> Floats:
        return np.ma.masked_invalid(self.targets.values).mean(axis=0).filled(0.0)

    @cached_property
    def spread(self) -> Floats:
        """Each column's standard deviation. Both kinds of target count alike, so that it favours neither."""
        spread = np.ma.masked_invalid(self.targets.values).std(axis=0).filled(0.0)
        return np.where(spread > 0, spread, 1.0)

    @cached_property
    def categorical(self) -> Mask:
        return np.array([column.kind in ("category", "boolean") for column in self.schema])

    def recovered(self, guesses: Floats, truth: Floats) -> Mask:
        """Tell which guesses are right: a category exactly, a number closely, a missing value as missing."""
        near = np.abs(guesses - truth) <= np.where(self.categorical, 0, CLOSE * self.spread)
        return near | (np.isnan(guesses) & np.isnan(truth))

    def errors(self, guesses: Floats, truth: Floats) -> Floats:
        """Return how wrong each guess is, up to 1 for another category or for two standard deviations."""
        gaps = np.abs(guesses - truth) / np.where(self.categorical, 1, 2 * self.spread)
        return np.where(np.isnan(guesses) & np.isnan(truth), 0, np.fmin(gaps, 1))

    def sides(self, of_targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return of_targets[: len(self.members)], of_targets[len(self.members) :]

    def frame(self, people: People) -> pd.DataFrame:
        """Return some people's typed rows, with their labels."""
        frame = self.schema.from_numbers(people.values)
        frame[self.label.name] = self.label.from_numbers(people.labels)
        return frame

    def limited(self, most: int) -> "Panel":
        return replace(self, members=self.members[:most], most=min(most, self.most))

    def rounded(self, precision: Callable[[Floats], Floats]) -> "Panel":
        members, outsiders = self.members.mapped(precision), self.outsiders.mapped(precision)
        return replace(self, members=members, outsiders=outsiders, census=self.census.mapped(precision))

    def lending(self) -> tuple["Panel", People]:
        """Give half of the outsiders to the attacker. Those can no longer be in the control."""
        chosen = np.flatnonzero(self.eligible)
        cut = int(chosen[min((len(chosen) - 1) // 2, self.most - 1)]) + 1
        return replace(self, outsiders=self.outsiders[:cut], eligible=self.eligible[:cut]), self.outsiders[
            cut:
        ]


def choose_panel(
    schema: Schema,
    label: Column,
    members: People,
    outsiders: People,
    sensitive: Sequence[str],
    rng: np.random.Generator,
    *,
    whole: Original | None = None,
) -> Panel:
    """Choose the targets. `whole` says that the outsiders come from elsewhere, and `members` may be a sample.

    A person with a double in the table is in it and out of it at once, which would hide a leak. So a target
    has no double among the other members: the same rule for both kinds, which keeps them alike.
    """
    original = whole or Original.of(members)
    members, outsiders = members[rng.permutation(len(members))], outsiders[rng.permutation(len(outsiders))]
    pairs = pd.DataFrame({"print": original.prints, "person": original.persons}).drop_duplicates()
    alone = pairs[~pairs["print"].duplicated(keep=False)]
    prints = outsiders.prints
    apart = ~pd.Series(prints).isin(original.prints).to_numpy()
    without_doubles = (
        (alone["print"].to_numpy(), alone["person"].to_numpy()),
        (prints[apart], outsiders.owners[apart]),
    )
    census = Census(members, outsiders, original.digest, without_doubles)
    inside, outside = (np.unique(side.owners, return_index=True)[1] for side in (members, outsiders))
    # Someone with many rows tends to appear early, so the people are shuffled again.
    inside, outside = rng.permutation(inside)[:_MOST_CANDIDATES], rng.permutation(outside)
    members, outsiders, eligible = members[inside], outsiders[outside], apart[outside]
    single = pd.Series(members.prints).isin(alone["print"]).to_numpy()
    notes, limitations, overlap = [], [], None
    if whole is not None and Rates.of(single, eligible).interval(_UNLIKELY)[0] > 0:
        overlap = (
            f"The control overlaps the original: {np.mean(~eligible):.0%} of its rows are also there. It should "
            "hold other people."
        )
        notes.append(overlap)
    if any(kept.sum() < min(_FEWEST_SINGLES, len(kept) / 2) for kept in (single, eligible)):
        limitations.append("Nearly every row has a double, so members cannot be told from the control.")
        single, eligible = np.ones_like(single), np.ones_like(eligible)
    elif (left_out := max(np.mean(~single), np.mean(~eligible))) >= 0.01:
        notes.append(
            f"Up to {left_out:.0%} of the rows have a double in the table. The search for copies covers "
            "them, and the other attacks aim at the rest."
        )
    named = {schema.names.index(name) for name in sensitive}
    others = [int(place) for place in rng.permutation(len(schema)) if place not in named]
    columns = sorted([*named, *others[: max(MOST_COLUMNS - len(named), 0)]])
    if len(columns) < len(schema):
        notes.append(
            f"Recovery is measured for {len(columns):,} of {counted(len(schema), 'column')}: any named with "
            "--sensitive, and others at random."
        )
    targets = members[np.flatnonzero(single)[:MOST_TARGETS]]
    panel = Panel(schema, label, targets, outsiders, eligible, tuple(columns), census)
    if unlike := _unlike(panel) if whole is not None else []:
        limitations.append(
            f"The control differs from the original in {listing(unlike)}, so it is not from the same population. "
            "That can hide a leak, or look like one."
        )
    return replace(
        panel, notes=tuple(notes), limitations=tuple(limitations), alike=not unlike, overlap=overlap
    )


def _unlike(panel: Panel) -> list[str]:
    """Name the columns in which members and control differ by more than chance would explain."""
    names, found = [*panel.schema.names, panel.label.name], []
    table = np.column_stack([panel.targets.values, panel.targets.labels])
    for name, values, categorical in zip(names, table.T, [*panel.categorical, True], strict=True):
        filled = np.where(np.isnan(values), -np.inf, values)
        if not categorical:
            filled = np.searchsorted(np.quantile(filled, np.arange(1, 8) / 8, method="lower"), filled)
        _, codes, counts = np.unique(filled, return_inverse=True, return_counts=True)
        # The test needs several people of the smaller side in each cell, so rare values are pooled.
        enough = 10 * len(values) / min(len(panel.members), len(panel.control))
        codes = np.where(counts[codes] < enough, len(counts), codes)
        cells = np.array([np.bincount(side, minlength=len(counts) + 1) for side in panel.sides(codes)])
        cells = cells[:, cells.sum(axis=0) >= enough]
        if cells.shape[1] > 1 and (
            not cells.sum(axis=1).all() or stats.chi2_contingency(cells).pvalue < 10 * _UNLIKELY / len(names)
        ):
            found.append(name)
    return found
