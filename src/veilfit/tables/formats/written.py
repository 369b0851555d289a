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

_BYTES_OF_A_COLUMN, _LARGEST_BLOCK = 25_000, 50_000_000


@dataclass(frozen=True)
class WrittenCsv:
    """UTF-8 with commas. The first record is the header, and every other one is a row."""

    path: Path
    names: list[str]
    numbers: frozenset[str] = frozenset()
    """The columns that are known to hold plain numbers. They are parsed at once, and not kept as text."""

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
        types = [pa.float64() if name in self.numbers else pa.string() for name in self.names]
        # Each batch costs some work for every column, so a wide table needs large ones.
        block = int(np.clip(_BYTES_OF_A_COLUMN * len(slots), limits.LINE_LENGTH, _LARGEST_BLOCK))
        options = (
            pyarrow.csv.ReadOptions(
                column_names=slots, skip_rows_after_names=1, use_threads=False, block_size=block
            ),
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=len(slots) > 1),
            pyarrow.csv.ConvertOptions(column_types=dict(zip(slots, types, strict=True))),
        )
        before = 0
        try:
            with pa.OSFile(str(self.path)) as stream:
                for rows in pyarrow.csv.open_csv(stream, *options):
                    if len(rows):
                        cells = (
                            unescape(each) if each.type == pa.string() else each for each in rows.columns
                        )
                        columns = dict(zip(self.names, cells, strict=True))
                        yield Cells(columns, before + 1 + np.arange(len(rows)), f"{self.path.name} row")
                    before += len(rows)
        except pa.ArrowInvalid:
            raise _damaged(self.path) from None


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path.name} is damaged, or was saved again by another program: veilfit wrote it as UTF-8, with commas, "
        "and with the same number of cells in every row."
    )
