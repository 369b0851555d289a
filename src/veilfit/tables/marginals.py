"""One of several overlapping tables of counts, keyed by some of the rows' columns, with suppressed cells."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.errors import InputError, listing, suggestion
from veilfit.tables.bands import parse_bands
from veilfit.tables.counts import (
    NAMES_CLASS,
    NAMES_TOTAL,
    find_total,
    infer_counts,
    other_class,
    refuse_total_as_class,
)
from veilfit.tables.formats.grid import INDEX_NAME
from veilfit.tables.reading import conform
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.source import Source, open_source
from veilfit.tables.spelling import category_positions, fold, name_positions, spell

Floats = NDArray[np.float64]

_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"[-+−(]?[\d.,'’\s]*\d[\d.,]*(e[-+]?\d+)?\s?[%)]?", re.IGNORECASE)
_NOTES = re.compile(r"((foot)?note|remark|comment)s?")
_SYMBOL = re.compile(r"\W+|[\[(]\w{1,3}[\])]|[<≤]=?\s?\d+\s?%?")


@dataclass(frozen=True, eq=False)
class CountTable:
    """A row for each cell.

    Attributes
    ----------
    keys : DataFrame
        Each cell's key as text, under the rows' column names.
    low, high : ndarray of shape (n_cells, n_classes)
        Each count's bounds: equal where it is given, and infinite where nothing is said.
    is_absent : ndarray of shape (n_cells, n_classes)
        Where a table in long form has no line for a class.
    totals : ndarray of shape (n_cells,)
        All that each cell counts, or NaN where no column says.
    class_column : str or None
        Its name, in long form.
    """

    origin: str
    keys: pd.DataFrame
    classes: tuple[str, ...]
    low: Floats
    high: Floats
    is_absent: NDArray[np.bool_]
    totals: Floats
    class_column: str | None
    is_percent: bool
    decimal_marks: tuple[str, str]
    """The likelier first."""

    def name(self, cell: int | np.integer) -> str:
        """Name a cell for a message."""
        return ", ".join(f'{column} "{text}"' for column, text in self.keys.iloc[cell].fillna("").items())

    def take(self, cells: Any) -> "CountTable":
        parts = {name: getattr(self, name)[cells] for name in ("low", "high", "is_absent", "totals")}
        return replace(self, keys=self.keys.iloc[cells], **parts)

    def in_order(self, classes: Sequence[str]) -> "CountTable | None":
        """Arrange the columns as `classes`, or give None if they are other classes."""
        places = category_positions(classes, self.classes)
        if set(places) - {-1} != set(range(len(self.classes))) or (-1 in places and not self.class_column):
            return None
        low, high, is_absent = (
            np.column_stack([values, np.full(len(values), last)])[:, places]
            for values, last in ((self.low, -np.inf), (self.high, np.inf), (self.is_absent, True))
        )
        return replace(self, classes=tuple(classes), low=low, high=high, is_absent=is_absent)


def read_count_table(
    table: Any,
    position: int,
    columns: Sequence[str],
    label: str | None,
    out_of: str | None,
    encoding: str | None,
) -> CountTable:
    """Read the table at `position` among the counts. Those of its columns that are in `columns` are its key."""
    source = open_source(_with_keys(table), encoding=encoding)
    if not isinstance(table, str | PathLike):
        source = replace(source, origin=f"Table {position + 1} of the counts")
    total = None if out_of is None else find_total(out_of, source)
    names = [
        name
        for name in source.names
        if name not in (total, INDEX_NAME) and (name in columns or not _NOTES.fullmatch(fold(name)))
    ]
    keys = {
        name: columns[place]
        for name, place in zip(names, name_positions(names, columns), strict=True)
        if place >= 0
    }
    if not keys:
        raise _lacking(source.origin, names[:1], columns)
    text = conform(source, Schema(tuple(Column(name, "category") for name in source.names))).collect()
    others = [name for name in names if name not in keys]
    class_column = _class_column(text, list(keys), others, label, named_only=total is not None)
    others = [name for name in others if name != class_column]
    if words := [name for name in others if not _holds_counts(text[name])]:
        raise _lacking(source.origin, words, columns)
    if not others:
        raise InputError(f"{source.origin} has no column of counts: the rows have all of its columns too.")

    marks = (",", ".") if source.separator == ";" else (".", ",")
    low, high, is_percent = _bounds(source, text, [*others, *([total] if total else [])], marks[0])
    total = total or _column_of_totals(low, high)
    totals = low.pop(total).where(lambda given: given == high[total]) if total else low[others[0]] * np.nan
    high, cells = high[low.columns], text[list(keys)].astype(object).rename(columns=keys)
    is_absent = np.zeros(low.shape, dtype=bool)
    read = CountTable(
        *(source.origin, cells, tuple(low.columns), low.to_numpy(), high.to_numpy(), is_absent),
        *(totals.to_numpy(), class_column, is_percent, marks),
    )
    read = read if class_column is None else _widened(read, text[class_column])
    if out_of is not None:
        return _with_rest(read, str(total))
    refuse_total_as_class(source.origin, pd.DataFrame(np.maximum(read.low, 0), columns=read.classes))
    return read


def _with_keys(table: Any) -> Any:
    """Move a pandas table's keys from its index to columns, and write its intervals as text."""
    if isinstance(table, pd.Series):
        table = table.to_frame("count")
    if not isinstance(table, pd.DataFrame):
        return table
    table = table.set_axis([spell(name) for name in table.columns], axis=1)
    table = table.reset_index([name for name in table.index.names if name is not None and name not in table])
    banded = [
        name
        for name, dtype in table.dtypes.items()
        if isinstance(getattr(dtype, "categories", dtype), pd.IntervalIndex | pd.IntervalDtype)
    ]
    return table.assign(**{name: table[name].astype(object).map(str, na_action="ignore") for name in banded})


