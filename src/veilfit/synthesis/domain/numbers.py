"""Finding the bins of numbers, dates and times, with or without declared bounds.

The rows are counted by order of magnitude, then by their decimal places, and then in ever finer cells where
there are many. Columns of one table often resemble each other, so what most of them show is believed sooner.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Floats, Grid, Intervals, Levels, Precision, Quantity
from veilfit.privacy.mechanisms import deviation
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis import tuning
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.domain.histogram import Flags, Histogram, occupied
from veilfit.synthesis.domain.smoothing import Measured, smoothed
from veilfit.synthesis.estimates import combined, log_odds_of_rows
from veilfit.tables.schema import SECONDS_A_DAY, Column, Declared

_DECIMALS = (60.0, 30.0, 10.0, 5.0, 1.0, 0.5, *(10.0**-places for places in range(1, 7)))
_STEPS = {"number": _DECIMALS, "datetime": (SECONDS_A_DAY, 3600, 60, 1), "time": (3600, 1800, 300, 60, 1)}
_USUAL_STEPS = {"number": 1, "datetime": SECONDS_A_DAY, "time": 1800}
_DAYS = (-719_162.0, 2_932_896.0)
"""The years 1 to 9999."""
_LARGEST = 2.0**1000
_POWERS = np.concatenate([np.arange(-1000, -20, 49), np.arange(-20, 41), np.arange(60, 1001, 47)])
_MAGNITUDES = np.unique([*-(2.0**_POWERS), 0, np.nextafter(0, 1), *2.0**_POWERS])
_YEARS = np.arange(-70, 91, 8) * 365.25
_LONG_VALUES = 2_000_000
"""In a larger table only short numbers can be found frequent, since each distinct one takes memory."""
_ROUNDS, _MOST_ZOOMS = (0.55, 1.0), 3
_ZOOM_SHARE = 0.3


@dataclass(eq=False)
class _Search:
    """One column's search so far."""

    quantity: Quantity
    known: Declared
    rho: float
    """What is left of its part of the budget."""
    histogram: Histogram
    points: Floats
    rounds: list[Measured] = field(default_factory=list)
    missing: float = 0.0
    missing_variance: float = np.inf

    def spend(self, rho: float) -> float:
        self.rho -= rho
        return rho

    def use_step(self, step: float) -> None:
        (first,) = self.rounds
        moved = replace(self.histogram, counts=first.counts).in_steps(step)
        self.histogram = self.histogram.in_steps(step)
        # Cells that the step joined have the noise of them all.
        joined = (
            replace(self.histogram, edges=first.edges, counts=first.counts * 0 + 1).in_steps(step).counts
            > 1.5
        )
        self.rounds = [
            Measured(moved.edges, np.where(joined, self.histogram.counts, moved.counts), first.noise)
        ]

    def saw_missing(self, count: float, noise: float) -> None:
        self.missing, self.missing_variance = combined(self.missing, self.missing_variance, count, noise**2)


def number_domains(
    queries: PrivateTable,
    quantities: Sequence[Quantity],
    declared: Mapping[str, Declared],
    classes: Levels,
    n_rows: float,
    costs: Floats,
    delta: float,
) -> list[Domain]:
    """Find each quantity's cells and their shares, at about its cost."""
    searches = []
    for quantity, rho in zip(quantities, costs, strict=True):
        edges, known = _first_edges(quantity), declared.get(quantity.column.name, Declared())
        searches.append(
            _Search(quantity, known, rho, Histogram(edges, edges[1:] * 0, edges[1:] * 0), np.empty(0))
        )
    _find_magnitudes(queries, searches, classes, n_rows)
    _find_steps(queries, searches, classes)
    _find_points(queries, searches, n_rows, delta)
    _refine(queries, searches, classes, _ROUNDS[0])
    for _ in range(_MOST_ZOOMS):
        _refine(
            queries,
            [s for s in searches if s.histogram.is_coarse and s.histogram.zoomed],
            classes,
            _ZOOM_SHARE,
        )
    _refine(queries, searches, classes, _ROUNDS[1])
    gaps = believed_missing(np.array([(s.missing, np.sqrt(s.missing_variance)) for s in searches]))
    return [
        Domain.of_histogram(
            _released(s),
            s.quantity,
            smoothed(s.histogram.without_doubtful_codes(), s.rounds),
            missing,
            n_rows,
        )
        for s, missing in zip(searches, gaps, strict=True)
    ]


def believed_missing(answers: Floats) -> Floats:
    """Keep the counts of missing values that stand clear of their noise, sooner if several columns have some."""
    counts, noise = answers.T
    common = (counts > 4 * noise).sum() >= max(2, len(counts) / 6)
    return np.where(counts > (1.5 if common else 3.7) * noise + 0.5, counts, 0)


