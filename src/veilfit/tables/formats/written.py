"""Reading back the files that veilfit wrote, exactly: nothing is guessed, skipped or trimmed."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from veilfit.errors import InputError
from veilfit.tables import limits
from veilfit.tables.cells import Cells
from veilfit.tables.formats.grid import check_names
from veilfit.tables.formats.writing import unescape


@dataclass(frozen=True)
class WrittenCsv:
    """UTF-8 with commas. The first record is the header, and every other one is a row."""

    path: Path
    names: list[str]

    @classmethod
    def open(cls, path: Path) -> "WrittenCsv":
        try:
            with path.open(encoding="utf-8-sig", newline="") as stream:
                header = next(csv.reader(iter(lambda: stream.readline(limits.LINE_LENGTH), "")))
        except (csv.Error, UnicodeError, StopIteration):
            raise _damaged(path) from None
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        limits.check(len(header), limits.SPARSE_COLUMNS, path.name, "columns")
        names = unescape(pa.array(header, pa.string())).to_pylist()
        check_names(names, path.name)
        return cls(path, names)

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def batches(self) -> Iterator[Cells]:
        slots = [str(position) for position in range(len(self.names))]
        options = (
            pyarrow.csv.ReadOptions(column_names=slots, use_threads=False, block_size=limits.LINE_LENGTH),
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=len(slots) > 1),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(slots, pa.string())),
        )
        before = 0
        try:
            with pa.OSFile(str(self.path)) as stream:
                for index, batch in enumerate(pyarrow.csv.open_csv(stream, *options)):
                    rows = batch.slice(1) if index == 0 else batch
                    if len(rows):
                        columns = dict(zip(self.names, map(unescape, rows.columns), strict=True))
                        yield Cells(columns, before + 1 + np.arange(len(rows)), f"{self.path.name} row")
                    before += len(rows)
        except pa.ArrowInvalid:
            raise _damaged(self.path) from None


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path.name} is damaged, or was saved again by another program: veilfit wrote it as UTF-8, with commas, "
        "and with the same number of cells in every row."
    )
