"""Choosing and measuring the links between columns. The label counts as one more column.

Like AIM (McKenna, Mullins, Sheldon and Miklau, 2022), it repeatedly measures a marginal that the network gets
badly wrong, and refits the network to all its measurements.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from veilfit import progress
from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Floats, Grid, Marginal, count
from veilfit.privacy.mechanisms import deviation
from veilfit.privacy.queries import Counts, Tables, WorstMarginal
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.empties import empty_cells
from veilfit.synthesis.estimates import denoised, low_rank, pooled, raked
from veilfit.synthesis.graph import Factor
from veilfit.synthesis.grouping import Grouping, profiles, split_at_jumps, spread
from veilfit.synthesis.network import Network
from veilfit.synthesis.plan import Links
from veilfit.synthesis.sampling import apportion, spread_evenly


@dataclass(frozen=True)
class _Tuning:
    """Chosen on Adult, magic, nhanes and the census table. Margins are in standard deviations of the noise."""

    choice: float = 0.15
    """The part of a link's cost that pays for choosing it."""
    levels: tuple[float, ...] = (8.0, 2.5, 0.6)
    """The mean count of a cell, at each of the levels at which a pair is offered."""
    by_class: float = 2.0
    """The same for the tables by class that are measured unasked."""
    noise_penalty: float = 0.5
    """How much of the noise that a table would get is taken off its error when links are chosen."""
    sharpening: float = 0.5
    """What a closer look at a link costs, beside the link."""
    rounds: int = 8
    regrouping: tuple[int, ...] = (0, 1, 3)
    """The rounds before which cells are grouped anew, by the links so far."""
    patience: int = 3
    """The search ends after so many links in a row that show nothing but noise."""
    clear: float = 2.0
    sweeps: tuple[int, int] = (2, 10)
    """Of proportional fitting, after each round and at the end."""
    drawn: tuple[int, int] = (4_096, 16_384)
    work: float = 2e7
    """The least and most rows that are drawn to see what the network expects, and their most times the candidates."""
    unseen: float = 0.05
    """What a cell counts as that none of them fell in."""
    reconciling: int = 5
    """The sweeps in which the columns' shares are made to agree with the empty cells."""
    least_kept: float = 0.2
    """The part of its share that a cell keeps when a link revises it."""


_TUNING = _Tuning()
_TRACE = 1e-7
"""What an empty cell keeps of its guess, so that contradictory tables can still be fitted."""


@dataclass(eq=False)
class _Link:
    marginal: Marginal
    noisy: Noisy
    expected: Floats
    """By the network as it was when the link was chosen."""
    unseen: float
    """The most that is expected of a cell that the network holds to be empty."""

    @property
    def is_clear(self) -> bool:
        """Whether the counts differ from those expected by more than noise (a chi-squared test)."""
        squares = np.square((self.noisy.values - self.expected) / self.noisy.deviation)
        return bool(squares.sum() > squares.size + _TUNING.clear * np.sqrt(2 * squares.size))

    def estimate(self, n_ordered: Sequence[int]) -> tuple[Floats, NDArray[np.bool_]]:
        """Return the likeliest counts, and which cells are empty."""
        guess = self.expected + low_rank(self.noisy.values - self.expected, self.noisy.deviation)
        counts = denoised(
            self.noisy.values, self.noisy.deviation, np.maximum(guess, _TUNING.least_kept * self.expected)
        )
        lookups = zip(self.marginal.places, self.marginal.lookups, strict=True)
        groups = [len(np.unique(lookup[: n_ordered[place]])) for place, lookup in lookups]
        empty = empty_cells(self.noisy, counts, self.expected, self.unseen, groups)
        return np.where(empty, 0, counts) + _TRACE * (self.expected + 1), empty


def _grouped_margins(marginal: Marginal, margins: Sequence[Floats]) -> tuple[NDArray, NDArray]:
    rows, columns = (
        np.bincount(lookup, margins[p]) for p, lookup in zip(marginal.places, marginal.lookups, strict=True)
    )
    return rows[:, None], columns[None]


def _factor(link: _Link, counts: Floats, empty: NDArray[np.bool_], margins: Sequence[Floats]) -> Factor:
    target = raked(counts, *_grouped_margins(link.marginal, margins))
    return Factor.of(link.marginal, target, empty, link.noisy.deviation / counts.sum())


def _reconcile(marginal: Marginal, counts: Floats, margins: list[Floats]) -> None:
    """Move two columns' shares toward a pair that a table with empty cells can have. The classes' stay."""
    for axis, (place, lookup) in enumerate(zip(marginal.places, marginal.lookups, strict=True)):
        if place + 1 < len(margins):
            both = _grouped_margins(marginal, margins)
            reached = raked(counts, both[axis], both[1 - axis]).sum(axis=1 - axis)
            margins[place] = margins[place] * (1 + reached / both[axis].ravel())[lookup] / 2


