"""The eigenpairs of symmetric matrices, largest first, with no work on eigenvectors that will not be kept."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from veilfit.arrays import Floats, Integers
from veilfit.errors import InputError
from veilfit.learners.pca.moments import dense

Spectrum = tuple[Floats, Callable[[int], Floats]]
"""Eigenvalues, and a function that gives so many leading eigenvectors as columns."""

_LARGE = 500
"""From this order, the eigenvectors that are not kept cost more than the calls that leave them out."""
_MOST_GAIN = 1e5
"""What a filter may make of the largest eigenvalue, where the least wanted one becomes 1. It costs as many digits."""
_MOST_DEGREE = 8
_BASIS = 1.7
"""Lanczos vectors for each eigenvector. ARPACK looks for convergence only when it has them all."""


def decompose(matrix: Floats) -> Spectrum:
    """Decompose a matrix, which is overwritten."""
    # The transpose is the same matrix in LAPACK's order, which spares a copy.
    order = len(matrix)
    if order < _LARGE:
        values, vectors = linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
        return values[::-1], lambda count: vectors[:, ::-1][:, :count]
    work = int(linalg.lapack.dsytrd_lwork(order, lower=1)[0])
    reflectors, diagonal, beside, factors, _ = linalg.lapack.dsytrd(matrix.T, 1, work, overwrite_a=1)
    values, vectors = linalg.eigh_tridiagonal(diagonal, beside, check_finite=False)

    def leading(count: int) -> Floats:
        # The reflectors are those of a QR factorisation of the block below the first row.
        kept = vectors[:, ::-1][:, :count]
        rest = linalg.lapack.dormqr("L", "N", reflectors[1:, :-1], factors, kept[1:], 128 * (count + 65))[0]
        return np.vstack([kept[:1], rest])

    return values[::-1], leading


def decompose_by_jacobi(matrix: Floats) -> Spectrum:
    """Use LAPACK's one-sided Jacobi SVD: a semidefinite matrix's singular pairs are its eigenpairs."""
    values, vectors, _, work, _, status = linalg.lapack.dgejsv(matrix, jobv=3)
    if status != 0:
        raise InputError('Jacobi\'s method did not converge on this table. Use solver "eigh".')
    return values * (work[0] / work[1]), lambda count: vectors[:, :count]


def leading_pairs(rows: Any, wanted: int, *, by_rows: bool) -> Spectrum:
    """Find the leading eigenpairs of ZᵀZ, or of ZZᵀ, where Z is `rows` with each column centred.

    Lanczos iteration spends most of its time keeping its vectors orthogonal, and little on sparse products. So it
    runs on a Chebyshev polynomial of the matrix, which has the same eigenvectors and spreads the wanted
    eigenvalues apart. It then needs a fraction of the steps.
    """
    rows, columns, *places = _by_length(rows)
    order, back = rows.shape[not by_rows], np.argsort(places[not by_rows])

    def product(vectors: Floats) -> Floats:
        return (
            _centred(rows @ (columns @ _centred(vectors))) if by_rows else columns @ _centred(rows @ vectors)
        )

    def solve(apply: Callable[[Floats], Floats], count: int, tolerance: float) -> tuple[Floats, Floats]:
        start = np.random.default_rng(0).standard_normal(order)
        operator, basis = LinearOperator((order, order), apply, dtype=np.float64), int(_BASIS * count) + 15
        return eigsh(operator, count, v0=start, ncv=min(basis, order), tol=tolerance)

    cutoff, degree = 0.0, min(_MOST_DEGREE, wanted * order // rows.size)
    if degree > 1 and (cutoff := _lower_bound(rows, wanted)) > 0:
        top = 2 * solve(product, 1, 1e-2)[0][0] / cutoff - 1
        degree = min(degree, int(np.arccosh(_MOST_GAIN) / np.arccosh(max(top, 1.01))))

    def filtered(vector: Floats) -> Floats:
        previous, current = vector, 2 / cutoff * product(vector) - vector
        for _ in range(degree - 1):
            previous, current = current, 4 / cutoff * product(current) - 2 * current - previous
        return current

    vectors = solve(filtered if degree > 1 and cutoff > 0 else product, wanted, 1e-13)[1]
    values = np.einsum("ij,ij->j", vectors, product(vectors))
    largest_first = np.argsort(-values)
    return values[largest_first], lambda count: vectors[:, largest_first[:count]][back]


def _by_length(rows: Any) -> tuple[Any, Any, Integers, Integers]:
    """Return a matrix and its transpose with their rows sorted by stored cells, and the two orders.

    A sparse product then runs twice as fast, because the processor foresees where each row ends.
    """
    if not sparse.issparse(rows):
        return rows, rows.T, np.arange(rows.shape[0]), np.arange(rows.shape[1])
    down = np.argsort(np.diff(rows.indptr))
    across = np.argsort(np.bincount(rows.indices, minlength=rows.shape[1]))
    columns = rows[down].T.tocsr()[across]
    return columns.T.tocsr(), columns, down, across


def _centred(values: Floats) -> Floats:
    return values - values.sum(axis=0) / len(values)


def _lower_bound(rows: Any, place: int) -> float:
    """Bound an eigenvalue from below by that of the longest rows alone, which lie within it (Cauchy).

    The bound is lowered a little, so that it holds strictly even where eigenvalues are tied.
    """
    longest = rows[np.argsort(-(rows * rows).sum(axis=1))[: 4 * place]]
    mean = rows.sum(axis=0) / rows.shape[0]
    along = longest @ mean
    products = dense(longest @ longest.T) - along - along[:, None] + mean @ mean
    return 0.98 * float(linalg.eigvalsh(products)[-place])
