"""Finding each target's nearest released row. Every row is searched."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from veilfit.leakage.people import Integers, Panel
from veilfit.leakage.statistics import Floats

_BLOCK_CELLS = 2**21
_NEIGHBOURS = 5
_MISMATCH = np.float32(0.15)
"""What any difference costs, however small: an equal value is better evidence than a near one."""
_MISSING = -1e6


def nearest_points(points: Floats, queries: Floats, bias: Floats | None = None) -> tuple[Integers, Floats]:
    """Return each query's nearest point and its squared distance, to which the point's `bias` is added."""
    offset = np.zeros(len(points)) if bias is None else bias
    single = np.asarray(points, dtype=np.float32)
    norms = (np.einsum("ij,ij->i", points, points) + offset).astype(np.float32)
    found, step = np.empty(len(queries), dtype=np.int64), max(_BLOCK_CELLS // len(points), 16)
    for start in range(0, len(queries), step):
        block = (-2 * queries[start : start + step]).astype(np.float32) @ single.T
        block += norms
        found[start : start + step] = block.argmin(axis=1)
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

    by_column, targets = (
        np.ascontiguousarray(scaled(rows).T),
        np.ascontiguousarray(scaled(panel.targets.values)),
    )
    columns = np.array(panel.columns, dtype=np.int64)
    nearest, distances = np.zeros(len(targets), np.int64), np.full((len(targets), _NEIGHBOURS), np.inf)
    without = np.zeros((len(targets), len(columns)), np.int64)
    _search(by_column, targets, columns, np.empty(len(rows), np.float32), nearest, distances, without)
    guesses = np.full(targets.shape, np.nan)
    guesses[:, columns] = rows[without, columns]
    first, last = distances[:, 0], distances[:, min(_NEIGHBOURS, len(rows)) - 1]
    return Matches(nearest, -(first + 1e-3) / (last + 1e-3), guesses)


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _cost(a: np.float32, b: np.float32) -> np.float32:
    gap = abs(a - b)
    return min(gap + _MISMATCH, np.float32(1)) if gap > np.float32(1e-6) else np.float32(0)


@njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
def _search(
    by_column: NDArray[np.float32],
    targets: NDArray[np.float32],
    columns: Integers,
    total: NDArray[np.float32],
    nearest: Integers,
    distances: Floats,
    without: Integers,
) -> None:
    best = np.empty(len(columns))
    for person in range(len(targets)):
        total[:] = 0
        for column in range(len(by_column)):
            value, cells = targets[person, column], by_column[column]
            for row in range(len(total)):
                total[row] += _cost(cells[row], value)
        least = distances[person]
        for row in range(len(total)):
            if total[row] < least[-1]:
                place = len(least) - 1
                while place > 0 and total[row] < least[place - 1]:
                    least[place] = least[place - 1]
                    place -= 1
                least[place] = total[row]
                if place == 0:
                    nearest[person] = row
        # One column costs at most 1, so no row farther than this can win when a column is left out.
        reach = least[0] + 1.001
        best[:] = 1e30
        for row in range(len(total)):
            if total[row] <= reach:
                for place in range(len(columns)):
                    column = columns[place]
                    rest = total[row] - _cost(by_column[column, row], targets[person, column])
                    # Without the allowance, rounding in the sum would let the hidden column break ties.
                    if rest < best[place] - 1e-5 * (1 + reach):
                        best[place], without[person, place] = rest, row