def limits(column: Column) -> tuple[float, float]:
    """Return the least and the greatest `measure` that a release may hold."""
    natural = {"date": _DAYS, "datetime": _DAYS, "time": (0, SECONDS_A_DAY - 1), "boolean": (0, 1)}
    low, high = column.bounds or natural.get(column.kind, (-_LARGEST, _LARGEST))
    unit = SECONDS_A_DAY if column.kind == "datetime" else 1
    return max(low, -_LARGEST) * unit, min(high, _LARGEST) * unit


def _is_bounded(quantity: Quantity) -> bool:
    return quantity.base is None and (
        quantity.column.bounds is not None or quantity.column.kind in ("time", "boolean")
    )


def _first_edges(quantity: Quantity) -> Floats:
    column, (low, high), cuts = quantity.column, limits(quantity.column), _MAGNITUDES
    if quantity.base is not None:
        low, high = 0, _LARGEST
    elif column.kind == "boolean":
        cuts = np.array([0.5])
    elif _is_bounded(quantity):
        # Amounts crowd near 0, so octaves are kept there.
        small = cuts[((cuts > high / 2**10) & (cuts < high / 8)) | (np.abs(cuts) < 1 / _LARGEST)]
        cuts = np.union1d(np.linspace(low, high, 9), small if column.kind in ("number", "integer") else [])
    elif column.kind in ("date", "datetime"):
        cuts = _YEARS * (SECONDS_A_DAY if column.kind == "datetime" else 1)
    return np.array([low, *cuts[(cuts > low) & (cuts < high)], np.nextafter(high, np.inf)])


def _find_magnitudes(
    queries: PrivateTable, searches: Sequence[_Search], classes: Levels, n_rows: float
) -> None:
    grid = Grid(tuple(Intervals(s.quantity, s.histogram.cuts) for s in searches), classes)
    answers = queries.histograms(
        "magnitudes", grid, [s.spend(tuning.MAGNITUDES.cost(n_rows, s.rho)) for s in searches]
    )
    alike = defaultdict(list)
    for search, noisy in zip(searches, answers, strict=True):
        alike[search.histogram.edges.tobytes()].append(noisy.values[:-1] / noisy.deviation)
    for search, noisy in zip(searches, answers, strict=True):
        edges, counts, noise = search.histogram.edges, noisy.values[:-1], noisy.deviation
        search.saw_missing(noisy.values[-1], noise)
        search.rounds.append(Measured(edges, counts, noise))
        held = _occupied_magnitudes(search, np.array(alike[edges.tobytes()]), n_rows)
        estimates = np.where(held, counts.clip(0.3 * noise), 0)
        search.histogram = Histogram(edges, estimates, np.full(len(counts), noise**2))


def _occupied_magnitudes(search: _Search, peers: Floats, n_rows: float) -> Flags:
    """`peers` are the counts of the columns with the same cells, in standard deviations of their noise."""
    (first,) = search.rounds
    starts, present = first.edges[:-1], n_rows - max(search.missing, 0)
    evidence = log_odds_of_rows(first.counts, first.noise, np.clip(present / 6, first.noise, 3 * first.noise))
    is_full = search.missing < max(n_rows / 2, 2.5 * first.noise)
    if _is_bounded(search.quantity):
        held = occupied(evidence, np.full(len(starts), 1.0 if is_full else 5.0))
        return held if held.any() else np.full(len(starts), is_full)
    if search.quantity.base is None and search.quantity.column.kind in ("date", "datetime"):
        return occupied(evidence, np.array([14, *np.full(len(starts) - 2, 5.0), 14]))
    # The log odds against a run of occupied cells grow with its distance from everyday sizes.
    octaves, usual = np.log2(np.abs(starts).clip(1e-320)), np.isin(starts, (0, 1)) & is_full
    costs = 7.5 + np.maximum(-7 - octaves, octaves - 17).clip(0, 7) + 4 * (starts < 0)
    # The median lets no one column speak for the others.
    clearness = np.median(peers, axis=0) * np.sqrt(len(peers)) / 1.25
    shared = (clearness > np.where(usual, 1.2, np.sqrt(2 * costs))) & (len(peers) > 2)
    costs = np.where(shared, 0.5, np.where(usual, 2.5, costs))
    # Zero stands apart from the cells beside it, and few columns cross it.
    evidence += 0.7 * shared - 0.7 * (starts < 0) - ((np.abs(starts) < 2.0**-7) & (starts != 0))
    if first.noise < present / 8:
        return occupied(evidence, costs)
    # With so few rows, a cell beside the others is as often noise as not, and would hold many wrong values.
    held = occupied(evidence - (5 if (usual & shared).any() else 2) * ~(usual | shared), costs)
    return held | (usual & (evidence > -1.5)) if held.any() and not (held & ~usual).any() else held


