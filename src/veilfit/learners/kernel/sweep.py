"""The compiled loop behind `Kernel`, for dense and sparse rows, on all cores.

One compiled loop serves every case. It holds a panel of `WIDTH` rows in vector registers, streams
the non-zero values of the other side (the *centres*) past it, and applies the exponential and the
weights before anything is written to memory. Distances do not depend on the origin, so the centres'
median is subtracted first. That avoids cancellation far from the origin, and turns standardised
one-hot columns back into zeros, which cost nothing.

Everything is float64, and a row's result does not depend on the rows that come with it.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilfit.learners.compiling import compiled
from veilfit.learners.kernel.lanes import WIDTH, add, exp2, load, multiply, multiply_add, prefetch, store
from veilfit.learners.threads import thread_count

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Rows = Any

_MEDIAN_SAMPLE = 31
_PAIRS_PER_TASK = 1 << 20
# Past this size, |x|² + |y|² - 2xy would lose more than 1e-10 of the exponent to cancellation.
_FAR = 1e6
_PREFETCH_AHEAD = 6  # A matrix is written down its columns, which the processor does not foresee.


class _Packed(NamedTuple):
    """Rows in CSR form. With no `starts`, `values` holds whole dense rows, yet to be shifted."""

    values: Floats
    columns: Integers
    starts: Integers


class _Form(NamedTuple):
    """A kernel as (scale x·y + offset)^degree, or as scale |x - y|² with or without a power of two."""

    radial: bool
    exponential: bool
    scale: float
    offset: float
    degree: int


def _form(kernel: Any) -> _Form:
    if kernel.name == "rbf":
        return _Form(True, True, -float(kernel.gamma) / math.log(2), 0.0, 1)
    if kernel.name == "poly":
        return _Form(False, False, float(kernel.gamma), float(kernel.coef0), int(kernel.degree))
    return {"linear": _Form(False, False, 1.0, 0.0, 1), "distance": _Form(True, False, -0.5, 0.0, 1)}[
        kernel.name
    ]


def _median(X: Rows) -> Floats:
    sample = X[:: -(-X.shape[0] // _MEDIAN_SAMPLE)]
    middle = sample.shape[0] // 2
    if not sparse.issparse(X):
        return np.sort(sample, axis=0)[middle]
    median = np.zeros(X.shape[1])
    filled = np.flatnonzero(np.bincount(sample.indices) >= sample.shape[0] / 2)
    median[filled] = np.sort(sample[:, filled].toarray(), axis=0)[middle]
    return median


def _pack(X: Rows, origin: Floats) -> _Packed:
    """Return the non-zero values of X - origin."""
    if not sparse.issparse(X):
        differs = np.not_equal(X, origin)
        starts = np.concatenate([[0], np.cumsum(differs.sum(axis=1))])
        places = np.flatnonzero(differs)
        columns = places % X.shape[1]
        return _Packed(X.ravel()[places] - origin[columns], columns, starts)
    if origin.any():
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None, :])
        X.sort_indices()
    return _Packed(X.data.copy(), X.indices.astype(np.int64), X.indptr.astype(np.int64))


def evaluate(kernel: Any, X: Rows, centres: Rows, weights: Floats, out: Floats) -> None:
    """Fill `out`, which has a column per row of `X`, with sums if there are weights, or else with values."""
    n_rows, n_centres, form = X.shape[0], centres.shape[0], _form(kernel)
    if sparse.issparse(X) and sparse.issparse(centres) and X.shape[1] > X.nnz + centres.nnz > 0:
        # The panel has a row per column, so drop the columns that hashed features leave empty.
        used = np.union1d(X.indices, centres.indices)
        X, centres = X[:, used], centres[:, used]
    origin = _median(centres) if form.radial else np.zeros(X.shape[1])
    none = np.empty(0, dtype=np.int64)
    rows = _pack(X, origin) if sparse.issparse(X) else _Packed(X.ravel(), none, none)
    packed = _pack(centres, origin)
    # One read-only signature serves the caller's arrays, whether they are writable or not.
    rows.values.flags.writeable = packed.values.flags.writeable = False
    _share(
        lambda start, stop: _sweep(form, rows, origin, packed, weights, out, start, stop), n_rows, n_centres
    )


def _share(work: Callable[[int, int], None], n_rows: int, n_centres: int) -> None:
    """Run `work` on ranges of rows. They are short enough to balance the threads and to heed Ctrl-C."""
    threads = thread_count() if n_rows * n_centres > _PAIRS_PER_TASK else 1
    pairs = min(max(n_rows * n_centres // (4 * threads), _PAIRS_PER_TASK // 2), 64 * _PAIRS_PER_TASK)
    step = WIDTH * math.ceil(pairs / n_centres / WIDTH)
    starts = range(0, n_rows, step)
    stops = [min(start + step, n_rows) for start in starts]
    if threads == 1:
        list(map(work, starts, stops))
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, starts, stops))


@compiled()
def _sweep(
    form: _Form,
    rows: _Packed,
    origin: Floats,
    centres: _Packed,
    weights: Floats,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    values, columns, starts = centres
    row_values, row_columns, row_starts = rows
    n_features, n_centres, n_sums = len(origin), len(starts) - 1, weights.shape[1]
    product_scale = -2 * form.scale if form.radial else form.scale
    norm_scale = form.scale if form.radial else 0.0

    centre_terms = np.empty(n_centres)
    for centre in range(n_centres):
        norm = 0.0
        for place in range(starts[centre], starts[centre + 1]):
            norm += values[place] ** 2
        centre_terms[centre] = norm_scale * norm + form.offset

    # One buffer, aligned to a cache line: the panel, then a row of |x|² terms, then the sums.
    buffer = np.zeros((n_features + n_sums + 3) * WIDTH)
    panel = buffer[(-np.int64(buffer.ctypes.data) % 64) // 8 :]
    terms_at, sums_at = n_features, n_features + 1

    for first in range(start, stop, WIDTH):
        count = min(WIDTH, stop - first)
        for lane in range(count):
            row, norm = first + lane, 0.0
            if len(row_starts):
                for place in range(row_starts[row], row_starts[row + 1]):
                    panel[row_columns[place] * WIDTH + lane] = row_values[place] * product_scale
                    norm += row_values[place] ** 2
            else:
                for column in range(n_features):
                    value = row_values[np.uint64(row * n_features + column)] - origin[column]
                    panel[column * WIDTH + lane] = value * product_scale
                    norm += value**2
            panel[terms_at * WIDTH + lane] = norm_scale * norm
        for total in range(n_sums):
            store(panel, sums_at + total, add(0.0, 0.0))

        for centre in range(n_centres):
            if form.exponential and centre_terms[centre] < -_FAR:
                lanes, place = add(0.0, 0.0), starts[centre]
                for column in range(n_features):
                    value = 0.0
                    if place < starts[centre + 1] and columns[place] == column:
                        value, place = values[place] * product_scale, place + 1
                    difference = add(load(panel, column), -value)
                    lanes = multiply_add(difference, multiply(difference, 0.25 / form.scale), lanes)
            else:
                lanes = add(load(panel, terms_at), centre_terms[centre])
                for entry in range(np.uint64(starts[centre]), np.uint64(starts[centre + 1])):
                    lanes = multiply_add(load(panel, columns[entry]), values[entry], lanes)
            if form.exponential:
                lanes = exp2(lanes)
            else:
                base = lanes
                for _ in range(form.degree - 1):
                    lanes = multiply(lanes, base)
            for total in range(n_sums):
                so_far = load(panel, sums_at + total)
                store(panel, sums_at + total, multiply_add(lanes, weights[centre, total], so_far))
            if n_sums == 0 and count == WIDTH:
                prefetch(out, (centre + _PREFETCH_AHEAD) * out.shape[1] + first)
                store(out[centre, first:], 0, lanes)
            elif n_sums == 0:
                store(panel, sums_at, lanes)
                for lane in range(count):
                    out[centre, first + lane] = panel[sums_at * WIDTH + lane]

        for lane in range(count):
            for total in range(n_sums):
                out[total, first + lane] = panel[(sums_at + total) * WIDTH + lane]
            if len(row_starts):
                for place in range(row_starts[first + lane], row_starts[first + lane + 1]):
                    panel[row_columns[place] * WIDTH + lane] = 0.0
