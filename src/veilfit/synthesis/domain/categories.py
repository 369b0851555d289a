"""Finding the categories that the owner did not declare, and counting them all.

A name is found only if enough units have it. That needs far less noise than counting does, so a first cheap
search finds the commonest names, and a deeper one follows only where counts show rows that have none of them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Floats, Grid, Levels, Quantity
from veilfit.privacy.mechanisms import deviation
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis import tuning
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.domain.numbers import believed_missing
from veilfit.synthesis.estimates import combined, denoised, with_total
from veilfit.tables.schema import Column
from veilfit.tables.spelling import fold

_PAIRS = [
    ("no", "yes"),
    ("n", "y"),
    ("false", "true"),
    ("female", "male"),
    ("negative", "positive"),
    ("0", "1"),
]
_USUAL_PAIRS = [{case(a), case(b)} for a, b in _PAIRS for case in (str.lower, str.title, str.upper)]
"""Public names that usually come together, so that one may be counted once the other is found."""
_CLEAR, _LIKELY = 3.0, 2.0
"""The standard deviations of noise by which a guessed name, or the rows with no found name, must show."""
_MOST_GUESSES = 6


def _borne_out(sure: tuple[str, ...], tried: tuple[str, ...], noisy: Noisy) -> tuple[str, ...]:
    """Add to some names the guesses after them whose counts show rows."""
    guessed, values = tried[len(sure) :], noisy.values[len(sure) : -2]
    kept = values > _CLEAR * noisy.deviation
    # A column that holds "no" and nothing unknown very likely holds "yes" too.
    if (
        len(sure) == 1
        and guessed
        and not kept.any()
        and values[0] > max(noisy.values[-2], _LIKELY * noisy.deviation)
    ):
        kept[0] = True
    return sure + tuple(name for name, keep in zip(guessed, kept, strict=True) if keep)


def category_domains(
    queries: PrivateTable, columns: Sequence[Column], classes: Classes, costs: Floats, delta: float
) -> list[Domain]:
    """Count each column's declared categories, or those that enough units have and "other" for the rest."""
    n_rows, undeclared = classes.n_rows, [p for p, column in enumerate(columns) if column.categories is None]
    found: dict[int, dict[str, int]] = {}
    if undeclared:
        spent = [tuning.CATEGORY_NAMES.cost(n_rows, costs[place]) for place in undeclared]
        answers = queries.frequent("categories", [Quantity(columns[p]) for p in undeclared], spent, delta / 2)
        found = dict(zip(undeclared, answers, strict=True))
        costs = costs.copy()
        costs[undeclared] -= spent
    known = [column.categories or _spellings(found.get(place, {})) for place, column in enumerate(columns)]
    tried = [own + (_guesses(own, known) if place in found else ()) for place, own in enumerate(known)]
    shares = np.array([tuning.CATEGORY_COUNTS if place in found else 1 for place in range(len(columns))])
    counted = _counts(queries, columns, tried, classes, costs * shares)
    spare = float(costs @ (1 - shares))
    if doubtful := [
        p
        for p in undeclared
        if len(known[p]) == 1 < len(tried[p]) and counted[p].values[1] < 4 * counted[p].deviation
    ]:
        more = np.minimum(0.9 * costs[doubtful], 0.4 * spare / len(doubtful))
        again = _counts(queries, [columns[p] for p in doubtful], [tried[p] for p in doubtful], classes, more)
        for place, noisy in zip(doubtful, again, strict=True):
            counted[place] = _both(counted[place], noisy)
        spare -= more.sum()
    names = [_borne_out(*own) for own in zip(known, tried, counted, strict=True)]
    estimates = [_restricted(*own) for own in zip(counted, tried, names, strict=True)]

    # The columns whose rows all have a name leave the rest of their budget to the others.
    unnamed = {p: _unnamed(estimates[p], n_rows) / n_rows for p in undeclared}
    needy = [p for p in undeclared if unnamed[p] * n_rows > 2 * estimates[p].deviation or len(names[p]) < 2]
    if needy:
        needs = np.array([costs[p] * np.sqrt(max(unnamed[p], 0.03)) for p in needy])
        deeper = np.minimum(0.9 * spare * needs / needs.sum(), 10 * costs[needy])
        answers = queries.frequent("categories", [Quantity(columns[p]) for p in needy], deeper, delta / 2)
        for place, counts, rho in zip(needy, answers, deeper, strict=True):
            names[place], estimates[place] = _with_found(
                names[place], estimates[place], counts, deviation(rho), n_rows
            )
        spare -= deeper.sum()
    if undeclared:
        rest = spare * costs[undeclared] / costs[undeclared].sum()
        again = _counts(
            queries, [columns[p] for p in undeclared], [names[p] for p in undeclared], classes, rest
        )
        for place, noisy in zip(undeclared, again, strict=True):
            estimates[place] = _both(estimates[place], noisy)
    gaps = believed_missing(np.array([(noisy.values[-1], noisy.deviation) for noisy in estimates]))
    return [
        Domain.of_levels(Levels(column, own), _settled(column, noisy, missing, n_rows), noisy.deviation)
        for column, own, noisy, missing in zip(columns, names, estimates, gaps, strict=True)
    ]


