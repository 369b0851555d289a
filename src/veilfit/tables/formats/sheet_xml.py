"""What a workbook's XML says and its cell values do not: how large it is, what is hidden, which cells are errors."""

import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from veilfit.errors import warn
from veilfit.tables import limits

_REFERENCE = rb"""\br\s*=\s*["']([A-Za-z]{1,7})(\d{1,10})["']"""
_HIDDEN = rb"""[^<>]*\bhidden=["'](?:1|true)"""
_CELL = rb"""<(?:\w+:)?c\b(?=[^<>]*\br=["'](\w+))"""
_FORMULA = rb"<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</(?:\w+:)?f>)"
_REMARKS = {
    rb"""<(?:\w+:)?row\b(?=[^<>]*\br=["'](\d+))""" + _HIDDEN: (
        "has hidden or filtered rows, from row {}. They are read like the others; delete any that should not be."
    ),
    rb"""<(?:\w+:)?col\b(?=[^<>]*\bmin=["'](\d+))""" + _HIDDEN: (
        "has hidden columns, from column {}. They are read like the others; leave them out with --drop."
    ),
    _CELL + rb"""[^<>]*\bt=["']e["'][^<>]*>(?:""" + _FORMULA + rb")?<(?:\w+:)?v>(?!#N/A)": (
        "has error cells such as #DIV/0!, from cell {}. They count as missing."
    ),
    _CELL + rb"""(?![^<>]*\bt=["']str)[^<>]*>""" + _FORMULA + rb"(?!<(?:\w+:)?v>[^<])": (
        "has formulas with no saved result, from cell {}. They count as missing until a spreadsheet saves the file."
    ),
}
_BLOCK, _OVERLAP = 1 << 22, 1 << 15


def _blocks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """Yield a member's bytes, cut between rows where it has them."""
    rest = b""
    with archive.open(member) as stream:
        while block := stream.read(_BLOCK):
            block = rest + block
            end = block.rfind(b"row>", -_OVERLAP)
            rest = block[end:] if end >= 0 else block[-_OVERLAP:]
            yield block[:end] if end >= 0 else block
    yield rest


def check_size(archive: zipfile.ZipFile, origin: str) -> None:
    """Refuse before reading, since a sheet is laid out whole, up to its farthest cell."""
    unpacked = sum(member.file_size for member in archive.infolist())
    limits.check(unpacked, limits.UNPACKED_BYTES, origin, "bytes when unpacked", "Save it as CSV.")
    for member in archive.namelist():
        height, width = 0, 0
        for block in _blocks(archive, member):
            found = re.findall(_REFERENCE, block)
            height = max([height, *(int(row) for _, row in found)])
            width = max([width, *map(_column_number, {letters for letters, _ in found})])
        remedy = "Clear the cells outside the table, or save it as CSV."
        limits.check(height * width, limits.WORKBOOK_CELLS, f"A sheet of {origin}", "cells", remedy)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper())))


def warn_of_unseen(archive: zipfile.ZipFile, sheet: str, origin: str) -> None:
    """Point out where a sheet is read otherwise than it looks."""
    if (member := _member(archive, sheet)) is None:
        warn(f"{origin} is not an .xlsx file, so it is not checked for hidden rows or error cells.")
        return
    remarks = dict(_REMARKS)
    for block in _blocks(archive, member):
        for pattern in list(remarks):
            if found := re.search(pattern, block):
                warn(f"{origin} {remarks.pop(pattern).format(found[1].decode())}")


def _member(archive: zipfile.ZipFile, sheet: str) -> str | None:
    try:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall(".//{*}sheet")
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    except (KeyError, ElementTree.ParseError):
        return None
    ids = [v for s in sheets if s.get("name") == sheet for key, v in s.attrib.items() if key.endswith("}id")]
    targets = [link.get("Target", "") for link in links if link.get("Id") in ids]
    members = [target[1:] if target.startswith("/") else f"xl/{target}" for target in targets]
    return next((member for member in members if member in archive.namelist()), None)
