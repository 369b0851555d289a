"""The model from which attributes are drawn: given the class, a forest of dependent pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from veilfit.privacy.axes import Cross, Floats, Grid, Integers
from veilfit.privacy.mechanisms import deviation, selection_scale
from veilfit.privacy.queries import Ledger

_MOST_PAIRED, _MOST_GROUPS, _MOST_PAIR_CELLS = 40, 24, 60_000


@dataclass(frozen=True, eq=False)
class Link:
    cross: Cross
    lift: Floats
    """For each pair of groups and each class, its chance over that under independence."""


@dataclass(frozen=True, eq=False)
class Network:
    shares: Floats
    """Of the classes."""
    margins: tuple[Floats, ...]
    """For each axis, the chance of each cell given each class."""
    links: tuple[Link, ...] = ()

    @classmethod
    def of_counts(cls, tables: Sequence[Floats], totals: Floats, noise: float) -> "Network":
        """Make a network with no links from noisy counts by cell and class, and the rows of each class."""
        margins = []
        for table in tables:
            overall = _with_total(table.sum(axis=1), totals.sum()) + 0.25 * noise + 0.1
            counts = np.column_stack([_with_total(*own) for own in zip(table.T, totals, strict=True)])
            # A class that is small beside the noise takes on the shape of all the rows.
            counts += (0.5 * noise * np.sqrt(len(table)) + 1) * overall[:, None] / overall.sum()
            margins.append(counts / counts.sum(axis=0))
        return cls(totals / totals.sum(), tuple(margins))

    def grouped(self, place: int, lookup: Integers) -> Floats:
        chances = np.zeros((lookup.max() + 1, len(self.shares)))
        np.add.at(chances, lookup, self.margins[place])
        return chances

    def independent(self, cross: Cross) -> Floats:
        first, second = map(self.grouped, cross.places, cross.lookups)
        return first[:, None] * second[None]

    def sample(self, classes: Integers, rng: np.random.Generator) -> NDArray[np.uint16]:
        """Draw a row of cells for each of some classes."""
        codes = np.empty((len(classes), len(self.margins)), dtype=np.uint16, order="F")
        for place, link in self._order():
            if link is None:
                codes[:, place] = _draw(self.margins[place].T, classes, rng)
                continue
            own = link.cross.places.index(place)
            parent, lookups = link.cross.places[1 - own], link.cross.lookups
            lift = link.lift if own == 0 else link.lift.transpose(1, 0, 2)
            chances = lift[lookups[own]] * self.margins[place][:, None]
            given = lookups[1 - own][codes[:, parent]] * len(self.shares) + classes
            codes[:, place] = _draw(chances.reshape(len(chances), -1).T, given, rng)
        return codes

    def _order(self) -> list[tuple[int, Link | None]]:
        """List the axes, each with the link to an earlier one, if it has any."""
        order: dict[int, Link | None] = {}
        for root in range(len(self.margins)):
            waiting: list[tuple[int, Link | None]] = [(root, None)]
            while waiting:
                place, way = waiting.pop()
                if place not in order:
                    order[place] = way
                    waiting += [
                        (sum(link.cross.places) - place, link)
                        for link in self.links
                        if place in link.cross.places
                    ]
        return list(order.items())


def _draw(weights: Floats, given: Integers, rng: np.random.Generator) -> Integers:
    """Draw a column of `weights` for each given row of it.

    The draws for one row are spread evenly, in random order, so a sample has its shares almost exactly.
    """
    order = rng.permutation(len(given))
    order = order[np.argsort(given[order], kind="stable")]
    counts = np.bincount(given, minlength=len(weights))
    ranks = np.empty(len(given))
    ranks[order] = np.arange(len(given)) - np.repeat(counts.cumsum() - counts, counts)
    shares = (ranks + rng.random(len(weights))[given]) / counts[given]
    ends = weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True) + np.arange(len(weights))[:, None]
    return (np.searchsorted(ends.ravel(), given + shares) - given * weights.shape[1]).clip(
        0, weights.shape[1] - 1
    )


def draw_classes(shares: Floats, n_rows: int, rng: np.random.Generator) -> Integers:
    return _draw(shares[None], np.zeros(n_rows, dtype=np.int64), rng)


def _with_total(counts: Floats, total: float) -> Floats:
    """Return the nearest counts that are not negative and have this total."""
    ordered = np.sort(counts)[::-1]
    return (counts - ((ordered.cumsum() - total) / np.arange(1, len(counts) + 1)).max()).clip(0)


def _groups(mass: Floats, n_ordered: int, count: int) -> Integers:
    """Join an axis's cells into at most `count` groups, always the lightest two that may be joined."""
    groups = [[cell] for cell in range(len(mass))]
    weights = list(mass)
    while len(groups) > count:
        ordered = sum(group[0] < n_ordered for group in groups)
        pairs = list(zip(range(ordered - 1), range(1, ordered), strict=True))
        if len(groups) - ordered >= 2:
            pairs.append(tuple(sorted(ordered + np.argsort(weights[ordered:])[:2])))
        first, second = min(pairs, key=lambda pair: weights[pair[0]] + weights[pair[1]])
        groups[first] += groups.pop(second)
        weights[first] += weights.pop(second)
    lookup = np.empty(len(mass), dtype=np.int64)
    for number, group in enumerate(groups):
        lookup[group] = number
    return lookup


