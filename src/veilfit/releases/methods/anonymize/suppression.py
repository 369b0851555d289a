"""Leaving out the few rows that make a cell much wider for all the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from veilfit.releases.methods.anonymize.anonymity import Requirement
from veilfit.releases.methods.anonymize.dimensions import Dimension
from veilfit.releases.methods.anonymize.histogram import Floats, Histogram, Integers, Mask

_PASSES = 4
"""Each pass narrows a cell in one column."""
_LEAST_WORTH = 1.0
"""A row goes only if the rows that stay regain, between them, as much as one whole value tells."""


def suppress(
    dimensions: Sequence[Dimension], rows: Integers, cells: Integers, requirement: Requirement, most: int
) -> Mask:
    """Tell which of `rows` stay, after leaving out at most `most`. Every cell still meets the requirement."""
    stays = np.ones(len(rows), dtype=bool)
    for _ in range(_PASSES):
        left = most - int((~stays).sum())
        if (
            not left
            or not (gone := _one_pass(dimensions, rows[stays], cells[stays], requirement, left)).any()
        ):
            break
        stays[np.flatnonzero(stays)[gone]] = False
    return stays


def _one_pass(
    dimensions: Sequence[Dimension], rows: Integers, cells: Integers, requirement: Requirement, most: int
) -> Mask:
    worth, outlying = np.zeros(cells.max() + 1), np.zeros(len(rows), dtype=bool)
    for dimension in dimensions:
        offer, offered = _outliers(dimension, rows, cells, requirement, most)
        outlying = np.where((offer > worth)[cells], offered, outlying)
        worth = np.maximum(worth, offer)
    best = np.argsort(-worth, kind="stable")[: np.count_nonzero(worth >= _LEAST_WORTH)]
    best = best[np.cumsum(np.bincount(cells, outlying)[best]) <= most]
    while True:
        gone = outlying & np.isin(cells, best)
        # Leaving rows out moves the distribution that every cell must be close to, even one that loses none.
        after = replace(requirement, whole=requirement.sensitive.distribution(rows[~gone]))
        if not len(best) or after.met(rows[~gone], cells[~gone]).all():
            return gone
        best = best[: len(best) // 2]


def _outliers(
    dimension: Dimension, rows: Integers, cells: Integers, requirement: Requirement, most: int
) -> tuple[Floats, Mask]:
    """Return, for each cell, the loss that each of its outliers in one column causes; and the outliers' rows."""
    found = Histogram.of(cells, dimension.codes[rows])
    entries, loss = dimension.outliers(found, requirement.k)
    outlying, n_outlying = entries[found.entry_of_row], found.total(found.counts * entries)
    # A cell of 2k rows or more is usually yet to be cut, and its outliers would end up widening only one part.
    helped = np.minimum(found.sizes - n_outlying, 2 * requirement.k)
    allowed = requirement.met(rows[~outlying], cells[~outlying]) & (n_outlying > 0) & (n_outlying <= most)
    return np.where(allowed, loss * helped / np.maximum(n_outlying, 1), 0), outlying
