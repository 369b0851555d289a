"""Growing and pruning a C4.5 tree (Quinlan, *C4.5: Programs for Machine Learning*, 1993)."""

from concurrent.futures import ThreadPoolExecutor, wait
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from veilfit import progress
from veilfit.learners.c45.gain import SLACK, SortedCells, best_test, value_below
from veilfit.learners.c45.tree import MISSING, Cells, Floats, Integers, Nodes, Tree, child_for, outcome_of
from veilfit.learners.compiling import compiled

_LOOK_SECONDS = 0.1
_SIMPLER_TREE_MARGIN = 0.1  # The estimated errors that C4.5 gives up for a simpler tree.


class _Sample(NamedTuple):
    """The training rows at a node. A row weighs less than 1 once a test has found its value missing."""

    rows: Integers
    weights: Floats


class _Confidence(NamedTuple):
    level: float
    deviate: float


class _Job(NamedTuple):
    cells: Cells
    labels: Integers
    n_classes: int
    settled: Floats
    """One number, which the compiled code raises: the weight that has reached a leaf."""
    stop: Any
    """One flag, which the compiled code heeds."""


class _Draft(NamedTuple):
    """A tree under construction, with room to spare. Nodes that pruning cuts off stay in the arrays."""

    nodes: Nodes
    counts: Floats
    errors: Floats
    """Of each node's subtree: in training while the tree grows, and as estimated while it is pruned."""
    n_nodes: int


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
    job = _Job(Cells.of(X), labels.astype(np.int64), int(n_classes), np.zeros(1), np.zeros(1, np.bool_))
    everyone = _Sample(np.arange(len(labels)), np.ones(len(labels)))
    level = _Confidence(float(confidence), NormalDist().inv_cdf(1 - confidence))

    def build() -> _Draft:
        draft = _grow(job, table, everyone, float(min_leaf))
        return _prune(job, draft, everyone, level, not np.isnan(table.values).any())

    # The compiled code runs in a thread, so that this one can show progress and heed Ctrl-C.
    with progress.task("Growing the tree", len(labels)) as advance, ThreadPoolExecutor(1) as pool:
        building, shown, is_done = pool.submit(build), 0, False
        try:
            while not is_done:
                is_done = bool(wait([building], _LOOK_SECONDS).done)
                advance(-shown + (shown := round(job.settled[0])))
        finally:
            job.stop[0] = True
    return _finished(building.result())


def _finished(draft: _Draft) -> Tree:
    nodes, order = draft.nodes, [0]
    for node in order:
        order.extend(range(nodes.first_child[node], nodes.first_child[node] + nodes.n_children[node]))
    is_test = nodes.n_children[order] > 0
    return Tree(
        feature=np.where(is_test, nodes.feature[order], 0),
        threshold=np.where(is_test, nodes.threshold[order], 0.0),
        n_children=nodes.n_children[order],
        outcome=nodes.outcome[order],
        counts=draft.counts[order],
    )


@compiled()
def _grow(job: _Job, table: SortedCells, everyone: _Sample, min_leaf: float) -> _Draft:
    """Split nodes for as long as a test is worth making, and then undo the tests that save no training error."""
    draft, n_rows = _blank(1, job.n_classes, 1), len(job.labels)
    weight_of_row, in_branch = np.zeros(n_rows), np.zeros(n_rows, dtype=np.bool_)
    # Each node comes with places in `table` that include its own cells.
    pending = [(0, everyone, np.arange(len(table.values)))]
    while pending and not job.stop[0]:
        node, sample, places = pending.pop()
        size, draft.errors[node] = _count(job, sample, draft.counts[node])
        feature, cut = -1, np.nan
        if draft.errors[node] > SLACK and size > 2 * min_leaf - SLACK:
            for item in range(len(sample.rows)):
                weight_of_row[sample.rows[item]] = sample.weights[item]
            places = _cells_of(sample.rows, places, table.rows, in_branch)
            feature, cut = best_test(table, places, job.labels, weight_of_row, draft.counts[node], min_leaf)
        if feature < 0:
            job.settled[0] += size
            continue
        draft.nodes.feature[node] = feature
        draft.nodes.threshold[node] = cut if np.isnan(cut) else value_below(table, feature, cut, n_rows)
        draft, starts, parts = _branch(job.cells, draft, node, sample)
        # The largest branch goes last, so that a deep tree holds the cells of few nodes at once.
        n_parts, largest = len(starts) - 1, 0
        for part in range(n_parts):
            if starts[part + 1] - starts[part] > starts[largest + 1] - starts[largest]:
                largest = part
        for step in range(n_parts):
            part = (largest + step) % n_parts
            child = draft.nodes.first_child[node] + part
            pending.append((child, _span(parts, starts[part], starts[part + 1]), places))
    for node in range(draft.n_nodes - 1, -1, -1):
        if draft.nodes.n_children[node]:
            as_leaf, draft.errors[node] = draft.errors[node], _errors_below(draft, node)
            if draft.errors[node] > as_leaf - 1e-3:
                draft.nodes.n_children[node] = 0
    return draft


