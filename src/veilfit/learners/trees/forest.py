"""Boosted trees as plain arrays, so that a saved model never passes through LightGBM's own parser."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from veilfit.arrays import Floats, Integers, Mask
from veilfit.storage.state import State, Stored

# The bits of a split's rule, as in LightGBM's `decision_type`.
_CATEGORICAL, _MISSING_GOES_LEFT, _NAN_IS_MISSING = 1, 2, 8
_BLOCK_ROWS, _BLOCK_PAIRS = 512, 8_192
_FEW_ROWS = 2_000
"""NumPy scores so many in less time than Numba takes to load."""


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
        Left and right. A tree's splits are together, and each comes after its parent.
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

        def read(name: str, dtype: Any = np.int64) -> Any:
            return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), dtype=dtype)

        n_splits, rule, threshold = (
            read("num_leaves") - 1,
            read("decision_type"),
            read("threshold", np.float64),
        )
        first_split = np.cumsum(n_splits) - n_splits
        first_leaf = first_split + np.arange(len(n_splits))
        children, tree = (
            np.column_stack([read("left_child"), read("right_child")]),
            np.repeat(np.arange(len(n_splits)), n_splits),
        )
        # Each tree's sets of categories are listed in the order of their splits, with boundaries that start at 0.
        steps, n_words = np.diff(read("cat_boundaries")), np.zeros(len(rule), np.int64)
        n_words[rule & _CATEGORICAL != 0] = steps[steps > 0]
        return cls(
            n_outputs=booster.num_model_per_iteration(),
            roots=np.where(n_splits > 0, first_split, ~first_leaf),
            feature=read("split_feature"),
            threshold=threshold,
            rule=rule,
            children=children + np.where(children < 0, -first_leaf[tree, None], first_split[tree, None]),
            category_starts=np.append(0, np.cumsum(n_words)),
            category_bits=read("cat_threshold"),
            leaf_values=read("leaf_value", np.float64),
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

    @property
    def is_categorical(self) -> Mask:
        return self.rule & _CATEGORICAL != 0

    @property
    def missing_goes_left(self) -> Mask:
        """A split that saw no missing value takes one for 0. One on categories sends it right."""
        learnt = np.where(
            self.rule & _NAN_IS_MISSING, self.rule & _MISSING_GOES_LEFT != 0, self.threshold >= 0
        )
        return learnt & ~self.is_categorical

    def raw_scores(self, X: Any) -> Floats:
        """Return an array of shape (n_rows, n_outputs) for dense or CSR rows. NaN is a missing value."""
        splits, scores = self._splits, np.zeros((X.shape[0], self.n_outputs))
        is_dense = isinstance(X, np.ndarray)
        X = X if is_dense else X[:, splits.features]
        add = self._walk if len(scores) <= _FEW_ROWS and "numba" not in sys.modules else self._sweep
        for start in range(0, len(scores), _BLOCK_ROWS):
            rows = X[start : start + _BLOCK_ROWS]
            columns = np.array(
                rows.T[splits.features] if is_dense else rows.toarray().T, np.float64, order="C"
            )
            np.copyto(columns, splits.fills, where=np.isnan(columns))
            columns[splits.coded] = columns[splits.coded].clip(0, 2**31)
            scores[start : start + _BLOCK_ROWS] = add(columns).T
        return scores

    @cached_property
    def _splits(self) -> "_Splits":
        return _Splits(self)

    def _walk(self, columns: Floats) -> Floats:
        """Move each pair of a tree and a row down by one level at a time."""
        splits, n_rows = self._splits, columns.shape[1]
        nodes = np.repeat(self.roots, n_rows)
        cells, first_cells, children = columns.ravel(), splits.source * n_rows, self.children.ravel()
        for first in range(0, len(nodes), _BLOCK_PAIRS):
            moving = first + np.flatnonzero(nodes[first : first + _BLOCK_PAIRS] >= 0)
            at, rows = nodes[moving], moving % n_rows
            while len(at):
                at = children[2 * at + splits.sends_right(at, cells[first_cells[at] + rows])]
                nodes[moving], inner = at, np.flatnonzero(at >= 0)
                at, moving, rows = at[inner], moving[inner], rows[inner]
        places = np.resize(np.arange(self.n_outputs * n_rows), len(nodes))
        totals = np.bincount(places, self.leaf_values[~nodes], self.n_outputs * n_rows)
        return totals.astype(np.float64).reshape(-1, n_rows)

    def _sweep(self, columns: Floats) -> Floats:
        from veilfit.learners.trees.compiled import add_leaves

        splits, scores = self._splits, np.zeros((self.n_outputs, columns.shape[1]))
        rules = splits.source, splits.threshold, splits.set_starts, splits.goes_right
        add_leaves(columns, *rules, self.children, self.roots, splits.tree_starts, self.leaf_values, scores)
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
        trees = np.searchsorted(
            firsts := roots[roots >= 0], np.column_stack([np.arange(splits), children]), "right"
        )
        is_together = (np.diff(firsts) > 0).all() and ((trees[:, 1:] == trees[:, :1]) | (children < 0)).all()
        stored.require(is_together, "its trees are out of order")
        with np.errstate(over="ignore"):
            stored.require(np.abs(leaf_values).sum() < 1e300, "its leaves are too large to add up")
        bits = stored.integers("category_bits", (None,), high=2**32 - 1)
        starts = stored.integers("category_starts", (splits + 1,), high=len(bits))
        rule = stored.integers("rule", (splits,), high=15)
        in_order = starts[0] == 0 and np.array_equal(np.sign(np.diff(starts)), rule & _CATEGORICAL)
        stored.require(in_order, "its sets of categories are out of order")
        return cls(
            n_outputs=stored.integer("n_outputs", n_outputs or 1, n_outputs or max(len(roots), 1)),
            roots=roots,
            feature=feature,
            threshold=stored.floats("threshold", (splits,), finite=False),
            rule=rule,
            children=children,
            category_starts=starts,
            category_bits=bits,
            leaf_values=leaf_values,
        )


class _Splits:
    """A forest's splits with no special cases: a row goes right if its value is above a threshold, or in a set.

    A feature becomes a column for each way in which splits read it, with a value for NaN that goes their way.
    """

    def __init__(self, forest: Forest) -> None:
        is_coded = forest.is_categorical
        ways, self.source = np.unique(
            forest.feature * 3 + forest.missing_goes_left + 2 * is_coded, return_inverse=True
        )
        self.features, self.coded = ways // 3, np.flatnonzero(ways % 3 == 2)
        self.fills = np.where(ways % 3 == 1, -np.inf, np.inf)[:, None]
        self.threshold = np.where(is_coded, np.inf, np.nan_to_num(forest.threshold))
        # Each set has one more entry: for any higher code or, in a split on a number, its only one.
        starts = 32 * forest.category_starts
        goes_left = np.unpackbits(forest.category_bits.astype("<u4").view(np.uint8), bitorder="little")
        self.goes_right, self.set_starts = (
            np.insert(1 - goes_left, starts[1:], is_coded),
            starts + np.arange(len(starts)),
        )
        # Splits are stored tree after tree, and a tree of one leaf has none.
        firsts = np.append(np.where(forest.roots < 0, len(is_coded), forest.roots), len(is_coded))
        self.tree_starts = np.minimum.accumulate(firsts[::-1])[::-1].copy()

    def sends_right(self, splits: Integers, values: Floats) -> Mask:
        is_above = values > self.threshold[splits]
        if not len(self.coded):
            return is_above
        starts, lasts = self.set_starts[splits], self.set_starts[splits + 1] - 1
        return is_above | (self.goes_right[np.minimum(starts + values.clip(0), lasts).astype(np.int64)] > 0)
