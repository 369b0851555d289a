"""One column's real and released shares, in bins that show no one's value."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.tables.schema import Column

MOST_VALUES = 10
"""A numeric column with more distinct values than this is cut into ranges."""
FEWEST_PEOPLE = 10
"""A value that fewer people have is not named."""

_RANGES, _NAMED = 6, 7


@dataclass(frozen=True)
class Bar:
    """A bin's share of the real rows, of the released rows, and of a second real sample."""

    name: str
    real: float
    released: float
    control: float


def histogram(
    column: Column,
    real: pd.Series,
    persons: NDArray[np.int64],
    control: pd.Series,
    released: pd.Series,
    weights: NDArray[np.float64] | None = None,
    *,
    every_value: bool = False,
) -> tuple[Bar, ...]:
    """Bin categories, or the floats of `Column.numbers`. `weights` are those of the released values."""
    people = pd.Series(persons).groupby(real.to_numpy()).nunique()
    values = pd.concat([each.astype(object) for each in (real, released, control)], ignore_index=True)
    if column.is_category or len(people) <= MOST_VALUES:
        common = people[people >= FEWEST_PEOPLE].sort_values(ascending=False, kind="stable")
        named = list(common.index if every_value or not column.is_category else common.index[:_NAMED])
        if not column.is_category or column.ordered:
            named.sort(key=(column.categories or ()).index if column.is_category else None)
        names = [*(_spelled(column, value) for value in named), "(other)"]
        bins = pd.Index(named, dtype=object).get_indexer(values) % len(names)
    else:
        edges = _edges(column, real.groupby(persons).first().dropna().to_numpy())
        names = _ranges([_spelled(column, edge) for edge in edges])
        bins = np.searchsorted(edges, values.to_numpy(float), side="right")
    bins = np.where(values.isna(), len(names), bins)
    parts = np.split(bins, np.cumsum([len(real), len(released)]))
    counts = [
        np.bincount(part, own, len(names) + 1) for part, own in zip(parts, (None, weights, None), strict=True)
    ]
    shares = np.array([count / max(count.sum(), 1) for count in counts]).T
    return tuple(
        Bar(name, *row.tolist()) for name, row in zip([*names, "(missing)"], shares, strict=True) if row.any()
    )


def _edges(column: Column, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Cut near the quantiles of one value for each person, at round numbers."""
    n_ranges = min(_RANGES, len(values) // FEWEST_PEOPLE)
    if n_ranges < 3:
        return np.zeros(0)
    cuts = np.quantile(values, np.arange(1, n_ranges) / n_ranges)
    step = 10.0 ** np.floor(np.log10(np.ptp(cuts) / 4 or abs(cuts[0]) or 1))
    step = 900 if column.kind == "time" else max(step, 1) if column.kind != "number" else step
    if not np.ptp(cuts):
        # Most rows have one value, such as no income. It gets a range of its own.
        cuts = np.array([cuts[0], cuts[0] + step])
    return np.unique(np.round(cuts / step)) * step


def _ranges(edges: list[str]) -> list[str]:
    """Name the ranges between edges. Each includes its lower end.

    >>> _ranges(["20", "30"])
    ['under 20', '20 to 30', '30 and up']
    """
    if not edges:
        return ["any value"]
    return [
        f"under {edges[0]}",
        *(f"{low} to {high}" for low, high in pairwise(edges)),
        f"{edges[-1]} and up",
    ]


def _spelled(column: Column, value: str | float) -> str:
    if isinstance(value, str):
        return value
    if column.kind == "boolean":
        return "true" if value else "false"
    if column.kind in ("date", "datetime"):
        return str(np.datetime64(int(value), "D"))
    if column.kind == "time":
        return f"{int(value // 3600):02}:{int(value % 3600 // 60):02}"
    return f"{value + 0.0:.10g}"
