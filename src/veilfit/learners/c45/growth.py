"""Growing and pruning a C4.5 tree (Quinlan, *C4.5: Programs for Machine Learning*, 1993)."""

from collections.abc import Generator
from statistics import NormalDist
from typing import Any, NamedTuple

import numba
import numpy as np

from veilfit import progress
from veilfit.learners.c45.gain import SLACK, SortedCells, best_test
from veilfit.learners.c45.tree import MISSING, Cells, Floats, Integers, Nodes, Tree, child_for, outcome_of

Recursion = Generator["Recursion", float, float]
"""A recursive call that yields its own calls, since trees can be deeper than Python's stack."""

_SIMPLER_TREE_MARGIN = 0.1  # The estimated errors that C4.5 gives up for a simpler tree.


class _Sample(NamedTuple):
    """The training rows at a node. A row weighs less than 1 once a test has found its value missing."""

    rows: Integers
    weights: Floats


class _Confidence(NamedTuple):
    level: float
    deviate: float


def build_tree(
    X: Any, cardinalities: Integers, labels: Integers, n_classes: int, confidence: float, min_leaf: int
) -> Tree:
    """Grow a tree on dense or sparse rows, and prune it.

    A column whose cardinality is above 0 holds category codes. NaN is a missing value.

    >>> rows = np.array([[1.0], [2.0], [3.0], [7.0], [8.0], [9.0]])
    >>> tree = build_tree(rows, np.array([0]), np.array([0, 0, 0, 1, 1, 1]), 2, 0.25, 2)
    >>> print(tree.text(["dose"], [None], ["low", "high"]))
    dose <= 3: low (3)
    dose > 3: high (3)
    """
    table = SortedCells.of(X, cardinalities)
    everyone = _Sample(np.arange(len(labels)), np.ones(len(labels)))
    with progress.task("Growing the tree", len(labels)) as advance:
        builder = _Builder(Cells.of(X), table, labels, n_classes, float(min_leaf), advance)
        _run(builder.grow(0, everyone, np.arange(len(table.values))))
        _run(builder.prune(0, everyone, _Confidence(confidence, NormalDist().inv_cdf(1 - confidence))))
    return builder.tree()


def _run(call: Recursion) -> None:
    stack: list[Recursion] = [call]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value


