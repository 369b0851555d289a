"""From rows to a design matrix: where the knots go, and what shapes a curve is expected to take."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from veilfit.arrays import Floats, Integers, Mask
from veilfit.learners.additive.curves import Curves, dense_columns
from veilfit.learners.logits import LogitModel
from veilfit.tables.features.mixed import Features

_FEWEST_SEGMENTS, _MOST_SEGMENTS, _SEGMENTS_IN_ALL = 4, 12, 300
_TAIL = 0.01
"""The share of rows beyond each outer knot. A curve is flat there, so no outlier or stray code can move it far."""
_MOST_TIED = 0.2
"""The share of rows that one value counts for, so that a column of mostly zeros still gets its knots."""
_TREND, _BENDS = 0.5, 2.0
"""How large each shape of a curve is expected to be, where a category's effect is 1."""
_FEWEST_ROWS_PER_CATEGORY = 2
_DENSE_SHARE = 0.1
"""A column of a sparse matrix that fewer rows fill has one shape: its value over its mean size, clipped."""
_LARGEST = 1e150


@dataclass(frozen=True, eq=False)
class Design:
    """The matrix ``slots @ shapes - centre``, and a column of ones, for independent normal coefficients.

    Coefficients have a column for each logit, and the intercept comes last.
    """

    curves: Curves
    slots: sparse.csr_array
    """Each row's weight on each slot of the curves."""
    shapes: sparse.csc_array
    """Each shape's value at each slot."""
    centre: Floats
    families: Integers
    """Two rows: each shape's column, and its kind within that column, numbered throughout. The members of a
    family are expected to be alike in size. The rare columns of a sparse matrix are one family."""
    spread: float
    """The variance of a logit over the rows, when each coefficient has variance 1."""

    def take(self, rows: Mask) -> Self:
        return replace(self, slots=self.slots[rows])

    def logits(self, coefficients: Floats) -> Floats:
        return self.slots @ (self.shapes @ coefficients[: self.shapes.shape[1]]) + self._intercepts(
            coefficients
        )

    def transposed(self, by_row: Floats) -> Floats:
        """Carry a gradient in the logits back to the coefficients."""
        total = np.einsum("ik->k", by_row)
        return np.vstack([self._products(by_row) - np.outer(self.centre, total), total])

    def squares(self, by_row: Floats) -> Floats:
        """Return weighted sums of each column's squares, as if each row lay at a knot."""
        mass, total, centre = self.slots.T @ by_row, by_row.sum(axis=0), self.centre[:, None]
        squares = self.shapes.power(2).T @ mass - 2 * centre * (self.shapes.T @ mass) + centre**2 * total
        return np.vstack([np.maximum(squares, 0), total])

    def model(self, kind: str, coefficients: Floats) -> LogitModel:
        effects = self.shapes @ coefficients[: self.shapes.shape[1]]
        return LogitModel(kind, self.curves, effects, self._intercepts(coefficients))

    @cached_property
    def _transposes(self) -> tuple[Any, Any]:
        return self.shapes.T, self.slots.T

    def _products(self, by_row: Floats) -> Floats:
        shapes, slots = self._transposes
        return shapes @ (slots @ by_row)

    def _intercepts(self, coefficients: Floats) -> Floats:
        return coefficients[-1] - self.centre @ coefficients[:-1]


