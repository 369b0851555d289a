"""Finding the table in a grid of text: past a title, beside empty columns, above a totals row and notes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, warn
from veilfit.tables import limits
from veilfit.tables.cells import Cells, mask
from veilfit.tables.formats.options import ReadOptions
from veilfit.tables.formats.writing import unescape
from veilfit.tables.spelling import ALWAYS_MISSING, MISSING_UNLESS_CATEGORY, fold, name_positions

INDEX_NAME = "Unnamed: 0"
"""What pandas, too, calls a first column with no name: the row numbers that it and R save."""
HEAD_RECORDS = 200
"""The header is looked for among so many records."""

_NUMERIC = re.compile(r"[-+(]?\W?\d[\d.,' ]*(e[+-]?\d+)?\W{0,2}")
_DATE_OR_TIME = re.compile(r"\d+[-/]\w+[-/]\d\d|\d\d?:\d\d")
_TOTAL = re.compile(r"((grand|overall) )?(totals?|sum)( ?\(.*\))? ?:?|合计|总计|gesamt|summe")
_NOTE = re.compile(
    r"(-{3,}|[*©†]+ ?\w|copyright\b|(data )?sources?\b|(foot)?notes?\b).*|.*:( .*)?|(\S+ ){4,}\S+"
)


class EmptyFileError(InputError):
    """A file with no header and no rows. As one part of a folder, it is no mistake."""


def check_names(names: Sequence[str], origin: str) -> None:
    """Refuse repeated column names, by position: a first line that is no header holds someone's values."""
    seen: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if name and seen.setdefault(name, position) != position:
            raise InputError(
                f"Columns {seen[name]:,} and {position:,} of {origin} have the same name. Give each its own, or "
                "pass --columns if there is no header."
            )


@dataclass(frozen=True)
class Header:
    """Where a table starts in a grid, what its columns are called, and which records are its rows."""

    slots: tuple[str, ...]
    """A name for each cell of a record; empty for a column that must stay empty."""
    records_before_data: int
    strict: bool = False
    private: str | None = None
    """A column that has no say in whether a record is a row."""
    keeps_blank_rows: bool = False

    @property
    def names(self) -> list[str]:
        return [name for name in self.slots if name]

    def specimen(self) -> Cells:
        return Cells(dict.fromkeys(self.names, pa.array([], pa.string())), np.arange(0), "")

    def cells(self, arrays: Sequence[pa.Array], lines: NDArray[np.int64], place: str) -> Cells:
        """Name a block's columns, and leave out each record that is blank or repeats the header."""
        columns = {}
        for position, values in enumerate(arrays):
            if position < len(self.slots) and self.slots[position]:
                columns[self.slots[position]] = values
            elif not (blank := _equal(values, "")).all():
                raise InputError(
                    f"{place} {lines[blank.argmin()]:,}: cell {position + 1} holds a value, but its column has "
                    "no name. Name the column, or put quotes round a value that holds the separator."
                )
        judged = {name: values for name, values in columns.items() if name != self.private}
        unwanted = np.zeros(len(lines), dtype=bool)
        if not self.keeps_blank_rows:
            unwanted[_records_of(judged, dict.fromkeys(judged, ""), len(lines))] = True
        # In a lone column, the name may well be one of the values.
        heading = {name: name for name in judged if name != INDEX_NAME}
        if len(columns) > 1 and len(repeats := _records_of(judged, heading, len(lines))):
            where = f"{place} {lines[repeats[0]]:,}"
            if self.keeps_blank_rows:
                raise InputError(
                    f"{where} repeats the header. Delete it, so that the output lines up with the rows."
                )
            warn(f"{where} repeats the header. Such lines are left out.")
            unwanted[repeats] = True
        if self.strict and self.private is None and (totals := _headed_total(list(columns.values()))):
            warn(
                f"{place} {lines[totals[0]]:,} looks like a totals row, which would void the guarantee. Such lines are "
                "left out. If they are people, give their first cell another word."
            )
            unwanted[totals] = True
        cells = Cells(columns, lines, place)
        return cells.take(np.flatnonzero(~unwanted)) if unwanted.any() else cells

    def rows(self, blocks: Iterable[Cells]) -> Iterator[Cells]:
        """Yield the blocks that have rows, less notes below them and a last row of numbers headed "Total"."""
        last = None
        for cells in blocks:
            if len(cells.lines):
                if last is not None:
                    yield last
                last = cells
        if last is not None and not self.strict and (start := _start_of_notes(last)):
            warn_of_notes(last.where(start))
            last = last.take(np.arange(start))
        if last is not None and _ends_with_totals(last, self.private):
            # Under label privacy the other columns are public, so their rows may have a say.
            if self.strict and self.private is None:
                warn(
                    f"{last.where(-1)} looks like a totals row, but under a guarantee it is read as a person. "
                    "If it sums the other rows, the guarantee does not hold: delete it and run again."
                )
            else:
                warn(f"{last.where(-1)} is a totals row, and is left out.")
                last = last.take(np.arange(len(last.lines) - 1))
        if last is not None and len(last.lines):
            yield last


