"""Writing tables, in batches, as CSV or Parquet."""

import csv
import gzip
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from veilfit.errors import InputError
from veilfit.progress import Advance
from veilfit.tables.formats.decimals import PAD, decimal_words, without_padding
from veilfit.tables.threads import map_in_threads

FORMATS = ("csv", "parquet")
"""Those of a release."""
_TEXT_CELLS, _BLOCK_CELLS = 2**19, 2**15
"""The cells that one thread turns into text at a time, and those of them that fit in its core's cache."""
_MOST_CLASSES = 100
_BY_SUFFIX = {
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "parquet": "parquet",
    "pq": "parquet",
    "parq": "parquet",
    "feather": "feather",
    "arrow": "feather",
    "ipc": "feather",
}
_NOT_WRITTEN = re.compile(
    r"xls[xmb]?|ods|numbers|jsonl?|ndjson|xml|html?|md|pdf|docx?|ya?ml|toml|dta|z?sav|por|sas7bdat|xpt|rds|rda(ta)?"
    r"|mat|np[yz]|pkl|pickle|h(df)?5|hdf|orc|avro|db|sqlite3?|duckdb|dbf|arff|(lib)?svm|svmlight"
    r"|zip|bz2|xz|zstd?|lz4|lzma|7z|rar|tar|tgz|gz|gzip|snappy|br"
)


