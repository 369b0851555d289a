"""What several sites tell of their labels, each through noise of its own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from veilfit.arrays import Floats, Integers, Mask
from veilfit.learners.likelihoods.known import GroupCounts
from veilfit.learners.likelihoods.labels import Labels
from veilfit.learners.supervision import read_supervision


@dataclass(frozen=True, eq=False)
class SiteLabels(Labels):
    """Each row has its own site's likelihood. `flip_rate` is the one rate at which the rows would tell as much."""

    flip_rates: Floats = field(kw_only=True)
    """One for each row."""

    @classmethod
    def of(cls, codes: Integers, n_classes: int, flip_rates: Floats) -> Self:
        most = 1 - 1 / n_classes
        signal = np.sqrt(np.mean((1 - flip_rates / most) ** 2))
        return cls(codes, n_classes, float(most * (1 - signal)), flip_rates=flip_rates)

    @cached_property
    def _sites(self) -> list[tuple[Integers, Labels]]:
        rows = {rate: np.flatnonzero(self.flip_rates == rate) for rate in np.unique(self.flip_rates).tolist()}
        return [(some, Labels(self.codes[some], self.n_classes, rate)) for rate, some in rows.items()]

    def _by_site(self, method: Callable[[Labels, Floats], Floats], values: Floats) -> Floats:
        found = np.empty_like(values)
        for rows, labels in self._sites:
            found[rows] = method(labels, values[rows])
        return found

    def take(self, units: Mask) -> Self:
        return replace(super().take(units), flip_rates=self.flip_rates[units])

    def overall_shares(self) -> Floats:
        weights = [len(labels) * labels.signal**2 for _, labels in self._sites]
        return np.average([labels.overall_shares() for _, labels in self._sites], axis=0, weights=weights)

    def posterior(self, prior: Floats) -> Floats:
        return self._by_site(Labels.posterior, prior)

    def information_roots(self, logits: Floats) -> Floats:
        return self._by_site(Labels.information_roots, logits)

    def loss(self, logits: Floats) -> tuple[Floats, Floats]:
        losses, gradient = np.empty(len(self)), np.empty_like(logits)
        for rows, labels in self._sites:
            losses[rows], gradient[rows] = labels.loss(logits[rows])
        return losses, gradient


@dataclass(frozen=True, eq=False)
class SiteCounts(GroupCounts):
    """Groups whose counts have their own site's noise. `noise_sd` is the largest."""

    deviations: pd.Series = field(kw_only=True)
    """Indexed by group id."""

    def arguments(self, *, takes_noise: bool) -> dict[str, Any]:
        if not (takes_noise and self.noise_sd):
            return super().arguments(takes_noise=takes_noise)
        known = read_supervision(len(self.groups), None, self.groups, self.table, None, self.noise_sd**2)
        return {"y": replace(known, scales=self.deviations[known.group_ids].to_numpy() / self.noise_sd)}
