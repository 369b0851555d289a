"""Counts that cannot be right: negative ones, and tables that contradict each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilfit.errors import InputError
from veilfit.learners.population import tolerance
from veilfit.models.table_cells import PlacedTable
from veilfit.tables.marginals import CountTable

Floats = NDArray[np.float64]

_IF_NOISY = "If noise was added or the counts were rounded, give its standard deviation with --noise-sd."


def refuse_impossible(table: CountTable) -> None:
    """Check a table of exact counts by itself."""
    least = np.maximum(table.low, 0).sum(axis=1)
    for faulty, fault in (
        ((table.high < 0).any(axis=1) | (table.totals < 0), "has a negative count"),
        (least > table.totals * (1 + 1e-9), "counts more in its classes than in its total"),
    ):
        if faulty.any():
            raise InputError(
                f"{table.origin} {fault} for {table.name(faulty.argmax())}. Correct it. {_IF_NOISY}"
            )


@dataclass(frozen=True, eq=False)
class _Margin:
    """What one table says of each class's total, in each of some parts of the population."""

    table: CountTable
    low: Floats
    high: Floats
    variances: Floats
    cells: NDArray[np.int64]
    """A cell in each part, by which to name it."""


def refuse_contradictions(tables: Sequence[PlacedTable], X: Floats, noise: float, *, is_sample: bool) -> None:
    """Compare the tables' totals of each class: overall, and by each key that they share."""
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
    placed: PlacedTable, X: Floats, noise: float, is_sample: bool
) -> Iterator[tuple[Any, str, _Margin]]:
    table, on_grid = placed.table, len(placed.grid)
    is_outside = placed.of_row == on_grid
    outside = np.array([placed.n_outside])
    yield None, "", _margin(table, np.zeros(len(table.low), np.int64), outside, noise, is_sample)
    # With a sample, the rows cannot show that a table lists all of a level's cells.
    for key, axis, levels in (
        () if is_sample else zip(table.keys, placed.grid.axes, placed.grid.cells.T, strict=True)
    ):
        strays = axis.levels(X[is_outside, axis.column])
        outside = np.bincount(strays[strays >= 0], minlength=axis.n_levels)
        yield axis.identity, key, _margin(table.take(np.arange(on_grid)), levels, outside, noise, False)


def _margin(
    table: CountTable, parts: NDArray[np.int64], outside: NDArray[np.int64], noise: float, is_sample: bool
) -> _Margin:
    """Add up cells by part. `outside` counts each part's rows that are in no cell."""

    def added(values: Floats) -> Floats:
        return np.column_stack([np.bincount(parts, column, len(outside)) for column in values.T])

    # A hidden count is not negative, whatever noise the published ones have.
    low = added(np.where(table.low == table.high, table.low, np.maximum(table.low, 0)))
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
