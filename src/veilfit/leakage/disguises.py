"""Undoing what can hide a copy or fake one: another precision, and columns that were scaled or reflected."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from veilfit.leakage.linkage import Ranks, link
from veilfit.leakage.people import Census, Mask, People
from veilfit.leakage.statistics import Floats

_MOST_DECIMALS, _FEWEST_VALUES, _SAMPLE = 8, 10, 20_000
_SINGLE = 2.0**-23
"""The relative precision of float32."""

_FEWEST_OUTSIDE = 30
_MOVED = 0.1
"""The Kolmogorov–Smirnov distance, beyond chance, from which a column is taken to be on another scale."""
_TREES, _MOST_LINKED, _PAIRS, _FEWEST_ON_LINE = 4, 150_000, 60, 6


@dataclass(frozen=True)
class Precision:
    """The coarsest precision that any of some tables has, by column.

    Compared at any finer one, the rows of two float32 tables would share values that a third never has.
    """

    decimals: dict[int, int]
    single: tuple[int, ...]

    @classmethod
    def of(cls, tables: list[Floats], categorical: Mask) -> "Precision":
        decimals: dict[int, int] = {}
        single = set()
        for table in tables:
            for place in map(int, np.flatnonzero(~categorical)):
                values = np.unique(table[:_SAMPLE, place])
                values = values[np.abs(values) < np.finfo(np.float32).max]
                if len(values) < _FEWEST_VALUES:
                    continue
                if (digits := _decimals(values)) is not None:
                    decimals[place] = min(digits, decimals.get(place, digits))
                if (values % 1).any() and np.allclose(values.astype(np.float32), values, 1e-12, 0):
                    single.add(place)
        return cls(decimals, tuple(single))

    def __call__(self, values: Floats) -> Floats:
        values = values.copy()
        with np.errstate(over="ignore"):
            values[:, self.single] = values[:, self.single].astype(np.float32)
            for place, digits in self.decimals.items():
                values[:, place] = values[:, place].round(digits)
        return values


def _decimals(values: Floats) -> int | None:
    """Return the fewest decimal places that write these distinct values, if only to float32's precision."""
    for digits in range(_MOST_DECIMALS + 1):
        if (
            np.abs(values.round(digits) - values) <= np.minimum(_SINGLE * np.abs(values), 0.05 / 10**digits)
        ).all():
            return digits
    return None


def restore(census: Census, released: People, categorical: Mask, rng: np.random.Generator) -> People | None:
    """Return the released rows on the real rows' scales, or None if they seem to be on those already.

    Members and control count alike, so a release that ignored its table favours neither afterwards.
    """
    real = census.everyone.values
    low, high = np.fmin.reduce(real), np.fmax.reduce(real)
    slack = (high - low) / 20
    outside = ((released.values < low - slack) | (released.values > high + slack))[:, ~categorical].any(
        axis=1
    )
    values, rest = released.values.copy(), np.ones(len(released), dtype=bool)
    # Disguised rows among plain ones stand out by lying outside the real range.
    if outside.sum() >= _FEWEST_OUTSIDE and not outside.all():
        plain = not _moved(real, values[~outside], categorical).any()
        rest = outside if plain and _moved(real, values[outside], categorical).sum() > 1 else rest
    values[rest] = _restored(census, released[rest], categorical, rng)
    return (
        None if np.array_equal(values, released.values, equal_nan=True) else People(values, released.labels)
    )


