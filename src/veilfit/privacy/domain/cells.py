"""The cells into which a column is divided, and the values that stand for them in a release."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from veilfit.privacy.axes import Floats, Integers, Intervals, Levels, Pooled
from veilfit.tables.schema import Column

SURE = -np.inf
"""The doubt about a cell that is known to hold rows."""
UNLIKELY = 4.5
"""The doubt about a cell whose values would be wrong if it were empty. Noise passes 3 times in a million."""
_MANY_RARE = 0.25
"""The share of rare categories past which they would swamp the commonest one."""
_SECONDS_A_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Domain:
    """A cell's values run from `low` to `high`, in the units of `Column.numbers`. NaN is missing."""

    column: Column
    """As it is released."""
    axis: Intervals | Levels | Pooled
    low: Floats
    high: Floats
    doubt: Floats
    """How many standard deviations of noise a cell's count must exceed for the cell to be kept."""

    @classmethod
    def of_levels(cls, column: Column, names: tuple[str, ...]) -> "Domain":
        codes = np.append(np.arange(len(names), dtype=np.float64), [np.nan, np.nan])
        # Noise in each of many declared categories would drown the few that are in use.
        doubt = SURE if column.categories is None or len(names) <= 2 else np.sqrt(np.log(len(names) / 2))
        doubts = np.append(np.full(len(names), doubt), [UNLIKELY, UNLIKELY])
        return cls(replace(column, categories=names), Levels(column, names), codes, codes, doubts)

    def settled(self, counts: Floats, deviation: float, most: int) -> tuple["Domain", Floats]:
        """Keep up to `most` cells that noisy counts by class bear out, in order, and pool the others with them."""
        assert not isinstance(self.axis, Pooled)
        totals, noise = counts.sum(axis=1), deviation * np.sqrt(counts.shape[1])
        present, clear = ~np.isnan(self.low), totals > 2 * noise
        kept = present & (totals > self.doubt * noise + 0.5)
        kept[np.argsort(np.where(kept, -totals, np.inf))[most:]] = False
        has_missing = totals[-1] > UNLIKELY * noise + 1
        if has_missing and totals[present].sum() < UNLIKELY * noise * np.sqrt(present.sum()):
            kept &= (self.doubt == SURE) | (totals > UNLIKELY * noise)
        if self.column.is_category:
            rare = totals[:-1][~kept[:-1] & clear[:-1]].sum()
            has_missing |= rare > max(UNLIKELY * noise, _MANY_RARE * totals.sum())
        if present.any() and not kept.any() and not has_missing:
            kept[np.where(present, totals, -np.inf).argmax()] = True
        order = np.flatnonzero(kept)
        order = order[np.argsort(self._middles()[order], kind="stable")]
        if has_missing or not len(order):
            order = np.append(order, len(totals) - 1)
        lookup = self._nearest(order, totals)
        lookup[order] = np.arange(len(order))
        pooled = np.zeros((len(order), counts.shape[1]))
        clear[order] = True
        np.add.at(pooled, lookup[clear], counts[clear])
        doubt = np.full(len(order), SURE)
        return Domain(
            self.column, Pooled(self.axis, lookup), self.low[order], self.high[order], doubt
        ), pooled

    def _middles(self) -> Floats:
        return self.low / 2 + self.high / 2

    def _nearest(self, order: Integers, totals: Floats) -> Integers:
        """Give each cell the kept one that takes its rows: the nearest number, else missing, else the commonest."""
        middles = self._middles()
        absent = np.isnan(middles[order])
        lookup = np.full(len(totals), absent.argmax() if absent.any() else totals[order].argmax())
        if not self.column.is_category and not absent.all():
            present = ~np.isnan(middles)
            lookup[present] = np.abs(middles[present, None] / 2 - middles[order[~absent]] / 2).argmin(axis=1)
        return lookup

    @property
    def n_ordered(self) -> int:
        """How many of the first cells of a settled domain stand in a meaningful order."""
        return 0 if self.column.is_category else int((~np.isnan(self.low)).sum())

    def draw(self, cells: NDArray[np.integer], rng: np.random.Generator) -> Floats:
        """Draw a value from each of some cells, evenly."""
        low, high, share = self.low[cells], self.high[cells], rng.random(len(cells))
        if self.column.is_whole:
            return np.minimum(low + np.floor(share * (high - low + 1)), high)
        values = low * (1 - share) + high * share
        # Further digits would suggest a precision that is not there.
        if self.column.kind == "datetime":
            return (np.rint(values * _SECONDS_A_DAY) / _SECONDS_A_DAY).clip(low, high)
        for cell in np.flatnonzero(self.high > self.low):
            digits = 2 - int(np.floor(np.log10(self.high[cell] - self.low[cell])))
            if abs(digits) < 20:
                values[cells == cell] = values[cells == cell].round(digits)
        return values.clip(low, high)
