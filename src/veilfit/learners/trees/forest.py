"""Boosted trees as plain arrays, so that a saved model never passes through LightGBM's own parser."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilfit.storage.state import State, Stored

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# The bits of a split's rule, as in LightGBM's `decision_type`.
_CATEGORICAL, _MISSING_GOES_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_ZERO = float(np.float32(1e-35))  # LightGBM reads anything this small as zero.
_BLOCK_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Forest:
    """Binary trees whose leaves add up to raw scores. Tree t adds to output t modulo `n_outputs`.

    A reference to a node is a split's index, or the bitwise complement of a leaf's.

    Attributes
    ----------
    n_outputs : int
        1 for two classes or a regression; otherwise the number of classes.
    roots : ndarray of shape (n_trees,)
    feature, threshold, rule : ndarray of shape (n_splits,)
        A number goes left if it is at most the threshold.
    children : ndarray of shape (n_splits, 2)
        Left and right. A split always comes after its parent.
    category_starts, category_bits : ndarray
        The categories that go left at split s, as 32-bit words from ``category_starts[s]`` to the next start.
    leaf_values : ndarray of shape (n_leaves,)
    """

    n_outputs: int
    roots: Integers
    feature: Integers
    threshold: Floats
    rule: Integers
    children: Integers
    category_starts: Integers
    category_bits: Integers
    leaf_values: Floats

    @classmethod
    def from_booster(cls, booster: Any) -> "Forest":
        """Copy the constant-leaved trees of a LightGBM ``Booster``, up to its best iteration, if any."""
        text = booster.model_to_string().partition("\nend of trees")[0]
        roots: list[int] = []
        children: list[int] = []
        bits: list[int] = []
        starts = [0]
        columns: dict[str, list[str]] = {
            name: [] for name in ("split_feature", "threshold", "decision_type", "leaf_value")
        }
        for section in text.split("\nTree=")[1:]:
            tree = {
                name: cells.split()
                for name, _, cells in (line.partition("=") for line in section.split("\n"))
            }
            first_split, first_leaf = len(columns["threshold"]), len(columns["leaf_value"])
            roots.append(first_split if tree["threshold"] else ~first_leaf)
            for pair in zip(tree["left_child"], tree["right_child"], strict=True):
                children += [
                    child + first_split if child >= 0 else child - first_leaf for child in map(int, pair)
                ]
            for rule, threshold in zip(tree["decision_type"], tree["threshold"], strict=True):
                if int(rule) & _CATEGORICAL:  # Its threshold is then the number of a set of categories.
                    start, stop = map(int, tree["cat_boundaries"][int(threshold) : int(threshold) + 2])
                    bits += map(int, tree["cat_threshold"][start:stop])
                starts.append(len(bits))
            for name, column in columns.items():
                column += tree[name]
        return cls(
            n_outputs=booster.num_model_per_iteration(),
            roots=np.array(roots, dtype=np.int64),
            feature=np.array(columns["split_feature"], dtype=np.int64),
            threshold=np.array(columns["threshold"], dtype=np.float64),
            rule=np.array(columns["decision_type"], dtype=np.int64),
            children=np.array(children, dtype=np.int64).reshape(-1, 2),
            category_starts=np.array(starts, dtype=np.int64),
            category_bits=np.array(bits, dtype=np.int64),
            leaf_values=np.array(columns["leaf_value"], dtype=np.float64),
        )

    @classmethod
    def joined(cls, forests: Sequence["Forest"]) -> "Forest":
        """Return the forest whose scores are the sum of these forests'."""
        parts: dict[str, list[Any]] = {field.name: [] for field in fields(cls)[1:]}
        splits = leaves = bits = 0
        for forest in forests:
            moved = {
                "roots": forest.roots + np.where(forest.roots < 0, -leaves, splits),
                "children": forest.children + np.where(forest.children < 0, -leaves, splits),
                "category_starts": forest.category_starts[:-1] + bits,
            }
            for name, arrays in parts.items():
                arrays.append(moved.get(name, getattr(forest, name)))
            splits, leaves = splits + len(forest.feature), leaves + len(forest.leaf_values)
            bits += len(forest.category_bits)
        parts["category_starts"].append([bits])
        return cls(forests[0].n_outputs, **{name: np.concatenate(arrays) for name, arrays in parts.items()})

    def raw_scores(self, X: Any) -> Floats:
        """Return an array of shape (n_rows, n_outputs) for dense or sparse rows. NaN is a missing value."""
        used, position = np.unique(self.feature, return_inverse=True)
        is_sparse = sparse.issparse(X)
        X = sparse.csr_array(X)[:, used] if is_sparse else np.asarray(X)
        scores = np.zeros((X.shape[0], self.n_outputs))
        step = max(_BLOCK_CELLS // max(len(used), 1), 128)
        for start in range(0, len(scores), step):
            rows = X[start : start + step].toarray() if is_sparse else X[start : start + step, used]
            block = np.ascontiguousarray(rows, dtype=np.float64)
            block[np.abs(block) <= _ZERO] = 0
            _add_leaves(
                block,
                self.roots,
                position,
                self.threshold,
                self.rule,
                self.children,
                self.category_starts,
                self.category_bits,
                self.leaf_values,
                scores[start : start + step],
            )
        return scores

    def to_state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_outputs: int | None = None) -> "Forest":
        """Rebuild from a file. Pass `n_outputs` to refuse a forest that has any other number."""
        leaf_values = stored.floats("leaf_values", (None,))
        feature = stored.integers("feature", (None,), high=n_features - 1)
        splits, leaves = len(feature), len(leaf_values)
        roots = stored.integers("roots", (None,), -leaves, splits - 1)
        children = stored.integers("children", (splits, 2), -leaves, splits - 1)
        forward = (children < 0) | (children > np.arange(splits)[:, None])
        references = np.sort(np.concatenate([roots, children.ravel()]))
        stored.require(
            forward.all() and np.array_equal(references, np.arange(-leaves, splits)),
            "its trees loop or share a node",
        )
        with np.errstate(over="ignore"):
            stored.require(np.abs(leaf_values).sum() < 1e300, "its leaves are too large to add up")
        bits = stored.integers("category_bits", (None,), high=2**32 - 1)
        starts = stored.integers("category_starts", (splits + 1,), high=len(bits))
        stored.require((np.diff(starts) >= 0).all(), "its sets of categories are out of order")
        return cls(
            n_outputs=stored.integer("n_outputs", n_outputs or 1, n_outputs or max(len(roots), 1)),
            roots=roots,
            feature=feature,
            threshold=stored.floats("threshold", (splits,), finite=False),
            rule=stored.integers("rule", (splits,), high=15),
            children=children,
            category_starts=starts,
            category_bits=bits,
            leaf_values=leaf_values,
        )


@numba.njit(cache=True, nogil=True)
def _add_leaves(
    rows: Floats,
    roots: Integers,
    feature: Integers,
    threshold: Floats,
    rule: Integers,
    children: Integers,
    category_starts: Integers,
    category_bits: Integers,
    leaf_values: Floats,
    scores: Floats,
) -> None:
    for tree in range(len(roots)):
        output = tree % scores.shape[1]
        for row in range(len(rows)):
            node = roots[tree]
            while node >= 0:
                value, kind = rows[row, feature[node]], rule[node]
                if kind & _CATEGORICAL:
                    start, left = category_starts[node], False
                    if -1 < value < 32 * (category_starts[node + 1] - start):
                        code = int(value)
                        left = (category_bits[start + code // 32] >> (code % 32)) & 1 == 1
                elif np.isnan(value) or (kind & _ZERO_IS_MISSING and value == 0):
                    if kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING):
                        left = kind & _MISSING_GOES_LEFT != 0
                    else:
                        left = threshold[node] >= 0
                else:
                    left = value <= threshold[node]
                node = children[node, 1 - left]
            scores[row, output] += leaf_values[~node]