def escape(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Text that already has apostrophes there gets one more, so that `unescape` is exact.

    >>> escape(pa.array(["=1+1", "'@a", "-1", "a"])).to_pylist()
    ["'=1+1", "''@a", '-1', 'a']
    """
    escaped = pc.replace_substring_regex(text, r"^('*\s*[=+@-])", r"'\1", max_replacements=1)
    # A negative number is harmless, and other programs should read it as the number.
    number = r"^-([1-9]\d*|(0|[1-9]\d*)?([.,]\d+)+)([eE][+-]?\d+)?$"
    return pc.if_else(pc.match_substring_regex(text, number), text, escaped)


def unescape(text: pa.Array) -> pa.Array:
    """Invert `escape`."""
    return pc.if_else(pc.match_substring_regex(text, r"^'+\s*[=+@-]"), pc.utf8_slice_codeunits(text, 1), text)


def to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Convert a typed batch to types that are the same for every batch of a table."""
    arrays = []
    for _, values in frame.items():
        if values.dtype == np.float64 and not np.isnan(numbers := values.to_numpy()).any():
            arrays.append(pa.array(numbers))  # Shares the memory, where the general way looks at every cell.
            continue
        dense = values.sparse.to_dense() if isinstance(values.dtype, pd.SparseDtype) else values
        array = pa.array(dense, from_pandas=True)
        if (
            pa.types.is_dictionary(array.type)
            or pa.types.is_large_string(array.type)
            or pa.types.is_null(array.type)
        ):
            array = array.cast(pa.string())
        arrays.append(array)
    return pa.table(arrays, names=[str(name) for name in frame.columns])


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise InputError(f'--format must be csv or parquet, not "{format}".')


def output_format(path: Path) -> str:
    """Return the format that an output's name promises, for `write_table`. A name that promises none gets CSV.

    >>> [output_format(Path(name)) for name in ("p.TSV", "p.csv.gz", "p.parquet", "p.txt")]
    ['tsv', 'csv.gz', 'parquet', 'csv']
    """
    name = path.name.lower()
    packed = ".gz" * name.endswith(".gz")
    suffix = Path(name.removesuffix(".gz")).suffix[1:]
    format = _BY_SUFFIX.get(suffix, "csv")
    if _NOT_WRITTEN.fullmatch(suffix) or (packed and format not in ("csv", "tsv")):
        raise InputError(
            f"veilfit does not write .{suffix}{packed} files. End the output's name in .csv, .tsv, .csv.gz, "
            ".parquet or .feather."
        )
    return format + packed


def write_table(
    path: Path, batches: Iterable[pa.Table], format: str, advance: Advance = lambda _: None
) -> int:
    """Write at least one batch to a new file, and return the number of rows."""
    rest = iter(batches)
    first = [next(rest)]
    schema = first[0].schema
    n_rows = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal n_rows
        for batch in chain([first.pop()], rest):
            yield batch
            advance(len(batch))
            n_rows += len(batch)

    with path.open("wb") as stream:
        if format == "parquet":
            _write_parquet(stream, schema, counted())
        elif format == "feather":
            with pa.ipc.new_file(stream, schema) as writer:
                for batch in counted():
                    writer.write_table(batch)
        elif format.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                _write_text(packed, format, schema, counted())
        else:
            _write_text(stream, format, schema, counted())
    return n_rows


def _write_parquet(stream: IO[bytes], schema: pa.Schema, batches: Iterable[pa.Table]) -> None:
    # Dictionaries and compression take most of the time for computed floats, and seldom make them smaller.
    others = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(
        stream,
        schema,
        use_dictionary=others,
        compression=dict.fromkeys(others, "snappy"),
        write_statistics=others,
        write_page_checksum=True,
    ) as writer:
        for _ in map_in_threads(writer.write_table, batches, most=1):
            pass


def _write_text(stream: Any, format: str, schema: pa.Schema, batches: Iterable[pa.Table]) -> None:
    separator = "\t" if format.startswith("tsv") else ","
    header = io.StringIO()
    csv.writer(header, delimiter=separator).writerow(escape(pa.array(schema.names)).to_pylist())
    stream.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    step = max(_TEXT_CELLS // len(schema), 256)
    pieces = (batch.slice(start, step) for batch in batches for start in range(0, len(batch), step))
    for text in map_in_threads(partial(_lines, separator), pieces):
        stream.writelines(text)


def _lines(separator: str, batch: pa.Table) -> list[Any]:
    """Return a batch's lines, as pieces of bytes."""
    return _lines_of_scores(separator, batch) or [_any_lines(separator, batch)]


def _any_lines(separator: str, batch: pa.Table) -> pa.Buffer:
    shown = pa.table([for_csv(column) for column in batch.columns], names=batch.column_names)
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(shown, text, pyarrow.csv.WriteOptions(include_header=False, delimiter=separator))
    return text.getvalue()


def _lines_of_scores(separator: str, batch: pa.Table) -> list[Any] | None:
    """Write quickly what a large release holds: rounded floats, and then a label. Gives None for anything else."""
    *scores, label = batch.columns
    if batch.num_rows * len(scores) < _BLOCK_CELLS or any(c.type != pa.float64() for c in scores):
        return None
    classes = label.combine_chunks().dictionary_encode(null_encoding="encode")
    if len(classes.dictionary) > _MOST_CLASSES:
        return None
    # A first cell keeps a missing label from being written as an empty line would be.
    each = pa.table({"": pa.repeat(0, len(classes.dictionary)), "label": classes.dictionary})
    texts = [_any_lines(separator, each.slice(row, 1)).to_pybytes()[2:] for row in range(len(each))]
    length = -(-max(map(len, texts)) // 16)
    if length > len(scores):
        return None
    endings = np.frombuffer(b"".join(text.ljust(16 * length, PAD) for text in texts), np.uint32)
    endings, of_row = endings.reshape(len(texts), length, 4), classes.indices.to_numpy()
    numbers, step = np.stack([column.to_numpy() for column in scores]).T, max(_BLOCK_CELLS // len(scores), 1)
    pieces = []
    for start in range(0, len(batch), step):
        block = np.ascontiguousarray(numbers[start : start + step])
        words = np.empty((len(block), len(scores) + length, 4), np.uint32)
        if decimal_words(block, separator, words[:, : len(scores)]):
            words[:, len(scores) :] = endings[of_row[start : start + step]]
            pieces.append(without_padding(words))
        else:
            pieces.append(_any_lines(separator, batch.slice(start, step)))
    return pieces


def for_csv(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_string(values.type):
        return escape(values)
    if pa.types.is_timestamp(values.type) and values.type.tz:
        return pc.replace_substring_regex(pc.strftime(values, "%Y-%m-%d %H:%M:%S%Ez"), r"\.0+([+-])", r"\1")
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(values.cast(pa.string()), r"( 00:00:00)?\.0+$", "")
    return values
