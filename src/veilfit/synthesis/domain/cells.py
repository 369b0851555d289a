"""The cells into which a column is divided, and the values that stand for them in a release."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from veilfit.privacy.axes import Floats, Integers, Intervals, Levels, Pooled, Quantity
from veilfit.synthesis.domain.density import Density
from veilfit.synthesis.domain.scale import Scale
from veilfit.synthesis.domain.tuning import MOST_BINS, SEARCH
from veilfit.tables.schema import SECONDS_A_DAY, Column
from veilfit.tables.spelling import fold
from veilfit.tables.steps import Step
from veilfit.tables.types.numbers import EXACT

_DIGITS = 3
"""A value on no grid keeps so many digits within its piece of the density."""


@dataclass(frozen=True, eq=False)
class Domain:
    """What noisy answers say of one column. Cells with values come first, and then missing, if any rows are."""

    column: Column
    """As it is released."""
    quantity: Quantity
    """What is read of the private rows."""
    axis: Pooled
    shares: Floats
    noise: float
    """About the standard deviation of a cell's count."""
    density: Density
    """Over the indices of the step, or the categories' places."""
    starts: Integers
    """Each cell's first piece of the density, and last the number of pieces."""
    step: Step
    by_class: Floats | None = None
    """The share of each cell and class, if the classes were counted apart."""
    cuts_at: tuple[int, ...] = ()
    """The cells that are the first above a declared cut."""
    other: float = 0.0
    """The share of the rows whose category is released as "other"."""
    absent: float = 0.0
    column_step: Step | None = None
    """If the quantity is a difference: the share of the rows in which the column itself is missing, and its grid."""

    @classmethod
    def of_levels(cls, levels: Levels, counts: Floats, noise: float) -> "Domain":
        """`counts` are by the cells of `levels`. Those of 0 are left out of the model, and not of the column."""
        names, kept, shares = levels.names, np.flatnonzero(counts > 0), counts / counts.sum()
        if len(names) in kept:
            taken = set(map(fold, names))
            spellings = ("other" + " values" * count for count in range(len(names) + 1))
            names += (next(name for name in spellings if name not in taken),)
        lookup = np.full(len(counts), counts[kept].argmax())
        lookup[kept] = np.arange(len(kept))
        density = Density.of(np.arange(len(counts), dtype=float), counts[:-1])
        column, starts = replace(levels.column, categories=names), np.arange(len(density.counts) + 1)
        quantity, axis = Quantity(levels.column), Pooled(levels, lookup)
        return cls(column, quantity, axis, shares[kept], noise, density, starts, Step(1), other=shares[-2])

    @classmethod
    def of_densities(cls, scale: Scale, classes: list[Density], gaps: Floats, noise: float) -> "Domain":
        """Divide the sum of each class's density into bins. A row outside them is counted in the nearest."""
        density, step = Density.summed(classes), scale.step
        starts = bins(density, scale, noise, *SEARCH.final_bins)
        low, high = density.low[starts[1:-1]], density.high[starts[1:-1] - 1]
        # Across a gap, bins meet at a declared cut, or else halfway.
        edges = step.rounded(low / 2 + high / 2)
        for cut in scale.cuts:
            edges[(high <= cut) & (cut <= low)] = cut
        table = np.column_stack([np.diff([0, *own.below(edges), own.total]) for own in classes])
        table = np.vstack([table, gaps][: 1 + gaps.any()]) if density.total else np.ones((1, 1))
        shares = table.sum(axis=1) / table.sum()
        lookup = np.append(np.arange(len(edges) + 1), len(table) - 1 if gaps.any() else shares.argmax())
        axis = Pooled(Intervals(scale.quantity, step.cuts(edges)), lookup)
        cuts_at = tuple((np.flatnonzero(np.isin(edges, scale.cuts)) + 1).tolist())
        by_class, column = table / table.sum() if table.shape[1] > 1 else None, _released(scale, density)
        return cls(column, scale.quantity, axis, shares, noise, density, starts, step, by_class, cuts_at)

    @property
    def n_values(self) -> int:
        """The number of cells that are not missing."""
        return len(self.starts) - 1

    @property
    def n_ordered(self) -> int:
        """How many of the first cells stand in a meaningful order."""
        return self.n_values if self.column.ordered or not self.column.is_category else 0

    @property
    def low(self) -> Floats:
        """Each cell's least index of the step, or its category's place. NaN is missing."""
        return np.append(self.density.low[self.starts[:-1]], np.nan)[: len(self.shares)]

    @property
    def high(self) -> Floats:
        return np.append(self.density.high[self.starts[1:] - 1], np.nan)[: len(self.shares)]

    @property
    def is_constant(self) -> bool:
        """Whether at most one value can be drawn, beside missing."""
        return not self.n_values or bool(self.density.high[-1] <= self.step.after(self.density.low[0]))

    @property
    def mean_error(self) -> float:
        """About the relative error that the noise in a long tail gives the mean. 0 if the tail is short."""
        ratio = self.density.tail_ratio(self.noise) if self.n_values and not self.column.is_category else 0
        return ratio * self.noise / self.density.total if ratio > SEARCH.long_tail else 0.0

    def quantiles(self, levels: Floats) -> Floats:
        """Return the values below which these shares of the values lie."""
        if not self.n_values:
            return np.full(np.shape(levels), np.nan)
        return self._values(np.asarray(levels) * self.density.total)

    def draw(self, cells: NDArray[np.integer], uniforms: Floats) -> Floats:
        """Turn uniform draws into a value of the quantity from each of some cells."""
        if self.column.is_category or not self.n_values:
            return self.low[cells]
        ranks, held = self.density.ranks[self.starts], np.minimum(cells, self.n_values - 1)
        values = self._values(ranks[held] + uniforms * np.diff(ranks)[held])
        return np.where(cells == held, values, np.nan)

    def _values(self, ranks: Floats) -> Floats:
        pieces, places = np.searchsorted(self.density.ranks[1:-1], ranks), self.density.at(ranks)
        low, high = self.density.low[pieces], self.density.high[pieces]
        if self.step.size:
            return self.step.values(np.floor(places).clip(low, high - 1))
        # Further digits would suggest a precision that is not there.
        digits = _DIGITS - np.ceil(np.log10(self.density.high - self.density.low)).astype(int)
        for count in np.unique(digits[np.abs(digits) <= np.finfo(float).precision]):
            places = np.where(digits[pieces] == count, places.round(count), places)
        return places.clip(low, np.nextafter(high, -np.inf))


