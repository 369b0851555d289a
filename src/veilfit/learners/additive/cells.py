"""The cells of a table whose key is one or more columns, and a logit for each cell."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.arrays import Floats, Integers
from veilfit.learners.additive.curves import dense_columns
from veilfit.storage.state import State, Stored


@dataclass(frozen=True, eq=False)
class Axis:
    """One column's levels: closed intervals in order, and then one for a missing value.

    A category, or a single number, is an interval whose ends are equal.

    >>> Axis(0, np.array([20.0, 30.0]), np.array([29.0, np.inf])).levels(np.array([5, 29, 65, np.nan]))
    array([-1,  0,  1,  2])
    """

    column: int
    lows: Floats
    highs: Floats

    @property
    def n_levels(self) -> int:
        return len(self.lows) + 1

    @property
    def identity(self) -> tuple[int, bytes, bytes]:
        """Equal for axes that cut the same column alike."""
        return self.column, self.lows.tobytes(), self.highs.tobytes()

    def levels(self, values: Floats) -> Integers:
        """Return each value's level, or -1."""
        of_value, distinct = pd.factorize(values)
        below = np.searchsorted(self.lows, distinct, side="right") - 1
        inside = distinct <= np.append(self.highs, -np.inf)[below]
        return np.append(np.where(inside, below, -1), len(self.lows))[of_value]


@dataclass(frozen=True, eq=False)
class Grid:
    """Some distinct combinations of the axes' levels, one in each row of `cells`."""

    axes: tuple[Axis, ...]
    cells: Integers

    def __len__(self) -> int:
        return len(self.cells)

    def locate(self, X: Any) -> NDArray[np.int32]:
        """Return each row's cell, or the number of cells for a row in none."""
        values = dense_columns(X, [axis.column for axis in self.axes])
        of_cell, of_row = np.zeros(len(self), np.int64), np.zeros(len(values), np.int64)
        for axis, listed, column in zip(self.axes, self.cells.T, values.T, strict=True):
            # Renumbering after each axis keeps the codes small, however many axes there are.
            of_cell, distinct = pd.factorize(of_cell * (axis.n_levels + 1) + listed + 1)
            of_row = pd.Index(distinct).get_indexer(of_row * (axis.n_levels + 1) + axis.levels(column) + 1)
        return np.where(of_row < 0, len(self), of_row).astype(np.int32)


@dataclass(frozen=True, eq=False)
class CellEffects:
    """What each cell of a grid adds to its rows' logits."""

    grid: Grid
    values: Floats

    def logits(self, X: Any) -> Floats:
        return np.vstack([self.values, np.zeros(self.values.shape[1])])[self.grid.locate(X)]

    def with_categories(self, column: int, kept: NDArray[np.bool_]) -> "CellEffects":
        """Drop the cells of a column's other categories, and number the `kept` ones from 0."""
        axes, cells, inside = (
            list(self.grid.axes),
            self.grid.cells.copy(),
            np.ones(len(self.grid), dtype=bool),
        )
        codes, levels = np.arange(kept.sum(), dtype=np.float64), np.append(kept, True)
        for place, axis in enumerate(axes):
            if axis.column == column:
                axes[place], inside = Axis(column, codes, codes), levels[cells[:, place]]
                cells[:, place] = levels.cumsum()[cells[:, place]] - 1
        return CellEffects(Grid(tuple(axes), cells[inside]), self.values[inside])

    def to_state(self) -> State:
        axes = [{"column": axis.column, "lows": axis.lows, "highs": axis.highs} for axis in self.grid.axes]
        return {"axes": axes, "cells": self.grid.cells, "values": self.values}

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_logits: int) -> "CellEffects":
        axes = []
        for axis in stored.children("axes"):
            lows = axis.floats("lows", (None,), finite=False)
            highs = axis.floats("highs", lows.shape, finite=False)
            stored.require(
                (lows <= highs).all() and (highs[:-1] < lows[1:]).all(), "its bands are out of order"
            )
            axes.append(Axis(axis.integer("column", high=n_features - 1), lows, highs))
        cells = stored.integers("cells", (None, len(axes)))
        stored.require(axes and (cells < [axis.n_levels for axis in axes]).all(), "a cell is off its grid")
        stored.require(len(np.unique(cells, axis=0)) == len(cells), "it lists a cell twice")
        return cls(Grid(tuple(axes), cells), stored.floats("values", (len(cells), n_logits)))
