"""Putting rows in random order, in bounded memory."""

import math
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from veilfit.tables.cells import Cells, batch_rows
from veilfit.tables.memory import arrow_cells

RUN_BYTES = 48_000_000


class ShuffledRows:
    """Rows sorted by random keys, as a `Part`. The order does not depend on how they were batched.

    Rows past `RUN_BYTES` are spilled, by ranges of their keys, to a temporary file that has no name:
    no other user can open it, and the system frees it however the process ends.
    """

    def __init__(self, batches: Iterable[pa.Table], expected_rows: int, rng: np.random.Generator) -> None:
        self.n_rows, self.size = 0, 0
        self._file: IO[bytes] | None = None
        self._ranges: list[list[tuple[int, int]]] = []
        """For each range of keys, the offset and length of its piece of each run."""
        run: list[pa.Table] = []
        held = 0
        for batch in batches:
            self.names: list[str] = batch.column_names
            # The key's name is longer than any column's, so it cannot clash.
            run.append(batch.append_column("k" + max(self.names, key=len), pa.array(rng.random(len(batch)))))
            self.n_rows, self.size, held = (
                self.n_rows + len(batch),
                self.size + batch.nbytes,
                held + batch.nbytes,
            )
            if held > RUN_BYTES:
                self._spill(run, expected_rows)
                run, held = [], 0
        if run and self._file is not None:
            self._spill(run, expected_rows)
        self._held = _sorted(run) if self._file is None else None

    def _spill(self, run: list[pa.Table], expected_rows: int) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the rows
            weakref.finalize(self, self._file.close)
            self._ranges = [[] for _ in range(math.ceil(self.size / self.n_rows * expected_rows / RUN_BYTES))]
        table = _sorted(run)
        edges = np.searchsorted(table.columns[-1].to_numpy(), np.linspace(0, 1, len(self._ranges) + 1))
        for pieces, start, stop in zip(self._ranges, edges[:-1], edges[1:], strict=True):
            offset = self._file.tell()
            with pa.ipc.new_stream(self._file, table.schema) as writer:
                writer.write_table(table.slice(start, stop - start))
            pieces.append((offset, self._file.tell() - offset))

    def _tables(self) -> Iterator[pa.Table]:
        if self._file is None:
            yield self._held
            return
        for pieces in self._ranges:
            run = []
            for offset, length in pieces:
                self._file.seek(offset)
                run.append(pa.ipc.open_stream(self._file.read(length)).read_all())
            yield _sorted(run)

    def batches(self) -> Iterator[Cells]:
        before, step = 0, batch_rows(len(self.names))
        for table in self._tables():
            for start in range(0, len(table), step):
                piece = table.slice(start, step)
                yield arrow_cells(dict(zip(self.names, piece.columns, strict=False)), before, "Row")
                before += len(piece)


def _sorted(run: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(run)
    return table.take(np.argsort(table.columns[-1].to_numpy(), kind="stable"))
