"""Stata, SPSS and SAS files, with their value labels and missing codes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilfit.errors import InputError, counted, listing, warn
from veilfit.tables import limits
from veilfit.tables.cells import Cells
from veilfit.tables.formats.memory import LoadedPart, load_table
from veilfit.tables.formats.options import ReadOptions
from veilfit.tables.formats.stats_dates import Clock, clock_of
from veilfit.tables.schema import Column, Declared
from veilfit.tables.spelling import category_positions, is_no_answer, name_positions, spell

READERS = {
    "Stata": "read_dta",
    "SPSS": "read_sav",
    "SPSS portable": "read_por",
    "SAS": "read_sas7bdat",
    "SAS transport": "read_xport",
}


@dataclass(frozen=True)
class StatsPart:
    """A table of codes, some columns of which are given as their value labels or as dates."""

    origin: str
    codes: LoadedPart
    value_labels: Mapping[str, Mapping[str, str]]
    """For each column that has any, the label of each code as `spell` writes it."""
    labelled: frozenset[str]
    """The columns that are given as labels. A code with no label stands for itself."""
    as_categories: bool
    clocks: Mapping[str, Clock]
    """The columns whose numbers are given as dates or times."""
    coded: frozenset[str] = frozenset()
    """The columns whose codes a schema lists as categories. In any other, a code for no answer is missing."""

    @property
    def names(self) -> list[str]:
        return list(self.codes.names)

    @property
    def size(self) -> int:
        return self.codes.size

    def typed_as(self, known: Mapping[str, Column | Declared]) -> "StatsPart":
        """Give codes or labels as a schema asks, so that new rows are read as those of training were."""
        labelled, coded, names = set(self.labelled), set(self.coded), list(self.value_labels)
        for column, place in zip(known.values(), name_positions(list(known), names), strict=True):
            if place < 0 or (column.kind or getattr(column, "implied", None)) is None:
                continue
            name = names[place]
            if column.categories is None:
                wanted = column.kind == "category"
            else:
                wanted = (
                    max(category_positions(list(self.value_labels[name].values()), column.categories)) >= 0
                )
            labelled = labelled | {name} if wanted else labelled - {name}
            coded |= {name} if column.categories and not getattr(column, "cuts", ()) else set()
        numbers = [name for name, column in known.items() if column.kind in ("number", "integer")]
        places = name_positions(list(self.clocks), numbers)
        clocks = {
            name: self.clocks[name] for name, place in zip(self.clocks, places, strict=True) if place < 0
        }
        return replace(self, labelled=frozenset(labelled), coded=frozenset(coded), clocks=clocks)

    def batches(self) -> Iterator[Cells]:
        return map(self._shown, self.codes.batches())

    def specimen(self) -> Cells:
        return self._shown(self.codes.specimen())

    def _shown(self, cells: Cells) -> Cells:
        dates = {name: clock.read(_floats(cells.columns[name])) for name, clock in self.clocks.items()}
        labels = {name: self._labels(name, cells.columns[name]) for name in self.labelled}
        measured = self.value_labels.keys() - self.labelled - self.coded
        numbers = {name: self._answers(name, cells.columns[name]) for name in measured}
        return Cells({**cells.columns, **numbers, **dates, **labels}, cells.lines, f"{self.origin} row")

    def _answers(self, name: str, codes: pa.Array) -> pa.Array:
        encoded, labels = pc.dictionary_encode(codes), self.value_labels[name]
        absent = [is_no_answer(labels.get(spell(code), "")) for code in encoded.dictionary.to_pylist()]
        return pc.if_else(pa.array(absent, pa.bool_()).take(encoded.indices), None, codes)

    def _labels(self, name: str, codes: pa.Array) -> pa.Array:
        encoded, labels = pc.dictionary_encode(codes), self.value_labels[name]
        texts = [labels.get(code, code) for code in map(spell, encoded.dictionary.to_pylist())]
        values = pa.array(texts, pa.string()).take(encoded.indices)
        return values.dictionary_encode() if self.as_categories else values


def _floats(values: pa.Array) -> Any:
    return values.cast(pa.float64()).to_numpy(zero_copy_only=False)


def read_stats(path: Path, format: str, options: ReadOptions) -> StatsPart:
    """Read a file whole. The codes that it declares missing become missing values."""
    frame, about = _read(path, format, options.encoding)
    value_labels = value_labels_of(about, path, format, options.encoding)
    clocks = clocks_of(about, format)
    for name, clock in list(clocks.items()):
        numbers = frame[name].to_numpy(np.float64)
        if not (lost := clock.read(numbers).null_count - int(np.isnan(numbers).sum())):
            continue
        if clock.epoch is None and not options.strict:
            del clocks[name]  # They are durations, and stay numbers.
        else:
            what = "the years 1 to 9999" if clock.epoch else "a day. For durations, declare it a number"
            warn(
                f'In {path.name}, {counted(lost, "value")} of column "{name}" count as missing, being outside {what}.'
            )
    # A date's labels name special values, which have no place among dates.
    value_labels = {name: labels for name, labels in value_labels.items() if name not in clocks}
    labelled = set(value_labels)
    # Under a guarantee no row may decide this for the others, so each cell is given as its label if it has one.
    if not options.strict:
        used = {name: set(map(spell, frame[name].dropna().unique().tolist())) - {""} for name in value_labels}
        labelled = {name for name, codes in used.items() if codes and codes <= value_labels[name].keys()}
        named = {
            n: {value_labels[n][code] for code in codes & value_labels[n].keys()} for n, codes in used.items()
        }
        labelled -= {name for name, labels in named.items() if all(map(is_no_answer, labels))}
        if partly := [
            n for n, labels in named.items() if n not in labelled and not all(map(is_no_answer, labels))
        ]:
            warn(
                f"In {path.name}, only some values of {listing(partly)} have a label, so the values are read as "
                "they are stored. If a labelled value stands for no answer, list it under missing in --schema."
            )
    codes = load_table(frame, strict=options.strict)
    return StatsPart(path.name, codes, value_labels, frozenset(labelled), not options.strict, clocks)


def read_with(
    function: str, path: Path, format: str, encoding: str | None, **options: Any
) -> tuple[Any, Any]:
    """Call one of pyreadstat's readers, and return the rows and what the file says about them."""
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f"{path.name} is a file of {format}. Save the table as CSV or Parquet, or add the reader: in "
            'veilfit\'s folder, run: pip install ".[stats]"'
        ) from None
    if encoding and format != "SPSS portable":
        options["encoding"] = encoding
    try:
        return getattr(pyreadstat, function)(str(path), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError):
        raise InputError(
            f"{path.name} is a file of {format} that cannot be read. If it is not damaged or cut off, name its "
            "encoding with --encoding, or save it as CSV or Parquet."
        ) from None


