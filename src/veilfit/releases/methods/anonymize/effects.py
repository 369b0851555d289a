"""How each quasi-identifier bears on the label, taken over the whole table.

Cuts are chosen by these effects, and never by the labels of a cell's own rows. Those would sort the very people in
the release by their labels, and disclose more of them than of others like them.
"""

import math
from dataclasses import dataclass

import numpy as np

from veilfit.releases.methods.anonymize.histogram import Floats, Integers


@dataclass(frozen=True)
class Tuning:
    """Chosen on splits of the training rows of four public tables, where accuracy varies little around them."""

    fewest_rows: int = 30
    """In a bin, so that one person's label hardly moves an effect."""
    rows_by_root: float = 2.0
    """A bin of ordered values has at least this many times the square root of the table's rows."""
    own_weight: float = 0.25
    """The weight of a column's plain loss, as a share of its effect's variance. It keeps cuts going within a bin."""
    least_weight: float = 0.02
    """And as a share of the largest such variance, so that every column is worth something."""
    chance_weight: float = 5.0
    """And over the number of rows, which is what counts where no column bears on the label."""


TUNING = Tuning()


def label_effects(codes: Integers, labels: Integers, *, ordered: bool) -> Floats:
    """Score each value by how its rows' classes differ from the table's, shrunk by what chance would give.

    The score is the first axis of a correspondence analysis. For two classes, it is the standardised rate.
    """
    counts = np.bincount(codes)
    bins = _runs(counts) if ordered else np.where(counts < TUNING.fewest_rows, -1, np.arange(len(counts)))
    bins, labels = np.unique(bins, return_inverse=True)[1], (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
    shape = (bins.max() + 1, labels.max() + 1)
    table = np.bincount(bins[codes] * shape[1] + labels, minlength=shape[0] * shape[1]).reshape(shape)
    sizes = table.sum(axis=1)
    expected = np.outer(sizes, table.sum(axis=0)) / len(codes)
    axes, strengths, _ = np.linalg.svd((table - expected) / np.sqrt(expected), full_matrices=False)
    by_chance = (math.sqrt(shape[0] - 1) + math.sqrt(max(shape[1] - 2, 0))) ** 2
    if strengths[0] ** 2 <= max(by_chance, 1e-9):
        return np.zeros(len(counts))
    scores = (
        axes[:, 0]
        * (strengths[0] - by_chance / strengths[0])
        / np.sqrt(sizes)
        * (sizes >= TUNING.fewest_rows)
    )
    # An axis has no sign of its own, and rounding must not order equal scores.
    return np.round(scores * np.sign(scores[np.abs(scores).round(9).argmax()]), 9)[bins]


def _runs(counts: Integers) -> Integers:
    """Put neighbouring values in bins of enough rows."""
    ends = np.cumsum(counts)
    fewest = max(TUNING.fewest_rows, TUNING.rows_by_root * math.sqrt(ends[-1]))
    starts, before = np.zeros(len(counts), dtype=np.int64), 0
    while (last := np.searchsorted(ends, before + fewest)) < len(counts) and ends[-1] - ends[last] >= fewest:
        starts[last + 1], before = 1, ends[last]
    return np.cumsum(starts)


def plain_weights(variances: Floats, n_rows: int) -> Floats:
    """Return what each column's own loss of information counts for, beside the variances of the effects."""
    return (
        TUNING.own_weight * variances + TUNING.least_weight * variances.max() + TUNING.chance_weight / n_rows
    )
