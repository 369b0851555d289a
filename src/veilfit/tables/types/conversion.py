"""Converting cells to a column's type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit.tables import limits
from veilfit.tables.cells import is_stored_category, is_text, mask
from veilfit.tables.schema import WIDER, Column, Kind, classes_between
from veilfit.tables.spelling import ALWAYS_MISSING, MISSING_UNLESS_CATEGORY, category_positions, fold, spell
from veilfit.tables.types.dates import parse_dates, parse_times
from veilfit.tables.types.numbers import EXACT, parse_numbers
from veilfit.tables.types.plain import plain_numbers

_STORED_AS: dict[Kind, tuple[Kind, ...]] = {
    **dict.fromkeys(("number", "integer", "boolean"), ("number", "boolean")),
    **dict.fromkeys(("date", "datetime"), ("datetime",)),
    "time": (),
}
"""The stored types that are a column's values as they stand. Any other is read as its text would be."""
_LARGEST: dict[Kind, float] = {"integer": EXACT, "date": 1e8, "datetime": 1e8}
"""Microseconds in 64 bits reach a little past 1e8 days."""


@dataclass(frozen=True)
class Spellings:
    """A column's distinct texts. Every rule runs on these, which are far fewer than the cells."""

    text: pa.Array
    """Trimmed."""
    of_row: NDArray[np.int64]
    from_floats: bool = False
    """Whether the cells were stored as numbers, which keep no zeros after their last digit."""

    @classmethod
    def of(cls, values: Any) -> "Spellings":
        if not isinstance(values, pa.Array):
            values = pa.array(np.asarray(values), from_pandas=True)
        if is_stored_category(values):
            values = values.dictionary_decode()
        is_compact = pa.types.is_dictionary(values.type)
        encoded = values if is_compact else pc.dictionary_encode(values, null_encoding="encode")
        distinct = encoded.dictionary
        if from_floats := pa.types.is_floating(distinct.type):
            distinct = pa.array([None if v is None else spell(v) for v in distinct.to_pylist()], pa.string())
        text = pc.utf8_trim(pc.utf8_trim_whitespace(distinct.cast(pa.string()).fill_null("")), "\ufeff\u200b")
        return cls(text, encoded.indices.to_numpy().astype(np.int64), from_floats)

    def normal(self) -> pa.Array:
        """Return the texts with full-width digits and unusual spaces made plain."""
        return (
            self.text
            if pc.all(pc.string_is_ascii(self.text)).as_py()
            else pc.utf8_normalize(self.text, "NFKC")
        )

    def missing(self, declared: Sequence[str], *, category: bool) -> NDArray[np.bool_]:
        """Tell which texts mean a missing value. Numbers, dates and times match by value, in any notation."""
        found = self.missing_words(declared, category=category)
        if not declared:
            return found
        text = self.normal()
        if category:
            # pandas writes the code 999 as 999.0 in a column with gaps.
            whole = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
            return found | mask(pc.is_in(whole, pa.array(declared, pa.string())))
        for reading in _READINGS:
            if len(codes := _missing_codes(tuple(declared), reading)):
                found = found | np.isin(_values(text, reading), codes)
        return found

    def missing_words(self, declared: Sequence[str], *, category: bool) -> NDArray[np.bool_]:
        """Tell which texts are spelled as a missing value, or are too long to be a value."""
        words = ALWAYS_MISSING.union(map(fold, declared), () if category else MISSING_UNLESS_CATEGORY)
        return mask(pc.is_in(pc.utf8_lower(self.normal()), pa.array(list(words)))) | self.too_long()

    def too_long(self) -> NDArray[np.bool_]:
        return pc.utf8_length(self.text).to_numpy() > limits.CELL_LENGTH


_READINGS = (
    *(Column("", "number", decimal=mark) for mark in ".,"),
    *(Column("", "datetime", day_first=first) for first in (True, False)),
    Column("", "time"),
)


@lru_cache(maxsize=1024)
def _missing_codes(declared: tuple[str, ...], column: Column) -> NDArray[np.float64]:
    """Return the values of a column's declared missing codes, also as single precision would round them."""
    text = pa.array(map(fold, declared), pa.string())
    # A number in the schema has a decimal point, whatever the table has.
    codes = _values(text, replace(column, decimal="."))
    codes = np.where(np.isnan(codes), _values(text, column), codes)
    codes = codes[np.isfinite(codes)]
    if column.kind == "number":
        fractions = codes[codes != np.floor(codes)]
        codes = np.append(codes, fractions.astype(np.float32))
    return codes


