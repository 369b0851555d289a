"""A release, in memory and as a folder."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa

from veilfit import progress
from veilfit.errors import InputError, listing
from veilfit.releases.key import Key, for_label, write_key
from veilfit.releases.manifest import Manifest, read_manifest
from veilfit.releases.sheet import sheet
from veilfit.storage.atomic import PathName
from veilfit.storage.outputs import Output, check, writing
from veilfit.storage.recognition import COUNTS, MANIFEST, SHEET, checksums
from veilfit.storage.state import Stored
from veilfit.tables.cells import Part
from veilfit.tables.dataset import Dataset
from veilfit.tables.formats.parquet import ParquetPart
from veilfit.tables.formats.writing import FORMATS, check_format, to_arrow, write_table
from veilfit.tables.formats.written import WrittenCsv
from veilfit.tables.label import public_label
from veilfit.tables.reading import for_training, infer
from veilfit.tables.schema import Declared, Schema
from veilfit.tables.schema_file import SchemaLike, read_schema
from veilfit.tables.source import Source, open_written
from veilfit.tables.spelling import name_positions
from veilfit.tables.verbatim import for_typed_format, with_zones


@dataclass(frozen=True, eq=False, repr=False)
class Release:
    """What an owner hands over. `veilfit.protect` makes one, and `veilfit.load` opens one.

    Attributes
    ----------
    table : pandas.DataFrame
        The released rows. They are loaded into memory on first use.
    groups : pandas.DataFrame or None
        For the `groups` method, each group's count of each class, indexed by group id.
    key : Key or None
        Stays with the owner. A release that was opened from a folder has none.
    method, guarantee, statement : str
        The method's name; the kind of guarantee, or "none"; and what that means, in plain words.
    notes : tuple of str
        For the owner alone, and never saved.
    """

    manifest: Manifest
    rows: Part
    groups: pd.DataFrame | None = None
    key: Key | None = None
    notes: tuple[str, ...] = ()
    inputs: tuple[Path, ...] = ()
    """The files that it was made from, which it may not replace. They are not saved."""
    typed: Dataset | None = None
    """The rows that have the label, once an analyst has chosen one."""

    def __repr__(self) -> str:
        return (
            f"<veilfit {self.method} release of {self.manifest.n_rows:,} rows; guarantee: {self.guarantee}>"
        )

    @property
    def method(self) -> str:
        return self.manifest.method

    @property
    def guarantee(self) -> str:
        return self.manifest.guarantee.kind

    @property
    def statement(self) -> str:
        return self.manifest.statement

    @cached_property
    def table(self) -> pd.DataFrame:
        rows, label = (
            with_zones(release_dataset(self).collect(), self.manifest.schema),
            self.manifest.stated_label,
        )
        return rows if label is None else label.restored(rows)

    def save(
        self, path: PathName, *, key: PathName | None = None, format: str = "csv", force: bool = False
    ) -> None:
        """Write the release to a folder, and its key beside it.

        Parameters
        ----------
        path : path
            The folder to hand over.
        key : path, optional
            The key's file; by default `path` with ".key" added. It may not be inside the folder.
        format : {"csv", "parquet"}
        force : bool
            Whether to replace an earlier release and key. Nothing else is ever replaced.
        """
        folder, key_file = _outputs(path, key, format, force, self.inputs)
        with writing(*([key_file] if self.key else []), folder) as drafts:
            if self.key:
                write_key(self.key, drafts[0])
            draft = drafts[-1]
            draft.mkdir()
            with progress.task("Writing the release", self.manifest.n_rows) as advance:
                batches: Iterator[pa.Table] = (pa.table(dict(cells.columns)) for cells in self.rows.batches())
                if format != "csv" and (copied := [c.name for c in self.manifest.schema if c.verbatim]):
                    batches = for_typed_format(release_dataset(self), copied)
                write_table(draft / f"data.{format}", batches, format, advance)
            if self.groups is not None:
                write_table(draft / COUNTS, [to_arrow(self.groups.reset_index(allow_duplicates=True))], "csv")
            (draft / SHEET).write_text(sheet(self.manifest, format), encoding="utf-8")
            (draft / MANIFEST).write_text(self.manifest.to_json(checksums(draft)), encoding="utf-8")


def _outputs(
    path: PathName, key: PathName | None, format: str, force: bool, inputs: Collection[Path]
) -> tuple[Output, Output]:
    check_format(format)
    folder = Output(path, "release", force, inputs)
    if folder.target == Path.cwd().resolve() or not folder.target.name:
        raise InputError("A release needs a folder of its own, not the current one.")
    named = Path(path) if Path(path).name not in ("", "..") else folder.target
    key_file = Output(named.with_name(named.name + ".key") if key is None else key, "key", force, inputs)
    if key_file.target.is_relative_to(folder.target) or folder.target.is_relative_to(key_file.target):
        raise InputError(
            "The key must not be inside the release, which is handed over. Choose another --key."
        )
    return folder, key_file


def check_destination(
    path: PathName, key: PathName | None, format: str, force: bool, inputs: Collection[Path] = ()
) -> tuple[Path, Path]:
    """Return where a release and its key go, or refuse."""
    folder, key_file = _outputs(path, key, format, force, inputs)
    check(folder, key_file)
    return Path(folder.path), Path(key_file.path)


def labelled(release: Release, label: object, schema: SchemaLike | None = None) -> Release:
    """Return a release that was made with no label as if one of its columns were that. Any other stays as it is.

    Of a `schema`, only the label's entry is read, for its cuts or its classes.
    """
    manifest = release.manifest
    if manifest.stated_label is not None or label is None:
        return release
    if not isinstance(label, str | int):
        raise InputError("The label of a release is the name of one of its columns.")
    name, source = manifest.schema.find(str(label), "--label").name, _source(release)
    if name in manifest.details.get("quasi_identifiers", ()):
        raise InputError(
            f'"{name}" is generalised in this release, so its values are not known. Predict another column, or ask '
            "the owner for a release that leaves this one out of --quasi."
        )
    _require_rows(Stored({}, "The release"), infer(source).n_rows, manifest)
    entries = read_schema(schema)
    (place,) = name_positions([name], list(entries))
    given = {} if place < 0 else {name: list(entries.values())[place]}
    dataset = for_training(replace(source, declared=source.declared | given), name)
    chosen = public_label(manifest.for_new_rows(Schema((dataset.target,)))[name])
    manifest = replace(
        manifest, schema=manifest.schema.without(name), stated_label=chosen, n_rows=dataset.n_rows
    )
    return replace(
        release, manifest=manifest, key=release.key and for_label(release.key, chosen), typed=dataset
    )


def _source(release: Release) -> Source:
    manifest = release.manifest
    declared = {
        column.name: Declared(
            column.kind,
            column.categories,
            decimal=column.decimal if column.verbatim and column.decimal else ".",
            day_first=column.day_first,
            as_spelled=True,
            ordered=column.ordered,
        )
        for column in manifest.schema
    }
    if manifest.group_column is not None:
        declared[manifest.group_column] = Declared("category", as_spelled=True)
    elif manifest.stated_label is not None:
        declared[manifest.label.name] = Declared("category", manifest.label.categories)
    names = list(release.rows.names)
    Stored({}, "The release").require(
        set(names) == set(declared),
        f"its data and {MANIFEST} differ in {listing(set(names) ^ set(declared))}",
    )
    rows = release.rows
    if isinstance(rows, WrittenCsv):
        plain = (column.name for column in manifest.schema if column.kind == "number" and not column.verbatim)
        rows = replace(rows, numbers=frozenset(plain))
    return Source("The release", (rows,), names, declared)


def release_dataset(release: Release) -> Dataset:
    """Type a release's rows as its manifest says. A group column comes last among the attributes."""
    if release.typed is not None:
        return release.typed
    manifest, source, file = release.manifest, _source(release), Stored({}, "The release")
    dataset = infer(source)
    _require_rows(file, dataset.n_rows, manifest)
    if manifest.group_column is not None or manifest.stated_label is None:
        return replace(dataset, schema=Schema(tuple(dataset.schema[name] for name in source.declared)))
    file.require(
        not dataset.schema[manifest.label.name].has_missing, "a row lacks one of the label's classes"
    )
    return replace(dataset, schema=dataset.schema.without(manifest.label.name), label=manifest.label)


