"""From a table's counts or shares, of a population and with gaps, to counts of the rows at hand."""

from typing import NamedTuple

import numpy as np

from veilfit.arrays import Floats
from veilfit.counts.table import CountTable, Table
from veilfit.learners.population import Population, estimate_population


class RowCounts(NamedTuple):
    """The bounds of each cell's count of each class among its rows, and their variance."""

    low: Floats
    high: Floats
    variances: Floats


def without_clipping(table: Table, noise: float) -> Table:
    """Undo the raising of negative noisy counts to zero, which would inflate every total.

    It shows in a table with no negative count, unless all are multiples of a base to which they were rounded.
    The mean of the noise's negative half then takes each zero's place.
    """
    if noise < 1 or (table.high < 0).any() or table.whole or table.rounding_base > 1:
        return table
    return table.with_value(table.is_given & (table.low == 0), -np.sqrt(2 * noise / np.pi))


def counted_population(table: CountTable, noise: float) -> Population:
    """Estimate each cell's people from its stated total, or else from its classes' counts and bounds."""
    n_rows = table.n_rows
    least, most = np.fmax(table.least, table.totals), np.fmin(table.high.sum(axis=1), table.totals)
    if not noise and ((least <= n_rows) & (n_rows <= most))[n_rows > 0].all():
        # The rows are everyone. The middles of the bounds would only blur that, as "<5" is more often 0 than 4.
        return estimate_population(n_rows, np.zeros(len(n_rows)), n_rows)
    low, high = table.low if noise else np.maximum(table.low, 0), table.high
    is_finite = np.asarray((np.isfinite(low) & np.isfinite(high)).all(axis=1, keepdims=True))
    low, high, stated = np.where(is_finite, low, 0), np.where(is_finite, high, 0), ~np.isnan(table.totals)
    variances = np.where(is_finite[:, 0], ((high - low) ** 2 / 12 + noise).sum(axis=1), np.inf)
    totals = np.where(stated, table.totals, (low + high).sum(axis=1) / 2)
    return estimate_population(totals, np.where(stated, noise, variances), n_rows)


def counts_of_rows(table: CountTable, noise: float) -> RowCounts:
    """Scale a checked table to its cells' rows. `noise` is the variance of a count."""
    n_rows, sums = table.n_rows, table.least
    if (whole := table.whole) is None:
        variances = np.full((len(n_rows), 1), noise)
        return _scaled(table.low, table.high, variances, counted_population(table, noise), n_rows)
    # Rounding to the last place that is written adds uniform noise.
    numbers, is_complete = table.low[table.is_given], table.is_given.all(axis=1)
    step = next((10.0**-n for n in range(7) if np.allclose(numbers, numbers.round(n), rtol=0)), 0.0)
    people = (np.maximum(n_rows, 1) / np.where(is_complete & (sums > 0) & (not noise), sums, whole))[:, None]
    sizes = np.where(is_complete & (sums == 0), 0, n_rows)
    population = Population(1.0, sizes, np.zeros(len(sizes)), np.zeros(len(sizes), dtype=bool))
    variances = noise + (min(step, whole / 100) * people) ** 2 / 12
    return _scaled(table.low * people, table.high * people, variances, population, n_rows)


def _scaled(low: Floats, high: Floats, noise: Floats, population: Population, n_rows: Floats) -> RowCounts:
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
    return RowCounts(
        np.where(is_counted, low * scale, -np.inf),
        np.where(is_counted, high * scale, np.inf),
        noise * scale**2,
    )
