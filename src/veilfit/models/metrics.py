"""How well one class's scores set it apart from the rest, in memory that does not grow with the rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

Floats = NDArray[np.float64]

_CALIBRATION_BINS = 10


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
        """Join two sets of rows. Past `most`, members and others are each thinned to their quantiles."""
        scores, weights = np.append(self.scores, other.scores), np.append(self.weights, other.weights)
        is_member = np.append(self.is_member, other.is_member)
        if len(scores) <= most:
            return ClassScores(scores, is_member, weights)
        sides = [_thinned(scores[side], weights[side], max(most // 4, 1)) for side in (is_member, ~is_member)]
        scores, weights = map(np.concatenate, zip(*sides, strict=True))
        return ClassScores(scores, np.arange(len(scores)) < len(sides[0][0]), weights)

    def auc(self) -> float | None:
        if self.is_member.all() or not self.is_member.any():
            return None
        return float(metrics.roc_auc_score(self.is_member, self.scores, sample_weight=self.weights))

    def average_precision(self) -> float | None:
        if not self.is_member.any():
            return None
        return float(metrics.average_precision_score(self.is_member, self.scores, sample_weight=self.weights))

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
