"""Sharing a row's one unit of sensitivity among the directions in which the coefficients are in doubt."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from veilfit.arrays import Floats
from veilfit.privacy.axes import Levels
from veilfit.privacy.gradients import Curvature, Vectors
from veilfit.privacy.table import Answer
from veilfit.synthesis.learner.features import Basis

SHORTENED = 0.85
"""About what is left of the second moments when the longer rows are shortened to the mean length."""
_TINY, _LEAST_OF_EDGE, _LEAST_OF_EXPECTED = 1e-12, 0.1, 0.3
"""No variance is taken to be below both of these, since noise could have hidden so much."""


@dataclass(frozen=True, eq=False)
class Moments:
    """The features' second moments: a matrix for the dense ones, and a diagonal for the sparse ones."""

    dense: Floats
    diagonal: Floats
    unresolved: Floats
    """With a row for each feature. Its outer product is how much the estimate may fall short."""

    def updated(self, design: "Design", answer: Answer, n_rows: float) -> Self:
        """Move toward a noisy scatter matrix of the design's vectors."""
        expected, n_dense = design.variances * design.gains**2, len(self.dense)
        scatter, edge = denoised_scatter(answer, n_rows, expected)
        back = (design.directions / design.gains)[:n_dense] / design.scales[:n_dense, None]
        change = back @ (scatter - np.diag(expected)) @ back.T
        unresolved = np.vstack([back * np.sqrt(edge / 2), np.zeros((len(self.diagonal), len(scatter)))])
        return replace(self, dense=self.dense + change, unresolved=unresolved)


@dataclass(frozen=True, eq=False)
class Design:
    """Coordinates in which the prior is standard normal, and the features are uncorrelated as far as is known."""

    basis: Basis
    classes: Levels
    scales: Floats
    """Each feature's prior standard deviation."""
    directions: Any
    """Orthonormal columns, strongest first. Sparse if any feature is."""
    variances: Floats
    """Of the features, along each direction."""
    gains: Floats
    """What each coordinate is multiplied by before the row is bounded and the noise is added."""

    @classmethod
    def of(cls, basis: Basis, classes: Levels, moments: Moments, scales: Floats, most: int) -> Self:
        """Take the `most` strongest directions of the dense features, and the sparse ones as they are."""
        dense, others = np.split(scales, [len(moments.dense)])
        variances, directions = linalg.eigh(dense[:, None] * moments.dense * dense, driver="evd")
        variances, directions = variances[::-1][:most], directions[:, ::-1][:, :most]
        if len(others):
            variances = np.append(variances, moments.diagonal * others**2)
            directions = sparse.csr_array(sparse.block_diag([directions, sparse.eye_array(len(others))]))
        return cls(basis, classes, scales, directions, variances.clip(_TINY), np.ones(len(variances)))

    def whitened(self, level: float, faintest: float = 0.0, radius: float = 1.0) -> Self:
        """Give equal shares to the directions whose variance is above `level`, and to others in proportion to it.

        Those below `faintest` are left out. Rows are shortened beyond `radius` times their root mean square length.
        """
        kept = np.flatnonzero(self.variances >= min(faintest, self.variances.max()))
        variances = self.variances[kept]
        gains = 1 / np.sqrt((variances + level) * (variances / (variances + level)).sum()) / radius
        return replace(self, directions=self.directions[:, kept], variances=variances, gains=gains)

    @cached_property
    def vectors(self) -> Vectors:
        matrix = sparse.diags_array(self.scales) @ self.directions @ sparse.diags_array(self.gains)
        return Vectors(partial(self.basis.project, matrix), self.classes, len(self.gains))

    def coordinates(self, coefficients: Floats) -> Floats:
        return self.directions.T @ (coefficients / self.scales[:, None])

    def coefficients(self, coordinates: Floats) -> Floats:
        return self.scales[:, None] * (self.directions @ coordinates)

    def shortfall(self, moments: Moments) -> Floats:
        """Return how much each direction's variance may be underestimated."""
        return ((self.directions.T @ (self.scales[:, None] * moments.unresolved)) ** 2).sum(axis=1)


def denoised_scatter(answer: Answer, n_rows: float, expected: Floats) -> tuple[Floats, float]:
    """Return a mean outer product, and the noise's edge. It stays as `expected` where noise explains the gap."""
    edge = noise_edge(answer.deviation / n_rows, len(expected))
    changes, vectors = linalg.eigh(symmetric(answer)[0] / n_rows - np.diag(expected))
    changes = np.sign(changes) * np.sqrt((changes**2 - edge**2).clip(0))
    values, vectors = linalg.eigh(np.diag(expected) + vectors * changes @ vectors.T)
    least = max(min(edge * _LEAST_OF_EDGE, np.median(expected) * _LEAST_OF_EXPECTED), _TINY)
    return vectors * values.clip(least) @ vectors.T, edge


def symmetric(answer: Answer) -> Floats:
    """Return the matrices of a `Curvature` query. Off the diagonal, their noise has about half its variance."""
    width = int(np.sqrt(2 * answer.values.shape[1]))
    rows, columns = np.triu_indices(width)
    matrices = np.zeros((len(answer.values), width, width))
    values = answer.values / np.where(rows == columns, 1, Curvature.OFF_DIAGONAL)
    matrices[:, rows, columns] = matrices[:, columns, rows] = values
    return matrices


def noise_edge(deviation: float, width: int) -> float:
    """Return about the largest eigenvalue that such noise has alone, by Wigner's semicircle law."""
    return 2 * deviation / Curvature.OFF_DIAGONAL * np.sqrt(width)
