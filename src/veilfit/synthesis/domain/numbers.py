"""Finding the bins of numbers, dates and times, with or without declared bounds.

The rows are counted by order of magnitude, and by the grid that their values lie on. Then one step repeats: fit
a density to all the counts so far, and count the rows in that density's bins.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Floats, Grid, Intervals, Levels, Marginal, Precision, Quantity
from veilfit.privacy.mechanisms import deviation
from veilfit.privacy.queries import Counts
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis.domain.categories import listed_counts
from veilfit.synthesis.domain.cells import Domain, bins
from veilfit.synthesis.domain.density import Density, Measured, fit_density
from veilfit.synthesis.domain.scale import Scale, step_likelihoods, subdivided
from veilfit.synthesis.domain.tuning import MOST_BINS, PRIOR, SEARCH
from veilfit.synthesis.estimates import combined

_MOST_ROUNDS, _NOTHING = 6, Density(*np.empty((3, 0)))
_ROUNDING, _SIZE_ERROR, _MARGIN = 0.04, 0.01, 0.3
"""The least variance of a count; the relative error in the classes' sizes; and the part of a column's range that
is counted on each side of it."""
_LONG_VALUES = 2_000_000
"""In a larger table only short numbers can be found frequent, since each distinct one takes memory."""


@dataclass(eq=False)
class NumberSearch:
    """One column's search so far."""

    scale: Scale
    rho: float
    """What is left of its part of the budget."""
    sizes: Floats
    """The rows of each class if they are counted apart, or else of all."""
    rounds: list[tuple[Floats, Noisy]] = field(default_factory=list)
    """The cuts of each count, and its answer by cell and class."""
    points: Floats = field(default_factory=lambda: np.empty(0))
    density: Density = _NOTHING

    def spend(self, rho: float) -> float:
        self.rho -= rho
        return rho

    def gaps(self) -> tuple[Floats, float]:
        """Return each class's missing values, and the noise of all the rounds together in a sum over classes."""
        gaps, variance = self.sizes * 0, np.inf
        for _, noisy in self.rounds:
            gaps, variance = combined(gaps, variance, noisy.values[-1], noisy.deviation**2)
        noise = float(np.sqrt(variance * len(gaps)))
        is_clear = gaps.sum() > SEARCH.clear * noise + 1 / 2
        return is_clear * gaps.clip(0, self.sizes), noise

    def seen(self, classes: slice = slice(None), first: int = 0) -> Measured:
        """Restate the counts of some classes on the step's indices, with those of the same interval joined."""
        (gaps, noise), sizes, parts = self.gaps(), self.sizes[classes], []
        for cuts, noisy in self.rounds[first:]:
            edges = self.scale.within(self.scale.step.indices(np.array([-np.inf, *cuts, np.inf])))
            counts = noisy.values[:-1, classes].sum(axis=1)
            precision = 1 / (len(sizes) * noisy.deviation**2 + _ROUNDING)
            parts.append(np.broadcast_arrays(edges[:-1], edges[1:], precision, precision * counts))
        low, high, *sums = (joined := np.hstack(parts))[:, joined[0] < joined[1]]
        ends, places = np.unique(low + 1j * high, return_inverse=True)
        precisions, weighted = (np.bincount(places, own) for own in sums)
        total, variance = (sizes - gaps[classes]).sum(), noise**2 + (_SIZE_ERROR * sizes.sum()) ** 2
        intervals = ends.real, ends.imag, weighted / precisions, 1 / precisions
        return Measured(*map(np.append, intervals, (*self.scale.ends, total, variance)))

    def fit(self, seen: Measured, *, final: bool, whole: Density | None = None) -> Density:
        """Estimate the column's density, or one class's given that of the `whole`. Noise may hide it."""
        scale, (gaps, noise), total = self.scale, self.gaps(), max(seen.counts[-1], 1)
        is_known = whole or (scale.is_bounded and not gaps.any())
        if not is_known and final and (seen.counts < SEARCH.certain * np.sqrt(seen.variances)).all():
            return _NOTHING
        if not scale.is_listed:
            density = fit_density(seen, scale, whole or self.density, final=final)
            density = self._on_points(density, noise) if final else density
            # Where most values are missing, their own counts tell their number best.
            factor = total / density.total if total > gaps.sum() else 1
            return replace(density, counts=factor * density.counts)
        singles, counts = np.flatnonzero((seen.high - seen.low)[:-1] == 1), np.zeros(len(scale.marks) - 1)
        counts[np.searchsorted(scale.marks, seen.low[singles])] = seen.counts[singles]
        guess = whole.counts / whole.total if whole else 1 / len(counts)
        return Density(scale.marks[:-1], scale.marks[1:], listed_counts(counts, noise, total, guess))

    def _on_points(self, density: Density, noise: float) -> Density:
        """Take a few frequent values on no grid, such as thirds, for the only ones, unless others clearly show."""
        held = np.isin(density.low, self.points) & (density.high <= self.scale.step.after(density.low))
        if self.scale.step.size or held.sum() < 2 or density.counts[~held].sum() > SEARCH.clear * noise:
            return density
        return Density(density.low[held], density.high[held], density.counts[held])

    def next_round(self, turn: int) -> tuple[Floats, float]:
        """Choose the edges and the cost of the next count. It is the last, unless the rows' shape is hidden."""
        scale, last, density = self.scale, self.seen(first=-1), self.density
        wide = np.where(last.high > scale.step.after(last.low), last.counts, 0)[:-1]
        top = wide.argmax(0, keepdims=True)
        least = max(SEARCH.crowded * last.counts[-1], SEARCH.certain * np.sqrt(last.variances[0]))
        is_crowded = 0 < turn < _MOST_ROUNDS - 1 and wide.max() > least
        rho = self.spend(SEARCH.bins.cost(self.sizes.sum(), self.rho) if is_crowded or not turn else self.rho)
        starts = bins(density, scale, noise := deviation(rho), *SEARCH.counted_bins)
        low, high, marks = density.low[starts[:-1]], density.high[starts[1:] - 1], scale.marks
        # The marks stay outside the bins, where rows may yet show, and in the tails, where the column may end.
        beyond = 1 / 2 - np.abs(density.below(marks) / density.total - 1 / 2)
        is_kept = np.searchsorted(low, marks) == np.searchsorted(high, marks)
        is_kept |= (beyond > PRIOR.negligible) & (beyond < PRIOR.bulk)
        margins = np.array([low[0], high[-1]]) + (high[-1] - low[0]) * np.array([-_MARGIN, _MARGIN])
        edges = [scale.ends, low, high, marks[is_kept], margins, self.points, scale.step.after(self.points)]
        if is_crowded:
            parts = 2 * int(min(wide.max() / noise + 1, MOST_BINS))
            edges += [last.low[top], last.high[top], subdivided(last.low[top], last.high[top], parts)]
        return np.unique(scale.within(np.concatenate(edges))), rho

    def domain(self) -> Domain:
        whole, (gaps, noise) = self.fit(self.seen(), final=True), self.gaps()
        if len(self.sizes) == 1 or not whole.total:
            return Domain.of_densities(self.scale, [whole], gaps.sum(keepdims=True), noise)
        classes = [self.seen(slice(place, place + 1)) for place in range(len(self.sizes))]
        densities = [self.fit(seen, final=True, whole=whole) for seen in classes]
        return Domain.of_densities(self.scale, densities, gaps, noise)


