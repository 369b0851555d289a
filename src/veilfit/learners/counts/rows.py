"""Rows arranged for the count likelihood: sorted by group, with a group's identical rows merged."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array
from scipy import sparse

from veilfit.arrays import Floats
from veilfit.learners.likelihoods.groups import CountedGroups

_LEAST_NOISE = 0.01
_LARGEST_TILT = 10.0


def arrange_rows(
    X: Any, of_row: NDArray[np.int64], counts: Floats, noise: Floats
) -> tuple[Any, CountedGroups]:
    """Return the distinct rows of each group, and the groups. A row of group -1 is left out.

    The order of both follows from their contents, so that the order of the input does not affect a fit.

    >>> X, of_row = np.array([[5.0], [7.0], [5.0], [5.0]]), np.array([0, -1, 0, 0])
    >>> rows, groups = arrange_rows(X, of_row, np.array([[2.0, 1.0]]), np.zeros(1))
    >>> rows.tolist(), groups.weights.tolist()
    ([[5.0]], [3.0])
    """
    rows = np.flatnonzero(of_row >= 0)
    row_keys, of_row = _fingerprints(X)[rows], of_row[rows]
    group_keys = hash_array(_fingerprints(counts))
    np.add.at(group_keys, of_row, hash_array(row_keys))
    group_order = np.argsort(group_keys, kind="stable")
    of_row = np.argsort(group_order)[of_row]

    order = np.lexsort((row_keys, of_row))
    row_keys, of_row = row_keys[order], of_row[order]
    firsts = np.flatnonzero(np.append(True, (row_keys[1:] != row_keys[:-1]) | (of_row[1:] != of_row[:-1])))
    starts = np.searchsorted(of_row[firsts], np.arange(len(counts) + 1))
    weights = np.diff(firsts, append=len(order)).astype(np.float64)
    noise = np.where(noise > 0, np.maximum(noise, _LEAST_NOISE), 0.0)[group_order]
    counts = _within_reach(counts[group_order], np.bincount(of_row), noise)
    return X[rows[order[firsts]]], CountedGroups(starts, weights, counts, noise)


def _fingerprints(X: Any) -> NDArray[np.uint64]:
    """Hash each row to 64 bits. A zero adds nothing, so that sparse and dense rows agree."""
    salts = np.random.default_rng(0).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    if sparse.issparse(X):
        running = np.cumsum(_hash(X.data) * salts[X.indices])
        return np.diff(np.concatenate([np.zeros(1, np.uint64), running])[X.indptr])
    keys = np.zeros(len(X), np.uint64)
    for column, salt in zip(X.T, salts, strict=True):
        keys += _hash(column) * salt
    return keys


def _hash(values: Floats) -> NDArray[np.uint64]:
    return np.where(values == 0, np.uint64(0), hash_array(np.ascontiguousarray(values, dtype=np.float64)))


def _within_reach(counts: Floats, sizes: NDArray[np.int64], noise: Floats) -> Floats:
    """Lift the counts that only an enormous tilt could explain, at the cost of the other classes."""
    floor = -_LARGEST_TILT * noise[:, None]
    above = np.where(counts - floor > 1e-6, counts - floor, 0.0)
    room = sizes[:, None] - floor * counts.shape[1]
    return floor + above * (room / above.sum(axis=1, keepdims=True))
