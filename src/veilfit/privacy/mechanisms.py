"""OpenDP's mechanisms, calibrated to a cost. They see no rows, and no seed reaches them."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from opendp import combinators, domains, measurements, measures, metrics, mod
from scipy import special

_MARGIN = 1 + 1e-9
"""Keeps a cost within what was asked although OpenDP rounds it up."""
_DRAWS = 2_000
"""Responses to ask of OpenDP in one call."""


def _vectors() -> Any:
    mod.enable_features("contrib")
    return domains.vector_domain(domains.atom_domain(T="i64"))


def deviation(rho: float, sensitivity: float = 1.0) -> float:
    """Return the scale of the Gaussian noise that costs `rho`."""
    return sensitivity / math.sqrt(2 * rho) * _MARGIN


def gaussian(scale: float) -> Any:
    """Discrete Gaussian noise on a vector of integers. Its map takes the L2 sensitivity."""
    return measurements.make_gaussian(_vectors(), metrics.l2_distance(T="f64"), scale)


def selection_scale(rho: float, spread: float = 1.0) -> float:
    """Return the lead in score that makes a candidate e times as likely, at a cost of `rho`.

    `spread` is how far one row can move two scores apart.
    """
    return spread / math.sqrt(8 * rho) * _MARGIN


def selection(scale: float, *, monotonic: bool) -> Any:
    """The exponential mechanism on integer scores. Its map takes the most that a score can change."""
    space = _vectors(), metrics.linf_distance(T="i64", monotonic=monotonic)
    return measurements.make_noisy_max(*space, measures.zero_concentrated_divergence(), scale)


def threshold_for(scale: float, delta: float) -> int:
    """Return about the lowest threshold that a count of 1 passes with a chance of `delta`."""
    return 1 + math.ceil(-scale * special.ndtri(delta))


def thresholded(scale: float, delta: float) -> tuple[Any, int]:
    """Gaussian noise on counts by name, and the threshold below which it drops them."""
    mod.enable_features("contrib")
    domain = domains.map_domain(domains.atom_domain(T=str), domains.atom_domain(T="i64"))
    metric, threshold = (
        metrics.l02inf_distance(metrics.absolute_distance(T="i64")),
        threshold_for(scale, delta),
    )
    for _ in range(100):
        mechanism = measurements.make_gaussian_threshold(domain, metric, scale, threshold)
        if mechanism.map((1, 1, 1))[1] <= delta:
            break
        threshold += 1 + threshold // 100
    return mechanism, threshold


def laplace_scale(epsilon: float, sensitivity: int) -> float:
    """Return the scale of the Laplace noise that costs `epsilon`."""
    return sensitivity / epsilon * _MARGIN


def laplace(scale: float) -> Any:
    """Discrete Laplace noise on a vector of integers. Its map takes the L1 sensitivity."""
    return measurements.make_laplace(_vectors(), metrics.l1_distance(T="i64"), scale)


def laplace_thresholded(scale: float, delta: float) -> tuple[Any, int]:
    """Laplace noise on counts by name, and a threshold that either of two counts of 1 passes within `delta`."""
    mod.enable_features("contrib")
    domain = domains.map_domain(domains.atom_domain(T=str), domains.atom_domain(T="i64"))
    metric, threshold = (
        metrics.l01inf_distance(metrics.absolute_distance(T="i64")),
        2 + int(-scale * math.log(delta)),
    )
    return measurements.make_laplace_threshold(domain, metric, scale, threshold), threshold


def keep_probability(epsilon: float, n_classes: int) -> float:
    """Return the chance that randomised response keeps a label, at a cost of `epsilon`."""
    # Past 15, a float is too coarse for the chance of a change, which is below one in a million.
    return 1 / (1 + (n_classes - 1) * math.exp(-min(epsilon, 15) / _MARGIN + 1e-9))


class RandomisedResponse:
    """OpenDP's randomised response on each of many labels. Its map takes the number of labels that change."""

    def __init__(self, n_classes: int, keep: float) -> None:
        mod.enable_features("contrib")
        self._n_classes, self._keep = n_classes, keep
        self._one = measurements.make_randomized_response(list(range(n_classes)), keep)

    def map(self, changed: int) -> float:
        return combinators.make_composition([self._one] * changed).map(1)

    def __call__(self, labels: NDArray[np.int64]) -> NDArray[np.int64]:
        if self._n_classes == 2:
            # The same mechanism on packed bits, a hundred times as fast. It flips each with a chance of f / 2.
            space = domains.bitvector_domain(max_weight=len(labels)), metrics.discrete_distance()
            flip = measurements.make_randomized_response_bitvec(*space, f=2 * (1 - self._keep))
            bits = np.frombuffer(flip(np.packbits(labels).tobytes()), dtype=np.uint8)
            return np.unpackbits(bits, count=len(labels)).astype(np.int64)
        responses = np.empty_like(labels)
        for label in np.unique(labels).tolist():
            rows = np.flatnonzero(labels == label)
            for some in np.split(rows, range(_DRAWS, len(rows), _DRAWS)):
                responses[some] = combinators.make_composition([self._one] * len(some))(label)
        return responses


@cache
def rho_for(epsilon: float, delta: float) -> float:
    """Return the largest zCDP budget that OpenDP converts to at most (epsilon, delta)."""

    def suffices(scale: float) -> bool:
        return combinators.make_zCDP_to_approxDP(gaussian(scale)).map(1.0).epsilon(delta) <= epsilon

    return gaussian(_least(suffices, 1e-3, 1e7)).map(1.0)


def composed_epsilon(rhos: Sequence[float], epsilons: Sequence[float], delta: float) -> float:
    """Return the epsilon, at `delta`, of mechanisms with these zCDP costs, or with these pure ones."""
    parts = [gaussian(1 / math.sqrt(2 * rho)) for rho in rhos]
    parts += [combinators.make_pureDP_to_zCDP(laplace(1 / epsilon)) for epsilon in epsilons]
    profile = combinators.make_zCDP_to_approxDP(combinators.make_composition(parts)).map(1.0 if rhos else 1)
    try:
        return profile.epsilon(delta)
    except mod.OpenDPException:  # It overflows at an epsilon of tens of thousands.
        return math.inf


def _least(suffices: Callable[[float], bool], low: float, high: float) -> float:
    while high > low * (1 + 1e-6):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high
