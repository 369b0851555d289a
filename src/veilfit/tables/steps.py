"""The grids on which a column's values may lie: multiples of a number, weeks or calendar months."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from veilfit.tables.schema import SECONDS_A_DAY, Kind

Floats = NDArray[np.float64]
_MOST_STEPS = 2.0**51
"""Up to here a float holds every whole number and every half."""
_MOST_DAYS, _SAMPLE = 10_000_000, 500
_SINGLE_PRECISION, _MOST_SLACK = 2e-7, 2e-3
"""A value is on a grid if single precision could have moved it off, by at most this part of a step."""


@dataclass(frozen=True)
class Step:
    """A grid, whose values each have a whole number as their index. With a size of 0, any value is its own index.

    >>> Step(0.1).values(np.array([3.0])), Step(1, day=1).indices(np.array([31.0, 32.0]))
    (array([0.3]), array([1., 2.]))
    """

    size: float = 0.0
    offset: float = 0.0
    day: float = 0.0
    """If `size` counts calendar months from 1970, the length of a day in the values' unit."""

    def values(self, indices: Floats) -> Floats:
        if self.day:
            months = np.nan_to_num(indices * self.size).clip(-_MOST_DAYS, _MOST_DAYS).astype("datetime64[M]")
            days = np.where(np.isnan(indices), np.nan, months.astype("datetime64[D]").astype(float))
            return days * self.day + self.offset
        if not self.size:
            return indices
        # Rounding gives the float nearest to a decimal, which multiplying by 0.1 does not.
        decimals = len(np.format_float_positional(self.size).partition(".")[2])
        return (indices * self.size).round(decimals) + self.offset

    def indices(self, values: Floats) -> Floats:
        """Return the index of the first step at or above each value."""
        if not self.size:
            return values
        if self.day:
            days = np.nan_to_num((values - self.offset) / self.day).clip(-_MOST_DAYS, _MOST_DAYS)
            nearest = days.astype("datetime64[D]").astype("datetime64[M]").astype(float) // self.size
        else:
            most = _MOST_STEPS * self.size
            nearest = np.rint((values - self.offset).clip(-most, most) / self.size)
        return np.where(np.isnan(values), np.nan, nearest + (self.values(nearest) < values))

    def nearest(self, values: Floats) -> Floats:
        """Return the index of the nearest step to each value."""
        above = self.indices(values)
        return above - (values < self.cuts(above))

    def above(self, values: Floats) -> Floats:
        """Round values up to the grid."""
        return self.values(self.indices(values))

    def after(self, indices: Floats) -> Floats:
        return indices + 1 if self.size else np.nextafter(indices, np.inf)

    def rounded(self, indices: Floats) -> Floats:
        return np.rint(indices) if self.size else indices

    def cuts(self, indices: Floats) -> Floats:
        """Return a value below each step: halfway to the one before, so that rounding errors do no harm."""
        return (self.values(indices) + self.values(indices - 1)) / 2 if self.size else indices

    def holds(self, values: Floats) -> NDArray[np.bool_]:
        """Tell which values are on the grid."""
        if self.day or not self.size:
            return self.above(values) == values
        with np.errstate(over="ignore", invalid="ignore"):
            sizes = np.abs((values - self.offset) / self.size)
            slack = np.minimum(_SINGLE_PRECISION * sizes, _MOST_SLACK)
            return (np.abs(sizes - np.rint(sizes)) <= slack) & (sizes < _MOST_STEPS)

    @cache  # noqa: B019 (there are few steps)
    def is_finer(self, other: "Step") -> bool:
        """Tell whether this grid holds all the values of another, or is the same."""
        return bool(self.holds(other.sample()).all())

    def sample(self) -> Floats:
        indices = np.arange(1.0, _SAMPLE)
        return self.values(indices) if self.size else np.sqrt(indices + np.pi)


@cache
def candidate_steps(kind: Kind, is_calendar: bool) -> tuple[list[Step], list[Step]]:
    """List the grids in common use for a type, the coarsest first; and the plain ones, the likeliest first.

    Timestamps are in seconds. `is_calendar` tells dates from differences between dates.
    """
    day = SECONDS_A_DAY if kind == "datetime" else 1
    plain: Sequence[float]
    if kind in ("number", "integer"):
        plain = [*(10.0**-places for places in range(7)), 0]
        odd = [15, 30, 60, *np.outer(10.0 ** np.arange(-2, 5), [1, 2, 2.5, 5]).round(3).ravel().tolist()]
    else:
        plain = {"datetime": [day, 60, 1], "time": [1800, 60, 1]}.get(kind, [1])
        odd = [] if kind == "date" else [3600, 1800, 900, 300]
    # Years, quarters and months go by their first, middle or last day, and weeks by any of their days.
    calendar = [Step(months, shift * day, day) for months in (12, 3, 1) for shift in (0, 14, -1)]
    calendar += [Step(7 * day, shift * day) for shift in range(7)]
    return [*calendar * is_calendar, *map(Step, sorted({*plain, *odd}, reverse=True))], [*map(Step, plain)]


def first_step(steps: Sequence[Step], values: Floats) -> NDArray[np.int64]:
    """Return the place of the first step that holds each value, or else of the last."""
    places = np.full(len(values), len(steps) - 1)
    for place in reversed(range(len(steps) - 1)):
        places[steps[place].holds(values)] = place
    return places
