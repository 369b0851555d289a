"""A table of counts, with bounds for those that are suppressed. A table of groups is one with a single key."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from veilfit.arrays import Floats, Mask
from veilfit.errors import InputError, listing
from veilfit.tables.spelling import category_positions

ROUNDING = 0.05
"""Whole percentages of many classes can miss 100 by this share."""

Table = TypeVar("Table", bound="CountTable")


@dataclass(frozen=True, eq=False)
class CountTable:
    """A row for each cell, and a column for each class.

    Attributes
    ----------
    keys : DataFrame
        Each cell's key as text, under the rows' column names.
    low, high : ndarray of shape (n_cells, n_classes)
        Each count's bounds: equal where it is given, and infinite where nothing is said.
    is_absent : ndarray of shape (n_cells, n_classes)
        Where a count was left out, as publishers do with zeros, rather than marked as suppressed.
    totals, n_rows : ndarray of shape (n_cells,)
        All that each cell counts, or NaN where no column says; and the rows in it, once they are matched.
    percentages : tuple of str
        The columns that are written with a percent sign.
    class_column : str or None
        Its name, in long form.
    """

    origin: str
    keys: pd.DataFrame
    classes: tuple[str, ...]
    low: Floats
    high: Floats
    is_absent: Mask
    totals: Floats
    n_rows: Floats
    percentages: tuple[str, ...]
    class_column: str | None
    decimal_marks: tuple[str, str]
    """The likelier first."""

    @property
    def is_given(self) -> Mask:
        return self.low == self.high

    @property
    def least(self) -> Floats:
        """The least that each cell's classes add up to. A hidden count is not negative, whatever the noise."""
        return np.where(self.is_given, self.low, np.maximum(self.low, 0)).sum(axis=1)

    @property
    def rounding_base(self) -> int:
        """The number up to 10 of which every count is a multiple, or 1."""
        given = self.low[self.is_given]
        base = 1 if (given % 1).any() else int(np.gcd.reduce(given.astype(np.int64)))
        return base if 1 < base <= 10 else 1

    def name(self, cell: int | np.integer) -> str:
        """Name a cell for a message."""
        return ", ".join(f'{column} "{text}"' for column, text in self.keys.iloc[cell].fillna("").items())

    def refuse(self, faulty: Any, fault: str, remedy: str) -> None:
        """Name the first of the `faulty` cells, if there is one."""
        if faulty.any():
            raise InputError(f"{self.origin} {fault} for {self.name(faulty.argmax())}. {remedy}")

    def take(self, cells: Any) -> Self:
        parts = {
            name: getattr(self, name)[cells] for name in ("low", "high", "is_absent", "totals", "n_rows")
        }
        return replace(self, keys=self.keys.iloc[cells], **parts)

    def with_classes(self, classes: Sequence[str], places: Any = None) -> Self:
        """Keep or arrange some columns. One at place -1, or by default one of a new name, is absent."""
        if places is None:
            present = {name: place for place, name in enumerate(self.classes)}
            places = [present.get(name, -1) for name in classes]
        low, high, is_absent = (
            np.column_stack([values, np.full(len(values), last)])[:, places]
            for values, last in ((self.low, -np.inf), (self.high, np.inf), (self.is_absent, True))
        )
        return replace(self, classes=tuple(classes), low=low, high=high, is_absent=is_absent)

    def arranged(self, classes: Sequence[str], whose: str, *, partly: bool) -> Self:
        """Put the columns in the order of `classes`, however spelt. With `partly`, some may have no column."""
        places = category_positions(classes, self.classes)
        if set(places) - {-1} != set(range(len(self.classes))) or (-1 in places and not partly):
            raise InputError(
                f"{self.origin} has the classes {listing(self.classes)}, but {whose} {listing(classes)}. Name the "
                "classes alike. A key column must be a column of the rows too."
            )
        return self.with_classes(classes, places)

    def with_value(self, chosen: Mask, value: float) -> Self:
        return replace(self, low=np.where(chosen, value, self.low), high=np.where(chosen, value, self.high))

    def with_zeros(self, *, is_sure: bool = False) -> Self:
        """Take absent counts for zero: all of them if `is_sure`, or else where a cell's others account for its rows."""
        is_full = (self.least >= self.n_rows) | (is_sure or self.whole is not None)
        return self.with_value(self.is_absent & is_full[:, None], 0.0)

    @property
    def whole(self) -> float | None:
        """What a cell's shares add up to, 1 or 100, or None for a table of counts."""
        if set(self.percentages) & set(self.classes):
            return 100.0
        used = (self.is_given | self.is_absent).all(axis=1) & (self.n_rows > 0) & (self.least > 0)
        sums, n_rows = self.least[used], self.n_rows[used]
        if not used.any():
            return None
        whole = 100.0 if np.median(sums) > 10 else 1.0
        is_fractional = sums.max() < 2 and (self.low[self.is_given] % 1).any()
        # Most cells of a fine table may count one person each, so nearly all must look like shares.
        is_near = np.mean(np.abs(sums / whole - 1) <= ROUNDING) > 0.9
        is_nearer_than_rows = np.abs(sums - whole).sum() < np.abs(sums - n_rows).sum()
        return whole if is_fractional or (is_near and is_nearer_than_rows) else None
