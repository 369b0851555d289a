"""Choosing the columns that predict the label, and finding every column's domain, as a plan says."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from veilfit.privacy.axes import Axis, Grid, Hashed, Intervals, Levels, Marginal, Quantity
from veilfit.privacy.queries import BestPredictor, Tables
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis.classes import ONE_CLASS, Classes
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.domain.search import find_domains
from veilfit.synthesis.plan import TUNING, Facts, Plan, affordable_columns
from veilfit.synthesis.tuning import Wanted

_OCTAVES, _STEPS, _MOST_FINE = range(-24, 40), 8, 5_000
"""Before its domain is known, a number is cut so many times in each octave, unless columns times classes are more."""
_MOST_NAMES = 100
_CLEAR_CLASS = 3.0
"""The standard deviations of noise from which a class has columns chosen for it."""
_BEST, _BEST_DOMAINS = 2, Wanted(noise=1 / 6, least=0.0, most=0.15)
"""With few cases, so many predictors get their domains from all the rows, since cases may have values of their own."""


@dataclass(frozen=True, eq=False)
class Rows:
    """A table, and its classes as it weighs them."""

    table: PrivateTable
    classes: Classes


@dataclass(frozen=True, eq=False)
class Columns:
    domains: Sequence[Domain]
    modelled: Sequence[int]
    """Places, with the predictors first."""
    predictors: Sequence[int]
    of_everyone: Sequence[int]
    """Those of them whose domains describe all the rows, where the others describe the largest class."""
    for_attributes: Rows
    for_label: Rows


def facts_of(table: PrivateTable, quantities: Sequence[Quantity], classes: Classes) -> Facts:
    n_numeric = sum(map(is_numeric, quantities))
    n_declared = sum(bool(quantity.column.bounds or quantity.column.categories) for quantity in quantities)
    return Facts(
        classes.counts, table.left, len(quantities), n_numeric, n_declared, table.guarantee.unit == "row"
    )


def is_numeric(quantity: Quantity) -> bool:
    return quantity.column.kind not in ("category", "boolean")


def find_columns(
    table: PrivateTable, quantities: Sequence[Quantity], classes: Classes, plan: Plan
) -> Columns:
    """Spend the plan's shares for the choice and for the domains."""
    everyone, places = Rows(table, classes), range(len(quantities))
    for_attributes, for_label = (
        sides(everyone, plan.control_weight) if plan.control_weight else (everyone,) * 2
    )
    predictors = list(places[: plan.n_predictors])
    if plan.choice:
        predictors = best_predictors(for_label, quantities, plan.n_predictors, plan.choice * table.left)
    modelled = [*predictors, *(place for place in places if place not in predictors)][: plan.n_modelled]
    found: dict[int, Domain] = {}

    def find(rows: Rows, some: Sequence[int], rho: float, by_class: float = 0) -> None:
        among = [index for index, place in enumerate(some) if place in modelled] or range(len(some))
        asked, part = [quantities[place] for place in some], len(some) / len(places)
        domains = find_domains(rows.table, asked, among, table.declared, rows.classes, rho, part, by_class)
        found.update(zip(some, domains, strict=True))

    budget, best = table.left, predictors[:_BEST] if plan.control_weight else []
    if plan.control_weight:
        find(everyone, best, _BEST_DOMAINS.cost(np.sort(classes.counts)[-2] / np.sqrt(len(best)), table.left))
        budget = for_attributes.table.left - float(plan.control_weight**2) * for_label.table.left
    if rest := [place for place in places if place not in found]:
        find(for_attributes, rest, plan.shares.domains * budget, plan.shares.by_class * budget)
    return Columns([found[place] for place in places], modelled, predictors, best, for_attributes, for_label)


def modelled_columns(
    table: PrivateTable, quantities: Sequence[Quantity], classes: Classes, most: int
) -> list[int]:
    """Return the places of all the attributes, or of those that predict best if the budget cannot cover all."""
    count = affordable_columns(facts_of(table, quantities, classes), most)
    if count == len(quantities):
        return list(range(count))
    return sorted(best_predictors(Rows(table, classes), quantities, count, TUNING.column_choice * table.left))


def sides(everyone: Rows, weight: Fraction) -> tuple[Rows, Rows]:
    """Return the largest class alone, and all the rows with that class weighing less.

    As in a case-control study, giving the controls less weight changes only the intercept of the label's model.
    """
    classes, one = everyone.classes, Fraction(1)
    largest = int(classes.counts.argmax())
    controls, weighted = everyone.table.divided(classes.levels, largest, (one, Fraction(0)), (weight, one))
    factors = np.where(np.arange(len(classes.counts)) == largest, float(weight), 1)
    return (
        Rows(controls, Classes(ONE_CLASS, classes.counts[[largest]], classes.noise)),
        Rows(weighted, replace(classes, counts=classes.counts * factors)),
    )


def best_predictors(rows: Rows, quantities: Sequence[Quantity], count: int, rho: float) -> list[int]:
    """Choose columns, the best first. Each tells a class from the rest: all but the largest, in turn."""
    classes, rest = rows.classes, list(range(len(quantities)))
    steps = _STEPS if len(quantities) * len(classes.counts) <= _MOST_FINE else 1
    positive = np.outer(np.exp2(_OCTAVES), 1 + np.arange(steps) / steps).ravel()
    cuts = np.unique([*-positive, 0, np.nextafter(0, 1), *positive])

    def axis(quantity: Quantity) -> Axis:
        if not (column := quantity.column).is_category:
            return Intervals(quantity, cuts)
        names = column.categories or ()
        return Levels(column, names) if 0 < len(names) < _MOST_NAMES else Hashed(column)

    grid = Grid(tuple(map(axis, quantities)), classes.levels)
    sizes = [*(axis.size for axis in grid.axes), grid.n_classes]
    tables = Tables(grid, [Marginal.of(sizes, place, len(quantities)) for place in rest])
    n_ordered = [0 if quantity.column.is_category else len(cuts) + 1 for quantity in quantities]
    targets = np.argsort(-classes.counts)[1:]
    targets = targets[
        classes.counts[targets] >= min(_CLEAR_CLASS * classes.noise, classes.counts[targets[0]])
    ]
    choices = [BestPredictor(tables, n_ordered, target, classes.shares[target]) for target in targets]
    chosen = []
    for turn in range(count):
        chosen.append(rows.table.choose(choices[turn % len(choices)], rho / count, rest))
        rest.remove(chosen[-1])
    return chosen
