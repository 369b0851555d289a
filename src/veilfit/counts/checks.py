"""Counts that cannot be right: negative ones, too few for the rows, and tables that contradict each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from veilfit.arrays import Floats, Integers
from veilfit.counts.matching import PlacedTable
from veilfit.counts.scaling import counted_population
from veilfit.counts.table import ROUNDING, CountTable
from veilfit.errors import InputError, counted, warn
from veilfit.learners.population import tolerance

_IF_NOISY = "If noise was added or the counts were rounded, give its standard deviation with --noise-sd."
_LEAST_COUNTED = 0.98
"""A table may count a few people fewer than there are rows, as when it leaves out those with no answer."""


def refuse_impossible(table: CountTable) -> None:
    """Check a table of exact counts or shares by itself."""
    remedy = f"Correct it. {_IF_NOISY}"
    table.refuse((table.high < 0).any(axis=1) | (table.totals < 0), "has a negative count", remedy)
    if (whole := table.whole) is None:
        table.refuse(
            table.least > table.totals * (1 + 1e-9), "counts more in its classes than in its total", remedy
        )
    else:
        gaps = table.least / whole - 1
        faulty = (gaps > ROUNDING) | (table.is_given.all(axis=1) & (gaps < -ROUNDING) & (table.least > 0))
        remedy = 'Give every class a share, and add one such as "other" for the remaining rows.'
        table.refuse(faulty, f"has shares that do not add up to {whole:.0f}", remedy)


def check_sizes(tables: Sequence[CountTable], noise: float) -> float:
    """Compare tables with the rows. Return the people counted for each row."""
    populations = {table: counted_population(table, noise) for table in tables if table.whole is None}
    ratios = [population.ratio for population in populations.values()] or [1.0]
    for table, population in populations.items():
        if population.ratio < _LEAST_COUNTED:
            raise InputError(
                f"{table.origin} counts only {population.ratio:.0%} as many people as its cells have rows. Add any "
                "missing class. If it counts a sample of the rows, give shares."
            )
        if (outliers := population.is_outlier).any():
            warn(
                f"{table.origin} and the rows disagree on the size of {counted(int(outliers.sum()), 'cell')}, such as "
                f"{table.name(outliers.argmax())}, by more than noise or random sampling explains. The rates of "
                "those cells are used. Check that the rows are the people counted, or a random sample."
            )
    return max(float(np.median(ratios)), 1.0)


@dataclass(frozen=True, eq=False)
class _Margin:
    """What one table says of each class's total, in each of some parts of the population."""

    table: CountTable
    low: Floats
    high: Floats
    variances: Floats
    cells: Integers
    """A cell in each part, by which to name it."""


def refuse_contradictions(tables: Sequence[PlacedTable], X: Floats, noise: float) -> None:
    """Compare the tables' totals of each class: overall, and by each key that they share."""
    tables = [table for table in tables if table.whole is None]
    is_sample = any(counted_population(table, noise).ratio > 1 for table in tables)
    margins: dict[Any, list[_Margin]] = defaultdict(list)
    keys: dict[Any, list[str]] = defaultdict(list)
    for placed in tables:
        for identity, key, margin in _margins(placed, X, noise, is_sample):
            margins[identity].append(margin)
            keys[identity].append(key)
    n_tests = sum(margin.low.size * len(alike) for alike in margins.values() for margin in alike)
    for identity, alike in margins.items():
        for index, one in enumerate(alike):
            for other in (*alike[:index], *alike[index + 1 :]):
                slack = tolerance(one.variances + other.variances, n_tests) + 1e-6 * np.abs(one.low)
                if len(found := np.argwhere(one.low > other.high + slack)):
                    part, k = found[0]
                    raise _contradiction(one, other, keys[identity][index], part, k, noise)


def _margins(
    table: PlacedTable, X: Floats, noise: float, is_sample: bool
) -> Iterator[tuple[Any, str, _Margin]]:
    outside = np.array([table.is_outside.sum()])
    yield None, "", _margin(table, np.zeros(len(table.low), np.int64), outside, noise, is_sample)
    # With a sample, the rows cannot show that a table lists all of a level's cells.
    for key, axis, levels in (
        () if is_sample else zip(table.keys, table.grid.axes, table.grid.cells.T, strict=True)
    ):
        strays = axis.levels(X[table.is_outside, axis.column])
        outside = np.bincount(strays[strays >= 0], minlength=axis.n_levels)
        yield (
            axis.identity,
            key,
            _margin(table.take(np.arange(len(table.grid))), levels, outside, noise, False),
        )


def _margin(table: CountTable, parts: Integers, outside: Integers, noise: float, is_sample: bool) -> _Margin:
    """Add up cells by part. `outside` counts each part's rows that are in no cell."""

    def added(values: Floats) -> Floats:
        return np.column_stack([np.bincount(parts, column, len(outside)) for column in values.T])

    low = added(np.where(table.is_given, table.low, np.maximum(table.low, 0)))
    high = added(table.high) + np.where(is_sample & (outside > 0), np.inf, outside)[:, None]
    cells = np.zeros(len(outside), np.int64)
    cells[parts] = np.arange(len(parts))
    return _Margin(table, low, high, added(np.full(table.low.shape, noise)), cells)


def _contradiction(one: _Margin, other: _Margin, key: str, part: int, k: int, noise: float) -> InputError:
    where = f'for {key} "{one.table.keys[key].fillna("").iloc[one.cells[part]]}"' if key else "in all"
    least, most = (
        "" if m.low[part, k] == m.high[part, k] else word
        for m, word in ((one, "at least "), (other, "at most "))
    )
    remedy = "That is more than --noise-sd explains." if noise else _IF_NOISY
    return InputError(
        f"{one.table.origin} and {other.table.origin} contradict each other: they count {least}{one.low[part, k]:,.0f} "
        f'and {most}{other.high[part, k]:,.0f} of class "{one.table.classes[k]}" {where}. {remedy} Check that '
        "both count the same people, and that no line is a subtotal."
    )