class _Builder:
    """A tree under construction. Nodes that pruning cuts off stay in the arrays until `tree` is called."""

    def __init__(
        self,
        cells: Cells,
        table: SortedCells,
        labels: Integers,
        n_classes: int,
        min_leaf: float,
        advance: progress.Advance,
    ) -> None:
        self.cells, self.table, self.labels = cells, table, labels.astype(np.int64)
        self.n_classes, self.min_leaf, self.advance = n_classes, min_leaf, advance
        root = np.zeros(1, dtype=np.int64)
        self.nodes = Nodes(root.copy(), np.zeros(1), root.copy(), root.copy(), root.copy())
        self.n_nodes = 1
        self.counts = np.zeros((1, n_classes))
        self.is_complete = not np.isnan(table.values).any()
        self.weight_of_row = np.zeros(len(labels))
        self.in_branch = np.zeros(len(labels), dtype=np.bool_)
        self.settled = 0.0

    def grow(self, node: int, sample: _Sample, places: Integers) -> Recursion:
        """Grow below a node, whose cells include `places`, and return the subtree's training errors."""
        counts = self._count(sample)
        size = counts.sum()
        errors, feature = size - counts.max(), -1
        if errors > SLACK and size > 2 * self.min_leaf - SLACK:
            self.weight_of_row[sample.rows] = sample.weights
            places = _cells_of(sample.rows, places, self.table.rows, self.in_branch)
            feature, cut = best_test(
                self.table, places, self.labels, self.weight_of_row, counts, self.min_leaf
            )
        if feature < 0:
            self.advance(round(self.settled + size) - round(self.settled))
            self.settled += size
            return errors
        self.nodes.feature[node] = feature
        self.nodes.threshold[node] = (
            cut if np.isnan(cut) else self.table.value_below(feature, cut, len(self.labels))
        )
        branches = sorted(self._branch(node, sample), key=lambda branch: -len(branch[1].rows))
        del sample
        subtree_errors = 0.0
        while branches:
            # The largest branch goes last and takes the cells with it, so a deep tree holds few at once.
            call = self.grow(*branches.pop(), places)
            places = places if branches else places[:0].copy()
            subtree_errors += yield call
        if subtree_errors > errors - 1e-3:
            self.nodes.n_children[node] = 0
        return subtree_errors

    def prune(self, node: int, sample: _Sample, confidence: _Confidence) -> Recursion:
        """Make a node a leaf, raise its largest branch, or keep it; and return its estimated errors."""
        self.counts[node] = counts = self._count(sample)
        as_leaf = estimated_errors(counts, confidence)
        if not self.nodes.n_children[node]:
            return as_leaf
        parts, errors = dict(self._branch(node, sample)), {}
        for child, part in parts.items():
            errors[child] = yield self.prune(child, part, confidence)
        sizes = {child: self.counts[child].sum() for child in parts}
        most = max(sizes.values())
        largest = max(child for child, size in sizes.items() if size > most - SLACK)
        as_is, raised, arrivals, settled = sum(errors.values()), 0.0, sample, self.counts[:0]
        if self.is_complete:
            # With no fractions to revise, the largest branch's own rows stay where they are.
            del parts[largest]
            arrivals = _Sample._make(map(np.concatenate, zip(*parts.values(), strict=True)))
            raised, settled = errors[largest], self.counts
        raised += _added_errors(self.cells, self.nodes, largest, arrivals, self.labels, settled, confidence)
        if as_leaf < min(as_is, raised) + _SIMPLER_TREE_MARGIN + SLACK:
            self.nodes.n_children[node] = 0
            return as_leaf
        if raised < as_is + _SIMPLER_TREE_MARGIN + SLACK:
            self._copy_test(largest, node)
            return (yield self.prune(node, sample, confidence))
        return as_is

    def tree(self) -> Tree:
        nodes, order = self.nodes, [0]
        for node in order:
            order.extend(range(nodes.first_child[node], nodes.first_child[node] + nodes.n_children[node]))
        is_test = nodes.n_children[order] > 0
        return Tree(
            feature=np.where(is_test, nodes.feature[order], 0),
            threshold=np.where(is_test, nodes.threshold[order], 0.0),
            n_children=nodes.n_children[order],
            outcome=nodes.outcome[order],
            counts=self.counts[order],
        )

    def _count(self, sample: _Sample) -> Floats:
        return np.bincount(self.labels[sample.rows], sample.weights, self.n_classes).astype(float, copy=False)

    def _copy_test(self, source: int, target: int) -> None:
        nodes = self.nodes
        for column in (nodes.feature, nodes.threshold, nodes.first_child, nodes.n_children):
            column[target] = column[source]

    def _branch(self, node: int, sample: _Sample) -> list[tuple[int, _Sample]]:
        """Divide a sample by a node's test, and give the node a child for each outcome that occurs."""
        outcomes, starts, rows, weights = _divide(self.cells, self.nodes, node, sample)
        if len(outcomes) != self.nodes.n_children[node]:  # A new node, or a raised one that meets more rows.
            first, self.n_nodes = self.n_nodes, self.n_nodes + len(outcomes)
            if self.n_nodes > len(self.nodes.feature):
                self.nodes = Nodes._make(np.pad(column, (0, self.n_nodes)) for column in self.nodes)
                self.counts = np.pad(self.counts, ((0, self.n_nodes), (0, 0)))
            self.nodes.outcome[first : self.n_nodes] = outcomes
            old_first = self.nodes.first_child[node]
            for old in range(old_first, old_first + self.nodes.n_children[node]):
                self._copy_test(old, first + int(np.searchsorted(outcomes, self.nodes.outcome[old])))
            self.nodes.first_child[node], self.nodes.n_children[node] = first, len(outcomes)
        first = int(self.nodes.first_child[node])
        spans = map(slice, starts[:-1].tolist(), starts[1:].tolist())
        return [(child, _Sample(rows[span], weights[span])) for child, span in enumerate(spans, first)]


@numba.njit(cache=True, nogil=True)
def _cells_of(rows: Integers, places: Integers, row_at: Integers, marked: Any) -> Integers:
    """Return the places whose row is among `rows`. `marked` is all false before and after."""
    for row in rows:
        marked[row] = True
    kept, count = np.empty(len(places) + 1, dtype=np.int64), 0
    for place in places:
        kept[count] = place
        count += marked[row_at[place]]
    for row in rows:
        marked[row] = False
    return kept[:count]


