"""CSV and TSV files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from veilfit.errors import InputError, counted, warn
from veilfit.tables import limits
from veilfit.tables.cells import Cells, starts_with
from veilfit.tables.formats.grid import HEAD_RECORDS, Header, find_header, is_note, names_label, warn_of_notes
from veilfit.tables.formats.options import ReadOptions
from veilfit.tables.formats.text import Lines, TextFile
from veilfit.tables.formats.writing import unescape

_SEPARATORS = "\t;|,"
"""In order of preference: where two fit alike, the commas are decimal marks or text."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool = True
    by_line: bool = False
    """Whether each line is a record, so that an open quote cannot reach into the next."""

    def reader(self, lines: Iterable[str], *, strict: bool = False) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=strict
        )

    def is_well_quoted(self, lines: Iterable[str]) -> bool:
        try:
            list(self.reader(lines, strict=True))
        except csv.Error:
            return False
        return True

    def head(self, text: str) -> tuple[list[list[str]], list[int]]:
        """Return the first records that are not empty lines, and the line on which each ends."""
        if self.by_line:
            lines = islice(
                ((n, line) for n, line in enumerate(io.StringIO(text), 1) if line != "\n"), HEAD_RECORDS
            )
            alone = replace(self, by_line=False)
            found = [(record, number) for number, line in lines for record in alone.head(line)[0]]
            return [record for record, _ in found], [number for _, number in found]
        reader = self.reader(io.StringIO(text))
        records, ends = [], []
        with suppress(csv.Error):  # The full read reports it, with its line.
            for record in islice(filter(None, reader), HEAD_RECORDS):
                records.append(record)
                ends.append(reader.line_num)
        return records, ends


def _strict_dialect(head: str, options: ReadOptions, origin: str) -> Dialect:
    """Take the separator from the header, so that no row has a say in it."""
    dialects = [Dialect(separator, by_line=True) for separator in _SEPARATORS]
    if options.columns:
        # A file is read only if all its rows fit the separator, and no other separator fits most of them.
        # So two files that differ by one line are split alike, or one of them is refused.
        fitting = [dialect for dialect in dialects if _fits_most(dialect, head, len(options.columns))]
        if len(fitting) > 1 and len(options.columns) > 1:
            raise InputError(f"The lines of {origin} fit more than one separator. Add a header line.")
        return fitting[-1] if fitting else dialects[-1]
    lines = list(islice(filter(str.strip, io.StringIO(head)), HEAD_RECORDS if options.titled else 1))
    split = [{dialect: cells for dialect in dialects for cells in dialect.head(line)[0]} for line in lines]
    naming = [
        {d: len(cells) for d, cells in ways.items() if names_label(cells, options.label)} for ways in split
    ]
    wide = [{d: len(cells) for d, cells in ways.items() if len(cells) > 1} for ways in split]
    # If most lines have one cell, the table has one column, and a separator in a cell is only text.
    candidates = [*naming, *(wide if 2 * sum(map(bool, wide)) > len(wide) else wide[:1])]
    widths = next(filter(None, candidates), {dialects[-1]: 1})
    return max(widths, key=widths.__getitem__)


def _fits_most(dialect: Dialect, head: str, width: int) -> bool:
    records = [record for record in dialect.head(head)[0] if "".join(record).strip()]
    return 2 * sum(len(r) >= width and not "".join(r[width:]).strip() for r in records) >= len(records)


def _likely_dialect(head: str, n_columns: int) -> Dialect:
    def merit(separator: str) -> float:
        widths = Counter(len(record) for record in Dialect(separator).head(head)[0] if len(record) > 1)
        return widths[n_columns] + bool(widths) / 2 if n_columns else max(widths.values(), default=0)

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__) if any(merits.values()) else ","
    # Tab-separated text often has no quoting, so that a quote is an ordinary character.
    if best == "\t" and '"' in head:
        try:
            list(
                islice(
                    Dialect(best).reader(io.StringIO(head), strict=True),
                    head.count("\n") // 2 + HEAD_RECORDS,
                )
            )
        except csv.Error:
            return Dialect(best, quoted=False)
    return Dialect(best)


def _has_space_before_quote(data: pa.Buffer, separator: str) -> bool:
    """Tell whether a cell starts with spaces and then a quote, which Arrow would not take for an opening one."""
    codes = np.frombuffer(data, np.uint8)
    if not ((codes[1:] == ord('"')) & (codes[:-1] == ord(" "))).any():
        return False
    return (
        re.search(rb'(^|%s) +"' % re.escape(separator.encode()), data.to_pybytes(), re.MULTILINE) is not None
    )


