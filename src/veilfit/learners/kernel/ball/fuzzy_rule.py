"""One ball per class and the fuzzy rule between them: what FPCC-MEB and FKHP have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from veilfit import progress
from veilfit.learners.kernel.ball import checks
from veilfit.learners.kernel.ball.bandwidths import Fit, Roster, choose_gammas
from veilfit.learners.kernel.ball.solver import Ball
from veilfit.learners.kernel.kernels import Floats, Integers, Kernel, Rows, as_rows
from veilfit.storage.state import State, Stored, matrix_state
from veilfit.tables.features.encoder import TableEncoder
from veilfit.tables.features.mixed import is_table


@dataclass(frozen=True)
class BallPredictor:
    """A Gaussian-kernel ball for each class. The scores are the memberships."""

    kind: ClassVar[str] = "ball"
    probabilistic: ClassVar[bool] = False
    embeds_rows: ClassVar[bool] = True

    balls: tuple[Ball, ...]

    def scores(self, X: Any) -> Floats:
        rows = as_rows(X)
        return np.column_stack([ball.membership(rows) for ball in self.balls])

    def to_state(self) -> State:
        return {"balls": [_ball_state(ball) for ball in self.balls]}

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> Self:
        balls = stored.children("balls")
        stored.require(len(balls) == n_classes, "there is not one ball for each class")
        return cls(tuple(_stored_ball(ball, n_features) for ball in balls))


def _ball_state(ball: Ball) -> State:
    return {
        "gamma": ball.kernel.gamma,
        "rows": matrix_state(ball.rows),
        "weights": ball.weights,
        "centre_norm": ball.centre_norm,
        "squared_radius": ball.squared_radius,
    }


def _stored_ball(stored: Stored, n_features: int) -> Ball:
    rows = stored.matrix("rows", n_features)
    weights = stored.floats("weights", (rows.shape[0],))
    stored.require(len(weights) > 0 and np.abs(weights).max() < 1e100, '"weights" is empty or out of range')
    return Ball(
        Kernel("rbf", stored.number("gamma", low=1e-300, high=1e300)),
        rows,
        weights,
        stored.number("centre_norm", low=-1e-6, high=1e100),
        stored.number("squared_radius", low=0),
    )


class FuzzyRuleClassifier(ClassifierMixin, BaseEstimator):
    """The base of the classifiers that give a row to the class in whose ball it has most membership."""

    gamma: Any
    classes_: NDArray[Any]

    def _training_rows(self, X: Any) -> Rows:
        """Encode a table. If it has categories, its numbers are standardised to weigh about as much."""
        self._encoder: TableEncoder | None = None
        self._scales: Floats | None = None
        if not sparse.issparse(X) and is_table(X):
            self._encoder = TableEncoder().set_output(transform="default").fit(X)
            rows = as_rows(self._encoder.transform(X))
            self.__dict__.pop("feature_names_in_", None)
            for name in {"n_features_in_", "feature_names_in_"} & vars(self._encoder).keys():
                setattr(self, name, getattr(self._encoder, name))
        else:
            rows = checks.read_rows(self, X, reset=True)
        checks.check_magnitude(rows)
        if self._encoder and not sparse.issparse(rows) and any(c.is_category for c in self._encoder.schema_):
            # Indicators stay 0 or 1: standardised, a rare category would be an outlier that sets the radius.
            spreads, is_indicator = rows.std(axis=0), ((rows == 0) | (rows == 1)).all(axis=0)
            self._scales = np.where(is_indicator | (np.ptp(rows, axis=0) == 0), 1.0, spreads)
        return rows if self._scales is None else rows / self._scales

    def _fit_balls(
        self,
        rows: Rows,
        rosters: Sequence[Roster],
        shares_of: Callable[[Integers], Floats],
        fit: Fit,
        rough: Fit,
    ) -> None:
        """Choose the bandwidths with `rough`, if they are not given, and then `fit` each class's ball."""
        given = self._given_gammas(rows)
        self.gamma_ = choose_gammas(rows, rosters, shares_of, rough) if given is None else given
        balls = []
        for place in progress.track(range(len(rosters)), "Fitting one ball per class"):
            found = fit(float(self.gamma_[place]), rosters[place].members(rows))
            checks.warn_of_shortfalls(found, f'class "{self.classes_[place]}"')
            balls.append(found.ball)
        self.predictor_ = BallPredictor(tuple(balls))
        self.radius_ = np.sqrt([ball.squared_radius for ball in balls])

    def _given_gammas(self, rows: Rows) -> Floats | None:
        gamma, n_classes = self.gamma, len(self.classes_)
        if isinstance(gamma, str) and gamma in ("auto", "scale"):
            return None if gamma == "auto" else np.full(n_classes, checks.scale_gamma(rows))
        each = list(gamma) if np.ndim(gamma) == 1 else [gamma] * n_classes
        checks.require(
            len(each) == n_classes and all(checks.is_number(one) and one > 0 for one in each),
            "gamma",
            gamma,
            f'"auto", "scale", a positive number, or one for each of the {n_classes} classes',
        )
        return np.array(each, dtype=np.float64)

    def membership(self, X: Any) -> Floats:
        """Return each row's membership of each class's ball, in the order of `classes_`.

        It is 1 at the centre, 1/2 on the surface, and less outside. These are not probabilities.
        """
        check_is_fitted(self, "predictor_")
        rows = checks.read_rows(self, X, reset=False) if self._encoder is None else self._encoder.transform(X)
        return self.predictor_.scores(rows if self._scales is None else rows / self._scales)

    def is_fuzzy(self, X: Any) -> NDArray[np.bool_]:
        """Tell which rows lie in no ball or in several, so that only their memberships decide."""
        return np.count_nonzero(self.membership(X) >= 0.5, axis=1) != 1

    def decision_function(self, X: Any) -> Floats:
        """Return the memberships; for two classes, the second less the first."""
        memberships = self.membership(X)
        return memberships[:, 1] - memberships[:, 0] if memberships.shape[1] == 2 else memberships

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the largest membership."""
        winners = self.membership(X).argmax(axis=1)
        return self.classes_[winners]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
