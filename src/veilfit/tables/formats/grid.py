"""Finding the table in a grid of text: past a title, beside empty columns, above a totals row."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, listing, warn
from veilfit.tables import limits
from veilfit.tables.cells import Cells, mask
from veilfit.tables.formats.writing import unescape
from veilfit.tables.spelling import ALWAYS_MISSING, MISSING_UNLESS_CATEGORY, fold

INDEX_NAME = "Unnamed: 0"
"""What pandas, too, calls a first column with no name: the row numbers that it and R save."""

_NUMERIC = re.compile(r"[-+(]?\W?\d[\d.,' ]*(e[+-]?\d+)?\W{0,2}")
_TOTAL = re.compile(r"((grand|overall) )?(totals?|sum)( ?\(.*\))? ?:?|合计|总计|gesamt|summe")


def check_names(names: Sequence[str], origin: str) -> None:
    """Refuse repeated column names, since columns are matched by name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{origin} has more than one column named {listing(repeated)}. Give each its own name."
        )


@dataclass(frozen=True)
class Header:
    """Where a table starts in a grid, and what its columns are called."""

    slots: tuple[str, ...]
    """A name for each cell of a record; empty for a column that must stay empty."""
    records_before_data: int

    @property
    def names(self) -> list[str]:
        return [name for name in self.slots if name]

    def cells(self, arrays: Sequence[pa.Array], lines: NDArray[np.int64], place: str) -> Cells:
        """Name a block's columns, and leave out its empty rows."""
        columns, empty = {}, np.ones(len(lines), dtype=bool)
        for position, values in enumerate(arrays):
            name = self.slots[position] if position < len(self.slots) else ""
            if name:
                columns[name] = values
            if empty.any() or not name:
                blank = mask(pc.equal(pc.utf8_trim_whitespace(values), ""))
                empty &= blank
                if not name and not blank.all():
                    raise InputError(
                        f"{place} {lines[blank.argmin()]:,}: cell {position + 1} holds a value, but its column has "
                        "no name. Name the column, or put quotes round a value that holds the separator."
                    )
        cells = Cells(columns, lines, place)
        return cells.take(np.flatnonzero(~empty)) if empty.any() else cells


def find_header(records: Sequence[Sequence[str]], columns: Sequence[str] | None, origin: str) -> Header:
    """Find the header among a grid's first records, or the first row of data if `columns` names them."""
    records = [[cell.strip() for cell in record] for record in records]
    filled = [sum(map(bool, record)) for record in records]
    if not any(filled):
        raise InputError(f"{origin} is empty.")
    used = {position for record in records for position, cell in enumerate(record) if cell}
    lengths = Counter(len(record) for record, count in zip(records, filled, strict=True) if count)
    width = len(columns) if columns else max(lengths, key=lambda length: (lengths[length], length))
    span = sum(position < width for position in used)

    def is_title(index: int) -> bool:
        record, few = records[index], 2 * filled[index] <= span
        if not filled[index] or (len(record) != width and (few or record[0].startswith("#"))):
            return True
        # With no header, a thinly filled first row may be data; a title has only its first cell.
        return (
            (filled[index] == 1 < span - 1 and not _is_numeric(record[0]) and bool(record[0]))
            if columns
            else few
        )

    start = next((index for index in range(len(records)) if not is_title(index)), None)
    if start is None:
        start = next(index for index, count in enumerate(filled) if count)
    if skipped := sum(map(bool, filled[:start])):
        warn(f"{origin}: skipped {counted(skipped, 'line')} above the table.")
    first, body = records[start], records[start + 1 :]
    if columns:
        slots = list(columns)
        if len(first) < width or any(first[width:]):
            raise InputError(f"--columns names {counted(width, 'column')}, but {origin} has {len(first):,}.")
        start += [fold(cell) for cell in first[:width]] == [fold(name) for name in columns]
    else:
        if _is_data(first, body):
            raise InputError(
                f"{origin} seems to start with data, not a header. Name its columns with --columns."
            )
        slots = unescape(pa.array(first, pa.string())).to_pylist()
        while not slots[-1]:
            slots.pop()
        if not slots[0] and any(record[0] for record in body if record):
            slots[0] = INDEX_NAME
        start += 1
    limits.check(len(slots), limits.COLUMNS, origin, "columns")
    header = Header(tuple(slots), start)
    check_names(header.names, origin)
    return header


def _is_numeric(cell: str) -> bool:
    return _NUMERIC.fullmatch(fold(cell)) is not None


def _is_data(first: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Tell a row of data from a header, which may hold years or class numbers."""
    numbers = [cell for cell in first if _is_numeric(cell)]
    if not numbers:
        return False
    words = [(position, cell) for position, cell in enumerate(first) if cell and not _is_numeric(cell)]
    if words:
        return any(
            position < len(record) and record[position] == cell for position, cell in words for record in body
        )
    return not all(a.isdecimal() and b.isdecimal() and int(b) - int(a) == 1 for a, b in pairwise(numbers))


def without_totals(batches: Iterable[Cells]) -> Iterator[Cells]:
    """Yield the batches that have rows, less a last row that is headed "Total" and holds only numbers."""
    last = None
    for cells in batches:
        if len(cells.lines):
            if last is not None:
                yield last
            last = cells
    if last is not None and _ends_with_totals(last):
        warn(f"{last.where(-1)} is a totals row, and is left out.")
        last = last.take(np.arange(len(last.lines) - 1))
    if last is not None and len(last.lines):
        yield last


def _ends_with_totals(cells: Cells) -> bool:
    blank = ALWAYS_MISSING | MISSING_UNLESS_CATEGORY
    ends = ((values, fold(values[-1].as_py())) for values in cells.columns.values())
    words = [(values, cell) for values, cell in ends if cell not in blank and not _is_numeric(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(words[0][1]):
        return False
    values = words[0][0]
    return len(values) > 1 and pc.index(values, values[-1]).as_py() == len(values) - 1
