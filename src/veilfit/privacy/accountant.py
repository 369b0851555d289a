"""The one place where a release's budget is split and spent.

`Accountant` charges in zero-concentrated differential privacy (rho), and `LabelAccountant` in epsilon; both add
a delta where a threshold is used. Each charge comes from the privacy map of the OpenDP mechanism that runs, and
one that does not fit is refused before any noise is drawn. The account is thus a privacy filter: its total holds
even though each query and its cost depend on earlier answers.

Where the unit is a row, the rows may be divided, once, into two sides, and a query may give each side's rows a
weight of at most 1. A row of weight w moves the answer w times as far, which costs it w² of the query's rho. So
each side has its own account, and neither may pass the total.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from veilfit import progress
from veilfit.privacy import mechanisms
from veilfit.privacy.guarantee import Guarantee

Weights = tuple[Fraction, Fraction]
"""What a query makes of a row on each side."""

_CHUNK = 20_000
_EVERYONE = Fraction(1), Fraction(1)


@dataclass(frozen=True)
class Charge:
    purpose: str
    mechanism: str
    loss: float
    """Rho or epsilon, as the account measures it, for a row of weight 1."""
    delta: float
    weights: Weights


@dataclass(frozen=True, eq=False)
class Noisy:
    values: NDArray[np.float64]
    deviation: float
    """Of the noise in each value."""


def threshold_delta(delta: float) -> float:
    """Return the part of a guarantee's delta that pays for thresholds. The rest converts rho to epsilon."""
    return delta / 2


def total_rho(epsilon: float, delta: float) -> float:
    """Return the rho that a guarantee allows."""
    return mechanisms.rho_for(epsilon, delta - threshold_delta(delta))


class _Account:
    """Charges, within a total privacy loss and a total delta."""

    _measure: ClassVar[str]

    def __init__(self, guarantee: Guarantee, loss: float) -> None:
        self.guarantee, self.delta = guarantee, threshold_delta(guarantee.delta)
        self.charges: list[Charge] = []
        self._weights = _EVERYONE
        self._left = [Fraction(loss), Fraction(loss), Fraction(self.delta)]
        """Each side's loss, and delta. The accountants that `divided` gives share this list, and `charges`."""

    @property
    def left(self) -> float:
        """The privacy loss that may still be asked for."""
        return float(min(left / w**2 for left, w in zip(self._left[:2], self._weights, strict=True) if w))

    def _charge(self, purpose: str, mechanism: str, loss: float, delta: float = 0.0) -> None:
        due = [*(Fraction(loss) * w**2 for w in self._weights), Fraction(delta)] if loss < math.inf else []
        if not (due and all(0 <= own <= left for own, left in zip(due, self._left, strict=True))):
            raise RuntimeError(f"The privacy budget does not cover the {purpose}.")
        self._left[:] = [left - own for own, left in zip(due, self._left, strict=True)]
        self.charges.append(Charge(purpose, mechanism, loss, delta, self._weights))

    def _summary(self) -> list[dict[str, Any]]:
        alike: dict[tuple[str, str, Weights], list[Charge]] = defaultdict(list)
        for charge in self.charges:
            alike[charge.purpose, charge.mechanism, charge.weights].append(charge)
        return [
            {
                "for": purpose,
                "mechanism": mechanism,
                "queries": len(charges),
                self._measure: math.fsum(charge.loss for charge in charges),
                "delta": math.fsum(charge.delta for charge in charges),
            }
            | ({} if weights == _EVERYONE else {"weights": list(map(float, weights))})
            for (purpose, mechanism, weights), charges in alike.items()
        ]


class Accountant(_Account):
    """Runs mechanisms on exact integers, at a total cost within a guarantee. Callers state the sensitivity."""

    _measure = "rho"

    def __init__(self, guarantee: Guarantee) -> None:
        assert guarantee.epsilon is not None
        self.rho = total_rho(guarantee.epsilon, guarantee.delta)
        self._is_divided = False
        super().__init__(guarantee, self.rho)

    def divided(self, *weightings: Weights) -> list[Self]:
        """Return an accountant for the queries of each weighting. All must divide the rows in the same way."""
        if self._is_divided or self.guarantee.unit != "row":
            raise RuntimeError("Rows can be divided only once, and only if each is a unit.")
        self._is_divided = True
        accountants = [copy.copy(self) for _ in weightings]
        for accountant, weights in zip(accountants, weightings, strict=True):
            accountant._weights = weights
        return accountants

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

    def details(self) -> dict[str, Any]:
        """Return the account, for release.json."""
        return {
            "neighbours": f"one {self.guarantee.unit} added or removed",
            "rho": self.rho,
            "delta_of_conversion": self.guarantee.delta - self.delta,
            "charges": self._summary(),
        }


class LabelAccountant(_Account):
    """The same for label privacy, whose few queries cost less when their epsilons are simply added."""

    _measure = "epsilon"

    def __init__(self, guarantee: Guarantee) -> None:
        assert guarantee.epsilon is not None
        self.epsilon = guarantee.epsilon
        super().__init__(guarantee, self.epsilon)

    def laplace(self, purpose: str, exact: NDArray[np.int64], sensitivity: int, epsilon: float) -> Noisy:
        """Add discrete Laplace noise to an array, given its L1 sensitivity."""
        scale = mechanisms.laplace_scale(epsilon, sensitivity)
        mechanism = mechanisms.laplace(scale)
        self._charge(purpose, "Laplace", mechanism.map(sensitivity))
        noisy = _in_chunks(mechanism, exact.ravel()).reshape(exact.shape)
        return Noisy(noisy.astype(float), math.sqrt(2 * math.exp(-1 / scale)) / -math.expm1(-1 / scale))

    def frequent(
        self, purpose: str, counts: Mapping[str, int], epsilon: float, delta: float
    ) -> dict[str, int]:
        """Return the values whose noisy count passes a threshold, with that count, in order of value.

        A neighbour takes 1 from one count and adds 1 to another, and may bring a value that no one else has.
        """
        mechanism, threshold = mechanisms.laplace_thresholded(mechanisms.laplace_scale(epsilon, 2), delta)
        self._charge(purpose, "Laplace threshold", *mechanism.map((2, 2, 1)))
        # As in `Accountant.frequent`: 1 comes off every count, and a count must exceed the threshold.
        values = {ascii(value): value for value, count in counts.items() if count > 1}
        noisy = mechanism({key: int(counts[value]) - 1 for key, value in values.items()})
        return dict(sorted((values[key], n + 1) for key, n in noisy.items() if n > threshold))

    def randomise(
        self, purpose: str, labels: NDArray[np.int64], n_classes: int, changed: int, epsilon: float
    ) -> tuple[NDArray[np.int64], float]:
        """Return labels by randomised response, and the chance that one is kept.

        `changed` is the most labels in which a neighbour differs.
        """
        keep = mechanisms.keep_probability(epsilon / changed, n_classes)
        mechanism = mechanisms.RandomisedResponse(n_classes, keep)
        self._charge(purpose, "randomised response", mechanism.map(changed))
        return _in_chunks(mechanism, labels), keep

    def details(self) -> dict[str, Any]:
        """Return the account, for release.json."""
        return {"neighbours": f"the labels of one {self.guarantee.unit} changed", "charges": self._summary()}


def _in_chunks(mechanism: Any, exact: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each value gets a draw of its own, so drawing in chunks is the same mechanism."""
    starts = progress.track(range(0, len(exact), _CHUNK), "Adding noise")
    return np.concatenate([mechanism(exact[start : start + _CHUNK].astype(np.int64)) for start in starts])
