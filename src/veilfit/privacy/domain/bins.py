"""Dividing columns of numbers and dates into bins: single frequent values, and intervals for the rest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import special

from veilfit.privacy.axes import Cross, Floats, Fractions, Grid, Intervals, Levels
from veilfit.privacy.domain.categories import rho_to_find
from veilfit.privacy.domain.cells import SURE, UNLIKELY, Domain
from veilfit.privacy.domain.plan import Plan
from veilfit.privacy.domain.scales import Scale, find_scales, limits, rho_for_median
from veilfit.privacy.mechanisms import deviation, selection_scale
from veilfit.privacy.queries import MISSING, Ledger
from veilfit.tables.schema import Column, Kind

NARROWER: dict[Kind, Kind] = {"number": "integer", "datetime": "date"}
_ODDS, _LEAST_ODDS, _ODDS_OF_A_FRACTION = 11, 7, 14
"""The log odds against a median that lies outside the rows, and against a whole column taken for fractional."""
_FOR_POINTS, _FOR_OUTLINES = 0.22, 0.08
"""Shares of a column's budget."""
_LONG_VALUES = 2_000_000
"""In a larger table only short numbers can be found frequent, since each distinct one takes memory."""


@dataclass(frozen=True, eq=False)
class _Frequent:
    points: Floats
    others: float
    """At least about this many rows hold another number."""


def number_domains(
    ledger: Ledger, columns: Sequence[Column], undeclared: set[str], label: Levels, plan: Plan
) -> list[Domain]:
    """Find the bins of some columns. Those named in `undeclared` may turn out to be whole."""
    frequent = _frequent(ledger, columns, plan)
    released = _narrowed(ledger, columns, undeclared, label, plan)
    scales = _scales(ledger, columns, frequent, label, plan)
    for place, column in enumerate(columns):
        below_one = place in scales and 0 < abs(scales[place].centre) < 0.5
        if below_one or (frequent[place].points % 1).any():
            released[place] = column
    rho = _FOR_OUTLINES * plan.rho * len(columns)
    noise = deviation(rho / max(len(scales), 1))
    if scales and plan.rows > 25 * noise:
        ladders = {p: _ladder(released[p], scales[p], frequent[p].others > 60 * noise) for p in scales}
        grid = Grid(tuple(Intervals(columns[p], ladders[p][1:-1], frequent[p].points) for p in scales), label)
        crosses = Cross.each([axis.size for axis in grid.axes])
        outlines = ledger.counts("outlines", grid, crosses, rho, by_class=False)
        spans = {
            p: _refined(ladders[p], noisy.values[: len(ladders[p]) - 1, 0], noise, plan)
            for p, noisy in zip(scales, outlines, strict=True)
        }
    else:
        spans = {p: _guessed(released[p], scale, plan) for p, scale in scales.items()}
    return [
        _with_intervals(column, released[p], frequent[p].points, *spans[p])
        if p in spans
        else points_domain(column, released[p], frequent[p].points)
        for p, column in enumerate(columns)
    ]


def _scales(
    ledger: Ledger, columns: Sequence[Column], frequent: Sequence[_Frequent], label: Levels, plan: Plan
) -> dict[int, Scale]:
    """Find the scale of the numbers that are not frequent, in each column that has enough of them."""
    asked = []
    for place, found in enumerate(frequent):
        points, rows = found.points, found.others
        many = not len(points) or rows > 0.15 * plan.rows
        most = (0.2 if many else 0.06) * plan.rho
        if rho_for_median(rows, _LEAST_ODDS) > most:
            if not many:
                continue
            # Too few to place on their own, but too many to pass over.
            points, rows = np.empty(0), plan.rows if len(points) else rows
        asked.append((place, points, np.clip(rho_for_median(rows, _ODDS), 0.003 * plan.rho, most)))
    if not asked:
        return {}
    places, excluded, costs = zip(*asked, strict=True)
    scales = find_scales(
        ledger, [columns[p] for p in places], excluded, label, np.array(costs), 0.06 * plan.rho * len(columns)
    )
    return dict(zip(places, scales, strict=True))


