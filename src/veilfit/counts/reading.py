"""Finding a table's keys, classes and counts among its columns, in wide or long form."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from veilfit.arrays import Floats, Integers
from veilfit.counts.bands import parse_bands
from veilfit.counts.table import CountTable
from veilfit.counts.totals import NAMES_NO_COUNT, NAMES_TOTAL
from veilfit.errors import InputError, listing, suggestion, warn
from veilfit.tables.dataset import Dataset
from veilfit.tables.formats.grid import INDEX_NAME
from veilfit.tables.reading import conform, infer, survey_table
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.source import Source, open_source
from veilfit.tables.spelling import fold, name_positions, spell

_NUMBER = re.compile(r"[-+−(]?[\d.,'’\s]*\d[\d.,]*(e[-+]?\d+)?\s?[%)]?", re.IGNORECASE)
_FLAGGED_NUMBER = re.compile(r"\d[\d.,]* ?(\(.*\)|\[\w*\]|\*+| [a-z]{1,2})")
_SYMBOL = re.compile(r"\W+|[\[(]\w{1,3}[\])]|[<≤]=?\s?\d+\s?%?|suppressed|withheld|confidential")
_NAMES_NOTES = re.compile(r"((foot)?note|remark|comment|(obs_)?flag|symbol)s?|(obs|conf)_status|.*\(flag\).*")
_NAMES_CLASS = re.compile(r"class|label|outcome|category|target|y")
_NAMES_COUNT = re.compile(r"(obs_)?value|observation|number|freq(uency)?")
_CODE = re.compile(r"(^|[ _.])(code|id|fips|geoid)$")
_PLAINLY = "Write each count as a plain number, with no thousands separator."


@dataclass(frozen=True)
class Layout:
    """What the user has said of the tables."""

    columns: Sequence[str]
    """The rows' columns. Those that a table has too are its key."""
    is_grouped: bool = False
    """Whether there is one such column, which a table may hold under another name, as its first."""
    label: str | None = None
    out_of: str | None = None
    encoding: str | None = None


def read_count_table(table: Any, layout: Layout, unnamed: str = "The table of counts") -> CountTable:
    """Read a table. Any column of numbers is a class, until `totals.settle_classes` has looked at them."""
    source = open_source(_with_keys(table, layout), encoding=layout.encoding, hidden="read")
    source = source if isinstance(table, str | PathLike) else replace(source, origin=unnamed)
    plain = [re.sub(r" \(\d+ categories\)$", "", name) for name in source.names]
    places = zip(source.names, name_positions(plain, layout.columns), strict=True)
    keys = {name: layout.columns[place] for name, place in places if place >= 0 and name != INDEX_NAME}
    if not keys and not layout.is_grouped:
        raise _lacking(source.origin, [name for name in source.names if name != INDEX_NAME][:1], layout)
    keys = keys or {source.names[0]: layout.columns[0]}
    text = _cells(source, [name for name in source.names if name not in keys])
    others = [name for name in text if name not in (*keys, INDEX_NAME) and text[name].notna().any()]
    notes = [name for name in others if _NAMES_NOTES.fullmatch(fold(name))]
    # CDC WONDER marks its margins in a column of notes, and leaves their keys empty.
    is_line = ~(text[notes].astype(object) == "Total").any(axis=1).to_numpy()
    total = [
        name
        for name in others
        if layout.out_of is not None and name_positions([layout.out_of], [name]) == [0]
    ]
    others = [name for name in others if name not in (*notes, *total)]
    class_column, counts = _roles(text[is_line], list(keys), others, layout, source.origin)

    marks = (",", ".") if source.separator == ";" else (".", ",")
    names, no_totals = [*counts, *total], np.full(len(text), np.nan)
    low, high, percentages = _bounds(source, text, names, marks[0])
    # A pivot table of groups leaves its zeros empty, but one with suppressed counts hides them so.
    is_empty = text[names].isna().to_numpy()
    is_absent = is_empty & (layout.is_grouped and ((low == high) | is_empty).all())
    cells = text[list(keys)].astype(object).rename(columns=keys)
    read = CountTable(
        *(source.origin, cells, tuple(names), low, high, is_absent, no_totals, np.zeros(len(text))),
        *(percentages, class_column, marks),
    ).take(is_line)
    if layout.is_grouped and read.keys.isna().any(axis=None):
        raise InputError(
            f'A row of {read.origin} has no group id in column "{next(iter(keys))}". Fill it in.'
        )
    if class_column is None:
        return read
    return _widened(read, _text(source, [class_column])[class_column][is_line])


