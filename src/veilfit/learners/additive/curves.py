"""The piecewise-linear basis: a curve for each number, and a table for each category."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from veilfit.arrays import Floats, Integers, sparse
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

    def weights(self, X: Any) -> "sparse.csr_array":
        """Return each row's weight on each slot. A sparse matrix's implicit zeros get none."""
        if sparse.issparse(X):
            X = sparse.csc_array(X, dtype=np.float64, copy=True)
            X.sum_duplicates()
            for column in np.flatnonzero(np.diff(X.indptr)).tolist():
                stored = slice(X.indptr[column], X.indptr[column + 1])
                X.data[stored] = self._places(X.data[stored, None], slice(column, column + 1))[:, 0]
            X = X.tocsr()
            places, starts = X.data, X.indptr
        else:
            places = self._places(X).ravel()
            starts = np.arange(len(X) + 1) * X.shape[1]
        slots, weights = np.empty((len(places), 2), np.int32), np.empty((len(places), 2))
        slots[:, 0], slots[:, 1] = places, np.ceil(places)
        np.subtract(1, np.subtract(places, slots[:, 0], out=weights[:, 1]), out=weights[:, 0])
        starts = (2 * starts).astype(np.int32 if weights.size < 2**31 else np.int64)
        matrix = sparse.csr_array(
            (weights.ravel(), slots.ravel(), starts), (X.shape[0], self.slot_starts[-1])
        )
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def weights_of_zero(self) -> "sparse.csr_array":
        """Those of the value 0, with a row for each column."""
        n_columns = len(self.starts) - 1
        return self.weights(
            sparse.csr_array((np.zeros(n_columns), np.arange(n_columns), np.arange(n_columns + 1)))
        )

    def relative_to_zero(self, effects: Any) -> Any:
        """Shift each column's effects so that the value 0 has none, and sparse rows need not be filled in."""
        return (
            effects
            - (self.weights_of_zero @ effects)[
                np.repeat(np.arange(len(self.starts) - 1), np.diff(self.slot_starts))
            ]
        )

    def add_up(self, X: Any, effects: Floats) -> Floats:
        """Return the sum of each row's effects, given those of the slots."""
        if sparse.issparse(X):
            return self.weights(X) @ self.relative_to_zero(effects) + (self.weights_of_zero @ effects).sum(
                axis=0
            )
        places = self._places(X).T
        slots = places.astype(np.int64)
        places -= slots
        below, above = effects.take(slots, axis=0), effects[1:].take(slots, axis=0, mode="clip")
        return (below + places[:, :, None] * (above - below)).sum(axis=0)

    @cached_property
    def _tables(self) -> list[tuple[Floats, Floats]]:
        slots = np.arange(float(self.slot_starts[-1]))
        return [(self.knots_of(j), slots[self.slots_of(j)][:-1]) for j in range(len(self.starts) - 1)]

    def _places(self, X: Floats, columns: slice = slice(None)) -> Floats:
        """Return each value's slot, with a fraction for one between knots."""
        places = np.array(
            [np.interp(x, *table) for x, table in zip(X.T, self._tables[columns], strict=True)]
        ).T
        missing = self.slot_starts[1:][columns] - 1
        return np.where(np.isnan(X), missing, np.fmin(places, missing - 1))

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
