"""Deciding how a budget is spent, from the columns' types and the classes' noisy counts. Nothing is asked here.

A *strength* is a number of rows times the square root of rho: about their number over the noise that one question
would get from the whole budget.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from math import comb, log, sqrt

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

    common: Shares = Shares(domains=0.17, by_class=0.0, joint=0.5, learner=0.33)
    small: Shares = Shares(domains=0.3, by_class=0.42, joint=0.0, learner=0.28)
    """Where few links can be afforded, the class is what ties the columns together."""
    rare: Shares = Shares(domains=0.2, by_class=0.0, joint=0.27, learner=0.53)
    few_cases: Shares = Shares(domains=0.75, by_class=0.0, joint=0.18, learner=0.07)
    """Of the largest class's budget. The learner also has all that of the cases."""
    mixed: Shares = Shares(domains=0.22, by_class=0.0, joint=0.45, learner=0.33)
    unlearnt: Shares = Shares(domains=0.25, by_class=0.45, joint=0.3, learner=0.0)
    """Where the rows keep the class for which they were drawn."""
    unlabelled: Shares = Shares(domains=0.25, by_class=0.0, joint=0.75, learner=0.0)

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
    predictor_choice: float = 0.33
    most_modelled: int = 150

    rare_class: float = 0.15
    """A class is rare if it has less than this part of the rows of the largest."""
    clear_class: float = 25.0
    few_cases_strength: float = 10.0
    """For each root of a column: the strength from which a class can be counted in all, and below which its
    rows are too few to shape their histograms."""
    predictor_strength: float = 3.1
    """The label rests on one column for each so much of the second largest class's strength."""
    control_weight: Fraction = Fraction(1, 4)
    """What a row of the largest class weighs in questions about few cases. It pays the square."""
    most_learnt_classes: int = 30
    most_beside_mixture: int = 3
    """With more classes, the mixture tells them apart better than a learner that shares its budget."""
    trust: float = 0.4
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
    dense_strength: float = 170.0
    dense_power: float = 2 / 3
    """Each column gets (that strength for each root of a column, over the first) to this power of links."""
    most_linked: int = 60
    most_links: int = 600
    least_cells: int = 4_096
    rows_a_cell: float = 20.0
    most_cells: int = 100_000
    """A link's table may have a cell for each so many rows, within these limits."""
    tables_a_model: int = 60
    """The junction tree has room for so many of the largest tables."""


TUNING = Tuning()


@dataclass(frozen=True)
class Facts:
    """What is known of a table before its columns are looked at."""

    counts: Floats
    """Of each class. With no label there is one."""
    rho: float
    n_columns: int
    n_numeric: int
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
    links: Links
    trust: float
    """The network's weight beside the learner in labelling rows, unless a test shows another to be better."""
    testing: float
    """The part of the learner's budget that pays for that test."""


def make_plan(facts: Facts, tuning: Tuning = TUNING) -> Plan:
    """Plan a release of synthetic rows.

    >>> plan = make_plan(Facts(np.array([3_750, 190]), rho=0.024, n_columns=49, n_numeric=20, by_row=True))
    >>> plan.n_predictors, plan.control_weight
    (9, Fraction(1, 4))
    """
    n_classes, largest = len(facts.counts), facts.counts.max()
    n_modelled = n_predictors = affordable_columns(facts, tuning.most_modelled, tuning)
    second = np.sort(facts.counts)[-2:][0]
    for_each_column = sqrt(facts.rho / n_modelled)
    is_learnt = 1 < n_classes <= tuning.most_learnt_classes
    is_faint = second * for_each_column < tuning.clear_class
    is_rare = is_learnt and second < tuning.rare_class * largest
    has_few_cases = is_rare and facts.by_row and facts.n_cases * for_each_column < tuning.few_cases_strength

    choice = tuning.column_choice * (n_modelled < facts.n_columns and n_classes > 1)
    wanted = max(round(second * sqrt(facts.rho) / tuning.predictor_strength), 2)
    if has_few_cases or (is_rare and tuning.worth_choosing * wanted < n_modelled):
        n_predictors, choice = min(wanted, n_modelled), tuning.predictor_choice

    numeric = facts.n_numeric / facts.n_columns
    mixture = bool(
        numeric >= max(tuning.mixture_part, tuning.mixture_columns / n_modelled)
        and not (is_rare and is_faint)
        and facts.n_rows * sqrt(facts.rho / comb(n_modelled, 2)) < tuning.pair_strength
    )
    if not is_learnt or (mixture and n_classes > tuning.most_beside_mixture):
        shares = tuning.unlabelled if n_classes == 1 else tuning.unlearnt
    elif is_rare:
        shares = tuning.few_cases if has_few_cases else tuning.rare
    else:
        shares = tuning.mixed if mixture else tuning.common
    links = plan_links(
        facts.n_rows, n_modelled + (n_classes > 1), shares.joint * (1 - choice) * facts.rho, tuning
    )
    if shares is tuning.common and links.count < tuning.few_links * n_modelled:
        shares = tuning.small
    elif not (links.count or mixture):
        shares = replace(shares, domains=shares.domains + shares.joint, joint=0.0)
    strength = second * sqrt(facts.rho)
    weight = tuning.control_weight if has_few_cases else None
    trust = tuning.trust * (shares is tuning.small)
    testing = tuning.testing * (not mixture and strength > tuning.testing_strength)
    return Plan(
        n_modelled,
        n_predictors * (n_classes > 1),
        choice,
        weight,
        shares,
        mixture,
        links,
        trust,
        testing * (not weight),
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


def plan_links(n_rows: float, n_columns: int, rho: float, tuning: Tuning = TUNING) -> Links:
    """Let the links grow in number and in size with what the noise allows."""
    strength, linked = n_rows * sqrt(rho), min(n_columns, tuning.most_linked)
    each = max(strength / sqrt(linked) / tuning.dense_strength, 1) ** tuning.dense_power
    count = min((strength / tuning.link_strength) ** 2, each * linked, comb(linked, 2), tuning.most_links)
    cells = int(np.clip(n_rows / tuning.rows_a_cell, tuning.least_cells, tuning.most_cells))
    return Links(int(count), tuning.most_linked, cells, tuning.tables_a_model * cells)
