"""What a workbook's XML says and its cell values do not: how large it is, what is hidden, which cells are errors."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

from veilfit.errors import warn
from veilfit.tables import limits

# Text in XML holds no "<", so a pattern that starts at a tag is never matched by what a cell says.
_REFERENCE = rb"""<(?:\w+:)?c\s[^<]*?\br\s*=\s*["']([A-Za-z]{1,7})(\d{1,10})["']"""
_ROW_OR_COLUMN = re.compile(rb"<(?:\w+:)?(row|col)\b([^<>]*)>")
_UNSEEN = re.compile(rb"""\b(?:hidden\s*=\s*["'](?:1|true)|(?:ht|width)\s*=\s*["']0(?:\.0*)?["'])""")
_CELL = rb"""<(?:\w+:)?c\b(?=[^<>]*\br=["'](\w+))"""
_FORMULA = rb"<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</(?:\w+:)?f>)"
_REMARKS = {
    _CELL + rb"""[^<>]*\bt=["']e["'][^<>]*>(?:""" + _FORMULA + rb")?<(?:\w+:)?v>(?!#N/A)": (
        "has error cells such as #DIV/0!, from cell {}. They count as missing."
    ),
    _CELL + rb"""(?![^<>]*\bt=["']str)[^<>]*>""" + _FORMULA + rb"(?!<(?:\w+:)?v>[^<])": (
        "has formulas with no saved result, from cell {}. They count as missing until a spreadsheet saves the file."
    ),
}
_BUILT_IN_DATES = {str(code) for code in (*range(14, 23), 45, 46, 47)}
_NOT_A_FIELD = re.compile(r'"[^"]*"|[\\_].|\[(?![hms]+\])[^\]]*\]')
"""In a number format: quoted text, an escaped character, or a colour, condition or currency."""
_HUGE = rb"-?(?:[1-9]\d{8,}(?:\.\d*)?|\d(?:\.\d*)?[eE]\+?0*(?:[89]|[1-9]\d+))"
"""A hundred million or more."""
_BLOCK, _OVERLAP = 1 << 22, 1 << 15


@dataclass(frozen=True)
class Hidden:
    """The rows and columns that a sheet does not show, counted from 0."""

    rows: set[int] = field(default_factory=set)
    columns: set[int] = field(default_factory=set)


def _blocks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """Yield a member's bytes, cut between rows where it has them."""
    rest = b""
    with archive.open(member) as stream:
        while block := stream.read(_BLOCK):
            block = rest + block
            end = block.rfind(b"row>", -_OVERLAP)
            end = end + len(b"row>") if end >= 0 else block.rfind(b"<", -_OVERLAP)
            rest = block[end:] if end >= 0 else b""
            yield block[: len(block) - len(rest)]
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


def inspect(archive: zipfile.ZipFile, member: str, origin: str) -> Hidden:
    """Find what a sheet hides, and point out the cells that have no value to read."""
    hidden, remarks, row = Hidden(), dict(_REMARKS), 0
    for block in _blocks(archive, member):
        for pattern in list(remarks):
            if found := re.search(pattern, block):
                warn(f"{origin} {remarks.pop(pattern).format(found[1].decode())}")
        for tag, attributes in _ROW_OR_COLUMN.findall(block):
            if tag == b"row":
                row = _number(attributes, b"r") or row + 1
                hidden.rows.update([row - 1] if _UNSEEN.search(attributes) else [])
            elif _UNSEEN.search(attributes):
                first = _number(attributes, b"min")
                last = min(_number(attributes, b"max") or first, limits.COLUMNS)
                hidden.columns.update(range(first - 1, last))
    return hidden


def _number(attributes: bytes, name: bytes) -> int:
    found = re.search(rb"""\b%s\s*=\s*["'](\d{1,10})""" % name, attributes)
    return int(found[1]) if found else 0


def is_plain_open_document(archive: zipfile.ZipFile) -> bool:
    """Tell an .ods file that hides nothing and merges no rows."""
    pattern = rb"""<[^<>]*(?::visibility=["'](?:collapse|filter)|:number-rows-spanned=["'](?!1["']))"""
    return "content.xml" in archive.namelist() and not any(
        re.search(pattern, block) for block in _blocks(archive, "content.xml")
    )


def without_huge_dates(archive: zipfile.ZipFile, member: str) -> io.BytesIO | None:
    """Return a copy of a workbook less the dates and durations that its reader fails on, if a sheet has any."""
    if not (styles := b"|".join(_date_styles(archive))):
        return None
    cell = rb"""(<(?:\w+:)?c\b[^<>]*\bs=["'](?:%s)["'][^<>]*>)(?:%s)?""" % (styles, _FORMULA)
    pattern = re.compile(cell + rb"<(?:\w+:)?v>%s</(?:\w+:)?v>" % _HUGE)
    if not any(map(pattern.search, _blocks(archive, member))):
        return None
    with zipfile.ZipFile(copy := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as mended:
        for name in archive.namelist():
            content = archive.read(name)
            mended.writestr(name, pattern.sub(rb"\1", content) if name == member else content)
    copy.seek(0)
    return copy


def _date_styles(archive: zipfile.ZipFile) -> list[bytes]:
    try:
        styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    except (KeyError, ElementTree.ParseError):
        return []
    dates = _BUILT_IN_DATES | {
        form.get("numFmtId")
        for form in styles.iterfind("{*}numFmts/*")
        if re.search("[dmyhs]", _NOT_A_FIELD.sub("", form.get("formatCode", "").lower()))
    }
    return [b"%d" % n for n, xf in enumerate(styles.iterfind("{*}cellXfs/*")) if xf.get("numFmtId") in dates]


def sheet_member(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """Return where an .xlsx file keeps a sheet, or None for a workbook of another kind."""
    try:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).findall(".//{*}sheet")
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    except (KeyError, ElementTree.ParseError):
        return None
    ids = [v for s in sheets if s.get("name") == sheet for key, v in s.attrib.items() if key.endswith("}id")]
    targets = [link.get("Target", "") for link in links if link.get("Id") in ids]
    members = [target[1:] if target.startswith("/") else f"xl/{target}" for target in targets]
    return next((member for member in members if member in archive.namelist()), None)
