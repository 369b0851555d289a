"""Finding the categories that the owner did not declare, and counting them all.

A name is found only if enough units have it. That needs far less noise than counting does, so a first cheap
search finds the commonest names, and a deeper one follows only where counts show rows that have none of them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from veilfit.privacy.axes import Floats, Grid, Levels, Quantity
from veilfit.privacy.mechanisms import deviation
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.domain.tuning import MOST_CATEGORIES, SEARCH
from veilfit.synthesis.estimates import combined, denoised, with_total
from veilfit.tables.schema import Column
from veilfit.tables.spelling import fold

_PAIRS = ["no yes", "n y", "false true", "female male", "negative positive", "0 1"]
_USUAL_PAIRS = [case(pair).split() for pair in _PAIRS for case in (str.lower, str.title, str.upper)]
"""Public names that usually come together, so that one may be counted once the other is found."""
_MOST_GUESSES, _MANY_NAMES = 6, 8
_LEAST_COUNT = 1e-3


@dataclass(eq=False)
class NameSearch:
    """One column's search so far."""

    column: Column
    cost: float
    names: tuple[str, ...]
    guesses: tuple[str, ...] = ()
    counts: dict[str | None, tuple[float, float]] = field(default_factory=dict)
    """The noisy count of each name, with its variance. None is for missing values."""
    unnamed: tuple[float, float] = (0.0, np.inf)

    def saw(self, name: str | None, count: float, noise: float) -> None:
        self.counts[name] = combined(*self.counts.get(name, (0, np.inf)), count, noise**2)

    def found(self, counts: Mapping[str, int], noise: float) -> None:
        earlier = {fold(name): name for name in (*self.guesses, *self.names)}
        totals: Counter[str] = Counter()
        # Of spellings that differ only in letter case or spacing, the one with the largest noisy count stays.
        for name, count in Counter(counts).most_common():
            totals[earlier.setdefault(fold(name), name)] += count
        self.names = tuple(dict.fromkeys([*self.names, *totals]))[:MOST_CATEGORIES]
        for name, count in totals.items():
            self.saw(name, count, noise)

    def guess(self, others: Iterable[Iterable[str]]) -> None:
        """Suggest the names that come with all of these in another column, or in common use."""
        alike = [
            sorted(own) for own in (*others, *_USUAL_PAIRS) if self.names and set(own) >= set(self.names)
        ]
        guesses = {fold(name): name for name in self.names}
        for name in (
            *self.guesses,
            *(name for name, _ in Counter(n for own in alike for n in own).most_common()),
        ):
            guesses.setdefault(fold(name), name)
        self.guesses = tuple(guesses.values())[len(self.names) :][:_MOST_GUESSES]

    def score(self, name: str | None) -> float:
        """Return a count in standard deviations of its noise, less what rounding could add."""
        return (self.counts[name][0] - 1 / 2) / np.sqrt(self.counts[name][1])

    def rest(self, n_rows: float) -> tuple[float, float]:
        """Estimate the rows with none of the names, from their own count and from what the other counts leave."""
        counts, variances = np.array([self.counts[name] for name in (*self.names, *self.guesses, None)]).T
        rest, variance = combined(*self.unnamed, n_rows - counts.sum(), variances.sum() + variances.max())
        return rest, float(np.sqrt(variance))

    def domain(self, n_rows: float) -> Domain:
        names, (rest, rest_noise) = self.names, self.rest(n_rows)
        if self.column.categories is None:
            # A column that holds "no" and nothing unknown very likely holds "yes" too.
            likely = self.guesses[:1] if len(names) == 1 else ()
            kept = [
                name
                for name in self.guesses
                if self.score(name) > (SEARCH.paired if name in likely else SEARCH.clear)
            ]
            names = tuple(sorted([*names, *kept], key=fold))
        missing = self.counts[None][0] * (self.score(None) > SEARCH.clear)
        if not names:
            return Domain.of_levels(Levels(self.column, names), np.array([0.0, 1.0]), rest_noise)
        # Few columns hold one value alone, so less evidence will do for a second.
        needed = SEARCH.clear if len(names) > 1 or missing else SEARCH.likely
        other = rest * (rest > needed * rest_noise + 1 / 2 and self.column.categories is None)
        counts, variances = np.array([self.counts[name] for name in names]).T
        noise, named = float(np.sqrt(np.median(variances))), max(n_rows - missing - other, counts.max(), 1)
        if self.column.categories is None:
            counts = np.maximum(with_total(counts, variances, named), min(noise, named / len(names)) / 2)
        else:
            counts = listed_counts(counts, noise, named, 1 / len(names))
            counts[np.argsort(-counts, kind="stable")[MOST_CATEGORIES:]] = 0
            other = named - counts.sum() if len(names) > MOST_CATEGORIES else 0
        return Domain.of_levels(Levels(self.column, names), np.append(counts, [other, missing]), noise)


