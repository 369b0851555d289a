"""One column's real and released shares, in bins that show no one's value."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from veilfit.arrays import Floats, Integers
from veilfit.tables.schema import Column

MOST_VALUES = 10
"""A numeric column with more distinct values than this is cut into ranges."""
FEWEST_PEOPLE = 10
"""A value that fewer people have is not named."""

OTHER, MISSING = "(other)", "(missing)"

_RANGES, _NAMED = 6, 7


@dataclass(frozen=True)
class Bar:
    """A bin's share of the real rows, of the released rows, and of a second real sample."""

    name: str
    real: float
    released: float
    control: float


@dataclass(frozen=True, eq=False)
class Bins:
    """Groups of a column's categories, or of the floats of `Column.numbers`. The last is for missing values."""

    names: list[str]
    values: pd.Index | None = None
    """Each has a bin, and all the others share the next."""
    edges: Floats | None = None

    @classmethod
    def of(cls, column: Column, real: pd.Series, persons: Integers, *, every_value: bool = False) -> "Bins":
        codes, values = pd.factorize(real)
        if not column.is_category and len(values) > MOST_VALUES:
            edges = _edges(column, real.groupby(persons).first().dropna().to_numpy())
            return cls([*_ranges([_spelled(column, edge) for edge in edges]), MISSING], edges=edges)
        holders = np.unique((codes * len(real) + persons)[codes >= 0]) // len(real)
        people = pd.Series(np.bincount(holders), pd.Index(values, dtype=object)).sort_index()
        common = people[people >= FEWEST_PEOPLE].sort_values(ascending=False, kind="stable")
        named = list(common.index if every_value or not column.is_category else common.index[:_NAMED])
        if not column.is_category or column.ordered:
            named.sort(key=(column.categories or ()).index if column.is_category else None)
        return cls(
            [*(_spelled(column, value) for value in named), OTHER, MISSING], pd.Index(named, dtype=object)
        )

    def places(self, values: pd.Series) -> Integers:
        if self.edges is not None:
            places = np.searchsorted(self.edges, values.to_numpy(float), side="right")
            return np.where(values.isna(), len(self.names) - 1, places)
        assert self.values is not None
        codes, found = pd.factorize(values)
        places = self.values.get_indexer(pd.Index(found, dtype=object)) % (len(self.names) - 1)
        return np.append(places, len(self.names) - 1)[codes]

    def bars(self, samples: Sequence[tuple[pd.Series, Floats | None]]) -> tuple[Bar, ...]:
        """Share out the real, the released and the control's values, each with their weights."""
        counts = [np.bincount(self.places(values), weights, len(self.names)) for values, weights in samples]
        shares = np.array([count / max(count.sum(), 1) for count in counts]).T
        return tuple(
            Bar(name, *row.tolist()) for name, row in zip(self.names, shares, strict=True) if row.any()
        )


def _edges(column: Column, values: Floats) -> Floats:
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
