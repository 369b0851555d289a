"""The stored tree of cuts, which takes any row to a cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from veilfit.releases.methods.anonymize.histogram import Floats, Integers
from veilfit.storage.state import State, Stored


@dataclass(frozen=True, eq=False)
class Partition:
    """Each inner node divides one column's points into intervals, and has a branch for each.

    `dimensions.points` says what a value's point is. The branches are in order of `source`, then of `start`,
    and a node's first starts at minus infinity.
    """

    column: Integers
    """For each node. -1 at a leaf."""
    cell: Integers
    """For each node that is a leaf."""
    source: Integers
    start: Floats
    target: Integers

    @cached_property
    def _index(self) -> tuple[Floats, Integers]:
        """Rank the starts, so that one search finds the branch of every row, whatever its node."""
        starts, ranks = np.unique(self.start, return_inverse=True)
        return starts, self.source * len(starts) + ranks

    def cells(self, points: Floats) -> Integers:
        """Return the cell of each row."""
        starts, keys = self._index
        nodes, rows = np.zeros(len(points), dtype=np.int64), np.arange(len(points))
        while len(rows := rows[self.column[nodes[rows]] >= 0]):
            at = nodes[rows]
            ranks = np.searchsorted(starts, points[rows, self.column[at]], "right") - 1
            nodes[rows] = self.target[np.searchsorted(keys, at * len(starts) + ranks, "right") - 1]
        return self.cell[nodes]

    def to_state(self) -> State:
        return {name: getattr(self, name) for name in ("column", "cell", "source", "start", "target")}

    @classmethod
    def from_state(cls, stored: Stored, n_columns: int, n_cells: int) -> "Partition":
        column = stored.integers("column", (None,), -1, n_columns - 1)
        if stored.has("first_child"):
            tree = cls._from_format_1(stored, column)
        else:
            source = stored.integers("source", (None,))
            start, target = (
                stored.floats("start", source.shape, finite=False),
                stored.integers("target", source.shape),
            )
            tree = cls(column, stored.integers("cell", column.shape), source, start, target)
        stored.require(
            len(column)
            and ((tree.source < tree.target) & (tree.target < len(column))).all()
            and (tree.cell[column < 0] < n_cells).all()
            and np.array_equal(tree.source[tree.start == -np.inf], np.flatnonzero(column >= 0))
            and (np.diff(tree._index[1]) > 0).all(),
            "its tree points outside itself",
        )
        return tree

    @classmethod
    def _from_format_1(cls, stored: Stored, column: Integers) -> "Partition":
        """There, a node's first child takes the numbers up to a threshold, or a set of categories."""
        first_child, threshold = (
            stored.integers("first_child", column.shape),
            stored.floats("threshold", column.shape),
        )
        members = stored.floats("members", (None,))
        bounds = stored.integers("member_starts", (len(column) + 1,), high=len(members))
        source, start, target = [], [], []
        for node in np.flatnonzero(column >= 0).tolist():
            first, own = int(first_child[node]), members[bounds[node] : bounds[node + 1]]
            if len(own):
                branches = (
                    {-np.inf: first + 1} | dict.fromkeys(own + 1, first + 1) | dict.fromkeys(own, first)
                )
            else:
                with np.errstate(over="ignore"):
                    branches = {-np.inf: first, np.nextafter(threshold[node], np.inf): first + 1}
            source += [node] * len(branches)
            start += sorted(branches)
            target += [branches[point] for point in sorted(branches)]
        return cls(
            column, first_child, np.array(source, np.int64), np.array(start), np.array(target, np.int64)
        )
