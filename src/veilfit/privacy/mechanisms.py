"""OpenDP's mechanisms, calibrated to a cost. They see no rows, and no seed reaches them."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import opendp.prelude as dp
from scipy import special

_MARGIN = 1 + 1e-9
"""Keeps a cost within what was asked although OpenDP rounds it up."""


def _vectors() -> Any:
    dp.enable_features("contrib")
    return dp.vector_domain(dp.atom_domain(T="i64"))


def deviation(rho: float, sensitivity: float = 1.0) -> float:
    """Return the scale of the Gaussian noise that costs `rho`."""
    return sensitivity / math.sqrt(2 * rho) * _MARGIN


def gaussian(scale: float) -> Any:
    """Discrete Gaussian noise on a vector of integers. Its map takes the L2 sensitivity."""
    return dp.m.make_gaussian(_vectors(), dp.l2_distance(T="f64"), scale)


def selection_scale(rho: float, spread: float = 1.0) -> float:
    """Return the lead in score that makes a candidate e times as likely, at a cost of `rho`.

    `spread` is how far one row can move two scores apart.
    """
    return spread / math.sqrt(8 * rho) * _MARGIN


def selection(scale: float, *, monotonic: bool) -> Any:
    """The exponential mechanism on integer scores. Its map takes the most that a score can change."""
    space = _vectors(), dp.linf_distance(T="i64", monotonic=monotonic)
    return dp.m.make_noisy_max(*space, dp.zero_concentrated_divergence(), scale)


def threshold_for(scale: float, delta: float) -> int:
    """Return about the lowest threshold that a count of 1 passes with a chance of `delta`."""
    return 1 + math.ceil(-scale * special.ndtri(delta))


def thresholded(scale: float, delta: float) -> tuple[Any, int]:
    """Gaussian noise on counts by name, and the threshold below which it drops them."""
    dp.enable_features("contrib")
    domain = dp.map_domain(dp.atom_domain(T=str), dp.atom_domain(T="i64"))
    metric, threshold = dp.l02inf_distance(dp.absolute_distance(T="i64")), threshold_for(scale, delta)
    for _ in range(100):
        mechanism = dp.m.make_gaussian_threshold(domain, metric, scale, threshold)
        if mechanism.map((1, 1, 1))[1] <= delta:
            break
        threshold += 1 + threshold // 100
    return mechanism, threshold


@cache
def rho_for(epsilon: float, delta: float) -> float:
    """Return the largest zCDP budget that OpenDP converts to at most (epsilon, delta)."""

    def suffices(scale: float) -> bool:
        return dp.c.make_zCDP_to_approxDP(gaussian(scale)).map(1.0).epsilon(delta) <= epsilon

    return gaussian(_least(suffices, 1e-3, 1e7)).map(1.0)


def _least(suffices: Callable[[float], bool], low: float, high: float) -> float:
    while high > low * (1 + 1e-6):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high
