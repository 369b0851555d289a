"""The terms of an additive model: a broken line per number and a value per category, with their prior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilfit.storage.state import State, Stored

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_MOST_SEGMENTS = 12
_SEGMENTS_IN_ALL = 300
_TREND, _ARCH, _WALK = 0.7, 1.0, 4.0  # How large each shape of a line is expected to be.
_FEWEST_ROWS_PER_CATEGORY = 2
_DENSE_SHARE = 0.1
_LARGEST = 1e150


@dataclass(frozen=True, eq=False)
class Term:
    """One column's cells: one per knot, and a last one for a missing value or any other category."""

    column: int
    knots: Floats
    categorical: bool

    def design(self, values: Floats) -> sparse.csr_array:
        """Spread each number over its two nearest knots; put a category in its own cell."""
        n_knots, missing = len(self.knots), np.isnan(values)
        if self.categorical:
            cells = np.minimum(np.searchsorted(self.knots, values), n_knots - 1)
            cells, weights = np.where(self.knots[cells] == values, cells, n_knots), np.ones(len(values))
        else:
            place = np.interp(np.where(missing, self.knots[0], values), self.knots, np.arange(n_knots))
            place = np.where(missing, n_knots, np.fmin(place, n_knots - 1))
            below = np.minimum(place.astype(np.int32), n_knots - 1)
            cells = np.column_stack([below, below + 1]).ravel()
            weights = np.column_stack([below + 1 - place, place - below]).ravel()
        starts = np.arange(len(values) + 1, dtype=np.int32) * (1 if self.categorical else 2)
        return sparse.csr_array((weights, cells.astype(np.int32), starts), shape=(len(values), n_knots + 1))


@dataclass(frozen=True, eq=False)
class Basis:
    """Maps rows to cells, so that an additive model is a matrix with one row per cell.

    A column of a sparse matrix that is nearly always zero has no term. It has one cell, which takes its
    value over its scale, clipped.
    """

    terms: tuple[Term, ...]
    rare_columns: Integers
    rare_scales: Floats

    @property
    def n_cells(self) -> int:
        return sum(len(term.knots) + 1 for term in self.terms) + len(self.rare_columns)

    def design(self, X: Any) -> sparse.csr_array:
        """Return a matrix of shape (n_rows, n_cells)."""
        common = dense_columns(X, [term.column for term in self.terms])
        parts = [term.design(values) for term, values in zip(self.terms, common.T, strict=True)]
        rare = sparse.csr_array(X[:, self.rare_columns], dtype=np.float64)
        rare.sum_duplicates()
        with np.errstate(over="ignore"):
            scaled = np.nan_to_num(rare.data / self.rare_scales[rare.indices])
        rare.data = np.clip(scaled, -1, 1)
        return sparse.hstack([*parts, rare], format="csr")

    def to_state(self) -> State:
        terms = [
            {"column": term.column, "knots": term.knots, "categorical": term.categorical}
            for term in self.terms
        ]
        return {"terms": terms, "rare_columns": self.rare_columns, "rare_scales": self.rare_scales}

    @classmethod
    def from_state(cls, stored: Stored, n_features: int) -> "Basis":
        terms = []
        for term in stored.children("terms"):
            knots = term.floats("knots", (None,))
            stored.require(len(knots) > 0 and (knots[1:] > knots[:-1]).all(), "its knots are out of order")
            terms.append(Term(term.integer("column", high=n_features - 1), knots, term.flag("categorical")))
        columns = stored.integers("rare_columns", (None,), high=n_features - 1)
        scales = stored.floats("rare_scales", columns.shape)
        stored.require((scales > 0).all(), "a column's scale is not positive")
        used = [*(term.column for term in terms), *columns.tolist()]
        stored.require(len(set(used)) == len(used), "it uses a column twice")
        return cls(tuple(terms), columns, scales)


@dataclass(frozen=True, eq=False)
class Prior:
    """Cell values as ``shapes @ coefficients``, for independent normal coefficients of mean zero.

    Attributes
    ----------
    shapes : sparse array of shape (n_cells, n_coefficients)
    families : ndarray of shape (2, n_coefficients)
        Each coefficient's column, and then its kind of shape in that column, both numbered from 0. Members
        of a family are expected to be alike in size. The rare columns of a sparse matrix are one family.
    spread : float
        The variance of a logit over the rows, when each coefficient has variance 1.
    """

    shapes: sparse.csr_array
    families: Integers
    spread: float