@compiled()
def _prune(job: _Job, draft: _Draft, everyone: _Sample, level: _Confidence, is_complete: bool) -> _Draft:
    """From the leaves up, make each node a leaf, raise its largest branch, or keep it."""
    undivided = np.empty(0, dtype=np.int64)
    # A node is met twice: first to divide its sample, and then, with those parts, once its children are pruned.
    pending = [(0, everyone, undivided, everyone)]
    while pending and not job.stop[0]:
        node, sample, starts, parts = pending.pop()
        if not len(starts):
            _count(job, sample, draft.counts[node])
            draft.errors[node] = estimated_errors(draft.counts[node], level)
            if draft.nodes.n_children[node]:
                draft, starts, parts = _branch(job.cells, draft, node, sample)
                pending.append((node, sample, starts, parts))
                for part in range(len(starts) - 1):
                    own = _span(parts, starts[part], starts[part + 1])
                    pending.append((draft.nodes.first_child[node] + part, own, undivided, own))
            continue
        largest = _largest_child(draft, node)
        raised, arrivals, settled = 0.0, sample, draft.counts[:0]
        if is_complete:
            # With no fractions to revise, the largest branch's own rows stay where they are.
            part = largest - draft.nodes.first_child[node]
            raised, settled = draft.errors[largest], draft.counts
            arrivals = _without(parts, starts[part], starts[part + 1])
        raised += _added_errors(job.cells, draft.nodes, largest, arrivals, job.labels, settled, level)
        as_is = _errors_below(draft, node)
        if draft.errors[node] < min(as_is, raised) + _SIMPLER_TREE_MARGIN + SLACK:
            draft.nodes.n_children[node] = 0
        elif raised < as_is + _SIMPLER_TREE_MARGIN + SLACK:
            _copy_test(draft.nodes, largest, draft.nodes, node)
            pending.append((node, sample, undivided, sample))
        else:
            draft.errors[node] = as_is
    return draft


@compiled()
def _blank(room: int, n_classes: int, n_nodes: int) -> _Draft:
    whole = np.zeros((4, room), dtype=np.int64)
    nodes = Nodes(whole[0], np.zeros(room), whole[1], whole[2], whole[3])
    return _Draft(nodes, np.zeros((room, n_classes)), np.zeros(room), n_nodes)


@compiled()
def _branch(cells: Cells, draft: _Draft, node: int, sample: _Sample) -> tuple[_Draft, Integers, _Sample]:
    """Divide a sample by a node's test, and give the node a child for each outcome that occurs.

    Also return where each child's part starts, and the parts end to end.
    """
    outcomes, starts, rows, weights = _divide(cells, draft.nodes, node, sample)
    if len(outcomes) == draft.nodes.n_children[node]:
        return draft, starts, _Sample(rows, weights)
    # This is a new node, or a raised one that meets more rows.
    first, longer = draft.n_nodes, _lengthened(draft, draft.n_nodes + len(outcomes))
    nodes = longer.nodes
    for part in range(len(outcomes)):
        nodes.outcome[first + part] = outcomes[part]
        old = child_for(nodes, node, outcomes[part])
        if old >= 0:
            _copy_test(nodes, old, nodes, first + part)
    nodes.first_child[node], nodes.n_children[node] = first, len(outcomes)
    return longer, starts, _Sample(rows, weights)


@compiled()
def _lengthened(draft: _Draft, n_nodes: int) -> _Draft:
    if n_nodes <= len(draft.errors):
        return _Draft(draft.nodes, draft.counts, draft.errors, n_nodes)
    longer = _blank(2 * n_nodes, draft.counts.shape[1], n_nodes)
    for node in range(draft.n_nodes):
        _copy_test(draft.nodes, node, longer.nodes, node)
        longer.nodes.outcome[node], longer.errors[node] = draft.nodes.outcome[node], draft.errors[node]
        for label in range(draft.counts.shape[1]):
            longer.counts[node, label] = draft.counts[node, label]
    return longer


@compiled()
def _copy_test(nodes: Nodes, node: int, others: Nodes, other: int) -> None:
    others.feature[other], others.threshold[other] = nodes.feature[node], nodes.threshold[node]
    others.first_child[other], others.n_children[other] = nodes.first_child[node], nodes.n_children[node]


@compiled()
def _count(job: _Job, sample: _Sample, counts: Floats) -> tuple[float, float]:
    """Fill in the weight of each class. Return their total, and what is not of the commonest."""
    for label in range(len(counts)):
        counts[label] = 0.0
    for item in range(len(sample.rows)):
        counts[job.labels[sample.rows[item]]] += sample.weights[item]
    size = most = 0.0
    for count in counts:
        size, most = size + count, max(most, count)
    return size, size - most


@compiled()
def _errors_below(draft: _Draft, node: int) -> float:
    first = draft.nodes.first_child[node]
    return draft.errors[first : first + draft.nodes.n_children[node]].sum()


@compiled()
def _largest_child(draft: _Draft, node: int) -> int:
    """Of children that weigh the same, return the last."""
    largest, most = 0, 0.0
    for child in range(
        draft.nodes.first_child[node], draft.nodes.first_child[node] + draft.nodes.n_children[node]
    ):
        size = draft.counts[child].sum()
        if size > most - SLACK:
            largest, most = child, max(most, size)
    return largest


@compiled()
def _span(sample: _Sample, start: int, stop: int) -> _Sample:
    return _Sample(sample.rows[start:stop], sample.weights[start:stop])


@compiled()
def _without(sample: _Sample, start: int, stop: int) -> _Sample:
    size = len(sample.rows) - (stop - start)
    rest = _Sample(np.empty(size, dtype=np.int64), np.empty(size))
    for item in range(size):
        source = item if item < start else item + stop - start
        rest.rows[item], rest.weights[item] = sample.rows[source], sample.weights[source]
    return rest


@compiled()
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


@compiled()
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


@compiled()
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


@compiled()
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
