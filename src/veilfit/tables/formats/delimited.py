"""CSV and TSV files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from veilfit.errors import InputError, counted
from veilfit.tables import limits
from veilfit.tables.cells import Cells
from veilfit.tables.formats.grid import Header, find_header, without_totals
from veilfit.tables.formats.text import Lines, TextFile
from veilfit.tables.formats.writing import unescape

_SEPARATORS = "\t;|,"
"""In order of preference: where two fit alike, the commas are decimal marks or text."""
_HEAD_RECORDS = 200


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool = True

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
        reader = self.reader(io.StringIO(text))
        records, ends = [], []
        with suppress(csv.Error):  # The full read reports it, with its line.
            for record in islice(filter(None, reader), _HEAD_RECORDS):
                records.append(record)
                ends.append(reader.line_num)
        return records, ends


def _dialect(head: str, n_columns: int | None) -> Dialect:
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
                    head.count("\n") // 2 + _HEAD_RECORDS,
                )
            )
        except csv.Error:
            return Dialect(best, quoted=False)
    return Dialect(best)


@dataclass(frozen=True)
class DelimitedPart:
    file: TextFile
    dialect: Dialect
    header: Header
    lines_before_data: int

    @classmethod
    def open(cls, file: TextFile, head: str, columns: Sequence[str] | None) -> "DelimitedPart":
        """Find the separator and the header from the file's first lines."""
        if stated := re.match(r'"?sep=(.)"?\n', head):
            dialect, head = Dialect(stated[1]), head[stated.end() - 1 :]
        else:
            dialect = _dialect(head, len(columns) if columns else None)
        records, ends = dialect.head(head)
        if not records and head.strip():
            raise InputError(
                f"{file.path.name} starts with a cell longer than {limits.CELL_LENGTH:,} characters."
            )
        header = find_header(records, columns, file.path.name)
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

    def batches(self) -> Iterator[Cells]:
        return without_totals(self._blocks())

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
                if "'" in text:
                    arrays = [unescape(values) for values in arrays]
                yield self.header.cells(arrays, numbers, self._place)
                before = lines.count

    def _parse_regular(self, text: str, n_lines: int) -> list[pa.Array] | None:
        """Parse with Arrow, many times faster than `csv`, if the block has one whole record on each line."""
        separator = self.dialect.separator
        if '"' in text and re.search(f'(^|{re.escape(separator)}) +"', text, re.MULTILINE):
            return None
        first, _ = self.dialect.head(text[: text.index("\n")])
        width = max([len(self.header.slots), *map(len, first)])
        if width > limits.COLUMNS:
            return None
        names = [str(position) for position in range(width)]
        data = text.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, quote_char=self.dialect.quoted and '"', newlines_in_values=True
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
        records, numbers = [], []
        while reader.line_num < n_lines:
            number = before + reader.line_num + 1
            raw.clear()
            try:
                record = next(reader)
            except csv.Error:
                raise InputError(
                    f"{self._place} {number:,}: a quote is never closed, or a cell is longer than "
                    f"{limits.CELL_LENGTH:,} characters."
                ) from None
            if (len(raw) > 1 or (record and record[-1].endswith("\n"))) and not self.dialect.is_well_quoted(
                raw
            ):
                raise InputError(f"{self._place} {number:,}: a quote is opened and not properly closed.")
            if len(record) != width:
                if not "".join(record).strip():
                    continue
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