def _text(source: Source, names: Sequence[str]) -> pd.DataFrame:
    return conform(source, Schema(tuple(Column(name, "category") for name in names))).collect()


def _cells(source: Source, unkeyed: Sequence[str]) -> pd.DataFrame:
    """Read the columns as text, but for those of plain numbers, which may have as many texts as cells."""
    surveys, n_rows = survey_table(source, dict.fromkeys(unkeyed, Declared())) if unkeyed else ({}, 0)
    plain = [
        name
        for name, found in surveys.items()
        if found.spellings is None
        and found.reading(".").misfit is None
        and found.gaps <= {""}
        and "infinity" not in found.signs
    ]
    text = _text(source, [name for name in source.names if name not in plain])
    if not plain:
        return text
    numbers = Dataset(source, Schema(tuple(Column(name, "number") for name in plain)), None, n_rows)
    return pd.concat([text, numbers.collect()], axis=1)[source.names]


def _is_plain(cells: pd.Series) -> bool:
    return not isinstance(cells.dtype, pd.CategoricalDtype)


def _with_keys(table: Any, layout: Layout) -> Any:
    """Move a pandas table's keys from its index to columns, and write its intervals as text."""
    table = table.to_frame("count") if isinstance(table, pd.Series) else table
    if not isinstance(table, pd.DataFrame):
        return table
    table = table.set_axis([spell(name) for name in table.columns], axis=1)
    if (
        layout.is_grouped
        and table.index.names == [None]
        and name_positions(layout.columns, list(table)) == [-1]
    ):
        starts_with_text = len(table.columns) and not pd.api.types.is_numeric_dtype(table.dtypes.iloc[0])
        if not (isinstance(table.index, pd.RangeIndex) and starts_with_text):
            table = table.rename_axis(layout.columns[0])
    table = table.reset_index([name for name in table.index.names if name is not None and name not in table])
    banded = [
        name
        for name, dtype in table.dtypes.items()
        if isinstance(getattr(dtype, "categories", dtype), pd.IntervalIndex | pd.IntervalDtype)
    ]
    return table.assign(**{name: table[name].astype(object).map(str, na_action="ignore") for name in banded})


def _lacking(origin: str, names: Sequence[str], layout: Layout, otherwise: str = "") -> InputError:
    remedy = "Add it to the rows and do not --drop it, or add the table up over it."
    return InputError(
        f"{origin} is keyed by {listing(names)}, which is not a column of the rows. "
        + suggestion(names[0] if names else "", layout.columns, otherwise=remedy)
        + otherwise
    )


def _holds_counts(text: pd.DataFrame, name: str) -> bool:
    """Tell counts from words, and from the numeric codes of another column."""
    stem, is_code = _CODE.subn("", fold(name))
    if is_code and (not stem or any(fold(other).startswith(stem) for other in text if other != name)):
        return False
    if _is_plain(text[name]):
        return True
    cells = text[name].cat.categories
    return any(_NUMBER.fullmatch(fold(cell)) for cell in cells) or all(
        _SYMBOL.fullmatch(cell) or _FLAGGED_NUMBER.fullmatch(cell) for cell in map(fold, cells)
    )


