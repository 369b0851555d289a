"""Record linkage between large tables: for each row, the real row that it agrees with beyond chance.

Two values agree as much as it is rare to lie that close, so a pair's weight is the sum over the columns of
-log(share of values within their gap), as in Fellegi and Sunter's method. One measure thus serves exact
copies, rounded or jittered ones, and copies with some cells replaced. Candidates come from random k-d trees,
so the time grows as n log n.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import NDArray

from veilfit.leakage.people import Integers, Mask
from veilfit.leakage.statistics import Floats
from veilfit.tables.threads import map_in_threads

Singles = NDArray[np.float32]
Indices = NDArray[np.int32]

_TREES, _TREES_IF_LARGE, _LARGE = 12, 6, 500_000
"""Any tree finds an exact copy. More trees find more of the altered ones."""
_LEAF_ROWS, _MOST_COLUMNS, _SAMPLE = 24, 100, 2_000
_COLUMNS_USED = 0.7
"""Each tree ignores the other columns, so that some tree still finds a copy with a replaced cell."""
_SURE = 1e300
"""Chances are multiplied up by this, so that their product over many columns stays within a float."""
_APART = 4.0
"""Places this far apart do not agree at all."""


@dataclass(frozen=True, eq=False)
class Ranks:
    """Rows in which the share of values within the gap of two cells is |place - place| + width + width."""

    places: Singles
    widths: Singles

    @classmethod
    def of(cls, tables: list[Floats], categorical: Mask) -> "Ranks":
        """Rank the rows of all the tables together. Of a very wide table, the columns with most values are kept."""
        n_rows = sum(map(len, tables))
        used = np.arange(len(categorical))
        if len(used) > _MOST_COLUMNS:
            variety = [len(np.unique(values)) for values in tables[0][:_SAMPLE].T]
            used = np.argsort(variety, kind="stable")[-_MOST_COLUMNS:]
        places, widths = np.empty((2, n_rows, len(used)), np.float32)
        for slot, (column, is_category) in enumerate(zip(used, categorical[used], strict=True)):
            values = np.concatenate([table[:, column] for table in tables])
            codes, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
            shares, present = np.bincount(codes) / n_rows, ~np.isnan(distinct)
            # A gap reaches to both sides of a value, so it holds twice the share that lies between the two.
            middles = 2 * np.cumsum(shares) - shares
            if is_category:
                middles = _APART * np.arange(len(distinct), dtype=np.float64)
            places[:, slot] = np.where(present, middles, -_APART)[codes]
            widths[:, slot] = (shares / 2)[codes]
        return cls(places, widths)


@dataclass(frozen=True, eq=False)
class Linked:
    """For each row, real or not, the real row of another person that agrees with it most."""

    rows: Integers
    margins: Floats
    """The log of how much rarer that agreement is than the runner-up's. It is small for a coincidence."""


def link(
    ranks: Ranks, persons: Integers, units: Integers, rng: np.random.Generator, trees: int | None = None
) -> Linked:
    """Link every row to the real rows, which come first and number as many as `persons`.

    A real row is not linked to its own person. The runner-up is of another unit than the best row.
    """
    n_rows, n_columns = ranks.places.shape
    rows, costs = np.full((n_rows, 2), -1, np.int32), np.full((n_rows, 2), _SURE)
    priority, by_column = rng.random(len(persons)), np.ascontiguousarray(ranks.places.T)
    used = max(round(_COLUMNS_USED * n_columns), 1)
    plans = [
        (rng.permutation(n_columns)[:used], int(rng.integers(2**31)))
        for _ in range(trees or (_TREES if n_rows <= _LARGE else _TREES_IF_LARGE))
    ]

    def grow(plan: tuple[Integers, int]) -> tuple[Indices, Integers]:
        order = np.arange(n_rows, dtype=np.int32)
        return order, _partition(by_column, plan[0], order, len(persons), plan[1])

    for order, ends in map_in_threads(grow, plans, most=1):
        _compare(ranks.places, ranks.widths, order, ends, persons, units, priority, rows, costs)
    return Linked(rows[:, 0].astype(np.int64), np.where(rows[:, 1] < 0, 0, np.diff(np.log(costs))[:, 0]))


