"""Find rows that repeat, so that a solver can treat each set of them as one heavier row."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from veilfit.learners.kernel.kernels import Integers, Rows

_WORTHWHILE = 0.05


@dataclass(frozen=True)
class Repeats:
    """`originals` holds one row number per set of equal rows; `sets` gives each row's place in it."""

    originals: Integers
    sets: Integers


def find_repeats(X: Rows, least_share: float = _WORTHWHILE) -> Repeats:
    """Group equal rows. If under `least_share` of the rows repeat, leave every row on its own.

    >>> repeats = find_repeats(np.array([[1.0, 2.0], [3.0, 4.0], [1.0, 2.0]]))
    >>> repeats.originals.tolist(), repeats.sets.tolist()
    ([0, 1], [0, 1, 0])
    """
    numbers = np.arange(X.shape[0])
    # Equal rows have equal projections, and sorting those is far cheaper than sorting rows.
    direction = np.random.default_rng(0).random(X.shape[1])
    keys = X @ direction if sparse.issparse(X) else np.einsum("ij,j->i", X, direction)
    if np.count_nonzero(np.diff(np.sort(keys)) == 0) <= least_share * len(keys):
        return Repeats(numbers, numbers)
    _, firsts, key_sets = np.unique(keys, return_index=True, return_inverse=True)
    twins = firsts[key_sets]
    suspects = np.flatnonzero(twins != numbers)
    unequal = suspects[(X[suspects] != X[twins[suspects]]).sum(axis=1) > 0]
    twins[unequal] = unequal
    is_original = twins == numbers
    return Repeats(np.flatnonzero(is_original), (np.cumsum(is_original) - 1)[twins])