def _equal(values: pa.Array, text: str) -> NDArray[np.bool_]:
    return mask(pc.equal(pc.utf8_trim_whitespace(values), text))


def _records_of(columns: Mapping[str, pa.Array], texts: Mapping[str, str], count: int) -> NDArray[np.intp]:
    """Return the records in which each column holds its text."""
    found = np.arange(count if texts else 0)
    for name, text in texts.items():
        if not len(found):
            break
        found = found[_equal(columns[name] if len(found) == count else columns[name].take(found), text)]
    return found


def find_header(records: Sequence[Sequence[str]], options: ReadOptions, origin: str) -> Header:
    """Find the header among a grid's first records, or the first row of data if the options name the columns."""
    records = [[cell.strip() for cell in record] for record in records]
    if not any(map(any, records)):
        raise EmptyFileError(f"{origin} is empty.")
    columns = options.columns
    start = _strict_start(records, options) if options.strict else _likely_start(records, columns)
    if skipped := sum(map(any, records[:start])):
        warn(f"{origin}: skipped {counted(skipped, 'line')} above the table.")
    first, body = records[start], [] if options.strict else records[start + 1 :]
    if columns:
        slots, width = list(columns), len(columns)
        if len(first) < width or any(first[width:]):
            raise InputError(f"--columns names {counted(width, 'column')}, but {origin} has {len(first):,}.")
        # Strictly, a header is left to `Header.cells`, which treats the first line like any other.
        start += not options.strict and list(map(fold, first[:width])) == list(map(fold, columns))
    else:
        # A label's name vouches for the line. Without one, someone's row could be published as the header.
        is_vouched = _label_position(first, options.label) >= 0 and not _is_numeric(options.label or "")
        if _is_data(first, body) or (
            not is_vouched
            and (_recurs(first, records[start + 1 :]) or (options.strict and _has_values(first)))
        ):
            raise InputError(
                f"{origin} seems to start with data, not a header. Name its columns with --columns."
            )
        slots = unescape(pa.array(first, pa.string())).to_pylist()
        while not slots[-1]:
            slots.pop()
        if not slots[0] and (options.strict or any(record[0] for record in body if record)):
            slots[0] = INDEX_NAME
        start += 1
    limits.check(len(slots), limits.COLUMNS, origin, "columns")
    check_names(slots, origin)
    place = _label_position(slots, options.label) if options.public_attributes else -1
    return Header(tuple(slots), start, options.strict, slots[place] if place >= 0 else None)


def _label_position(record: Sequence[str], label: str | None) -> int:
    return -1 if label is None else name_positions([label], record)[0]


def _filled(record: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in record)


def names_label(record: Sequence[str], label: str | None) -> bool:
    """Whether a record could be the header of a table with this label."""
    return _filled(record) > 1 and _label_position(record, label) >= 0