def _require_rows(file: Stored, found: int, manifest: Manifest) -> None:
    file.require(found == manifest.n_rows, f"it has {found:,} rows instead of {manifest.n_rows:,}")


def read_release(folder: Path) -> Release:
    """Open a release's folder. Its rows are checked when they are first read."""
    manifest, file = read_manifest(folder), Stored({}, f"The release {folder}")
    found = [path for format in FORMATS if (path := folder / f"data.{format}").is_file()]
    file.require(len(found) == 1, "it must hold either data.csv or data.parquet")
    (rows,) = open_written(found[0]).parts
    if isinstance(rows, ParquetPart):
        # A few bytes of Parquet can stand for billions of rows, so do not wait to count them.
        _require_rows(file, rows.n_rows, manifest)
    if manifest.group_column is None:
        return Release(manifest, rows)
    classes = manifest.label.categories or ()
    file.require((folder / COUNTS).is_file(), f"it has no {COUNTS}")
    source = open_written(folder / COUNTS)
    file.require(source.names[1:] == list(classes), f"{COUNTS} does not have one column for each class")
    declared = {source.names[0]: Declared("category", as_spelled=True)} | dict.fromkeys(
        classes, Declared("integer")
    )
    counts = infer(replace(source, declared=declared)).collect().set_index(source.names[0])
    counts.index = counts.index.astype(object)
    return Release(manifest, rows, counts.set_axis(manifest.label.classes(), axis=1))
