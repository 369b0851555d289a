"""The driver of LightGBM: its own objective for plain labels, and Fisher scoring for any other likelihood."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from veilfit import progress
from veilfit.arrays import Floats, Mask
from veilfit.learners.likelihoods.labels import Labels
from veilfit.learners.likelihoods.likelihood import Likelihood
from veilfit.learners.logits import LogitModel
from veilfit.learners.threads import thread_count
from veilfit.learners.trees.forest import Forest
from veilfit.machine import import_lightgbm
from veilfit.tables.features.mixed import Features

_SMALL = 1_000  # With fewer rows, those held out are too few to say when to stop.
_PLENTY = 20_000
"""Rows times logits. With more, the trees are not grown again on all the rows, but only added to."""
_LAST_SHARE = 0.2
"""The rounds that are then added, as a share of those before."""
_PARTS = 8  # One is held out.
_MANY_VALUES = 20
_SMALL_ROUNDS, _MOST_ROUNDS = 120, 1_000
_LARGEST_CHANGE = 1.0


class BinnedRows:
    """The columns that trees may split, in LightGBM's form. Several boosters can share them."""

    def __init__(self, features: Features, most_sparse_columns: int | None = None, **settings: Any) -> None:
        X, self._columns = features.values, np.arange(features.shape[1])
        if sparse.issparse(X):
            # Trees pay for every column at every split, even one with too few values to fill a leaf.
            frequency = np.bincount(X.indices, minlength=X.shape[1])
            n_useful = max(np.count_nonzero(frequency >= settings.get("min_data_in_leaf", 1)), 1)
            self._columns = np.sort(np.argsort(-frequency, kind="stable")[:n_useful][:most_sparse_columns])
        self.settings = {
            "min_data_in_bin": 1,
            "min_data_in_leaf": 1,
            "feature_fraction_bynode": 0.5,
            # A rare class has almost no curvature, and an unchecked Newton step on it diverges.
            "lambda_l2": 1.0,
            "deterministic": True,
            "force_row_wise" if sparse.issparse(X) else "force_col_wise": True,
            # Threads that wait for each other at every small split cost more than they save.
            "num_threads": thread_count() if X.size > 10**6 else 1,
            "verbose": -1,
            **settings,
        }
        values = sparse.csr_matrix(X[:, self._columns]) if sparse.issparse(X) else X
        categorical = np.flatnonzero(features.cardinalities[self._columns]).tolist()
        self.dataset = import_lightgbm().Dataset(
            values, categorical_feature=categorical, params=self.settings
        )
        self.dataset.construct()

    @property
    def can_split(self) -> bool:
        return any(self.dataset.feature_num_bin(column) > 1 for column in range(len(self._columns)))

    def forest(self, booster: Any) -> Forest:
        forest = Forest.from_booster(booster)
        return replace(forest, feature=self._columns[forest.feature])


