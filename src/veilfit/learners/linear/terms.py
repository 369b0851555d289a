"""An additive function of a row: a piecewise-linear curve for each number, and a table for each category."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilfit.storage.state import State, Stored
from veilfit.tables.features.mixed import Features

Floats = NDArray[np.float64]

_KNOT_QUANTILES = (0.01, 0.2, 0.4, 0.6, 0.8, 0.99)
"""A curve is flat beyond its outer knots, so no outlier or stray code can move a prediction far."""
_MOST_TIED = 0.2
"""The share of rows that one value counts for, so that a column of mostly zeros still gets its knots."""
_TREND_SD = 0.5
"""That of an even indicator, so that one penalty suits numbers and categories."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Each column's knots. A column has a slot for each knot, and a last one for a missing value.

    A category's knots are its codes. Column j's run from ``starts[j]`` to the next start.
    """

    knots: Floats
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, features: Features) -> Self:
        found = []
        for size, (_, values) in zip(features.cardinalities, _columns(features.values), strict=True):
            if size:
                found.append(np.arange(float(size)))
            elif sparse.issparse(features.values):
                found.append(np.unique([np.nanmin(values, initial=0), 0.0, np.nanmax(values, initial=0)]))
            else:
                found.append(_knots(values[~np.isnan(values)]))
        return cls(np.concatenate(found), np.cumsum([0, *map(len, found)]))

    @property
    def slot_starts(self) -> NDArray[np.int64]:
        return self.starts + np.arange(len(self.starts))

    def weights(self, X: Any) -> sparse.csr_array:
        """Return each row's weight on each slot. A sparse matrix's implicit zeros get none."""
        slots, rows, places = self.slot_starts, [], []
        for index, (stored, values) in enumerate(_columns(X)):
            knots = self.knots[self.starts[index] : self.starts[index + 1]]
            place = np.interp(values, knots, np.arange(len(knots)))
            rows.append(stored)
            places.append(slots[index] + np.where(np.isnan(values), len(knots), place))
        row, (beyond, slot) = np.concatenate(rows), np.modf(np.concatenate(places))
        between = beyond > 0
        cells = np.append(row, row[between]), np.append(slot, slot[between] + 1)
        return sparse.csr_array(
            (np.append(1 - beyond, beyond[between]), tuple(part.astype(np.int32) for part in cells)),
            shape=(X.shape[0], slots[-1]),
        )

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


def basis(grid: Grid, features: Features, weights: Any) -> tuple[sparse.csr_array, NDArray[np.int64]]:
    """Return the value of each term at each slot, and each term's column. `weights` are the training rows'."""
    blocks: list[Any] = []
    slots, rows_in_slot = grid.slot_starts, weights.sum(axis=0)
    for index, size in enumerate(features.cardinalities):
        knots = grid.knots[grid.starts[index] : grid.starts[index + 1]]
        rows = rows_in_slot[slots[index] : slots[index + 1]]
        if size:
            blocks.append(sparse.eye_array(size + 1, format="csc")[:, np.flatnonzero(rows)])
        elif sparse.issparse(features.values):
            blocks.append(np.append(knots / (np.abs(knots).max() or 1), 0)[:, None])
        else:
            blocks.append(_curve_terms(knots, rows))
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return sparse.csr_array(sparse.block_diag(blocks)), owners


def _columns(X: Any) -> Iterator[tuple[NDArray[Any], Floats]]:
    """Yield each column's stored rows and their values."""
    if sparse.issparse(X):
        X = sparse.csc_array(X)
        for start, stop in zip(X.indptr[:-1], X.indptr[1:], strict=True):
            yield X.indices[start:stop], X.data[start:stop]
    else:
        rows = np.arange(len(X))
        yield from ((rows, values) for values in X.T)


def _knots(values: Floats) -> Floats:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= len(_KNOT_QUANTILES):
        return distinct if len(distinct) else np.zeros(1)
    capped = np.minimum(counts, _MOST_TIED / (1 - _MOST_TIED) * (len(values) - counts))
    return np.unique(np.quantile(distinct, _KNOT_QUANTILES, weights=capped, method="inverted_cdf"))


def _curve_terms(knots: Floats, rows: Floats) -> Floats:
    """Return a trend, a ramp between each two knots, and an indicator of missing values, at each slot."""
    terms = np.zeros((len(knots), 0))
    if len(knots) > 1:
        shares, unit = rows[:-1] / rows[:-1].sum(), knots / np.abs(knots).max()
        trend = unit - shares @ unit
        terms = (_TREND_SD * trend / np.sqrt(shares @ trend**2))[:, None]
        if len(knots) > 2:
            ramps = np.tri(len(knots), len(knots) - 1, -1)
            terms = np.hstack([terms, ramps - shares @ ramps])
    # The terms are centred, so a missing value that training never saw has the average effect.
    terms = np.vstack([terms, np.zeros(terms.shape[1])])
    return np.hstack([terms, np.eye(len(terms))[:, -1:]]) if rows[-1] else terms
