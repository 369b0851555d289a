"""How well held-out counts were predicted, and what that does and does not show."""

import math
from dataclasses import dataclass

import numpy as np

from veilfit.arrays import Floats
from veilfit.errors import counted
from veilfit.learners.likelihoods.groups import CountedGroups
from veilfit.learners.likelihoods.likelihood import N_FOLDS

# Folds share training groups and choose the complexity, so luck goes further than in one likelihood ratio.
_LEAST_EVIDENCE = 4.0
_LEAST_WITHIN = 0.1
_NO_BETTER = "The model does no better than the overall rate, beyond what luck would explain"


def _beats(error: float, baseline_error: float, n_counts: int) -> bool:
    # A likelihood ratio of normal errors with unknown variance, so it allows for overdispersed groups.
    return error + 1e-6 < baseline_error * math.exp(-_LEAST_EVIDENCE / max(n_counts, 1))


@dataclass(frozen=True)
class CountValidation:
    """How well groups' counts were predicted by fits that had not seen them.

    Attributes
    ----------
    error : float
        The typical error of one class's count in one group, in rows. NaN if the groups were too few.
    baseline_error : float
        The same, when every row is given the overall rate.
    n_groups : int
        Those that were held out, or all if none was. A labelled row counts as a group of one.

    Examples
    --------
    >>> CountValidation(error=1.8, baseline_error=2.4, n_groups=1000).beats_baseline
    True
    """

    error: float
    baseline_error: float
    n_groups: int

    @property
    def beats_baseline(self) -> bool:
        """Whether the model's error is the smaller, by more than luck would explain."""
        return _beats(self.error, self.baseline_error, self.n_groups)

    def summary(self) -> str:
        """Say in words what the check found."""
        groups = counted(self.n_groups, "group")
        if math.isnan(self.error):
            return (
                f"With only {groups}, none could be held out, so the model is unchecked. "
                f"A check needs {N_FOLDS} groups, or {N_FOLDS} labelled rows."
            )
        errors = (
            f"Over {groups}, each held out in turn, predicted counts were off by {self.error:,.2f} rows, "
            f"against {self.baseline_error:,.2f} for predicting the overall rate."
        )
        if self.beats_baseline:
            return f"{errors} This checks the groups' totals, and not which rows of a group have which class."
        return (
            f"{errors} {_NO_BETTER}, so do not rely on its predictions for new groups. More groups, smaller "
            "ones or some labelled rows would help."
        )


@dataclass(frozen=True)
class CellValidation:
    """The same for cells of overlapping tables. The errors are those of a class's share of a cell."""

    error: float
    baseline_error: float
    chance_error: float
    """What the labels' chance and the noise would leave, if every row truly had the overall rate."""
    n_cells: int
    n_parameters: float = 0.0
    """The held-out cells' share of the effective number of parameters."""

    @property
    def beats_baseline(self) -> bool:
        # The other tables count a held-out cell's people too, so a model can predict even their luck. That
        # gains a chi-squared with a degree of freedom for each parameter, and at most one for each cell.
        def is_beyond_luck(squared_error: float, degrees: float) -> bool:
            return self.n_cells * squared_error / self.chance_error**2 > degrees + 3 * math.sqrt(2 * degrees)

        return _beats(self.error, self.baseline_error, self.n_cells) and (
            is_beyond_luck(self.baseline_error**2, self.n_cells)
            or is_beyond_luck(self.baseline_error**2 - self.error**2, self.n_parameters)
        )

    def summary(self) -> str:
        if math.isnan(self.error):
            return f"Fewer than {N_FOLDS} cells have all their counts, so none was held out and the model is unchecked."
        errors = (
            f"In {counted(self.n_cells, 'held-out cell')}, predicted rates were off by {100 * self.error:.1f} "
            f"points, against {100 * self.baseline_error:.1f} for predicting the overall rate."
        )
        if self.beats_baseline:
            return f"{errors} This checks the cells' totals, and not which rows of a cell have which class."
        return f"{errors} {_NO_BETTER}, so trust it no further than the tables' own rates."


def ecological_caveat(groups: CountedGroups, shares: Floats) -> str | None:
    """Say so if the rows of a group get nearly the same probabilities, though their classes differ."""
    sizes, weights = groups.sizes[:, None], groups.weights[:, None]
    overall, means = groups.overall_shares(), groups.totals(shares) / sizes
    within = (weights * (shares - groups.repeat(means)) ** 2).sum()
    spread = within + (sizes * (means - np.average(means, axis=0, weights=groups.sizes)) ** 2).sum()
    rates = np.clip(groups.counts / sizes, 0, 1)
    are_mixed = (sizes * rates * (1 - rates)).sum() > _LEAST_WITHIN * sizes.sum() * (overall @ (1 - overall))
    # Where most rows have their own label, groups are not what the model learnt from.
    are_groups = np.count_nonzero(sizes > 1) > np.count_nonzero(sizes == 1)
    if not (are_groups and are_mixed and spread > 1e-9 and within < _LEAST_WITHIN * spread):
        return None
    return (
        f"The features that the model uses barely vary within groups: {within / spread:.0%} of the variance of its "
        "predictions lies within them. It has learnt how groups differ, which need not be how the people in a "
        "group differ (the ecological fallacy). Add attributes of individuals, or check on some labelled rows."
    )
