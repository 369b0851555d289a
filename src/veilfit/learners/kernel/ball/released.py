"""Balls for labels that randomised response has changed."""

from typing import Any, Self

import numpy as np

from veilfit.errors import warn
from veilfit.learners.kernel.ball.bandwidths import Roster
from veilfit.learners.kernel.ball.fuzzy_ball import PURE_ENOUGH, FuzzyBallClassifier
from veilfit.learners.likelihoods.labels import Labels


class CloudClassifier(FuzzyBallClassifier):
    """FPCC-MEB in which the rows that were released as a class are its cloud, whose purity is known."""

    def fit_released(self, X: Any, labels: Labels) -> Self:
        rows, self.classes_ = self._training_rows(X), np.unique(labels.codes)
        clouds = Labels(np.arange(labels.n_classes), labels.n_classes, labels.flip_rate)
        shares = clouds.posterior(labels.overall_shares())
        self.purity_ = shares.diagonal()[self.classes_]
        if self.purity_.min() < PURE_ENOUGH:
            warn(
                f"Of the rows released with one of the labels, only {self.purity_.min():.0%} truly have it, and "
                f"balls need {PURE_ENOUGH:.0%}. Leave out --classifier for a better model."
            )
        members = [np.flatnonzero(labels.codes == code) for code in self.classes_]
        rosters = [
            Roster(numbers, np.ones(len(numbers), dtype=bool), float(purity))
            for numbers, purity in zip(members, self.purity_, strict=True)
        ]
        return self._fit_rosters(
            rows, rosters, lambda numbers: shares[labels.codes[numbers]][:, self.classes_]
        )
