"""Bounding what one person adds to a sum, however many rows they have.

Both rules rest on that person's own rows alone, so adding or removing someone changes no one else's.
"""

import numpy as np
from numpy.typing import NDArray

WEIGHT = 720
"""What all the rows of one person weigh together, at most. Most small numbers of rows divide it."""


def weights(people: NDArray[np.int64]) -> NDArray[np.int64]:
    """Share `WEIGHT` equally among each person's rows. Their first rows take what does not divide.

    >>> weights(np.array([0, 1, 0, 0])).tolist()
    [240, 720, 240, 240]
    """
    sizes = np.bincount(people)
    each, spare = np.divmod(WEIGHT, sizes[people])
    return each + (ranks(people) < spare)


def ranks(people: NDArray[np.int64]) -> NDArray[np.int64]:
    """Number each person's rows from 0. A query that cannot take weights uses only the rows numbered 0.

    >>> ranks(np.array([0, 1, 0, 0])).tolist()
    [0, 0, 1, 2]
    """
    sizes, numbered = np.bincount(people), np.empty(len(people), dtype=np.int64)
    numbered[np.argsort(people, kind="stable")] = np.arange(len(people)) - np.repeat(
        sizes.cumsum() - sizes, sizes
    )
    return numbered
