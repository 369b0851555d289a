"""Classifiers of the true label, fitted to labels that were changed at a known rate."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from veilfit.errors import warn
from veilfit.learners.boost.estimator import BoostPredictor
from veilfit.learners.kernel.ball.bandwidths import Roster
from veilfit.learners.kernel.ball.fuzzy_ball import PURE_ENOUGH, FuzzyBallClassifier
from veilfit.learners.linear.estimator import LinearPredictor
from veilfit.learners.randomised.additive import AdditivePath
from veilfit.learners.randomised.boosting import fit_trees
from veilfit.learners.randomised.likelihood import ReleasedLabels
from veilfit.learners.threads import one_blas_thread
from veilfit.learners.trees.forest import Forest
from veilfit.tables.features.mixed import Features

_FOLDS = 5
_PLENTY = 200_000
"""With more rows, one fold of a tenth is enough, and the rows in it are not missed."""
_CLEAR_GAIN = 2.0
"""In log likelihood. The model is chosen on the same folds, so a smaller gain may be luck."""
_TREES_MARGIN = (0.0, 100.0), (-_CLEAR_GAIN, 4.0)
"""How far trees may trail the additive model and still be chosen, against what that model gains over the shares.
With little signal they must clearly lead. With much, they ranked true labels better even when slightly behind."""


class RandomisedLabelClassifier:
    """Maximises the likelihood of the released labels, with `linear`, `boost`, or with "auto" the better.

    Attributes
    ----------
    predictor_ : LinearPredictor or BoostPredictor
    """

    def __init__(self, family: str, seed: int | None) -> None:
        self._family, self._rng = family, np.random.default_rng(seed)

    def fit(self, features: Features, labels: ReleasedLabels) -> Self:
        self.classes_ = np.arange(labels.n_classes)
        n_rows = len(labels.codes)
        dealt = self._rng.permutation(n_rows) % (_FOLDS if n_rows <= _PLENTY else 10)
        folds = (
            [dealt == fold for fold in range(_FOLDS if n_rows <= _PLENTY else 1)] if n_rows >= _FOLDS else []
        )
        with one_blas_thread():
            path = AdditivePath(features, labels, folds)
            loss, trees = min(path.losses), None
            if self._family != "linear" and folds:
                start, logits = path.start()
                trees = fit_trees(features, labels, folds, logits, int(self._rng.integers(2**30)))
            margin = np.interp(path.constant_loss - loss, *_TREES_MARGIN)
            self.predictor_: LinearPredictor | BoostPredictor
            if trees is not None and (self._family == "boost" or trees.loss < loss + margin):
                self.predictor_, loss = BoostPredictor(Forest.joined(trees.forests), start), trees.loss
            else:
                self.predictor_ = path.refitted()
        if loss > path.constant_loss - _CLEAR_GAIN:
            warn(
                "The model predicts held-out released labels no better than the classes' shares do. The release "
                "may have too few rows for its epsilon, or attributes that say little about the label."
            )
        return self


def imputed_labels(features: Features, labels: ReleasedLabels, seed: int | None) -> NDArray[np.int64]:
    """Draw each row's true class from its posterior, for a classifier that can only take labels as true."""
    prior = RandomisedLabelClassifier("auto", seed).fit(features, labels).predictor_.scores(features.values)
    return np.random.default_rng(seed).multinomial(1, labels.posterior(prior)).argmax(axis=1)


class CloudClassifier(FuzzyBallClassifier):
    """FPCC-MEB in which the rows that were released as a class are its cloud, whose purity is known."""

    def fit_released(self, X: Any, labels: ReleasedLabels) -> Self:
        rows, self.classes_ = self._training_rows(X), np.unique(labels.codes)
        clouds = ReleasedLabels(np.arange(labels.n_classes), labels.n_classes, labels.flip_rate)
        shares = clouds.posterior(labels.shares())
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
