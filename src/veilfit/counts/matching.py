"""Matching the cells of a table of counts to the rows that they count."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.arrays import Floats, Integers
from veilfit.counts.bands import Band, fit_together, parse_bands, without_subtotals
from veilfit.counts.table import CountTable
from veilfit.errors import InputError, counted, listing, warn
from veilfit.learners.additive.cells import Axis, Grid
from veilfit.tables.reading import conform
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import open_source
from veilfit.tables.spelling import MISSING_UNLESS_CATEGORY, category_positions, fold

_IS_UNMATCHED, _IS_MARGIN = -1, -2
_MARGIN = re.compile(r"((grand|sub) ?)?totals?\b.*|all( .*)?|both( sexes)?|overall|persons|_?t|合计|总计")
_NOT_STATED = re.compile(r"unk|not (stated|known|recorded|reported|available)|\((blank|missing)\)")
_PERIOD = re.compile(r"\d{4}(-\d\d|-?q[1-4])?")


@dataclass(frozen=True, eq=False)
class PlacedTable(CountTable):
    """A table without its margins, and with the cells that can hold rows first, as `grid` lists them."""

    grid: Grid
    of_row: NDArray[np.int32]
    """Each row's cell, or the length of `grid`."""

    @property
    def is_outside(self) -> NDArray[np.bool_]:
        return self.of_row == len(self.grid)

    def lacks(self, n_rows: int) -> str:
        """Say that some rows are in no cell, and what may have been misspelt."""
        unused = np.flatnonzero((self.n_rows == 0) & (self.high > 0).any(axis=1))[::-1]
        hint = (
            f" It lists {self.name(unused[0])}, which no row has: check the spelling." if len(unused) else ""
        )
        return f"{self.origin} has no cell for {counted(n_rows, 'row')}.{hint}"


def place_groups(table: CountTable, ids: pd.Series) -> PlacedTable:
    """Match a table of groups to each row's id, which is a pandas category."""
    column = Column(str(ids.name), "category", tuple(ids.cat.categories))
    return place_table(table, Schema((column,)), ids.cat.codes.where(ids.notna()).to_numpy(float)[:, None])


def place_table(table: CountTable, schema: Schema, X: Floats) -> PlacedTable:
    """Find each row's cell. `X` holds the numbers of `schema`, whose categories are all listed."""
    axes, levels, spellings = [], [], []
    for name in table.keys:
        of_cell, texts = pd.factorize(table.keys[name])
        position = schema.names.index(name)
        axis, of_text = _axis(table, schema[name], position, texts.tolist(), X[:, position])
        axes.append(axis)
        levels.append(np.append(of_text, len(axis.lows))[of_cell])
        spellings.append(of_cell)
    cells = np.column_stack(levels)
    is_cell, on_grid = (cells != _IS_MARGIN).all(axis=1), (cells >= 0).all(axis=1)
    repeats = (
        pd.DataFrame(np.where(cells >= 0, cells, -1 - np.column_stack(spellings))).duplicated() & is_cell
    )
    remedy = (
        f"Keep one, and fill in any empty key. If one of {listing(table.classes)} is a key, the rows lack it."
    )
    table.refuse(repeats, "has more than one line", remedy)
    table = table.take(np.concatenate([np.flatnonzero(on_grid), np.flatnonzero(is_cell & ~on_grid)]))
    grid = Grid(tuple(axes), cells[on_grid])
    of_row = grid.locate(X)
    n_rows = np.bincount(of_row[of_row < len(grid)], minlength=len(table.keys)).astype(np.float64)
    if not n_rows.any():
        raise InputError(
            f"No row is in any cell of {table.origin}. Spell the values of {listing(table.keys)} as the rows do."
        )
    return PlacedTable(**vars(replace(table, n_rows=n_rows)), grid=grid, of_row=of_row)


