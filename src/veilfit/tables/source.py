"""Opening a table, whatever holds it, as parts that can be read in batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from veilfit.errors import InputError, listing, warn
from veilfit.tables.cells import Cells, Part, typed_cells
from veilfit.tables.formats.arrays import ROW_NUMBERS, stored_indexes
from veilfit.tables.formats.delimited import DelimitedPart
from veilfit.tables.formats.files import open_file
from veilfit.tables.formats.folder import FolderPart, open_folder
from veilfit.tables.formats.grid import INDEX_NAME
from veilfit.tables.formats.memory import LABEL_NAME, has_names, load_table
from veilfit.tables.formats.options import ReadOptions
from veilfit.tables.formats.parquet import ParquetPart
from veilfit.tables.formats.stats import StatsPart
from veilfit.tables.formats.svmlight import SvmlightPart, index_of
from veilfit.tables.formats.workbook import SheetPart
from veilfit.tables.formats.written import WrittenCsv
from veilfit.tables.schema import Column, Declared, Kind
from veilfit.tables.schema_file import SchemaLike, read_schema
from veilfit.tables.spelling import as_words, find_name, fold
from veilfit.tables.spool import Spool
from veilfit.tables.threads import map_in_threads
from veilfit.tables.types.conversion import stored_kind

T = TypeVar("T")
Runner = Callable[[Callable[[Cells], Any], Sequence[Part]], Iterator[Any]]
"""Applies a function to every batch of some parts, and yields the results in order."""


def run_here(function: Callable[[Cells], T], parts: Sequence[Part]) -> Iterator[T]:
    """The `Runner` that works in this process."""
    return (function(cells) for part in parts for cells in part.batches())


def _run_in_threads(function: Callable[[Cells], T], parts: Sequence[Part]) -> Iterator[T]:
    return map_in_threads(function, (cells for part in parts for cells in part.batches()))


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
    indexes: tuple[str, ...] = ()
    """The columns that were saved as an index. They number or name the rows, and are no attributes."""
    open_width: bool = False
    """Whether this is an svmlight file under a guarantee. `names` then has only those that an option names."""
    dropped: frozenset[str] = frozenset()
    kept: frozenset[str] = frozenset()
    """The columns of --keep, which only look like identifiers or like a copy of the label."""
    screened: bool = False
    """Whether the table has passed the gate for identifiers."""

    def threaded(self) -> "Source":
        """Return the table with a few batches worked on at once, for functions that are safe in threads."""
        return replace(self, runner=_run_in_threads) if self.runner is run_here else self

    def spooled(self, *, roomy: bool = False) -> "Source":
        """Do as `threaded`, and parse a text file only on the first pass."""
        if self.runner is run_here and all(isinstance(_file_of(part), DelimitedPart) for part in self.parts):
            return replace(
                self, runner=Spool([*self.names, *([self.person] if self.person else [])], roomy=roomy)
            )
        return self.threaded()

    def with_blank_rows(self) -> "Source":
        """Return the table with its blank rows, so that an output can line up with it row by row."""
        return self._changed(DelimitedPart | SheetPart, lambda part: part.with_blank_rows())

    def typed_as(self, known: Mapping[str, Column | Declared]) -> "Source":
        """Return the table with codes or value labels, as these columns need, where a file holds both."""
        return self._changed(StatsPart, lambda part: part.typed_as(known))

    def stored_kinds(self) -> dict[str, Kind | None]:
        """Return the type that the parts' formats store for each column, or None for text. No row has a say."""
        kinds: dict[str, set[Kind | None]] = {name: set() for name in self.names}
        for part in self.parts:
            for name, values in typed_cells(part).items():
                kinds.get(name, set()).add(stored_kind(values))
        return {name: _common_kind(found) for name, found in kinds.items()}

    def index_ranges(self) -> NDArray[np.int64]:
        """Return the least index of each row of an svmlight file, and the greatest."""
        files = [file for file in map(_file_of, self.parts) if isinstance(file, SvmlightPart)]
        return np.hstack(
            [np.empty((2, 0), np.int64), *(own for file in files for own in file.index_ranges())]
        )

    def with_index_range(self, first: int, last: int) -> "Source":
        """Return an svmlight file with only the columns from one index to another, and its person's."""
        names = [
            name
            for i in range(first, last + 1)
            if (name := f"x{i}") not in self.dropped and name != self.person
        ]
        names += [name for name in self.names if index_of(name) is None]
        return replace(self, names=names, open_width=False)._reading(names)

    def _reading(self, names: Sequence[str]) -> "Source":
        """Have the parts of an svmlight file read these columns, and the person's."""
        indexes = [
            1,
            *(index for name in (*names, self.person or "") if (index := index_of(name)) is not None),
        ]

        def changed(part: Part) -> Part:
            if isinstance(part, FolderPart):
                return replace(part, part=(file := changed(part.part)), own_names=list(file.names))
            assert isinstance(part, SvmlightPart)
            return replace(part, first=min(indexes), width=max(indexes) + 1)

        return replace(self, parts=tuple(map(changed, self.parts)))

    def _changed(self, kind: Any, change: Callable[[Any], Part]) -> "Source":
        def changed(part: Part) -> Part:
            if isinstance(part, FolderPart):
                return replace(part, part=changed(part.part))
            return change(part) if isinstance(part, kind) else part

        return replace(self, parts=tuple(map(changed, self.parts)))

    def without_indexes(self, *keep: str | None) -> "Source":
        """Leave out the stored indexes, with a warning, except those in `keep` or in the schema."""
        unwanted = [
            name for name in self.indexes if name in self.names and name not in (*keep, *self.declared)
        ]
        if INDEX_NAME in unwanted:
            warn("The first column has no name, so it is taken for row numbers and left out.")
        if named := [name for name in unwanted if name != INDEX_NAME]:
            warn(
                f"Left out {listing(named)}, saved as the table's index. To keep it, declare it in --schema."
            )
        return replace(self, names=[name for name in self.names if name not in unwanted])

    @property
    def separator(self) -> str | None:
        first = _file_of(self.parts[0])
        return first.dialect.separator if isinstance(first, DelimitedPart) else None

    @property
    def omits_zeros(self) -> bool:
        """Whether a column that the table does not mention is all zeros."""
        return all(isinstance(_file_of(part), SvmlightPart) for part in self.parts)


