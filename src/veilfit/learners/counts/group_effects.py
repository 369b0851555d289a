"""Each group's own rate, where a column names the groups.

Held-out groups cannot show that such a column helps, since its value is new in each of them, so they would
shrink its effects to nothing. It is fitted last instead, as a random effect whose variance the groups choose.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from veilfit.arrays import Mask
from veilfit.learners.additive.basis import Design
from veilfit.learners.additive.cells import Axis, CellEffects, Grid
from veilfit.learners.additive.curves import Curves
from veilfit.learners.additive.solver import AdditiveFit, solve
from veilfit.learners.likelihoods.groups import CountedGroups
from veilfit.learners.logits import LogitModel

_USUAL_VARIANCE = 0.25
_ROUNDS, _STEPS = 8, 10


def group_columns(X: Any, categorical: Mask, groups: CountedGroups) -> list[int]:
    """Find the columns with one value in each group, and mostly another in every other. The finest comes first."""
    is_group, columns = groups.sizes > 1, []
    if sparse.issparse(X) or is_group.sum() < 2:
        return []
    for column, values in enumerate(X.T):
        least, most = (
            each.reduceat(values, groups.starts[:-1])[is_group] for each in (np.minimum, np.maximum)
        )
        if np.array_equal(least, most) and np.array_equal(least, np.rint(least)):
            distinct = len(np.unique(least))
            if distinct == len(least) or (categorical[column] and 2 * distinct > len(least)):
                columns.append(column)
    return sorted(columns, key=lambda column: (not categorical[column], -len(np.unique(X[:, column]))))


def with_group_effects(model: LogitModel, X: Any, column: int, groups: CountedGroups) -> LogitModel:
    """Give the model an effect for each value of a column, with a variance that the groups choose."""
    values = np.unique(X[:, column])
    values = values[~np.isnan(values)]
    grid = Grid((Axis(column, values, values),), np.arange(len(values))[:, None])
    levels = Curves.of([np.arange(float(len(values)))])
    shapes, family = (
        sparse.eye_array(len(values) + 1, len(values), format="csc"),
        np.zeros((1, len(values)), int),
    )
    design = Design(
        levels,
        levels.weights(np.where(np.isnan(X[:, [column]]), np.nan, grid.locate(X)[:, None])),
        shapes,
        np.zeros(len(values)),
        family,
        1.0,
    )
    usual, offsets = np.full(len(values), _USUAL_VARIANCE), model.logits(X)
    fit = AdditiveFit.start(design, np.ones(groups.n_classes), groups.tuning).under(usual)
    for _ in range(_ROUNDS):
        fit = solve(design, groups, fit, _STEPS, offsets)
        fit = fit.under(fit.updated_variances(usual, family))
    return replace(model.rescaled(1, fit.coefficients[-1]), cells=(CellEffects(grid, fit.coefficients[:-1]),))
