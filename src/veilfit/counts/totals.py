"""Telling classes from the other columns of numbers: totals, subtotals, years and percentages.

A column that is wrongly taken for a class scales every probability, and no held-out check can notice. So a column
is left out only where the sums prove that it is no class, and one in doubt is refused.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from veilfit.arrays import Floats
from veilfit.counts.table import ROUNDING, CountTable, Table
from veilfit.errors import InputError, listing, suggestion, warn
from veilfit.tables import limits
from veilfit.tables.spelling import category_positions, fold, name_positions

_EVERYONE = (
    r"(grand )?totals?\b.*|all (persons|people|categories|usual residents)\b.*|.*: all categories.*|合计|总计"
)
NAMES_TOTAL = re.compile(_EVERYONE + r"|(group[ _])?(total|size)s?|sum|all|_?t|n|rows|count")
_NAMES_DENOMINATOR = re.compile(
    _EVERYONE + r"|displays?|impressions?|views?|population|trials|attempts|tested|denominator"
)
NAMES_NO_COUNT = re.compile(
    r"%|(?<![a-z])(per ?cent(age)?|pct|share|proportion|rate|ratio|moe|margin of error|confidence)(?![a-z])"
    r"|^(mean|median)[ _]|^(year|date|month|quarter|time[ _]period)$"
)
_OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true", "1": "0", "0": "1"}
_NEAR = 0.05
"""A column that is this close to the sum of the others, in a typical cell, is hardly a class."""
_SPECIMEN = 400
_ODDS = 1000
"""A subtotal is believed at these odds against chance."""


def settle_classes(table: Table, out_of: str | None, noise: float, known: Sequence[str] = ()) -> Table:
    """Leave a matched table only its classes. `noise` is a count's variance, and `known` names true classes."""
    limits.check(len(table.classes), limits.CLASSES, table.origin, "columns of counts")
    total = None
    if out_of is not None:
        if (place := name_positions([str(out_of)], table.classes)[0]) < 0:
            hint = suggestion(str(out_of), table.classes)
            raise InputError(f'{table.origin} has no column "{out_of}" of numbers (--out-of). {hint}')
        total = table.classes[place]
    elif table.whole is None and _is_complete(table, noise):
        return table
    places = category_positions(table.classes, known)
    unsure = [name for name, place in zip(table.classes, places, strict=True) if place < 0 and name != total]
    shown = _specimen(table)
    adds_up = any(_is_sum(shown, name, noise) for name in ([total] if total else unsure))
    doubtful = [] if adds_up or table.class_column else _doubtful(shown, unsure, total, noise)
    shown = shown if adds_up else _without_subtotals(_without(shown, *doubtful), unsure, total)
    parts, unsure = table.with_classes(shown.classes), [name for name in unsure if name in shown.classes]
    if total is None:
        total = next((name for name in unsure if _is_total(shown, name, noise)), None)
        denominator = None if total else _denominator(shown, unsure, noise, is_allowed=bool(known))
        is_proven = total is not None or (denominator is None and _is_complete(parts, noise))
        total = total or denominator
    else:
        is_proven = _is_sum(parts, total, noise)
    if doubtful and not is_proven:
        raise InputError(
            f"{table.origin} would have the classes {listing(parts.classes)}, and also {listing(doubtful)}, which "
            "does not look like a count. Remove it. If it is a class, add a column of each cell's total."
        )
    if left_out := [name for name in table.classes if name not in parts.classes]:
        warn(
            f"{table.origin}: the other columns' sums show that {listing(left_out)} is no class. It is left out."
        )
    if total is None:
        return parts
    column, parts = parts.with_classes([total]), _without(parts, total)
    if not is_proven:
        parts = _with_rest(parts)
    # Beside all its exact counts a total says nothing more, and it may have been rounded apart from them.
    is_useful = column.is_given[:, 0] & (~parts.is_given.all(axis=1) | bool(noise))
    return replace(parts, totals=np.where(is_useful, column.low[:, 0], np.nan))


def _specimen(table: Table) -> Table:
    """Return enough cells to judge the columns by, preferring those that have rows and no hidden count."""
    order = np.random.default_rng(0).permutation(len(table.low))
    flaws = 2 * ~table.is_given.all(axis=1) + (table.n_rows == 0)
    return table.take(order[np.argsort(flaws[order], kind="stable")[:_SPECIMEN]])


def _without(table: Table, *names: str) -> Table:
    return table.with_classes([name for name in table.classes if name not in names])


def _gap(table: CountTable, low: Floats, high: Floats, noise: float) -> tuple[float, bool]:
    """Return the relative gap between the cells' sums and other numbers, and whether noise or rounding explains it."""
    most = np.where(table.is_absent, 0, table.high).sum(axis=1)
    gaps = np.maximum(np.maximum(low - most, table.least - high), 0)
    is_evidence = np.isfinite(most) & np.isfinite(high)
    if not (size := high[is_evidence].sum()) > 0:
        return np.inf, False
    variance = noise + (table.rounding_base**2 - 1) / 12
    allowed = 1.5 * is_evidence.sum() * np.sqrt((len(table.classes) + 1) * variance) + 1e-6 * size
    return gaps.sum() / size, gaps.sum() <= allowed


def _is_complete(table: CountTable, noise: float) -> bool:
    """Tell whether the columns account for each cell's rows, or for the whole of its shares."""
    table = table.take(table.n_rows > 0)
    if (whole := table.whole) is None:
        return _gap(table, table.n_rows, table.n_rows, noise)[1]
    wholes = np.where(table.least > 0, whole, 0)
    return _gap(table, wholes, wholes, 0)[0] <= _NEAR