def _common_kind(kinds: set[Kind | None]) -> Kind | None:
    if len(kinds) == 1:
        return next(iter(kinds))
    return "category" if "category" in kinds else "number" if kinds <= {"number", "boolean"} else None


def _file_of(part: Part) -> Part:
    return part.part if isinstance(part, FolderPart) else part


def open_source(
    table: Any,
    *,
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    schema: SchemaLike | None = None,
    sheet: str | None = None,
    hidden: str | None = None,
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
    declared, strict = read_schema(schema), strict or public_attributes
    if isinstance(table, str | PathLike):
        if labels is not None:
            raise InputError("For a table in a file, the label must be the name of a column.")
        header = [name.strip() for name in columns.split(",")] if isinstance(columns, str) else columns
        header = None if header is None else list(map(str, header))
        options = ReadOptions(header, sheet, encoding, hidden, strict, label, public_attributes)
        path, named = Path(table), True
        origin = path.name or str(path)
        parts = open_folder(path, options) if path.is_dir() else [open_file(path, options)]
    else:
        origin, parts, named = "The table", [load_table(table, labels, strict=strict)], has_names(table)
    names, first = list(parts[0].names), _file_of(parts[0])
    unwanted = [drop] if isinstance(drop, str | Integral) else list(drop)
    if open_width := isinstance(first, SvmlightPart) and first.any_index:
        given = {fold(str(name)) for name in (*unwanted, *declared, person)}
        names = [*sorted(name for name in given if index_of(name) is not None), *names[1:]]
    dropped = frozenset(find_name(name, names, "--drop") for name in unwanted)
    declared = _by_column(declared, names)
    person = None if person is None else find_name(person, names, "--person")
    kept = [name for name in names if name not in dropped and name != person]
    paths = tuple(Path(given).absolute() for given in (table, schema) if isinstance(given, str | PathLike))
    saved = stored_indexes(table.schema) if isinstance(table, pa.Table) else getattr(first, "indexes", ())
    indexes = tuple(
        n for n in kept if n in saved or n.partition(".")[0] == INDEX_NAME or ROW_NUMBERS.fullmatch(n)
    )
    source = Source(origin, tuple(parts), kept, declared, named, person=person, paths=paths, indexes=indexes)
    return (
        replace(source, open_width=True, dropped=dropped)._reading([])
        if open_width
        else source.typed_as(declared)
    )


def _by_column(declared: Mapping[str, Declared], names: Sequence[str]) -> dict[str, Declared]:
    """Spell the schema's names as the table does."""
    sections: dict[str, str] = {}
    exact, loose = set(names), set(map(as_words, names))
    present = [name for name, known in declared.items() if not known.optional or as_words(name) in loose]
    if declared and not present:
        raise InputError(
            f"The table has none of the schema's columns, such as {listing(declared, 3)}. Give it the names that "
            "the codebook has."
        )
    for section in present:
        name = section if section in exact else find_name(section, names, "--schema")
        if sections.setdefault(name, section) != section:
            raise InputError(
                f'The schema declares column "{name}" twice, as "{sections[name]}" and "{section}". Join the two.'
            )
    return {name: declared[section] for name, section in sections.items()}


def open_written(path: Path) -> Source:
    """Open a .csv or .parquet file that `write_table` wrote, as one part with exactly its names and cells."""
    path = path.absolute()
    part = ParquetPart.open(path) if path.suffix == ".parquet" else WrittenCsv.open(path)
    return Source(path.name, (part,), list(part.names), paths=(path,))


def open_labelled(table: Any, label: Any, **reading: Any) -> tuple[Source, str | None]:
    """Open a table whose label is the name of a column, or an array beside it."""
    if label is None or isinstance(label, str | Integral):
        name = None if label is None else str(label)
        return open_source(table, label=name, **reading), name
    return open_source(table, labels=label, **reading), LABEL_NAME
