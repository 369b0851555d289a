"""C4.5's choice of a test: the best gain ratio among the tests of at least average gain.

The rules are those of Quinlan's release 8. The table is sorted once, by column and then by value, and a node
holds the positions of its rows' cells in that order. Zeros are left out and recovered by subtraction, so
sparse and one-hot columns cost only what they hold.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from veilfit.learners.c45.tree import Floats, Integers
from veilfit.learners.compiling import compiled
from veilfit.learners.kernel.kernels import as_rows

SLACK = 1e-6
"""Weights and gains that differ by less are equal, so that rounding decides nothing."""


class SortedCells(NamedTuple):
    """A table's non-zero cells, by column and then by value, with the missing ones last in each column."""

    values: Floats
    rows: Integers
    starts: Integers
    categorical: Any
    averaged: Any
    """Whether a column counts toward the average gain. One with a category for every few rows does not."""

    @classmethod
    def of(cls, X: Any, cardinalities: Integers) -> "SortedCells":
        columns = sparse.csc_array(as_rows(X))
        values, rows = columns.data.copy(), columns.indices.astype(np.int64)
        starts = columns.indptr.astype(np.int64)
        for column in np.flatnonzero(np.diff(starts) > 1):
            span = slice(starts[column], starts[column + 1])
            order = np.argsort(values[span])
            values[span], rows[span] = values[span][order], rows[span][order]
        few_values = cardinalities < 0.3 * X.shape[0]
        return cls(values, rows, starts, cardinalities > 0, few_values | (not few_values.any()))


@compiled()
def value_below(table: SortedCells, feature: int, cut: float, n_rows: int) -> float:
    """Return the column's largest value that does not exceed `cut`, which C4.5 takes as the threshold."""
    start, stop = table.starts[feature], table.starts[feature + 1]
    low, high = start, stop
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table.values[middle] <= cut else (low, middle)
    below = table.values[low - 1] if low > start else -math.inf
    return max(below, 0.0) if cut >= 0 and stop - start < n_rows else below


@compiled(inline="always")
def _information(weight: float) -> float:
    return weight * math.log2(weight) if weight > SLACK else 0.0


@compiled()
def best_test(
    table: SortedCells, places: Integers, labels: Integers, weight: Floats, counts: Floats, min_leaf: float
) -> tuple[int, float]:
    """Return a node's column and cut (NaN for categories), or column -1 if no test is worth making.

    `places` are the node's positions in `table`, `weight` is indexed by row, and `counts` by class.
    """
    most = min(len(places), len(table.categorical))
    features, results = np.empty(most, dtype=np.int64), np.empty((most, 3))
    scratch = np.empty((6, len(counts)))
    found, n_averaged, total_gain, start, feature = 0, 0, 0.0, 0, 0
    while start < len(places):
        while table.starts[feature + 1] <= places[start]:
            feature += 1
        stop = start
        while stop < len(places) and places[stop] < table.starts[feature + 1]:
            stop += 1
        gain, ratio, cut = _score(
            table, table.categorical[feature], places[start:stop], labels, weight, counts, min_leaf, scratch
        )
        if gain >= 0:
            features[found], results[found, 0], results[found, 1], results[found, 2] = (
                feature,
                gain,
                ratio,
                cut,
            )
            found += 1
            n_averaged += table.averaged[feature]
            total_gain += gain * table.averaged[feature]
        start = stop

    best, best_ratio, best_cut = -1, 0.0, math.nan
    for test in range(found if n_averaged else 0):
        if results[test, 0] >= total_gain / n_averaged - 1e-3 and results[test, 1] > best_ratio + SLACK:
            best, best_ratio, best_cut = features[test], results[test, 1], results[test, 2]
    return best, best_cut


@compiled()
def _score(
    table: SortedCells,
    categorical: bool,
    places: Integers,
    labels: Integers,
    weight: Floats,
    counts: Floats,
    min_leaf: float,
    scratch: Floats,
) -> tuple[float, float, float]:
    """Return one column's gain in bits, gain ratio and cut. The gain is -1 if it offers no test."""
    n_classes = len(counts)
    known, zeros, group, below = scratch[0], scratch[1], scratch[2], scratch[3]
    moved, terms = scratch[4], scratch[5]
    for label in range(n_classes):
        known[label] = zeros[label] = counts[label]
        group[label] = below[label] = moved[label] = 0.0
    n_known = 0
    for place in places:
        row = table.rows[place]
        zeros[labels[row]] -= weight[row]
        if np.isnan(table.values[place]):
            known[labels[row]] -= weight[row]
        else:
            n_known += 1
    total = known_total = zero_total = disorder = 0.0
    for label in range(n_classes):
        total += counts[label]
        known_total += known[label]
        zero_total += zeros[label]
        terms[label] = _information(known[label])
        disorder -= terms[label]
    disorder += _information(known_total)
    least = min_leaf if categorical else max(min_leaf, min(0.1 * known_total / n_classes, 25.0))

    # Visit the groups of equal value in order. `left` is the weight before the current one.
    n_options, left, remaining, split = 0, 0.0, 0.0, 0.0
    gain, cut, previous = 0.0, math.nan, 0.0
    position, zeros_due = 0, zero_total > SLACK
    while position < n_known or zeros_due:
        value = table.values[places[position]] if position < n_known else math.inf
        size = 0.0
        if zeros_due and value >= 0:
            value, size, zeros_due = 0.0, zero_total, False
            for label in range(n_classes):
                group[label] = zeros[label]
        while position < n_known and table.values[places[position]] == value:
            row = table.rows[places[position]]
            group[labels[row]] += weight[row]
            size += weight[row]
            position += 1

        if categorical:
            n_options += size > least - SLACK
            split += _information(size)
            remaining += _information(size)
            for label in range(n_classes):
                remaining -= _information(group[label])
        elif left > least - SLACK and known_total - left > least - SLACK:
            n_options += 1
            remaining = sides = _information(left) + _information(known_total - left)
            for label in range(n_classes):
                if moved[label] != below[label]:  # Logarithms are the main cost, so keep those that hold.
                    moved[label] = below[label]
                    terms[label] = _information(below[label]) + _information(known[label] - below[label])
                remaining -= terms[label]
            if disorder - remaining > gain + SLACK * total:
                # Just past the middle, so that rounding cannot exclude a value that lies on it.
                middle = previous * (0.5 - 1e-9) + value * (0.5 + 1e-9)
                gain, split, cut = (
                    disorder - remaining,
                    sides,
                    middle if previous < middle < value else previous,
                )
        for label in range(n_classes):
            below[label] += group[label]
            group[label] = 0.0
        left, previous = left + size, value

    if categorical:
        gain = max(disorder - remaining, 0.0) if n_options >= 2 else -1.0
    else:
        # A cut must pay for the bits that name it among the candidates.
        gain -= math.log2(max(n_options, 1))
        gain = gain if gain > SLACK * total else -1.0
    # Rows whose value is missing count as one more branch.
    split = _information(total) - split - _information(total - known_total)
    return gain / total, gain / split if split > SLACK else 0.0, cut
