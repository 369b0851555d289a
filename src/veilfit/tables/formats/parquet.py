"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from veilfit.errors import InputError
from veilfit.tables import limits
from veilfit.tables.cells import Cells, batch_rows
from veilfit.tables.formats.arrays import arrow_cells, column_names, specimen_of, stored_indexes


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(
            path,
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
            # In nanoseconds, the old timestamps of Spark and Hive wrap round outside 1677 to 2262.
            coerce_int96_timestamp_unit="us",
        ) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError(f"{path.name} is a damaged or cut-off Parquet file.") from None


@dataclass(frozen=True)
class ParquetPart:
    path: Path
    names: list[str]
    size: int
    n_rows: int
    indexes: tuple[str, ...]

    @classmethod
    def open(cls, path: Path) -> "ParquetPart":
        with _opened(path) as file:
            schema = file.schema_arrow
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
            sizes, n_rows = (
                [group.total_byte_size for group in groups],
                sum(group.num_rows for group in groups),
            )
        names = column_names(schema, path.name)
        remedy = "Save it with smaller row groups."
        limits.check(
            max(sizes, default=0), limits.UNPACKED_BYTES, f"A row group of {path.name}", "bytes", remedy
        )
        return cls(path, names, max(sum(sizes), 8 * n_rows * len(names)), n_rows, stored_indexes(schema))

    def specimen(self) -> Cells:
        with _opened(self.path) as file:
            return specimen_of(file.schema_arrow, self.names)

    def batches(self) -> Iterator[Cells]:
        with _opened(self.path) as file:
            before = 0
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(batch_rows(len(self.names)), [group], use_threads=False):
                    batch.validate(full=True)
                    yield arrow_cells(
                        {name: batch[name] for name in self.names}, before, f"{self.path.name} row"
                    )
                    before += len(batch)