def _roles(
    text: pd.DataFrame, keys: list[str], others: list[str], layout: Layout, origin: str
) -> tuple[str | None, list[str]]:
    """Return the column that names the class, if the table is in long form, and the columns of counts."""

    @cache
    def codes(*names: str) -> Integers:
        """Number the combinations of these columns' values from 0."""
        if len(names) == 1:
            return pd.factorize(text[names[0]], use_na_sentinel=False)[0]
        return pd.factorize(codes(*names[:-1]) * len(text) + codes(names[-1]))[0]

    def distinct(*names: str) -> int:
        return int(codes(*names).max(initial=-1)) + 1

    def are_twins(one: str, other: str) -> bool:
        """Whether one is the other's code or label, as far as repeated values show."""
        return distinct(one) == distinct(other) == distinct(one, other) <= len(text) / 2

    others = [name for name in others if not any(distinct(key) > 1 and are_twins(key, name) for key in keys)]
    numbers = [name for name in others if _holds_counts(text, name)]
    varying = [
        name for name in others if distinct(*keys) < len(text) and distinct(*keys, name) > distinct(*keys)
    ]
    named = [
        name
        for name in others
        if _NAMES_CLASS.fullmatch(fold(name)) or fold(name) == fold(layout.label or "")
    ]
    measures = [name for name in numbers if not NAMES_NO_COUNT.search(fold(name))] or numbers
    counts = [name for name in measures if name in varying] or measures
    words = [name for name in others if name not in numbers and distinct(name) > 1]
    candidates = [name for name in words if name in varying]
    if not candidates and len(counts) == 1:
        candidates = [name for name in words if name in named or layout.out_of is None]
    if not candidates and len(counts) == 2 and text.duplicated(keys, keep=False).mean() > 0.5:
        # Classes that are numbers are told from a key that the rows lack by the name of either column.
        heads = [n for n in counts if NAMES_TOTAL.fullmatch(fold(n)) or _NAMES_COUNT.fullmatch(fold(n))]
        candidates = [n for n in counts if n in named] or [n for n in counts if heads and n not in heads]
        candidates = candidates or [min(counts, key=distinct)] * layout.is_grouped
    if not numbers:
        raise InputError(f"{origin} has no column of counts, besides those that the rows have too.")
    if not candidates:
        if words:
            warn(f"{origin}: {listing(words)} does not hold numbers, so it is not taken for a class.")
        return None, numbers

    # Of a code and its label, the label comes second, or lacks the word "code".
    chosen = max(
        reversed(candidates), key=lambda n: (n in named, distinct(*keys, n), not _CODE.search(fold(n)))
    )
    counts = [name for name in counts if name != chosen]
    counts = [name for name in counts if not are_twins(chosen, name)] or counts
    if strays := [name for name in words if distinct(*keys, chosen, name) > distinct(*keys, chosen)]:
        raise _lacking(origin, strays, layout)
    if len(counts) != 1:
        raise _lacking(
            origin, [chosen], layout, f" If it names the classes, keep just one of {listing(counts)}."
        )
    return chosen, counts


def _bounds(
    source: Source, text: pd.DataFrame, names: list[str], decimal: str
) -> tuple[Floats, Floats, tuple[str, ...]]:
    """Read columns of counts. A cell with no digit is unknown, and one like "<5" or "1-4" is bounded."""
    lows: dict[str, float] = {}
    highs: dict[str, float] = {}
    worded = [name for name in names if not _is_plain(text[name])]
    texts = {cell for name in worded for cell in text[name].cat.categories.tolist()}
    words = sorted(cell for cell in texts if not _NUMBER.fullmatch(cell))
    for word, band in zip(words, parse_bands(words, decimal), strict=True):
        if not re.search(r"\d", word):
            lows[word], highs[word] = -math.inf, math.inf
        elif band is not None and band.low < band.high:
            is_whole = not re.search(r"%|\d[.,]\d\d?(?!\d)", word)
            lows[word], highs[word] = (
                (np.ceil(band.low), np.floor(band.high)) if is_whole else (band.low, band.high)
            )
    declared = dict.fromkeys(names, Declared("number", missing=tuple(lows)))
    try:
        dataset = infer(replace(source, names=names, declared=declared))
    except InputError as error:
        # The reader's remedy may be --schema, which describes the rows and not this table.
        raise InputError(re.sub(r"(?<=\. )[A-Z](?:(?!\. ).)*--schema\.$", _PLAINLY, str(error))) from None
    given = dataset.collect().to_numpy(float, na_value=np.nan)
    low, high = (np.where(np.isnan(given), unknown, given) for unknown in (-math.inf, math.inf))
    for place in np.flatnonzero(np.isnan(given).any(axis=0)):
        cells = text[names[place]].astype(object)
        is_word = cells.isin(lows).to_numpy() & np.isnan(given[:, place])
        low[is_word, place], high[is_word, place] = cells[is_word].map(lows), cells[is_word].map(highs)
    return low, high, tuple(column.name for column in dataset.schema if column.percent)


def _widened(table: CountTable, classes: pd.Series) -> CountTable:
    """Turn a row for each cell and class into a row for each cell. A column of totals comes last."""
    table.refuse(classes.isna(), f'has no class in column "{classes.name}"', "Fill it in or remove the line.")
    of_cell = table.keys.groupby(list(table.keys), dropna=False, sort=False).ngroup().to_numpy()
    of_class = pd.factorize(classes.astype(object).map(fold))[0]
    names = classes.astype(object).groupby(of_class).first().tolist()
    repeats = pd.Index(of_cell * len(names) + of_class).duplicated()
    table.refuse(repeats, "lists a class more than once", "Keep one line for each.")
    wide = table.take(np.unique(of_cell, return_index=True)[1]).with_classes(
        [*names, *table.classes[1:]], [-1] * len(names) + list(range(1, len(table.classes)))
    )
    for part in ("low", "high", "is_absent"):
        getattr(wide, part)[of_cell, of_class] = getattr(table, part)[:, 0]
    return replace(wide, percentages=tuple(names) if table.percentages else ())
