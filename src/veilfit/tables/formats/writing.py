"""Writing tables, in batches, as CSV or Parquet."""

import csv
import gzip
import io
import re
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from veilfit.errors import InputError
from veilfit.progress import Advance

FORMATS = ("csv", "parquet")
"""Those of a release."""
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
    first = next(rest)
    n_rows = 0
    with path.open("wb") as stream, ExitStack() as stack:
        if format == "parquet":
            write = stack.enter_context(
                pq.ParquetWriter(stream, first.schema, write_page_checksum=True)
            ).write_table
        elif format == "feather":
            write = stack.enter_context(pa.ipc.new_file(stream, first.schema)).write_table
        else:
            if format.endswith(".gz"):
                stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
            separator = "\t" if format.startswith("tsv") else ","
            header = io.StringIO()
            csv.writer(header, delimiter=separator).writerow(escape(pa.array(first.column_names)).to_pylist())
            stream.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
            write = partial(_write_csv, stream, separator)
        for batch in chain([first], rest):
            write(batch)
            advance(len(batch))
            n_rows += len(batch)
    return n_rows


def _write_csv(stream: IO[bytes], separator: str, batch: pa.Table) -> None:
    shown = pa.table([_for_csv(column) for column in batch.columns], names=batch.column_names)
    pyarrow.csv.write_csv(shown, stream, pyarrow.csv.WriteOptions(include_header=False, delimiter=separator))


def _for_csv(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_string(values.type):
        return escape(values)
    if pa.types.is_timestamp(values.type) and values.type.tz:
        return pc.replace_substring_regex(pc.strftime(values, "%Y-%m-%d %H:%M:%S%Ez"), r"\.0+([+-])", r"\1")
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(values.cast(pa.string()), r"( 00:00:00)?\.0+$", "")
    return values
