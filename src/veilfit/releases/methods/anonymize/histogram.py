"""Counting the values of many cells at once, so that no loop runs over the cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_DENSE = 4
"""Up to this many possible pairs for each row, a table of all of them is faster than a sort."""


@dataclass(frozen=True, eq=False)
class Histogram:
    """An entry for each value that occurs in each cell, in order of the cell and then of the value.

    >>> found = Histogram.of(np.array([7, 7, 7, 2]), np.array([1, 0, 1, 1]))
    >>> found.cells.tolist(), found.codes.tolist(), found.counts.tolist(), found.total(found.counts).tolist()
    ([2, 7], [1, 0, 1], [1, 1, 2], [1, 3])
    """

    cells: Integers
    """The cells that have rows. Arrays "for each cell" follow this one."""
    owner: Integers
    """Each entry's place in `cells`."""
    first: Integers
    """Each cell's first entry."""
    codes: Integers
    counts: Integers
    _row_keys: Integers
    _keys: Integers

    @classmethod
    def of(cls, cell_of_row: Integers, code_of_row: NDArray[Any]) -> "Histogram":
        width = int(code_of_row.max(initial=0)) + 1
        row_keys = cell_of_row * width + code_of_row
        if row_keys.max(initial=0) < _DENSE * len(row_keys):
            counts = np.bincount(row_keys)
            counts = counts[keys := np.flatnonzero(counts)]
        else:
            keys, counts = np.unique(row_keys, return_counts=True)
        cell = keys // width
        starts = np.diff(cell, prepend=-1) > 0
        first = np.flatnonzero(starts)
        return cls(cell[first], np.cumsum(starts) - 1, first, keys - cell * width, counts, row_keys, keys)

    @cached_property
    def entry_of_row(self) -> Integers:
        if len(self._keys) and self._keys[-1] < _DENSE * len(self._row_keys):
            table = np.empty(self._keys[-1] + 1, dtype=np.int64)
            table[self._keys] = np.arange(len(self._keys))
            return table[self._row_keys]
        return np.unique(self._row_keys, return_inverse=True)[1]

    @cached_property
    def last(self) -> Integers:
        """Each cell's last entry."""
        return np.append(self.first, len(self.owner))[1:] - 1

    @cached_property
    def sizes(self) -> Integers:
        """Each cell's rows."""
        return self.total(self.counts)

    def total(self, values: NDArray[Any]) -> NDArray[Any]:
        """Sum the entries' values in each cell."""
        return np.add.reduceat(values, self.first)

    def running(self, values: NDArray[Any]) -> NDArray[Any]:
        """Sum the values of each entry and of those before it in its cell."""
        sums = np.cumsum(values)
        return sums - (sums - values)[self.first][self.owner]

    def argmax(self, values: NDArray[Any]) -> Integers:
        """Return the first entry with the largest value in each cell."""
        best = np.flatnonzero(values == np.maximum.reduceat(values, self.first)[self.owner])
        return best[np.diff(self.owner[best], prepend=-1) > 0]
