"""The principal axes of a correlation matrix, and the projection of rows onto them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from veilfit import progress
from veilfit.errors import InputError
from veilfit.learners.pca.moments import Floats, Moments, dense, divisor, standardize
from veilfit.learners.pca.symmetric import Spectrum, decompose, decompose_by_jacobi, leading_pairs
from veilfit.storage.state import State, Stored

LARGEST_MATRIX = {"eigh": 12_000, "jacobi": 2_000}
"""For each solver, the order of the largest matrix that it decomposes in full. Both take minutes there."""
SOLVERS = tuple(LARGEST_MATRIX)

_ROUNDING = 1e-12  # Relative to the largest eigenvalue, or to their sum.
_BLOCK_CELLS, _PRODUCT_ROWS = 2**18, 256


@dataclass(frozen=True, eq=False)
class Projection:
    """The map from rows to principal-component scores.

    Attributes
    ----------
    mean, scale : ndarray of shape (n_features,)
        Each column's mean and sample standard deviation. A constant column has scale 1 and no loading.
    components : ndarray of shape (n_components, n_features)
        Orthonormal axes, each with its largest loading positive.
    eigenvalues : ndarray of shape (n_components,)
        The variance of each score, largest first.
    rank : int
        How many components are not null. Keeping that many is only a rotation. Where just the leading
        components of a wide matrix were computed and some variance is left, this is an upper bound.
    """

    mean: Floats
    scale: Floats
    components: Floats
    eigenvalues: Floats
    rank: int

    def transform(self, X: Any) -> Floats:
        """Return the scores of dense or sparse rows."""
        loadings = self.components.T
        if sparse.issparse(X):
            matrix, shift = standardize(X, self.mean, self.scale)
            scores = matrix @ loadings
            scores -= shift @ loadings
            return scores
        # A table's columns stay whole in memory, as Arrow and pandas hold them.
        scores = np.empty((len(X), len(self.eigenvalues)), order="F" if np.isfortran(np.asarray(X)) else "C")
        step = max(_BLOCK_CELLS // len(self.mean), 256)
        for start in range(0, len(X), step):
            block, _ = standardize(X[start : start + step], self.mean, self.scale)
            np.matmul(block, loadings, out=scores[start : start + step])
        return scores

    def to_state(self) -> State:
        return {
            "mean": self.mean,
            "scale": self.scale,
            "loadings": self.components.T,
            "eigenvalues": self.eigenvalues,
            "rank": self.rank,
        }

    @classmethod
    def from_state(cls, stored: Stored, n_features: int) -> "Projection":
        eigenvalues = stored.floats("eigenvalues", (None,))
        scale = stored.floats("scale", (n_features,))
        stored.require(len(eigenvalues) > 0 and (eigenvalues > 0).all(), "a component has no variance")
        stored.require((scale > 0).all(), "a column's scale is not positive")
        return cls(
            stored.floats("mean", (n_features,)),
            scale,
            stored.floats("loadings", (n_features, len(eigenvalues))).T,
            eigenvalues,
            stored.integer("rank", len(eigenvalues), n_features),
        )


def principal_axes(
    moments: Moments, threshold: float = 0.85, max_components: int | None = None, solver: str = "eigh"
) -> Projection:
    """Keep the fewest leading components whose share of the variance exceeds `threshold`.

    No more than `max_components` are kept, and null components never are.

    >>> rows = np.array([[1.0, 10.0], [2.0, 20.0], [3.0, 30.0]])
    >>> axes = principal_axes(Moments.of(rows))
    >>> axes.rank, axes.eigenvalues.round(6), axes.components.round(3)
    (1, array([2.]), array([[0.707, 0.707]]))
    """
    varying = moments.std > 0
    total = int(varying.sum())  # The trace of the correlation matrix.
    if total == 0:
        raise InputError("Every column is constant, so there are no principal components. Give more rows.")
    count, width = moments.count, len(varying)
    order = min(count, width) if moments.batches else width
    # Lanczos iteration beats a full decomposition only while few of the axes are wanted.
    leading = max_components if moments.batches and solver == "eigh" else None
    if leading is not None and leading > order // 10:
        leading = None
    if leading is None and order > LARGEST_MATRIX[solver]:
        raise InputError(
            f'A table of {count:,} rows and {width:,} columns is too large for solver "{solver}" to find '
            'every component. Use solver "eigh", and set max_components (--max-components) to '
            f"{order // 10:,} or less."
        )

    by_rows = order < width
    with progress.task("Finding principal components"):
        if leading is not None:
            values, vectors = leading_pairs(moments.standardized_rows()[0], leading, by_rows=by_rows)
            values /= count - 1
        else:
            solve = decompose_by_jacobi if solver == "jacobi" else decompose
            values, vectors = _by_rows(moments, solve) if by_rows else solve(moments.correlation().copy())

    rank = min(int((values > _ROUNDING * values[0]).sum()), total, count - 1)
    shares = np.cumsum(values[:rank]) / total
    kept = min(int(np.searchsorted(shares, threshold + _ROUNDING)) + 1, rank, max_components or rank)
    if rank == leading and shares[-1] < 1 - 1e-9:
        rank = min(total, count - 1)
    loadings = np.ascontiguousarray(vectors(kept))
    del vectors
    if by_rows:
        loadings = _axes_from_scores(moments, loadings)
    loadings[~varying] = 0
    _orient(loadings)
    return Projection(moments.mean, divisor(moments.std), loadings.T, values[:kept].copy(), rank)


def _by_rows(moments: Moments, solve: Callable[[Floats], Spectrum]) -> Spectrum:
    """Decompose ZZᵀ/(n − 1), which has the correlation matrix's eigenvalues and is smaller for wide Z.

    Equal rows become one, scaled by the root of their number, since the work grows as the cube of the rows.
    """
    from veilfit.learners.kernel.repeats import (
        find_repeats,
    )  # It loads scikit-learn, which narrow tables do without.

    matrix, _ = moments.standardized_rows()
    repeats = find_repeats(matrix, least_share=0.01)
    matrix, counts = matrix[repeats.originals], np.bincount(repeats.sets)
    # Centring both ways removes whatever shift the sparse columns still carry.
    mean = counts @ matrix / moments.count
    along, roots = matrix @ mean - mean @ mean / 2, np.sqrt(counts)
    products, columns = (
        np.empty((len(counts), len(counts))),
        matrix.T.tocsr() if sparse.issparse(matrix) else matrix.T,
    )
    for start in range(0, len(counts), _PRODUCT_ROWS):
        rows = slice(start, start + _PRODUCT_ROWS)
        block = dense(matrix[rows] @ columns) - along - along[rows, None]
        products[rows] = block * roots * (roots[rows, None] / (moments.count - 1))
    values, vectors = solve(products)
    return values, lambda count: (vectors(count) / roots[:, None])[repeats.sets]


def _axes_from_scores(moments: Moments, scores: Floats) -> Floats:
    matrix, _ = moments.standardized_rows()
    axes = np.ascontiguousarray(matrix.T @ (scores - scores.mean(axis=0)))
    axes /= np.sqrt(np.einsum("ij,ij->j", axes, axes))
    return axes


def _orient(loadings: Floats) -> None:
    """Make each axis's largest loading positive.

    The two columns of a yes-or-no attribute load equally with opposite signs, so the first of the nearly
    largest decides, rather than rounding.
    """
    for axis in loadings.T:
        size = np.abs(axis)
        axis *= np.sign(axis[np.argmax(size >= size.max() * (1 - 1e-6))])