@njit(cache=True, nogil=True)
def _partition(by_column: Singles, columns: Integers, order: Indices, n_real: int, seed: int) -> Integers:
    """Sort `order` into the leaves of a random tree, with each leaf's real rows first. Return the leaves' ends."""
    np.random.seed(seed)  # noqa: NPY002 (Numba's own generator)
    spare, ends, pending = np.empty_like(order), [0], [(0, len(order), n_real)]
    while pending:
        start, stop, real = pending.pop()
        divided = False
        for _ in range(4 * len(columns) if real > _LEAF_ROWS else 0):
            values = by_column[columns[np.random.randint(len(columns))]]  # noqa: NPY002
            one = values[order[start + np.random.randint(real)]]  # noqa: NPY002
            other = values[order[start + np.random.randint(real)]]  # noqa: NPY002
            cut = (one + other) / 2
            if not min(one, other) < cut < max(one, other):
                continue
            low, high, real_low = start, 0, 0
            for row in order[start:stop]:
                below = values[row] < cut
                order[low], spare[high] = row, row
                low, high, real_low = low + below, high + 1 - below, real_low + (below & (row < n_real))
            for place in range(high):
                order[low + place] = spare[place]
            pending.append((low, stop, real - real_low))
            pending.append((start, low, real_low))
            divided = True
            break
        if not divided:
            ends.append(stop)
    return np.array(ends)


@njit(cache=True, nogil=True, fastmath=True)
def _compare(
    places: Singles,
    widths: Singles,
    order: Indices,
    ends: Integers,
    persons: Integers,
    units: Integers,
    priority: Floats,
    rows: Indices,
    costs: Floats,
) -> None:
    """Compare each row with the real rows of its leaf, and keep the best two in `rows` and `costs`."""
    most, n_columns = 2 * _LEAF_ROWS, places.shape[1]
    near_places, near_widths = (
        np.empty((n_columns, most), np.float32),
        np.empty((n_columns, most), np.float32),
    )
    chances = np.empty(most)
    for leaf in range(len(ends) - 1):
        inside, size = order[ends[leaf] : ends[leaf + 1]], 0
        # Only a leaf of nearly equal rows has more, and no one stands out among those.
        while size < min(most, len(inside)) and inside[size] < len(persons):
            for column in range(n_columns):
                near_places[column, size] = places[inside[size], column]
                near_widths[column, size] = widths[inside[size], column]
            size += 1
        for row in inside:
            chances[:] = _SURE
            for column in range(n_columns):
                place, width = places[row, column], widths[row, column]
                for slot in range(most if size > _LEAF_ROWS else _LEAF_ROWS):
                    share = abs(near_places[column, slot] - place) + near_widths[column, slot] + width
                    chances[slot] *= min(share, np.float32(1))
            for slot in range(size):
                if chances[slot] > costs[row, 1]:
                    continue
                other, cost, best = inside[slot], max(chances[slot], 1 / _SURE), rows[row, 0]
                if other == best or (row < len(persons) and persons[other] == persons[row]):
                    continue
                rival = best >= 0 and units[other] != units[best]
                # Ties go by lot, or they would favour the members, who come first.
                if (
                    best < 0
                    or cost < costs[row, 0]
                    or (cost == costs[row, 0] and priority[other] < priority[best])
                ):
                    if rival:
                        rows[row, 1], costs[row, 1] = best, costs[row, 0]
                    rows[row, 0], costs[row, 0] = other, cost
                elif rival and (rows[row, 1] < 0 or cost < costs[row, 1]):
                    rows[row, 1], costs[row, 1] = other, cost