def _counts(
    queries: PrivateTable,
    columns: Sequence[Column],
    names: Sequence[tuple[str, ...]],
    classes: Classes,
    costs: Floats,
) -> list[Noisy]:
    return [
        *queries.histograms(
            "counts of categories", Grid(tuple(map(Levels, columns, names)), classes.levels), costs
        )
    ]


def _both(first: Noisy, second: Noisy) -> Noisy:
    values, variance = combined(first.values, first.deviation**2, second.values, second.deviation**2)
    return Noisy(values, float(np.sqrt(variance)))


def _spellings(counts: Mapping[str, int]) -> tuple[str, ...]:
    """Of spellings that differ only in letter case or spacing, keep the one with the largest noisy count."""
    commonest: dict[str, str] = {}
    for name, _ in Counter(counts).most_common():
        commonest.setdefault(fold(name), name)
    return tuple(sorted(list(commonest.values())[: tuning.MOST_CATEGORIES], key=fold))


def _guesses(names: tuple[str, ...], others: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """Suggest the names that come with all of these in another column, or in common use."""
    sets = [own for own in (*map(set, others), *_USUAL_PAIRS) if names and own >= set(names)]
    guesses, taken = Counter(name for own in sets for name in sorted(own)), set(map(fold, names))
    fresh = [name for name in _spellings(guesses) if fold(name) not in taken]
    return tuple(sorted(fresh, key=lambda name: -guesses[name])[:_MOST_GUESSES])


def _restricted(noisy: Noisy, tried: tuple[str, ...], names: tuple[str, ...]) -> Noisy:
    kept = np.append(np.isin(np.array(tried, dtype=object), np.array(names, dtype=object)), [True, True])
    values = noisy.values[kept]
    values[-2] += noisy.values[~kept].sum() / 2
    return Noisy(values, noisy.deviation)


def _unnamed(noisy: Noisy, n_rows: float) -> float:
    """Estimate the rows with none of the names, from their own count and from what the other counts leave."""
    return float(noisy.values[-2] + (n_rows - noisy.values.sum()) / len(noisy.values))


def _with_found(
    names: tuple[str, ...], noisy: Noisy, found: Mapping[str, int], noise: float, n_rows: float
) -> tuple[tuple[str, ...], Noisy]:
    """Add the names of a deeper search, whose counts replace the rougher ones."""
    counts: Counter[str] = Counter()
    for name, count in found.items():
        counts[fold(name)] += count
    earlier = dict(zip(map(fold, names), noisy.values, strict=False))
    joined = _spellings({**found, **dict.fromkeys(names, 2**62)})
    values = np.array([counts[fold(name)] or min(earlier.get(fold(name), 0), 5 * noise) for name in joined])
    new = values[[fold(name) not in earlier for name in joined]].sum()
    rest = combined(noisy.values[-2] - new, 2, n_rows - values.sum() - max(noisy.values[-1], 0), 1)[0]
    rest *= rest > 2 * noise * np.sqrt(len(joined))
    return joined, Noisy(
        np.append(values, [rest, noisy.values[-1]]), float(np.sqrt(noise * noisy.deviation / 1.4))
    )


def _settled(column: Column, noisy: Noisy, missing: float, n_rows: float) -> Floats:
    """Return the counts of the names, of other names and of missing values, with 0 for cells that are left out."""
    names, noise = noisy.values[:-2], noisy.deviation
    other = noisy.values[-2] if noisy.values[-2] > (_CLEAR + 0.4) * noise + 0.5 else 0
    if not len(names):
        return np.array([0.0, 1.0])
    named = max(n_rows - missing - other, names.clip(0).max(), 1)
    if column.categories is None:
        return np.append(
            np.maximum(with_total(names, 1, named), min(noise, named / len(names)) / 2), [other, missing]
        )
    # Many declared categories may be thin, or out of use. Noise would swell some of them, and empty others.
    names = denoised(names, noise, np.full(len(names), named / len(names))) if len(names) > 8 else names
    names = np.maximum(with_total(names, names.clip(0) + noise, named), 1e-3)
    names[np.argsort(-names, kind="stable")[tuning.MOST_CATEGORIES :]] = 0
    return np.append(names, [named - names.sum() if len(names) > tuning.MOST_CATEGORIES else 0, missing])