def _present(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _moved(real: Floats, rows: Floats, categorical: Mask) -> Mask:
    """Tell which numeric columns have plainly another distribution than the real ones."""
    moved = np.zeros(len(categorical), bool)
    for place in np.flatnonzero(~categorical):
        usual, given = (
            _present(real[:: len(real) // _SAMPLE + 1, place]),
            _present(rows[:: len(rows) // _SAMPLE + 1, place]),
        )
        if len(usual) and len(given) and np.ptp(given) > 0:
            # Middle ranks, so that blurring a column of few values does not count as moving it.
            gap = np.abs(_shares(given, usual) - _shares(given, given)).max()
            moved[place] = gap > _MOVED + np.sqrt(1 / len(usual) + 1 / len(given))
    return moved


def _shares(values: Floats, among: Floats) -> Floats:
    """Return the share of `among` below each value. A tie counts as half, and a missing value stays so."""
    distinct, codes = np.unique(values, return_inverse=True)
    known = np.sort(_present(among))
    twice = np.searchsorted(known, distinct, "left") + np.searchsorted(known, distinct, "right")
    return np.where(np.isnan(distinct), np.nan, twice / max(2 * len(known), 1))[codes]


def _restored(census: Census, released: People, categorical: Mask, rng: np.random.Generator) -> Floats:
    """Link rows by their distance from the median in rank, which no scale or sign changes, and learn from the
    surest pairs what was done to each column."""
    real, rows, numeric = census.everyone, released.values, np.flatnonzero(~categorical)
    if not len(numeric):
        return rows
    moved = _moved(real.values, rows, categorical)
    some, others = (rng.permutation(len(table))[:_MOST_LINKED] for table in (real, rows))
    folded = [real.values[some], rows[others]]
    for place in numeric:
        usual, given = real.values[:, place], rows[:, place]
        for table, among in zip(folded, (usual, given if moved[place] else usual), strict=True):
            table[:, place] = np.abs(_shares(table[:, place], among) - 0.5).round(12)
    linked = link(Ranks.of(folded, categorical), census.persons[some], census.units[some], rng, _TREES)
    best = np.argsort(-linked.margins[len(some) :])[:_PAIRS]
    surest, partners = others[best], real.values[some[linked.rows[len(some) :][best]]]

    restored = rows.copy()
    for place in numeric:
        usual, given = real.values[:, place], rows[:, place]
        pairs = np.column_stack([given[surest], partners[:, place]])
        pairs = pairs[~np.isnan(pairs).any(axis=1)]
        if (line := _common_line(pairs, _present(given), _present(usual))) is not None:
            restored[:, place] = line[0] * given + line[1]
            continue
        trend = _correlation(*pairs.T)
        if ((sure := abs(trend) * np.sqrt(len(pairs)) > 3) and trend < 0) or moved[place]:
            if not sure:
                trend = float(_leaning(given, released.labels) @ _leaning(usual, real.labels))
            shares, known = _shares(*[given if trend >= 0 else -given] * 2), np.sort(_present(usual))
            present = ~np.isnan(shares)
            restored[present, place] = known[(shares[present] * len(known)).astype(np.int64)]
    return restored


def _common_line(pairs: Floats, given: Floats, usual: Floats) -> tuple[float, float] | None:
    """Return the slope and intercept of a line that too many pairs lie on for chance (RANSAC).

    Whole numbers line up by luck, so it must also take the `given` values about to the `usual` ones.
    """
    x, y = np.unique(pairs, axis=0).T
    first, second = np.triu_indices(len(x), 1)
    usable = (x[first] != x[second]) & (y[first] != y[second])
    if not usable.any():
        return None
    first, second = first[usable], second[usable]
    slopes = (y[second] - y[first]) / (x[second] - x[first])
    intercepts, tolerance = y[first] - slopes * x[first], 1e-4 * y.std()
    on_line = np.abs(slopes[:, None] * x + intercepts[:, None] - y) <= tolerance
    on_line[np.abs(slopes * given.mean() + intercepts - usual.mean()) > usual.std() / 2] = False
    spreads = np.abs(slopes) * given.std()
    on_line[(spreads < usual.std() / 1.5) | (spreads > 1.5 * usual.std())] = False
    best, unchanged = on_line[on_line.sum(axis=1).argmax()], np.sum(np.abs(x - y) <= tolerance)
    if best.sum() < _FEWEST_ON_LINE + unchanged:
        return (1.0, 0.0) if unchanged >= _FEWEST_ON_LINE else None
    slope, intercept = np.polyfit(x[best] - x[best][0], y[best], 1)
    return float(slope), float(intercept - slope * x[best][0])


def _correlation(first: Floats, second: Floats) -> float:
    if len(first) < 3 or not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(stats.spearmanr(first, second).statistic)


def _leaning(values: Floats, labels: np.ndarray) -> Floats:
    """Return two signs of a column's direction: its skew, and its correlation with the label."""
    present = np.flatnonzero(~np.isnan(values))[:_SAMPLE]
    values = values[present]
    skew = (values.mean() - np.median(values)) / (values.std() or 1)
    return np.array([skew, _correlation(values, labels[present])])
