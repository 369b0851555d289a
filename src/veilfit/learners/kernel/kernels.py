"""Kernel matrices and weighted kernel sums, for dense and sparse rows.

`sweep` computes them, with vector instructions that lean on Numba's internals. Where those fail to import or
to compile, NumPy and SciPy give the same values more slowly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import safe_sparse_dot

from veilfit.errors import warn

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Rows = Any
"""A two-dimensional array, or a SciPy sparse matrix."""

_PLAIN_BLOCK_PAIRS = 1 << 18


@dataclass(frozen=True)
class Kernel:
    """A kernel function.

    ============  ================================================================================
    ``rbf``       exp(-gamma |x - y|²)
    ``linear``    x·y
    ``poly``      (gamma x·y + coef0)^degree
    ``distance``  -|x - y|² / 2: the linear kernel's distances, without its dependence on the origin
    ============  ================================================================================

    >>> Kernel("rbf", gamma=0.5).matrix(np.array([[0.0], [2.0]])).round(3)
    array([[1.   , 0.135],
           [0.135, 1.   ]])
    """

    name: str = "rbf"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def diagonal(self, X: Rows) -> Floats:
        """Return k(x, x) for each row."""
        if self.name in ("rbf", "distance"):
            return np.full(X.shape[0], float(self.name == "rbf"))
        norms = squared_norms(as_rows(X))
        return norms if self.name == "linear" else (self.gamma * norms + self.coef0) ** self.degree

    def matrix(self, X: Rows, Y: Rows | None = None) -> Floats:
        """Return k(x, y), with a row for each x and a column for each y. `Y` defaults to `X`."""
        Y = X if Y is None else Y
        out = np.empty((X.shape[0], Y.shape[0]))
        _evaluate(self, Y, X, np.empty((0, 0)), out)
        return out

    def sums(self, X: Rows, centres: Rows, weights: Floats) -> Floats:
        """Return ``matrix(X, centres) @ weights`` without forming the matrix.

        `weights` has one value, or one row of values, per centre.
        """
        columns = np.array(weights if weights.ndim == 2 else weights[:, None], dtype=np.float64, order="C")
        out = np.zeros((columns.shape[1], X.shape[0]))
        _evaluate(self, X, centres, columns, out)
        return np.ascontiguousarray(out.T) if weights.ndim == 2 else out[0]


def as_rows(X: Rows) -> Rows:
    """Return a C-ordered float64 array, or a float64 CSR array in canonical form. Copies only if it must."""
    if not sparse.issparse(X):
        return np.ascontiguousarray(X, dtype=np.float64)
    rows = sparse.csr_array(X, dtype=np.float64)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def squared_norms(X: Rows) -> Floats:
    """Return |x|² for each row."""
    return X.multiply(X) @ np.ones(X.shape[1]) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)


def _evaluate(kernel: Kernel, X: Rows, centres: Rows, weights: Floats, out: Floats) -> None:
    """Fill `out`, which has a column per row of `X`, with sums if there are weights, or else with values."""
    if X.shape[1] != centres.shape[1] or (weights.size and len(weights) != centres.shape[0]):
        raise ValueError(f"Rows {X.shape}, centres {centres.shape} and weights {weights.shape} do not fit.")
    if out.size and centres.shape[0]:
        _evaluator()(kernel, as_rows(X), as_rows(centres), weights, out)


@cache
def _evaluator() -> Callable[[Kernel, Rows, Rows, Floats, Floats], None]:
    try:
        from veilfit.learners.kernel.sweep import evaluate

        evaluate(Kernel(), np.zeros((1, 1)), np.zeros((1, 1)), np.empty((0, 0)), np.empty((1, 1)))
    except Exception as error:  # A change in Numba's internals could raise anything.
        warn(
            f"The fast kernel loop does not compile with this Numba ({type(error).__name__}), so svm and ball "
            "will be several times slower. Their results are the same."
        )
        return _evaluate_plainly
    return evaluate


def _evaluate_plainly(kernel: Kernel, X: Rows, centres: Rows, weights: Floats, out: Floats) -> None:
    step = max(_PLAIN_BLOCK_PAIRS // centres.shape[0], 1)
    for start in range(0, X.shape[0], step):
        values = _plain_values(kernel, centres, X[start : start + step])
        out[:, start : start + step] = weights.T @ values if weights.size else values


def _plain_values(kernel: Kernel, X: Rows, Y: Rows) -> Floats:
    if kernel.name in ("linear", "poly"):
        products = safe_sparse_dot(X, Y.T, dense_output=True)
        return (
            products if kernel.name == "linear" else (kernel.gamma * products + kernel.coef0) ** kernel.degree
        )
    if sparse.issparse(X) or sparse.issparse(Y):
        products = safe_sparse_dot(X, Y.T, dense_output=True)
        distances = np.maximum(squared_norms(X)[:, None] + squared_norms(Y) - 2 * products, 0)
    else:
        distances = cdist(X, Y, "sqeuclidean")
    return np.exp(-kernel.gamma * distances) if kernel.name == "rbf" else -distances / 2
