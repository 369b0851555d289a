"""Joining a column's cells into the groups between which links are measured."""

from collections.abc import Sequence

import numpy as np

from veilfit.privacy.axes import Floats, Integers, Marginal
from veilfit.synthesis.graph import Factor

_RANK_SCALE, _CUT_SCALE = 2.0, 1_000.0
"""How far apart the two ends of an ordered column lie, and the two sides of a declared cut, in probabilities."""
_JUMP, _CLEAR_JUMP = 0.45, 4.0
"""Two groups differ abruptly from this total variation, if that is so many standard deviations of the noise."""


class Grouping:
    """A column's cells, joined two groups at a time until one is left.

    Of the ordered cells, neighbours are joined that differ least in their rank and in what the links so far say of
    the other columns (Ward's criterion). So the cuts that stay longest are where other columns change. Of the
    unordered cells, the two lightest are joined.
    """

    def __init__(self, shares: Floats, n_ordered: int, cuts: Sequence[int], profiles: Floats) -> None:
        n, ordered = len(shares), np.arange(n_ordered)
        ranks = (shares.cumsum() - shares / 2)[:n_ordered]
        sides = np.searchsorted(np.sort(cuts), ordered, side="right")
        centres = list(np.column_stack([_RANK_SCALE * ranks, _CUT_SCALE * sides, profiles[:n_ordered]]))
        runs, rest, mass = list(range(n_ordered)), list(range(n_ordered, n)), shares + 1e-12

        def cost(place: int) -> float:
            first, second = mass[runs[place]], mass[runs[place + 1]]
            return first * second / (first + second) * np.square(centres[place] - centres[place + 1]).sum()

        self._joins: list[tuple[int, int]] = []
        costs = [cost(place) for place in range(n_ordered - 1)]
        while costs or len(rest) > 1:
            rest.sort(key=mass.__getitem__)
            if costs and (len(rest) < 2 or min(costs) < mass[rest[0]]):
                place = int(np.argmin(costs))
                kept, joined = runs[place], runs.pop(place + 1)
                centres[place] = np.average([centres[place], centres.pop(place + 1)], 0, mass[[kept, joined]])
                mass[kept] += mass[joined]
                del costs[place]
                for near in range(max(place - 1, 0), min(place + 1, len(costs))):
                    costs[near] = cost(near)
            else:
                joined, kept = rest.pop(0), rest[0]
                mass[kept] += mass[joined]
            self._joins.append((kept, joined))
        self.n_cells, self._lookups = n, dict[int, Integers]()

    def lookup(self, most: int) -> Integers:
        """Return each cell's group, of at most so many. Missing values always stay apart from ordered ones."""
        if (most := min(most, self.n_cells)) not in self._lookups:
            groups = np.arange(self.n_cells)
            for kept, joined in reversed(self._joins[: self.n_cells - most]):
                groups[joined] = groups[kept]
            self._lookups[most] = np.unique(groups, return_inverse=True)[1]
        return self._lookups[most]


def profiles(place: int, n_cells: int, links: Sequence[Factor]) -> Floats:
    """Return, for each cell of a column, the probabilities of the groups of the columns that it is linked to."""
    parts = [np.zeros((n_cells, 0))]
    for link in links:
        if place in link.marginal.places:
            axis = link.marginal.places.index(place)
            table = link.target.T if axis else link.target
            parts.append((table / table.sum(axis=1, keepdims=True))[link.marginal.lookups[axis]])
    return np.hstack(parts)


def split_at_jumps(link: Factor, n_ordered: Sequence[int], noise: float) -> Marginal:
    """Return a link's table with the groups on both sides of each jump split into cells.

    `noise` is a share of the rows.
    """
    lookups = list(link.marginal.lookups)
    for axis, (place, table) in enumerate(
        zip(link.marginal.places, (link.target, link.target.T), strict=True)
    ):
        groups = lookups[axis][: n_ordered[place]]
        mass = table.sum(axis=1)[: groups.max(initial=-1) + 1]
        steps = np.abs(np.diff(table[: len(mass)] / mass[:, None], axis=0)).sum(axis=1) / 2
        cell_mass = mass / np.bincount(groups)
        clear = steps * np.maximum(cell_mass[1:], cell_mass[:-1]) > _CLEAR_JUMP * noise
        jumps = np.flatnonzero((steps > _JUMP) & clear)
        apart = np.flatnonzero(np.isin(groups, [*jumps, *jumps + 1]))
        keys = lookups[axis] * len(lookups[axis])
        keys[apart] += apart
        lookups[axis] = np.unique(keys, return_inverse=True)[1]
    return Marginal(link.marginal.places, tuple(lookups))


def spread(link: Factor, finer: Marginal, margins: Sequence[Floats]) -> Floats:
    """Share a link's probabilities among finer groups, by their margins."""
    parents, parts = [], []
    for place, coarse, fine in zip(finer.places, link.marginal.lookups, finer.lookups, strict=True):
        parents.append(coarse[np.unique(fine, return_index=True)[1]])
        parts.append(np.bincount(fine, margins[place]) / np.bincount(coarse, margins[place])[parents[-1]])
    return link.target[np.ix_(*parents)] * np.outer(*parts)
