"""The ball's inner loop: sequential minimal optimisation on one dense kernel block.

Each step moves weight to the farthest row that can take more, from the row that promises the largest
gain (the second-order rule of Fan, Chen and Lin, 2005).
"""

from typing import Any

import numpy as np
from numba import njit

from veilfit.learners.kernel.kernels import Floats

_PLACE_BITS = 13
LARGEST_BLOCK = 3072
"""Rows in a block: 75 MB of kernel values. It must stay below 2**_PLACE_BITS."""


@njit(cache=True, nogil=True, inline="always")
def _tagged(value: float, place: int) -> Any:
    """Put an index in the last bits of a non-negative double.

    Such doubles order as their bits do, and the compiler vectorises an integer maximum but no argmax.
    """
    return (np.float64(value).view(np.int64) >> _PLACE_BITS << _PLACE_BITS) | place


@njit(cache=True, nogil=True, error_model="numpy")
def optimise_block(
    block: Floats, heights: Floats, caps: Floats, weights: Floats, reach: Floats, tolerance: float, steps: int
) -> None:
    """Update `weights` and `reach` in place until no pair violates optimality by more than `tolerance`.

    The arguments are those of `veilfit.learners.kernel.ball.dual`, for the rows of the kernel matrix `block`.
    """
    size, places = len(weights), (1 << _PLACE_BITS) - 1
    diagonal, lowest = np.empty(size), np.inf
    for row in range(size):
        diagonal[row] = block[row, row]
        if weights[row] > 0:
            lowest = min(lowest, reach[row])
    flat = 1e-6 * tolerance + 1e-300
    # Any level below the farthest row that can gain will do. If that row falls below it, it is lowered.
    level = lowest

    for _ in range(steps):
        best = 0
        for row in range(size):
            excess = reach[row] - level
            best = max(best, _tagged(excess if (weights[row] < caps[row]) & (excess > 0) else 0.0, row))
        if best <= places:
            lowest = np.inf
            for row in range(size):
                if weights[row] > 0:
                    lowest = min(lowest, reach[row])
            if lowest >= level:
                return
            level = lowest
            continue
        taker = best & places
        taker_row, top = block[taker], reach[taker]
        taker_diagonal, taker_height = diagonal[taker], heights[taker]

        best, violations = 0, 0
        for row in range(size):
            slope = top - reach[row]
            slope = slope if (weights[row] > 0) & (slope > 0) else 0.0
            bend = taker_diagonal + diagonal[row] - 2 * taker_row[row] - (taker_height - heights[row]) ** 2
            best = max(best, _tagged(slope * (slope / (bend if bend > flat else flat)), row))
            violations += slope > tolerance
        if violations == 0:
            return
        giver = best & places
        giver_row, rise = block[giver], taker_height - heights[giver]

        bend = max(taker_diagonal + diagonal[giver] - 2 * taker_row[giver] - rise**2, flat)
        room = caps[taker] - weights[taker]
        step = min((top - reach[giver]) / (2 * bend), room, weights[giver])
        weights[taker] = caps[taker] if step == room else weights[taker] + step
        weights[giver] -= step
        for row in range(size):
            reach[row] -= 2 * step * (taker_row[row] - giver_row[row] - rise * heights[row])
