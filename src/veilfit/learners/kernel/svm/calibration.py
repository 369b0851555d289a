"""Probabilities from a machine's decision values, with the same most likely class.

Platt's sigmoid has a free intercept, so it can put a row's probability and its prediction on opposite sides.
Here the logit is an increasing, piecewise-linear function of the decision value that passes through zero and
bends at the margins. Several machines share one function, and a softmax joins them.
"""

import numpy as np
from scipy import optimize, special

from veilfit.learners.kernel.kernels import Floats, Integers

_LOWER, _UPPER = np.array([-np.inf, -1, 0, 1]), np.array([-1, 0, 1, np.inf])
N_SLOPES = len(_LOWER)
_TYPICAL_SLOPE = 2.0
_LOG_SLOPE_COVARIANCE = np.eye(N_SLOPES) + 2.0
"""The prior: slopes differ from each other by a factor of a few. It keeps separable rows from certainty."""
_LOG_SLOPE_RANGE = (-4.0, 5.0)


def probabilities(decisions: Floats, slopes: Floats) -> Floats:
    """Take a column for each machine, and return one for each class.

    >>> probabilities(np.array([[0.0], [-1.0]]), np.log([2, 9, 2, 2]))
    array([[0.5, 0.5],
           [0.9, 0.1]])
    """
    return special.softmax(_segments(decisions) @ slopes, axis=1)


def fit_slopes(decisions: Floats, labels: Integers, weights: Floats) -> Floats:
    """Return the most probable slopes, given the decision values of rows that the machines did not train on."""
    segments, rows = _segments(decisions), np.arange(len(labels))
    precision = np.linalg.inv(_LOG_SLOPE_COVARIANCE)

    def loss(log_slopes: Floats) -> tuple[float, Floats]:
        slopes, offsets = np.exp(log_slopes), log_slopes - np.log(_TYPICAL_SLOPE)
        logs = special.log_softmax(segments @ slopes, axis=1)
        gradient = weights @ (np.einsum("rc,rcs->rs", np.exp(logs), segments) - segments[rows, labels])
        prior = precision @ offsets
        return offsets @ prior / 2 - weights @ logs[rows, labels], gradient * slopes + prior

    start = np.full(N_SLOPES, np.log(_TYPICAL_SLOPE))
    return np.exp(optimize.minimize(loss, start, jac=True, bounds=[_LOG_SLOPE_RANGE] * N_SLOPES).x)


def log_loss(decisions: Floats, labels: Integers, weights: Floats, slopes: Floats) -> float:
    """Return the rows' mean log loss, or NaN if there are none."""
    logs = special.log_softmax(_segments(decisions) @ slopes, axis=1)[np.arange(len(labels)), labels]
    return -float(np.average(logs, weights=weights)) if len(labels) else np.nan


def _segments(decisions: Floats) -> Floats:
    """Return how far each class's value runs along each segment, starting from zero."""
    if decisions.shape[1] == 1:
        decisions = np.hstack([np.zeros_like(decisions), decisions])
    return decisions[:, :, None].clip(_LOWER, _UPPER) - np.clip(0, _LOWER, _UPPER)