def _lacking(origin: str, names: Sequence[str], columns: Sequence[str]) -> InputError:
    remedy = "Add it to the rows and do not --drop it, or add the table up over it."
    return InputError(
        f"{origin} is keyed by {listing(names)}, which is not a column of the rows. "
        + suggestion(names[0] if names else "", columns, otherwise=remedy)
    )


def _holds_counts(column: pd.Series) -> bool:
    texts = column.cat.categories.tolist()
    return any(map(_NUMBER.fullmatch, texts)) or all(map(_SYMBOL.fullmatch, texts))


def _class_column(
    text: pd.DataFrame, keys: list[str], others: list[str], label: str | None, *, named_only: bool
) -> str | None:
    """Return the column that names the class, if the table is in long form."""
    if len(others) != 2:
        return None
    named = [name for name in others if NAMES_CLASS.fullmatch(fold(name)) or fold(name) == fold(label or "")]
    words = [name for name in others if not _holds_counts(text[name])]
    if len(words) == 1:
        return words[0] if words[0] in named or not named_only else None
    if words or text.duplicated(keys, keep=False).mean() <= 0.5:
        return None
    # Classes that are numbers are told from a key that the rows lack by the name of either column.
    counts = [name for name in others if NAMES_TOTAL.fullmatch(fold(name))]
    return next(iter(named or [name for name in others if counts and name not in counts]), None)


