"""Fitting one density to all the noisy counts of a column. This is post-processing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from veilfit.privacy.axes import Floats
from veilfit.synthesis.domain.histogram import Histogram
from veilfit.synthesis.estimates import matern, surprise

_SMOOTH, _ROUGH = (0.3, 1.2), (0.05, 0.25, 0.7, 2.0)
"""The standard deviations that are tried for the two parts of the log density."""
_SPIKE, _TREND, _REACH = 4.0, 6.0, 0.15
_STEPS = 4


@dataclass(frozen=True, eq=False)
class Measured:
    edges: Floats
    counts: Floats
    noise: float


def smoothed(histogram: Histogram, rounds: Sequence[Measured]) -> Histogram:
    """Estimate the occupied cells from every round, under a Gaussian process on the log density.

    How rough the density is, is chosen by the counts' likelihood, so heaps and codes are not smoothed away.
    """
    held = np.flatnonzero(histogram.counts)
    if len(held) < 4:
        return histogram
    low, high, single = histogram.edges[held], histogram.edges[held + 1], histogram.single[held]
    sums, seen, variances = [], [], []
    for own in rounds:
        cells, within = np.unique(np.searchsorted(own.edges, low, side="right") - 1, return_inverse=True)
        sums.append(np.eye(len(cells))[:, within])
        seen.append(own.counts[cells])
        variances.append(np.full(len(cells), own.noise**2 + 0.1))
    design, counts, noise = np.vstack(sums), np.concatenate(seen), np.diag(np.concatenate(variances))

    estimate = np.maximum(histogram.counts[held], 0.3 * np.sqrt(histogram.variances[held]))
    spans = np.maximum(high / 2 - low / 2, 1e-9 * (high[-1] / 2 - low[0] / 2))
    widths = np.sqrt(estimate * (spans / spans.max()))
    places = (widths.cumsum() - widths / 2) / widths.sum() - 0.5
    trend = np.column_stack([places**0, places, 2 * places**2])
    # A single value among wide cells was picked out for being a heap.
    spikes = single & ~(np.append(True, single[:-1]) & np.append(single[1:], True))
    kernels = [
        _TREND**2 * trend @ trend.T
        + a**2 * matern(places, _REACH)
        + np.diag(np.where(spikes, _SPIKE, b) ** 2)
        for a, b in product(_SMOOTH, _ROUGH)
    ]
    flat = np.log(
        np.where(
            spikes,
            estimate,
            spans / spans[~spikes].sum() * estimate[~spikes].sum() if not spikes.all() else 1,
        )
    )
    for _ in range(_STEPS):
        slope = design * estimate
        gaps = counts - design @ estimate + slope @ (np.log(estimate) - flat)
        kernel = min(kernels, key=lambda kernel: surprise(gaps, slope @ kernel @ slope.T + noise))
        logs = flat + kernel @ slope.T @ np.linalg.solve(slope @ kernel @ slope.T + noise, gaps)
        estimate = estimate * np.exp((logs - np.log(estimate)).clip(-1, 1))
    fitted = histogram.counts.copy()
    fitted[held] = estimate
    return replace(histogram, counts=fitted)
