"""The arithmetic of the charts that templates draw in HTML and SVG."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

_LADDERS = ((1.25, 1.6, 2), (2, 4, 8, 16), (3, 10, 30, 100), (10, 100, 1000))
"""The ticks above 1, from the finest to the coarsest. Those below 1 are their inverses."""
_MOST_TICKS = 6


def ratio_text(ratio: float, interval: Sequence[float] | None = None) -> str:
    """Write an odds ratio or an end of its interval, with the digits that show the interval's width.

    With no interval, the digits show how the ratio differs from 1.

    >>> [ratio_text(ratio) for ratio in (3.296, 1.000321, 0.0123, 41.26, 1e30)], ratio_text(1.1, (1.093, 1.107))
    (['3.30', '1.0003', '0.012', '41.3', '>1000'], '1.100')
    """
    if not 0.001 <= ratio <= 1000:
        return ">1000" if ratio > 1 else "<0.001"
    finest = min(ratio, interval[1] - interval[0] if interval else 10 * abs(ratio - 1)) or 1
    return f"{ratio:.{1 if ratio >= 10 else min(max(1 - math.floor(math.log10(finest)), 2), 8)}f}"


def interval_text(interval: Sequence[float]) -> str:
    return " to ".join(ratio_text(end, interval) for end in interval)


@dataclass(frozen=True)
class RatioAxis:
    """A logarithmic axis that holds 1. A ratio beyond its ends is drawn at the end."""

    ticks: tuple[float, ...]

    @classmethod
    def around(cls, ratios: Iterable[float]) -> Self:
        """Return the axis with the finest ticks that spans some ratios.

        >>> RatioAxis.around([0.6, 3.3]).ticks
        (0.5, 1, 2, 4)
        """
        reach = [0.99, 1.01, *ratios]
        for ladder in _LADDERS:
            ticks = [*(1 / tick for tick in ladder[::-1]), 1, *ladder]
            first, last = bisect_right(ticks, min(reach)) - 1, bisect_left(ticks, max(reach))
            if first >= 0 and last < len(ticks) and last - first < _MOST_TICKS:
                break
        return cls(tuple(ticks[max(first, 0) : last + 1]))

    def holds(self, ratio: float) -> bool:
        return self.ticks[0] <= ratio <= self.ticks[-1]

    def place(self, ratio: float) -> float:
        """Return how far along the axis a ratio lies, from 0 to 100."""
        share = math.log(ratio / self.ticks[0]) / math.log(self.ticks[-1] / self.ticks[0])
        return round(100 * min(max(share, 0), 1), 2)

    @staticmethod
    def name(tick: float) -> str:
        return f"{tick:.2g}" if tick < 1 else f"{tick:g}"
