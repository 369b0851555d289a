"""Gradient-boosted trees that need no tuning."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, check_random_state

from veilfit import progress
from veilfit.learners.labelled import read_labels, sample_by_class
from veilfit.learners.linear.estimator import LinearPredictor
from veilfit.learners.threads import thread_count
from veilfit.learners.trees.forest import Forest
from veilfit.machine import import_lightgbm
from veilfit.storage.state import State, Stored
from veilfit.tables.features.mixed import Features, fit_features, read_features

_SMALL = 1_000  # With fewer rows, those held out are too few to say when to stop.
_PLENTY = 20_000  # With more, the rows held out are not missed.
_HELD_OUT = 0.125
_MANY_VALUES = 20
_SMALL_ROUNDS, _MOST_ROUNDS, _PATIENCE = 120, 1_000, 25


@dataclass(frozen=True, eq=False)
class BoostPredictor:
    """Trees that add up to the log-odds of the second class, or to one logit for each of several."""

    kind: ClassVar[str] = "boost"
    probabilistic: ClassVar[bool] = True
    embeds_rows: ClassVar[bool] = False

    forest: Forest
    start: LinearPredictor | None = None
    """An additive model that the trees correct."""

    def scores(self, X: Any) -> NDArray[np.float64]:
        logits = self.forest.raw_scores(X)
        if self.start is not None:
            logits += np.diff(self.start.logits(X)) if logits.shape[1] == 1 else self.start.logits(X)
        return special.expit(logits * [-1, 1]) if logits.shape[1] == 1 else special.softmax(logits, axis=1)

    def averaged_with(self, other: LinearPredictor) -> Self:
        """Return the model whose logits are the mean of these trees' and an additive model's."""
        halved = replace(other, effects=other.effects / 2, intercepts=other.intercepts / 2)
        return replace(
            self, forest=replace(self.forest, leaf_values=self.forest.leaf_values / 2), start=halved
        )

    def to_state(self) -> State:
        return {"forest": self.forest.to_state()} | ({"start": self.start.to_state()} if self.start else {})

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> Self:
        forest = Forest.from_state(stored.child("forest"), n_features, 1 if n_classes == 2 else n_classes)
        if not stored.has("start"):
            return cls(forest)
        return cls(forest, LinearPredictor.from_state(stored.child("start"), n_features, n_classes))


class BoostClassifier(ClassifierMixin, BaseEstimator):
    """LightGBM, with its settings and its number of rounds chosen from the training rows.

    It takes numbers, categories and missing values, dense or sparse.

    Parameters
    ----------
    random_state : int, RandomState or None
        Chooses the rows held out, and the columns offered to each split.
    """

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        lightgbm = import_lightgbm()  # Prediction does without it.

        features = fit_features(self, X)
        self.classes_, labels = read_labels(y, features.shape[0])
        random = check_random_state(self.random_state)
        settings = _settings(features, len(self.classes_), int(random.randint(2**31 - 1)))
        values = sparse.csr_matrix(features.values) if sparse.issparse(features.values) else features.values
        categorical = np.flatnonzero(features.cardinalities).tolist()
        rows = lightgbm.Dataset(values, labels, categorical_feature=categorical, params=settings).construct()
        held_out = sample_by_class(labels, _HELD_OUT, random)

        with progress.task("Boosting") as advance:
            tick: list[Any] = [lambda _: advance(1)]
            if len(labels) < _SMALL or not held_out.any():
                booster = lightgbm.train(settings, rows, _SMALL_ROUNDS, callbacks=tick)
            else:
                booster = lightgbm.train(
                    settings,
                    rows.subset(np.flatnonzero(~held_out).tolist()),
                    _MOST_ROUNDS,
                    valid_sets=[rows.subset(np.flatnonzero(held_out).tolist())],
                    callbacks=[*tick, lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=1e-4)],
                )
                if len(labels) < _PLENTY:
                    rounds = round(booster.best_iteration / (1 - _HELD_OUT))
                    booster = lightgbm.train(settings, rows, rounds, callbacks=tick)
        self.predictor_ = BoostPredictor(Forest.from_booster(booster))
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "predictor_")
        return self.predictor_.scores(read_features(self, X).values)

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _is_continuous(values: NDArray[np.float64]) -> bool:
    """LightGBM's random thresholds leave out a column's last one, which for sex coded 1 and 2 is all it has."""
    return all(len(np.unique(column)) >= _MANY_VALUES for column in values.T)


def _settings(features: Features, n_classes: int, seed: int) -> dict[str, Any]:
    n_rows, is_sparse = features.shape[0], sparse.issparse(features.values)
    objective = (
        {"objective": "binary"} if n_classes == 2 else {"objective": "multiclass", "num_class": n_classes}
    )
    return {
        **objective,
        "learning_rate": 0.1,
        "num_leaves": int(np.clip(np.sqrt(n_rows) / 10, 12, 127)),
        "min_data_in_leaf": int(np.clip(n_rows // 40, 1, 5 if is_sparse else 20)),
        "min_data_in_bin": 1,
        "min_data_per_group": int(np.clip(n_rows // 40, 1, 50)),
        "cat_smooth": float(np.clip(n_rows / 100, 1, 10)),
        "feature_fraction_bynode": 0.5,
        "feature_pre_filter": False,
        # Random thresholds smooth the boundary where there are too few rows to place it.
        "extra_trees": n_rows < _SMALL and not is_sparse and _is_continuous(features.values),
        # A rare class has almost no curvature, and an unchecked Newton step on it diverges.
        "lambda_l2": 1.0,
        "max_delta_step": 4.0,
        "seed": seed,
        "deterministic": True,
        "force_row_wise" if is_sparse else "force_col_wise": True,
        # Threads that wait for each other at every small split cost more than they save.
        "num_threads": thread_count() if features.values.size > 10**6 else 1,
        "verbose": -1,
    }
