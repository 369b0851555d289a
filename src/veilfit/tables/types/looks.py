"""What one cell looks like, judged from that cell alone."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit.tables.cells import Cells, mask
from veilfit.tables.types.conversion import Spellings, parse_booleans
from veilfit.tables.types.dates import is_compact_date, parse_dates, parse_times
from veilfit.tables.types.numbers import CODE, parse_numbers


class Look(IntEnum):
    MISSING = 0
    TEXT = 1
    CODE = 2
    """Digits that a number would not keep: a leading zero, or too many for a float."""
    NUMBER = 3
    """A number under either decimal mark."""
    DECIMAL_POINT = 4
    DECIMAL_COMMA = 5
    DATE = 6
    """A date in either order."""
    DAY_FIRST = 7
    MONTH_FIRST = 8
    TIME = 9
    BOOLEAN = 10


def looks(missing: Mapping[str, tuple[str, ...]], cells: Cells) -> NDArray[np.uint8]:
    """Return the `Look` of each cell of some columns, which are given with their declared missing words."""
    found = np.empty((len(cells.lines), len(missing)), dtype=np.uint8, order="F")
    for place, (name, words) in enumerate(missing.items()):
        spellings = Spellings.of(cells.column(name))
        present = ~spellings.missing(words, category=False)
        of_text = np.zeros(len(present), dtype=np.uint8)
        of_text[present] = looks_of(spellings.normal().filter(present))
        found[:, place] = of_text[spellings.of_row]
    return found


def looks_of(texts: pa.Array | Sequence[str]) -> NDArray[Any]:
    """Return the `Look` of trimmed texts that are not missing."""
    text = pa.array(texts, pa.string())
    point, comma = (~np.isnan(parse_numbers(text, mark)) for mark in ".,")
    day, month = (~np.isnan(parse_dates(text, day_first)) for day_first in (True, False))
    tests = {
        Look.DATE: (day & month) | is_compact_date(text),
        Look.DAY_FIRST: day,
        Look.MONTH_FIRST: month,
        Look.CODE: mask(pc.match_substring_regex(text, CODE)),
        Look.NUMBER: point & comma,
        Look.DECIMAL_POINT: point,
        Look.DECIMAL_COMMA: comma,
        Look.TIME: ~np.isnan(parse_times(text)),
        Look.BOOLEAN: ~np.isnan(parse_booleans(text)),
    }
    return np.select(list(tests.values()), list(tests), Look.TEXT)