def _bounds(
    source: Source, text: pd.DataFrame, names: list[str], decimal: str
) -> tuple[pd.DataFrame, pd.DataFrame, bool]:
    """Read columns of counts. A cell with no digit is unknown, and one like "<5" or "1-4" is bounded."""
    hidden: dict[str, tuple[float, float]] = {}
    words = sorted(
        {cell for name in names for cell in text[name].cat.categories if not _NUMBER.fullmatch(cell)}
    )
    for word, band in zip(words, parse_bands(words, decimal), strict=True):
        if not _DIGIT.search(word):
            hidden[word] = -math.inf, math.inf
        elif band is not None and band.low < band.high:
            is_whole = not re.search(r"%|\d[.,]\d\d?(?!\d)", word)
            hidden[word] = (np.ceil(band.low), np.floor(band.high)) if is_whole else (band.low, band.high)
    declared = dict.fromkeys(names, Declared("number", missing=tuple(hidden)))
    dataset = infer_counts(replace(source, names=names, declared=declared))
    frame = dataset.collect()
    low, high = (
        pd.DataFrame(
            {
                name: frame[name].fillna(
                    text[name].map({w: ends[end] for w, ends in hidden.items()}).astype(float)
                )
                for name in names
            }
        ).fillna(unknown)
        for end, unknown in enumerate((-math.inf, math.inf))
    )
    return low, high, any(column.percent for column in dataset.schema)


def _column_of_totals(low: pd.DataFrame, high: pd.DataFrame) -> str | None:
    """Find a column that adds up the others, by its name and its values together: "N" may be a class."""
    given = low[(low == high).all(axis=1)]
    for name in low.columns if low.shape[1] > 2 else ():
        rest = given.drop(columns=name).to_numpy().sum()
        is_sum = (
            np.isclose(given[name].sum(), rest, rtol=0.1)
            or np.isclose(rest, [len(given), 100 * len(given)], 0.05).any()
        )
        if NAMES_TOTAL.fullmatch(fold(name)) and is_sum:
            return name
    return None


def _widened(table: CountTable, classes: pd.Series) -> CountTable:
    """Turn a row for each cell and class into a row for each cell."""
    if classes.isna().any():
        raise InputError(
            f'{table.origin} has no class in column "{classes.name}" for {table.name(classes.isna().argmax())}. '
            "Fill it in or remove the line."
        )
    of_cell = table.keys.groupby(list(table.keys), dropna=False, sort=False).ngroup().to_numpy()
    of_class, folded = pd.factorize(classes.astype(object).map(fold))
    names = classes.astype(object).groupby(of_class).first().tolist()
    if (repeats := pd.Index(of_cell * len(names) + of_class).duplicated()).any():
        raise InputError(
            f"{table.origin} lists a class more than once for {table.name(repeats.argmax())}. Keep one line for each."
        )
    wide = table.take(np.unique(of_cell, return_index=True)[1])
    low, high, is_absent = (np.full((len(wide.keys), len(names)), fill) for fill in (-np.inf, np.inf, True))
    low[of_cell, of_class], high[of_cell, of_class] = table.low[:, 0], table.high[:, 0]
    is_absent[of_cell, of_class] = False
    kept = np.array([name not in ("total", "all") for name in folded])
    totals = wide.totals if kept.all() else np.where(low == high, low, np.nan)[:, kept.argmin()]
    return replace(
        wide,
        classes=tuple(np.array(names, dtype=object)[kept]),
        low=low[:, kept],
        high=high[:, kept],
        is_absent=is_absent[:, kept],
        totals=totals,
    )


def _with_rest(table: CountTable, total: str) -> CountTable:
    """Add the class of those that the total counts and no column does, unless there are none."""
    if table.is_percent:
        raise InputError(f'{table.origin} holds percentages, but --out-of needs counts beside "{total}".')
    given = (table.low == table.high).all(axis=1) & ~np.isnan(table.totals)
    if len(table.classes) > 1 and np.allclose(table.low[given].sum(axis=1), table.totals[given]):
        return table
    low, high, is_absent = (
        np.column_stack([values, np.full(len(values), last)])
        for values, last in ((table.low, -np.inf), (table.high, np.inf), (table.is_absent, False))
    )
    classes = (*table.classes, other_class(table.classes, table.origin))
    return replace(table, classes=classes, low=low, high=high, is_absent=is_absent)
