"""Mondrian partitioning (LeFevre, DeWitt and Ramakrishnan, 2006): cut each cell while all its parts are allowed.

Each round cuts every open cell, in the column where that removes the most loss of information for each bit that
the cut spends. `effects` says what part the label has in that loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veilfit import progress
from veilfit.releases.methods.anonymize.anonymity import Requirement
from veilfit.releases.methods.anonymize.dimensions import REST, Dimension
from veilfit.releases.methods.anonymize.histogram import Floats, Histogram, Integers, Mask
from veilfit.releases.methods.anonymize.partition import Partition

_SLACK = 1e-6
"""Shares of a person may add up to just under a whole one. Any true shortfall that this hides is counted again."""


@dataclass(frozen=True, eq=False)
class _Rows:
    """Some rows of the table, each with its open cell."""

    numbers: Integers
    cells: Integers
    weights: Floats | None
    """Each row's share of its person's rows in the cell. A part's sum is at most its number of people."""

    def __getitem__(self, some: Mask) -> "_Rows":
        return _Rows(
            self.numbers[some], self.cells[some], None if self.weights is None else self.weights[some]
        )

    def counted(self, dimension: Dimension) -> tuple[Histogram, Floats]:
        """Return the histogram of one column, and each entry's people."""
        found = Histogram.of(self.cells, dimension.codes[self.numbers])
        people = found.counts if self.weights is None else np.bincount(found.entry_of_row, self.weights)
        return found, people.astype(np.float64)


class _Growth:
    """A partition that is being made."""

    def __init__(self, dimensions: Sequence[Dimension], requirement: Requirement) -> None:
        self._dimensions, self._requirement = dimensions, requirement
        self.node_of_row = np.zeros(len(dimensions[0].codes), dtype=np.int64)
        self.n_nodes = 1
        self._branches = [(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64), np.zeros(0, np.int64))]

    def cut_all(self, numbers: Integers) -> Integers:
        """Cut the cells of these rows once, and return the rows whose new cells may be cut again."""
        newest, k = self.n_nodes, self._requirement.k
        nodes = np.flatnonzero(np.bincount(at := self.node_of_row[numbers]))
        cells, weights = (np.cumsum(np.bincount(at) > 0) - 1)[at], None
        if self._requirement.people is not None:
            persons = Histogram.of(cells, self._requirement.people[numbers])
            weights = 1 / persons.counts[persons.entry_of_row]
        rows = _Rows(numbers, cells, weights)
        worth = np.array(
            [[cut.worth for cut in each.cuts(*rows.counted(each), k - _SLACK)] for each in self._dimensions]
        )
        # A column's fallback waits for its best cut.
        worth[:, 1] = np.minimum(worth[:, 0], worth[:, 1])
        worth = worth.reshape(-1, len(nodes))
        while len((rows := rows[worth.max(axis=0)[rows.cells] > 0]).numbers):
            choice = worth.argmax(axis=0)
            worth[choice, np.arange(len(nodes))] = 0
            place_of_row = choice[rows.cells] // 2
            for place in np.flatnonzero(np.bincount(place_of_row)).tolist():
                worth[:, self._try(place, rows[place_of_row == place], choice % 2 == 1, nodes)] = 0
        at = self.node_of_row[numbers]
        return numbers[(at >= newest) & (np.bincount(at)[at] >= 2 * k)]

    def _try(self, place: int, rows: _Rows, fall_back: Mask, nodes: Integers) -> Integers:
        """Cut cells in one column where the parts are allowed, and return the cells that were cut."""
        dimension, k = self._dimensions[place], self._requirement.k - _SLACK
        found, people = rows.counted(dimension)
        best, fallback = dimension.cuts(found, people, k)
        parts = np.where(fall_back[found.cells][found.owner], fallback.parts, best.parts)
        rest = len(parts) + found.owner
        parts = np.where(parts == REST, rest, parts)
        allowed = self._requirement.met(rows.numbers, parts[found.entry_of_row])[parts]
        if not allowed.all():
            parts = np.where(allowed, parts, rest)
            allowed = self._requirement.met(rows.numbers, parts[found.entry_of_row])[parts]
        divides = np.maximum.reduceat(parts, found.first) > np.minimum.reduceat(parts, found.first)
        done = divides & np.logical_and.reduceat(allowed, found.first)
        moves = done[found.owner]
        used = np.bincount(parts, moves) > 0
        targets = (self.n_nodes + np.cumsum(used) - 1)[parts]
        self.n_nodes += int(used.sum())
        moved = moves[found.entry_of_row]
        self.node_of_row[rows.numbers[moved]] = targets[found.entry_of_row[moved]]
        # Values that the cell has not seen go with the rest or, if there is none, with its commonest value.
        otherwise = targets[found.argmax(np.where(parts == rest, np.inf, found.counts))]
        intervals = dimension.intervals(found, people, k)
        self._record(place, found, intervals, nodes[found.cells], np.flatnonzero(moves), targets, otherwise)
        return found.cells[done]

    def _record(
        self,
        place: int,
        found: Histogram,
        intervals: tuple[Floats, Floats],
        nodes: Integers,
        entries: Integers,
        targets: Integers,
        otherwise: Integers,
    ) -> None:
        """Keep the fewest branches that take each entry's interval to its target, and the gaps `otherwise`."""
        entries = entries[targets[entries] != otherwise[found.owner[entries]]]
        owner, (start, stop) = found.owner[entries], intervals
        cut = np.unique(owner)
        source = nodes[np.concatenate([cut, owner, owner])]
        start = np.concatenate([np.full(len(cut), -np.inf), stop[entries], start[entries]])
        target = np.concatenate([otherwise[cut], otherwise[owner], targets[entries]])
        # The sort is stable, so where one interval stops and another starts, the start comes last and is kept.
        order = np.lexsort((start, source))
        order = order[
            (source[order] != np.append(source[order][1:], -1)) | (start[order] != np.roll(start[order], -1))
        ]
        order = order[np.diff(target[order], prepend=-1) != 0]
        self._branches.append((source[order], start[order], target[order], np.full(len(order), place)))

    def finish(self) -> Partition:
        source, start, target, place = map(np.concatenate, zip(*self._branches, strict=True))
        column, order = np.full(self.n_nodes, -1), np.argsort(source, kind="stable")
        column[source] = place
        cell = np.where(column < 0, np.cumsum(column < 0) - 1, 0)
        return Partition(column, cell, source[order], start[order], target[order])


def partition(
    dimensions: Sequence[Dimension], rows: Integers, requirement: Requirement
) -> tuple[Partition, Integers]:
    """Divide some rows into cells that meet the requirement. Returns the tree of cuts, and each row's cell."""
    growth, pending = _Growth(dimensions, requirement), rows
    with progress.task("Partitioning", len(rows)) as advance:
        while before := len(pending):
            pending = growth.cut_all(pending)
            advance(before - len(pending))
    tree = growth.finish()
    return tree, tree.cell[growth.node_of_row[rows]]


def can_cut(dimensions: Sequence[Dimension], rows: Integers, requirement: Requirement) -> bool:
    """Tell whether `partition` would make more than one cell."""
    growth = _Growth(dimensions, requirement)
    growth.cut_all(rows)
    return growth.n_nodes > 1