def with_links(
    ledger: Ledger, grid: Grid, network: Network, n_ordered: Sequence[int], n_rows: float, rho: float
) -> Network:
    """Choose and measure the pairs of axes that depend most on each other, as many as `rho` can tell."""
    varied = [place for place, margin in enumerate(network.margins) if len(margin) > 1]
    places = sorted(sorted(varied, key=lambda place: -_information(network, place))[:_MOST_PAIRED])
    count = len(places) - 1
    while count > 0 and n_rows < 40 * selection_scale(0.25 * rho / count, 2):
        count -= 1
    if count <= 0:
        return network
    noise = deviation(0.75 * rho / count)
    cells = min(n_rows / (3 * noise + 5), _MOST_PAIR_CELLS / count) / len(network.shares)
    size = int(np.clip(np.sqrt(cells), 2, _MOST_GROUPS))
    lookups = {p: _groups(network.margins[p] @ network.shares, n_ordered[p], size) for p in places}
    pairs = [Cross((a, b), (lookups[a], lookups[b])) for a, b in combinations(places, 2)]
    totals = network.shares * n_rows
    expected = [(network.independent(pair) * totals).reshape(pair.size, -1) for pair in pairs]
    handicaps = np.array([0.5 * np.minimum(table, noise).sum() for table in expected])
    chosen = [pairs[index] for index in ledger.forest(grid, pairs, expected, handicaps, count, 0.25 * rho)]
    measured = ledger.counts("counts of pairs by class", grid, chosen, 0.75 * rho)
    links = (
        Link(pair, _lift(noisy.values.reshape(*pair.shape, -1), network.independent(pair) * totals, noise))
        for pair, noisy in zip(chosen, measured, strict=True)
    )
    return Network(network.shares, network.margins, tuple(links))


def _information(network: Network, place: int) -> float:
    margin = network.margins[place]
    return float((margin * np.log(margin / (margin @ network.shares)[:, None])).sum(axis=0) @ network.shares)


def _lift(counts: Floats, independent: Floats, noise: float) -> Floats:
    """Estimate a pair's dependence in each class, leaning on that of all the rows where counts are small."""
    n_classes = counts.shape[2]
    overall = _shrunk(
        counts.sum(axis=2, keepdims=True), independent.sum(axis=2, keepdims=True), n_classes * noise**2, 2.0
    )
    shared = _raked(independent * overall / independent.sum(axis=2, keepdims=True), independent)
    return _raked(_shrunk(counts, shared, noise**2, 0.5), independent) / independent


def _shrunk(counts: Floats, guess: Floats, variance: float, spread: float) -> Floats:
    """Move noisy counts toward a guess that is believed to about `spread` times itself, unless it is far off."""
    doubt = (spread * guess) ** 2 + ((counts - guess) ** 2 - 4 * variance).clip(0)
    trust = doubt / (doubt + variance + guess + 1)
    return np.maximum(guess + trust * (counts - guess), guess * (1 - trust) / 4)


def _raked(table: Floats, like: Floats) -> Floats:
    """Scale a table's rows and columns until they have the sums of another's."""
    for _ in range(20):
        for axis in (0, 1):
            table = table * like.sum(axis=axis, keepdims=True) / table.sum(axis=axis, keepdims=True)
    return table
