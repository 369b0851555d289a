"""The compiled loops of the saddlepoint approximation, which `groups` states."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from veilfit.arrays import Floats

# The constant a. A larger one makes fits to small groups too timid, and a smaller one too bold.
_LATTICE = 0.15
_TILT_TOLERANCE = 1e-5
_MOST_TILT_STEPS = 60
_RAKING_STEPS = 3

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp"})


@_compiled
def _damping(spread: float) -> float:
    """Shorten a Newton step of this range enough to ensure descent on a sum of log-sum-exps."""
    return np.log1p(spread) / spread if spread > 0.05 else 1.0


@_compiled
def two_classes(
    chosen: NDArray[np.int64],
    starts: NDArray[np.int64],
    all_weights: Floats,
    counts: Floats,
    noises: Floats,
    all_odds: Floats,
    losses: Floats,
    all_gradient: Floats,
    all_norms: Floats,
) -> None:
    """Do what `many_classes` does with a scalar tilt, several times faster."""
    for g in chosen:
        rows = slice(starts[g], starts[g + 1])
        weights, odds, gradient, norms = (
            all_weights[rows],
            all_odds[rows],
            all_gradient[rows],
            all_norms[rows],
        )
        count, noise = counts[g, 1], noises[g] / 2
        if noise == 0 and min(counts[g, 0], count) <= 0:
            label = 1.0 if count > 0 else 0.0
            for i in range(len(odds)):
                norms[i] = (odds[i] if count > 0 else 1.0) / (1 + odds[i])
                gradient[i] = weights[i] * (odds[i] / (1 + odds[i]) - label)
            losses[g] = 0.0
            continue

        tilt = step = variance = skew = factor = 0.0
        for _ in range(_MOST_TILT_STEPS):
            tilt += step * _damping(abs(step))
            factor, mean, variance, skew = np.exp(tilt), 0.0, 0.0, 0.0
            for i in range(len(odds)):
                rest = 1 / (1 + odds[i] * factor)
                p = odds[i] * factor * rest
                mean += weights[i] * p
                variance += weights[i] * p * rest
                skew += weights[i] * p * rest * (rest - p)
            step = (count - mean - noise * tilt) / (variance + noise + 1e-12)
            if abs(step) < _TILT_TOLERANCE:
                break

        width = variance + noise + _LATTICE / 2
        losses[g] = tilt * count - noise * tilt**2 / 2 + np.log(width / (_LATTICE / 2)) / 2
        mean_skew = skew / (variance + noise + 1e-12)
        for i in range(len(odds)):
            rest, prior_rest = 1 / (1 + odds[i] * factor), 1 / (1 + odds[i])
            p = odds[i] * factor * rest
            norms[i] = (1 + odds[i] * factor) * prior_rest
            gradient[i] = weights[i] * (rest - prior_rest + p * rest * (rest - p - mean_skew) / (2 * width))


@_compiled
def _cholesky(matrix: Floats, diagonal: float, gauge: float, lower: Floats) -> float:
    """Factor matrix + diagonal I + gauge 11ᵀ, and return its log-determinant."""
    log_determinant = 0.0
    for j in range(len(matrix)):
        for k in range(j + 1):
            rest = matrix[j, k] + gauge
            for i in range(k):
                rest -= lower[j, i] * lower[k, i]
            if k < j:
                lower[j, k] = rest * lower[k, k]
            else:
                pivot = max(rest + diagonal, diagonal)
                log_determinant += np.log(pivot)
                lower[j, j] = 1 / np.sqrt(pivot)  # The diagonal is kept inverted.
    return log_determinant


@_compiled
def _solve(lower: Floats, vector: Floats, solution: Floats) -> None:
    for j in range(len(vector)):
        rest = vector[j]
        for k in range(j):
            rest -= lower[j, k] * solution[k]
        solution[j] = rest * lower[j, j]
    for j in range(len(vector) - 1, -1, -1):
        value = solution[j] = solution[j] * lower[j, j]
        for k in range(j):
            solution[k] -= lower[j, k] * value


@_compiled
def _inverse(lower: Floats) -> Floats:
    root = np.zeros(lower.shape)
    for j in range(len(lower)):
        for k in range(j):
            multiple = lower[j, k] * lower[j, j]
            for i in range(k + 1):
                root[j, i] -= multiple * root[k, i]
        root[j, j] = lower[j, j]
    return np.dot(root.T, root)


@_compiled
def _tilt_rows(
    shares: Floats, weights: Floats, factor: Floats, tilted: Floats, norms: Floats, totals: Floats
) -> None:
    """Fill in the rows' probabilities times `factor`, rescaled by their `norms`, and each class's total."""
    for j in range(len(totals)):
        totals[j] = 0.0
    for i in range(len(shares)):
        norm = 0.0
        for j in range(len(factor)):
            norm += shares[i, j] * factor[j]
        norms[i], scale = norm, 1 / norm
        for j in range(len(factor)):
            value = tilted[i, j] = shares[i, j] * factor[j] * scale
            totals[j] += weights[i] * value


@_compiled
def _covariance(tilted: Floats, weights: Floats, weighted: Floats, covariance: Floats) -> None:
    for i in range(len(tilted)):
        for j in range(tilted.shape[1]):
            weighted[i, j] = -weights[i] * tilted[i, j]
    np.dot(weighted.T, tilted, covariance)
    # Rows of V add up to zero, which gives its diagonal without cancellation.
    for j in range(len(covariance)):
        covariance[j, j] = total = 0.0
        for k in range(len(covariance)):
            total += covariance[j, k]
        covariance[j, j] = -total


@_compiled
def _one_group(
    shares: Floats, weights: Floats, counts: Floats, noise: float, norms: Floats
) -> tuple[float, Floats]:
    """Return the loss but for the rows' -log(norms), and each row's gradient less its probabilities."""
    n_rows, size = shares.shape
    tilted, slopes = np.empty((n_rows, size)), np.empty((n_rows, size))
    covariance, lower = np.empty((size, size)), np.empty((size, size))
    tilt, factor, gap, step = np.zeros(size), np.ones(size), np.empty(size), np.empty(size)
    # Raking brings a class that the model all but rules out near its count at once. Damped steps take many.
    for _ in range(_RAKING_STEPS if noise == 0 else 0):
        _tilt_rows(shares, weights, factor, tilted, norms, gap)
        for j in range(size):
            factor[j] *= counts[j] / gap[j]
    for j in range(size):
        tilt[j] = np.log(factor[j])

    for steps_left in range(_MOST_TILT_STEPS - 1, -1, -1):
        _tilt_rows(shares, weights, factor, tilted, norms, gap)
        for j in range(size):
            gap[j] = counts[j] - noise * tilt[j] - gap[j]
        _covariance(tilted, weights, slopes, covariance)
        # Adding one number to every tilt changes nothing, so the gauge term pins that direction.
        _cholesky(covariance, noise + 1e-10, 1.0, lower)
        _solve(lower, gap, step)
        low, high = np.inf, -np.inf
        for j in range(size):
            low, high = min(low, step[j]), max(high, step[j])
        if high - low < _TILT_TOLERANCE or not steps_left:
            break
        length = _damping(high - low)
        for j in range(size):
            tilt[j] += length * step[j]
            factor[j] = np.exp(tilt[j])

    widened = np.empty((size, size))
    loss = (_cholesky(covariance, noise + _LATTICE, 0.0, widened) - size * np.log(_LATTICE)) / 2
    for j in range(size):
        loss += tilt[j] * (counts[j] - noise * tilt[j] / 2)
    # The determinant depends on a row's logits directly, and through the tilt.
    precision, skew = _inverse(widened), np.zeros(size)
    np.dot(tilted, precision, slopes)
    for i in range(n_rows):
        mean = 0.0
        for j in range(size):
            slopes[i, j] = precision[j, j] / 2 - slopes[i, j]
            mean += tilted[i, j] * slopes[i, j]
        for j in range(size):
            slopes[i, j] -= mean
            skew[j] += weights[i] * tilted[i, j] * slopes[i, j]
    _solve(lower, skew, step)
    for i in range(n_rows):
        mean = 0.0
        for j in range(size):
            mean += tilted[i, j] * step[j]
        for j in range(size):
            slopes[i, j] = tilted[i, j] * (slopes[i, j] - step[j] + mean - 1)
    return loss, slopes


@_compiled
def many_classes(
    chosen: NDArray[np.int64],
    starts: NDArray[np.int64],
    weights: Floats,
    counts: Floats,
    noises: Floats,
    shares: Floats,
    losses: Floats,
    gradient: Floats,
    norms: Floats,
) -> None:
    """Fill in the gradient, each row's q_i·exp(t) as `norms`, and the other terms of the loss."""
    n_classes = counts.shape[1]
    present, given = np.empty(n_classes, np.int64), np.empty(n_classes)
    for g in chosen:
        first, last, size = starts[g], starts[g + 1], 0
        # An exact count of zero has an infinite tilt: that class drops out of the group.
        for k in range(n_classes):
            if noises[g] > 0 or counts[g, k] > 0:
                present[size], given[size] = k, counts[g, k]
                size += 1
        kept = np.empty((last - first, size))
        for i in range(first, last):
            for j in range(size):
                kept[i - first, j] = shares[i, present[j]]
            for k in range(n_classes):
                gradient[i, k] = weights[i] * shares[i, k]
        if size == 1 and noises[g] == 0:  # As for every labelled row.
            losses[g] = 0.0
            for i in range(first, last):
                norms[i] = kept[i - first, 0]
                gradient[i, present[0]] -= weights[i]
            continue
        losses[g], slopes = _one_group(kept, weights[first:last], given[:size], noises[g], norms[first:last])
        for i in range(first, last):
            for j in range(size):
                gradient[i, present[j]] += weights[i] * slopes[i - first, j]