def _gap_of(table: CountTable, name: str, noise: float) -> tuple[float, bool]:
    place = table.classes.index(name)
    return _gap(_without(table, name), table.low[:, place], table.high[:, place], noise)


def _is_sum(table: CountTable, name: str, noise: float) -> bool:
    gap, is_explained = _gap_of(table, name, noise)
    return (
        len(table.classes) > 2 and is_explained and (gap <= _NEAR or bool(NAMES_TOTAL.fullmatch(fold(name))))
    )


def _is_total(table: CountTable, name: str, noise: float) -> bool:
    """Tell whether a column is the sum of the others, or the size of cells whose shares they are."""
    rest = _without(table, name)
    is_near = NAMES_TOTAL.fullmatch(fold(name)) and _gap_of(table, name, noise)[0] <= _NEAR
    is_size = rest.whole is not None and _is_complete(rest, noise) and not _is_complete(table, noise)
    return len(rest.classes) > 1 and bool(is_near or is_size or _is_sum(table, name, noise))


def _without_subtotals(table: Table, unsure: Sequence[str], total: str | None) -> Table:
    """Leave out each column that is the exact sum of some neighbouring columns, but not of all the others."""
    complete = np.abs(table.low[table.is_given.all(axis=1)])
    values = {name: column for name, column in zip(table.classes, complete.T, strict=True) if name != total}
    for name in sorted(set(values) & set(unsure), key=lambda name: values[name].sum()):
        # Two counts near n are equal about once in the root of n, and there are up to classes cubed to compare.
        if np.log1p(values[name]).sum() / 2 < np.log(_ODDS * len(values) ** 3):
            continue
        rest = [column for other, column in values.items() if other != name and column.any()]
        ends = np.cumsum([0, *(column.sum() for column in rest)])
        runs = (rest[start:stop] for start, stop in np.argwhere(ends - ends[:, None] == values[name].sum()))
        if any(1 < len(run) < len(rest) + bool(total) and (sum(run) == values[name]).all() for run in runs):
            del values[name]
    return table.with_classes([name for name in table.classes if name in values or name == total])


def _doubtful(table: CountTable, unsure: Sequence[str], total: str | None, noise: float) -> list[str]:
    """Name the columns that are not counts by their name or their values, unless all are so."""
    doubtful = [name for name in unsure if name in table.percentages or NAMES_NO_COUNT.search(fold(name))]
    values = dict(zip(table.classes, table.low[table.is_given.all(axis=1)].T, strict=True))
    others = [name for name in table.classes if name != total]
    if len(others) > 2 and len(values[others[0]]) > 2:
        unnamed = [name for name in unsure if name not in doubtful and not NAMES_TOTAL.fullmatch(fold(name))]
        for name in unnamed:
            is_constant = np.ptp(values[name]) == 0 and values[name][0] not in (0, table.n_rows.max())
            doubtful += [name] * bool(is_constant or (not noise and (values[name] % 1).any()))
        counts = {name: column for name, column in values.items() if name not in doubtful}
        doubtful += [name for name in unnamed if name in counts and _is_percentage(name, counts)]
    is_of_shares = len(doubtful) > 1 and _is_complete(table.with_classes(doubtful), noise)
    return [] if len(others) - len(doubtful) < 1 + is_of_shares else doubtful


def _is_percentage(name: str, columns: dict[str, Floats]) -> bool:
    """Tell whether a column is another as a percentage of the rest, with or without their total among them."""
    values, rest = columns[name], [column for other, column in columns.items() if other != name]
    if values.max() > 100 or np.ptp(values) <= 5 or np.allclose(sum(rest) + values, 100, rtol=ROUNDING):
        return False
    shares = np.array(rest) / np.maximum(sum(rest), 1)
    return any((np.abs(scale * shares - values) <= 1).all(axis=1).any() for scale in (100, 200))


def _denominator(table: CountTable, unsure: Sequence[str], noise: float, *, is_allowed: bool) -> str | None:
    """Find a column that counts everyone, as displays do beside clicks. Only a model's classes can confirm it."""
    for name in unsure:
        column, rest = table.with_classes([name]), _without(table, name)
        is_named = _NAMES_DENOMINATOR.fullmatch(fold(name)) and column.least.sum() >= rest.least.sum()
        is_size = (
            (rest.least <= column.least).mean() > 0.9 and _is_complete(column, noise) and not column.whole
        )
        is_near = len(rest.classes) > 1 and not table.whole and _gap_of(table, name, noise)[0] <= _NEAR
        if rest.least.any() and (is_named or is_size or is_near):
            if is_allowed:
                return name
            raise InputError(
                f'Column "{name}" of {table.origin} seems to count all rows, not one class. If so, pass --out-of '
                f'"{name}". If it is a class, add a column of each cell\'s total.'
            )
    return None


def _with_rest(table: Table) -> Table:
    """Add the class of those that the total counts and no column does."""
    if set(table.percentages) & set(table.classes):
        raise InputError(f"{table.origin} holds percentages, but --out-of needs counts.")
    if "other" in map(fold, table.classes):
        raise InputError(f'{table.origin} has a class "other", but its classes do not add up to their total.')
    first = table.classes[0]
    name = _OPPOSITES.get(fold(first), "other") if len(table.classes) == 1 else "other"
    if name != "other":
        name = name.upper() if first.isupper() else name.title() if first.istitle() else name
    table = table.with_classes([*table.classes, name])
    table.is_absent[:, -1] = False
    return table
