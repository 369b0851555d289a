"""Finding each target's nearest released row. Every row is searched."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numba import njit
from numpy.typing import NDArray

from veilfit.leakage.people import Integers, Panel
from veilfit.leakage.statistics import Floats

_QUERIES, _POINTS, _TILE = 128, 2_048, 256
"""The sizes of the blocks that are compared at once, which fit the processor's caches."""
_NEIGHBOURS = 5
_MISMATCH = np.float32(0.15)
"""What any difference costs, however small: an equal value is better evidence than a near one."""
_MISSING = -1e6


def nearest_points(points: Floats, queries: Floats, bias: Floats | None = None) -> tuple[Integers, Floats]:
    """Return each query's nearest point and its squared distance, to which the point's `bias` is added."""
    offset = np.zeros(len(points)) if bias is None else bias
    # With a column for the points' norms, one matrix product gives what the distances differ by.
    norms = np.einsum("ij,ij->i", points, points) + offset
    left = np.column_stack([-2 * queries, np.ones(len(queries))]).astype(np.float32)
    right = np.column_stack([points, norms]).astype(np.float32)
    found, least = np.zeros(len(queries), np.int64), np.full(len(queries), np.inf, np.float32)
    for first, start in product(range(0, len(points), _POINTS), range(0, len(queries), _QUERIES)):
        some = slice(start, start + _QUERIES)
        block = left[some] @ right[first : first + _POINTS].T
        best = block.argmin(axis=1)
        values = block[np.arange(len(block)), best]
        found[some] = np.where(values < least[some], first + best, found[some])
        least[some] = np.minimum(values, least[some])
    return found, ((points[found] - queries) ** 2).sum(axis=1) + offset[found]


@dataclass(frozen=True, eq=False)
class Matches:
    rows: Integers
    closeness: Floats
    """How much nearer that row is than the fifth nearest, so that being typical is not taken for a sign."""
    guesses: Floats
    """For each attribute, its value in the row that is nearest by the other attributes."""


def match_rows(panel: Panel, rows: Floats) -> Matches:
    """Search rows in the original columns for the panel's targets."""

    def scaled(values: Floats) -> NDArray[np.float32]:
        numbers = np.clip((values - panel.centre) / (2 * panel.spread), -1e5, 1e5)
        return np.nan_to_num(np.where(panel.categorical, values, numbers), nan=_MISSING).astype(np.float32)

    targets, columns = np.ascontiguousarray(scaled(panel.targets.values)), np.array(panel.columns, np.int64)
    nearest, without = np.zeros(len(targets), np.int64), np.zeros((len(targets), len(columns)), np.int64)
    distances, best = (np.full((len(targets), n), 1e30, np.float32) for n in (_NEIGHBOURS, len(columns)))
    by_column = scaled(rows).T
    for start in range(0, len(rows), _TILE):
        tile = np.ascontiguousarray(by_column[:, start : start + _TILE])
        _search(tile, start, targets, columns, nearest, distances, without, best)
    guesses = np.full(targets.shape, np.nan)
    guesses[:, columns] = rows[without, columns]
    first, last = distances[:, [0, min(_NEIGHBOURS, len(rows)) - 1]].astype(np.float64).T
    return Matches(nearest, -(first + 1e-3) / (last + 1e-3), guesses)


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _cost(a: np.float32, b: np.float32) -> np.float32:
    gap = abs(a - b)
    return min(gap + _MISMATCH, np.float32(1)) if gap > np.float32(1e-6) else np.float32(0)


@njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
def _search(
    tile: NDArray[np.float32],
    start: int,
    targets: NDArray[np.float32],
    columns: Integers,
    nearest: Integers,
    distances: NDArray[np.float32],
    without: Integers,
    best: NDArray[np.float32],
) -> None:
    """Update each target's nearest rows, in all columns and `without` each one, by the rows from `start` on."""
    total = np.empty(tile.shape[1], np.float32)
    for person in range(len(targets)):
        total[:] = 0
        for column in range(len(tile)):
            value = targets[person, column]
            for row in range(len(total)):
                total[row] += _cost(tile[column, row], value)
        # One column costs at most 1, so no row farther than this can win when a column is left out.
        reach = max(distances[person, 0] + np.float32(1.001), distances[person, -1])
        for row in range(len(total)):
            if total[row] > reach:
                continue
            place = _NEIGHBOURS - 1
            if total[row] < distances[person, place]:
                while place > 0 and total[row] < distances[person, place - 1]:
                    distances[person, place] = distances[person, place - 1]
                    place -= 1
                distances[person, place] = total[row]
                if place == 0:
                    nearest[person] = start + row
                reach = max(distances[person, 0] + np.float32(1.001), distances[person, -1])
            for place in range(len(columns)):
                rest = total[row] - _cost(tile[columns[place], row], targets[person, columns[place]])
                # Without the allowance, rounding in the sum would let the hidden column break ties.
                if rest < best[person, place] - 2e-5 * (2 + rest):
                    best[person, place], without[person, place] = rest, start + row
