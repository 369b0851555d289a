"""Excel workbooks."""

import datetime
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from veilfit.errors import InputError, listing, suggestion
from veilfit.tables import limits
from veilfit.tables.formats.grid import find_header
from veilfit.tables.formats.memory import LoadedPart
from veilfit.tables.formats.options import ReadOptions
from veilfit.tables.spelling import name_positions, spell

_CELL_REFERENCE = re.compile(rb"""\br\s*=\s*["']([A-Za-z]{1,7})(\d{1,10})["']""")
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_workbook(path: Path, options: ReadOptions) -> LoadedPart:
    """Read one sheet, which must be named if several hold cells."""
    try:
        _check_size(path)
        with path.open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        grid = workbook.get_sheet_by_name(_choose(workbook, options.sheet, path.name)).to_python(
            skip_empty_area=False
        )
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError):
        raise InputError(
            f"{path.name} is not an Excel workbook that can be read. Save it as .xlsx or CSV."
        ) from None
    rows = [
        (number, [_text(cell) for cell in row])
        for number, row in enumerate(grid, 1)
        if any(c != "" for c in row)
    ]
    header = find_header([cells for _, cells in rows[:200]], options, path.name)
    rows = rows[header.records_before_data :]
    arrays = [pa.array(column, pa.string()) for column in zip(*(cells for _, cells in rows), strict=True)]
    cells = header.cells(arrays, np.array([number for number, _ in rows], dtype=np.int64), f"{path.name} row")
    return LoadedPart(header.names, tuple(header.rows([cells])))


def _check_size(path: Path) -> None:
    """Refuse before reading, since a sheet is laid out whole, up to its farthest cell."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check(unpacked, limits.UNPACKED_BYTES, path.name, "bytes when unpacked", "Save it as CSV.")
        for member in archive.infolist():
            height, width, tail = 0, 0, b""
            with archive.open(member) as stream:
                while block := stream.read(1 << 22):
                    found = _CELL_REFERENCE.findall(tail + block)
                    height = max([height, *(int(row) for _, row in found)])
                    width = max([width, *map(_column_number, {letters for letters, _ in found})])
                    tail = block[-64:]
            remedy = "Clear the cells outside the table, or save it as CSV."
            limits.check(height * width, limits.WORKBOOK_CELLS, f"A sheet of {path.name}", "cells", remedy)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper())))


def _choose(workbook: CalamineWorkbook, sheet: str | None, origin: str) -> str:
    names = workbook.sheet_names
    if sheet is not None:
        (position,) = name_positions([sheet], names)
        if position < 0:
            raise InputError(f'{origin} has no sheet "{sheet}". {suggestion(sheet, names)}')
        return names[position]
    filled = [
        entry.name
        for entry in workbook.sheets_metadata
        if entry.typ == SheetTypeEnum.WorkSheet
        and entry.visible == SheetVisibleEnum.Visible
        and workbook.get_sheet_by_name(entry.name).height
    ]
    if not filled:
        raise InputError(f"{origin} is empty.")
    if len(filled) > 1:
        raise InputError(f"{origin} has several sheets: {listing(filled)}. Choose one with --sheet.")
    return filled[0]


def _text(cell: object) -> str:
    """Write a cell as text, so that a sheet is typed by the same rules as a CSV file."""
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    text = spell(cell)
    # A stored number is never in doubt, so keep its point from looking like a thousands separator.
    return f"{text}0" if isinstance(cell, float) and _LIKE_THOUSANDS.fullmatch(text) else text
