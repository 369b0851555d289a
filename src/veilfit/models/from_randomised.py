"""Fitting a classifier to labels that randomised response has changed."""

from typing import Any

from veilfit.learners.randomised.estimator import CloudClassifier, RandomisedLabelClassifier, imputed_labels
from veilfit.learners.randomised.likelihood import ReleasedLabels
from veilfit.models.choice import Learner
from veilfit.storage.state import Stored
from veilfit.tables.features.mixed import Features


def read_flip_rate(details: Stored, n_classes: int) -> float:
    flip_rate = details.number("flip_rate", 0, 1)
    details.require(flip_rate * n_classes < n_classes - 1, "at its flip rate, the labels would say nothing")
    return flip_rate


def fit_randomised(
    learner: Learner, auto: bool, features: Features, matrix: Any, labels: ReleasedLabels, seed: int | None
) -> Any:
    """Return a fitted estimator of the true label. `matrix` is the rows as `learner` takes them."""
    if learner.name == "ball":
        return CloudClassifier().fit_released(matrix, labels)
    if learner.name == "logistic":
        return learner.create().fit(features, labels.codes, flip_rate=labels.flip_rate)
    if learner.name in ("boost", "linear"):
        return RandomisedLabelClassifier("auto" if auto else learner.name, seed).fit(features, labels)
    return learner.create(random_state=seed).fit(matrix, imputed_labels(features, labels, seed))
