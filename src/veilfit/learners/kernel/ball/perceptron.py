"""The fuzzy kernel hyperball perceptron (FKHP), with an update rule of our own."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from veilfit.errors import InputError
from veilfit.learners.kernel.ball.bandwidths import Roster
from veilfit.learners.kernel.ball.fuzzy_rule import FuzzyRuleClassifier
from veilfit.learners.kernel.ball.hyperball import enclose_by_corrections
from veilfit.learners.kernel.ball.solver import Enclosure, Members
from veilfit.learners.supervision import read_supervision


class HyperballPerceptron(FuzzyRuleClassifier):
    """Classify by one ball per class, each found by repeated corrections instead of a quadratic programme.

    This is the method that Hu and Wang (2012) compare with, FKHP. They do not give its update rule, so
    the rule is ours: move the centre towards the farthest row outside the ball, and grow the radius.
    It needs every label. Input is treated as by `FuzzyBallClassifier`, and the model holds training rows.

    Parameters
    ----------
    gamma : "auto", "scale", float or sequence of float, default="auto"
        As for `FuzzyBallClassifier`.

    Attributes
    ----------
    classes_, gamma_, radius_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> model = HyperballPerceptron(gamma=0.1).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    >>> model.predict([[1.5], [5.5]]).tolist(), model.is_fuzzy([[1.5], [5.5]]).tolist()
    (['a', 'b'], [False, True])
    """

    def __init__(self, gamma: str | float | Sequence[float] = "auto") -> None:
        self.gamma = gamma

    def fit(self, X: Any, y: Any) -> Self:
        """Fit a ball to the rows of each class."""
        rows = self._training_rows(X)
        known = read_supervision(rows.shape[0], y, None, None, None)
        if (known.labels < 0).any():
            raise InputError(
                "y has missing labels (None or NaN). Drop those rows, or use FuzzyBallClassifier."
            )
        self.classes_, codes = known.classes, np.arange(len(known.classes))
        members = [np.flatnonzero(known.labels == code) for code in codes]
        rosters = [Roster(numbers, np.zeros(len(numbers), dtype=bool), 1.0) for numbers in members]
        self._fit_balls(rows, rosters, lambda some: 1.0 * (known.labels[some, None] == codes), _fit, _fit)
        return self


def _fit(gamma: float, members: Members) -> Enclosure:
    return enclose_by_corrections(gamma, members.rows)
