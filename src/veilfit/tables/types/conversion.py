"""Converting cells to a column's type."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit.tables.cells import is_text, mask
from veilfit.tables.schema import Column
from veilfit.tables.spelling import ALWAYS_MISSING, MISSING_UNLESS_CATEGORY, category_positions, fold, spell
from veilfit.tables.types.dates import parse_dates, parse_times
from veilfit.tables.types.numbers import parse_numbers


@dataclass(frozen=True)
class Spellings:
    """A column's distinct texts. Every rule runs on these, which are far fewer than the cells."""

    text: pa.Array
    """Trimmed."""
    of_row: NDArray[np.int64]

    @classmethod
    def of(cls, values: Any) -> "Spellings":
        if not isinstance(values, pa.Array):
            values = pa.array(np.asarray(values), from_pandas=True)
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        encoded = pc.dictionary_encode(values, null_encoding="encode")
        distinct = encoded.dictionary
        if pa.types.is_floating(distinct.type):
            distinct = pa.array([None if v is None else spell(v) for v in distinct.to_pylist()], pa.string())
        text = pc.utf8_trim(pc.utf8_trim_whitespace(distinct.cast(pa.string()).fill_null("")), "\ufeff\u200b")
        return cls(text, encoded.indices.to_numpy().astype(np.int64))

    def normal(self) -> pa.Array:
        """Return the texts with full-width digits and unusual spaces made plain."""
        return (
            self.text
            if pc.all(pc.string_is_ascii(self.text)).as_py()
            else pc.utf8_normalize(self.text, "NFKC")
        )

    def missing(self, declared: Sequence[str], *, category: bool) -> NDArray[np.bool_]:
        """Tell which texts mean a missing value."""
        words = ALWAYS_MISSING.union(map(fold, declared), () if category else MISSING_UNLESS_CATEGORY)
        return mask(pc.is_in(pc.utf8_lower(self.normal()), pa.array(list(words))))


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


def typed(values: Any, column: Column) -> Any:
    """Convert cells that a survey has found to fit `column`."""
    if column.sparse and isinstance(values, pd.arrays.SparseArray):
        return values
    if column.is_category:
        return _categories(Spellings.of(values), column)
    if is_text(values) or column.missing:
        spellings = Spellings.of(values)
        numbers = _parse(spellings, column)[spellings.of_row]
    else:
        numbers = native_numbers(values)
    if column.bounds is not None:
        low, high = column.bounds
        numbers = numbers.clip(*((np.ceil(low), np.floor(high)) if column.is_whole else (low, high)))
    return pd.arrays.SparseArray(numbers, fill_value=0.0) if column.sparse else column.from_numbers(numbers)


def _parse(spellings: Spellings, column: Column) -> NDArray[np.float64]:
    text = spellings.normal()
    present = ~spellings.missing(column.missing, category=False)
    kind = column.coded_as if column.is_category else column.kind
    numbers = np.full(len(text), np.nan)
    text = text.filter(present)
    if kind in ("date", "datetime"):
        numbers[present] = parse_dates(text, bool(column.day_first))
    elif kind == "time":
        numbers[present] = parse_times(text)
    else:
        parsed = parse_numbers(text, column.decimal or ".")
        numbers[present] = np.fmax(parsed, parse_booleans(text)) if np.isnan(parsed).any() else parsed
    return numbers


def category_names(spellings: Spellings, column: Column) -> list[str | None]:
    """Return the category that each spelling names, or None where it is missing."""
    if column.coded_as != "category":
        as_class = bool if column.coded_as == "boolean" else float
        return [None if np.isnan(number) else spell(as_class(number)) for number in _parse(spellings, column)]
    known = set(column.categories or ())
    absent = spellings.missing(column.missing, category=True)
    texts = spellings.text.to_pylist()
    return [None if gone and text not in known else text for text, gone in zip(texts, absent, strict=True)]


def _categories(spellings: Spellings, column: Column) -> pd.Categorical:
    names = category_names(spellings, column)
    present = [name for name in names if name is not None]
    categories = sorted(set(present)) if column.categories is None else list(column.categories)
    codes = np.full(len(names), -1)
    codes[[name is not None for name in names]] = category_positions(present, categories)
    return pd.Categorical.from_codes(codes[spellings.of_row], categories, ordered=column.ordered)
