"""Telling veilfit's earlier outputs from a user's own files, by what they hold and not by their names."""

import json
import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

from veilfit.errors import InputError
from veilfit.storage.archive import DOCUMENT_BYTES
from veilfit.tables.formats.writing import FORMATS
from veilfit.tables.source import open_source

Kind = Literal["budget", "release", "key", "model", "table", "report", "results", "schema"]

MANIFEST, COUNTS, SHEET = "release.json", "groups.csv", "README.md"
SHEET_TITLE = "# A veilfit release"

_HEAD_BYTES = 2048
_BEGINNINGS = {
    "budget": rb"SQLite format 3\0.{52}veil",
    "key": rb'PK\x03\x04.*contents\.json\{"veilfit": "key"',
    "model": rb'PK\x03\x04.*contents\.json\{"veilfit": "model"',
    "report": rb'\s*<!doctype html>.*<title>veilfit |\{\s*"format": \d+,.*"(baseline|majority_accuracy)"',
    "results": rb'\[\s*\{\s*"experiment": ',
    "schema": rb"#[^\n]*veilfit",
}
"""How each kind of file starts. The start is enough, so that a file that was cut off can be replaced."""


def _manifest(folder: Path) -> dict[str, Any] | None:
    path = folder / MANIFEST
    try:
        values = (
            json.loads(path.read_bytes())
            if path.is_file() and path.stat().st_size <= DOCUMENT_BYTES
            else None
        )
    except (OSError, ValueError, RecursionError):
        return None
    return values if isinstance(values, dict) and values.get("veilfit") == "release" else None


def is_release(folder: Path) -> bool:
    return _manifest(folder) is not None


def foreign_entries(folder: Path) -> list[str]:
    """Name what a folder holds besides a release."""
    own = {".DS_Store"}
    if manifest := _manifest(folder):
        tables = [name for format in FORMATS if (folder / (name := f"data.{format}")).exists()]
        # A release has one table, so of two, one is the user's.
        own |= {MANIFEST, *(tables if len(tables) == 1 else [])}
        if manifest.get("group_column") is not None:
            own.add(COUNTS)
        if _head(folder / SHEET).startswith(SHEET_TITLE.encode()):
            own.add(SHEET)
    return sorted(entry.name for entry in folder.iterdir() if entry.name not in own or not entry.is_file())


def is_earlier_output(path: Path, kind: Kind, columns: Collection[str] = ()) -> bool:
    """Tell whether veilfit wrote a file as this kind. A table may also be known by the `columns` to come."""
    if kind == "table":
        return _is_earlier_table(path, columns)
    # The pages and figures of `reproduce` are known by the results beside them.
    head = _head(path.with_name("results.json") if kind == "results" else path)
    return re.match(_BEGINNINGS[kind], head, re.DOTALL) is not None


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def _is_earlier_table(path: Path, columns: Collection[str]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            names = open_source(path).names
    except InputError:
        return False
    # Predictions may follow an id, and scores may be followed by a label.
    predictions = "prediction" in names[:2] and all(
        name.startswith("p_") for name in names[names.index("prediction") + 1 :]
    )
    numbered = names[:-1] or names
    scores = any(numbered == [f"{stem}{n + 1}" for n in range(len(numbered))] for stem in ("pc", "z", "w"))
    same = bool(columns) and set(columns) in (set(names), set(names[:-1]))
    return predictions or scores or same
