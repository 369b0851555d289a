"""Copying some rows of a table to a new file, with each cell as the table holds it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from veilfit.tables.cells import Cells
from veilfit.tables.formats.parquet import ParquetPart
from veilfit.tables.formats.writing import escape, for_csv
from veilfit.tables.source import Source

_SIGNS_AND_DIGITS = r"^[-+][-+\d\s.,()/%]*$"
"""A test's result of "++" or a telephone number. With no letter, it can call no function of a spreadsheet."""


def is_parquet(source: Source) -> bool:
    return all(isinstance(getattr(part, "part", part), ParquetPart) for part in source.parts)


def untyped_batches(source: Source, names: list[str], format: str) -> Iterator[pa.Table]:
    """Yield every row's cells. From one Parquet file to another, they keep their stored types."""
    first = source.parts[0]
    if format == "parquet" and isinstance(first, ParquetPart):
        with pq.ParquetFile(first.path, pre_buffer=False) as file:
            for batch in file.iter_batches(columns=names, use_threads=False):
                yield pa.Table.from_batches([batch])
        return
    for part in source.parts:
        for cells in part.batches():
            yield pa.table([_plain(cells, name) for name in names], names=names)


def _plain(cells: Cells, name: str) -> pa.Array:
    values = cells.column(name)
    if not isinstance(values, pa.Array):
        return pa.array(np.asarray(values), from_pandas=True)
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def has_line_break(values: pa.Array | pa.ChunkedArray) -> bool:
    return pa.types.is_string(values.type) and bool(pc.any(pc.match_substring(values, "\n")).as_py())


@contextmanager
def copying(path: Path, format: str, source: Source) -> Iterator[Callable[[pa.Table], None]]:
    """Give a function that adds a batch of `source` to a new file, which only its owner can read."""
    # Semicolons tell a spreadsheet, and veilfit, that the comma in 1,250 may be a decimal mark.
    separator = ";" if source.separator == ";" else ","
    path.touch(0o600)
    with ExitStack() as stack:
        stream = stack.enter_context(path.open("wb"))
        parquet: list[pq.ParquetWriter] = []

        def add_parquet(batch: pa.Table) -> None:
            if not parquet:
                parquet.append(
                    stack.enter_context(pq.ParquetWriter(stream, batch.schema, write_page_checksum=True))
                )
            parquet[0].write_table(batch.cast(parquet[0].schema))

        def add_text(batch: pa.Table) -> None:
            if not stream.tell():
                header = pa.table({name: [name] for name in batch.column_names})
                stream.write(_lines(header, separator, was_text=False))
            if len(batch):
                stream.write(_lines(batch, separator, was_text=source.separator is not None))

        yield add_parquet if format == "parquet" else add_text


def _lines(batch: pa.Table, separator: str, *, was_text: bool) -> pa.Buffer:
    columns = [_cells(column.combine_chunks(), separator, was_text) for column in batch.columns]
    lines = pc.binary_join_element_wise(*columns, separator)
    ended = pc.binary_join_element_wise(lines, "", "\n")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(ended)], ended), "")[0].as_buffer()


def _cells(values: pa.Array, separator: str, was_text: bool) -> pa.Array:
    if not pa.types.is_string(values.type):
        return for_csv(values).cast(pa.string()).fill_null("")
    encoded = values.fill_null("").dictionary_encode()
    text = escape(encoded.dictionary)
    if was_text:
        text = pc.if_else(
            pc.match_substring_regex(encoded.dictionary, _SIGNS_AND_DIGITS), encoded.dictionary, text
        )
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(
        pc.match_substring_regex(text, r'[,;\t|"\r\n]' if separator == "," else r'[;\t|"\r\n]'), quoted, text
    ).take(encoded.indices)
