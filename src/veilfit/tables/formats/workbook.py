"""Excel workbooks."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from veilfit.errors import InputError, counted, listing, suggestion, warn
from veilfit.tables.cells import Cells
from veilfit.tables.formats.grid import HEAD_RECORDS, EmptyFileError, Header, find_header
from veilfit.tables.formats.options import ReadOptions
from veilfit.tables.formats.sheet_xml import (
    Hidden,
    check_size,
    inspect,
    is_plain_open_document,
    sheet_member,
    without_huge_dates,
)
from veilfit.tables.spelling import name_positions, spell

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
Merged = tuple[tuple[int, int], tuple[int, int]]
"""The row and column, from 0, of a merged range's first and last cells."""


@dataclass(frozen=True)
class SheetPart:
    origin: str
    header: Header
    arrays: list[pa.Array]
    """The text of each cell below the header, column by column."""
    rows: NDArray[np.int64]
    """The number of each of those rows in the sheet."""

    @property
    def names(self) -> list[str]:
        return self.header.names

    @property
    def size(self) -> int:
        return sum(values.nbytes for values in self.arrays)

    def with_blank_rows(self) -> "SheetPart":
        return replace(self, header=replace(self.header, keeps_blank_rows=True))

    def specimen(self) -> Cells:
        return self.header.specimen()

    def batches(self) -> Iterator[Cells]:
        if self.arrays:
            yield from self.header.rows([self.header.cells(self.arrays, self.rows, f"{self.origin} row")])


def read_workbook(path: Path, options: ReadOptions) -> SheetPart:
    """Read one sheet, which must be named if several hold tables."""
    try:
        grid, merges, hidden = _load(path, options)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError):
        raise InputError(
            f"{path.name} is not an Excel workbook that can be read. Save it as .xlsx or CSV."
        ) from None
    if options.hidden is None:
        _refuse_hidden(grid, hidden, path.name)
    elif options.hidden == "read":
        hidden = Hidden()
    rows = [index for index in range(len(grid)) if index not in hidden.rows]
    columns = [index for index in range(len(grid[0]) if grid else 0) if index not in hidden.columns]

    def shown(row: int) -> list[str]:
        return [grid[row][column] for column in columns] if hidden.columns else grid[row]

    filled = [index for index in rows if any(shown(index))]
    header = find_header(list(map(shown, filled[:HEAD_RECORDS])), options, path.name)
    start = filled[header.records_before_data - 1] + 1 if header.records_before_data else filled[0]
    for merged in merges:
        _fill_merged(grid, merged, start, columns[: len(header.slots)], header.strict, path.name)
    rows = [index for index in rows if start <= index <= filled[-1]]
    arrays = [pa.array(column, pa.string()) for column in zip(*map(shown, rows), strict=True)]
    return SheetPart(path.name, header, arrays, np.array(rows, dtype=np.int64) + 1)


def _load(path: Path, options: ReadOptions) -> tuple[list[list[str]], list[Merged], Hidden]:
    with zipfile.ZipFile(path) as archive, path.open("rb") as stream:
        is_excel = any(name.startswith("xl/") for name in archive.namelist())
        if not is_excel and "content.xml" not in archive.namelist():
            raise InputError(f"{path.name} is a zip archive, and not a workbook. Unpack it first.")
        check_size(archive, path.name)
        workbook = CalamineWorkbook.from_filelike(stream)
        name, hidden = _choose(workbook, options.sheet, path.name), Hidden()
        if (member := sheet_member(archive, name)) is not None:
            hidden = inspect(archive, member, path.name)
            if (mended := without_huge_dates(archive, member)) is not None:
                warn(
                    f"{path.name} has dates or durations that are too large to be read. They count as missing."
                )
                workbook = CalamineWorkbook.from_filelike(mended)
        elif not is_plain_open_document(archive) and not (is_excel and options.hidden == "read"):
            raise InputError(
                f"{path.name} may have hidden or merged cells, which veilfit can find only in an .xlsx file. "
                "Save it as .xlsx."
            )
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=is_excel)
    grid = [[*map(_text, row)] for row in sheet.to_python(skip_empty_area=False)]
    return grid, sheet.merged_cell_ranges if is_excel else [], hidden


