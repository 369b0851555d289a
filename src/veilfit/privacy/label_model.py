"""The queries of the additive label model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veilfit.privacy.axes import (
    Additive,
    Codes,
    Floats,
    Grid,
    Integers,
    Marginal,
    indicators,
    longest_residual,
)
from veilfit.privacy.queries import SCALE, Batch, Choice, Query, Statistic, bounded, rounded


@dataclass(frozen=True, eq=False)
class Losses(Statistic):
    encoding: Grid
    models: Sequence[Additive]

    def exact(self, batch: Batch, weights: Integers) -> Integers:
        halves = [(_errors(m.probabilities(batch[0]), batch[0]) ** 2).sum(axis=1) / 2 for m in self.models]
        return rounded(np.nan_to_num(halves).clip(0, 1) * SCALE) @ weights


@dataclass(frozen=True, eq=False)
class BestModel(Choice):
    """Models by Brier score. A row adds 0 to 1 to each one's loss."""

    statistic: Losses
    bonuses: Floats
    purpose, monotonic, sensitivity = "choice of label model", True, SCALE

    def scores(self, exact: Integers, unit_weight: int) -> Integers:
        return rounded(self.bonuses * SCALE * unit_weight) - exact


@dataclass(frozen=True, eq=False)
class Residuals(Query):
    """Each row's residual times its features, scaled to a length of at most 1."""

    encoding: Grid
    model: Additive
    marginals: Sequence[Marginal]
    bases: Sequence[Floats]
    purpose, sensitivity = "residuals of the label model", SCALE**2

    def exact(self, batch: Batch, weights: Integers) -> Integers:
        longest = max(np.abs(basis).max(initial=1e-9) for basis in self.bases)
        whole = [rounded(np.nan_to_num(basis / longest).clip(-1, 1) * SCALE) for basis in self.bases]
        squares = np.concatenate([(basis**2).sum(axis=1) for basis in whole])
        probabilities, design = self.model.probabilities(batch[0]), indicators(self.marginals, batch[0])
        lengths = (design @ squares).clip(1)
        errors = (
            _errors(probabilities, batch[0]) / (longest_residual(probabilities) * np.sqrt(lengths))[:, None]
        )
        errors = errors[:, 1:] * math.sqrt(2) if self.encoding.n_classes == 2 else errors
        sums = design.T @ (bounded(errors, SCALE**2, SCALE**4 // lengths) * weights[:, None])
        parts = np.split(sums, np.cumsum([marginal.size for marginal in self.marginals])[:-1])
        return np.concatenate([basis.T @ part for basis, part in zip(whole, parts, strict=True)])


def _errors(probabilities: Floats, codes: Codes) -> Floats:
    return (codes[:, -1:] == np.arange(probabilities.shape[1])) - probabilities
