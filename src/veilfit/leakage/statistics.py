"""Intervals for the gap between an attack's success on members and on the control."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

ALPHA = 0.05
"""The chance that any interval of one release misses. Half of it lies on the side that shows a leak."""
FALSE_POSITIVES = 0.01

Floats = NDArray[np.float64]
Interval = tuple[float, float]


def exact_interval(hits: int, tries: int, alpha: float) -> Interval:
    """Return the Clopper–Pearson interval, which holds however few the hits are.

    >>> [round(end, 3) for end in exact_interval(0, 10, 0.05)]
    [0.0, 0.308]
    """
    low = special.betaincinv(hits, tries - hits + 1, alpha / 2) if hits else 0.0
    high = special.betaincinv(hits + 1, tries - hits, 1 - alpha / 2) if hits < tries else 1.0
    return float(low), float(high)


@dataclass(frozen=True)
class Rates:
    """How many members, and how many people of the control, an attack succeeded on."""

    hits: int
    members: int
    control_hits: int
    controls: int

    span = 1.0
    """The largest excess possible."""

    @classmethod
    def of(cls, members: NDArray[np.bool_], control: NDArray[np.bool_]) -> "Rates":
        return cls(int(members.sum()), len(members), int(control.sum()), len(control))

    @property
    def success(self) -> float:
        return self.hits / self.members

    @property
    def control(self) -> float:
        return self.control_hits / self.controls

    def _ends(self, alpha: float) -> tuple[Interval, Interval]:
        return (
            exact_interval(self.hits, self.members, alpha),
            exact_interval(self.control_hits, self.controls, alpha),
        )

    def interval(self, alpha: float) -> Interval:
        """Bound the excess by adding the two rates' margins in quadrature (Newcombe, 1998)."""
        (low, high), (control_low, control_high) = self._ends(alpha)
        excess = self.success - self.control
        return (
            excess - float(np.hypot(self.success - low, control_high - self.control)),
            excess + float(np.hypot(high - self.success, self.control - control_low)),
        )

    def contradicts(self, epsilon: float, delta: float, alpha: float) -> bool:
        """Tell whether success is more likely, or failure less, than differential privacy allows."""
        (low, _), (_, high) = self._ends(alpha)
        factor = np.exp(min(epsilon, 700))
        return bool(low > factor * high + delta or 1 - high > factor * (1 - low) + delta)


@dataclass(frozen=True)
class Ranking:
    """The chance that a member scores above a person of the control (AUC). A tie counts as half."""

    success: float
    members: int
    controls: int

    control = 0.5
    span = 0.5

    @classmethod
    def of(cls, members: Floats, control: Floats) -> "Ranking":
        ranks, n, m = stats.rankdata(np.append(members, control)), len(members), len(control)
        return cls(float((ranks[:n].sum() - n * (n + 1) / 2) / (n * m)), n, m)

    def interval(self, alpha: float) -> Interval:
        """Bound the excess by a score interval, whose variance at one half is Mann and Whitney's."""
        size = 3 * self.members * self.controls / (self.members + self.controls + 1)
        pull, auc = float(special.ndtri(alpha / 2)) ** 2 / size, self.success
        centre = (auc + pull / 2) / (1 + pull)
        margin = float(np.sqrt(pull * auc * (1 - auc) + pull**2 / 4)) / (1 + pull)
        return min(centre - margin, auc) - 0.5, max(centre + margin, auc) - 0.5

    def contradicts(self, epsilon: float, delta: float, alpha: float) -> bool:
        """Compare with the area under the best curve that differential privacy allows."""
        return bool(0.5 + self.interval(alpha)[0] > special.expit(epsilon) + 2 * delta)


def confident(members: Floats, control: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Tell who scores above a threshold that at most 1% of the control pass. A tie does not pass."""
    threshold = np.sort(control)[-1 - int(FALSE_POSITIVES * len(control))]
    return members > threshold, control > threshold


def interval_width(errors: Floats, confidence: float) -> float:
    """Return the width of the interval around an estimate that holds the truth with this confidence.

    >>> round(interval_width(np.linspace(-1, 1, 1001), 0.5), 2)
    1.0
    """
    return 2 * float(np.quantile(np.abs(errors), confidence))
