"""The likelihood of groups' class counts, when each row draws its label independently.

A group's counts c are the sum of its rows' labels, plus noise of variance s on each count. Their exact
distribution is a convolution over all rows, which `exact.py` computes where that is cheap. Elsewhere it is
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
from numpy.typing import NDArray

from veilfit.learners.counts.exact import exact_losses, within_exact_reach
from veilfit.learners.counts.saddlepoint import many_classes, two_classes

Floats = NDArray[np.float64]

_LARGEST_LOGIT = 30.0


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
        """Which groups `exact.py` takes."""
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
    # NumPy reduces a short last axis slowly, so few classes go first.
    odds = np.array(logits.T, order="C" if logits.shape[1] < 16 else "F")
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
        two_classes(others, *given, groups.noise, odds, losses, gradient[:, 0], norms)
        if len(exact):
            rest = 1 / (1 + odds)
            exact_losses(exact, *given, np.column_stack([rest, odds * rest]), losses, gradient, norms)
    else:
        shares = probabilities(logits)
        many_classes(others, *given, groups.noise, shares, losses, gradient, norms)
        exact_losses(exact, *given, shares, losses, gradient, norms)
    # NumPy's vectorised logarithm is several times faster than one inside the loops.
    return losses - np.add.reduceat(groups.weights * np.log(norms), groups.starts[:-1]), gradient
