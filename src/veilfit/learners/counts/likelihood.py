"""The likelihood of groups' class counts, when each row draws its label independently.

A group's counts c are the sum of its rows' labels, plus noise of variance s on each count. Their exact
distribution is a convolution over all rows, which `count_exact` computes where that is cheap. Elsewhere it is
replaced by its saddlepoint approximation. With q_i the rows' probabilities, find the *tilt* t at which
p_i ∝ q_i exp(t) satisfy Σ p_i + s t = c. Then

    -log P(c) ≈ t·c - Σ log(q_i·exp(t)) - s |t|²/2 + ½ log det(I + (V + s I)/a),

with V = Σ diag(p_i) - p_i p_iᵀ. The constant a keeps the last term finite where V vanishes, which makes
the formula exact for a labelled row and for a group of one class. Without that term the fit would be
drawn towards vague probabilities, however many groups there were.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray

from veilfit.learners.counts.exact import exact_losses, within_exact_reach

Floats = NDArray[np.float64]

# The constant a. A larger one makes fits to small groups too timid, and a smaller one too bold.
_LATTICE = 0.15
_LARGEST_LOGIT = 30.0
_TILT_TOLERANCE = 1e-5
_MOST_TILT_STEPS = 60


@dataclass(frozen=True, eq=False)
class CountedGroups:
    """Groups of consecutive rows, and their counts. A labelled row is a group of one, without noise.

    Attributes
    ----------
    starts : ndarray of shape (n_groups + 1,)
        Group g holds rows ``starts[g]:starts[g + 1]``, one at least.
    weights : ndarray of shape (n_rows,)
        How many identical rows each row stands for.
    counts : ndarray of shape (n_groups, n_classes)
        Each group's add up to its weight.
    noise : ndarray of shape (n_groups,)
        The variance of the noise on each of a group's counts.
    """

    starts: NDArray[np.int64]
    weights: Floats
    counts: Floats
    noise: Floats

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def n_logits(self) -> int:
        """The columns of a matrix of logits: one for two classes, and otherwise one per class."""
        n_classes = self.counts.shape[1]
        return 1 if n_classes == 2 else n_classes

    @cached_property
    def sizes(self) -> Floats:
        return np.add.reduceat(self.weights, self.starts[:-1])

    @cached_property
    def is_exact(self) -> NDArray[np.bool_]:
        """Which groups `count_exact` takes."""
        return within_exact_reach(self.counts, self.noise)

    def totals(self, values: Floats) -> Floats:
        """Add up the rows of a matrix by group."""
        return np.add.reduceat(values * self.weights[:, None], self.starts[:-1])

    def count_variances(self, row_variances: Floats) -> Floats:
        """Return the variance of each group's count for each logit, given its rows' q(1 - q)."""
        noise = self.noise / 2 if self.n_logits == 1 else self.noise
        return self.totals(row_variances) + noise[:, None] + 1e-3

    def rows(self, chosen: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Return the rows of some groups."""
        return np.flatnonzero(np.repeat(chosen, np.diff(self.starts)))

    def take(self, chosen: NDArray[np.bool_]) -> "CountedGroups":
        starts = np.append(0, np.cumsum(np.diff(self.starts)[chosen]))
        return CountedGroups(starts, self.weights[self.rows(chosen)], self.counts[chosen], self.noise[chosen])

    def overall_shares(self) -> Floats:
        """Return each class's share of all rows, kept off zero."""
        totals = np.maximum(self.counts.sum(axis=0), 0) + 0.5
        return totals / totals.sum()

    def overall_logits(self) -> Floats:
        """Return the logits that give every row the overall shares."""
        logs = np.log(self.overall_shares())
        return logs[1:] - logs[0] if self.n_logits == 1 else logs - logs.mean()


def probabilities(logits: Floats) -> Floats:
    """Return a column for each class.

    >>> probabilities(np.array([[0.0]]))
    array([[0.5, 0.5]])
    """
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    # NumPy reduces a short last axis slowly, so the classes go first.
    odds = np.array(logits.T, order="C")
    odds -= odds.max(axis=0)
    np.exp(np.maximum(odds, -2 * _LARGEST_LOGIT, out=odds), out=odds)
    odds /= odds.sum(axis=0)
    return np.ascontiguousarray(odds.T)


def label_variances(logits: Floats) -> Floats:
    """Return q(1 - q) for each logit."""
    if logits.shape[1] == 1:
        odds = np.exp(-np.abs(logits))
        return odds / (1 + odds) ** 2
    shares = probabilities(logits)
    return shares * (1 - shares)


def count_loss(groups: CountedGroups, logits: Floats) -> tuple[Floats, Floats]:
    """Return each group's negative log-likelihood, up to a constant, and its gradient in the logits.

    A row's gradient is its weight times (its probabilities - its probabilities given the counts).
    """
    losses, gradient, norms = np.empty(len(groups)), np.empty(logits.shape), np.empty(len(logits))
    exact, others = np.flatnonzero(groups.is_exact), np.flatnonzero(~groups.is_exact)
    given = groups.starts, groups.weights, groups.counts
    if groups.n_logits == 1:
        odds = np.exp(np.clip(logits[:, 0], -_LARGEST_LOGIT, _LARGEST_LOGIT))
        _two_classes(others, *given, groups.noise, odds, losses, gradient[:, 0], norms)
        if len(exact):
            rest = 1 / (1 + odds)
            exact_losses(exact, *given, np.column_stack([rest, odds * rest]), losses, gradient, norms)
    else:
        shares = probabilities(logits)
        _many_classes(others, *given, groups.noise, shares, losses, gradient, norms)
        exact_losses(exact, *given, shares, losses, gradient, norms)
    # NumPy's vectorised logarithm is several times faster than one inside the loops.
    return losses - np.add.reduceat(groups.weights * np.log(norms), groups.starts[:-1]), gradient


