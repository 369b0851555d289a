"""The types of a table's columns, and the numbers that stand for their values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from veilfit.tables.spelling import find_name, spell

Kind = Literal["number", "integer", "boolean", "date", "datetime", "time", "category"]
KINDS: tuple[Kind, ...] = get_args(Kind)
WIDER: dict[Kind, Kind] = {"integer": "number", "date": "datetime"}
"""The type that also holds the values between those of a whole one."""

SECONDS_A_DAY = 86_400
_MICROSECONDS_A_DAY = 86_400_000_000


@dataclass(frozen=True)
class Declared:
    """What is known of a column before its cells are read: from a schema file, or from training."""

    kind: Kind | None = None
    categories: tuple[str, ...] | None = None
    bounds: tuple[float, float] | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()
    as_spelled: bool = False
    """Whether categories that differ only in letter case or spacing stay apart."""
    ordered: bool = False
    """Whether `categories` run from least to most."""
    decimals: int | None = None
    """The most decimal places that a synthetic value may have."""
    at_least: str | None = None
    """A column that this one is never below."""
    only_if: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Columns, each with its allowed values. This column is missing unless all of them hold."""
    implied: Kind | None = None
    """With no `kind`, the widest type of the family that bounds or a notation imply: "number" or "datetime"."""
    cuts: tuple[float, ...] = ()
    """Rising thresholds, in the units of `Column.numbers`. A value equal to one belongs above it.

    They turn a label into classes. No bin of a released attribute straddles one.
    """
    step: float | None = None
    """Every value of a column of numbers is a multiple of this."""
    identifier: bool = False
    """Whether the column names or numbers people, so that it is never released or trained on."""
    lenient: bool = False
    """Whether a cell that does not fit is missing, and not a reason to refuse the table."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Other spellings, each with the category that it stands for."""
    optional: bool = False
    """Whether the table may lack this column, and those that its rules name."""

    @property
    def may_mean_years(self) -> bool:
        """Whether bounds or cuts with no type could be the years of a column of dates, as well as numbers."""
        ends = (*(self.bounds or ()), *self.cuts)
        return self.implied == "number" and bool(ends) and all(1800 <= end <= 2200 for end in ends)

    @property
    def depends_on(self) -> tuple[str, ...]:
        """The columns that this one's rules name."""
        return (*([] if self.at_least is None else [self.at_least]), *(name for name, _ in self.only_if))