def _released(scale: Scale, density: Density) -> Column:
    """Make an undeclared column whole, or of dates, if its steps are."""
    column, step = replace(scale.quantity.column, sparse=False), scale.step
    unit = {"number": 1, "datetime": SECONDS_A_DAY}.get(column.kind)
    is_exact = np.abs(step.values(np.append(density.low, density.high))).max(initial=0) < EXACT
    if scale.known.kind is None and unit and step.size and (step.day or step.size % unit == 0) and is_exact:
        return replace(column, kind="integer" if column.kind == "number" else "date")
    return column


def bins(density: Density, scale: Scale, noise: float, least: float, fineness: float) -> Integers:
    """Return the pieces at which bins start. Their number grows with the root of the signal-to-noise ratio.

    Bins are narrow where rows are many, and long tails get their own as far as their rows stand clear of the noise.
    """
    counts, low, least = density.counts, density.low, least * noise
    if scale.is_listed or not len(counts):
        return np.arange(len(counts) + 1)
    wanted = min(fineness * np.sqrt(density.total / noise), MOST_BINS)
    # A heap takes one bin, however many rows it has, and leaves the others to the rest.
    spread = np.minimum(counts, density.total / wanted).sum()
    breadth = np.sqrt(counts) * np.sqrt(density.high - low)
    needs = wanted * np.maximum(counts / spread, breadth / breadth.sum()).clip(1 / len(counts))
    load = np.append(0, np.minimum(needs, counts / least).cumsum())
    is_gap = np.append(False, low[1:] > density.high[:-1])
    appeal = is_gap + SEARCH.round_appeal * (low % SEARCH.round_edge == 0)

    def halved(start: int, stop: int) -> list[int]:
        """Split some pieces at the middle of their load, which is the number of bins that they need."""
        inner = np.arange(start + 1, stop)
        ranks = density.ranks[inner]
        inner = inner[np.minimum(ranks - density.ranks[start], density.ranks[stop] - ranks) > least / 2]
        whole = load[stop] - load[start]
        if (parts := round(whole) + is_gap[inner].sum()) < 2 or not len(inner):
            return [start]
        middle = load[start] + whole * (parts // 2) / parts
        cut = inner[np.argmin(np.abs(load[inner] - middle) - appeal[inner])]
        return halved(start, cut) + halved(cut, stop)

    fixed = np.unique([0, *np.searchsorted(low, scale.cuts), len(counts)])
    return np.array([*(start for ends in pairwise(fixed) for start in halved(*ends)), len(counts)])
