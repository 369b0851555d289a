"""Finding the domain of every column, and dividing a budget among them."""

from collections.abc import Mapping, Sequence

import numpy as np

from veilfit.privacy.axes import Quantity
from veilfit.privacy.table import PrivateTable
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
