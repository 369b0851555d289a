"""A short way through a long column of numbers as programs write them.

Every other rule runs on a column's distinct texts, and measurements have nearly as many of those as cells. Here
a few bytes of each cell show that no such rule would apply, and then one cast reads them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit.tables.cells import text_bytes
from veilfit.tables.spelling import ALWAYS_MISSING, MISSING_UNLESS_CATEGORY
from veilfit.tables.types.numbers import parse_plain

FEWEST_CELLS = 256
"""A shorter column, or one whose first so many cells mostly repeat, is quicker by its distinct texts."""
_LONGEST = 40
_LARGEST = 1e15
"""From here on, an integer may be a code."""
_GAPS = ALWAYS_MISSING | MISSING_UNLESS_CATEGORY
_ZERO, _POINT = b"0."


@dataclass(frozen=True)
class PlainNumbers:
    numbers: NDArray[np.float64]
    """NaN where a cell is empty or holds a usual word for a missing value."""
    gaps: frozenset[str]
    """Those words, in lower case."""
    n_points: int
    """How many cells have a decimal point."""
    either: NDArray[np.intp]
    """The rows such as 1.250, which are whole numbers under a decimal comma. Other cells speak against that."""

    @classmethod
    def joined(cls, pieces: Sequence["PlainNumbers"]) -> "PlainNumbers":
        starts = np.cumsum([0, *(len(piece.numbers) for piece in pieces)])
        return cls(
            np.concatenate([piece.numbers for piece in pieces]),
            frozenset().union(*(piece.gaps for piece in pieces)),
            sum(piece.n_points for piece in pieces),
            np.concatenate([start + piece.either for start, piece in zip(starts, pieces, strict=False)]),
        )

    @property
    def nbytes(self) -> int:
        return self.numbers.nbytes


def plain_numbers(text: Any) -> PlainNumbers | None:
    """Read a column of text, or return None if it is short or repetitive, or any cell needs a closer look."""
    if not isinstance(text, pa.StringArray) or len(text) < FEWEST_CELLS:
        return None
    if 2 * len(text[:FEWEST_CELLS].unique()) < FEWEST_CELLS:
        return None
    data, offsets = text_bytes(text)
    offsets = offsets.astype(np.intp)
    starts, ends = offsets[:-1], offsets[1:]
    lengths = ends - starts
    # A number ends in a digit, and no word for a missing value does.
    is_number = _is_digit(data.take(ends - 1, mode="clip")) & (lengths > 0)
    if text.null_count:
        is_number &= text.is_valid().to_numpy(zero_copy_only=False)
    gaps: frozenset[str] = frozenset()
    if not is_number.all():
        gaps = frozenset(pc.ascii_lower(text.filter(~is_number).fill_null("").unique()).to_pylist())
        text, starts, ends = text.filter(is_number), starts[is_number], ends[is_number]
    if (
        not len(text)
        or lengths.max() > _LONGEST
        or not gaps <= _GAPS
        or (numbers := parse_plain(text)) is None
    ):
        return None
    low, high = numbers.min(), numbers.max()
    # Eight digits may be a date, and a zero before another digit marks a code.
    zeros = np.flatnonzero(data.take(starts) == _ZERO)
    is_padded = _is_digit(data.take(second := starts[zeros] + 1, mode="clip")) & (second < ends[zeros])
    if not -_LARGEST < low <= high < _LARGEST or 19e6 <= low <= high < 21e6 or is_padded.any():
        return None
    n_points = int(np.count_nonzero(text_bytes(text)[0] == _POINT))
    either = _like_thousands(data, starts, ends, numbers) if n_points else np.arange(0)
    if 0 < n_points == len(either):
        return None
    if not gaps:
        return PlainNumbers(numbers, gaps, n_points, either)
    rows, with_gaps = np.flatnonzero(is_number), np.full(len(is_number), np.nan)
    with_gaps[rows] = numbers
    return PlainNumbers(with_gaps, gaps, n_points, rows[either])


def _like_thousands(data: NDArray[np.uint8], starts: Any, ends: Any, numbers: Any) -> NDArray[np.intp]:
    found = np.flatnonzero(data.take(ends - 4, mode="clip") == _POINT)
    size, last = np.abs(numbers[found]), ends[found]
    is_group = (last - starts[found] > 4) & (size >= 1) & (size < 1000)
    return found[is_group & _is_digit(data.take(last - 3, mode="clip")) & _is_digit(data[last - 2])]


def _is_digit(codes: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return codes - np.uint8(_ZERO) < 10
