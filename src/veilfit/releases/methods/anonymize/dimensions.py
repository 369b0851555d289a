"""The three kinds of quasi-identifier: where each can be cut, and what a few rows less would narrow.

Every method works on all the cells of a `Histogram` at once. A column's plain loss of information runs from 0,
where cells give its values exactly, to 1, where they say nothing. A cut's gain is the weighted plain loss that it
removes, and the variance of the values' effects on the label that it explains.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import entr

from veilfit.releases.methods.anonymize.cell_text import is_set
from veilfit.releases.methods.anonymize.effects import label_effects, plain_weights
from veilfit.releases.methods.anonymize.histogram import Floats, Histogram, Integers, Mask
from veilfit.releases.methods.anonymize.tree import Tree
from veilfit.tables.schema import Column

REST = -1
"""The part that takes whatever the other parts of a cut do not."""
_BEFORE_ALL = 1e30
"""The worth of a cut at a declared threshold."""
_MISSING_LOSS = 0.5
"""What a range loses by also holding missing values."""


def points(column: Column, frame: pd.DataFrame) -> Floats:
    """Put a column's values on a line, with a missing category first and a missing number last."""
    numbers = column.numbers(frame)
    return np.where(np.isnan(numbers), -1.0 if is_set(column.kind) else np.inf, numbers)


@dataclass(frozen=True, eq=False)
class Cut:
    """A way to divide each cell."""

    worth: Floats
    """For each cell, the loss that the cut removes for each bit that it spends. 0 if there is no such cut."""
    parts: Integers
    """For each entry, `REST` or an entry that stands for its part."""


class Dimension(ABC):
    """One quasi-identifier."""

    def __init__(self, row_points: Floats) -> None:
        codes, self.points = pd.factorize(row_points, sort=True)
        self.codes = codes.astype(np.int32)
        """Each row's place in `points`."""
        self.shares = np.bincount(codes) / len(codes)
        self.effects, self.weight = np.zeros(len(self.points)), 1.0
        """Each value's effect on the label, and the weight of the plain loss. `weigh` sets them."""

    @abstractmethod
    def cuts(self, found: Histogram, people: Floats, k: float) -> tuple[Cut, Cut]:
        """Return the best cut that leaves `k` of the entries' `people` in each part, and one to fall back on."""

    @abstractmethod
    def intervals(self, found: Histogram, people: Floats, k: float) -> tuple[Floats, Floats]:
        """Return where the points that follow each entry through a cut start and stop."""

    @abstractmethod
    def outliers(self, found: Histogram, k: int) -> tuple[Mask, Floats]:
        """Return the entries that widen their cell and are too few for their own, and the loss that they cause."""


def weigh(dimensions: Sequence[Dimension], labels: Integers) -> None:
    """Make the columns and values that bear on the label count for more."""
    for each in dimensions:
        each.effects = label_effects(each.codes, labels, ordered=not isinstance(each, Unordered))
    variances = np.array([each.effects**2 @ each.shares for each in dimensions])
    for each, weight in zip(dimensions, plain_weights(variances, len(labels)).tolist(), strict=True):
        each.weight = weight


def _deviations(found: Histogram, values: Floats) -> Floats:
    """Sum the deviations of each entry's rows from their cell's mean, given a number for each code."""
    sums = found.counts * values[found.codes]
    return sums - found.counts * (found.total(sums) / found.sizes)[found.owner]


def _two_way(found: Histogram, gain: Floats, first_part: Mask, possible: Mask) -> Cut:
    share = found.total(found.counts * first_part) / found.sizes
    bits = np.where(possible, entr(share) + entr(1 - share), 1)
    # Even a cut that removes next to no loss is better than none.
    worth = np.where(possible, np.maximum(gain / found.sizes / bits, 1e-30), 0)
    return Cut(worth, np.where(first_part, found.first[found.owner], REST))


def _leaves_k(found: Histogram, people: Floats, k: float) -> Mask:
    """Tell whether a cut after each entry leaves `k` people on both sides."""
    before = found.running(people)
    return (before >= k) & (before[found.last][found.owner] - before >= k)


