"""Estimating counts from noisy ones. This is post-processing: it sees no rows and costs nothing."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, special

from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Floats

_LIFTS = np.array([0, 1, *2.0 ** np.arange(-6, 9.5, 0.5)])
"""The ratios of a count to its guess that `denoised` tries."""
_LIFT_PRIOR = np.append(0.3, 1 / (1 + np.log2(_LIFTS[1:]) ** 2))
_LIFT_WIDTHS = np.array([0, 0.02, *[0.18] * (len(_LIFTS) - 2)])
"""How far a count may lie from each, as a part of it. The second stands for a guess that is right."""
_PRIOR_CELLS = 4


def combined(first: Any, first_variance: Any, second: Any, second_variance: Any) -> tuple[Any, Any]:
    """Weigh two estimates by their precision, and return the result with its variance."""
    variance = 1 / (1 / first_variance + 1 / second_variance)
    return (first / first_variance + second / second_variance) * variance, variance


def pooled(first: Noisy, second: Noisy) -> Noisy:
    """Join two answers to one question."""
    values, variance = combined(first.values, first.deviation**2, second.values, second.deviation**2)
    return replace(second, values=values, deviation=float(np.sqrt(variance)))


def with_total(counts: Floats, variances: Any, total: float) -> Floats:
    """Return the nearest counts, by weighted least squares, that are not negative and have this total."""
    variances = np.broadcast_to(variances, counts.shape)
    order = np.argsort(-counts / variances)
    shift = ((counts[order].cumsum() - total) / variances[order].cumsum()).max()
    return (counts - shift * variances).clip(0)


def denoised(noisy: Floats, deviation: float, guess: Floats) -> Floats:
    """Return the posterior mean of each count, given a guess that may be far off.

    How the counts' ratios to their guesses are spread is learnt from the table itself (empirical Bayes). So a
    table that agrees with the guess stays near it, and one with many empty cells gets them empty.
    """
    means = (guess.ravel()[:, None] + 0.02 * deviation) * _LIFTS
    spreads = (_LIFT_WIDTHS * means) ** 2 + means
    gaps, variances = noisy.ravel()[:, None] - means, spreads + deviation**2
    likelihoods = special.softmax(-(gaps**2) / (2 * variances) - np.log(variances) / 2, axis=1)
    weights = prior = _LIFT_PRIOR / _LIFT_PRIOR.sum()
    for _ in range(25):
        posterior = likelihoods * weights
        posterior /= posterior.sum(axis=1, keepdims=True)
        weights = posterior.sum(axis=0) + _PRIOR_CELLS * prior
    return (posterior * (means + gaps * spreads / variances).clip(0)).sum(axis=1).reshape(noisy.shape)


def low_rank(noisy: Floats, deviation: float) -> Floats:
    """Shrink a matrix's singular values to undo white noise (Gavish and Donoho's rule for squared error)."""
    left, values, right = np.linalg.svd(noisy, full_matrices=False)
    unit, ratio = deviation * np.sqrt(max(noisy.shape)), min(noisy.shape) / max(noisy.shape)
    seen = np.maximum(values / unit, 1 + np.sqrt(ratio))
    return left * (unit * np.sqrt(((seen**2 - ratio - 1) ** 2 - 4 * ratio).clip(0)) / seen) @ right


def raked(table: Floats, *margins: Floats, sweeps: int = 10) -> Floats:
    """Scale a table toward some margins in turn. Each has the table's axes, with those summed over of length 1."""
    for _ in range(sweeps):
        for margin in margins:
            summed = tuple(axis for axis, size in enumerate(margin.shape) if size == 1)
            table = table * (margin / table.sum(axis=summed, keepdims=True).clip(1e-300))
    return table


def matern(places: Floats, reach: float) -> Floats:
    """Return the correlation among some places of a function that changes little within `reach`."""
    distances = np.abs(places[:, None] - places) / reach
    return (1 + distances) * np.exp(-distances)


def surprise(seen: Floats, covariance: Floats) -> float:
    """Return the negative log likelihood of a centred Gaussian, up to a constant."""
    factor = np.linalg.cholesky(covariance + 1e-10 * np.diag(covariance.diagonal()))
    whitened = linalg.solve_triangular(factor, seen, lower=True, check_finite=False)
    return float(whitened @ whitened / 2 + np.log(factor.diagonal()).sum())