def _find_steps(queries: PrivateTable, searches: Sequence[_Search], classes: Levels) -> None:
    """Give each histogram the largest step of which nearly all values are multiples, if there is one."""
    asked = []
    for search in searches:
        kind, decimals = search.quantity.column.kind, search.known.decimals
        if kind == "number" and decimals is not None:
            search.use_step(10.0**-decimals)
        elif kind in _STEPS and _nonzero(search.histogram).any():
            asked.append(search)
        else:
            search.use_step(1.0)
    grid = Grid(tuple(Precision(s.quantity, _STEPS[s.quantity.column.kind]) for s in asked), classes)
    costs = [s.spend(tuning.PRECISION.cost(_nonzero(s.histogram).sum(), s.rho)) for s in asked]
    for search, noisy in zip(asked, queries.histograms("decimal places", grid, costs), strict=True):
        search.saw_missing(noisy.values[-1], noisy.deviation)
        if step := _likeliest_step(search.quantity.column, search.histogram, noisy):
            search.use_step(step)


def _nonzero(histogram: Histogram) -> Floats:
    return histogram.counts * ~(histogram.single & (histogram.edges[:-1] == 0))


def _likeliest_step(column: Column, histogram: Histogram, noisy: Noisy) -> float:
    """A step is as likely as its own count is large, and as the counts of finer steps are not. 0 is none."""
    steps, counts = np.array([*_STEPS[column.kind], 0]), _nonzero(histogram)
    evidence = log_odds_of_rows(noisy.values[:-2], noisy.deviation, max(counts.sum() / 3, noisy.deviation))
    odds = evidence + np.append(0, (np.logaddexp(evidence, 0) - np.log(2)).cumsum()[:-1])
    # Extra digits are worse than rounded ones, so it takes clear evidence to leave the usual step for a finer one.
    usual = _USUAL_STEPS[column.kind]
    odds += (4.0 + 3 * (noisy.deviation > counts.sum() / 3)) * (steps >= usual) + (
        2.5 if column.kind == "time" else 0.7
    ) * (steps == usual)
    sizes = np.maximum(np.abs(histogram.edges[:-1]), np.abs(histogram.edges[1:]))
    odds[steps >= sizes[np.searchsorted(counts.cumsum(), counts.sum() / 2)] * (1 + 1e-9)] = -np.inf
    step = float(steps[odds.argmax()])
    if column.bounds and step and np.ceil(limits(column)[0] / step) > limits(column)[1] / step:
        step = 0
    return step or float(column.kind != "number")


def _find_points(queries: PrivateTable, searches: Sequence[_Search], n_rows: float, delta: float) -> None:
    """Find the values that many rows share, such as codes, if the table is large enough."""
    needed = (special.ndtri(delta / len(searches)) / (tuning.FREQUENT_ROWS * n_rows)) ** 2 / 2
    asked = [
        s
        for s in searches
        if tuning.FREQUENT_NUMBERS * s.rho > needed and s.quantity.column.kind != "boolean"
    ]
    if asked:
        costs, short = (
            [s.spend(tuning.FREQUENT_NUMBERS * s.rho) for s in asked],
            n_rows * len(asked) > _LONG_VALUES,
        )
        found = queries.frequent("frequent numbers", [s.quantity for s in asked], costs, delta, short=short)
        for search, counts in zip(asked, found, strict=True):
            search.points = np.array(
                [value for value, _ in Counter(counts).most_common(2 * tuning.MOST_BINS)]
            )


def _refine(queries: PrivateTable, searches: Sequence[_Search], classes: Levels, share: float) -> None:
    searches = [search for search in searches if search.histogram.counts.any()]
    costs = [search.spend(share * search.rho) for search in searches]
    finer = [
        replace(s.histogram, edges=s.histogram.finer_edges(deviation(rho), tuning.MOST_BINS, s.points))
        for s, rho in zip(searches, costs, strict=True)
    ]
    grid = Grid(
        tuple(Intervals(s.quantity, own.cuts) for s, own in zip(searches, finer, strict=True)), classes
    )
    answers = queries.histograms("bins", grid, costs) if searches else []
    for search, own, noisy in zip(searches, finer, answers, strict=True):
        search.rounds.append(Measured(own.edges, noisy.values[:-1], noisy.deviation))
        search.histogram = search.histogram.updated(own.edges, noisy.values[:-1], noisy.deviation)
        search.saw_missing(noisy.values[-1], noisy.deviation)


def _released(search: _Search) -> Column:
    """Make an undeclared column whole, or of dates, if its steps are."""
    column, step = replace(search.quantity.column, sparse=False), search.histogram.step
    is_exact = not search.histogram.counts.any() or np.abs(search.histogram.span).max() * step < 2**53
    unit = {"number": 1, "datetime": SECONDS_A_DAY}.get(column.kind)
    if search.known.kind is None and unit and step >= unit and is_exact:
        return replace(column, kind="integer" if column.kind == "number" else "date")
    return column
