"""A folder of files that are parts of one table, perhaps partitioned as Hive does."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from veilfit.errors import InputError, counted
from veilfit.tables.cells import Cells, Part, typed_cells
from veilfit.tables.formats.files import open_file
from veilfit.tables.formats.grid import EmptyFileError
from veilfit.tables.formats.options import ReadOptions
from veilfit.tables.formats.svmlight import SvmlightPart
from veilfit.tables.spelling import name_positions

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOGGED_TABLES = {
    "Delta Lake": "_delta_log",
    "Apache Hudi": ".hoodie",
    "Apache Iceberg": "metadata/*.metadata.json",
}
"""Such a table's files also hold its deleted rows, and only its log tells which."""


@dataclass(frozen=True)
class FolderPart:
    """A file under the first file's spelling of the names, with the columns that its folders' names give."""

    part: Part
    own_names: list[str]
    partition: Mapping[str, str]

    @property
    def names(self) -> list[str]:
        return [*self.own_names, *self.partition]

    @property
    def size(self) -> int:
        return self.part.size

    def specimen(self) -> Cells:
        spelled = dict(zip(self.part.names, self.own_names, strict=True))
        columns = {spelled[name]: values for name, values in typed_cells(self.part).items()}
        return Cells(columns | dict.fromkeys(self.partition, pa.array([], pa.string())), np.arange(0), "")

    def batches(self) -> Iterator[Cells]:
        for cells in self.part.batches():
            columns = dict(zip(self.own_names, cells.columns.values(), strict=True))
            columns |= {name: pa.repeat(value, len(cells.lines)) for name, value in self.partition.items()}
            yield replace(cells, columns=columns)


def open_folder(folder: Path, options: ReadOptions) -> list[Part]:
    """Open the files in order of name. An empty file adds no rows."""
    folder = folder.resolve()
    # One partition of a table can be given by itself, and keeps the columns that its path names.
    above = list(takewhile(lambda path: "=" in path.name[1:], [folder, *folder.parents]))
    _refuse_logged_table(above[-1].parent if above else folder)
    opened = []
    for file, partition in _files(folder, dict(map(_key_and_value, reversed(above)))):
        # Where a folder's name holds the label, no header names it, but a cell might.
        by_label = name_positions([options.label or ""], list(partition)) != [-1]
        try:
            opened.append((file.name, open_file(file, replace(options, titled=not by_label)), partition))
        except EmptyFileError:
            continue
    if not opened:
        raise InputError(f"The folder {folder} holds no table.")
    sparse = [part for _, part, _ in opened if isinstance(part, SvmlightPart)]
    if len(sparse) == len(opened):
        first, width = min(part.first for part in sparse), max(part.width for part in sparse)
        opened = [
            (name, replace(part, first=first, width=width), partition)
            for part, (name, _, partition) in zip(sparse, opened, strict=True)
        ]
    parts: list[Part] = []
    for name, part, partition in opened:
        places = name_positions(list(partition), part.names)
        added = {key: partition[key] for key, place in zip(partition, places, strict=True) if place < 0}
        whole = FolderPart(part, list(part.names), added)
        if parts:
            whole = _renamed(
                whole, list(parts[0].names), f"{name} does not have the same columns as {opened[0][0]}"
            )
        parts.append(part if whole.names == list(part.names) else whole)
    return parts


def _renamed(part: FolderPart, names: list[str], fault: str) -> FolderPart:
    places = name_positions(part.names, names)
    if -1 in places or len(places) != len(names):
        # No name is quoted, since the first line of a file with no header is someone's row.
        detail = (
            f"its column {places.index(-1) + 1:,} has another name"
            if -1 in places
            else f"it has {counted(len(places), 'column')}, not {len(names):,}"
        )
        raise InputError(
            f"{fault}: {detail}. A folder must hold parts of one table. If they have no header, pass --columns."
        )
    spelled, own = [names[place] for place in places], len(part.own_names)
    return FolderPart(
        part.part, spelled[:own], dict(zip(spelled[own:], part.partition.values(), strict=True))
    )


def _refuse_logged_table(folder: Path) -> None:
    for format, log in _LOGGED_TABLES.items():
        if any(folder.glob(log)):
            raise InputError(
                f"{folder.name} is a table of {format}, which veilfit does not read: its files may still hold "
                "deleted rows. Export the current rows as CSV or Parquet."
            )


def _key_and_value(folder: Path) -> tuple[str, str]:
    key, _, value = folder.name.partition("=")
    return unquote(key), "" if value == _HIVE_NULL else unquote(value)


def _files(folder: Path, partition: dict[str, str]) -> Iterator[tuple[Path, dict[str, str]]]:
    _refuse_logged_table(folder)
    for entry in sorted(folder.iterdir()):
        is_partition = "=" in entry.name[1:] and entry.is_dir()
        # Writers leave markers such as _SUCCESS and .crc files beside the parts, and Excel leaves ~$ locks.
        if entry.name.startswith((".", "~$")) or (entry.name.startswith("_") and not is_partition):
            continue
        if not entry.is_dir():
            if entry.suffix.lower() != ".sas7bcat":
                yield entry, partition
            continue
        key, value = _key_and_value(entry)
        if not is_partition or key in partition:
            raise InputError(
                "A folder must hold only the parts of one table, or folders named column=value as Hive writes "
                f"them, but {folder.name.partition('=')[0]} holds another folder."
            )
        yield from _files(entry, {**partition, key: value})
