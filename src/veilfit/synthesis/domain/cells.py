"""The cells into which a column is divided, and the values that stand for them in a release."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from veilfit.privacy.axes import Floats, Intervals, Levels, Pooled, Quantity
from veilfit.synthesis.domain.histogram import Histogram, cumulative
from veilfit.synthesis.estimates import with_total
from veilfit.tables.schema import Column
from veilfit.tables.spelling import fold

_TAIL = 4.0
_PIECES = np.linspace(0, 1, 17)
"""A value is drawn evenly within one of these pieces of its cell."""


@dataclass(frozen=True, eq=False)
class Domain:
    """What noisy answers say of one column. Cells with values come first, and then missing, if any rows are."""

    column: Column
    """As it is released."""
    quantity: Quantity
    """What is read of the private rows."""
    axis: Pooled
    shares: Floats
    noise: float
    """About the standard deviation of a cell's count."""
    low: Floats
    """A cell's least value, in steps if there are any, or its category's place. NaN is missing."""
    high: Floats
    slopes: Floats
    step: float = 1.0
    other: float = 0.0
    """The share of the rows whose category is released as "other"."""

    @classmethod
    def of_levels(cls, levels: Levels, counts: Floats, noise: float) -> "Domain":
        """`counts` are by the cells of `levels`. Those of 0 are left out of the model, and not of the column."""
        names, kept = levels.names, np.flatnonzero(counts > 0)
        if len(names) in kept:
            taken = set(map(fold, names))
            names += (
                next(name for n in range(len(names) + 1) if (name := "other" + " values" * n) not in taken),
            )
        lookup = np.full(len(counts), counts[kept].argmax())
        lookup[kept] = np.arange(len(kept))
        codes = np.where(kept == len(counts) - 1, np.nan, kept)
        column, shares = replace(levels.column, categories=names), counts[kept] / counts.sum()
        flat = np.ones((2, len(kept)))
        return cls(
            column,
            Quantity(levels.column),
            Pooled(levels, lookup),
            shares,
            noise,
            codes,
            codes + 1,
            flat,
            other=counts[-2] / counts.sum(),
        )

    @classmethod
    def of_histogram(
        cls, column: Column, quantity: Quantity, histogram: Histogram, missing: float, n_rows: float
    ) -> "Domain":
        """Keep the cells that hold rows. The rows of any other are counted in the nearest of those."""
        held = np.flatnonzero(histogram.counts > 0)
        low, high = histogram.edges[held], histogram.edges[held + 1]
        cuts = high[:-1] / 2 + low[1:] / 2
        cuts = (np.ceil(cuts) - 0.5) * histogram.step if histogram.step else cuts
        counts, variances, slopes = (
            histogram.counts[held],
            histogram.variances[held],
            histogram.slopes()[:, held],
        )
        noise = float(np.sqrt(np.median(histogram.variances)))
        if len(held):
            present = max(n_rows - missing, 0.02 * n_rows) if missing < n_rows / 2 else counts.sum()
            counts = np.maximum(with_total(counts, variances * (counts + noise), present), counts / 4)
            missing = missing and max(
                n_rows - counts.sum(), 0.01 * n_rows * (missing >= n_rows / 2), missing / 2
            )
        if len(held) > 2:
            low, high, slopes = _with_short_tails(low, high, counts, slopes, histogram.step)
        lookup = np.append(
            np.arange(len(cuts) + 1), len(held) if missing else counts.argmax() if len(held) else 0
        )
        if missing or not len(held):
            low, high, counts = (
                np.append(low, np.nan),
                np.append(high, np.nan),
                np.append(counts, missing or 1),
            )
            slopes = np.append(slopes, [[1], [1]], axis=1)
        axis = Pooled(Intervals(quantity, cuts), lookup)
        return cls(column, quantity, axis, counts / counts.sum(), noise, low, high, slopes, histogram.step)

    @property
    def n_values(self) -> int:
        """The number of cells that are not missing."""
        return int((~np.isnan(self.low)).sum())

    @property
    def n_ordered(self) -> int:
        """How many of the first cells stand in a meaningful order."""
        return self.n_values if self.column.ordered or not self.column.is_category else 0

    @property
    def is_constant(self) -> bool:
        """Whether at most one value can be drawn, beside missing."""
        low, high = self.low[:1], self.high[:1]
        return self.n_values <= 1 and not (high > (low + 1 if self.step else np.nextafter(low, np.inf))).any()

    def draw(self, cells: NDArray[np.integer], uniforms: Floats) -> Floats:
        """Turn uniform draws into a value of the quantity from each of some cells."""
        low, high = self.low[cells], self.high[cells]
        if self.column.is_category:
            return low
        curves = cumulative(_PIECES, *self.slopes[:, :, None]) + 2 * np.arange(len(self.low))[:, None]
        places = np.interp(uniforms + 2.0 * cells, curves.ravel(), np.tile(_PIECES, len(self.low)))
        values = low * (1 - places) + high * places
        if self.step:
            whole = np.floor(values).clip(low, high - 1) + 0.0
            # Dividing gives the float nearest to a decimal, which multiplying by 0.1 does not.
            return whole * self.step if self.step >= 1 else whole / round(1 / self.step)
        # Further digits would suggest a precision that is not there.
        for cell in np.flatnonzero(self.high > np.nextafter(self.low, np.inf)):
            digits = 2 - int(np.floor(np.log10(self.high[cell] - self.low[cell])))
            if abs(digits) < 20:
                values[cells == cell] = values[cells == cell].round(digits)
        return np.where(high > np.nextafter(low, np.inf), values.clip(low, high), low)


def _with_short_tails(
    low: Floats, high: Floats, counts: Floats, slopes: Floats, step: float
) -> tuple[Floats, ...]:
    """Narrow a thin outer cell to where its rows would lie if they thinned out from the next cell's density."""
    low, high, widths = low.copy(), high.copy(), high - low
    for end, inner in ((0, 1), (-1, -2)):
        width = _TAIL * widths[inner] * (counts[end] / counts[inner])
        is_joined = high[min(end, inner)] == low[max(end, inner)] and widths[inner] > max(step > 0, 1e-300)
        if is_joined and (width := np.ceil(width) if step else width) < widths[end]:
            low[end], high[end] = (high[end] - width, high[end]) if end == 0 else (low[end], low[end] + width)
            slopes[:, end] = (0, 2) if end == 0 else (2, 0)
    return low, high, slopes
