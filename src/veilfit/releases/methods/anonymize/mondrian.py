"""Mondrian partitioning (LeFevre, DeWitt and Ramakrishnan, 2006): halve the rows while both halves are allowed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilfit import progress
from veilfit.storage.state import State, Stored

Rows = NDArray[np.int64]
Floats = NDArray[np.float64]

_CUTS_TRIED = 4
_MISSING = -1.0


@dataclass(frozen=True, eq=False)
class Partition:
    """A binary tree whose leaves are the cells. A node's children are `first_child` and the node after it.

    A number goes to the first child if it is at most the node's threshold, and a category if it is among the
    node's members. Missing numbers and unseen categories go to the second.
    """

    column: Rows
    """-1 at a leaf."""
    first_child: Rows
    """At a leaf, the cell's number."""
    threshold: Floats
    member_starts: Rows
    members: Floats

    def cells(self, values: Floats) -> Rows:
        """Return the cell of each row of numbers and category codes."""
        found = np.empty(len(values), dtype=np.int64)
        pending = [(0, np.arange(len(values)))]
        while pending:
            node, rows = pending.pop()
            if self.column[node] < 0:
                found[rows] = self.first_child[node]
                continue
            members = self.members[self.member_starts[node] : self.member_starts[node + 1]]
            first = _goes_first(values[rows, self.column[node]], self.threshold[node], members)
            halves = enumerate((rows[first], rows[~first]), self.first_child[node])
            pending += [(child, half) for child, half in halves if len(half)]
        return found

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, stored: Stored, n_columns: int, n_cells: int) -> "Partition":
        column = stored.integers("column", (None,), -1, n_columns - 1)
        n_nodes, inner = len(column), column >= 0
        first_child, members = stored.integers("first_child", (n_nodes,)), stored.floats("members", (None,))
        children = first_child[inner]
        descends = (children > np.flatnonzero(inner)).all() and (children < n_nodes - 1).all()
        stored.require(
            n_nodes and descends and (first_child[~inner] < n_cells).all(), "its tree points outside itself"
        )
        starts = stored.integers("member_starts", (n_nodes + 1,), high=len(members))
        return cls(column, first_child, stored.floats("threshold", (n_nodes,)), starts, members)


def _goes_first(values: Floats, threshold: float, members: Floats) -> NDArray[np.bool_]:
    return np.isin(np.nan_to_num(values, nan=_MISSING), members) if len(members) else values <= threshold


def partition(
    values: Floats, is_category: NDArray[np.bool_], k: int, allowed: Callable[[Rows], bool]
) -> tuple[Partition, list[Rows]]:
    """Split the rows into cells of at least `k` that are each `allowed`. Returns the tree and each cell's rows.

    The label plays no part in choosing a cut: cuts that sought it would make cells disclose it.
    """
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in values.T])
    full_spread = np.maximum(_spread(ranks, is_category), 1)
    nodes: list[Rows | None] = [np.arange(len(values))]
    column, first_child, threshold, members = [], [], [], []
    cells: list[Rows] = []
    with progress.task("Partitioning", len(values)) as advance:
        for index, rows in enumerate(nodes):
            assert rows is not None
            nodes[index] = None
            spread = _spread(ranks[rows], is_category) / full_spread if len(rows) >= 2 * k else np.zeros(0)
            cuts = (
                (int(place), cut, chosen, _goes_first(values[rows, place], cut, chosen))
                for place in np.argsort(-spread, kind="stable")[: np.count_nonzero(spread)]
                for cut, chosen in _cuts(values[rows, place], is_category[place], k)
            )
            best = next((c for c in cuts if allowed(rows[c[3]]) and allowed(rows[~c[3]])), None)
            column.append(best[0] if best else -1)
            threshold.append(best[1] if best else 0.0)
            members.append(best[2] if best else np.zeros(0))
            first_child.append(len(nodes) if best else len(cells))
            if best:
                nodes += [rows[best[3]], rows[~best[3]]]
            else:
                cells.append(rows)
                advance(len(rows))
    starts = np.cumsum([0, *map(len, members)])
    return Partition(
        np.array(column), np.array(first_child), np.array(threshold), starts, np.concatenate(members)
    ), cells


def _spread(ranks: Rows, is_category: NDArray[np.bool_]) -> Floats:
    """Measure a number by its range of ranks, which an outlier cannot stretch, and a category by its count."""
    spread = np.ptp(ranks, axis=0).astype(np.float64)
    spread[is_category] = np.count_nonzero(np.diff(np.sort(ranks[:, is_category], axis=0), axis=0), axis=0)
    return spread


def _cuts(values: Floats, is_category: bool, k: int) -> Iterator[tuple[float, Floats]]:
    """Yield the most even cuts that leave `k` rows on each side, as a threshold or a set of categories."""
    distinct, counts = np.unique(
        np.nan_to_num(values, nan=_MISSING) if is_category else values, return_counts=True
    )
    if is_category:
        commonest_first = np.argsort(-counts, kind="stable")
        distinct, counts = distinct[commonest_first], counts[commonest_first]
    below = np.cumsum(counts)[:-1]
    smaller_side = np.minimum(below, len(values) - below)
    for place in np.argsort(-smaller_side, kind="stable")[:_CUTS_TRIED]:
        if smaller_side[place] < k:
            return
        if is_category:
            yield 0.0, distinct[: place + 1]
        elif np.isnan(distinct[place + 1]):
            yield float(np.finfo(float).max), np.zeros(0)
        else:
            middle = distinct[place] / 2 + distinct[place + 1] / 2
            yield float(middle if middle < distinct[place + 1] else distinct[place]), np.zeros(0)
