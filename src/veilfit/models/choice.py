"""The classifiers that `train` offers, and which suits a table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from veilfit.errors import InputError, suggestion
from veilfit.learners import network
from veilfit.learners.boost import estimator as boost
from veilfit.learners.c45 import estimator as c45
from veilfit.learners.counts import estimator as proportion
from veilfit.learners.kernel.ball import fuzzy_ball, fuzzy_rule
from veilfit.learners.kernel.svm import estimator as svc
from veilfit.learners.linear import estimator as linear
from veilfit.learners.logistic.fitting import LogisticClassifier
from veilfit.learners.logistic.predictor import LogisticPredictor
from veilfit.learners.logits import LogitModel
from veilfit.learners.predictor import Predictor
from veilfit.tables.features.mixed import Features

MOST_VALUES = 500_000_000
"""Training holds the rows in memory, at about 24 bytes for each value."""
_SVM_ROWS = 10_000
_FEW_CASES, _MANY_CASES = 30, 5_000
"""Cases are the rows outside the largest class. With fewer, held-out rows cannot tell `linear` from `boost`.
With more, `boost` was at least as good on every public table."""
_MANY_NEW_CASES = 20_000
"""A private model's labels are nearly additive, so `linear` helps for longer."""
RARE_SHARE = 0.15
"""An outcome is rare if the cases are at most this share of the rows."""
_FEW_NEW_CASES = 1_000
"""Where a private model drew so few rare cases, their finer structure is its noise, which held-out rows share."""
_LIKELY, _CLEAR = 1.0, 3.0
"""Leads on held-out rows, in standard errors: enough to give up `linear` for a rare outcome, and to stop early."""


@dataclass(frozen=True)
class Learner:
    name: str
    estimator: Any
    predictor: type[Predictor]
    input: str
    """The kind of matrix that it takes: coded or scaled."""
    most_rows: int
    """Past this, training would take hours."""
    takes_counts: bool = False

    def create(self, **settings: Any) -> Any:
        """Make the estimator, with those of the settings that it has."""
        estimator = self.estimator()
        return estimator.set_params(**{k: v for k, v in settings.items() if k in estimator.get_params()})


LEARNERS = {
    learner.name: learner
    for learner in (
        Learner("boost", boost.BoostClassifier, LogitModel, "coded", 100_000_000),
        Learner("linear", linear.LinearClassifier, LogitModel, "coded", 2_000_000),
        Learner("proportion", proportion.ProportionClassifier, LogitModel, "coded", 20_000_000, True),
        Learner("bp", network.NetworkClassifier, network.NetworkPredictor, "scaled", 20_000_000),
        Learner("c45", c45.C45Classifier, c45.C45Predictor, "coded", 5_000_000),
        Learner("ball", fuzzy_ball.FuzzyBallClassifier, fuzzy_rule.BallPredictor, "scaled", 2_000_000, True),
        Learner("logistic", LogisticClassifier, LogisticPredictor, "coded", 20_000_000),
        Learner("svm", svc.TunedSVC, svc.SVMPredictor, "scaled", 100_000),
    )
}


def check_name(name: str) -> None:
    if name != "auto" and name not in LEARNERS:
        raise InputError(f'There is no classifier "{name}". {suggestion(str(name), ["auto", *LEARNERS])}')


def choose(name: str, n_rows: int, n_values: int, *, from_counts: bool, preferred: str) -> Learner:
    """Resolve "auto", and refuse a classifier that cannot do the job. `preferred` is the form's."""
    if name == "auto":
        name = "proportion" if from_counts else preferred if n_rows <= _SVM_ROWS else "boost"
    if from_counts and not LEARNERS[name].takes_counts:
        raise InputError(
            f"{name} needs each row's label, and here there are counts. Use --classifier proportion or ball."
        )
    able = [
        other
        for other in LEARNERS.values()
        if n_rows <= other.most_rows and other.takes_counts >= from_counts
    ]
    if n_values > MOST_VALUES or not able:
        raise InputError(
            f"{n_rows:,} rows with {n_values:,} values are too many for any classifier, since training works in "
            "memory. Use a sample of the rows."
        )
    if n_rows > LEARNERS[name].most_rows:
        raise InputError(
            f"{name} takes up to {LEARNERS[name].most_rows:,} rows, and there are {n_rows:,}. "
            f"Use --classifier {able[0].name}."
        )
    return LEARNERS[name]


def fit_linear_or_svm(
    features: Features, scores: Any, labels: NDArray[np.int64], seed: int | None, *, new_rows: bool
) -> Any:
    """Return `svm`, fitted, unless the outcome is rare and `linear` suits it better.

    The SVM is tuned for accuracy, which it often gets by ignoring a rare class.
    """
    if _cases(labels) > RARE_SHARE * len(labels):
        return svc.TunedSVC(random_state=seed).fit(scores, labels)
    additive = linear.LinearClassifier(seed).fit(features, labels)
    if _cases(labels) < (_FEW_NEW_CASES if new_rows else _FEW_CASES) or not additive.held_out_:
        return additive
    machine = svc.TunedSVC(random_state=seed).fit(scores, labels)
    losses = np.concatenate([losses for _, losses in additive.held_out_])
    # The two were scored on different folds, so the difference has the standard error of a whole loss.
    lead = (losses.mean() - machine.held_out_loss_) * np.sqrt(len(losses)) / (losses.std() or np.inf)
    return machine if lead > _LIKELY else additive


def fit_linear_or_boost(
    features: Features, labels: NDArray[np.int64], seed: int | None, *, new_rows: bool = False
) -> Any:
    """Return whichever predicts held-out rows best: `linear`, `boost`, or their mean. With many cases, `boost`."""
    trees = boost.BoostClassifier(seed)
    cases, is_binary = _cases(labels), np.count_nonzero(np.bincount(labels)) == 2
    many = _MANY_NEW_CASES if new_rows and is_binary else _MANY_CASES
    if cases > many or len(labels) > LEARNERS["linear"].most_rows:
        return trees.fit(features, labels)
    additive = linear.LinearClassifier(seed).fit(features, labels)
    if cases < _FEW_CASES:
        return additive
    codes, gains, best, lead = additive.classes_.searchsorted(labels), np.zeros((1 + is_binary, 0)), 0, 0.0
    for rows, losses in additive.held_out_:
        rest = np.delete(np.arange(len(labels)), rows)
        fitted = trees.fit(replace(features, values=features.values[rest]), codes[rest]).predictor_
        rivals = [fitted.scores(features.values[rows])[np.arange(len(rows)), codes[rows]]]
        if is_binary:
            both = np.clip([rivals[0], np.exp(-losses)], 1e-12, 1 - 1e-12)
            rivals.append(special.expit(special.logit(both).mean(axis=0)))
        # Squared error, since log loss would judge trees on a small table by their few confident mistakes.
        gains = np.hstack([gains, np.expm1(-losses) ** 2 - (1 - np.array(rivals)) ** 2])
        best = int(gains.mean(axis=1).argmax())
        lead = gains[best].mean() * np.sqrt(gains.shape[1]) / (gains[best].std() or np.inf)
        if abs(lead) > _CLEAR:
            break
    if lead <= (_LIKELY if cases <= RARE_SHARE * len(labels) else 0.0):
        return additive
    trees.fit(features, labels)
    if best:
        trees.predictor_ = trees.predictor_.averaged_with(additive.predictor_)
    return trees


def _cases(labels: NDArray[np.int64]) -> int:
    return int(len(labels) - np.bincount(labels).max())