def missing_codes(column: Column) -> NDArray[np.float64]:
    """Return the numbers that a column's schema declares to mean a missing value."""
    kind = _value_kind(column)
    notation = Column("", WIDER.get(kind, kind), decimal=column.decimal, day_first=column.day_first)
    return _missing_codes(column.missing, notation)


def _without_codes(numbers: NDArray[np.float64], column: Column) -> NDArray[np.float64]:
    return np.where(np.isin(numbers, missing_codes(column)), np.nan, numbers) if column.missing else numbers


def parse_booleans(text: pa.Array) -> NDArray[np.float64]:
    """Read true and false in any letter case, giving NaN for anything else."""
    places = pc.index_in(pc.utf8_lower(text), pa.array(["false", "true"]))
    return places.cast(pa.float64()).to_numpy(zero_copy_only=False)


def native_numbers(values: Any) -> NDArray[np.float64]:
    """Return a column that is not text in the units of `Column.numbers`."""
    if not isinstance(values, pa.Array):
        return np.asarray(values, dtype=np.float64)
    if pa.types.is_timestamp(values.type):
        return native_numbers(values.cast(pa.int64())) / 86_400_000_000
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def is_sparse(values: Any) -> bool:
    return isinstance(values, pd.arrays.SparseArray)


def stored_kind(values: Any) -> Kind | None:
    """Return the widest type of the family that a format stores a column in, or None for plain text."""
    if is_text(values):
        return "category" if is_stored_category(values) else None
    if not is_sparse(values) and pa.types.is_timestamp(values.type):
        return "datetime"
    return "boolean" if not is_sparse(values) and pa.types.is_boolean(values.type) else "number"


def typed(values: Any, column: Column) -> Any:
    """Convert cells to a column's type. Each is read by itself, and is missing if it does not fit."""
    plain = column.bounds is None and not column.missing
    if column.sparse and plain and is_sparse(values) and not np.isinf(values.sp_values).any():
        return values
    if column.decimal == "," and not is_text(values):
        column = replace(column, decimal=".")
    if column.is_category:
        return _categories(Spellings.of(values), column)
    if column.kind in ("number", "integer") and column.decimal != "," and (read := plain_numbers(values)):
        values = pa.array(read.numbers)
    if stored_kind(values) in _STORED_AS[column.kind]:
        numbers = _fitting(_without_codes(native_numbers(values), column), column.kind)
        rows = None
    else:
        spellings = Spellings.of(values)
        numbers, rows = _parse(spellings, column), spellings.of_row
    if column.bounds is not None:
        low, high = column.bounds
        numbers = numbers.clip(*((np.ceil(low), np.floor(high)) if column.is_whole else (low, high)))
    if column.sparse:
        return pd.arrays.SparseArray(numbers if rows is None else numbers[rows], fill_value=0.0)
    return column.from_numbers(numbers) if rows is None else column.from_numbers(numbers).take(rows)


def as_written(values: Any, column: Column) -> pa.Array:
    """Return the text of cells that fit a column, with null for a missing value. A stored zone stays as it is.

    A value that the bounds clip is written anew, so that the schema holds here too.
    """
    frame = pd.DataFrame({column.name: typed(values, column)})
    if stored_kind(values) == "datetime" and values.type.tz is not None:
        return in_zone(frame[column.name], column)
    spellings = Spellings.of(values)
    text = spellings.text.take(spellings.of_row)
    changed = np.full(len(text), stored_kind(values) == "number" and column.decimal == ",")
    if column.bounds is not None:
        unclipped = pd.DataFrame({column.name: typed(values, replace(column, bounds=None))})
        changed |= column.numbers(unclipped) != column.numbers(frame)
    if changed.any():
        anew = pc.replace_substring_regex(
            pa.array(frame[column.name]).cast(pa.string()), r"( 00:00:00)?\.0+$", ""
        )
        is_number = column.kind == "number"
        text = pc.if_else(
            changed, pc.replace_substring(anew, ".", column.decimal or ".") if is_number else anew, text
        )
    return pc.if_else(frame[column.name].isna().to_numpy(), None, text)