class Ordered(Dimension):
    """Numbers, dates and ordered categories, which are cut at a threshold. The loss is their variance."""

    def __init__(self, row_points: Floats, thresholds: Sequence[float] = ()) -> None:
        """No cell should hold values on both sides of one of `thresholds`, so those are cut at first."""
        super().__init__(row_points)
        present = np.isfinite(self.points)
        self._thresholds = np.array([-np.inf, *thresholds])
        self._bands = np.where(present, np.searchsorted(self._thresholds, self.points, "right") - 1, -1)
        """How many thresholds each value is at or above, or -1 for a missing one."""
        halves = self.points[present] / 2
        self._spans = np.zeros(len(self.points))
        """Each value's place between the least and the greatest."""
        if len(halves) > 1:
            self._spans[present] = (halves - halves[0]) / (halves[-1] - halves[0])
        self._spans[~present] = 1 + _MISSING_LOSS
        # Ranks alone would ignore a long tail, and values alone would see nothing else.
        ranks = np.cumsum(self.shares) - self.shares / 2
        self._positions = self._standardised(
            self._standardised(ranks) + self._standardised(np.minimum(self._spans, 1))
        )

    def _standardised(self, values: Floats) -> Floats:
        centred = values - values @ self.shares
        return centred / (np.sqrt(centred**2 @ self.shares) or 1)

    def cuts(self, found: Histogram, people: Floats, k: float) -> tuple[Cut, Cut]:
        plain, effect = (
            found.running(_deviations(found, values)) for values in (self._positions, self.effects)
        )
        below, sizes = found.running(found.counts), found.sizes[found.owner]
        balance = below * (sizes - below)
        gain = (self.weight * plain**2 + effect**2) * sizes / np.maximum(balance, 1)
        possible, entries = _leaves_k(found, people, k), np.arange(len(below))
        best, even = (
            _two_way(found, gain[last], entries <= last[found.owner], possible[last])
            for last in (found.argmax(np.where(possible, merit, -1)) for merit in (gain, balance))
        )
        if not (declared := self.crossings(found) & possible).any():
            return best, even
        last = found.argmax(np.where(declared, balance, -1))
        parts = np.where(entries <= last[found.owner], found.first[found.owner], REST)
        worth = np.where(declared[last], _BEFORE_ALL, best.worth)
        return Cut(worth, np.where(declared[last][found.owner], parts, best.parts)), even

    def crossings(self, found: Histogram) -> Mask:
        """Tell the entries that have a threshold between them and the next of their cell."""
        bands = self._bands[found.codes]
        crosses = (np.roll(bands, -1) > bands) & (bands >= 0)
        crosses[found.last] = False
        return crosses

    def intervals(self, found: Histogram, people: Floats, k: float) -> tuple[Floats, Floats]:
        own = self.points[found.codes]
        before = np.roll(own, 1)
        middle = before / 2 + own / 2
        start = np.where(middle > before, middle, own)
        start = np.where(np.roll(self.crossings(found), 1), self._thresholds[self._bands[found.codes]], start)
        stop = np.roll(start, -1)
        start[found.first], stop[found.last] = -np.inf, np.inf
        return start, stop

    def outliers(self, found: Histogram, k: int) -> tuple[Mask, Floats]:
        spans = self._spans[found.codes]
        gap = np.where(np.roll(spans, -1) > 1, _MISSING_LOSS, np.roll(spans, -1) - spans)
        below = found.running(found.counts)
        above = found.sizes[found.owner] - below
        fewer = np.minimum(below, above)
        gap[(fewer == 0) | (fewer >= k)] = 0
        last = found.argmax(gap / np.maximum(fewer, 1))
        is_below = np.arange(len(spans)) <= last[found.owner]
        return is_below == (below < above)[last][found.owner], gap[last]


class Unordered(Dimension):
    """Categories, which are cut into two sets. The loss is their Gini impurity."""

    def cuts(self, found: Histogram, people: Floats, k: float) -> tuple[Cut, Cut]:
        # For a variance, the best of all sets is a run of the categories in order of their effects (Fisher, 1958).
        ranks = np.argsort(np.lexsort((-self.shares, self.effects)))
        order = np.argsort(found.owner * len(ranks) + ranks[found.codes])
        counts, places = found.counts[order].astype(np.float64), np.empty_like(order)
        places[order] = np.arange(len(order))
        below, sizes = found.running(counts), found.sizes[found.owner]
        balance, squares = below * (sizes - below), found.running(counts**2)
        all_squares = squares[found.last][found.owner]
        plain = squares / below + (all_squares - squares) / np.maximum(sizes - below, 1) - all_squares / sizes
        effect = found.running(_deviations(found, self.effects)[order]) ** 2 * sizes / np.maximum(balance, 1)
        gain = effect + self.weight * plain / ((1 - self.shares @ self.shares) or 1)
        possible = _leaves_k(found, people[order], k)
        # Impurity would take off one category at a time, in as many rounds as there are categories.
        merits = (effect + self.weight * balance / sizes, balance)
        best, even = (
            _two_way(found, gain[last], places <= last[found.owner], possible[last])
            for last in (found.argmax(np.where(possible, merit, -1)) for merit in merits)
        )
        return best, even

    def intervals(self, found: Histogram, people: Floats, k: float) -> tuple[Floats, Floats]:
        return self.points[found.codes], self.points[found.codes] + 1

    def outliers(self, found: Histogram, k: int) -> tuple[Mask, Floats]:
        rare = found.counts < k
        rare[found.argmax(found.counts)] = False
        return rare, found.total(rare.astype(np.int64)) / (found.last - found.first + 1)


