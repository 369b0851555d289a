"""Opening a table, whatever holds it, as parts that can be read in batches."""

import codecs
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from veilfit.errors import InputError, listing, warn
from veilfit.tables.cells import Cells, Part
from veilfit.tables.formats.delimited import DelimitedPart
from veilfit.tables.formats.grid import INDEX_NAME
from veilfit.tables.formats.memory import LABEL_NAME, has_names, load_table
from veilfit.tables.formats.options import ReadOptions
from veilfit.tables.formats.parquet import ParquetPart
from veilfit.tables.formats.svmlight import SvmlightPart, is_svmlight
from veilfit.tables.formats.text import TextFile
from veilfit.tables.formats.workbook import read_workbook
from veilfit.tables.formats.written import WrittenCsv
from veilfit.tables.schema import Declared
from veilfit.tables.schema_file import SchemaLike, read_schema
from veilfit.tables.spelling import find_name, name_positions

T = TypeVar("T")
Runner = Callable[[Callable[[Cells], Any], Sequence[Part]], Iterator[Any]]
"""Applies a function to every batch of some parts, and yields the results in order."""


def run_here(function: Callable[[Cells], T], parts: Sequence[Part]) -> Iterator[T]:
    """The `Runner` that works in this process."""
    return (function(cells) for part in parts for cells in part.batches())


@dataclass(frozen=True)
class Source:
    """A table that is open, but whose cells are not yet typed."""

    origin: str
    parts: tuple[Part, ...]
    names: list[str]
    """The columns, less those that the user dropped."""
    declared: dict[str, Declared] = field(default_factory=dict)
    named: bool = True
    """False for an array, whose columns are matched by position."""
    runner: Runner = run_here
    person: str | None = None
    """The column that tells whose row each is. The parts hold it, but `names` does not, so it is never released."""
    paths: tuple[Path, ...] = ()
    """The files and folders that were opened, with the schema file. No output may replace one."""

    def with_blank_rows(self) -> "Source":
        """Return the table with its blank rows, so that an output can line up with it row by row."""
        return replace(self, parts=tuple(map(_with_blank_rows, self.parts)))

    def without_indexes(self, *keep: str | None) -> "Source":
        """Leave out the stored indexes, with a warning, except those in `keep` or in the schema."""
        if INDEX_NAME not in self.names or INDEX_NAME in (*keep, *self.declared):
            return self
        warn("The first column has no name, so it is taken for row numbers and left out.")
        return replace(self, names=[name for name in self.names if name != INDEX_NAME])

    @property
    def separator(self) -> str | None:
        first = self.parts[0]
        return first.dialect.separator if isinstance(first, DelimitedPart) else None

    @property
    def has_types(self) -> bool:
        """Whether the file format fixes each column's type, whatever the cells hold."""
        return all(isinstance(part, ParquetPart) for part in self.parts)

    @property
    def omits_zeros(self) -> bool:
        """Whether a column that the table does not mention is all zeros."""
        return all(isinstance(part, SvmlightPart) for part in self.parts)


def _with_blank_rows(part: Part) -> Part:
    if isinstance(part, _Renamed):
        return replace(part, part=_with_blank_rows(part.part))
    return part.with_blank_rows() if isinstance(part, DelimitedPart) else part


def open_source(
    table: Any,
    *,
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    schema: SchemaLike | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    labels: Any = None,
    person: str | None = None,
    strict: bool = False,
    public_attributes: bool = False,
    label: str | None = None,
) -> Source:
    """Open a file, a folder of parts, or a table in memory. `veilfit.read_table` describes most options.

    `strict` is for reading under a guarantee. Whether a line is a row, and how it splits into cells, then
    depend only on that line, the header and the options, and a file that cannot be read so is refused. `label`
    tells the header from a title. `public_attributes` is `strict` for label privacy: the label's cell has no
    say in whether its line is a row.
    """
    declared = read_schema(schema)
    if isinstance(table, str | PathLike):
        if labels is not None:
            raise InputError("For a table in a file, the label must be the name of a column.")
        header = [name.strip() for name in columns.split(",")] if isinstance(columns, str) else columns
        path, named = Path(table), True
        options = ReadOptions(header, sheet, encoding, strict or public_attributes, label, public_attributes)
        origin, parts = path.name or str(path), _open_parts(path, options)
    else:
        origin, parts, named = "The table", [load_table(table, labels)], has_names(table)
    names = list(max(parts, key=lambda part: len(part.names)).names)
    if strict and not public_attributes and isinstance(parts[0], SvmlightPart):
        names = _declared_indexes(declared, origin)
    dropped = {
        find_name(name, names, "--drop") for name in ([drop] if isinstance(drop, str | Integral) else drop)
    }
    declared = {find_name(name, names, "--schema"): known for name, known in declared.items()}
    person = None if person is None else find_name(person, names, "--person")
    kept = [name for name in names if name not in dropped and name != person]
    paths = tuple(Path(given).absolute() for given in (table, schema) if isinstance(given, str | PathLike))
    return Source(origin, tuple(parts), kept, declared, named, person=person, paths=paths)


