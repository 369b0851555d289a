"""How a generalised value is written: ``[20, 29]``, ``{Divorced, Widowed}``, and ``?`` for a missing one."""

import json
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from veilfit.releases.methods.anonymize.histogram import Histogram
from veilfit.tables.schema import Column, Kind
from veilfit.tables.spelling import ALWAYS_MISSING, fold, spell
from veilfit.tables.types.dates import parse_dates, parse_times
from veilfit.tables.types.numbers import parse_numbers

_OR_MISSING = " or ?"
_RANGE = re.compile(r"\[([^,]+), ([^,]+)\]")
_MEMBER = re.compile(r'"(?:[^"\\]|\\.)*"|[^,\s][^,]*')


def is_set(kind: Kind) -> bool:
    """Tell whether a type's cells are sets rather than ranges."""
    return kind in ("category", "boolean")


def describe(column: Column, points: NDArray[np.float64], found: Histogram) -> pd.Categorical:
    """Return the narrowest range or set that holds each cell's values, or nothing if all are missing.

    `points` has the value of each of the histogram's codes, as `dimensions.points` gives it.
    """
    if is_set(column.kind):
        # In lists, since a slice of an array for each cell is slow.
        codes, ends = points[found.codes].astype(np.int64).tolist(), (found.last + 1).tolist()
        cells = [tuple(codes[start:stop]) for start, stop in pairwise([0, *ends])]
        sets = {cell: _set(column, cell) for cell in set(cells)}
        return pd.Categorical([sets[cell] for cell in cells])
    absent = np.isinf(points)
    or_missing = absent[found.codes[found.last]]
    low, high = found.codes[found.first], found.codes[found.last - or_missing]
    texts = {code: _end(column, points[code]) for code in np.union1d(low, high).tolist() if not absent[code]}
    return pd.Categorical(
        [
            f"[{texts[start]}, {texts[end]}]{_OR_MISSING * mixed}" if start in texts else None
            for start, end, mixed in zip(low.tolist(), high.tolist(), or_missing.tolist(), strict=True)
        ]
    )


def _set(column: Column, codes: tuple[int, ...]) -> str | None:
    names = [(column.categories or ("false", "true"))[code] for code in codes if code >= 0]
    if len(codes) == 1 and not names:
        return None
    # A bare name must not read as a set, as a missing value or as a suppressed one.
    if len(codes) == 1 and not names[0].startswith("{") and fold(names[0]).strip("*") not in ALWAYS_MISSING:
        return names[0]
    quoted = [json.dumps(n, ensure_ascii=False) if re.search(r'[,"]|^\??$', n) else n for n in names]
    return "{" + ", ".join(quoted + ["?"] * (codes[0] < 0)) + "}"


def _end(column: Column, number: float) -> str:
    if column.kind == "time":
        return str(np.datetime64(int(number), "s"))[-8:]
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
    if kind in ("date", "datetime"):
        numbers = parse_dates(ends, False)
    else:
        numbers = parse_times(ends) if kind == "time" else parse_numbers(ends, ".")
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
