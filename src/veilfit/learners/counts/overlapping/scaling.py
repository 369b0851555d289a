"""From a table's counts, of a population and with gaps, to counts of the rows at hand."""

import numpy as np

from veilfit.arrays import Floats
from veilfit.learners.population import Population, estimate_population


def counted_population(low: Floats, high: Floats, totals: Floats, noise: float, n_rows: Floats) -> Population:
    """Estimate each cell's people from its stated total, or else from its classes' counts and bounds."""
    low = low if noise else np.maximum(low, 0)
    is_finite = np.asarray((np.isfinite(low) & np.isfinite(high)).all(axis=1, keepdims=True))
    low, high, stated = np.where(is_finite, low, 0), np.where(is_finite, high, 0), ~np.isnan(totals)
    variances = np.where(is_finite[:, 0], ((high - low) ** 2 / 12 + noise).sum(axis=1), np.inf)
    totals = np.where(stated, totals, (low + high).sum(axis=1) / 2)
    return estimate_population(totals, np.where(stated, noise, variances), n_rows)


def scale_to_rows(
    low: Floats, high: Floats, noise: Floats, population: Population, n_rows: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return each count's bounds and variance, after using what its cell's size says of it.

    `noise` is the variance of the given counts, with a row for each cell.
    """
    n_classes, given = low.shape[1], low == high
    counts, n_hidden = np.where(given, low, 0.0), (~given).sum(axis=1, keepdims=True)
    sizes, size_variance = population.sizes[:, None], population.variances[:, None]
    is_exact = (noise == 0) & (size_variance == 0)
    sizes = np.where(is_exact, np.maximum(sizes, np.maximum(low, 0).sum(axis=1, keepdims=True)), sizes)
    rest = sizes - counts.sum(axis=1, keepdims=True)

    # Noise that made a cell's counts miss its size is taken out again. A lone hidden count is what is left.
    counts = np.where(given, counts + (n_hidden == 0) * rest / n_classes, rest)
    noise = noise * np.where(n_hidden == 0, 1 - 1 / n_classes, np.where(given, 1, n_classes - 1))
    rates = np.clip(counts / np.maximum(sizes, 1), 0, 1)
    noise = noise + size_variance * np.where(n_hidden == 0, rates - 1 / n_classes, rates - ~given) ** 2

    # Several hidden counts bound each other. Half a person on each side suits the normal approximation.
    least, most = np.where(given, 0, np.maximum(low, 0)), np.where(given, 0, np.minimum(high, rest))
    low = np.where(is_exact, np.maximum(least, rest - (most.sum(axis=1, keepdims=True) - most)), low)
    high = np.where(is_exact, np.minimum(most, rest - (least.sum(axis=1, keepdims=True) - least)), high)
    is_point = given | (n_hidden == 1) | (low >= high)
    counts = np.where(given | (n_hidden == 1), counts, high)
    low = np.where(is_point, counts, np.where(low > 0, low - 0.5, -np.inf))
    high = np.where(is_point, counts, np.where(high < sizes, high + 0.5, np.inf))

    is_counted = (sizes > 0) & (n_rows[:, None] > 0)
    scale = np.where(is_counted, n_rows[:, None] / np.maximum(sizes, 1e-9), 1.0)
    return (
        np.where(is_counted, low * scale, -np.inf),
        np.where(is_counted, high * scale, np.inf),
        noise * scale**2,
    )
