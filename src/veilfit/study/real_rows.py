"""The real rows that a release is held against."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from veilfit.arrays import Floats, Integers, Mask
from veilfit.study.histograms import Bins
from veilfit.tables.schema import Schema

_ENOUGH_CASES = 30
"""By default the outcome is the rarest class with this many rows, since a rarer one shows no effect."""


def plain(schema: Schema, rows: pd.DataFrame) -> pd.DataFrame:
    """Return those of some columns that typed rows have: categories as they are, and the others as floats."""
    present = (column for column in schema if column.name in rows)
    return pd.DataFrame({c.name: rows[c.name].array if c.is_category else c.numbers(rows) for c in present})


@dataclass(frozen=True, eq=False)
class Side:
    """The members, or the control."""

    rows: pd.DataFrame
    persons: Integers
    weights: Floats

    @classmethod
    def of(cls, rows: pd.DataFrame, persons: Integers | None, rows_each: int | None) -> "Side":
        """Weigh the rows as a release does that counts a person as at most `rows_each` rows."""
        persons = np.arange(len(rows)) if persons is None else np.unique(persons, return_inverse=True)[1]
        sizes = np.bincount(persons)[persons]
        return cls(
            rows, persons, np.ones(len(rows)) if rows_each is None else np.minimum(rows_each / sizes, 1)
        )


@dataclass(frozen=True, eq=False)
class RealRows:
    schema: Schema
    """The attributes to compare, which in a wide table are not all, and then the label."""
    members: Side
    control: Side
    named_class: int | None

    @cached_property
    def positive(self) -> int:
        """The class whose odds and risks are checked."""
        if self.named_class is not None:
            return self.named_class
        counts = np.bincount(self.schema.columns[-1].codes(self.members.rows))
        ranked = np.argsort(-counts, kind="stable").tolist()
        return ranked[max(int(np.sum(counts >= _ENOUGH_CASES)), min(2, len(counts))) - 1]

    @property
    def outcome(self) -> str:
        return (self.schema.columns[-1].categories or ())[self.positive]

    def is_case(self, rows: pd.DataFrame) -> Mask:
        return self.schema.columns[-1].codes(rows) == self.positive

    @cached_property
    def plain(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The members and the control, as `plain` gives them."""
        return plain(self.schema, self.members.rows), plain(self.schema, self.control.rows)

    @cached_property
    def strongest(self) -> dict[str, Bins]:
        """The attributes' subgroups, from the column most tied to the outcome to the least.

        The control decides. Among columns chosen by the members, the members' effects would be too large.
        """
        (members, control), is_case = self.plain, self.is_case(self.control.rows)
        bins = {c.name: Bins.of(c, members[c.name], self.members.persons) for c in self.schema.columns[:-1]}
        return dict(
            sorted(bins.items(), key=lambda item: -_association(item[1].places(control[item[0]]), is_case))
        )


def _association(bins: Integers, is_case: Mask) -> float:
    """Return Pearson's χ² of the bins against the outcome, in standard deviations above what chance gives."""
    sizes, cases, rate = np.bincount(bins), np.bincount(bins, is_case), is_case.mean()
    if (freedom := np.count_nonzero(sizes) - 1) < 1 or rate in (0, 1):
        return -np.inf
    statistic = ((cases - rate * sizes) ** 2 / np.maximum(sizes, 1)).sum() / (rate * (1 - rate))
    return float((statistic - freedom) / np.sqrt(2 * freedom))
