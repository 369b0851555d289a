"""Choosing and measuring the links between columns.

Like AIM (McKenna, Mullins, Sheldon and Miklau, 2022), it repeatedly measures a marginal that the network gets
badly wrong, and refits the network to all its measurements.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from veilfit import progress
from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Floats, Grid, Marginal, Pooled, count
from veilfit.privacy.mechanisms import deviation
from veilfit.privacy.queries import Counts, Tables, WorstMarginal
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis import tuning
from veilfit.synthesis.estimates import combined, denoised, raked
from veilfit.synthesis.graph import Factor, model_cells
from veilfit.synthesis.network import Network, grouped, summed
from veilfit.synthesis.sampling import apportion, spread_evenly

_SWEEPS_A_ROUND, _LAST_SWEEPS = 2, 10
_LEAST_DRAWN, _MOST_DRAWN, _MOST_WORK = 4_096, 16_384, 2e7
"""Of the rows that are drawn to see what the network expects; and of those rows times the candidates."""
_NEARLY_EMPTY = 0.2
_PATIENCE = 3
"""The search ends after so many links in a row that show nothing but noise."""


@dataclass(eq=False)
class _Link:
    index: int
    marginal: Marginal
    noisy: Noisy
    expected: Floats
    """By the network as it was when the link was chosen."""

    @property
    def is_clear(self) -> bool:
        """Whether the counts differ from those expected by more than noise and chance (a chi-squared test)."""
        squares = (self.noisy.values - self.expected) ** 2 / (self.noisy.deviation**2 + self.expected)
        return bool(squares.sum() > squares.size + 2 * np.sqrt(2 * squares.size))

    def factor(self, network: Network) -> Factor:
        """Estimate the table, with the margins that are known better already."""
        margins = []
        for axis in (0, 1):
            margin = summed(network.grouped_margin(self.marginal.places[axis]), self.marginal.lookups[axis])
            margin = margin if self.expected.ndim == 3 else margin.sum(axis=1)
            margins.append(np.expand_dims(margin * network.classes.n_rows, 1 - axis))
        guess = raked(self.expected, *margins)
        estimate = denoised(self.noisy.values, self.noisy.deviation, guess)
        # A cell that is far below its guess, and might be empty, is more often impossible than rare.
        empty = (estimate < _NEARLY_EMPTY * guess) & (self.noisy.values < 2.5 * self.noisy.deviation)
        estimate = np.where(empty, 0, estimate) + 1e-7 * guess
        return Factor.of(self.marginal, raked(estimate, *margins))


def link_count(n_rows: float, n_columns: int, rho: float) -> int:
    """Return how many links a budget can tell from noise."""
    most = min(tuning.LINKS_PER_COLUMN * n_columns, n_columns * (n_columns - 1) / 2)
    return int(min(n_rows**2 * rho / tuning.LINK_STRENGTH**2, most))


def with_links(
    queries: PrivateTable,
    network: Network,
    places: Sequence[int],
    first: Sequence[int],
    rho: float,
    rng: np.random.Generator,
) -> Network:
    """Add links among some columns, as many as `rho` can tell. Those among `first` come first."""
    places = sorted(places, key=lambda place: (place not in first, -_information(network.margins[place])))
    places, n_rows = sorted(places[: tuning.MOST_LINKED]), network.classes.n_rows
    if not (n_links := link_count(n_rows, len(places), rho)):
        return network
    marginals = _candidates(network, places, n_rows / deviation((1 - tuning.LINK_CHOICE) * rho / n_links))
    grid = Grid(tuple(map(Pooled, (d.axis for d in network.domains), network.groups)), network.classes.levels)
    candidates, floor = Tables(grid, marginals), queries.left - rho
    links = _chosen(queries, candidates, marginals, network, first, n_links, rho / n_links, rng)
    # What the search did not need makes the clear links sharper.
    clear = [link for link in links if link.is_clear]
    if clear and (spare := queries.left - max(floor, 0)) > rho / n_links:
        for link in clear:
            again = queries.ask(
                Counts("counts of pairs", grid, link.marginal), min(spare / len(clear), queries.left)
            )
            values, variance = combined(
                link.noisy.values, link.noisy.deviation**2, again.values, again.deviation**2
            )
            link.noisy = Noisy(values, float(np.sqrt(variance)))
    return network.with_factors([link.factor(network) for link in links], _LAST_SWEEPS)


def _chosen(
    queries: PrivateTable,
    candidates: Tables,
    marginals: Sequence[Marginal],
    network: Network,
    first: Sequence[int],
    n_links: int,
    rho: float,
    rng: np.random.Generator,
) -> list[_Link]:
    """Choose and measure up to so many links, at `rho` each, in a few rounds."""
    sizes, n_rows, links = network.model.sizes, network.classes.n_rows, list[_Link]()
    ends, unasked = np.array([own.places[:2] for own in marginals]), np.ones(len(marginals), dtype=bool)
    favoured = np.isin(ends, first).all(axis=1)
    n_favoured = 0 if favoured.all() else int(min(n_links / 2, tuning.FAVOURED_LINKS * (len(first) - 1)))
    n_drawn = int(np.clip(n_rows, _LEAST_DRAWN, min(_MOST_DRAWN, _MOST_WORK / len(marginals))))
    noise = deviation(measuring := (1 - tuning.LINK_CHOICE) * rho)
    rounds = np.array_split(np.arange(n_links), min(n_links, tuning.MOST_LINK_ROUNDS))
    for turns in progress.track(rounds, "Linking the columns"):
        classes = apportion(network.classes.shares, n_drawn)
        drawn = network.model.sample(classes, spread_evenly(n_drawn, len(sizes), rng))
        expected = [(table + 0.05) * (n_rows / n_drawn) for table in count(marginals, drawn)]
        # What the noise, or chance alone, would leave wrong is no reason to measure a table.
        floors = [
            (tuning.NOISE_PENALTY * np.minimum(own, noise) + 0.8 * np.sqrt(own)).sum() for own in expected
        ]
        choose, factors, tree = (
            WorstMarginal(candidates, expected, -np.array(floors)),
            list[Factor](),
            np.arange(len(sizes)),
        )
        for turn in turns:
            # The network does not know this round's links yet, so it would misjudge a pair that they connect.
            free = unasked & (tree[ends[:, 0]] != tree[ends[:, 1]])
            if turn < n_favoured and (free & favoured).any():
                free &= favoured
            if not free.any():
                break
            own = marginals[index := queries.choose(choose, tuning.LINK_CHOICE * rho, np.flatnonzero(free))]
            taken = [factor.marginal.places for factor in (*network.model.factors, *factors)]
            fits = model_cells(sizes, [*taken, own.places]) <= tuning.MOST_MODEL_CELLS
            for other in np.flatnonzero((ends == ends[index]).all(axis=1)).tolist():
                unasked[other] &= fits and (
                    marginals[other].places != own.places or marginals[other].size > own.size
                )
            if fits:
                links.append(
                    _Link(
                        index,
                        own,
                        queries.ask(Counts("counts of pairs", candidates.encoding, own), measuring),
                        expected[index],
                    )
                )
                factors.append(links[-1].factor(network))
                tree[tree == tree[own.places[0]]] = tree[own.places[1]]
        if len(links) >= n_favoured + _PATIENCE and not any(link.is_clear for link in links[-_PATIENCE:]):
            break
        network = network.with_factors(factors, _SWEEPS_A_ROUND)
    return links


def _candidates(network: Network, places: Sequence[int], clearness: float) -> list[Marginal]:
    """List each pair at a coarse and a fine level, and by class if it was counted so.

    `clearness` is the rows over the noise that a table would get.
    """
    found, label, classes = {}, len(network.domains), np.arange(len(network.classes.counts))
    shares = {place: network.grouped_margin(place).sum(axis=1) for place in places}
    levels = (tuning.COARSE_LINK, False), (tuning.FINE_LINK, False), (tuning.COARSE_LINK * len(classes), True)
    for cell_rows, by_class in levels:
        side = max(round(np.sqrt(clearness / cell_rows)), 2)
        lookups = {p: grouped(shares[p], network.domains[p], side, network.groups[p]) for p in places}
        for a, b in combinations([p for p in places if not by_class or network.margins[p].shape[1] > 1], 2):
            own = Marginal((a, b, label)[: 2 + by_class], (lookups[a], lookups[b], classes)[: 2 + by_class])
            found[own.places, own.shape] = own
    return list(found.values())


def _information(margin: Floats) -> float:
    """Return what a column says about the class, in nats."""
    return float((margin * np.log(margin / np.outer(margin.sum(axis=1), margin.sum(axis=0)))).sum())
