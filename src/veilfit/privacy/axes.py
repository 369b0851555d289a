"""The terms in which the ledger is asked about the rows.

Each class here is plain public data with one rule, which gives a row a cell or a score from that row alone.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from veilfit.tables.schema import Column
from veilfit.tables.spelling import fold

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Intervals:
    """A number's cell. The intervals between `cuts` come first, then the single `points`, then missing."""

    column: Column
    cuts: Floats
    points: Floats = field(default_factory=lambda: np.empty(0))
    """Sorted. A value among them is not counted in its interval."""
    origin: float | None = None
    """If given, the cuts divide the distance from it."""

    @property
    def size(self) -> int:
        return len(self.cuts) + len(self.points) + 2

    def cells(self, frame: pd.DataFrame) -> Integers:
        values = self.column.numbers(frame)
        with np.errstate(over="ignore"):
            placed = values if self.origin is None else np.abs(values - self.origin)
        cells = np.searchsorted(self.cuts, placed, side="right")
        if len(self.points):
            nearest = np.searchsorted(self.points, values).clip(max=len(self.points) - 1)
            cells = np.where(self.points[nearest] == values, len(self.cuts) + 1 + nearest, cells)
        return np.where(np.isnan(values), self.size - 1, cells)


@dataclass(frozen=True, eq=False)
class Fractions:
    """Cell 1 for a number with a fraction, or a date with a time of day; otherwise cell 0."""

    column: Column
    size = 2

    def cells(self, frame: pd.DataFrame) -> Integers:
        values = self.column.numbers(frame)
        return (values > np.floor(values)).astype(np.int64)


@dataclass(frozen=True, eq=False)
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


@dataclass(frozen=True, eq=False)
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

    axis: Intervals | Levels
    lookup: Integers

    @property
    def size(self) -> int:
        return int(self.lookup.max()) + 1

    def cells(self, frame: pd.DataFrame) -> Integers:
        return self.lookup[self.axis.cells(frame)]


Axis = Intervals | Fractions | Levels | Hashed | Pooled


@dataclass(frozen=True, eq=False)
class Grid:
    """Some axes and the classes. A row of any other class is left out."""

    axes: tuple[Axis, ...]
    label: Levels

    @property
    def n_classes(self) -> int:
        return len(self.label.names)

    def codes(self, frame: pd.DataFrame) -> NDArray[np.uint16]:
        """Return each row's cell on each axis, and last its class."""
        codes = np.empty((len(frame), len(self.axes) + 1), dtype=np.uint16, order="F")
        for place, axis in enumerate((*self.axes, self.label)):
            codes[:, place] = axis.cells(frame)
        known = codes[:, -1] < self.n_classes
        return codes if known.all() else np.asfortranarray(codes[known])


@dataclass(frozen=True, eq=False)
class Cross:
    """A table over some axes of a grid, each with a lookup from its cells to the table's coarser ones."""

    places: tuple[int, ...]
    lookups: tuple[Integers, ...]

    @classmethod
    def each(cls, sizes: Sequence[int]) -> tuple["Cross", ...]:
        """Return one table for each axis, with all its cells."""
        return tuple(cls((place,), (np.arange(size),)) for place, size in enumerate(sizes))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(lookup.max()) + 1 for lookup in self.lookups)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def cells(self, codes: NDArray[Any]) -> Integers:
        cells = np.zeros(len(codes), dtype=np.int64)
        for place, lookup, size in zip(self.places, self.lookups, self.shape, strict=True):
            cells = cells * size + lookup.take(codes[:, place])
        return cells


def indicators(crosses: Sequence[Cross], codes: NDArray[Any]) -> sparse.csr_array:
    """Return a matrix with a row for each row, which has one 1 among the columns of each table."""
    starts = np.cumsum([0, *(cross.size for cross in crosses)])
    cells = np.array(
        [start + cross.cells(codes) for start, cross in zip(starts, crosses, strict=False)], np.int32
    ).T
    ones, ends = np.ones(cells.size, dtype=np.int8), np.arange(len(codes) + 1, dtype=np.int32) * len(crosses)
    return sparse.csr_array((ones, cells.ravel(), ends), shape=(len(codes), starts[-1]))


@dataclass(frozen=True, eq=False)
class Additive:
    """A model of the label: each table's cell adds to each class's logit."""

    crosses: tuple[Cross, ...]
    weights: Floats
    """A row for each column of `indicators`, and a column for each class."""

    def chances(self, codes: NDArray[Any]) -> Floats:
        return softmax(indicators(self.crosses, codes) @ self.weights)


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def longest_residual(chances: Floats) -> Floats:
    """Return the greatest length that a row's class indicator less its chances has, over all classes."""
    return np.sqrt((chances**2).sum(axis=1) + 1 - 2 * chances.min(axis=1))