class Nested(Dimension):
    """Nodes of a hierarchy. A cut gives each large child of a cell's node its own part; the rest keep the node.

    A node's loss is its share of the column's values, squared for ranges to match their variance.
    """

    def __init__(self, nodes: Integers, tree: Tree) -> None:
        super().__init__(nodes.astype(np.float64))
        self.tree, self._nodes = tree, self.points.astype(np.int64)
        held = np.searchsorted(self._nodes, tree.stops) - np.searchsorted(self._nodes, np.arange(len(tree)))
        self._loss = (np.maximum(held - 1, 0) / max(held[0] - 1, 1)) ** (
            1 if np.isnan(tree.ranges).all() else 2
        )

    def cell_nodes(self, found: Histogram) -> Integers:
        """Return the lowest node that holds all of each cell."""
        return self.tree.common_ancestor(*self._nodes[found.codes[[found.first, found.last]]])

    def _children(
        self, found: Histogram, people: Floats, k: float
    ) -> tuple[Integers, Integers, Integers, Floats]:
        """For each entry: the first and the stop of its child's nodes, the child's first entry, and its gain.

        The children are those of the lowest node that holds all but fewer than `k` people at each end. Otherwise a
        few strays would keep a whole branch from being cut. A stray is a child by itself, with no gain.
        """
        before = found.running(people)
        from_here = before[found.last][found.owner] - before + people
        ends = [found.argmax(before >= k), found.first + np.maximum(found.total(1 * (from_here >= k)) - 1, 0)]
        parent = self.tree.common_ancestor(*self._nodes[found.codes[ends]])[found.owner]
        own = self._nodes[found.codes]
        inside = (parent <= own) & (own < self.tree.stops[parent])
        child = np.where(inside, self.tree.ancestors[own, self.tree.depths[parent] + 1], own)
        stop = np.where(inside & (child != parent), self.tree.stops[child], child + 1)
        starts = (np.diff(child, prepend=-1) != 0) | (np.diff(found.owner, prepend=-1) != 0)
        gain = inside * (self._loss[self.cell_nodes(found)][found.owner] - self._loss[child])
        return child, stop, np.flatnonzero(starts)[np.cumsum(starts) - 1], gain

    def cuts(self, found: Histogram, people: Floats, k: float) -> tuple[Cut, Cut]:
        _, _, leader, gain = self._children(found, people, k)
        held, rows = (np.bincount(leader, values)[leader] for values in (people, found.counts))
        large = (held >= k) & (gain > 0)
        # If too few would keep the node, the smallest large child stays with them.
        left = found.total(people * ~large)
        smallest = leader[found.argmax(np.where(large, -held, -np.inf))]
        every = large & ~(((left > 0) & (left < k))[found.owner] & (leader == smallest[found.owner]))
        largest = leader[found.argmax(np.where(every, held, -1))]

        deviations = _deviations(found, self.effects)
        own_mean = np.bincount(leader, deviations)[leader] / rows

        def cut(apart: Mask) -> Cut:
            rest = np.maximum(found.total(found.counts * ~apart), 1)
            share = np.where(apart, rows, rest[found.owner]) / found.sizes[found.owner]
            mean = np.where(apart, own_mean, (found.total(deviations * ~apart) / rest)[found.owner])
            bits = -found.total(found.counts * np.log(share))
            removed = found.total(found.counts * (self.weight * gain * apart + mean**2))
            return Cut(removed / np.where(bits > 0, bits, np.inf), np.where(apart, leader, REST))

        return cut(every), cut(every & (leader == largest[found.owner]))

    def intervals(self, found: Histogram, people: Floats, k: float) -> tuple[Floats, Floats]:
        start, stop, _, _ = self._children(found, people, k)
        return start.astype(np.float64), stop.astype(np.float64)

    def outliers(self, found: Histogram, k: int) -> tuple[Mask, Floats]:
        _, _, leader, gain = self._children(found, found.counts.astype(np.float64), 0)
        rows = np.bincount(leader, found.counts)[leader]
        largest = found.argmax(np.where(gain > 0, rows, 0))
        return (rows < k) & (leader != leader[largest][found.owner]), gain[largest]
