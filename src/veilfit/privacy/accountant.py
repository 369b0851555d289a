"""The one place where a release's budget is split and spent.

Charges are in zero-concentrated differential privacy (rho), with a delta where a threshold is used. They add
up, also when a query depends on earlier answers. Each comes from the privacy map of the OpenDP mechanism that
runs, and one that does not fit is refused before any noise is drawn.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilfit.privacy import mechanisms
from veilfit.privacy.guarantee import Guarantee


@dataclass(frozen=True)
class Charge:
    purpose: str
    mechanism: str
    rho: float
    delta: float


@dataclass(frozen=True, eq=False)
class Noisy:
    values: NDArray[np.float64]
    deviation: float
    """Of the noise in each value."""


class Accountant:
    """Runs mechanisms on exact integers, at a total cost within a guarantee. Callers state the sensitivity."""

    def __init__(self, guarantee: Guarantee) -> None:
        assert guarantee.epsilon is not None
        self.guarantee = guarantee
        # Half of delta pays for the thresholds, and half for the conversion from rho to epsilon.
        self.delta = guarantee.delta / 2
        self.rho = mechanisms.rho_for(guarantee.epsilon, guarantee.delta / 2)
        self.charges: list[Charge] = []
        self._rho_left, self._delta_left = Fraction(self.rho), Fraction(self.delta)

    @property
    def left(self) -> float:
        """The rho that is not spent yet."""
        return float(self._rho_left)

    def gaussian(self, purpose: str, exact: NDArray[np.int64], squared_sensitivity: int, rho: float) -> Noisy:
        """Add discrete Gaussian noise to an array, given the square of its L2 sensitivity."""
        sensitivity = math.nextafter(math.sqrt(squared_sensitivity), math.inf)
        scale = mechanisms.deviation(rho, sensitivity)
        mechanism = mechanisms.gaussian(scale)
        self._charge(purpose, "Gaussian", mechanism.map(sensitivity))
        noisy = mechanism(np.array(exact, dtype=np.int64).ravel())
        return Noisy(np.array(noisy, dtype=float).reshape(exact.shape), scale)

    def select(
        self, purpose: str, scores: NDArray[np.int64], sensitivity: int, rho: float, *, monotonic: bool = True
    ) -> int:
        """Return the place of a high score, by the exponential mechanism.

        `sensitivity` is the most that a score can change. `monotonic` says that all move in the same direction.
        """
        scale = mechanisms.selection_scale(rho, sensitivity * (1 if monotonic else 2))
        mechanism = mechanisms.selection(scale, monotonic=monotonic)
        self._charge(purpose, "exponential", mechanism.map(sensitivity))
        return mechanism(scores.astype(np.int64))

    def frequent(self, purpose: str, counts: Mapping[Any, int], rho: float, delta: float) -> dict[Any, int]:
        """Return the values whose noisy count passes a threshold, with that count, in order of value.

        A neighbour adds 1 to one count, and may bring a value that no one else has. Delta bounds the chance
        that a count of 1 passes.
        """
        scale = mechanisms.deviation(rho)
        mechanism, threshold = mechanisms.thresholded(scale, delta)
        self._charge(purpose, "Gaussian threshold", *mechanism.map((1, 1, 1)))
        # Taking the same number off every count keeps the sensitivity. It spares the noise for most rare
        # values, and a value that one person holds does not even reach the mechanism.
        floor = 1 + int(scale / 8)
        values = {ascii(value): value for value, count in counts.items() if count > floor}
        noisy = mechanism({key: int(counts[value]) - floor for key, value in values.items()})
        # OpenDP keeps a count that equals the threshold, but its delta covers only those above it.
        return dict(sorted((values[key], n + floor) for key, n in noisy.items() if n > threshold))

    def _charge(self, purpose: str, mechanism: str, rho: float, delta: float = 0.0) -> None:
        if not (0 <= rho <= self._rho_left and 0 <= delta <= self._delta_left):
            raise RuntimeError(f"The privacy budget does not cover the {purpose}.")
        self._rho_left -= Fraction(rho)
        self._delta_left -= Fraction(delta)
        self.charges.append(Charge(purpose, mechanism, rho, delta))

    def details(self) -> dict[str, Any]:
        """Return the account, for release.json."""
        alike: dict[tuple[str, str], list[Charge]] = defaultdict(list)
        for charge in self.charges:
            alike[charge.purpose, charge.mechanism].append(charge)
        return {
            "neighbours": f"one {self.guarantee.unit} added or removed",
            "rho": self.rho,
            "delta_of_conversion": self.guarantee.delta - self.delta,
            "charges": [
                {
                    "for": purpose,
                    "mechanism": mechanism,
                    "queries": len(charges),
                    "rho": math.fsum(charge.rho for charge in charges),
                    "delta": math.fsum(charge.delta for charge in charges),
                }
                for (purpose, mechanism), charges in alike.items()
            ],
        }
