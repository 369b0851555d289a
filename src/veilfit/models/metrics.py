"""How well one class's scores set it apart from the rest, in memory that does not grow with the rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from veilfit.arrays import Floats
from veilfit.learners.logistic.solver import Z95, Rows, estimate

Interval = tuple[float, float]

_CALIBRATION_BINS = 10
_SMALLEST_RISK = 1e-6
_SLOPE_ROWS = 200_000


@dataclass(frozen=True)
class CalibrationBin:
    """Rows with similar probabilities of a class: their mean probability, and the share that have the class."""

    predicted: float
    observed: float
    rows: int


@dataclass(frozen=True, eq=False)
class ClassScores:
    """One class's score for each row, whether the row has that class, and how many rows it stands for."""

    scores: Floats
    is_member: NDArray[np.bool_]
    weights: Floats

    @classmethod
    def of(cls, scores: Floats, is_member: NDArray[np.bool_]) -> Self:
        return cls(scores, is_member, np.ones(len(scores)))

    def merge(self, other: "ClassScores", most: int) -> "ClassScores":
        """Join two sets of rows, and thin them if there are more than `most`."""
        scores, weights = np.append(self.scores, other.scores), np.append(self.weights, other.weights)
        return ClassScores(scores, np.append(self.is_member, other.is_member), weights).thinned(most)

    def thinned(self, most: int) -> "ClassScores":
        """Past `most` rows, reduce members and others each to their quantiles."""
        if len(self.scores) <= most:
            return self
        sides = [
            _thinned(self.scores[side], self.weights[side], max(most // 4, 1))
            for side in (self.is_member, ~self.is_member)
        ]
        scores, weights = map(np.concatenate, zip(*sides, strict=True))
        return ClassScores(scores, np.arange(len(scores)) < len(sides[0][0]), weights)

    def auc(self) -> tuple[float, Interval] | None:
        """Return the AUC and its 95% interval: DeLong's variance, in Wilson's interval for a share.

        A few cases may all be easy, and then their variance is 0. So it is at least what their number allows.
        """
        members, others = self.weights * self.is_member, self.weights * ~self.is_member
        n_members, n_others = members.sum(), others.sum()
        if not n_members or not n_others:
            return None
        ties = np.unique(self.scores, return_inverse=True)[1]
        members, others = np.bincount(ties, members) / n_members, np.bincount(ties, others) / n_others
        beaten, beaten_by = np.cumsum(others) - others / 2, 1 - np.cumsum(members) + members / 2
        auc = min(float(members @ beaten), 1.0)
        variance = members @ (beaten - auc) ** 2 / max(n_members - 1, 1)
        variance += others @ (beaten_by - auc) ** 2 / max(n_others - 1, 1)
        size = 3 * n_members * n_others / (n_members + n_others + 1)
        size = min(size, auc * (1 - auc) / variance) if variance > 0 and 0 < auc < 1 else size
        added = Z95**2 / size
        centre, margin = auc + added / 2, np.sqrt(added * auc * (1 - auc) + added**2 / 4)
        return auc, (
            max(float(centre - margin) / (1 + added), 0.0),
            min(float(centre + margin) / (1 + added), 1.0),
        )

    def calibration_slope(self) -> tuple[float, Interval] | None:
        """Regress the class on the logit of its probability (Cox). Below 1, the risks are too extreme."""
        rows = self.thinned(_SLOPE_ROWS)
        logits = special.logit(rows.scores.clip(_SMALLEST_RISK, 1 - _SMALLEST_RISK))
        if self.is_member.all() or not self.is_member.any() or np.ptp(logits) < _SMALLEST_RISK:
            return None
        design = np.column_stack([np.ones(len(logits)), logits - logits.mean()])
        found = estimate(Rows(design, rows.is_member.astype(np.int64), 2, rows.weights))
        if found.undetermined.any() or not found.converged:
            return None
        slope, margin = float(found.coefficients[0, 1]), Z95 * float(found.covariance[1, 1]) ** 0.5
        return slope, (slope - margin, slope + margin)

    def average_precision(self) -> float | None:
        if not self.is_member.any():
            return None
        ties = np.unique(-self.scores, return_inverse=True)[1]
        members, rows = np.bincount(ties, self.weights * self.is_member), np.bincount(ties, self.weights)
        return float(np.average(members.cumsum() / rows.cumsum(), weights=members))

    def brier(self) -> float:
        return float(np.average((self.scores - self.is_member) ** 2, weights=self.weights))

    def mean(self) -> float:
        return float(np.average(self.scores, weights=self.weights))

    def calibration(self) -> tuple[CalibrationBin, ...]:
        """Cut the rows at the deciles of their probabilities. Equal probabilities stay together."""
        levels = np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS
        edges = np.quantile(self.scores, levels, weights=self.weights, method="inverted_cdf")
        bins = edges.searchsorted(self.scores)
        totals = (
            np.bincount(bins, self.weights * each).tolist() for each in (1, self.scores, self.is_member)
        )
        return tuple(
            CalibrationBin(predicted / rows, members / rows, round(rows))
            for rows, predicted, members in zip(*totals, strict=True)
            if rows
        )


def _thinned(scores: Floats, weights: Floats, kept: int) -> tuple[Floats, Floats]:
    if len(scores) <= kept:
        return scores, weights
    quantiles = np.quantile(scores, (np.arange(kept) + 0.5) / kept, weights=weights, method="inverted_cdf")
    return quantiles, np.full(kept, weights.sum() / kept)
