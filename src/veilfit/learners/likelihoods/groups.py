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
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from veilfit.arrays import Floats, Integers, Mask
from veilfit.learners.additive.basis import Design
from veilfit.learners.additive.curvature import Block, Curvature
from veilfit.learners.likelihoods.exact import exact_losses, within_exact_reach
from veilfit.learners.likelihoods.likelihood import N_FOLDS, Likelihood, Tuning
from veilfit.learners.likelihoods.saddlepoint import many_classes, two_classes
from veilfit.learners.logits import probabilities

_LARGEST_LOGIT = 30.0
_MANY_CLASSES = 8
_FOLDS_IF_AMPLE = 3


@dataclass(frozen=True, eq=False)
class CountedGroups(Likelihood):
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

    starts: Integers
    weights: Floats
    counts: Floats
    noise: Floats

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def n_classes(self) -> int:  # type: ignore[override]
        return self.counts.shape[1]

    @property
    def row_weights(self) -> Floats:
        return self.weights

    @cached_property
    def sizes(self) -> Floats:
        return self.sums(self.weights)

    @cached_property
    def is_exact(self) -> Mask:
        """Which groups `exact.py` takes."""
        return within_exact_reach(self.counts, self.noise)

    @cached_property
    def tuning(self) -> Tuning:
        # Many classes share each prior variance and add a tree each round, so that fewer steps settle them.
        many = self.n_classes > _MANY_CLASSES
        return Tuning(
            variance_updates=3 if many else 5,
            standard_errors=1.0,
            # Labelled rows are seldom a fair sample, so they are not left to calibrate the model on their own.
            stretch_deviation=0.0 if 0 < np.count_nonzero(self.sizes > 1) < N_FOLDS else 0.2,
            n_leaves=int(np.clip(np.sqrt(len(self)) / 5.5, 6, 24)),
            patience=5 if many else 15,
        )

    def sums(self, by_row: Floats) -> Floats:
        return np.add.reduceat(by_row, self.starts[:-1])

    def repeat(self, by_unit: Floats | Integers | Mask) -> NDArray[Any]:
        return np.repeat(by_unit, np.diff(self.starts), axis=0)

    def totals(self, values: Floats) -> Floats:
        """Add up the rows of a matrix by group, each as often as it occurs."""
        return self.sums(values * self.weights[:, None])

    def take(self, units: Mask) -> "CountedGroups":
        starts = np.append(0, np.cumsum(np.diff(self.starts)[units]))
        return CountedGroups(starts, self.weights[self.repeat(units)], self.counts[units], self.noise[units])

    def deal(self, rng: np.random.Generator) -> Integers:
        """Give all folds a like mix of groups. A few groups among labelled rows are never held out."""
        is_single, folds = self.sizes == 1, np.full(len(self), -1)
        dealt = np.flatnonzero(is_single | (np.count_nonzero(~is_single) >= N_FOLDS))
        if len(dealt) >= N_FOLDS:
            counts = self.counts[dealt]
            marked_class = np.argmax(counts / (np.abs(counts).sum(axis=0) + 1), axis=1)
            order = np.lexsort((rng.random(len(dealt)), marked_class, np.round(np.log2(self.sizes[dealt]))))
            # A group gives an equation for each logit, so fewer groups are ample if the classes are many.
            n_equations = len(dealt) * max(self.n_logits / _MANY_CLASSES, 1)
            is_ample = n_equations >= 500 and len(self.weights) * self.n_logits > 100_000
            folds[dealt[order]] = np.arange(len(dealt)) % (_FOLDS_IF_AMPLE if is_ample else N_FOLDS)
        return folds

    def overall_shares(self) -> Floats:
        totals = np.maximum(self.counts.sum(axis=0), 0) + 0.5
        return totals / totals.sum()

    def loss(self, logits: Floats) -> tuple[Floats, Floats]:
        """A row's gradient is its weight times (its probabilities - its probabilities given the counts)."""
        losses, gradient, norms = np.empty(len(self)), np.empty(logits.shape), np.empty(len(logits))
        exact, others = np.flatnonzero(self.is_exact), np.flatnonzero(~self.is_exact)
        given = self.starts, self.weights, self.counts
        if self.n_logits == 1:
            odds = np.exp(np.clip(logits[:, 0], -_LARGEST_LOGIT, _LARGEST_LOGIT))
            two_classes(others, *given, self.noise, odds, losses, gradient[:, 0], norms)
            if len(exact):
                rest = 1 / (1 + odds)
                exact_losses(exact, *given, np.column_stack([rest, odds * rest]), losses, gradient, norms)
        else:
            shares = probabilities(logits)
            many_classes(others, *given, self.noise, shares, losses, gradient, norms)
            exact_losses(exact, *given, shares, losses, gradient, norms)
        # NumPy's vectorised logarithm is several times faster than one inside the loops.
        return losses - self.sums(self.weights * np.log(norms)), gradient

    def information_roots(self, logits: Floats) -> Floats:
        """A count moves with the sum of its rows' q(1 - q), which with the noise is its variance too."""
        if self.n_logits == 1:
            odds = np.exp(-np.abs(logits))
            variances, noise = odds / (1 + odds) ** 2, self.noise / 2
        else:
            shares = probabilities(logits)
            variances, noise = shares * (1 - shares), self.noise
        variances *= self.weights[:, None]
        return variances * self.repeat((self.sums(variances) + noise[:, None] + 1e-3) ** -0.5)

    def curvature(self, design: Design, logits: Floats, deviations: Floats) -> Curvature:
        """Few groups tie the coefficients together closely, so the whole matrix is used where it is cheap."""
        # Adding groups together with random signs keeps the information in expectation, at a bounded cost.
        n_sums, slots = min(len(self), max(6 * len(deviations), 1024)), design.slots
        small, large = sorted([n_sums, len(deviations)])
        if small**2 * large > 3e8 + 2000 * slots.nnz or small * large > 2e7:
            return super().curvature(design, logits, deviations)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], size=(len(self), 1))
        sums, blocks = self.repeat(np.arange(len(self)) % n_sums), []
        for logit, roots in enumerate((self.information_roots(logits) * self.repeat(signs)).T.copy()):
            by_slot, total = np.zeros((slots.shape[1], n_sums)), np.bincount(sums, roots, n_sums)
            _add_rows(slots.indptr, slots.indices, slots.data, roots, sums, by_slot)
            root = np.vstack([design.shapes.T @ by_slot - np.outer(design.centre, total), total])
            blocks.append(Block(slice(None), logit, root.T * deviations))
        return Curvature(np.ones((len(deviations), self.n_logits)), blocks)


@njit(cache=True, nogil=True)
def _add_rows(starts: Any, columns: Any, values: Floats, weights: Floats, sums: Any, totals: Floats) -> None:
    """Add each weighted row of a CSR matrix to the column of `totals` that `sums` names."""
    for row in range(len(weights)):
        for entry in range(starts[row], starts[row + 1]):
            totals[np.uint32(columns[entry]), np.uint32(sums[row])] += weights[row] * values[entry]