def boost_labels(features: Features, labels: Labels, seed: int | None) -> LogitModel:
    """Grow trees on plain labels, with the settings and the number of rounds chosen from the rows."""
    lightgbm, rng, n_rows = import_lightgbm(), np.random.default_rng(seed), len(labels)
    is_sparse = sparse.issparse(features.values)
    # Each of many classes has few rows and a tree of its own, so they take longer and less damped steps.
    pairs = min(labels.n_classes / 2, 16)
    rows = BinnedRows(
        features,
        objective="binary" if labels.n_classes == 2 else "multiclass",
        num_class=labels.n_logits,
        learning_rate=0.1 * pairs**0.25,
        lambda_l2=1 / pairs,
        num_leaves=int(np.clip(np.sqrt(n_rows) / 10, 12, 127)),
        min_data_in_leaf=int(np.clip(n_rows // 40, 1, 5 if is_sparse else max(20 / pairs, 10))),
        min_data_per_group=int(np.clip(n_rows // 40, 1, 50)),
        cat_smooth=float(np.clip(n_rows / 100, 1, 10)),
        feature_pre_filter=False,
        # Random thresholds smooth the boundary where there are too few rows to place it.
        extra_trees=n_rows < _SMALL and not is_sparse and _is_continuous(features.values),
        max_delta_step=4.0 / pairs**0.25,
        seed=int(rng.integers(2**31)),
    )
    whole, held_out = rows.dataset.set_label(labels.codes), labels.split(_PARTS, rng) == 0
    with progress.task("Boosting") as advance:
        tick: Any = lambda _: advance(1)  # noqa: E731
        forests: list[Forest]
        if n_rows < _SMALL or not held_out.any():
            forests, rounds = [], _SMALL_ROUNDS
        else:
            stop = lightgbm.early_stopping(max(round(25 / pairs), 10), verbose=False, min_delta=1e-4 * pairs)
            training, check = (whole.subset(np.flatnonzero(some).tolist()) for some in (~held_out, held_out))
            first = lightgbm.train(
                rows.settings,
                training,
                _MOST_ROUNDS,
                [check],
                callbacks=[tick, stop],
                keep_training_booster=True,
            )
            forests, rounds = [], round(first.best_iteration * _PARTS / (_PARTS - 1))
            if n_rows * labels.n_logits >= _PLENTY:
                forests, rounds = [rows.forest(first)], max(round(_LAST_SHARE * first.best_iteration), 1)
                whole.set_init_score(forests[0].raw_scores(features.values).ravel("F"))
        forests.append(
            rows.forest(
                lightgbm.train(rows.settings, whole, rounds, callbacks=[tick], keep_training_booster=True)
            )
        )
    return LogitModel.flat("boost", features.shape[1], np.zeros(labels.n_logits), Forest.joined(forests))


def _is_continuous(values: Floats) -> bool:
    """LightGBM's random thresholds leave out a column's last one, which for sex coded 1 and 2 is all it has."""
    return all(len(np.unique(column)) >= _MANY_VALUES for column in values.T)


class LikelihoodBooster:
    """Trees that add to some logits. They learn from the `training` units, and score all of them.

    LightGBM chooses each tree from the rows' gradients and their own Fisher information. Rows of a unit also
    inform each other, so that a tree's best length can differ from LightGBM's by a factor of the unit's size.
    The length is therefore set here, by a Newton step on the units, together with the intercept.
    """

    def __init__(
        self,
        rows: BinnedRows,
        likelihood: Likelihood,
        training: Mask,
        logits: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._rows, self._likelihood, self._is_training = (
            rows,
            likelihood,
            likelihood.repeat(training)[:, None],
        )
        self.logits, self._unscaled = logits.copy(), np.zeros_like(logits)
        self._steps: list[Floats] = []
        self._shifts: list[Floats] = []
        settings = rows.settings | {
            "objective": "none",
            "num_class": likelihood.n_logits,
            "learning_rate": 1.0,
            "num_leaves": likelihood.tuning.n_leaves,
            "min_data_in_leaf": likelihood.tuning.rows_in_leaf,
            # LightGBM estimates a leaf's rows from its curvature. At zero it may choose an empty leaf, and stop.
            "min_sum_hessian_in_leaf": 0.05,
            # Sorting categories by their noisy rates, as LightGBM would, overfits.
            "max_cat_to_onehot": 64,
            "seed": int(rng.integers(2**31)),
        }
        self._booster = import_lightgbm().Booster(settings, rows.dataset)
        self._finished = self._booster.update(fobj=lambda *_: self._derivatives())

    def advance(self) -> None:
        """Add one round of trees to the logits, and bring `losses` up to date."""
        if not self._finished:
            # LightGBM shows a round's output only when it asks for the next round's gradients.
            self._finished = self._booster.update(fobj=self._apply_last_round)

    def trees(self, n_rounds: int, weight: float) -> tuple[Forest, Floats]:
        """Return the first rounds' trees and their change to the intercept, both times `weight`."""
        n_rounds = self._booster.best_iteration = min(n_rounds, len(self._steps))
        forest, n_logits = self._rows.forest(self._booster), self._likelihood.n_logits
        steps = np.zeros(len(forest.roots))
        steps[: n_rounds * n_logits] = np.ravel(self._steps[:n_rounds])
        # A tree has one more leaf than splits, and both are stored tree after tree.
        first_leaves = np.where(forest.roots < 0, ~forest.roots, forest.roots + np.arange(len(steps)))
        leaves = forest.leaf_values * np.repeat(steps, np.diff(first_leaves, append=len(forest.leaf_values)))
        return replace(forest, leaf_values=weight * leaves), weight * sum(
            self._shifts[:n_rounds], np.zeros(n_logits)
        )

    def _derivatives(self) -> tuple[Floats, Floats]:
        likelihood = self._likelihood
        self.losses, gradient = likelihood.loss(self.logits)
        self._gradient = gradient * self._is_training
        self._roots = likelihood.information_roots(self.logits) * self._is_training
        self._unit_roots = likelihood.sums(self._roots)
        information = self._roots**2 / likelihood.row_weights[:, None]
        # What a change of intercept would absorb is no reason to split.
        response = self._roots * likelihood.repeat(self._unit_roots)
        gradient = self._gradient - response * (self._gradient.sum(axis=0) / (response.sum(axis=0) + 1e-9))
        return (gradient[:, 0], information[:, 0]) if gradient.shape[1] == 1 else (gradient, information)

    def _apply_last_round(self, unscaled: Floats, _: Any) -> tuple[Floats, Floats]:
        unscaled = unscaled.reshape(self.logits.shape)
        change, self._unscaled = unscaled - self._unscaled, unscaled.copy()
        effect = self._likelihood.sums(self._roots * change)
        intercept_information = (self._unit_roots**2).sum(axis=0) + 1
        centre = (self._unit_roots * effect).sum(axis=0) / intercept_information
        change -= centre
        curvature = ((effect - centre * self._unit_roots) ** 2).sum(axis=0)
        slope = np.einsum("ik,ik->k", self._gradient, change)
        longest = _LARGEST_CHANGE / (np.abs(change).max(axis=0) + 1e-12)
        step = np.clip(-self._likelihood.tuning.learning_rate * slope / (curvature + 1e-12), 0, longest)
        shift = np.clip(-0.5 * self._gradient.sum(axis=0) / intercept_information, -0.5, 0.5)
        self.logits += step * change + shift
        self._steps.append(step)
        self._shifts.append(shift - step * centre)
        return self._derivatives()