def choose_basis(X: Any, weights: Floats, categorical: NDArray[np.bool_]) -> tuple[Basis, Prior]:
    """Place the knots, from the rows and their weights alone.

    >>> basis, _ = choose_basis(np.array([[1.0], [3.0]]), np.ones(2), np.array([False]))
    >>> basis.design(np.array([[1.5], [np.nan]])).toarray()
    array([[0.75, 0.25, 0.  ],
           [0.  , 0.  , 1.  ]])
    """
    weights = weights / weights.sum()
    columns, rare_columns, rare_scales, spread = (
        np.arange(X.shape[1]),
        np.zeros(0, np.int64),
        np.zeros(0),
        0.0,
    )
    if sparse.issparse(X):
        sizes = sparse.csr_array(X, copy=True)
        sizes.data = np.minimum(np.abs(np.nan_to_num(sizes.data)), _LARGEST)
        shares, means = weights @ (sizes > 0), weights @ sizes
        columns = np.flatnonzero(shares >= _DENSE_SHARE)
        rare_columns = np.flatnonzero((means > 0) & (shares < _DENSE_SHARE))
        rare_scales, spread = means[rare_columns] / shares[rare_columns], shares[rare_columns].sum()

    n_segments = int(np.clip(_SEGMENTS_IN_ALL // max(len(columns), 1), 2, _MOST_SEGMENTS))
    terms, shapes, blocks, n_blocks = [], [], [], 0
    for column, values in zip(columns.tolist(), dense_columns(X, columns).T, strict=True):
        present = ~np.isnan(values)
        distinct, position, repeats = np.unique(
            np.clip(values[present], -_LARGEST, _LARGEST), return_inverse=True, return_counts=True
        )
        if len(distinct) == 0 or (len(distinct) == 1 and present.all()):
            continue
        if categorical[column]:
            knots = distinct[repeats >= min(_FEWEST_ROWS_PER_CATEGORY, repeats.max())]
        else:
            knots = _knots(distinct, np.bincount(position, weights[present]).astype(np.float64), n_segments)
        term = Term(column, knots, bool(categorical[column]))
        mass = weights @ term.design(values)
        if term.categorical:
            shape, block = sparse.eye_array(len(mass), format="csr"), np.zeros(len(mass), np.int64)
        else:
            shape, block = _line_shapes(knots, mass)
        spread += (mass @ shape**2 - (mass @ shape) ** 2).sum()
        terms.append(term)
        shapes.append(sparse.csr_array(shape))
        blocks.append(block + n_blocks)
        n_blocks += block.max() + 1
    shapes.append(sparse.eye_array(len(rare_columns), format="csr"))
    blocks.append(np.full(len(rare_columns), n_blocks))
    owners = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    families = np.stack([owners, np.concatenate(blocks)])
    prior = Prior(sparse.block_diag(shapes, format="csr"), families, float(spread))
    return Basis(tuple(terms), rare_columns, rare_scales), prior


def dense_columns(X: Any, columns: Any) -> Floats:
    chosen = X[:, np.asarray(columns, dtype=np.int64)]
    return np.asfortranarray(chosen.toarray() if sparse.issparse(X) else chosen, dtype=np.float64)


def _knots(distinct: Floats, mass: Floats, n_segments: int) -> Floats:
    """Take quantiles of the rows, and of the distinct values, which resolve the tail beyond a spike."""
    levels = np.linspace(0, 1, n_segments + 1)
    by_row = np.searchsorted(np.cumsum(mass) / mass.sum(), levels[1:-1])
    by_value = np.round(levels * (len(distinct) - 1)).astype(np.int64)
    return distinct[np.union1d(by_row, by_value)]


def _line_shapes(knots: Floats, mass: Floats) -> tuple[Floats, Integers]:
    """Return a number's shapes, and the kind of each: two trends, an arch, a random walk, and missingness."""
    known = mass[:-1] / mass[:-1].sum()
    parts = []
    if len(knots) == 2:
        parts.append(np.array([[0.0], [1.0]]))
    elif len(knots) > 2:
        rank = np.cumsum(known) - known / 2
        steps = (np.diff(rank) + 1 / (len(knots) - 1)) / 2
        place = np.append(0, np.cumsum(steps)) / steps.sum()
        for trend in (place, (knots - knots[0]) / (knots[-1] - knots[0])):
            deviation = np.sqrt(known @ (trend - known @ trend) ** 2)
            parts.append(_TREND * trend[:, None] / max(deviation, 0.05))
        parts.append(_ARCH * (2 * place[:, None] - 1) ** 2)
        parts.append(_WALK * np.tri(len(knots), len(steps), -1) * np.sqrt(steps))
    # A missing value starts from the column's mean.
    parts = [np.vstack([part, known @ part]) for part in parts]
    if mass[-1] > 0:
        parts.append(np.eye(len(mass))[:, -1:])
    shapes = np.hstack(parts)
    blocks = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    # Pinning the commonest cell at zero moves only the intercept, and lets the fit skip that cell.
    return shapes - shapes[np.argmax(mass)], blocks
