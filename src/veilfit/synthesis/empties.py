"""Telling which cells of a noisy table hold no rows.

A cell that is far below its guess, and might be empty, is more often impossible than rare. Impossible cells come
together, as the ages under 15 do for each marital status, so a line's doubtful cells are judged together too.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Floats

_NEARLY_EMPTY = 0.12
"""The most that empty cells may seem to hold, as a part of their guess."""
_MAYBE_EMPTY, _DOUBTFUL, _WORTH_JUDGING = 2.2, 3.3, 3.5
"""In standard deviations of their noise: the most that they may seem to hold; the most that one cell among them
may; and the least that they must have been guessed to."""


def empty_cells(
    noisy: Noisy, estimate: Floats, guess: Floats, unseen: float, n_ordered: Sequence[int]
) -> NDArray[np.bool_]:
    """Mark the empty cells. A guess of up to `unseen` says that one is.

    `n_ordered` counts the groups at the start of each axis that stand in order.
    """
    scores = noisy.values / noisy.deviation
    empty = (estimate < _NEARLY_EMPTY * guess) & (scores < _MAYBE_EMPTY) | (guess <= unseen) & (
        scores < _DOUBTFUL
    )
    guesses = guess / noisy.deviation
    empty |= _empty_runs(scores, guesses, n_ordered[1]) | _empty_runs(scores.T, guesses.T, n_ordered[0]).T
    return empty & ~(empty.all(axis=0) | empty.all(axis=1, keepdims=True))


def _empty_runs(scores: Floats, guesses: Floats, n_ordered: int) -> NDArray[np.bool_]:
    """Judge each run of doubtful cells along a row's ordered part, and its other doubtful cells as one."""
    width = scores.shape[1] + 1
    doubtful = (scores < _DOUBTFUL) & ((guesses > 1) | (np.arange(width - 1) < n_ordered))
    runs = np.where(np.arange(width - 1) < n_ordered, (~doubtful).cumsum(axis=1), width - 1)
    runs = (runs + width * np.arange(len(scores))[:, None])[doubtful]
    seen, guessed, noise = (
        np.bincount(runs, scores[doubtful]),
        np.bincount(runs, guesses[doubtful]),
        np.sqrt(np.bincount(runs)),
    )
    empty = doubtful.copy()
    empty[doubtful] = (
        (seen < np.minimum(_NEARLY_EMPTY * guessed, _MAYBE_EMPTY * noise))
        & (guessed > _WORTH_JUDGING * noise)
    )[runs]
    return empty
