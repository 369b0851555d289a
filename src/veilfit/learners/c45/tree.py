"""A C4.5 decision tree as plain arrays: prediction, text and stored state."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilfit.learners.kernel.kernels import as_rows
from veilfit.storage.state import State, Stored

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MISSING = -1


class Cells(NamedTuple):
    """A matrix in a form that compiled code can index: CSR, or dense rows if `starts` is empty."""

    values: Floats
    columns: Integers
    starts: Integers
    width: int

    @classmethod
    def of(cls, X: Any) -> "Cells":
        X = as_rows(X)
        if sparse.issparse(X):
            values, columns, starts = X.data.view(), X.indices.astype(np.int64), X.indptr.astype(np.int64)
        else:
            values, columns, starts = X.ravel(), np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int64)
        values.flags.writeable = False  # One compiled signature then serves read-only input too.
        return cls(values, columns, starts, X.shape[1])


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in breadth-first order, so that each node's children are consecutive.

    Attributes
    ----------
    feature : ndarray of shape (n_nodes,)
        The column that a node tests.
    threshold : ndarray of shape (n_nodes,)
        NaN for a test with a branch per category.
    n_children : ndarray of shape (n_nodes,)
        0 for a leaf. A category that no training row brought to a node has no child there.
    outcome : ndarray of shape (n_nodes,)
        The result of the parent's test that leads here: a category's code, or 0 for "at most the
        threshold" and 1 for "above it".
    counts : ndarray of shape (n_nodes, n_classes)
        The weight of each class's training rows.
    """

    feature: Integers
    threshold: Floats
    n_children: Integers
    outcome: Integers
    counts: Floats

    @property
    def first_child(self) -> Integers:
        return 1 + np.cumsum(self.n_children) - self.n_children

    def probabilities(self, X: Any) -> Floats:
        """Return class shares. A missing value follows every branch, in the training rows' proportions."""
        sizes = self.counts.sum(axis=1)
        result = np.zeros((X.shape[0], self.counts.shape[1]))
        nodes = Nodes(self.feature, self.threshold, self.first_child, self.n_children, self.outcome)
        _classify(Cells.of(X), nodes, sizes, self.counts / sizes[:, None], result)
        return result / result.sum(axis=1, keepdims=True)

    def text(
        self, names: Sequence[str], categories: Sequence[Sequence[str] | None], classes: Sequence[object]
    ) -> str:
        """Return a line per branch. A leaf ends with its class, its rows, and how many of them are wrong."""

        def verdict(node: int) -> str:
            counts = self.counts[node]
            size, wrong = round(counts.sum(), 2), round(counts.sum() - counts.max(), 2)
            return f"{classes[counts.argmax()]} ({size:.12g}{f'/{wrong:.12g}' if wrong else ''})"

        lines, first_child = [], self.first_child
        pending = [(0, 0, -1)]
        while pending:
            node, parent, depth = pending.pop()
            if node:
                feature, outcome = self.feature[parent], self.outcome[node]
                if (known := categories[feature]) is not None:
                    test = f"= {known[outcome]}"
                else:
                    test = f"{'>' if outcome else '<='} {float(self.threshold[parent])!r}".removesuffix(".0")
                end = "" if self.n_children[node] else f": {verdict(node)}"
                lines.append(f"{'|   ' * depth}{names[feature]} {test}{end}")
            children = range(first_child[node], first_child[node] + self.n_children[node])
            pending += [(child, node, depth + 1) for child in reversed(children)]
        return "\n".join(lines) or verdict(0)

    def to_state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> "Tree":
        counts = stored.floats("counts", (None, n_classes))
        size = len(counts)
        tree = cls(
            feature=stored.integers("feature", (size,), high=n_features - 1),
            threshold=stored.floats("threshold", (size,), finite=False),
            n_children=stored.integers("n_children", (size,), high=size),
            outcome=stored.integers("outcome", (size,)),
            counts=counts,
        )
        is_tree = tree.n_children.sum() == size - 1 and (tree.first_child > np.arange(size)).all()
        stored.require(is_tree, "its nodes do not form a tree")
        in_range = ((counts >= 0) & (counts < 1e18)).all() and (counts.sum(axis=1) > 0).all()
        stored.require(in_range, "a node's counts are out of range")
        parents, handed_down = np.repeat(np.arange(size), tree.n_children), np.zeros_like(counts)
        np.add.at(handed_down, parents, counts[1:])
        adds_up = np.allclose(handed_down[parents], counts[parents], rtol=1e-6, atol=0)
        stored.require(adds_up, "a node's counts are not the sum of its branches'")
        in_order = np.diff(tree.outcome[1:])[np.diff(parents) == 0] > 0
        stored.require(in_order.all(), "a node's branches are out of order")
        return tree


class Nodes(NamedTuple):
    """The tests of a `Tree`, or of one that is still being built, for compiled code."""

    feature: Integers
    threshold: Floats
    first_child: Integers
    n_children: Integers
    outcome: Integers


@numba.njit(cache=True, nogil=True, inline="always")
def _position(ordered: Integers, start: int, stop: int, wanted: int) -> int:
    """Return where `wanted` stands in an increasing range of an array, or -1."""
    low, high = start, stop
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low if low < stop and ordered[low] == wanted else -1


@numba.njit(cache=True, nogil=True, inline="always")
def outcome_of(cells: Cells, row: int, feature: int, threshold: float) -> int:
    """Apply a test to a row."""
    if len(cells.starts):
        place = _position(cells.columns, cells.starts[row], cells.starts[row + 1], feature)
        value = cells.values[place] if place >= 0 else 0.0
    else:
        value = cells.values[row * cells.width + feature]
    if np.isnan(value):
        return MISSING
    return int(value) if np.isnan(threshold) else int(value > threshold)


@numba.njit(cache=True, nogil=True, inline="always")
def child_for(nodes: Nodes, node: int, outcome: int) -> int:
    """Return the child that an outcome leads to, or -1."""
    first = nodes.first_child[node]
    return _position(nodes.outcome, first, first + nodes.n_children[node], outcome)


@numba.njit(cache=True, nogil=True)
def _classify(cells: Cells, nodes: Nodes, sizes: Floats, shares: Floats, result: Floats) -> None:
    pending, weights = np.empty(len(sizes), dtype=np.int64), np.empty(len(sizes))
    for row in range(len(result)):
        pending[0], weights[0], height = 0, 1.0, 1
        while height:
            height -= 1
            node, weight, outcome = pending[height], weights[height], 0
            while nodes.n_children[node]:
                outcome = outcome_of(cells, row, nodes.feature[node], nodes.threshold[node])
                child = child_for(nodes, node, outcome)
                if child < 0:
                    break
                node = child
            if outcome == MISSING:
                for child in range(nodes.first_child[node], nodes.first_child[node] + nodes.n_children[node]):
                    pending[height], weights[height] = child, weight * sizes[child] / sizes[node]
                    height += 1
            else:
                for label in range(shares.shape[1]):
                    result[row, label] += weight * shares[node, label]
