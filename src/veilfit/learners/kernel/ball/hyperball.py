"""A ball found by perceptron-like corrections, with no quadratic programme.

Start with one row and radius zero. While some row lies outside, at squared distance d², move the centre
the share η = (d² - r²) / 2d² of the way towards it and add η (d² - r²) / 2 to r². The radius never passes
that of the smallest ball, so when no row is outside by more than the slack, the ball is within that
slack of the smallest. The step is Frank and Wolfe's, with an exact line search.
"""

from dataclasses import replace

import numpy as np
from numba import njit

from veilfit.learners.kernel.ball.solver import Ball, Enclosure
from veilfit.learners.kernel.kernels import Floats, Kernel, Rows
from veilfit.learners.kernel.repeats import find_repeats

_SLACK = 0.02
_BATCH = 512
_ROUNDS = 1000
_ROUNDING = 1e-14


def enclose_by_corrections(gamma: float, X: Rows) -> Enclosure:
    """Find a ball around all rows, under the Gaussian kernel."""
    kernel, repeats = Kernel("rbf", gamma), find_repeats(X)
    rows = X[repeats.originals]
    weights = np.zeros(rows.shape[0])
    weights[0], squared_radius = 1.0, 0.0
    products = kernel.sums(rows, rows[:1], weights[:1])

    for _ in range(_ROUNDS + 50 * len(weights) // _BATCH):
        # With k(x, x) = 1, the rule keeps |c|² = 1 - r².
        distances = 2 - squared_radius - 2 * products
        converged = distances.max() <= squared_radius + _slack(squared_radius)
        if converged:
            break
        batch = np.argpartition(-distances, min(_BATCH, len(weights)) - 1)[:_BATCH]
        gained = np.zeros(len(batch))
        squared_radius = _correct(kernel.matrix(rows[batch]), distances[batch], gained, squared_radius)
        kept, moved = max(1 - gained.sum(), 0.0), gained > 0
        weights *= kept
        weights[batch] += gained
        products = kept * products + kernel.sums(rows, rows[batch[moved]], gained[moved])

    used = np.flatnonzero(weights)
    ball = Ball(kernel, rows[used], weights[used], float(weights @ products), squared_radius)
    reach = ball.squared_distances(rows[np.flatnonzero(products <= products.min() + 1e-9)]).max()
    return Enclosure(
        replace(ball, squared_radius=float(reach * (1 + 1e-10))),
        (weights / np.bincount(repeats.sets))[repeats.sets],
        gap=float(max(reach - squared_radius, 0)),
        converged=bool(converged),
        cloud_error=0.0,
    )


@njit(cache=True, nogil=True)
def _slack(squared_radius: float) -> float:
    """Squared distances vary on the scale of r² under a wide kernel, and of 1 - r² under a narrow one."""
    return _SLACK * squared_radius * (1 - squared_radius) + _ROUNDING


@njit(cache=True, nogil=True)
def _correct(block: Floats, distances: Floats, gained: Floats, squared_radius: float) -> float:
    """Apply the rule to one batch, farthest row first. Fill in the weights `gained`, and return r²."""
    for _ in range(100 * _BATCH):
        farthest = 0
        for row in range(len(distances)):
            if distances[row] > distances[farthest]:
                farthest = row
        distance = distances[farthest]
        if distance - squared_radius <= _slack(squared_radius) / 2:
            break
        step = (distance - squared_radius) / (2 * distance)
        squared_radius += step * (distance - squared_radius) / 2
        for row in range(len(distances)):
            apart = 2 - 2 * block[farthest, row]
            distances[row] = (1 - step) * (distances[row] - step * distance) + step * apart
            gained[row] *= 1 - step
        gained[farthest] += step
    return squared_radius