def design_of(features: Features, weights: Floats) -> Design:
    """Choose the knots and the shapes, from the rows and their weights alone."""
    X, sizes, n_rows = features.values, features.cardinalities, weights.sum()
    is_rare, knots = np.zeros(len(sizes), dtype=bool), [np.zeros(1)] * len(sizes)
    if sparse.issparse(X):
        filled, magnitudes = weights @ (X != 0), abs(X)
        magnitudes.data = np.nan_to_num(magnitudes.data).clip(1 / _LARGEST, _LARGEST)
        is_rare = (filled < _DENSE_SHARE * n_rows) & (sizes == 0)
        knots = list(
            np.outer(np.where(filled > 0, weights @ magnitudes, 1) / np.maximum(filled, 1), [-1, 0, 1])
        )
    common, rare = np.flatnonzero(~is_rare), np.flatnonzero(is_rare)
    n_segments = min(_SEGMENTS_IN_ALL / max(len(common), 1), np.cbrt(n_rows))
    levels = np.linspace(_TAIL, 1 - _TAIL, 1 + int(np.clip(n_segments, _FEWEST_SEGMENTS, _MOST_SEGMENTS)))
    for column, values in zip(common, dense_columns(X, common).T, strict=True):
        knots[column] = np.arange(float(sizes[column])) if sizes[column] else _knots(values, weights, levels)

    curves = Curves.of(knots)
    slots = curves.weights(X)
    stored = weights @ slots
    zeros = np.maximum(n_rows - np.add.reduceat(stored, curves.slot_starts[:-1]), 0) * sparse.issparse(X)
    mass = stored + zeros @ curves.weights_of_zero
    parts = [
        _category_shapes(mass[curves.slots_of(j)])
        if sizes[j]
        else _curve_shapes(knots[j], mass[curves.slots_of(j)])
        for j in common.tolist()
    ]
    slopes = sparse.kron(sparse.eye_array(len(rare)), [[-1.0], [0], [1], [0]], format="csc")
    slopes = slopes[:, (stored[curves.slot_starts[rare]] + stored[curves.slot_starts[rare] + 2]) > 0]
    blocks, kinds = zip(*parts, (slopes, np.zeros(slopes.shape[1], np.int64)), strict=True)
    order = np.append(common, rare)
    in_order = np.argsort(np.repeat(order, np.diff(curves.slot_starts)[order]), kind="stable")
    shapes = sparse.csr_array(sparse.block_diag(blocks))[in_order]
    shapes = sparse.csc_array(curves.relative_to_zero(shapes) if sparse.issparse(X) else shapes)
    owners = np.repeat([*common, len(sizes)], [len(some) for some in kinds])
    families = np.unique(owners * 4 + np.concatenate(kinds), return_inverse=True)[1]
    centre = mass @ shapes / n_rows
    spread = float((mass @ shapes.power(2) / n_rows - centre**2).sum())
    return Design(curves, slots, shapes, centre, np.stack([owners, families]), spread)


def _knots(values: Floats, weights: Floats, levels: Floats) -> Floats:
    present = ~np.isnan(values)
    distinct, position = np.unique(values[present].clip(-_LARGEST, _LARGEST), return_inverse=True)
    if len(distinct) <= len(levels):
        return distinct if len(distinct) else np.zeros(1)
    mass = np.bincount(position, weights[present])
    capped = np.minimum(mass, _MOST_TIED / (1 - _MOST_TIED) * (mass.sum() - mass)).cumsum()
    return np.unique(distinct[capped.searchsorted(levels * capped[-1])])


def _category_shapes(mass: Floats) -> tuple[Any, Integers]:
    seen = np.flatnonzero(mass >= _FEWEST_ROWS_PER_CATEGORY)
    return sparse.eye_array(len(mass), format="csc")[:, seen], np.zeros(len(seen), np.int64)


def _curve_shapes(knots: Floats, mass: Floats) -> tuple[Floats, Integers]:
    """Return a number's shapes, and the kind of each: the trend, the first bend, other bends, and missingness."""
    shares = mass[:-1] / (mass[:-1].sum() or 1)
    shapes = np.tri(len(knots), len(knots) - 1, -1) - np.cumsum(shares[::-1])[::-1][1:]
    if len(knots) > 2:
        steps = (np.diff(np.cumsum(shares) - shares / 2) + 1 / (len(knots) - 1)) / 2
        line = shapes @ np.diff(knots) / np.ptp(knots)
        line /= max(np.sqrt(shares @ line**2), 0.05)
        # The bends are a random walk over the ranks. Rotating its steps leaves the prior as it is, and makes them
        # uncorrelated, with the smoothest first.
        walk = shapes * np.sqrt(steps / steps.sum())
        bends = walk @ np.linalg.svd(walk * np.sqrt(shares)[:, None])[2].T
        shapes = np.column_stack([_TREND * line, _BENDS * bends])
    kinds = np.minimum(np.arange(shapes.shape[1]), 2)
    # The shapes are centred, so a missing value that training never saw has the average effect.
    shapes = np.vstack([shapes, np.zeros(len(kinds))])
    return (
        (np.column_stack([shapes, np.eye(len(mass))[-1]]), np.append(kinds, 3))
        if mass[-1]
        else (shapes, kinds)
    )
