"""Bounding what one person adds to a sum, however many rows they have.

Both rules rest on that person's own rows alone, so adding or removing someone changes no one else's. A row with
no id has the person -1. It could be anyone's, so it counts for nothing.
"""

import numpy as np
from numpy.typing import NDArray

WEIGHT = 720
"""What all the rows of one person weigh together, at most. Most small numbers of rows divide it."""


def weights(people: NDArray[np.int64]) -> NDArray[np.int64]:
    """Share `WEIGHT` equally among each person's rows. Their first rows take what does not divide.

    >>> weights(np.array([0, 1, 0, -1, 0])).tolist()
    [240, 720, 240, 0, 240]
    """
    each, spare = np.divmod(WEIGHT, np.bincount(people + 1)[people + 1])
    return np.where(people < 0, 0, each + (ranks(people) < spare))


def ranks(people: NDArray[np.int64]) -> NDArray[np.int64]:
    """Number each person's rows from 0. A query that cannot take weights uses only the rows numbered 0.

    >>> ranks(np.array([0, 1, 0, -1, 0])).tolist()
    [0, 0, 1, -1, 2]
    """
    sizes, numbered = np.bincount(people + 1), np.empty(len(people), dtype=np.int64)
    starts = np.repeat(sizes.cumsum() - sizes, sizes)
    numbered[np.argsort(people, kind="stable")] = np.arange(len(people)) - starts
    return np.where(people < 0, -1, numbered)
