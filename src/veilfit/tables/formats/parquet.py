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
from veilfit.tables.formats.grid import check_names
from veilfit.tables.formats.memory import arrow_cells


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(
            path, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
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

    @classmethod
    def open(cls, path: Path) -> "ParquetPart":
        with _opened(path) as file:
            # pandas saves a table's row numbers under such names.
            names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
            sizes, n_rows = (
                [group.total_byte_size for group in groups],
                sum(group.num_rows for group in groups),
            )
        limits.check(len(names), limits.COLUMNS, path.name, "columns")
        remedy = "Save it with smaller row groups."
        limits.check(
            max(sizes, default=0), limits.UNPACKED_BYTES, f"A row group of {path.name}", "bytes", remedy
        )
        check_names(names, path.name)
        return cls(path, names, max(sum(sizes), 8 * n_rows * len(names)), n_rows)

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
