"""Boosted trees on the likelihood of counts, added to logits that are already fitted.

LightGBM chooses each tree from the rows' gradients and their own Fisher information. Rows of a group
also inform each other, so that a tree's best length can differ from LightGBM's by a factor of the group's
size. The length is therefore set here, by a Newton step on the groups, together with the intercept.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilfit.learners.counts.likelihood import CountedGroups, Floats, count_loss, label_variances
from veilfit.learners.trees.forest import Forest
from veilfit.machine import import_lightgbm

if TYPE_CHECKING:
    import lightgbm

_LEARNING_RATE = 0.2
_LARGEST_CHANGE = 1.0
_MOST_SPARSE_COLUMNS = 1000


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """The columns that trees may split, in LightGBM's form. All folds share them."""

    dataset: "lightgbm.Dataset"
    columns: NDArray[np.int64]


def bin_rows(X: Any, categorical: NDArray[np.bool_]) -> BinnedRows | None:
    """Return None if no column can be split."""
    columns = np.arange(X.shape[1])
    if sparse.issparse(X) and len(columns) > _MOST_SPARSE_COLUMNS:
        # Trees pay for every column at every split, and the additive model already covers the rare ones.
        frequency = np.bincount(X.indices, minlength=len(columns))
        columns = np.sort(np.argsort(-frequency, kind="stable")[:_MOST_SPARSE_COLUMNS])
    dataset = (
        import_lightgbm()
        .Dataset(
            sparse.csr_matrix(X[:, columns]) if sparse.issparse(X) else X,
            categorical_feature=np.flatnonzero(categorical[columns]).tolist(),
            params={"verbosity": -1, "num_threads": 1, "min_data_in_bin": 1, "min_data_in_leaf": 1},
        )
        .construct()
    )
    splittable = any(dataset.feature_num_bin(column) > 1 for column in range(len(columns)))
    return BinnedRows(dataset, columns) if splittable else None


class CountBooster:
    """Trees that learn from the `training` groups, and score all of them."""

    def __init__(
        self, rows: BinnedRows, groups: CountedGroups, training: NDArray[np.bool_], logits: Floats, seed: int
    ) -> None:
        self._groups, self._training, self._lengths = groups, training, np.diff(groups.starts)
        self._row_weights = np.repeat(training, self._lengths).astype(np.float64)[:, None]
        self.logits, self._unscaled = logits.copy(), np.zeros_like(logits)
        self._steps: list[Floats] = []
        self._shifts: list[Floats] = []
        options = {
            **rows.dataset.params,
            "objective": "none",
            "num_class": groups.n_logits,
            "learning_rate": 1.0,
            "num_leaves": int(np.clip(np.sqrt(training.sum()) / 5, 6, 24)),
            "lambda_l2": 1.0,
            "min_sum_hessian_in_leaf": 0.05,
            "feature_fraction_bynode": 0.5,
            "max_cat_to_onehot": 64,
            "force_col_wise": True,
            "deterministic": True,
            "seed": seed,
        }
        self._booster = import_lightgbm().Booster(options, rows.dataset)
        self._columns = rows.columns
        self._evaluate()
        self._finished = self._booster.update(fobj=lambda *_: self._derivatives())

    def advance(self) -> None:
        """Add one round of trees to the logits, and bring `losses` up to date."""
        if not self._finished:
            # LightGBM shows a round's output only when it asks for the next round's gradients.
            self._finished = self._booster.update(fobj=self._apply_last_round)

    def trees(self, n_rounds: int, weight: float) -> tuple[Forest, Floats]:
        """Return the first rounds' trees and their change to the intercept, both times `weight`."""
        n_rounds = min(n_rounds, len(self._steps))
        self._booster.best_iteration = n_rounds
        forest = Forest.from_booster(self._booster)
        steps = np.zeros(len(forest.roots))
        steps[: n_rounds * self._groups.n_logits] = np.ravel(self._steps[:n_rounds])
        # A tree has one more leaf than splits, and both are stored tree after tree.
        first_leaves = np.where(forest.roots < 0, ~forest.roots, forest.roots + np.arange(len(steps)))
        leaves = forest.leaf_values * np.repeat(steps, np.diff(first_leaves, append=len(forest.leaf_values)))
        shift = sum(self._shifts[:n_rounds], np.zeros(self._groups.n_logits))
        return replace(
            forest, feature=self._columns[forest.feature], leaf_values=weight * leaves
        ), weight * shift

    def _evaluate(self) -> None:
        self.losses, gradient = count_loss(self._groups, self.logits)
        self._gradient = gradient * self._row_weights
        self._variances = label_variances(self.logits)
        self._precisions = self._training[:, None] / self._groups.count_variances(self._variances)
        self._totals = self._groups.totals(self._variances)

    def _derivatives(self) -> tuple[Floats, Floats]:
        information = self._variances**2 * np.repeat(self._precisions, self._lengths, axis=0)
        information *= self._groups.weights[:, None]
        # What a change of intercept would absorb is no reason to split.
        response = self._variances * np.repeat(self._precisions * self._totals, self._lengths, axis=0)
        response *= self._groups.weights[:, None]
        gradient = self._gradient - response * (self._gradient.sum(axis=0) / (response.sum(axis=0) + 1e-9))
        return (gradient[:, 0], information[:, 0]) if gradient.shape[1] == 1 else (gradient, information)

    def _apply_last_round(self, unscaled: Floats, _: "lightgbm.Dataset") -> tuple[Floats, Floats]:
        unscaled = unscaled.reshape(self.logits.shape)
        change, self._unscaled = unscaled - self._unscaled, unscaled.copy()
        effect, weighted = self._groups.totals(self._variances * change), self._precisions * self._totals
        intercept_information = (weighted * self._totals).sum(axis=0) + 1
        centre = (weighted * effect).sum(axis=0) / intercept_information
        change -= centre
        curvature = (self._precisions * (effect - centre * self._totals) ** 2).sum(axis=0)
        slope = np.einsum("ik,ik->k", self._gradient, change)
        longest = _LARGEST_CHANGE / (np.abs(change).max(axis=0) + 1e-12)
        step = np.clip(-_LEARNING_RATE * slope / (curvature + 1e-12), 0, longest)
        shift = np.clip(-0.5 * self._gradient.sum(axis=0) / intercept_information, -0.5, 0.5)
        self.logits += step * change + shift
        self._steps.append(step)
        self._shifts.append(shift - step * centre)
        self._evaluate()
        return self._derivatives()
