"""Deciding how a budget is spent, from the columns' types and the classes' noisy counts. Nothing is asked here.

A *strength* is a number of rows times the square root of rho: about their number over the noise that one question
would get from the whole budget.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import comb, log, sqrt
from statistics import geometric_mean

import numpy as np

from veilfit.privacy.axes import Floats


@dataclass(frozen=True)
class Shares:
    """How the budget is divided once the columns are chosen. Parts that a plan does not use go to the others."""

    domains: float
    by_class: float
    joint: float
    """For the links, or the mixture."""
    learner: float


@dataclass(frozen=True)
class Tuning:
    """Chosen on the tables of docs/benchmarks/releases.md that were not set aside. No guarantee rests on them."""

    common: Shares = Shares(domains=0.2, by_class=0.0, joint=0.47, learner=0.33)
    several: Shares = Shares(domains=0.17, by_class=0.2, joint=0.38, learner=0.25)
    """For more than `few_classes`."""
    small: Shares = Shares(domains=0.3, by_class=0.5, joint=0.0, learner=0.2)
    """Where few links can be afforded, the class is what ties the columns together."""
    rare: Shares = Shares(domains=0.2, by_class=0.0, joint=0.27, learner=0.53)
    few_cases: Shares = Shares(domains=0.75, by_class=0.0, joint=0.18, learner=0.07)
    """Of the largest class's budget. The learner also has all that of the cases."""
    mixed: Shares = Shares(domains=0.22, by_class=0.0, joint=0.45, learner=0.33)
    unlearnt: Shares = Shares(domains=0.25, by_class=0.45, joint=0.3, learner=0.0)
    """Where the rows keep the class for which they were drawn."""
    unlabelled: Shares = Shares(domains=0.25, by_class=0.0, joint=0.75, learner=0.0)

    declared_saving: float = 0.45
    """The part of its domain's cost that a declared column leaves to the links."""

    column_strength: float = 24.0
    """A table can model (its strength over this) squared columns."""
    choosing_strength: float = 15.0
    few_columns: int = 8
    """Below that strength a choice is mostly luck, so up to this many columns are all kept."""
    worth_choosing: float = 1.5
    """Choosing has a cost of its own, so there must be so many times as many columns as are wanted."""
    column_lead: float = 0.4
    """A column worth choosing is expected to get this part of the cases more right than a useless one."""
    column_choice: float = 0.2
    predictor_choice: float = 0.3
    most_modelled: int = 150

    rare_class: float = 0.15
    """A class is rare if it has less than this part of the rows of the largest."""
    clear_class: float = 25.0
    few_cases_strength: float = 10.0
    """For each root of a column: the strength from which a class can be counted in all, and below which its
    rows are too few to shape their histograms."""
    predictor_strength: float = 2.6
    """The label rests on one column for each so much of the second largest class's strength."""
    control_weight: Fraction = Fraction(1, 4)
    """What a row of the largest class weighs in questions about few cases. It pays the square."""
    most_learnt_classes: int = 30
    few_classes: int = 3
    """With more classes, the mixture tells them apart better than a learner that shares its budget."""
    trust: float = 0.5
    """Where every column is counted by class."""
    testing: float = 0.05
    testing_strength: float = 300.0

    mixture_columns: int = 12
    mixture_part: float = 0.8
    """The mixture suits so many numeric columns, if they are this part of them all."""
    pair_strength: float = 150.0
    """From this strength for each root of a pair of columns, links suit them better."""

    few_links: float = 0.5
    """For each column."""
    link_strength: float = 32.0
    """At most (the strength of the links' budget over this) squared links can be told from noise."""
    cell_strength: float = 13.0
    large_column: int = 13
    dense_power: float = 2 / 3
    """A column gets one link at the first strength for each root of a column and each cell of a typical one, counted
    up to the second. Its links then grow as this power of the strength."""
    most_linked: int = 60
    most_links: int = 600
    least_cells: int = 4_096
    rows_a_cell: float = 20.0
    most_cells: int = 100_000
    """A link's table may have a cell for each so many rows, within these limits."""
    tables_a_model: int = 150
    model_cells: int = 3_000_000
    """The junction tree has room for so many of the largest tables, up to so many cells."""


TUNING = Tuning()


@dataclass(frozen=True)
class Facts:
    """What is known of a table before its columns are looked at."""

    counts: Floats
    """Of each class. With no label there is one."""
    rho: float
    n_columns: int
    n_numeric: int
    n_declared: int
    """The columns whose categories or bounds the schema gives."""
    by_row: bool
    """Whether each row is a unit. People cannot be divided into sides, since one may have rows on both."""

    @property
    def n_rows(self) -> float:
        return float(self.counts.sum())

    @property
    def n_cases(self) -> float:
        """The rows outside the largest class."""
        return float(self.counts.sum() - self.counts.max())


@dataclass(frozen=True)
class Links:
    count: int
    columns: int
    """The most that may be linked."""
    table_cells: int
    model_cells: int


