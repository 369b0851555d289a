"""The terms in which questions are asked about the rows.

Each class here is plain public data with one rule, which gives a row a cell from that row alone.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.tables.schema import SECONDS_A_DAY, Column
from veilfit.tables.spelling import fold
from veilfit.tables.steps import Step, first_step

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Codes = NDArray[np.uint16]
"""A row for each row, and a column for each axis."""


class Axis(Protocol):
    @property
    def size(self) -> int:
        """The number of cells."""

    def cells(self, frame: pd.DataFrame) -> Integers:
        """Give each row a cell below `size`."""


def measure(column: Column, frame: pd.DataFrame) -> Floats:
    """Return a column's numbers, with dates in days and timestamps in whole seconds."""
    values = column.numbers(frame)
    return np.rint(values * SECONDS_A_DAY) if column.kind == "datetime" else values


def unit_ratio(column: Column, other: Column) -> float:
    """Return what turns the `measure` of `other` into the unit of `column`."""
    return float(SECONDS_A_DAY) ** ((column.kind == "datetime") - (other.kind == "datetime"))


@dataclass(frozen=True)
class Quantity:
    """A column's number, or how far it lies above that of the first of some `bases` that is not missing."""

    column: Column
    bases: tuple[Column, ...] = ()

    def values(self, frame: pd.DataFrame) -> Floats:
        own = measure(self.column, frame)
        if not self.bases:
            return own
        base = first_present([measure(base, frame) * unit_ratio(self.column, base) for base in self.bases])
        with np.errstate(over="ignore"):
            return (own - (np.ceil(base) if self.column.is_whole else base)).clip(0)


def first_present(columns: Sequence[Floats]) -> Floats:
    return reduce(lambda first, second: np.where(np.isnan(first), second, first), columns)


@dataclass(frozen=True, eq=False)
class Intervals:
    """The intervals that `cuts` divide, each closed on the left, and last missing."""

    quantity: Quantity
    cuts: Floats

    @property
    def size(self) -> int:
        return len(self.cuts) + 2

    def cells(self, frame: pd.DataFrame) -> Integers:
        values = self.quantity.values(frame)
        return np.where(np.isnan(values), self.size - 1, np.searchsorted(self.cuts, values, side="right"))


@dataclass(frozen=True)
class Precision:
    """The first of some `steps` that holds a number, or else the last; then 0; then missing."""

    quantity: Quantity
    steps: tuple[Step, ...]

    @property
    def size(self) -> int:
        return len(self.steps) + 2

    def cells(self, frame: pd.DataFrame) -> Integers:
        places, values = pd.factorize(self.quantity.values(frame))
        cells = np.where(values == 0, self.size - 2, first_step(self.steps, values))
        return np.append(cells, self.size - 1)[places]


@dataclass(frozen=True)
class Order:
    """Whether the first column is far below the second, below, equal, above or far above it; and last missing."""

    first: Column
    second: Column
    far: float
    size = 6

    def cells(self, frame: pd.DataFrame) -> Integers:
        gaps = self.first.numbers(frame) - self.second.numbers(frame)
        return np.nan_to_num(np.sign(gaps) * (1 + (np.abs(gaps) > self.far)), nan=3).astype(np.int64) + 2


@dataclass(frozen=True)
class Levels:
    """A category's cell. The `names` come first, then any other category, then missing."""

    column: Column
    names: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.names) + 2

    def cells(self, frame: pd.DataFrame) -> Integers:
        # The reader has already matched declared categories, which may differ in letter case alone.
        key = fold if self.column.categories is None else str
        places = {key(name): place for place, name in enumerate(self.names)}
        values = frame[self.column.name].array
        lookup = [places.get(key(text), len(self.names)) for text in values.categories]
        return np.array([*lookup, self.size - 1])[values.codes]


@dataclass(frozen=True)
class Hashed:
    """A cell for a category that is not known yet: a checksum of its name. The last is for missing."""

    column: Column
    size = 17

    def cells(self, frame: pd.DataFrame) -> Integers:
        values = frame[self.column.name].array
        lookup = [zlib.crc32(fold(text).encode()) % (self.size - 1) for text in values.categories]
        return np.array([*lookup, self.size - 1])[values.codes]


@dataclass(frozen=True, eq=False)
class Pooled:
    """Another axis with some of its cells joined."""

    axis: Axis
    lookup: Integers

    @property
    def size(self) -> int:
        return int(self.lookup.max()) + 1

    def cells(self, frame: pd.DataFrame) -> Integers:
        return self.lookup[self.axis.cells(frame)]


@dataclass(frozen=True, eq=False)
class Grid:
    """Some axes, and after them the class. A row of no known class is not counted."""

    axes: tuple[Axis, ...]
    classes: Levels | None
    """None gives every row the class 0."""

    @property
    def n_classes(self) -> int:
        return 1 if self.classes is None else len(self.classes.names)

    def codes(self, frame: pd.DataFrame) -> Codes:
        codes = np.zeros((len(frame), len(self.axes) + 1), dtype=np.uint16, order="F")
        for place, axis in enumerate(self.axes if self.classes is None else (*self.axes, self.classes)):
            codes[:, place] = axis.cells(frame)
        return codes

    def encode(self, frame: pd.DataFrame) -> tuple[NDArray[np.bool_], tuple[Codes]]:
        known = (codes := self.codes(frame))[:, -1] < self.n_classes
        return known, (codes if known.all() else np.asfortranarray(codes[known]),)


@dataclass(frozen=True, eq=False)
class Marginal:
    """A table of counts over some columns of codes, each with a lookup from its cells to the table's."""

    places: tuple[int, ...]
    lookups: tuple[Integers, ...]

    @classmethod
    def of(cls, sizes: Sequence[int], *places: int) -> "Marginal":
        """Return the table with every cell of some axes."""
        return cls(places, tuple(np.arange(sizes[place]) for place in places))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(lookup.max()) + 1 for lookup in self.lookups)

    @cached_property
    def size(self) -> int:
        return prod(self.shape)


def count(marginals: Sequence[Marginal], codes: Codes, weights: Integers | None = None) -> list[Integers]:
    """Count rows in each cell of some tables. Those that share a lookup share the work."""
    tables, looked_up = [], {}
    weights = None if weights is None or (weights == 1).all() else weights
    for marginal in marginals:
        cells: Any = 0
        for place, lookup, size in zip(marginal.places, marginal.lookups, marginal.shape, strict=True):
            if (key := (place, id(lookup))) not in looked_up:
                looked_up[key] = lookup.astype(np.int32).take(codes[:, place])
            cells = cells * size + looked_up[key]
        tables.append(np.bincount(cells, weights, marginal.size).astype(np.int64).reshape(marginal.shape))
    return tables