def number_domains(
    table: PrivateTable, searches: Sequence[NumberSearch], classes: Levels | None, delta: float
) -> list[Domain]:
    """Find each quantity's cells and their shares, at its cost."""

    def count(purpose: str, plans: dict[NumberSearch, tuple[Floats, float]]) -> list[NumberSearch]:
        axes = [Intervals(s.scale.quantity, s.scale.step.cuts(own[1:-1])) for s, (own, _) in plans.items()]
        grid, queries = Grid(tuple(axes), classes), []
        for place, (search, axis) in enumerate(zip(plans, axes, strict=True)):
            lookups = np.arange(axis.size), np.arange(grid.n_classes) % len(search.sizes)
            queries.append(Counts(purpose, grid, Marginal((place, len(axes)), lookups)))
        answers = table.ask_all(queries, [rho for _, rho in plans.values()])
        for search, axis, noisy in zip(plans, axes, answers, strict=True):
            search.rounds.append((axis.cuts, noisy))
        return [search for search in plans if search.rho > 0]

    costs = {s: s.rho if s.scale.is_listed else SEARCH.first.cost(s.sizes.sum(), s.rho) for s in searches}
    active = count("magnitudes", {s: (s.scale.marks, s.spend(rho)) for s, rho in costs.items()})
    later = _find_steps(table, active, classes)
    _find_points(table, active, delta)
    for search in active:
        search.density = search.fit(search.seen(), final=False)
    # A long tail holds much of a column's sum in few rows, so it takes budget from the other columns.
    tails = np.array([search.density.tail_ratio(search.gaps()[1]) for search in active]) / SEARCH.long_tail
    needs, spare = tails.clip(1, SEARCH.most_for_tail), np.array([search.rho for search in active])
    for search, rho in zip(active, spare * needs * spare.sum() / (spare @ needs or 1), strict=True):
        search.rho = rho
    for turn in range(_MOST_ROUNDS):
        for search in (active := count("bins", {search: search.next_round(turn) for search in active})):
            search.density = search.fit(search.seen(), final=False)
    return [replace(search.domain(), **later.get(search, {})) for search in searches]