@dataclass(frozen=True)
class Column:
    """One column's type, and how its cells are read."""

    name: str
    kind: Kind
    categories: tuple[str, ...] | None = None
    """A category column's values. None leaves the set open, with each cell as it is spelled."""
    bounds: tuple[float, float] | None = None
    """Declared limits, in the units of `numbers`. They never come from the data."""
    has_missing: bool = False
    sparse: bool = False
    coded_as: Kind = "category"
    """What the categories were before they became text: a label's classes may be integers."""
    decimal: str | None = None
    day_first: bool | None = None
    grouped: bool = False
    """Whether the numbers have the other mark between their thousands."""
    percent: bool = False
    zone: str | None = None
    """The zone that the times came in. The values are in UTC all the same."""
    missing: tuple[str, ...] = ()
    """Declared spellings of a missing value, beyond the usual ones."""
    ordered: bool = False
    """Whether `categories` run from least to most."""
    verbatim: bool = False
    """Whether a release holds the cells as the table wrote them, in this notation."""
    cuts: tuple[float, ...] = ()
    """For a label of numbers, the thresholds between its classes, which `classes_between` names."""
    lenient: bool = False
    """Whether a cell that does not fit is missing in new rows too, as it was under a guarantee."""
    lacks_classes: bool = False
    """For a label, whether a noisy count showed rows whose classes are too rare to be among `categories`."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Declared other spellings, each with the category that it stands for."""

    @property
    def is_category(self) -> bool:
        return self.kind == "category"

    @property
    def is_whole(self) -> bool:
        """Whether every valid value is a whole number in the units of `numbers`."""
        return self.kind not in ("number", "datetime")

    def numbers(self, frame: pd.DataFrame) -> NDArray[np.float64]:
        """Return this column of a typed table as floats, with NaN where a value is missing.

        A category is its place in `categories`, a boolean 0 or 1, a date the days since 1970, and a time
        the seconds since midnight.
        """
        values = frame[self.name]
        if self.is_category:
            codes = self.codes(frame)
            return np.where(codes < 0, np.nan, codes)
        if self.kind in ("date", "datetime"):
            stamps = values.to_numpy("datetime64[us]")
            return np.where(np.isnat(stamps), np.nan, stamps.astype(np.int64) / _MICROSECONDS_A_DAY)
        if self.kind == "time":
            seconds = pa.array(values, from_pandas=True).cast(pa.time32("s"), safe=False).cast(pa.int32())
            return np.asarray(seconds.cast(pa.float64()))
        return values.to_numpy(dtype=np.float64, na_value=np.nan)

    def codes(self, frame: pd.DataFrame) -> NDArray[np.int64]:
        """Return each row's place in `categories`, or -1."""
        values = frame[self.name].astype("category").array
        if self.categories is None or tuple(values.categories) == self.categories:
            return values.codes.astype(np.int64)
        places = pd.Index(self.categories, dtype=object).get_indexer(values.categories)
        return np.append(places, -1)[values.codes].astype(np.int64)

    def from_numbers(self, numbers: NDArray[Any]) -> Any:
        """Invert `numbers`, rounding to a valid value."""
        numbers = np.asarray(numbers, dtype=np.float64)
        if self.kind == "number":
            return numbers
        absent = np.isnan(numbers)
        filled = np.where(absent, -1 if self.is_category else 0, numbers)
        if self.kind == "datetime":
            # Days in a float resolve about a microsecond, so round to the millisecond.
            whole = np.rint(filled * (_MICROSECONDS_A_DAY // 1000)).astype(np.int64) * 1000
        else:
            whole = np.rint(filled).astype(np.int64) * (_MICROSECONDS_A_DAY if self.kind == "date" else 1)
        if self.is_category:
            return pd.Categorical.from_codes(whole, list(self.categories or ()), ordered=self.ordered)
        if self.kind == "time":
            seconds = whole.clip(0, SECONDS_A_DAY - 1).astype(np.int32)
            return pd.arrays.ArrowExtensionArray(pa.array(seconds, pa.time32("s"), mask=absent))
        if self.kind in ("date", "datetime"):
            return np.where(absent, np.datetime64("NaT", "us"), whole.astype("datetime64[us]"))
        if self.kind == "boolean":
            return pd.arrays.BooleanArray(whole > 0, absent) if absent.any() else whole > 0
        return pd.arrays.IntegerArray(whole, absent) if absent.any() else whole

    def classes(self) -> NDArray[Any]:
        """Return the categories in the type that the table had them in."""
        names = np.array(self.categories or (), dtype=object)
        if self.coded_as == "boolean":
            return names == "true"
        if self.coded_as == "integer":
            return np.array([int(name) for name in names], dtype=np.int64)
        return names.astype(np.float64) if self.coded_as == "number" else names

    def restored(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give this category column, which has no missing value, the type of its `classes`."""
        if self.coded_as == "category" or self.name not in frame:
            return frame
        values = frame[self.name].astype("category").array
        restored = frame.copy(deep=False)
        restored[self.name] = replace(self, categories=tuple(values.categories)).classes()[values.codes]
        return restored


def classes_between(cuts: Sequence[float]) -> tuple[str, ...]:
    """Name the classes that thresholds make of a number, from least to most.

    >>> classes_between([7, 14.5])
    ('under 7', '7 to under 14.5', '14.5 or more')
    """
    ends = [spell(cut) for cut in cuts]
    return (
        f"under {ends[0]}",
        *(f"{low} to under {high}" for low, high in pairwise(ends)),
        f"{ends[-1]} or more",
    )


def class_column(name: str, classes: Sequence[str]) -> Column:
    """Return a label whose classes are known only as text, giving them the type that they spell."""
    coded_as: Kind = "category"
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text) for text in classes):
        coded_as = "integer"
    elif set(classes) == {"false", "true"}:
        coded_as = "boolean"
    return Column(name, "category", tuple(classes), coded_as=coded_as)


@dataclass(frozen=True)
class Schema:
    """Columns in order."""

    columns: tuple[Column, ...]

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, name: str) -> Column:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def is_sparse(self) -> bool:
        return any(column.sparse for column in self.columns)

    def find(self, name: object, role: str) -> Column:
        """Return the column that a user means by `name`. `role` says which option named it."""
        return self[find_name(name, self.names, role)]

    def without(self, *names: str) -> "Schema":
        left_out = set(names)
        return Schema(tuple(column for column in self.columns if column.name not in left_out))

    def numbers(self, frame: pd.DataFrame) -> NDArray[np.float64]:
        """Return `Column.numbers` of every column, side by side."""
        matrix = np.empty((len(frame), len(self)), order="F")
        for index, column in enumerate(self.columns):
            matrix[:, index] = column.numbers(frame)
        return matrix

    def from_numbers(self, matrix: NDArray[Any]) -> pd.DataFrame:
        """Invert `numbers`, rounding to valid values."""
        return pd.DataFrame({column.name: column.from_numbers(matrix[:, i]) for i, column in enumerate(self)})