def _declared_indexes(declared: dict[str, Declared], origin: str) -> list[str]:
    names = [name for name in declared if re.fullmatch(r"x(0|[1-9]\d*)", name)]
    if not names:
        raise InputError(
            f"{origin} has no header, so its list of columns would give away which indexes its rows use. "
            "Under a guarantee, declare the columns x1, x2 and so on in --schema."
        )
    return [*names, LABEL_NAME]


def open_written(path: Path) -> Source:
    """Open a .csv or .parquet file that `write_table` wrote, as one part with exactly its names and cells."""
    path = path.absolute()
    part = ParquetPart.open(path) if path.suffix == ".parquet" else WrittenCsv.open(path)
    return Source(path.name, (part,), list(part.names), paths=(path,))


def _open_parts(path: Path, options: ReadOptions) -> list[Part]:
    try:
        io.TextIOWrapper(io.BytesIO(), codecs.lookup(options.encoding or "utf-8").name)
    except LookupError:
        raise InputError(
            f'"{options.encoding}" is not a text encoding. Try utf-8, cp1252, gb18030 or utf-16.'
        ) from None
    if not path.is_dir():
        return [_open_part(path, options)]
    # Writers of partitioned tables leave markers such as _SUCCESS and .crc files beside the parts.
    files = sorted(entry for entry in path.iterdir() if not entry.name.startswith((".", "_")))
    if not files or any(entry.is_dir() for entry in files):
        raise InputError(f"The folder {path} must hold CSV or Parquet parts, and no other folder.")
    parts = [_open_part(file, options) for file in files]
    first = parts[0]
    for index, (file, part) in enumerate(zip(files, parts, strict=True)):
        if isinstance(part, SvmlightPart) and isinstance(first, SvmlightPart):
            continue
        places = name_positions(part.names, first.names)
        if -1 in places or len(places) != len(first.names):
            raise InputError(
                f"{file.name} does not have the same columns as {files[0].name}: they differ in "
                f"{listing(sorted(set(part.names) ^ set(first.names)))}. A folder must hold parts of one table."
            )
        if set(part.names) != set(first.names):
            parts[index] = _Renamed(part, [first.names[place] for place in places])
    return parts


@dataclass(frozen=True)
class _Renamed:
    """A part whose header spells the columns another way than the first part's."""

    part: Part
    names: list[str]

    @property
    def size(self) -> int:
        return self.part.size

    def batches(self) -> Iterator[Cells]:
        for cells in self.part.batches():
            yield Cells(dict(zip(self.names, cells.columns.values(), strict=True)), cells.lines, cells.place)


def _open_part(path: Path, options: ReadOptions) -> Part:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. A table is read more than once, so save it first.")
    try:
        with path.open("rb") as stream:
            magic = stream.read(4)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if magic == b"PK\x03\x04":
        return read_workbook(path, options)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path.name} is an old or password-protected workbook. Save it as .xlsx or CSV.")
    if magic == b"PAR1":
        return ParquetPart.open(path.absolute())
    file = TextFile(path.absolute(), options.encoding or "utf-8", gzipped=magic.startswith(b"\x1f\x8b"))
    with file.open() as lines:
        head = lines.block(500_000)
    if not options.columns and is_svmlight(path.name, head):
        return SvmlightPart.open(file)
    return DelimitedPart.open(file, head, options)


def open_labelled(table: Any, label: Any, **reading: Any) -> tuple[Source, str | None]:
    """Open a table whose label is the name of a column, or an array beside it."""
    if label is None or isinstance(label, str | Integral):
        name = None if label is None else str(label)
        return open_source(table, label=name, **reading), name
    return open_source(table, labels=label, **reading), LABEL_NAME
