"""Finding the domain of every column, and dividing a budget among them."""

from collections.abc import Mapping, Sequence

import numpy as np

from veilfit.privacy.axes import Axis, Grid, Hashed, Intervals, Levels, Marginal, Quantity
from veilfit.privacy.queries import BestPredictor, Tables
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis import tuning
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.domain.categories import NameSearch, category_domains
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.domain.numbers import NumberSearch, number_domains
from veilfit.synthesis.domain.scale import Scale, declared_step
from veilfit.synthesis.domain.tuning import SEARCH
from veilfit.tables.schema import Declared

_DELTA_OF_CATEGORIES, _DELTA_OF_NUMBERS = 0.55, 0.24
"""Shares of the thresholds' delta. The classes take up to a fifth."""
_FEW_CLASSES = 3


def modelled_columns(
    queries: PrivateTable, quantities: Sequence[Quantity], classes: Classes, most: int
) -> list[int]:
    """Return the places of all the attributes, or of those that predict best if the budget cannot cover all."""
    strength, everything = classes.n_rows * np.sqrt(queries.left), list(range(len(quantities)))
    affordable = int(np.clip((strength / tuning.COLUMN_STRENGTH) ** 2, 2, most))
    # Choosing has a cost of its own, which a few columns too many do not repay.
    few = len(quantities) <= max(1.5 * affordable, 8 * (strength < tuning.LEAST_STRENGTH_TO_CHOOSE))
    if few and len(quantities) <= most:
        return everything
    # Each choice gets a part of the budget, and among many columns a thin part chooses at random.
    lead = tuning.COLUMN_LEAD * (classes.n_rows - classes.counts.max()) / np.log(len(quantities))
    affordable = int(np.clip(8 * tuning.COLUMN_CHOICE * queries.left * lead**2, 2, affordable))
    rho = tuning.COLUMN_CHOICE * queries.left
    return sorted(predictive_columns(queries, quantities, classes, affordable, rho))


def predictive_columns(
    queries: PrivateTable, quantities: Sequence[Quantity], classes: Classes, count: int, rho: float
) -> list[int]:
    """Choose some columns that predict the label, the best first, before their domains are known."""
    steps = 8 if len(quantities) * len(classes.counts) <= 5_000 else 1
    positive = np.outer(2.0 ** np.arange(-24, 40), 1 + np.arange(steps) / steps).ravel()
    cuts = np.unique([*-positive, 0, np.nextafter(0, 1), *positive])

    def axis(quantity: Quantity) -> Axis:
        if not (column := quantity.column).is_category:
            return Intervals(quantity, cuts)
        names = column.categories or ()
        return Levels(column, names) if 0 < len(names) < 100 else Hashed(column)

    n_ordered = [0 if q.column.is_category else len(cuts) + 1 for q in quantities]
    grid = Grid(tuple(map(axis, quantities)), classes.levels)
    return predictive_axes(queries, grid, n_ordered, classes, count, rho)


def predictive_axes(
    table: PrivateTable, grid: Grid, n_ordered: Sequence[int], classes: Classes, count: int, rho: float
) -> list[int]:
    """Choose, for each of some classes in turn, another axis that tells it from the rest."""
    sizes, rest = [*(axis.size for axis in grid.axes), grid.n_classes], list(range(len(grid.axes)))
    tables = Tables(grid, [Marginal.of(sizes, place, len(rest)) for place in rest])
    choices = [BestPredictor(tables, n_ordered, *each) for each in enumerate(classes.shares)]
    chosen = []
    for target in targets(classes, count):
        chosen.append(table.choose(choices[target], rho / count, rest))
        rest.remove(chosen[-1])
    return chosen


def targets(classes: Classes, count: int) -> list[int]:
    """Name the class that each of some choices of a column serves: all but the largest, in turn."""
    order = np.argsort(-classes.counts)[1:]
    order = order[classes.counts[order] >= min(3 * classes.noise, classes.counts[order[0]])]
    return np.resize(order, count).tolist()


def find_domains(
    table: PrivateTable,
    quantities: Sequence[Quantity],
    modelled: Sequence[int],
    declared: Mapping[str, Declared],
    classes: Classes,
    rho: float,
    part: float = 1.0,
    by_class: float = 0.0,
) -> list[Domain]:
    """Find every quantity's domain at a cost of about `rho`, of which the `modelled` ones get the most.

    `part` is their part of the delta that is kept for domains. `by_class` is a budget for counting the modelled
    columns by class. Numbers spend their part of it here if the classes are few, and the rest is left unspent.
    """
    is_category = np.array([quantity.column.is_category for quantity in quantities])
    costs, chosen = np.where(is_category, SEARCH.category, 1.0), np.isin(np.arange(len(quantities)), modelled)
    if not chosen.all():
        costs[~chosen] *= min(1, SEARCH.unmodelled * costs[chosen].sum() / costs[~chosen].sum())
    costs, delta = costs * rho / costs.sum(), part * table.delta
    names, numbers = [], []
    for quantity, cost, is_chosen in zip(quantities, costs, chosen, strict=True):
        column, known = quantity.column, declared.get(quantity.column.name, Declared())
        if column.is_category:
            names.append(NameSearch(column, cost, column.categories or ()))
            continue
        more = by_class / len(modelled) if is_chosen and len(classes.counts) <= _FEW_CLASSES else 0
        sizes = classes.counts if more else classes.counts.sum(keepdims=True)
        numbers.append(NumberSearch(Scale(quantity, known, declared_step(column, known)), cost + more, sizes))
    domains = category_domains(table, names, classes.levels, classes.n_rows, _DELTA_OF_CATEGORIES * delta)
    domains += number_domains(table, numbers, classes.levels, _DELTA_OF_NUMBERS * delta)
    return [domains[place] for place in np.argsort(np.argsort(~is_category, kind="stable"))]
