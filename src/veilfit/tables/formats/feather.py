"""Feather files, which are Arrow's own file format."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from veilfit.errors import InputError
from veilfit.tables import limits
from veilfit.tables.cells import Cells, batch_rows
from veilfit.tables.formats.arrays import arrow_cells, column_names, specimen_of, stored_indexes


@contextmanager
def _opened(path: Path) -> Iterator[pa.ipc.RecordBatchFileReader]:
    try:
        with pa.OSFile(str(path)) as stream:
            yield pa.ipc.open_file(stream)
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError(f"{path.name} is a damaged or cut-off Feather file.") from None


@dataclass(frozen=True)
class FeatherPart:
    path: Path
    names: list[str]
    indexes: tuple[str, ...]

    @classmethod
    def open(cls, path: Path) -> "FeatherPart":
        with _opened(path) as file:
            return cls(path, column_names(file.schema, path.name), stored_indexes(file.schema))

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def specimen(self) -> Cells:
        with _opened(self.path) as file:
            return specimen_of(file.schema, self.names)

    def batches(self) -> Iterator[Cells]:
        before, step = 0, batch_rows(len(self.names))
        with _opened(self.path) as file:
            for stored in map(file.get_batch, range(file.num_record_batches)):
                remedy = "Save it as Parquet."
                limits.check(
                    stored.nbytes, limits.UNPACKED_BYTES, f"A batch of {self.path.name}", "bytes", remedy
                )
                stored.validate(full=True)
                for start in range(0, len(stored), step):
                    batch = stored.slice(start, step)
                    yield arrow_cells(
                        {name: batch[name] for name in self.names}, before, f"{self.path.name} row"
                    )
                    before += len(batch)
