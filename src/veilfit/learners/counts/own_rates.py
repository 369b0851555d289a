"""Each group's own rate, where a column names the groups.

Held-out groups cannot show that such a column helps, since its value is new in each of them, so they would
shrink its effects to nothing. It is fitted last instead, as a random effect whose variance the groups choose.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilfit.learners.additive.cells import Axis, CellEffects, Grid
from veilfit.learners.counts.lbfgs import minimise
from veilfit.learners.counts.likelihood import CountedGroups, Floats, count_loss, label_variances
from veilfit.learners.counts.model import CountModel

_FIRST_VARIANCE = 0.25
_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class GroupColumns:
    """Columns with one value in each group, and mostly another in every other group."""

    columns: list[int]
    categories: list[int]
    """Those of them that hold categories, and so say nothing else. A number may be a quantity as well."""

    @classmethod
    def find(cls, X: Any, categorical: NDArray[np.bool_], groups: CountedGroups) -> "GroupColumns":
        is_group, columns = groups.sizes > 1, []
        if sparse.issparse(X) or is_group.sum() < 2:
            return cls([], [])
        for column, values in enumerate(X.T):
            least, most = (
                each.reduceat(values, groups.starts[:-1])[is_group] for each in (np.minimum, np.maximum)
            )
            if np.array_equal(least, most) and np.array_equal(least, np.rint(least)):
                distinct = len(np.unique(least))
                if distinct == len(least) or (categorical[column] and 2 * distinct > len(least)):
                    columns.append(column)
        columns.sort(key=lambda column: (not categorical[column], -len(np.unique(X[:, column]))))
        return cls(columns, [column for column in columns if categorical[column]])

    def hidden(self, X: Any) -> Any:
        """Return the rows with those categories made alike."""
        return np.where(np.isin(np.arange(X.shape[1]), self.categories), 0.0, X) if self.categories else X

    def add_effects(self, model: CountModel, X: Any, groups: CountedGroups) -> CountModel:
        """Give the model an effect for each value of the first column."""
        if not self.columns:
            return model
        values = np.unique(X[:, self.columns[0]])
        values = values[~np.isnan(values)]
        grid = Grid((Axis(self.columns[0], values, values),), np.arange(len(values))[:, None])
        effects = _random_effects(groups, model.logits(X), grid.locate(X), len(grid) + 1)
        return replace(model, effects=(CellEffects(grid, effects[:-1]),))


def _random_effects(
    groups: CountedGroups, logits: Floats, of_row: NDArray[np.int32], n_levels: int
) -> Floats:
    """Alternate the most probable effects with MacKay's update of their variance."""
    members = sparse.csr_array(
        (np.ones(len(of_row)), (of_row, np.arange(len(of_row)))), (n_levels, len(of_row))
    )
    effects, variance = np.zeros((n_levels, groups.n_logits)), _FIRST_VARIANCE

    def objective(effects: Floats) -> tuple[float, Floats]:
        losses, gradient = count_loss(groups, logits + effects[of_row])
        return losses.sum() + np.vdot(effects, effects) / (
            2 * variance
        ), members @ gradient + effects / variance

    def precondition(gradient: Floats) -> Floats:
        return gradient / (information + 1 / variance)

    for _ in range(_ROUNDS):
        by_row = label_variances(logits + effects[of_row])
        information = members[:, groups.starts[:-1]] @ (
            groups.totals(by_row) ** 2 / groups.count_variances(by_row)
        )
        effects, _ = minimise(objective, precondition, effects, 0.02 + 3e-5 * len(groups), 10)
        determined = (information / (information + 1 / variance)).sum()
        variance = (np.vdot(effects, effects) + _FIRST_VARIANCE) / (determined + 1)
    return effects