def _read(path: Path, format: str, encoding: str | None) -> tuple[Any, Any]:
    _, about = read_with(READERS[format], path, format, encoding, metadataonly=True)

    def check(n_rows: int) -> None:
        remedy = "Save it as CSV or Parquet."
        limits.check(n_rows * about.number_columns, limits.STATS_CELLS, path.name, "cells or more", remedy)

    # Transport and portable files do not state their rows. Those of the first all have one width.
    if format == "SAS transport":
        check(path.stat().st_size // max(sum(about.variable_storage_width.values()), 1))
    check(about.number_rows or 0)
    most = limits.STATS_CELLS // max(about.number_columns, 1) + 1
    frame, about = read_with(
        READERS[format], path, format, encoding, row_limit=most, disable_datetime_conversion=True
    )
    check(len(frame))
    for name, stored in about.readstat_variable_types.items():
        if stored == "float":
            # Stata's usual type has seven digits, so 0.35 must not become 0.3499999940395355.
            single = pa.array(frame[name].astype("float32").to_numpy())
            frame[name] = single.cast(pa.string()).cast(pa.float64()).to_numpy()
        elif stored != "string":
            # Left alone, a column's type would show whether one of its cells is missing.
            frame[name] = frame[name].astype(float)
    return frame, about


def value_labels_of(about: Any, path: Path, format: str, encoding: str | None) -> dict[str, dict[str, str]]:
    """Return, for each column that has any, the label of each code as `spell` writes it."""
    label_sets = about.value_labels
    # SAS keeps value labels in a catalog beside the table.
    catalogs = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    if format.startswith("SAS") and (catalog := next(filter(Path.is_file, catalogs), None)):
        label_sets = read_with("read_sas7bcat", catalog, format, encoding)[1].value_labels
    found = {
        name: {spell(code): label for code, label in label_sets.get(key, {}).items() if label.strip()}
        for name, key in about.variable_to_label.items()
        if name in about.column_names
    }
    return {name: labels for name, labels in found.items() if labels}


def clocks_of(about: Any, format: str) -> dict[str, Clock]:
    """Return the columns whose numbers the file shows as dates or times."""
    found = {
        name: clock_of(format.split()[0], about.original_variable_types.get(name))
        for name, stored in about.readstat_variable_types.items()
        if stored != "string"
    }
    return {name: clock for name, clock in found.items() if clock is not None}
