"""Small trees that correct an additive model, by Fisher scoring on the likelihood of the released labels.

Each fold has a booster that does not learn from it. They advance together until the held-out likelihood stops
rising, and the model is their mean.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilfit import progress
from veilfit.learners.randomised.likelihood import Floats, ReleasedLabels
from veilfit.learners.threads import thread_count
from veilfit.learners.trees.forest import Forest
from veilfit.machine import import_lightgbm
from veilfit.tables.features.mixed import Features

_MOST_ROUNDS, _PATIENCE = 600, 20
_SETTINGS = {
    "objective": "none",
    "learning_rate": 0.1,
    "lambda_l2": 2.0,
    "max_delta_step": 4.0,
    # LightGBM estimates a leaf's rows from its curvature. At zero it may choose an empty leaf, and then it stops.
    "min_sum_hessian_in_leaf": 1e-6,
    "feature_fraction_bynode": 0.5,
    # Sorting categories by their noisy rates, as LightGBM would, overfits.
    "max_cat_to_onehot": 1024,
    "deterministic": True,
    "verbose": -1,
}
"""Chosen on held-out parts of the training rows of Adult, a health survey and a small table, at epsilon 0.3 and 1."""


@dataclass(frozen=True, eq=False)
class BoostedFit:
    forests: tuple[Forest, ...]
    """Their sum is the mean of the folds' trees."""
    loss: float
    """Of the held-out labels."""


class _Fold:
    def __init__(
        self, booster: Any, labels: ReleasedLabels, held_out: NDArray[np.bool_], start: Floats
    ) -> None:
        self.booster, self._start, self._held_out = booster, start, held_out
        self._training, self._validation = labels.take(~held_out), labels.take(held_out)
        self.loss = np.inf
        """Of the held-out labels, before the last round."""

    def derivatives(self, scores: Floats, _: Any) -> tuple[Floats, Floats]:
        logits = self._start + scores.reshape(self._start.shape)
        self.loss = self._validation.loss(logits[self._held_out])[0]
        gradient, information, own = np.zeros_like(logits), np.zeros_like(logits), ~self._held_out
        gradient[own], information[own] = (
            self._training.loss(logits[own])[1],
            self._training.information(logits[own]),
        )
        return (gradient[:, 0], information[:, 0]) if logits.shape[1] == 1 else (gradient, information)


def fit_trees(
    features: Features,
    labels: ReleasedLabels,
    folds: list[NDArray[np.bool_]],
    starts: list[Floats],
    seed: int,
) -> BoostedFit | None:
    """Boost from each fold's logits. Return None if no column can be split."""
    lightgbm, n_rows = import_lightgbm(), features.shape[0]
    values = sparse.csr_matrix(features.values) if sparse.issparse(features.values) else features.values
    # As many true labels would tell about as much as these.
    worth = n_rows * labels.signal**2
    settings = _SETTINGS | {
        "num_class": labels.n_logits,
        "num_leaves": int(np.clip(np.sqrt(worth) * labels.signal / 10, 4, 63)),
        "min_data_in_leaf": int(np.clip(n_rows // 40, 1, 20)),
        "force_row_wise" if sparse.issparse(values) else "force_col_wise": True,
        "num_threads": thread_count() if values.size > 10**6 else 1,
    }
    categorical = np.flatnonzero(features.cardinalities).tolist()
    rows = lightgbm.Dataset(values, categorical_feature=categorical, params=settings).construct()
    if not any(rows.feature_num_bin(column) > 1 for column in range(features.shape[1])):
        return None
    runs = [
        _Fold(lightgbm.Booster(settings | {"seed": seed + place}, rows), labels, fold, start)
        for place, (fold, start) in enumerate(zip(folds, starts, strict=True))
    ]
    losses: list[float] = []
    with progress.task("Boosting") as advance:
        while len(losses) <= min(_MOST_ROUNDS, int(np.argmin(losses or [0])) + _PATIENCE):
            for run in runs:
                run.booster.update(fobj=run.derivatives)
            losses.append(sum(run.loss for run in runs))
            advance(1)
    rounds, forests = 1 + int(np.argmin(losses[1:])), []
    for run in runs:
        run.booster.best_iteration = rounds
        forest = Forest.from_booster(run.booster)
        forests.append(replace(forest, leaf_values=forest.leaf_values / len(runs)))
    return BoostedFit(tuple(forests), losses[rounds])
