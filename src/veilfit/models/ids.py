"""A column that is copied from the rows to their predictions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from veilfit.errors import InputError
from veilfit.tables.source import Source
from veilfit.tables.spelling import find_name, fold


@dataclass(frozen=True, eq=False)
class CopiedColumn:
    """The cells as the table holds them. They are never typed, so "007" and "NA" stay what they are."""

    name: str
    batches: Iterator[pa.Array]

    def before(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Make it the first column of tables that hold the same rows, in batches of any size."""
        chunks: list[pa.Array] = []
        for table in tables:
            if fold(self.name) in map(fold, table.column_names):
                raise InputError(
                    f'The predictions have their own column "{self.name}" (--id). Rename the id.'
                )
            while sum(map(len, chunks)) < len(table):
                chunks.append(next(self.batches))
            cells = pa.chunked_array(chunks)
            yield table.add_column(0, self.name, cells[: len(table)])
            chunks = cells[len(table) :].chunks


def copied_column(source: Source, name: Any) -> CopiedColumn:
    found = find_name(name, source.names, "--id")
    return CopiedColumn(found, _batches(source, found))


def _batches(source: Source, name: str) -> Iterator[pa.Array]:
    for part in source.parts:
        for cells in part.batches():
            values = cells.column(name)
            values = values if isinstance(values, pa.Array) else pa.array(np.asarray(values))
            if pa.types.is_dictionary(values.type):
                values = values.dictionary_decode()
            # The parts of a folder need not agree on a type.
            yield values.cast(pa.string()) if source.parts[1:] or pa.types.is_null(values.type) else values