def _strict_start(records: Sequence[Sequence[str]], options: ReadOptions) -> int:
    """Find where the table starts. If a line names the label, none below it has a say."""
    if options.columns:
        width = len(options.columns)
        fits = [len(record) >= width and not any(record[width:]) for record in records]
        return fits.index(True) if any(fits) else 0
    filled = [0 if record and record[0].startswith("#") else _filled(record) for record in records]
    first = next(index for index, record in enumerate(records) if any(record))
    if not options.titled:
        return first
    for index, record in enumerate(records):
        if names_label(record, options.label) and 2 * max(filled[:index], default=0) <= _filled(record):
            return index
    several = [index for index, count in enumerate(filled) if count > 1]
    # In a table of one column, a cell that holds a separator must not be taken for the header.
    return several[0] if several and 2 * len(several) > sum(map(bool, filled)) else first


def _likely_start(records: Sequence[Sequence[str]], columns: Sequence[str] | None) -> int:
    """Find the first record that is about as wide and as full as those below it."""
    filled = [_filled(record) for record in records]
    used = {position for record in records for position, cell in enumerate(record) if cell}
    lengths = Counter(len(record) for record, count in zip(records, filled, strict=True) if count)
    notes = Counter(len(r) for r, count in zip(records, filled, strict=True) if count == 1 and is_note(r[0]))
    lengths = lengths - notes or lengths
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

    first_filled = next(index for index, count in enumerate(filled) if count)
    return next((index for index in range(len(records)) if not is_title(index)), first_filled)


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
    return not _count_up(numbers)


def _count_up(numbers: Sequence[str]) -> bool:
    return all(a.isdecimal() and b.isdecimal() and int(b) - int(a) == 1 for a, b in pairwise(numbers))


def _has_values(first: Sequence[str]) -> bool:
    """Tell, from that line alone, whether it holds a date or a number. Numbers that count up name columns."""
    values = [cell for cell in first if _is_numeric(cell) or _DATE_OR_TIME.match(cell)]
    return len(values) == 1 or not _count_up(values)


def _recurs(first: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Tell whether half of a line's cells come again in their columns, each in several other lines."""
    others = [record for record in body if record != first]
    again = Counter(
        place
        for record in others
        for place, cell in enumerate(record[: len(first)])
        if cell == first[place] != ""
    )
    return sum(count > 1 for count in again.values()) >= max(_filled(first) / 2, 2)


def is_note(text: str) -> bool:
    """Whether the only cell of a line reads as a sentence, a source or a rule, and not as a value."""
    return _NOTE.fullmatch(fold(text)) is not None


def warn_of_notes(where: str) -> None:
    warn(f"{where} and any lines after it are notes below the table, and are left out.")


def _start_of_notes(cells: Cells) -> int:
    """Find the first note among the last rows that fill only their first cell, or give 0."""
    first, *others = cells.columns.values()
    if not others or not all(pa.types.is_string(v.type) and _equal(v[-1:], "").all() for v in others):
        return 0
    filled = np.flatnonzero(~np.logical_and.reduce([_equal(values, "") for values in others]))
    bare = range(filled[-1] + 1, len(first)) if len(filled) else ()
    # In a column of sentences, one more is a row.
    is_prose = bare and is_note(first[filled[-1]].as_py())
    return 0 if is_prose else next((row for row in bare if is_note(first[row].as_py())), 0)


def _headed_total(columns: Sequence[pa.Array]) -> list[int]:
    """Find the records that start with "Total" and go on with only numbers. Each is judged by itself."""
    first, *others = columns
    likely = np.flatnonzero(mask(pc.match_substring_regex(first, "(?i)total|sum|gesamt|计")) & bool(others))
    return [
        row
        for row in map(int, likely)
        if _TOTAL.fullmatch(fold(first[row].as_py()))
        and not any(_is_word(values[row].as_py()) for values in others)
    ]


def _is_word(cell: str) -> bool:
    return fold(cell) not in ALWAYS_MISSING | MISSING_UNLESS_CATEGORY and not _is_numeric(cell)


def _ends_with_totals(cells: Cells, private: str | None) -> bool:
    ends = ((values, fold(values[-1].as_py())) for name, values in cells.columns.items() if name != private)
    words = [(values, cell) for values, cell in ends if _is_word(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(words[0][1]):
        return False
    values = words[0][0]
    return len(values) > 1 and pc.index(values, values[-1]).as_py() == len(values) - 1
