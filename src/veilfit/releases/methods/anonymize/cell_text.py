"""How a generalised value is written: ``[20, 29]``, ``{Divorced, Widowed}``, and ``?`` for a missing one."""

import json
import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from veilfit.tables.schema import Column, Kind
from veilfit.tables.spelling import ALWAYS_MISSING, fold, spell
from veilfit.tables.types.dates import parse_dates
from veilfit.tables.types.numbers import parse_numbers

_OR_MISSING = " or ?"
_RANGE = re.compile(r"\[([^,]+), ([^,]+)\]")
_MEMBER = re.compile(r'"(?:[^"\\]|\\.)*"|[^,\s][^,]*')


def is_set(kind: Kind) -> bool:
    """Tell whether a type's cells are sets rather than ranges."""
    return kind in ("category", "boolean")


def describe(column: Column, numbers: NDArray[np.float64]) -> str | None:
    """Return the narrowest cell that holds some values, given as `Column.numbers`. None if all are missing."""
    present = numbers[~np.isnan(numbers)]
    if not len(present):
        return None
    has_missing = len(present) < len(numbers)
    if not is_set(column.kind):
        return f"[{_end(column, present.min())}, {_end(column, present.max())}]" + _OR_MISSING * has_missing
    names = [(column.categories or ("false", "true"))[int(code)] for code in np.unique(present)]
    if (
        len(names) == 1
        and not has_missing
        and not names[0].startswith("{")
        and fold(names[0]) not in ALWAYS_MISSING
    ):
        return names[0]
    quoted = [json.dumps(n, ensure_ascii=False) if re.search(r'[,"]|^\??$', n) else n for n in names]
    return "{" + ", ".join(quoted + ["?"] * has_missing) + "}"


def _end(column: Column, number: float) -> str:
    if column.kind in ("date", "datetime"):
        moment = column.from_numbers(np.array([number]))[0]
        return str(np.datetime_as_string(moment, unit="D" if column.kind == "date" else "ms")).removesuffix(
            ".000"
        )
    return spell(float(number)) if abs(number) < 1e16 else repr(float(number))


def read_ranges(texts: list[str], kind: Kind) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return each cell's two ends, NaN if it is no range, and whether it also holds missing values.

    >>> ends, or_missing = read_ranges(["[1, 5]", "[2, 3] or ?"], "integer")
    >>> ends.tolist(), or_missing.tolist()
    ([[1.0, 5.0], [2.0, 3.0]], [False, True])
    """
    matches = [_RANGE.fullmatch(text.removesuffix(_OR_MISSING)) for text in texts]
    ends = pa.array(
        [end for match in matches for end in (match.groups() if match else ("", ""))], pa.string()
    )
    numbers = parse_dates(ends, False) if kind in ("date", "datetime") else parse_numbers(ends, ".")
    return numbers.reshape(-1, 2), np.array([text.endswith(_OR_MISSING) for text in texts], dtype=bool)


def read_set(text: str) -> list[str | None]:
    """Return a cell's categories, with None for a missing value.

    >>> read_set('{a, "b, c", ?}'), read_set("a")
    (['a', 'b, c', None], ['a'])
    """
    if not (text.startswith("{") and text.endswith("}")):
        return [text]
    return [None if member == "?" else _unquoted(member) for member in _MEMBER.findall(text[1:-1])]


def _unquoted(member: str) -> str:
    try:
        return json.loads(member) if member.startswith('"') else member
    except ValueError:
        return member
