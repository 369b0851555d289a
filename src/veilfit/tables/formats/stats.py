"""Stata, SPSS and SAS files, with their value labels and missing codes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from veilfit.errors import InputError, listing, warn
from veilfit.tables import limits
from veilfit.tables.cells import Cells
from veilfit.tables.formats.memory import LoadedPart, load_table
from veilfit.tables.formats.options import ReadOptions
from veilfit.tables.schema import Column, Declared
from veilfit.tables.spelling import category_positions, name_positions, spell

_READERS = {
    "Stata": "read_dta",
    "SPSS": "read_sav",
    "SPSS portable": "read_por",
    "SAS": "read_sas7bdat",
    "SAS transport": "read_xport",
}
_NUMBER_FORMAT = re.compile(r"%-?[\d.,]+[efg]c?|(BEST|COMMA|DOLLAR|DOT|E|F|N|NULL|PCT|PERCENT|Z)?[\d.]*")
"""Display formats that surely are not those of a date or a time."""


@dataclass(frozen=True)
class StatsPart:
    """A table of codes, some columns of which are given as their value labels."""

    origin: str
    codes: LoadedPart
    value_labels: Mapping[str, Mapping[str, str]]
    """For each column that has any, the label of each code as `spell` writes it."""
    labelled: frozenset[str]
    """The columns that are given as labels. A code with no label stands for itself."""
    as_categories: bool

    @property
    def names(self) -> list[str]:
        return list(self.codes.names)

    @property
    def size(self) -> int:
        return self.codes.size

    def typed_as(self, known: Mapping[str, Column | Declared]) -> "StatsPart":
        """Give codes or labels as a schema asks, so that new rows are read as those of training were."""
        labelled, names = set(self.labelled), list(self.value_labels)
        for column, place in zip(known.values(), name_positions(list(known), names), strict=True):
            if place < 0 or (column.kind is None and column.categories is None):
                continue
            name = names[place]
            if column.categories is None:
                wanted = column.kind == "category"
            else:
                wanted = (
                    max(category_positions(list(self.value_labels[name].values()), column.categories)) >= 0
                )
            labelled = labelled | {name} if wanted else labelled - {name}
        return replace(self, labelled=frozenset(labelled))

    def batches(self) -> Iterator[Cells]:
        for cells in self.codes.batches():
            labels = {name: self._labels(name, cells.columns[name]) for name in self.labelled}
            yield Cells({**cells.columns, **labels}, cells.lines, f"{self.origin} row")

    def _labels(self, name: str, codes: pa.Array) -> pa.Array:
        encoded, labels = pc.dictionary_encode(codes), self.value_labels[name]
        texts = [labels.get(code, code) for code in map(spell, encoded.dictionary.to_pylist())]
        values = pa.array(texts, pa.string()).take(encoded.indices)
        return values.dictionary_encode() if self.as_categories else values


def read_stats(path: Path, format: str, options: ReadOptions) -> StatsPart:
    """Read a file whole. The codes that it declares missing become missing values."""
    frame, by_column = _read(path, format, options)
    value_labels = {
        name: {spell(code): label for code, label in labels.items() if label.strip()}
        for name, labels in by_column.items()
        if name in frame and any(map(str.strip, labels.values()))
    }
    labelled = set(value_labels)
    # Under a guarantee no row may decide this for the others, so each cell is given as its label if it has one.
    if not options.strict:
        used = {name: set(map(spell, frame[name].dropna().unique().tolist())) - {""} for name in value_labels}
        labelled = {name for name, codes in used.items() if codes and codes <= value_labels[name].keys()}
        if partly := [n for n, codes in used.items() if n not in labelled and codes & value_labels[n].keys()]:
            warn(
                f"In {path.name}, only some values of {listing(partly)} have a label, so the values are read as "
                "they are stored. If a labelled value stands for no answer, list it under missing in --schema."
            )
    return StatsPart(
        path.name,
        load_table(frame, strict=options.strict),
        value_labels,
        frozenset(labelled),
        not options.strict,
    )


def _read(path: Path, format: str, options: ReadOptions) -> tuple[Any, dict[str, dict[Any, str]]]:
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f"{path.name} is a file of {format}. Save the table as CSV or Parquet, or add the reader: in "
            'veilfit\'s folder, run: pip install ".[stats]"'
        ) from None
    read, encoding = getattr(pyreadstat, _READERS[format]), options.encoding
    stated = {"encoding": encoding} if encoding and format != "SPSS portable" else {}
    try:
        _, about = read(str(path), metadataonly=True, **stated)
        cells, remedy = (about.number_rows or 0) * about.number_columns, "Save it as CSV or Parquet."
        limits.check(cells, limits.STATS_CELLS, path.name, "cells", remedy)
        frame, about = read(str(path), **stated)
        label_sets = about.value_labels
        # SAS keeps value labels in a catalog beside the table.
        catalogs = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
        if format.startswith("SAS") and (catalog := next(filter(Path.is_file, catalogs), None)):
            label_sets = pyreadstat.read_sas7bcat(str(catalog), **stated)[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError):
        raise InputError(
            f"{path.name} is a file of {format} that cannot be read. If it is not damaged or cut off, name its "
            "encoding with --encoding, or save it as CSV or Parquet."
        ) from None
    for name, stored in about.readstat_variable_types.items():
        if stored == "float" and frame[name].dtype.kind == "f":
            # Stata's usual type has seven digits, so 0.35 must not become 0.3499999940395355.
            single = pa.array(frame[name].to_numpy("float32"))
            frame[name] = single.cast(pa.string()).cast(pa.float64()).to_numpy()
        if options.strict and stored != "string":
            # A column of dates comes as numbers if it is empty, so one person's date would show in its type.
            is_number = _NUMBER_FORMAT.fullmatch(about.original_variable_types.get(name) or "")
            frame[name] = frame[name].astype(float if is_number else object)
    return frame, {
        name: label_sets[key] for name, key in about.variable_to_label.items() if key in label_sets
    }
