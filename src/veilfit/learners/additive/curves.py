"""The piecewise-linear basis: a curve for each number, and a table for each category."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from veilfit.arrays import Floats, Integers
from veilfit.storage.state import State, Stored


@dataclass(frozen=True, eq=False)
class Curves:
    """Each column's knots. A column has a *slot* for each knot, and a last one for a missing value.

    A value is shared between its two nearest knots, and one beyond the outer knots counts as the edge. A
    category's value is its code. Column j's knots run from ``starts[j]`` to the next start.

    >>> Curves.of([np.array([1.0, 3.0])]).weights(np.array([[1.5], [9.0], [np.nan]])).toarray()
    array([[0.75, 0.25, 0.  ],
           [0.  , 1.  , 0.  ],
           [0.  , 0.  , 1.  ]])
    """

    knots: Floats
    starts: Integers

    @classmethod
    def of(cls, knots: Sequence[Floats]) -> Self:
        """Take each column's knots: one at least, in rising order."""
        return cls(np.concatenate(knots), np.cumsum([0, *map(len, knots)]))

    @cached_property
    def slot_starts(self) -> Integers:
        return self.starts + np.arange(len(self.starts))

    def knots_of(self, column: int) -> Floats:
        return self.knots[self.starts[column] : self.starts[column + 1]]

    def slots_of(self, column: int) -> slice:
        return slice(self.slot_starts[column], self.slot_starts[column + 1])

    def weights(self, X: Any) -> sparse.csr_array:
        """Return each row's weight on each slot. A sparse matrix's implicit zeros get none."""
        slots, rows, places = self.slot_starts, [], []
        for index, (stored, values) in enumerate(_columns(X)):
            knots = self.knots_of(index)
            place = np.fmin(np.interp(values, knots, np.arange(len(knots))), len(knots) - 1)
            rows.append(stored)
            places.append(slots[index] + np.where(np.isnan(values), len(knots), place))
        row, (beyond, slot) = np.concatenate(rows), np.modf(np.concatenate(places))
        between = beyond > 0
        cells = np.append(row, row[between]), np.append(slot, slot[between] + 1)
        return sparse.csr_array(
            (np.append(1 - beyond, beyond[between]), tuple(part.astype(np.int32) for part in cells)),
            shape=(X.shape[0], slots[-1]),
        )

    def add_up(self, X: Any, effects: Floats) -> Floats:
        """Return the sum of each row's effects, given those of the slots."""
        if not sparse.issparse(X):
            return self.weights(X) @ effects
        at_zero = self.weights(np.zeros((1, X.shape[1]))).toarray().T * effects
        at_zero = np.add.reduceat(at_zero, self.slot_starts[:-1])
        changes = effects - np.repeat(at_zero, np.diff(self.slot_starts), axis=0)
        return self.weights(X) @ changes + at_zero.sum(axis=0)

    def to_state(self) -> State:
        return {"knots": self.knots, "starts": self.starts}

    @classmethod
    def from_state(cls, stored: Stored, n_features: int) -> Self:
        knots = stored.floats("knots", (None,))
        starts = stored.integers("starts", (n_features + 1,), high=len(knots))
        whole = starts[0] == 0 and starts[-1] == len(knots) and (np.diff(starts) > 0).all()
        stored.require(
            whole and np.delete(knots[1:] > knots[:-1], starts[1:-1] - 1).all(), "its knots are out of order"
        )
        return cls(knots, starts)


def dense_columns(X: Any, columns: Any) -> Floats:
    chosen = X[:, np.asarray(columns, dtype=np.int64)]
    return np.asfortranarray(chosen.toarray() if sparse.issparse(X) else chosen, dtype=np.float64)


def _columns(X: Any) -> Iterator[tuple[Any, Floats]]:
    """Yield each column's stored rows and their values."""
    if sparse.issparse(X):
        X = sparse.csc_array(X)
        for start, stop in zip(X.indptr[:-1], X.indptr[1:], strict=True):
            yield X.indices[start:stop], X.data[start:stop]
    else:
        rows = np.arange(len(X))
        yield from ((rows, values) for values in X.T)