def _refuse_hidden(grid: list[list[str]], hidden: Hidden, origin: str) -> None:
    """Refuse hidden rows and columns that hold anything: the owner may not know of them, or may need them."""
    rows = sorted(row for row in hidden.rows if row < len(grid) and any(grid[row]))
    width = len(grid[0]) if grid else 0
    columns = sorted(place for place in hidden.columns if place < width and any(row[place] for row in grid))
    found = [f"{counted(len(rows), 'hidden or filtered row')}, from row {rows[0] + 1:,}"] if rows else []
    if columns:
        found.append(f"{counted(len(columns), 'hidden column')} ({listing(map(_letters, columns))})")
    if found:
        raise InputError(
            f"{origin} has {', and '.join(found)}. Pass --hidden skip to use only what the sheet shows, or "
            "--hidden read to use it all."
        )


def _letters(column: int) -> str:
    """Name a column, counted from 0, as a spreadsheet does.

    >>> _letters(0), _letters(27)
    ('A', 'AB')
    """
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _fill_merged(
    grid: list[list[str]], merged: Merged, start: int, columns: list[int], strict: bool, origin: str
) -> None:
    """Copy a cell to each row that it spans. The table has `columns`, and its rows begin at `start`."""
    (top, left), (bottom, right) = merged
    if bottom < start - 1 or top >= len(grid) or left >= len(grid[top]) or not grid[top][left]:
        return
    where = f"{origin} has merged cells in row {top + 1:,}"
    if top < start:
        if bottom >= start or (right > left and columns[-1] > right):
            raise InputError(f"{where}, in the header. Give each column one name, all in one row.")
        return
    if strict and bottom > top:
        raise InputError(f"{where}. Under a guarantee no two rows may share a cell: unmerge and fill them.")
    if right > left:
        warn(
            f"{origin} has merged cells that span columns. The value counts for the first, and the others are missing."
        )
    for row in grid[top + 1 : bottom + 1]:
        row[left] = grid[top][left]


def _choose(workbook: CalamineWorkbook, sheet: str | None, origin: str) -> str:
    names = workbook.sheet_names
    if sheet is not None:
        (position,) = name_positions([sheet], names)
        if position < 0:
            raise InputError(f'{origin} has no sheet "{sheet}". {suggestion(sheet, names)}')
        return names[position]
    sheets = [entry for entry in workbook.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    widths = {e.name: workbook.get_sheet_by_name(e.name, load_merged_cells=False).width for e in sheets}
    filled = [name for name, width in widths.items() if width]
    hidden = [e.name for e in sheets if e.name in filled and e.visible != SheetVisibleEnum.Visible]
    shown = [name for name in filled if name not in hidden]
    if not filled:
        raise EmptyFileError(f"{origin} is empty.")
    if not shown:
        raise InputError(
            f"The only filled sheets of {origin} are hidden: {listing(hidden)}. Choose one with --sheet."
        )
    # A sheet of one column beside a wider one holds notes.
    chosen, *others = [name for name in shown if widths[name] > 1] or shown
    if others:
        raise InputError(f"{origin} has several sheets: {listing(filled)}. Choose one with --sheet.")
    if len(filled) > 1:
        passed = f"hidden sheets: {listing(hidden)}" if hidden else f"several sheets: {listing(filled)}"
        warn(f'{origin} has {passed}. "{chosen}" is read; choose another with --sheet.')
    return chosen


def _text(cell: object) -> str:
    """Write a cell as text, so that a sheet is typed by the same rules as a CSV file."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    if isinstance(cell, datetime.timedelta):
        cell = round(cell.total_seconds(), 3)
    text = spell(cell)
    # A stored number is never in doubt, so keep its point from looking like a thousands separator.
    return f"{text}0" if isinstance(cell, float) and _LIKE_THOUSANDS.fullmatch(text) else text