@dataclass(frozen=True)
class DelimitedPart:
    file: TextFile
    dialect: Dialect
    header: Header
    lines_before_data: int

    @classmethod
    def open(cls, file: TextFile, head: str, options: ReadOptions) -> "DelimitedPart":
        """Find the separator and the header from the file's first lines."""
        if stated := re.match(r'"?sep=(.)"?\n', head):
            dialect, head = Dialect(stated[1], by_line=options.strict), head[stated.end() - 1 :]
        elif options.strict:
            dialect = _strict_dialect(head, options, file.path.name)
        else:
            dialect = _likely_dialect(head, len(options.columns or ()))
        records, ends = dialect.head(head)
        if not records and head.strip():
            raise InputError(
                f"{file.path.name} starts with a cell longer than {limits.CELL_LENGTH:,} characters."
            )
        header = find_header(records, options, file.path.name)
        return cls(file, dialect, header, [int(bool(stated)), *ends][header.records_before_data])

    @property
    def names(self) -> list[str]:
        return self.header.names

    @property
    def size(self) -> int:
        return self.file.size

    @property
    def _place(self) -> str:
        return f"{self.file.path.name} line"

    def specimen(self) -> Cells:
        return self.header.specimen()

    def batches(self) -> Iterator[Cells]:
        return self.header.rows(self._blocks())

    def with_blank_rows(self) -> "DelimitedPart":
        return replace(self, header=replace(self.header, keeps_blank_rows=True))

    def _blocks(self) -> Iterator[Cells]:
        with self.file.open() as lines:
            for _ in range(self.lines_before_data):
                lines.block(0)
            before = lines.count
            for text in iter(lines.block, ""):
                if (arrays := self._parse_regular(text, lines.count - before)) is not None:
                    numbers = np.arange(before, lines.count) + 1
                else:
                    arrays, numbers = self._parse_irregular(text, before, lines)
                if " " in text:
                    # Only one of the two parsers skips these spaces, and a line must read alike in both.
                    arrays = [pc.ascii_ltrim(v, " ") if starts_with(v, " ") else v for v in arrays]
                if "'" in text:
                    arrays = [unescape(v) if starts_with(v, "'") else v for v in arrays]
                yield self.header.cells(arrays, numbers, self._place)
                before = lines.count

    def _parse_regular(self, text: str, n_lines: int) -> list[pa.Array] | None:
        """Parse with Arrow, many times faster than `csv`, if the block has one whole record on each line."""
        separator = self.dialect.separator
        data = pa.py_buffer(text.encode())
        if '"' in text and _has_space_before_quote(data, separator):
            return None
        first_line = text[: text.index("\n")]
        first, _ = self.dialect.head(first_line)
        width = max([len(self.header.slots), *map(len, first)])
        if width > limits.COLUMNS:
            return None
        names = [str(position) for position in range(width)]
        # Arrow turns rows into columns twice as fast when they fit in a core's cache.
        block_size = min(max(2**19, 2000 * len(first_line)), 2**30)
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char=self.dialect.quoted and '"',
                    newlines_in_values='"' in text,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != n_lines or pc.ends_with(table.column(width - 1)[-1], "\n").as_py():
            return None
        return [column.combine_chunks() for column in table.columns]

    def _parse_irregular(self, text: str, before: int, rest: Lines) -> tuple[list[pa.Array], Any]:
        """Parse record by record, reading past the block's end to finish a quoted cell."""
        n_lines, width = text.count("\n"), len(self.header.slots)
        raw: list[str] = []

        def feed() -> Iterator[str]:
            for line in chain(io.StringIO(text), rest):
                raw.append(line)
                yield line

        reader = self.dialect.reader(feed())
        records, numbers, empty_line = [], [], None
        while reader.line_num < n_lines:
            number = before + reader.line_num + 1
            raw.clear()
            try:
                record = next(reader)
            except csv.Error:
                # Arrow takes a cell of any length, so a long one fares alike in whichever block it stands.
                if len(raw) > 1 or (alone := self._parse_regular(raw[0], 1)) is None:
                    raise InputError(
                        f"{self._place} {number:,}: a quote is never closed, or a cell is longer than "
                        f"{limits.CELL_LENGTH:,} characters."
                    ) from None
                record = [values[0].as_py() for values in alone]
            if len(raw) > 1 or (record and record[-1].endswith("\n")):
                self._check_line_break(raw, number)
            if len(record) != width and not "".join(record).strip():
                if len(record) < 2 <= width:
                    empty_line = number
                    continue
                record = [""] * width
            if empty_line and self.header.keeps_blank_rows:
                warn(
                    f"{self._place.removesuffix(' line')} has empty lines between its rows, and they get no output."
                )
                empty_line = None
            if len(record) < width and not self.header.strict and is_note(record[0]) and self._ends(reader):
                warn_of_notes(f"{self._place} {number:,}")
                break
            if len(record) < width or "".join(record[width:]).strip():
                raise InputError(
                    f"{self._place} {number:,} has {counted(len(record), 'cell')}, but the table has "
                    f"{counted(width, 'column')}. Correct the line, or quote a value that holds the separator."
                )
            records.append(record[:width])
            numbers.append(number)
        arrays = [
            pa.array([record[position] for record in records], pa.string()) for position in range(width)
        ]
        return arrays, np.array(numbers, dtype=np.int64)

    def _ends(self, records: Iterator[list[str]]) -> bool:
        """Read to the end of the file, and tell whether no row of the table is left."""
        try:
            return not any(len(record) >= len(self.header.slots) and any(record[1:]) for record in records)
        except csv.Error:
            return False

    def _check_line_break(self, raw: list[str], number: int) -> None:
        if self.dialect.by_line:
            raise InputError(
                f"{self._place} {number:,}: a quote is not closed on its line. Under a guarantee each row must be "
                "one line, or a stray quote could swallow other people's rows. Close the quote, or save a table "
                "whose cells hold line breaks as Parquet."
            )
        if not self.dialect.is_well_quoted(raw):
            raise InputError(f"{self._place} {number:,}: a quote is opened and not properly closed.")
