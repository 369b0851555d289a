"""Means, deviations and correlations of columns, in one pass and in a form that merges across batches."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilfit.errors import InputError
from veilfit.learners.threads import map_instead_of_blas

Floats = NDArray[np.float64]

WIDE = 1000
"""Past this many columns, the rows are kept for as long as they are smaller than their correlation matrix."""

_BLOCK_CELLS = 2**17  # A block of float64 that stays in a core's own cache.
_STRIPE_ROWS, _NARROW = 8192, 512  # Up to this width, each thread takes whole stripes of rows.
_SAFE_SQUARES = (1e-200, 1e200)  # Sums of squares in this range have neither overflowed nor lost digits.


@dataclass(frozen=True, eq=False)
class Moments:
    """What standardising and PCA need to know about some rows.

    Nothing here is a square of the data, so columns of scale 1e-200 or 1e200 are as good as any other.

    Attributes
    ----------
    count : int
        The number of rows.
    origin, offset : ndarray of shape (n_columns,)
        The mean in two parts: one of the column's own values, and the way from there. Means that agree in
        their leading digits can then be subtracted without loss.
    spread : ndarray of shape (n_columns,)
        The root mean squared deviation. It is exactly 0 for a constant column, and only for one.
    products : ndarray of shape (n_columns, n_columns) or None
        The correlation matrix, or None while `batches` stands in for it.
    batches : tuple of matrices
        The rows themselves, for wide input; otherwise empty.

    Examples
    --------
    >>> both = Moments.of(np.array([[1.0, 7.0], [2.0, 7.0]])).merge(Moments.of(np.array([[3.0, 7.0]])))
    >>> both.count, both.mean, both.std
    (3, array([2., 7.]), array([1., 0.]))
    """

    count: int
    origin: Floats
    offset: Floats
    spread: Floats
    products: Floats | None
    batches: tuple[Any, ...] = ()

    @classmethod
    def of(cls, X: Any) -> "Moments":
        """Summarise a dense or sparse matrix, which may have no rows. NaN and infinity are refused."""
        X = _canonical(X) if sparse.issparse(X) else np.asarray(X)
        count, width = X.shape
        if count == 0:
            return cls(0, np.zeros(width), np.zeros(width), np.zeros(width), None)
        keep_rows = width > WIDE and X.size < width**2
        origin = _central_values(X)
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            if sparse.issparse(X) or keep_rows:
                unit, sums, squares = _whole_sums(X, origin, cross=not keep_rows)
            else:
                unit, sums, squares = _blocked_sums(X, origin)
        if not np.isfinite(squares).all():
            raise InputError("The table holds NaN or infinity. Fill in or remove those cells.")
        centre = sums / count
        if keep_rows:
            spread = np.sqrt(np.maximum(squares / count - centre**2, 0))
            return cls(count, origin, centre * unit, spread * unit, None, (X.astype(np.float64),))
        covariance = squares / count - np.outer(centre, centre)
        spread = np.sqrt(np.maximum(np.diag(covariance), 0))
        covariance /= divisor(spread)
        covariance /= divisor(spread)[:, None]
        return cls(count, origin, centre * unit, spread * unit, covariance)

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    @property
    def std(self) -> Floats:
        """The sample standard deviation, with n − 1 degrees of freedom; 0 for a constant column."""
        return self.spread * np.sqrt(self.count / max(self.count - 1, 1))

    def merge(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows together (Chan's update, on standardised terms)."""
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        mine, theirs = self.count / count, other.count / count
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        parts = np.sqrt(mine) * self.spread, np.sqrt(theirs) * other.spread, np.sqrt(mine * theirs) * gap
        spread = np.hypot(np.hypot(parts[0], parts[1]), parts[2])
        merged = Moments(count, self.origin, self.offset + theirs * gap, spread, None)
        batches = self.batches + other.batches
        if self.batches and other.batches and sum(batch.size for batch in batches) < len(spread) ** 2:
            return replace(merged, batches=batches)
        first, second, between = (part / divisor(spread) for part in parts)
        products = np.outer(between, between)
        products += first[:, None] * self.correlation() * first
        products += second[:, None] * other.correlation() * second
        return replace(merged, products=products)

    def correlation(self) -> Floats:
        """Return the correlation matrix, with zeros for constant columns. Do not modify it."""
        if self.products is not None:
            return self.products
        matrix, shift = self.standardized_rows()
        products = dense(matrix.T @ matrix)
        products /= max(self.count - 1, 1)
        products -= np.outer(shift * (self.count / max(self.count - 1, 1)), shift)
        return products

    def standardized_rows(self) -> tuple[Any, Floats]:
        """Return the rows that `batches` holds, in the form that `standardize` gives."""
        if any(sparse.issparse(batch) for batch in self.batches):
            rows = sparse.vstack([sparse.csr_array(batch) for batch in self.batches], format="csr")
        else:
            rows = np.vstack(self.batches)
        return standardize(rows, self.mean, self.std)


