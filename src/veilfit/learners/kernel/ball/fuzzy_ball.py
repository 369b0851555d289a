"""FPCC-MEB: one calibrated ball per class, from labels, group counts or both."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from veilfit.errors import InputError, listing, warn
from veilfit.learners.kernel.ball import checks
from veilfit.learners.kernel.ball.bandwidths import Roster
from veilfit.learners.kernel.ball.fuzzy_rule import FuzzyRuleClassifier
from veilfit.learners.kernel.ball.solver import MAX_CLOUD_ROWS, TOLERANCE, Enclosure, Members, enclose
from veilfit.learners.kernel.kernels import Floats, Integers, Kernel, Rows
from veilfit.learners.supervision import Supervision, read_supervision

# The purity that the paper advises.
PURE_ENOUGH = 0.8
_SEARCH_TOLERANCE = 1e-4
_ADVICE = "ProportionClassifier (--classifier proportion) learns from mixed groups."


class FuzzyBallClassifier(FuzzyRuleClassifier):
    """Classify by one enclosing ball per class, calibrated by groups whose labels are hidden (FPCC-MEB).

    A class's ball encloses its labelled rows and its *cloud*: the unlabelled rows of all groups in which
    it has the largest share. The groups must be nearly pure; for mixed ones use `ProportionClassifier`.
    The model holds training rows, and the ball that holds a row tells its label or its group's majority.

    Numbers are used as they are, so scale them first if their units differ. A table with categories is
    one-hot encoded, and its numbers are standardised.

    Parameters
    ----------
    gamma : "auto", "scale", float or sequence of float, default="auto"
        The kernel is exp(-gamma d²). "auto" chooses one value per class from the paper's grid, by
        cross-validation on the known labels and group shares; it weighs all classes equally, and looks
        at a sample of a large table. A sequence gives one value per class, in sorted order.
    nu : float or None, default=None
        The largest share of a class's rows that may lie outside its ball. None gives hard balls.
    max_cloud_rows : int or None, default=2048
        As for `EnclosingBall`.

    Attributes
    ----------
    classes_, gamma_, radius_ : ndarray of shape (n_classes,)
    purity_ : ndarray of shape (n_classes,)
        The share of each cloud that belongs to its class (p); NaN for a class with no cloud.

    Examples
    --------
    >>> X = [[0.0], [0.4], [0.8], [1.0], [9.0], [0.2], [8.0], [8.4], [9.5], [10.0]]
    >>> counts = {"north": {"no": 4, "yes": 1}, "south": {"no": 1, "yes": 4}}
    >>> model = FuzzyBallClassifier(gamma=0.05).fit(X, groups=["north"] * 5 + ["south"] * 5, counts=counts)
    >>> model.predict([[0.5], [9.2]]).tolist()
    ['no', 'yes']
    """

    def __init__(
        self,
        gamma: str | float | Sequence[float] = "auto",
        nu: float | None = None,
        *,
        max_cloud_rows: int | None = MAX_CLOUD_ROWS,
    ) -> None:
        self.gamma = gamma
        self.nu = nu
        self.max_cloud_rows = max_cloud_rows

    def fit(
        self, X: Any, y: Any = None, *, groups: Any = None, counts: Any = None, proportions: Any = None
    ) -> Self:
        """Fit the balls.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,), optional
            The labels that are known, and None or NaN elsewhere.
        groups : array-like of shape (n_rows,), optional
            Each row's group id, and None or NaN for a row in no group.
        counts, proportions : table, optional
            One of the two, indexed by group id, with a column per class.
        """
        checks.check_ball_options(self.nu, self.max_cloud_rows)
        rows = self._training_rows(X)
        known = read_supervision(rows.shape[0], y, groups, counts, proportions)
        shares = _hidden_shares(known)
        rosters = [_roster(known, shares, code) for code in range(len(known.classes))]
        self.classes_ = known.classes
        self.purity_ = np.array([roster.proportion if roster.cloud.any() else np.nan for roster in rosters])
        self._check_rosters(rosters)

        def shares_of(numbers: Integers) -> Floats:
            labels = known.labels[numbers, None]
            return np.where(labels >= 0, labels == np.arange(len(rosters)), shares[known.groups[numbers]])

        return self._fit_rosters(rows, rosters, shares_of)

    def _fit_rosters(
        self, rows: Rows, rosters: Sequence[Roster], shares_of: Callable[[Integers], Floats]
    ) -> Self:
        rough = partial(self._enclose, tolerance=_SEARCH_TOLERANCE)
        self._fit_balls(rows, rosters, shares_of, self._enclose, rough)
        return self

    def _enclose(self, gamma: float, members: Members, tolerance: float = TOLERANCE) -> Enclosure:
        return enclose(Kernel("rbf", gamma), members, self.nu, tolerance, self.max_cloud_rows)

    def _check_rosters(self, rosters: Sequence[Roster]) -> None:
        empty = self.classes_[[len(roster.numbers) == 0 for roster in rosters]]
        if len(empty):
            subject = f"Class {listing(empty)} leads" if len(empty) == 1 else f"Classes {listing(empty)} lead"
            raise InputError(
                f"{subject} no group and no row is labelled so, which leaves a ball with no rows to enclose. "
                f"The groups are too mixed for balls. {_ADVICE}"
            )
        if (self.purity_ < PURE_ENOUGH - 1e-9).any():
            worst = np.nanargmin(self.purity_)
            warn(
                f'The groups are too mixed for balls: those that class "{self.classes_[worst]}" leads are '
                f"only {self.purity_[worst]:.1%} that class, and balls need {PURE_ENOUGH:.0%}. {_ADVICE}"
            )


def _hidden_shares(known: Supervision) -> Floats:
    """Return the classes' shares of each group's unlabelled rows, then zeros for the rows in no group."""
    hidden = np.maximum(known.counts - known.labelled_counts, 0)
    shares = hidden / np.maximum(hidden.sum(axis=1, keepdims=True), 1e-300)
    return np.vstack([shares, np.zeros(len(known.classes))])


def _roster(known: Supervision, shares: Floats, code: int) -> Roster:
    """Pool the groups that a class leads, since the calibration assumes one large cloud. Ties go to both."""
    leads = (shares[:, code] > 0) & (shares[:, code] >= shares.max(axis=1) - 1e-12)
    in_cloud = (known.labels < 0) & leads[known.groups]
    numbers = np.flatnonzero(in_cloud | (known.labels == code))
    purity = shares[known.groups[in_cloud], code].mean() if in_cloud.any() else 1.0
    return Roster(numbers, in_cloud[numbers], float(purity))
