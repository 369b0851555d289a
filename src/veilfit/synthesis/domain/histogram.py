"""A histogram that starts from orders of magnitude, and is refined where noisy counts show rows.

All of it is post-processing. Cells cover every possible value, and those that seem empty have a count of 0.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilfit.privacy.axes import Floats
from veilfit.synthesis.estimates import combined, log_odds_of_rows

Flags = NDArray[np.bool_]
_SMALL_CODE = 16
"""Whole numbers up to this may be codes, so each gets a cell."""
_ROUND = np.outer(10.0 ** np.arange(9, -1, -1), [5, 1]).ravel()
_NEVER = 1e3
_CLEAR, _LEAST_CELL = 4.0, 4.0
"""In standard deviations of noise: a count that is surely not 0, and the smallest that a split aims at."""


@dataclass(frozen=True, eq=False)
class Histogram:
    edges: Floats
    """In steps, if there are any. A cell holds its lower edge, and not its upper one."""
    counts: Floats
    variances: Floats
    step: float = 0.0
    """Every value is a multiple of it. 0 for a continuous column."""
    zoomed: bool = False
    """Whether the last split left nearly all of a cell's rows in a small part of it."""

    @property
    def cuts(self) -> Floats:
        """The inner edges as values. With steps they lie between two, so rounding errors do no harm."""
        return (self.edges[1:-1] - 0.5) * self.step if self.step else self.edges[1:-1]

    @property
    def single(self) -> Flags:
        """Which cells hold one value."""
        return self.edges[1:] <= self.after(self.edges[:-1])

    @property
    def is_coarse(self) -> bool:
        """Whether one cell of many values holds most of the rows."""
        return bool((self.counts[~self.single] > np.maximum(0.45 * self.counts.sum(), 1)).any())

    @property
    def span(self) -> tuple[float, float]:
        """The outer edges of the cells that hold rows."""
        held = np.flatnonzero(self.counts)
        return self.edges[held[0]], self.edges[held[-1] + 1]

    def _holds(self, values: Floats) -> Flags:
        return (
            self.counts[(np.searchsorted(self.edges, values, side="right") - 1).clip(0, len(self.counts) - 1)]
            > 0
        )

    def _peaks(self, noise: float) -> Floats:
        """Return the roundest number of each cell that is far denser than the next, as at a top code."""
        peaks = (self.slopes().min(axis=0) < 0.5) & (self.counts > 6 * noise) & ~self.single & (self.step > 0)
        low, high = self.edges[:-1][peaks], self.edges[1:][peaks]
        multiples = np.ceil(low / _ROUND[:, None]) * _ROUND[:, None]
        return multiples[(multiples < high).argmax(axis=0), np.arange(len(low))]

    def after(self, values: Floats) -> Floats:
        return values + 1 if self.step else np.nextafter(values, np.inf)

    def in_steps(self, step: float) -> "Histogram":
        """Keep only the multiples of a step. A cell with none of them gives its rows to the next."""
        moved = np.ceil((self.edges / step).clip(-(2.0**52), 2.0**52) * (1 - 1e-14 * np.sign(self.edges)))
        moved[-1] = max(min(np.floor(self.edges[-1] / step * (1 + 1e-14)), 2.0**52), moved[0]) + 1
        edges, places = np.unique(moved.clip(max=moved[-1]), return_inverse=True)
        places = places[:-1].clip(max=len(edges) - 2)
        variances = np.full(len(edges) - 1, self.variances.max())
        return Histogram(
            edges, np.bincount(places, self.counts, len(edges) - 1).astype(float), variances, step
        )

    def finer_edges(self, noise: float, most_bins: int, points: Floats) -> Floats:
        """Split each cell as far as its rows stand clear of the noise, and give each of some values a cell."""
        held, total = self.counts > 0, self.counts.sum()
        beside = np.pad(held, 1)
        target = max(_LEAST_CELL * noise, self.counts[~self.single].sum() / most_bins, 1)
        # Empty cells are joined, but for those beside the rows, which may yet show a thin tail.
        near = held | beside[:-2] | beside[2:]
        start, stop = self.span
        with np.errstate(over="ignore"):
            tails = np.array([start - (stop - start) / 3, stop + (stop - start) / 3, 0])
        edges = [self.edges[[0, -1]], self.edges[:-1][near], self.edges[1:][near], tails[~self._holds(tails)]]
        points = np.append(np.rint(points / self.step) if self.step else points, self._peaks(noise))
        for place in np.flatnonzero(held & ~self.single):
            low, high, rows = *self.edges[place : place + 2], self.counts[place]
            parts = min(rows / target, 16)
            if not (beside[place] and beside[place + 2]):
                # The outermost cells decide how far released values stray.
                parts = max(parts, min(rows / (1.5 * noise), 4))
            if self.zoomed and rows > max(0.45 * total, 10 * noise):
                parts = min(8 * rows / noise, 512)
            if (
                self.step
                and max(abs(low), abs(high), (stop - start) / 4) <= _SMALL_CODE
                and rows > 0.7 * noise * (high - low)
            ):
                parts = high - low
            octaves = abs(np.log2(abs(high)) - np.log2(abs(low))) if min(abs(low), abs(high)) > 1e-305 else 0
            if np.sign(low) == np.sign(high) and octaves > 2:
                edges.append(np.geomspace(low, high, int(octaves) + 1)[1:-1])
            else:
                edges.append(np.linspace(low, high, max(int(parts + 0.25), 1) + 1)[1:-1])
        joined = np.concatenate([*edges, points, self.after(points)]).clip(self.edges[0], self.edges[-1])
        return np.unique(np.rint(joined) if self.step else joined)

    def updated(self, edges: Floats, noisy: Floats, noise: float) -> "Histogram":
        """Combine these counts with new ones on finer edges, and empty the cells that show no rows."""
        parents = np.searchsorted(self.edges, edges[:-1], side="right") - 1
        counts, variances, evidence, start_costs = np.zeros((4, len(noisy)))
        slopes, families = self.slopes(), _runs(parents)
        for own in families:
            parent, size = parents[own.start], own.stop - own.start
            rows, variance = combined(
                self.counts[parent], self.variances[parent], noisy[own].sum(), size * noise**2
            )
            start_costs[own] = 5 + np.log(size)
            if self.counts[parent] == 0:
                counts[own], variances[own] = noisy[own], noise**2
                start, stop = self.span
                is_near = edges[own.start + 1 : own.stop + 1] - edges[own] <= (stop - start) / 2 + 1
                is_near &= ((edges[own] >= 0) | (start < 0)) & (self.counts.sum() > 10 * noise)
                evidence[own] = np.where(
                    is_near, log_odds_of_rows(noisy[own], noise, 2 * noise) - 1.2, -_NEVER
                )
                continue
            if size == 1:
                counts[own], variances[own] = rows, variance
                evidence[own] = log_odds_of_rows(rows, np.sqrt(variance), 1.5 * noise)
                continue
            span = edges[own.start : own.stop + 1]
            guess = rows * np.diff(cumulative((span - span[0]) / (span[-1] - span[0]), *slopes[:, parent]))
            misses = noisy[own] - guess - (noisy[own] - guess).mean()
            spread = max((misses @ misses - (size - 1) * noise**2) / (size + 1), 0) + (0.4 * rows / size) ** 2
            gain = spread / (spread + noise**2)
            counts[own], variances[own] = guess + gain * misses, gain * noise**2 + variance / size**2
            thin, thick = (
                log_odds_of_rows(noisy[own], noise, own_size) for own_size in (noise, max(rows / 4, noise))
            )
            evidence[own] = np.logaddexp(thin, thick) - np.log(2)
        finer = Histogram(edges, counts, variances, self.step)
        held, zoomed = occupied(evidence, np.where(finer.single, 3, start_costs)), False
        for own in families:
            rows, kept = counts[own].sum(), counts[own].clip(0) * held[own]
            if len(kept) == 1 or self.counts[parents[own.start]] == 0:
                counts[own] = kept
                continue
            if kept.sum() < rows / 2 and rows > _CLEAR * np.sqrt(self.variances[parents[own.start]]):
                kept = counts[own].clip(0)
            counts[own] = kept * (max(rows, 0) / kept.sum() if kept.any() else 0)
            zoomed |= len(kept) > 3 and np.sort(kept)[-2:].sum() > 0.85 * kept.sum() > 0.4 * self.counts.sum()
        # Counts that are mostly noise would empty cells by chance.
        is_blind = self.counts.sum() < _CLEAR * noise and self.single[self.counts > 0].all()
        return replace(finer, zoomed=zoomed) if counts.any() and not is_blind else self

    def without_doubtful_codes(self) -> "Histogram":
        """If a few single values hold all the rows that can be told from noise, keep only those."""
        clear = self.counts > (_CLEAR - 1) * np.sqrt(self.variances)
        rest = (self.counts > 0) & ~clear
        codes = self.counts[clear & self.single].sum() > 0.85 * self.counts.sum()
        if codes and self.counts[rest].sum() < (_CLEAR - 0.5) * np.sqrt(self.variances[rest].sum()):
            return replace(self, counts=self.counts * clear)
        return self

    def slopes(self) -> Floats:
        """Return the density at each cell's two ends over its mean density, so that neighbours meet smoothly."""
        with np.errstate(all="ignore"):
            density = np.pad(np.log(self.counts) - np.log(np.diff(self.edges)), 1, mode="edge")
            ratios = np.array([density[1:-1] - density[:-2], density[1:-1] - density[2:]])
            return np.nan_to_num(2 / (1 + np.exp(ratios)), nan=1)


def cumulative(places: Any, first: Any, last: Any) -> Floats:
    """Return the share of a cell's rows below some places from 0 to 1, given its two `slopes`."""
    return places**2 * (3 - 2 * places) + places * (1 - places) * (first * (1 - places) - last * places)


def occupied(evidence: Floats, start_costs: Floats) -> Flags:
    """Return the likeliest cells to hold rows, given log odds for each and a cost for each run (Viterbi)."""
    outside, inside, steps = 0.0, -np.inf, []
    for odds, cost in zip(evidence.tolist(), start_costs.tolist(), strict=True):
        steps.append((inside > outside, inside > outside - cost))
        outside, inside = max(outside, inside), max(inside, outside - cost) + odds
    held, state = np.zeros(len(steps), dtype=bool), inside > outside
    for place in reversed(range(len(steps))):
        held[place], state = state, steps[place][state]
    return held


def _runs(values: NDArray[Any]) -> list[slice]:
    ends = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return [slice(start, stop) for start, stop in pairwise(ends)]