def _axis(
    table: CountTable, column: Column, position: int, texts: list[str], values: Floats
) -> tuple[Axis, Integers]:
    """Return a key column's axis, and the level of each of its texts."""
    is_missing = [
        fold(text) in MISSING_UNLESS_CATEGORY or _NOT_STATED.fullmatch(fold(text)) for text in texts
    ]
    is_margin = [_MARGIN.fullmatch(fold(text)) for text in texts]
    if column.is_category:
        codes = np.arange(len(column.categories or ()), dtype=np.float64)
        axis, levels = Axis(position, codes, codes), _category_levels(texts, column.categories or ())
    else:
        chosen = [i for i in range(len(texts)) if not is_missing[i] and not is_margin[i]]
        levels = np.full(len(texts), _IS_UNMATCHED)
        axis, levels[chosen] = _band_levels(table, column, position, [texts[i] for i in chosen], values)
    for index in np.flatnonzero(levels == _IS_UNMATCHED):
        levels[index] = (
            len(axis.lows) if is_missing[index] else _IS_MARGIN if is_margin[index] else _IS_UNMATCHED
        )
    return axis, levels


def _category_levels(texts: list[str], categories: Sequence[str]) -> Integers:
    levels = np.array(category_positions(texts, categories), dtype=np.int64)
    # "7" may stand for the rows' "007", but not beside a "007" of the table's own.
    is_exact = pd.Index(map(fold, texts)).isin(list(map(fold, categories)))
    levels[~is_exact & np.isin(levels, levels[is_exact])] = _IS_UNMATCHED
    if (unmatched := np.flatnonzero(levels < 0)).size:
        # Rows that are banded already may write "20-29" where the table has "20 to 29".
        unused = sorted(set(range(len(categories))) - set(levels.tolist()))
        own = dict(zip(parse_bands([categories[level] for level in unused]), unused, strict=True))
        bands = parse_bands([texts[index] for index in unmatched])
        levels[unmatched] = [own.get(band, -1) if band and band.low < band.high else -1 for band in bands]
    return levels


def _band_levels(
    table: CountTable, column: Column, position: int, texts: list[str], values: Floats
) -> tuple[Axis, list[int]]:
    if column.kind in ("number", "integer"):
        bands = min(
            (parse_bands(texts, mark) for mark in table.decimal_marks), key=lambda read: read.count(None)
        )
    else:
        bands = _typed_bands(column, texts)
    if unread := [text for text, band in zip(texts, bands, strict=True) if band is None]:
        forms = "a number, or a band such as 20-29, <18, 65+ or [20, 30)"
        raise InputError(
            f'In {table.origin}, {listing(unread, 3)} is no value of the rows\' {column.kind} column "{column.name}". '
            f"Write {forms if column.kind in ('number', 'integer') else 'it as the rows do'}."
        )
    names = {band: text for band, text in zip(bands, texts, strict=True) if band}
    ordered = without_subtotals(list(names))
    fitted, contested = fit_together(ordered)
    for index, (band, after) in enumerate(pairwise(fitted)):
        if band.high >= after.low:
            pair = listing(names[each] for each in ordered[index : index + 2])
            raise InputError(
                f'In {table.origin}, the bands {pair} of "{column.name}" '
                "overlap. Remove any subtotal, and give other ways of banding as tables of their own."
            )
    if contested and np.isin(values, contested).any():
        warn(
            f'In {table.origin}, bands of "{column.name}" share their ends. A row on an end is counted in the upper '
            "band. If the table counts it in the lower, write the bands like (20, 30]."
        )
    lows, highs = np.array([(band.low, band.high) for band in fitted]).reshape(-1, 2).T.copy()
    level = {band: index for index, band in enumerate(ordered)}
    return Axis(position, lows, highs), [level.get(band, _IS_MARGIN) for band in bands if band]


def _typed_bands(column: Column, texts: list[str]) -> list[Band | None]:
    """Read dates, times or booleans as the rows' own. A year, a quarter or a month is a band of dates."""
    try:
        if column.kind in ("date", "datetime") and all(_PERIOD.fullmatch(fold(text)) for text in texts):
            days = [
                [(period + step).asfreq("D", "start").ordinal for step in (0, 1)]
                for period in map(pd.Period, texts)
            ]
            return [Band(first, float(np.nextafter(after, -np.inf))) for first, after in days]
        schema = Schema((replace(column, bounds=None),))
        numbers = column.numbers(conform(open_source({column.name: texts}), schema).collect())
    except ValueError:
        return [None] * len(texts)
    return [None if np.isnan(number) else Band(number, number) for number in numbers.tolist()]