@numba.njit(cache=True, nogil=True)
def _divide(
    cells: Cells, nodes: Nodes, node: int, sample: _Sample
) -> tuple[Integers, Integers, Integers, Floats]:
    """Return the outcomes that occur, where each one's part starts, and the parts' rows and weights.

    A row whose value is missing joins every part, with that part's share of the known rows' weight.
    """
    feature, threshold = nodes.feature[node], nodes.threshold[node]
    found, n_missing, n_slots = np.empty(len(sample.rows), dtype=np.int64), 0, 0
    for item in range(len(found)):
        found[item] = outcome_of(cells, sample.rows[item], feature, threshold)
        n_missing += found[item] == MISSING
        n_slots = max(n_slots, found[item] + 1)
    cursor, weight, known = np.zeros(n_slots, dtype=np.int64), np.zeros(n_slots), 0.0
    for item in range(len(found)):
        if found[item] != MISSING:
            cursor[found[item]] += 1
            weight[found[item]] += sample.weights[item]
            known += sample.weights[item]
    outcomes, starts, n_parts = np.empty(n_slots, dtype=np.int64), np.zeros(n_slots + 1, dtype=np.int64), 0
    for outcome in range(n_slots):
        if cursor[outcome]:
            outcomes[n_parts], starts[n_parts + 1] = outcome, starts[n_parts] + cursor[outcome] + n_missing
            cursor[outcome] = starts[n_parts]
            n_parts += 1
    rows, weights = np.empty(starts[n_parts], dtype=np.int64), np.empty(starts[n_parts])
    for item in range(len(found)):
        is_missing = found[item] == MISSING
        for part in range(n_parts if is_missing else 1):
            outcome = outcomes[part] if is_missing else found[item]
            rows[cursor[outcome]] = sample.rows[item]
            weights[cursor[outcome]] = sample.weights[item] * (weight[outcome] / known if is_missing else 1.0)
            cursor[outcome] += 1
    return outcomes[:n_parts], starts[: n_parts + 1], rows, weights


@numba.njit(cache=True, nogil=True)
def _added_errors(
    cells: Cells,
    nodes: Nodes,
    root: int,
    sample: _Sample,
    labels: Integers,
    settled: Floats,
    level: _Confidence,
) -> float:
    """Return the rise in a subtree's estimated errors if `sample` were sent down it.

    `settled` has the class counts that each node holds already, or no rows if the subtree is to start empty.
    """
    errors, pending = 0.0, [(root, sample)]
    while pending:
        node, sample = pending.pop()
        if node < 0 or not nodes.n_children[node]:
            counts = settled[node].copy() if 0 <= node < len(settled) else np.zeros(settled.shape[1])
            errors -= estimated_errors(counts, level)
            for item in range(len(sample.rows)):
                counts[labels[sample.rows[item]]] += sample.weights[item]
            errors += estimated_errors(counts, level)
            continue
        outcomes, starts, rows, weights = _divide(cells, nodes, node, sample)
        for part in range(len(outcomes)):
            start, stop = starts[part], starts[part + 1]
            pending.append(
                (child_for(nodes, node, outcomes[part]), _Sample(rows[start:stop], weights[start:stop]))
            )
    return errors


@numba.njit(cache=True, nogil=True)
def estimated_errors(counts: Floats, confidence: _Confidence) -> float:
    """Return a leaf's weight times the upper confidence limit of its error rate.

    The limit is exact for no errors, Wilson's with a continuity correction from one error up, and linear
    in between.
    """
    size = right = 0.0
    for count in counts:
        size, right = size + count, max(right, count)
    if size < SLACK:
        return 0.0
    wrong, squared = max(size - right, 1.0) + 0.5, confidence.deviate**2
    limit = max(size, 1.0)
    if wrong < size:
        reach = (squared * (wrong * (1 - wrong / size) + squared / 4)) ** 0.5
        limit = size * (wrong + squared / 2 + reach) / (size + squared)
    flawless = size * (1 - confidence.level ** (1 / size))
    return flawless + min(size - right, 1.0) * (limit - flawless)