def _frequent(ledger: Ledger, columns: Sequence[Column], plan: Plan) -> list[_Frequent]:
    """Find the values that many rows share, such as 0 in a column of amounts, if the table is large enough."""
    rho, delta = _FOR_POINTS * plan.rho * len(columns), 0.2 * ledger.delta
    if rho < len(columns) * rho_to_find(plan.rows / 4, delta / len(columns)):
        return [_Frequent(np.empty(0), plan.rows)] * len(columns)
    short, found = plan.rows * len(columns) > _LONG_VALUES, []
    for counts in ledger.frequent("frequent numbers", columns, rho, delta, short=short):
        absent = counts.pop(MISSING, 0)
        counts = dict(Counter(counts).most_common(plan.most_cells * 2 // 3))
        doubt = deviation(rho / len(columns)) * np.sqrt(len(counts)) + plan.rows_deviation
        found.append(_Frequent(np.array(sorted(counts)), plan.rows - absent - sum(counts.values()) - doubt))
    return found


def _narrowed(
    ledger: Ledger, columns: Sequence[Column], undeclared: set[str], label: Levels, plan: Plan
) -> list[Column]:
    """Make a column whole unless many rows have a fraction. The odds against a false alarm are fixed."""
    asked = [column for column in columns if column.name in undeclared]
    if not asked:
        return list(columns)
    each = min(max(rho_for_median(1.3 * plan.rows, _ODDS_OF_A_FRACTION), 0.005 * plan.rho), 0.2 * plan.rho)
    level = 1 + int(_ODDS_OF_A_FRACTION * selection_scale(each))
    answers = ledger.exceeds(
        "whole numbers", Grid(tuple(map(Fractions, asked)), label), level, each * len(asked)
    )
    whole = {column.name for column, fractional in zip(asked, answers, strict=True) if not fractional}
    return [narrowed(column) if column.name in whole else column for column in columns]


def narrowed(column: Column) -> Column:
    """Return the column with whole values, if its bounds allow any."""
    low, high = limits(column)
    return replace(column, kind=NARROWER[column.kind]) if np.ceil(low) <= high else column


def _spread(column: Column, scale: Scale) -> float:
    return max(scale.spread, 1.0) if column.is_whole else scale.spread or abs(scale.centre) / 2 or 1.0


def _within(column: Column, edges: Floats) -> Floats:
    """Clip and sort some edges. A whole column's are whole, and its last is one past its last value."""
    low, high = limits(column)
    if column.is_whole:
        return np.unique(np.rint(edges).clip(np.ceil(low), np.floor(high) + 1))
    return np.unique(edges.clip(low, high))


def _ladder(column: Column, scale: Scale, fine: bool) -> Floats:
    """Return edges that widen away from the centre, and have one at 0, since many columns end there."""
    steps = np.concatenate([[0, 0.5, 1, 1.5, 2, 3, 6] if fine else [0, 1, 2], 2.0 ** np.arange(2, 21)])
    with np.errstate(over="ignore"):
        edges = scale.centre + _spread(column, scale) * np.concatenate([-steps, steps])
    return _at_least_one(_within(column, np.append(edges, np.clip(0, edges.min(), edges.max()))))


def _at_least_one(edges: Floats) -> Floats:
    return edges if len(edges) > 1 else edges.repeat(2)


def _refined(edges: Floats, counts: Floats, noise: float, plan: Plan) -> tuple[Floats, Floats]:
    """Trim a ladder to where its noisy counts show rows, and split its heavy steps. Returns edges and doubts."""
    held = counts > 4 * noise + 1
    if not held.any():
        return edges[counts.argmax() :][:2], np.array([UNLIKELY])
    _extend(held, counts / noise, edges[:-1] == 0)
    _extend(held[::-1], counts[::-1] / noise, edges[:0:-1] == 0)
    first, last = np.flatnonzero(held)[[0, -1]]
    # The step beyond each end takes the whole tail, and is kept only if the counts by class bear it out.
    start, stop = max(first - 1, 0), min(last + 1, len(counts) - 1)
    refined, doubts = [edges[start]], []
    # The few rows beside a heavy point, such as the amounts that are not 0, often say the most.
    rows = np.clip(counts[held].sum() / 24, plan.cell_rows / 6, plan.cell_rows)
    for step, (low, high) in enumerate(pairwise(edges[start : stop + 2]), start):
        parts = int(max(1, counts[step] // rows)) if held[step] else 1
        refined.extend(np.linspace(low, high, parts + 1)[1:])
        beyond_zero = (step < first and high == 0) or (step > last and low == 0)
        doubts.extend(
            [(SURE if parts > 1 else 0.5) if held[step] else UNLIKELY if beyond_zero else 2.0] * parts
        )
    return np.array(refined), np.array(doubts)


def _extend(held: NDArray[np.bool_], clearness: Floats, past_zero: NDArray[np.bool_]) -> None:
    """Mark the steps after a held one that show rows together, though each is too thin to show them alone."""
    for step in range(1, len(held)):
        for stop in range(step + 1, min(step + 3, len(held)) + 1):
            if held[step] or not held[step - 1] or past_zero[stop - 1]:
                break
            if clearness[step:stop].sum() > (1.2 + 0.3 * (stop - step)) * np.sqrt(stop - step):
                held[step:stop] = True


def _guessed(column: Column, scale: Scale, plan: Plan) -> tuple[Floats, Floats]:
    """Return the edges of a few bins that would be equally full if the column were normal, and their doubts."""
    count = 2 * int(np.clip(plan.rows / plan.cell_rows / 2, 2, 4))
    spread = _spread(column, scale)
    edges = scale.centre + spread * (special.ndtri(np.linspace(0, 1, count + 1)) / special.ndtri(0.75)).clip(
        -3, 3
    )
    if scale.centre >= spread / 2 or not (scale.centre or scale.spread):
        edges = edges.clip(min=0)
    edges = _at_least_one(_within(column, edges))
    return edges, np.where(edges[1:] <= 0, 2.5, 1.5 if column.is_whole and spread <= 1 else 0.0)


def points_domain(read: Column, column: Column, points: Floats) -> Domain:
    """Give every number the nearest of some points."""
    doubts = np.full(len(points), SURE)
    if column.kind in ("integer", "date") and points[-1] + 1 <= limits(column)[1]:
        # Too few rows lie above the points to tell where, but the next value can stand for them.
        points, doubts = np.append(points, points[-1] + 1), np.append(doubts, UNLIKELY)
    values = np.append(points, np.nan)
    axis = Intervals(read, points[:-1] / 2 + points[1:] / 2)
    return Domain(_exact(column, points), axis, values, values, np.append(doubts, UNLIKELY))


def _exact(column: Column, values: Floats) -> Column:
    """Take back a guess that a column is whole if its values are too large to tell."""
    return (
        replace(column, kind="number")
        if column.kind == "integer" and np.abs(values).max() > 2**53
        else column
    )


def _with_intervals(read: Column, column: Column, points: Floats, edges: Floats, doubts: Floats) -> Domain:
    column = _exact(column, np.append(edges, points))
    low, high = edges[:-1], edges[1:]
    if column.is_whole:
        low, high = np.ceil(low), np.ceil(high) - 1
        among = np.searchsorted(points, high, side="right") - np.searchsorted(points, low)
        # An interval whose values are mostly points is likely empty, and one with no other value is.
        doubts = np.where((among > 0) & (high - low < 4 * among), np.maximum(doubts, 2.5), doubts)
        doubts = np.where(high - low < among, np.inf, doubts)
        high = np.maximum(low, high)
    low, high = (np.concatenate([ends, points, [np.nan]]) for ends in (low, high))
    doubt = np.concatenate([doubts, np.full(len(points), SURE), [UNLIKELY]])
    return Domain(column, Intervals(read, edges[1:-1], points), low, high, doubt)
