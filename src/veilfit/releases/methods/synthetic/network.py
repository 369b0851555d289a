"""The model from which the attributes are drawn, and the choice of the links that it measures.

Like AIM (McKenna, Mullins, Sheldon and Miklau, 2022), it starts from each column alone, and then repeatedly
measures a marginal that it gets badly wrong. Links are between groups of cells, which keeps them few and large.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import numpy as np

from veilfit import progress
from veilfit.privacy import tuning
from veilfit.privacy.axes import Codes, Floats, Grid, Integers, Marginal, Pooled, count
from veilfit.privacy.domain.categories import Classes
from veilfit.privacy.domain.cells import Domain
from veilfit.privacy.estimates import combined, denoised, raked
from veilfit.privacy.mechanisms import deviation
from veilfit.privacy.queries import Queries
from veilfit.releases.methods.new_rows import apportion, spread_evenly
from veilfit.releases.methods.synthetic.graph import Factor, GraphicalModel, draw, model_cells

_SWEEPS_A_ROUND, _LAST_SWEEPS = 2, 10
_MOST_DRAWN = 16_384
"""The rows that are drawn to see what the model expects."""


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
            _grouped(
                margin.sum(axis=1),
                domain,
                tuning.MOST_GROUPS if domain.n_ordered else tuning.MOST_CATEGORY_GROUPS,
            )
            for domain, margin in zip(domains, margins, strict=True)
        ]
        sizes, label = [*(int(own.max()) + 1 for own in groups), len(classes.counts)], len(domains)
        factors = [Factor(Marginal.of(sizes, label), classes.shares, classes.shares)]
        for place, (margin, own) in enumerate(zip(margins, groups, strict=True)):
            table, places = _summed(margin, own), (place, label)[: 1 + (margin.shape[1] > 1)]
            marginal = Marginal.of(sizes, *places)
            given_class = (table / table.sum(axis=0)).reshape(marginal.shape)
            factors.append(Factor(marginal, table.reshape(marginal.shape), given_class))
        return cls(domains, classes, margins, groups, GraphicalModel(sizes, factors, 0))

    def with_factors(self, factors: Sequence[Factor], sweeps: int = _LAST_SWEEPS) -> "Network":
        return replace(self, model=GraphicalModel(self.model.sizes, [*self.model.factors, *factors], sweeps))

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

    def on_cells(self, marginal: Marginal) -> Marginal:
        """Restate a marginal of groups for codes of cells."""
        groups = [*self.groups, np.arange(len(self.classes.counts))]
        lookups = (own[groups[place]] for place, own in zip(marginal.places, marginal.lookups, strict=True))
        return Marginal(marginal.places, tuple(lookups))


def margins_by_class(
    queries: Queries, domains: Sequence[Domain], places: Sequence[int], classes: Classes, rho: float
) -> tuple[list[Floats], float | None]:
    """Count some columns' cells by class. Returns every column's margin, and the noise in those counts."""
    margins = [domain.shares[:, None] for domain in domains]
    if not (places and rho):
        return margins, None
    noise = deviation(rho / len(places))
    grid = Grid(tuple(domain.axis for domain in domains), classes.levels)
    sizes = [*(len(domain.shares) for domain in domains), grid.n_classes]
    tables = [Marginal.of(sizes, place, len(domains)) for place in places]
    answers = queries.counts("counts by class", grid, tables, rho / len(places))
    for place, noisy in zip(places, answers, strict=True):
        earlier, variance = domains[place].shares * classes.n_rows, grid.n_classes * noise**2
        totals = combined(earlier, domains[place].noise ** 2, noisy.values.sum(axis=1), variance)[0].clip(
            earlier / 3
        )
        guess = np.outer(totals / totals.sum(), classes.counts)
        table = denoised(noisy.values, noise, guess) + 1e-4 * guess
        margins[place] = raked(table, guess.sum(axis=1, keepdims=True), classes.counts[None]) / classes.n_rows
    return margins, noise


def with_links(
    queries: Queries,
    network: Network,
    places: Sequence[int],
    first: Sequence[int],
    rho: float,
    rng: np.random.Generator,
) -> Network:
    """Choose and measure links among some columns, as many as `rho` can tell. Those among `first` come first."""
    sizes, n_rows = network.model.sizes, network.classes.n_rows
    places = sorted(places, key=lambda place: (place not in first, -_information(network.margins[place])))
    places = sorted(places[: tuning.MOST_LINKED])
    if not (n_links := link_count(n_rows, len(places), rho)):
        return network
    choosing, measuring = tuning.LINK_CHOICE * rho / n_links, (1 - tuning.LINK_CHOICE) * rho / n_links
    noise = deviation(measuring)
    marginals = _candidates(network, places, n_rows / noise)
    grid = Grid(tuple(map(Pooled, (d.axis for d in network.domains), network.groups)), network.classes.levels)
    candidates, ends = queries.candidates(grid, marginals), np.array([own.places[:2] for own in marginals])
    favoured, n_favoured = (
        np.isin(ends, first).all(axis=1),
        min(n_links / 2, tuning.FAVOURED_LINKS * (len(first) - 1)),
    )
    unasked = np.ones(len(marginals), dtype=bool)
    n_drawn = int(np.clip(n_rows, 4_096, min(_MOST_DRAWN, 2e7 / len(marginals))))
    for turns in progress.track(
        np.array_split(np.arange(n_links), min(n_links, tuning.MOST_LINK_ROUNDS)), "Linking"
    ):
        drawn = network.model.sample(apportion(network.classes.shares, n_drawn), spread_evenly(n_drawn, len(sizes), rng))
        expected = [(table + 0.05) * (n_rows / n_drawn) for table in count(marginals, drawn)]
        # What the noise, or chance alone, would leave wrong is no reason to measure a table.
        floors = [
            (tuning.NOISE_PENALTY * np.minimum(own, noise) + 0.8 * np.sqrt(own)).sum() for own in expected
        ]
        choose, factors, tree = candidates.worst(expected, -np.array(floors)), [], np.arange(len(sizes))
        for turn in turns:
            # The model does not know this round's links yet, so it would misjudge a pair that they connect.
            free = unasked & (tree[ends[:, 0]] != tree[ends[:, 1]])
            if turn < n_favoured and (free & favoured).any():
                free &= favoured
            if not free.any():
                break
            own = marginals[index := choose(np.flatnonzero(free), choosing)]
            links = [factor.marginal.places for factor in (*network.model.factors, *factors)]
            fits = model_cells(sizes, [*links, own.places]) <= tuning.MOST_MODEL_CELLS
            for other in np.flatnonzero((ends == ends[index]).all(axis=1)):
                unasked[other] &= fits and (
                    marginals[other].places != own.places or marginals[other].size > own.size
                )
            if fits:
                noisy = candidates.measure(index, measuring)
                factors.append(Factor.of(own, _fitted(network, own, noisy.values, noise, expected[index])))
                tree[tree == tree[own.places[0]]] = tree[own.places[1]]
        network = network.with_factors(factors, _SWEEPS_A_ROUND)
    return network.with_factors([])


def link_count(n_rows: float, n_columns: int, rho: float) -> int:
    """Return how many links a budget can tell from noise."""
    most = min(tuning.LINKS_PER_COLUMN * n_columns, n_columns * (n_columns - 1) / 2)
    return int(min(n_rows**2 * rho / tuning.LINK_STRENGTH**2, most))


def _candidates(network: Network, places: Sequence[int], clearness: float) -> list[Marginal]:
    """List each pair at a coarse and a fine level, and by class if it was counted so. `clearness` is rows over noise."""
    found, label = {}, len(network.domains)
    shares = {place: _summed(network.margins[place], network.groups[place]).sum(axis=1) for place in places}
    n_classes = len(classes := np.arange(len(network.classes.counts)))
    for cells, by_class in (
        (clearness / 6, False),
        (clearness * 2, False),
        (clearness / 6 / n_classes, True),
    ):
        side = max(round(np.sqrt(cells)), 2)
        lookups = {p: _grouped(shares[p], network.domains[p], side, network.groups[p]) for p in places}
        for a, b in combinations([p for p in places if not by_class or network.margins[p].shape[1] > 1], 2):
            own = Marginal((a, b, label)[: 2 + by_class], (lookups[a], lookups[b], classes)[: 2 + by_class])
            found[own.places, own.shape] = own
    return list(found.values())


def _fitted(network: Network, marginal: Marginal, noisy: Floats, noise: float, expected: Floats) -> Floats:
    """Estimate a table from its noisy counts, with the margins that are known better already."""
    margins = []
    for axis in (0, 1):
        place = marginal.places[axis]
        margin = _summed(_summed(network.margins[place], network.groups[place]), marginal.lookups[axis])
        margin = margin if noisy.ndim == 3 else margin.sum(axis=1)
        margins.append(np.expand_dims(margin * network.classes.n_rows, 1 - axis))
    guess = raked(expected, *margins)
    return raked(denoised(noisy, noise, guess) + 1e-4 * guess, *margins)


def _summed(table: Floats, lookup: Integers) -> Floats:
    sums = np.zeros((lookup.max() + 1, *table.shape[1:]))
    np.add.at(sums, lookup, table)
    return sums


def _information(margin: Floats) -> float:
    """Return what a column says about the class, in nats."""
    return float((margin * np.log(margin / np.outer(margin.sum(axis=1), margin.sum(axis=0)))).sum())


def _grouped(shares: Floats, domain: Domain, most: int, earlier: Integers | None = None) -> Integers:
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