class Linker:
    """Spends a plan's budget for links on some columns."""

    def __init__(self, table: PrivateTable, domains: Sequence[Domain], classes: Classes, plan: Links) -> None:
        self._table, self._domains, self._classes, self._plan = table, domains, classes, plan
        self._grid = Grid(tuple(domain.axis for domain in domains), classes.levels)
        self._network = Network.of([*(domain.shares for domain in domains), classes.shares])
        self._n_ordered = [*(domain.n_ordered for domain in domains), 0]
        self._links: list[_Link] = []
        self._groupings = self._grouped()

    def count_by_class(self, rho: float) -> None:
        """Link every column to the label. Those whose domains were found by class need no further count."""
        label, n_rows, sizes = len(self._domains), self._classes.n_rows, self._network.model.sizes
        for place, domain in enumerate(self._domains):
            if domain.by_class is not None:
                counts = (
                    raked(domain.by_class + _TRACE, domain.shares[:, None], self._classes.shares[None])
                    * n_rows
                )
                self._links.append(
                    _Link(Marginal.of(sizes, place, label), Noisy(counts, domain.noise), counts, 0)
                )
        rest = [place for place, domain in enumerate(self._domains) if domain.by_class is None]
        each = rho / max(len(rest), 1)
        marginals = [self._pair(place, label, deviation(each) * _TUNING.by_class) for place in rest]
        answers = self._table.ask_all([Counts("counts by class", self._grid, m) for m in marginals], each)
        for marginal, answer in zip(marginals, answers, strict=True):
            rows, columns = _grouped_margins(marginal, self._network.margins)
            self._links.append(_Link(marginal, answer, rows * columns * self._classes.n_rows, 0))
        self._network = self._fitted(_TUNING.sweeps[0])

    def search(self, rho: float, rng: np.random.Generator) -> None:
        """Choose and measure links, in a few rounds. What the search does not need makes the clear ones sharper."""
        if not self._plan.count:
            return
        floor, each, earlier = max(self._table.left - rho, 0), rho / self._plan.count, len(self._links)
        for number in progress.track(range(_TUNING.rounds), "Linking the columns"):
            if not (affordable := int((self._table.left - floor) / each + 1e-3)):
                break
            if number in _TUNING.regrouping:
                self._groupings = self._grouped()
                candidates = self._candidates(deviation((1 - _TUNING.choice) * each))
            new = self._round(candidates, -(-affordable // (_TUNING.rounds - number)), each, rng)
            self._links += new
            latest = self._links[earlier:][-_TUNING.patience :]
            if not new or (len(latest) == _TUNING.patience and not any(link.is_clear for link in latest)):
                break
            self._add(new)
            self._sharpen(self._network.links[-len(new) :], affordable - len(new), _TUNING.sharpening * each)
        clear = [link for link in self._links if link.is_clear] or self._links
        if clear and (spare := self._table.left - floor) > each:
            again = self._measured([link.marginal for link in clear], spare / len(clear))
            for link, answer in zip(clear, again, strict=True):
                link.noisy = pooled(link.noisy, answer)

    def _add(self, links: Sequence[_Link]) -> None:
        factors = [_factor(link, *link.estimate(self._n_ordered), self._network.margins) for link in links]
        self._network = self._network.with_links(factors, self._plan.model_cells, _TUNING.sweeps[0])

    def _sharpen(self, links: Sequence[Factor], most: int, rho: float) -> None:
        """Where the other column changes abruptly between two groups of an ordered one, count their cells apart."""
        margins, n_rows = self._network.margins, self._classes.n_rows
        split = ((link, split_at_jumps(link, self._n_ordered, deviation(rho) / n_rows)) for link in links)
        finer = [(link, marginal) for link, marginal in split if marginal.size > link.marginal.size][:most]
        answers = self._measured([marginal for _, marginal in finer], rho)
        new = [
            _Link(marginal, answer, n_rows * spread(link, marginal, margins), _TUNING.unseen)
            for (link, marginal), answer in zip(finer, answers, strict=True)
        ]
        if new:
            self._links += new
            self._add(new)

    def network(self, settled: Sequence[int]) -> Network:
        """The `settled` columns keep the shares of their domains, which describe more rows than the links do."""
        return self._fitted(_TUNING.sweeps[1], settled)

    def _fitted(self, sweeps: int, settled: Sequence[int] = ()) -> Network:
        """Fit a network afresh. A pair's last link stands for its earlier ones, from which it was guessed."""
        estimates = [link.estimate(self._n_ordered) for link in self._links]
        margins = self._margins([empty for _, empty in estimates])
        latest = {
            link.marginal.places: (link, *each) for link, each in zip(self._links, estimates, strict=True)
        }
        for _ in range(_TUNING.reconciling):
            for link, counts, empty in latest.values():
                if empty.any():
                    _reconcile(link.marginal, counts, margins)
        for place in settled:
            margins[place] = self._domains[place].shares
        factors = [_factor(*each, margins) for each in latest.values()]
        return Network.of(margins).with_links(factors, self._plan.model_cells, sweeps)

    def _margins(self, empties: Sequence[NDArray[np.bool_]]) -> list[Floats]:
        """Revise each column's shares by the totals of its links, each weighed by its precision."""
        n_rows = self._classes.n_rows
        counts = [domain.shares * n_rows for domain in self._domains]
        variances = [
            np.minimum(d.noise, own) ** 2 + own for d, own in zip(self._domains, counts, strict=True)
        ]
        for link, empty in zip(self._links, empties, strict=True):
            for axis, (place, lookup) in enumerate(
                zip(link.marginal.places, link.marginal.lookups, strict=True)
            ):
                if place < len(counts):
                    noise = (~empty).sum(axis=1 - axis) * link.noisy.deviation**2
                    gains = variances[place] / (np.bincount(lookup, variances[place]) + noise)[lookup]
                    gaps = (link.noisy.values * ~empty).sum(axis=1 - axis) - np.bincount(
                        lookup, counts[place]
                    )
                    counts[place] = (counts[place] + gains * gaps[lookup]).clip(
                        _TUNING.least_kept * counts[place]
                    )
                    variances[place] *= 1 - gains
        return [*(own / own.sum() for own in counts), self._classes.shares]

    def _grouped(self) -> list[Grouping]:
        margins, links = self._network.margins, self._network.links
        return [
            Grouping(
                margins[place], domain.n_ordered, domain.cuts_at, profiles(place, len(domain.shares), links)
            )
            for place, domain in enumerate(self._domains)
        ]

    def _pair(self, first: int, second: int, cell_rows: float) -> Marginal:
        """Return a table with about so many rows in a cell. A column with few cells leaves the other more."""
        sizes, cells = (
            self._network.model.sizes,
            min(self._classes.n_rows / cell_rows, self._plan.table_cells),
        )

        def lookup(place: int, other: int) -> np.ndarray:
            if place == len(self._domains):
                return np.arange(sizes[place])
            beside = sizes[other] if other == len(self._domains) else min(sizes[other], np.sqrt(cells))
            return self._groupings[place].lookup(max(round(cells / beside), 2))

        return Marginal((first, second), (lookup(first, second), lookup(second, first)))

    def _candidates(self, noise: float) -> Tables:
        places = [*range(min(len(self._domains), self._plan.columns))]
        places += [len(self._domains)] * (len(self._classes.counts) > 1)
        offered = (
            self._pair(*pair, level * noise) for pair in combinations(places, 2) for level in _TUNING.levels
        )
        return Tables(self._grid, list({(each.places, each.shape): each for each in offered}.values()))

    def _round(self, candidates: Tables, n_links: int, rho: float, rng: np.random.Generator) -> list[_Link]:
        marginals, n_rows, network = candidates.marginals, self._classes.n_rows, self._network
        least, most = _TUNING.drawn
        n_drawn = int(np.clip(min(n_rows, _TUNING.work / len(marginals)), least, most))
        classes, uniforms = (
            apportion(self._classes.shares, n_drawn),
            spread_evenly(n_drawn, len(network.margins), rng),
        )
        drawn = (
            network.model.sample(classes, uniforms)
            if network.is_whole
            else network.sample(classes, uniforms, rng)
        )
        scale = n_rows / n_drawn
        expected = [(table + _TUNING.unseen) * scale for table in count(marginals, drawn)]
        noise = deviation(measuring := (1 - _TUNING.choice) * rho)
        # What the noise, or chance alone, would leave wrong is no reason to measure a table.
        floors = [
            np.sqrt(np.square(_TUNING.noise_penalty * np.minimum(table, noise)) + 2 / np.pi * table).sum()
            for table in expected
        ]
        worst, chosen = WorstMarginal(candidates, expected, -np.array(floors)), list[int]()
        ends, component = np.array([each.places for each in marginals]), np.arange(len(network.margins))
        finest = {link.marginal.places: link.marginal.size for link in self._links}
        unasked = np.array([each.size > finest.get(each.places, 0) for each in marginals])
        while len(chosen) < n_links and unasked.any():
            # The network does not know this round's links yet, so it would misjudge a pair that they connect.
            apart = unasked & (component[ends[:, 0]] != component[ends[:, 1]])
            among = np.flatnonzero(apart if apart.any() else unasked)
            chosen.append(index := self._table.choose(worst, _TUNING.choice * rho, among))
            unasked &= (ends != ends[index]).any(axis=1)
            component[component == component[ends[index, 0]]] = component[ends[index, 1]]
        answers = self._measured([marginals[index] for index in chosen], measuring)
        return [
            _Link(marginals[index], answer, expected[index], _TUNING.unseen * scale)
            for index, answer in zip(chosen, answers, strict=True)
        ]

    def _measured(self, marginals: Sequence[Marginal], rho: float) -> Sequence[Noisy]:
        return self._table.ask_all([Counts("counts of pairs", self._grid, each) for each in marginals], rho)