_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp"})


@_compiled
def _damping(spread: float) -> float:
    """Shorten a Newton step of this range enough to ensure descent on a sum of log-sum-exps."""
    return np.log1p(spread) / spread if spread > 0.05 else 1.0


@_compiled
def _two_classes(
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
    """Do what `_many_classes` does with a scalar tilt, several times faster."""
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
def _invert(matrix: Floats, size: int, diagonal: float, gauge: float, inverse: Floats) -> float:
    """Invert the leading block of matrix + diagonal I + gauge 11ᵀ, and return its log-determinant."""
    for j in range(size):
        for k in range(size):
            inverse[j, k] = matrix[j, k] + gauge
        inverse[j, j] += diagonal
    log_determinant = 0.0
    for j in range(size):
        pivot = max(inverse[j, j], diagonal)
        log_determinant += np.log(pivot)
        inverse[j, j] = 1.0
        for k in range(size):
            inverse[j, k] /= pivot
        for row in range(size):
            if row != j:
                multiple, inverse[row, j] = inverse[row, j], 0.0
                for k in range(size):
                    inverse[row, k] -= multiple * inverse[j, k]
    return log_determinant


@_compiled
def _many_classes(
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
    present = np.empty(n_classes, np.int64)
    vectors, matrices = np.empty((6, n_classes)), np.empty((3, n_classes, n_classes))
    tilt, step, factor, gap, skew, slope = (
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
        vectors[5],
    )
    covariance, inverse, precision = matrices[0], matrices[1], matrices[2]
    tilted = np.empty(shares.shape)
    for g in chosen:
        first, last, noise = starts[g], starts[g + 1], noises[g]
        # An exact count of zero has an infinite tilt: that class drops out of the group.
        size = 0
        for k in range(n_classes):
            if noise > 0 or counts[g, k] > 0:
                present[size], tilt[size], step[size], skew[size] = k, 0.0, 0.0, 0.0
                size += 1

        spread = 0.0
        for _ in range(_MOST_TILT_STEPS):
            for j in range(size):
                tilt[j] += step[j] * _damping(spread)
                factor[j], gap[j] = np.exp(tilt[j]), counts[g, present[j]] - noise * tilt[j]
                for k in range(size):
                    covariance[j, k] = 0.0
            for i in range(first, last):
                norm = 0.0
                for j in range(size):
                    tilted[i, j] = shares[i, present[j]] * factor[j]
                    norm += tilted[i, j]
                norms[i] = norm
                for j in range(size):
                    tilted[i, j] /= norm
                    mass = weights[i] * tilted[i, j]
                    gap[j] -= mass
                    for k in range(j):
                        covariance[j, k] -= mass * tilted[i, k]
            # Rows of V add up to zero, which gives its diagonal without cancellation.
            for j in range(size):
                for k in range(j):
                    covariance[k, j] = covariance[j, k]
                    covariance[j, j] -= covariance[j, k]
                    covariance[k, k] -= covariance[j, k]
            # Adding one number to every tilt changes nothing, so the gauge term pins that direction.
            _invert(covariance, size, noise + 1e-10, 1.0, inverse)
            low, high = np.inf, -np.inf
            for j in range(size):
                step[j] = 0.0
                for k in range(size):
                    step[j] += inverse[j, k] * gap[k]
                low, high = min(low, step[j]), max(high, step[j])
            spread = high - low
            if spread < _TILT_TOLERANCE:
                break

        losses[g] = (
            _invert(covariance, size, noise + _LATTICE, 0.0, precision) - size * np.log(_LATTICE)
        ) / 2
        for j in range(size):
            losses[g] += tilt[j] * (counts[g, present[j]] - noise * tilt[j] / 2)
        # The determinant depends on a row's logits directly, and through the tilt.
        for i in range(first, last):
            for k in range(n_classes):
                gradient[i, k] = weights[i] * shares[i, k]
            mean = 0.0
            for j in range(size):
                slope[j] = precision[j, j] / 2
                for k in range(size):
                    slope[j] -= precision[j, k] * tilted[i, k]
                mean += tilted[i, j] * slope[j]
            for j in range(size):
                direct = weights[i] * tilted[i, j] * (slope[j] - mean)
                skew[j] += direct
                gradient[i, present[j]] += direct - weights[i] * tilted[i, j]
        for j in range(size):
            slope[j] = 0.0
            for k in range(size):
                slope[j] += inverse[j, k] * skew[k]
        for i in range(first, last):
            mean = 0.0
            for j in range(size):
                mean += tilted[i, j] * slope[j]
            for j in range(size):
                gradient[i, present[j]] -= weights[i] * tilted[i, j] * (slope[j] - mean)
