"""The model from which the attributes are drawn.

Links are between groups of a column's cells, which keeps them few and large. A cell is drawn within its group.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from veilfit.privacy.axes import Codes, Floats, Grid, Integers, Marginal
from veilfit.privacy.mechanisms import deviation
from veilfit.privacy.queries import Counts
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis import tuning
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.estimates import combined, denoised, raked
from veilfit.synthesis.graph import Factor, GraphicalModel, draw


@dataclass(frozen=True, eq=False)
class Network:
    domains: Sequence[Domain]
    classes: Classes
    margins: Sequence[Floats]
    """For each column, the probability of each cell and class; with one class only if it was not counted by class."""
    groups: Sequence[Integers]
    """For each column, each cell's group."""
    model: GraphicalModel
    """Its variables are the columns' groups, and last the class."""

    @classmethod
    def of(cls, domains: Sequence[Domain], classes: Classes, margins: Sequence[Floats]) -> "Network":
        """Make a network in which the columns are independent, given the class."""
        groups = [
            grouped(
                margin.sum(axis=1),
                domain,
                tuning.MOST_GROUPS if domain.n_ordered else tuning.MOST_CATEGORY_GROUPS,
            )
            for domain, margin in zip(domains, margins, strict=True)
        ]
        sizes, label = [*(int(own.max()) + 1 for own in groups), len(classes.counts)], len(domains)
        factors = [Factor(Marginal.of(sizes, label), classes.shares, classes.shares)]
        for place, (margin, own) in enumerate(zip(margins, groups, strict=True)):
            table, places = summed(margin, own), (place, label)[: 1 + (margin.shape[1] > 1)]
            marginal = Marginal.of(sizes, *places)
            given_class = (table / table.sum(axis=0)).reshape(marginal.shape)
            factors.append(Factor(marginal, table.reshape(marginal.shape), given_class))
        return cls(domains, classes, margins, groups, GraphicalModel(sizes, factors, 0))

    def with_factors(self, factors: Sequence[Factor], sweeps: int) -> "Network":
        """Return the network with more marginals, fitted from the present weights."""
        kept = [replace(factor, weights=factor.weights.copy()) for factor in self.model.factors]
        return replace(self, model=GraphicalModel(self.model.sizes, [*kept, *factors], sweeps))

    @property
    def links(self) -> Sequence[Factor]:
        return self.model.factors[len(self.domains) + 1 :]

    def sample(self, classes: Integers, uniforms: Floats) -> Codes:
        """Draw each column's cell for each of some classes, which are put last."""
        codes = self.model.sample(classes, uniforms)
        for place, (margin, own) in enumerate(zip(self.margins, self.groups, strict=True)):
            if len(own) > self.model.sizes[place]:
                weights = (own == np.arange(own.max() + 1)[:, None])[:, None] * margin.T
                given = codes[:, place].astype(np.int64) * margin.shape[1] + classes * (margin.shape[1] > 1)
                codes[:, place] = draw(weights.reshape(-1, len(own)), given, uniforms[:, place])
            else:
                codes[:, place] = np.argsort(own)[codes[:, place]]
        return codes

    def grouped_margin(self, place: int) -> Floats:
        return summed(self.margins[place], self.groups[place])

    def on_cells(self, marginal: Marginal) -> Marginal:
        """Restate a marginal of groups for codes of cells."""
        groups = [*self.groups, np.arange(len(self.classes.counts))]
        lookups = (own[groups[place]] for place, own in zip(marginal.places, marginal.lookups, strict=True))
        return Marginal(marginal.places, tuple(lookups))


def margins_by_class(
    queries: PrivateTable, domains: Sequence[Domain], places: Sequence[int], classes: Classes, rho: float
) -> tuple[list[Floats], float | None]:
    """Count some columns' cells by class. Returns every column's margin, and the noise in those counts."""
    margins = [domain.shares[:, None] for domain in domains]
    if not (places and rho):
        return margins, None
    noise = deviation(rho / len(places))
    grid = Grid(tuple(domain.axis for domain in domains), classes.levels)
    sizes = [*(len(domain.shares) for domain in domains), grid.n_classes]
    tables = [Marginal.of(sizes, place, len(domains)) for place in places]
    answers = queries.ask_all([Counts("counts by class", grid, table) for table in tables], rho / len(places))
    for place, noisy in zip(places, answers, strict=True):
        earlier, variance = domains[place].shares * classes.n_rows, grid.n_classes * noise**2
        totals = combined(earlier, domains[place].noise ** 2, noisy.values.sum(axis=1), variance)[0].clip(
            earlier / 3
        )
        guess = np.outer(totals / totals.sum(), classes.counts)
        table = denoised(noisy.values, noise, guess) + 1e-4 * guess
        margins[place] = raked(table, guess.sum(axis=1, keepdims=True), classes.counts[None]) / classes.n_rows
    return margins, noise


def summed(table: Floats, lookup: Integers) -> Floats:
    sums = np.zeros((lookup.max() + 1, *table.shape[1:]))
    np.add.at(sums, lookup, table)
    return sums


def grouped(shares: Floats, domain: Domain, most: int, earlier: Integers | None = None) -> Integers:
    """Join cells into at most `most` groups, always the lightest two that may be joined.

    With `earlier`, the cells are groups of the domain's already. Missing stays apart while it is not the lightest.
    """
    n_ordered = domain.n_ordered if earlier is None else int(earlier[: domain.n_ordered].max(initial=-1)) + 1
    groups, weights = [[cell] for cell in range(len(shares))], list(shares)
    while len(groups) > most:
        ordered = sum(group[0] < n_ordered for group in groups)
        pairs = list(pairwise(range(ordered)))
        if len(groups) - ordered >= 2:
            pairs.append(tuple(sorted(ordered + np.argsort(weights[ordered:])[:2])))
        elif ordered and len(groups) > ordered and most <= 3 and weights[-1] < 0.15:
            pairs = [(ordered // 2, ordered)]
        first, second = min(pairs, key=lambda pair: weights[pair[0]] + weights[pair[1]])
        groups[first] += groups.pop(second)
        weights[first] += weights.pop(second)
    lookup = np.empty(len(shares), dtype=np.int64)
    for number, group in enumerate(groups):
        lookup[group] = number
    return lookup
