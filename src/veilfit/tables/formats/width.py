"""Finding where the columns of a private svmlight file end, from noisy counts of its units' largest indices."""

from collections.abc import Callable

import numpy as np

from veilfit.arrays import Floats, Integers
from veilfit.errors import counted, warn

_SHARES = (0.004, 0.016, 0.064)
"""Of rho, for each count. The next is tried while the noise hides all the rows."""
_PARTS, _REFINEMENTS = 8, 3
"""The last range is split so many ways, so many times. That gives the exact index up to 1,024."""
_CERTAIN, LIKELY, _PLAUSIBLE = 4.5, 3.0, 2.5
"""In standard deviations of the noise."""


def last_index(scores: Callable[[Integers, float], Floats], declared: int, most: int) -> tuple[int, float]:
    """Return the end of the last range that holds many units, or 0, and the share of rho that a count needs.

    `scores` counts the units between some edges, at a share of rho, in standard deviations of the noise.
    """
    edges = np.unique([0, *np.minimum(2 ** np.arange(most.bit_length() + 1), most), min(declared, most)])
    for share in _SHARES:
        if (place := _last_held(scores(edges, share), _CERTAIN)) is not None:
            break
    else:
        return 0, _SHARES[0]
    for _ in range(_REFINEMENTS):
        finer = np.unique(np.linspace(edges[place], edges[place + 1], _PARTS + 1).astype(np.int64))
        if len(finer) == 2 or (found := _last_held(scores(finer, share), LIKELY)) is None:
            break
        edges, place = finer, found
    return int(edges[place + 1]), share


def _last_held(scores: Floats, clear: float) -> int | None:
    """Return the last range that stands clear of the noise, or of those after it that seem to hold a tail."""
    if not (scores > clear).any():
        return None
    place = int(np.flatnonzero(scores > clear)[-1])
    while place + 1 < len(scores) and scores[place + 1] > _PLAUSIBLE:
        place += 1
    return place


def warn_of_cut_rows(cut: int, first: int, last: int, most: int) -> None:
    warn(
        f"Only the columns x{first} to x{last} are kept, and others are left out of {counted(cut, 'row')}. "
        + (
            f"The method takes at most {most:,}."
            if last - first + 1 >= most
            else "Too few rows have those to find them privately. To keep them, declare the first and the "
            "last in --schema."
        )
    )