def in_zone(times: pd.Series, column: Column) -> pa.Array:
    """Give typed times, which are in UTC, their column's zone."""
    return pa.array(times, from_pandas=True).cast(pa.timestamp("us", column.zone))


def _value_kind(column: Column) -> Kind:
    return "number" if column.cuts else column.coded_as if column.is_category else column.kind


def _parse(spellings: Spellings, column: Column) -> NDArray[np.float64]:
    present = ~spellings.missing_words(column.missing, category=False)
    numbers = np.full(len(present), np.nan)
    numbers[present] = _values(spellings.normal().filter(present), column)
    return _fitting(_without_codes(numbers, column), _value_kind(column))


def _values(text: pa.Array, column: Column) -> NDArray[np.float64]:
    kind = _value_kind(column)
    if kind in ("date", "datetime"):
        return parse_dates(text, bool(column.day_first), compact=True)
    if kind == "time":
        return parse_times(text)
    parsed = parse_numbers(text, column.decimal or ".")
    return np.fmax(parsed, parse_booleans(text)) if np.isnan(parsed).any() else parsed


def _fitting(numbers: NDArray[np.float64], kind: Kind) -> NDArray[np.float64]:
    """Put NaN for the numbers that are no value of a type."""
    fits = np.abs(numbers) < _LARGEST.get(kind, np.inf)
    if kind == "boolean":
        fits = (numbers == 0) | (numbers == 1)
    elif kind in ("integer", "date"):
        fits &= numbers == np.floor(numbers)
    return numbers if fits.all() else np.where(fits, numbers, np.nan)


def category_names(spellings: Spellings, column: Column) -> list[str | None]:
    """Return the category that each spelling names, or None where it is missing."""
    if column.aliases:
        spellings = _without_aliases(spellings, column)
    if column.cuts:
        return _classes_of_numbers(spellings, column)
    if column.coded_as != "category":
        as_class = bool if column.coded_as == "boolean" else float
        return [None if np.isnan(number) else spell(as_class(number)) for number in _parse(spellings, column)]
    known = set(column.categories or ())
    absent = spellings.missing(column.missing, category=True)
    texts = spellings.text.to_pylist()
    return [None if gone and text not in known else text for text, gone in zip(texts, absent, strict=True)]


def _without_aliases(spellings: Spellings, column: Column) -> Spellings:
    texts, (others, categories) = spellings.text.to_pylist(), zip(*column.aliases, strict=True)
    # A category's own name comes first, and so does a declared missing value.
    places = category_positions(texts, [*others, *dict.fromkeys(categories)])
    absent = set(map(fold, column.missing))
    named = [
        categories[place] if 0 <= place < len(others) and fold(text) not in absent else text
        for text, place in zip(texts, places, strict=True)
    ]
    return replace(spellings, text=pa.array(named, pa.string()))


def _classes_of_numbers(spellings: Spellings, column: Column) -> list[str | None]:
    """Put each number in its class. A cell may also name its class, as those of a release do."""
    classes, numbers = classes_between(column.cuts), _parse(spellings, column)
    # Under a guarantee the decimal mark may be unsettled, and a cell with one reading has it.
    other = _parse(spellings, replace(column, decimal="." if column.decimal == "," else ","))
    numbers = np.where(np.isnan(_values(spellings.normal(), column)), other, numbers)
    places = np.searchsorted(column.cuts, numbers, side="right")
    unread = np.isnan(numbers)
    places[unread] = category_positions(spellings.text.filter(unread).to_pylist(), classes)
    return [classes[place] if place >= 0 else None for place in places.tolist()]


def _categories(spellings: Spellings, column: Column) -> pd.Categorical:
    names = category_names(spellings, column)
    present = [name for name in names if name is not None]
    categories = sorted(set(present)) if column.categories is None else list(column.categories)
    codes = np.full(len(names), -1, np.min_scalar_type(-len(categories) - 1))
    codes[[name is not None for name in names]] = category_positions(
        present, categories, by_value=spellings.from_floats
    )
    return pd.Categorical.from_codes(
        codes.take(spellings.of_row), categories, ordered=column.ordered, validate=False
    )