@dataclass(frozen=True)
class Plan:
    n_modelled: int
    """The columns that may depend on others. The rest get a rough histogram, and are drawn each by itself."""
    n_predictors: int
    """Those of them on which the label may depend."""
    choice: float
    """The share of the budget for choosing the predictors. It is 0 if there is no choice to make."""
    control_weight: Fraction | None
    """If set, the largest class alone is asked about the attributes, and weighs this in questions about the label."""
    shares: Shares
    mixture: bool
    trust: float
    """The network's weight beside the learner in labelling rows, unless a test shows another to be better."""
    testing: float
    """The part of the learner's budget that pays for that test."""


def make_plan(facts: Facts, tuning: Tuning = TUNING) -> Plan:
    """Plan a release of synthetic rows.

    >>> facts = Facts(np.array([3_750, 190]), rho=0.024, n_columns=49, n_numeric=20, n_declared=0, by_row=True)
    >>> make_plan(facts).n_predictors, make_plan(facts).control_weight
    (11, Fraction(1, 4))
    """
    n_classes, second = len(facts.counts), np.sort(facts.counts)[-2:][0]
    n_modelled = affordable_columns(facts, tuning.most_modelled, tuning)
    strength, for_each_column = second * sqrt(facts.rho), sqrt(facts.rho / n_modelled)
    is_rare = n_classes <= tuning.most_learnt_classes and second < tuning.rare_class * facts.counts.max()
    by_sides = is_rare and facts.by_row and facts.n_cases * for_each_column < tuning.few_cases_strength

    n_predictors = n_modelled if n_classes > 1 else 0
    choice = tuning.column_choice if 0 < n_predictors < facts.n_columns else 0.0
    wanted = max(round(strength / tuning.predictor_strength), 2)
    if by_sides or (is_rare and tuning.worth_choosing * wanted < n_modelled):
        n_predictors, choice = min(wanted, n_modelled), tuning.predictor_choice

    mixture = bool(
        facts.n_numeric / facts.n_columns >= max(tuning.mixture_part, tuning.mixture_columns / n_modelled)
        and not (is_rare and second * for_each_column < tuning.clear_class)
        and facts.n_rows * sqrt(facts.rho / comb(n_modelled, 2)) < tuning.pair_strength
    )
    if n_classes == 1:
        shares = tuning.unlabelled
    elif n_classes > (tuning.few_classes if mixture else tuning.most_learnt_classes):
        shares = tuning.unlearnt
    elif is_rare:
        shares = tuning.few_cases if by_sides else tuning.rare
    elif mixture:
        shares = tuning.mixed
    elif clear_links(facts.n_rows, tuning.common.joint * facts.rho, tuning) < tuning.few_links * n_modelled:
        shares = tuning.small
    else:
        shares = tuning.common if n_classes <= tuning.few_classes else tuning.several

    moved = tuning.declared_saving * shares.domains * facts.n_declared / facts.n_columns
    if not (mixture or clear_links(facts.n_rows, shares.joint * (1 - choice) * facts.rho, tuning)):
        moved = -shares.joint
    return Plan(
        n_modelled,
        n_predictors,
        choice,
        control_weight=tuning.control_weight if by_sides else None,
        shares=replace(shares, domains=shares.domains - moved, joint=shares.joint + moved),
        mixture=mixture,
        trust=tuning.trust if shares.by_class else 0.0,
        testing=0.0 if mixture or by_sides or strength < tuning.testing_strength else tuning.testing,
    )


def affordable_columns(facts: Facts, most: int, tuning: Tuning = TUNING) -> int:
    """Return how many columns to model: all, or as many as the budget can cover and choose."""
    if len(facts.counts) == 1:
        return min(facts.n_columns, most)
    strength = facts.n_rows * sqrt(facts.rho)
    affordable = int(np.clip((strength / tuning.column_strength) ** 2, 2, most))
    unchosen = max(
        tuning.worth_choosing * affordable, tuning.few_columns * (strength < tuning.choosing_strength)
    )
    if facts.n_columns <= min(unchosen, most):
        return facts.n_columns
    # Each choice gets a part of the budget, and among many columns a thin part chooses at random.
    lead = tuning.column_lead * facts.n_cases / log(facts.n_columns)
    return int(np.clip(8 * tuning.column_choice * facts.rho * lead**2, 2, affordable))


def clear_links(n_rows: float, rho: float, tuning: Tuning = TUNING) -> int:
    """Return how many links a budget can tell from noise."""
    return int(n_rows**2 * rho / tuning.link_strength**2)


def plan_links(n_rows: float, sizes: Sequence[int], rho: float, tuning: Tuning = TUNING) -> Links:
    """Let the links among columns of some sizes grow, in number and in size, with what the noise allows."""
    sizes = [size for size in sizes if size > 1][: tuning.most_linked] or [1]
    typical = min(geometric_mean(sizes), tuning.large_column)
    strength = n_rows * sqrt(rho / len(sizes)) / (tuning.cell_strength * typical)
    wanted = len(sizes) * max(strength, 1) ** tuning.dense_power
    count = min(clear_links(n_rows, rho, tuning), wanted, comb(len(sizes), 2), tuning.most_links)
    cells = int(np.clip(n_rows / tuning.rows_a_cell, tuning.least_cells, tuning.most_cells))
    return Links(
        int(count), tuning.most_linked, cells, min(tuning.tables_a_model * cells, tuning.model_cells)
    )