def listed_counts(noisy: Floats, noise: float, total: float, shares: Floats | float) -> Floats:
    """Estimate the counts of declared values, given a guess at their shares. Noise would empty some of them."""
    guess = np.broadcast_to(shares * total, noisy.shape)
    if len(noisy) > _MANY_NAMES:
        counts = denoised(noisy, noise, guess)
    else:
        counts = combined(noisy, noise**2, guess, (total / len(noisy)) ** 2)[0]
    return with_total(counts, counts.clip(0) + noise, total).clip(_LEAST_COUNT)


def category_domains(
    table: PrivateTable, searches: Sequence[NameSearch], classes: Levels | None, n_rows: float, delta: float
) -> list[Domain]:
    """Count each column's declared categories, or those that enough units have and "other" for the rest."""
    unknown = [search for search in searches if search.column.categories is None]
    parts = np.array([search.cost for search in unknown])

    def find(among: Sequence[NameSearch], costs: Floats) -> float:
        quantities = [Quantity(search.column) for search in among]
        answers = table.frequent("categories", quantities, costs, delta / 2) if among else []
        for search, counts, rho in zip(among, answers, costs, strict=True):
            search.found(counts, deviation(rho))
        lists = dict.fromkeys(search.names for search in searches)
        for search in unknown:
            search.guess(lists)
        return float(costs.sum())

    def count(among: Sequence[NameSearch], costs: Floats) -> float:
        grid = Grid(tuple(Levels(search.column, search.names + search.guesses) for search in among), classes)
        for search, noisy in zip(among, table.histograms("counts of categories", grid, costs), strict=True):
            search.unnamed = noisy.values[-2], noisy.deviation**2
            for name, value in zip(
                (*search.names, *search.guesses, None), np.delete(noisy.values, -2), strict=True
            ):
                search.saw(name, value, noisy.deviation)
        return float(costs.sum())

    declared = [search for search in searches if search not in unknown]
    count(declared, np.array([search.cost for search in declared]))
    first = np.array([SEARCH.first.cost(n_rows, rho) for rho in parts])
    spare = parts.sum() - find(unknown, first) - count(unknown, SEARCH.aside * (parts - first))
    # The columns whose rows all have a name leave the rest of their budget to the others.
    rests, noises = np.array([search.rest(n_rows) for search in unknown]).reshape(-1, 2).T
    is_needy = (rests > SEARCH.likely * noises) | np.array(
        [len(s.names + s.guesses) < 2 for s in unknown], bool
    )
    needs = (parts * np.sqrt(np.maximum(rests, noises)))[is_needy]
    deeper = np.minimum(SEARCH.deeper * spare * needs / needs.sum(), SEARCH.most_deeper * parts[is_needy])
    spare -= find([unknown[place] for place in np.flatnonzero(is_needy)], deeper)
    count(unknown, spare * parts / parts.sum())
    return [search.domain(n_rows) for search in searches]