def _find_steps(
    table: PrivateTable, searches: Sequence[NumberSearch], classes: Levels | None
) -> dict[NumberSearch, dict[str, Any]]:
    """Give each quantity the coarsest grid that holds nearly all its values.

    Returns the grid and the gaps of each column that is modelled as a difference, which are counted too.
    """
    asked, later = [], {}
    for search in searches:
        seen, scale, n_rows = search.seen(), search.scale, search.sizes.sum()
        zeros = seen.counts[(seen.low == 0) & (seen.high == scale.zero[1])].clip(0).sum()
        rho = SEARCH.steps.cost(n_values := max(seen.counts[-1] - zeros, search.gaps()[1]), search.rho)
        if len(steps := scale.steps(deviation(rho) / n_values)) > 1:
            # An interval that seems to hold rows speaks against each step that has no value in it.
            ends = scale.step.values(np.array([seen.low, seen.high])[:, :-1])
            held = np.logaddexp(seen.evidence(scale), 0)
            steps = {step: odds + held @ np.equal(*step.indices(ends)) for step, odds in steps.items()}
            asked.append((search, scale.quantity, steps, n_values, search.spend(rho)))
        if scale.quantity.bases:
            alone, rho = Quantity(scale.quantity.column), search.spend(SEARCH.aside * search.rho)
            steps = replace(scale, quantity=alone).steps(deviation(rho) / n_rows)
            asked.append((search, alone, steps, n_rows, rho))
    grid = Grid(tuple(Precision(quantity, tuple(steps)) for _, quantity, steps, _, _ in asked), classes)
    answers = table.histograms("steps", grid, [rho for *_, rho in asked])
    for (search, quantity, steps, n_values, _), noisy in zip(asked, answers, strict=True):
        gaps = noisy.values[-1] * (noisy.values[-1] > SEARCH.clear * noisy.deviation)
        if is_later := quantity is not search.scale.quantity:
            n_values = max(n_values - gaps - noisy.values[-2], noisy.deviation)
        step = [*steps][np.argmax(step_likelihoods(tuple(steps), noisy, n_values) - [*steps.values()])]
        if is_later:
            later[search] = {"column_step": step, "absent": gaps / search.sizes.sum()}
        else:
            search.scale = replace(search.scale, step=step)
    return later


def _find_points(table: PrivateTable, searches: Sequence[NumberSearch], delta: float) -> None:
    """Find the values that many rows share, such as codes, if the table is large enough."""
    least = -special.ndtri(delta / max(len(searches), 1)) / SEARCH.visible
    if asked := [s for s in searches if least * deviation(SEARCH.aside * s.rho) < s.sizes.sum()]:
        quantities, costs = [s.scale.quantity for s in asked], [s.spend(SEARCH.aside * s.rho) for s in asked]
        short = sum(search.sizes.sum() for search in asked) > _LONG_VALUES
        found = table.frequent("frequent numbers", quantities, costs, delta, short=short)
        for search, counts in zip(asked, found, strict=True):
            values = [value for value, _ in Counter(counts).most_common(MOST_BINS)]
            search.points = search.scale.step.nearest(np.array(values))