def divisor(scale: Floats) -> Floats:
    """Return a scale with 1 in place of the 0 of each constant column."""
    return np.where(scale > 0, scale, 1.0)


def dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def standardize(X: Any, mean: Floats, std: Floats) -> tuple[Any, Floats]:
    """Return a new matrix and a row whose difference is (X − mean)/std. Sparse input stays sparse.

    A sparse column is centred outright only if its mean exceeds twice its deviation. Such a column has few
    zeros to lose, and it is the only kind for which centring later would cancel digits.
    """
    if not sparse.issparse(X):
        matrix = np.subtract(X, mean, dtype=np.float64)
        matrix /= divisor(std)
        return matrix, np.zeros(len(mean))
    outright = np.where(np.abs(mean) / 2 > std, mean, 0.0)
    matrix = _sparse_minus(_canonical(X), outright)
    matrix.data /= divisor(std)[matrix.indices]
    return matrix, (mean - outright) / divisor(std)


def _canonical(X: Any) -> Any:
    rows = sparse.csr_array(X, dtype=np.float64)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _sparse_minus(X: Any, row: Floats) -> Any:
    """Subtract a row that is mostly zero from every row, into a new matrix."""
    if not row.any():
        return X.copy()
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(row[None, :])


def _central_values(X: Any) -> Floats:
    """Return a value from the middle of each column: one that it holds, so that constants cancel exactly."""
    count, width = X.shape
    columns = np.arange(width)
    if sparse.issparse(X):
        columns = np.flatnonzero(np.bincount(X.indices, minlength=width) > count / 2)
    sample = np.sort(dense(X[:: max(count // 64, 1)][:, columns]), axis=0)
    values = np.zeros(width)
    values[columns] = sample[len(sample) // 2]
    return values


def _whole_sums(X: Any, origin: Floats, cross: bool) -> tuple[Floats, Floats, Floats]:
    """Return a unit for each column, and in those units the sums and the squares or cross-products."""
    if sparse.issparse(X):
        shifted = _sparse_minus(X, origin)
        largest = np.zeros(len(origin))
        np.maximum.at(largest, shifted.indices, np.abs(shifted.data))
        unit = divisor(largest)
        shifted.data /= unit[shifted.indices]
    else:
        shifted = X - origin
        unit = divisor(np.abs(shifted).max(axis=0))
        shifted /= unit
    squares = dense(shifted.T @ shifted) if cross else (shifted * shifted).sum(axis=0)
    return unit, shifted.sum(axis=0), squares


def _blocked_sums(X: NDArray[Any], origin: Floats) -> tuple[Floats, Floats, Floats]:
    """Do as `_whole_sums` for a tall dense matrix, without a copy and nearly always in one pass."""
    sums, products = _accumulate(X, origin, None)
    squares = np.diag(products)
    doubtful = np.flatnonzero(~((squares > _SAFE_SQUARES[0]) & (squares < _SAFE_SQUARES[1])))
    largest = np.zeros(len(origin))
    if len(doubtful):
        step = max(_BLOCK_CELLS // len(doubtful), 1)
        for start in range(0, len(X), step):
            block = X[start : start + step, doubtful]
            reach = np.abs([block.min(axis=0), block.max(axis=0)] - origin[doubtful]).max(axis=0)
            largest[doubtful] = np.maximum(largest[doubtful], reach)
    unit = divisor(largest)
    return (unit, *_accumulate(X, origin, unit)) if largest.any() else (unit, sums, products)


def _accumulate(X: NDArray[Any], origin: Floats, unit: Floats | None) -> tuple[Floats, Floats]:
    step = _STRIPE_ROWS if X.shape[1] <= _NARROW else len(X)
    stripes = [X[start : start + step] for start in range(0, len(X), step)]
    sums, products = zip(*map_instead_of_blas(partial(_stripe_sums, origin, unit), stripes), strict=True)
    return reduce(np.add, sums), reduce(np.add, products)


@np.errstate(over="ignore", invalid="ignore", under="ignore")  # A new thread does not inherit this.
def _stripe_sums(origin: Floats, unit: Floats | None, X: NDArray[Any]) -> tuple[Floats, Floats]:
    count, width = X.shape
    step = min(max(_BLOCK_CELLS // max(width, 1), 1024), count)
    buffer = np.empty((step, width), order="F" if X.flags.f_contiguous else "C")
    ones, sums, products = np.ones(step), np.zeros(width), np.zeros((width, width))
    for start in range(0, count, step):
        rows = X[start : start + step]
        block = np.subtract(rows, origin, out=buffer[: len(rows)])
        if unit is not None:
            block /= unit
        sums += ones[: len(rows)] @ block
        products += block.T @ block
    return sums, products
