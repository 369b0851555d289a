"""Putting rows in random order, in bounded memory."""

import math
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from veilfit.tables.cells import Cells, batch_rows
from veilfit.tables.formats.arrays import arrow_cells

RUN_BYTES = 40_000_000
MOST_RANGES = 128
"""Every run has a piece in every range, so with no limit the pieces would grow as the rows squared.

At the limit, each range is split in turn as it is read.
"""


class ShuffledRows:
    """Rows sorted by random keys, as a `Part`. The order does not depend on how they were batched.

    Rows past `RUN_BYTES` are spilled, by ranges of their keys, to a temporary file that has no name:
    no other user can open it, and the system frees it however the process ends.
    """

    def __init__(self, batches: Iterable[pa.Table], expected_rows: int, rng: np.random.Generator) -> None:
        self.n_rows, self.size = 0, 0
        self._rows = SortedByKey(self._keyed(batches, rng), expected_rows, 0.0, 1.0)

    def _keyed(self, batches: Iterable[pa.Table], rng: np.random.Generator) -> Iterator[pa.Table]:
        for batch in batches:
            self.names: list[str] = batch.column_names
            self.n_rows, self.size = self.n_rows + len(batch), self.size + batch.nbytes
            # The key's name is longer than any column's, so it cannot clash.
            yield batch.append_column("k" + max(self.names, key=len), pa.array(rng.random(len(batch))))

    def batches(self) -> Iterator[Cells]:
        before, step = 0, batch_rows(len(self.names))
        for table in self._rows.tables():
            for start in range(0, len(table), step):
                piece = table.slice(start, step)
                yield arrow_cells(dict(zip(self.names, piece.columns, strict=False)), before, "Row")
                before += len(piece)


class SortedByKey:
    """Rows in the order of their last column, which is uniform from `low` to `high`."""

    def __init__(self, tables: Iterable[pa.Table], expected_rows: int, low: float, high: float) -> None:
        self._file: IO[bytes] | None = None
        self._offsets: list[NDArray[np.int64]] = []
        """For each run, where each range's piece starts, and where the last one ends."""
        run: list[pa.Table] = []
        held = 0
        for table in tables:
            run.append(table)
            held += table.nbytes
            if held > RUN_BYTES:
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the rows
                    weakref.finalize(self, self._file.close)
                    n_runs = math.ceil(held / RUN_BYTES * expected_rows / sum(map(len, run)))
                    self._edges = np.linspace(low, high, min(n_runs, MOST_RANGES) + 1)
                    self._counts = np.zeros(len(self._edges) - 1, dtype=np.int64)
                self._spill(run, self._file)
                run, held = [], 0
        if run and self._file is not None:
            self._spill(run, self._file)
        self._held = list(_sorted(run)) if self._file is None else []

    def _spill(self, run: list[pa.Table], file: IO[bytes]) -> None:
        """Write the rows of each range together."""
        for place, table in enumerate(run):
            run[place] = table.take(_order(table))
        cuts = np.array([np.searchsorted(table.columns[-1].to_numpy(), self._edges) for table in run])
        offsets = [file.tell()]
        for starts, stops in pairwise(cuts.T):
            if pieces := [table[a:b] for table, a, b in zip(run, starts, stops, strict=True) if b > a]:
                # A schema and its batches are an Arrow stream. Written so, the rows are copied only once.
                file.write(pieces[0].schema.serialize())
                file.writelines(batch.serialize() for piece in pieces for batch in piece.to_batches())
            offsets.append(file.tell())
        self._offsets.append(np.array(offsets))
        self._counts += np.diff(cuts.sum(axis=0))

    def tables(self) -> Iterator[pa.Table]:
        if self._file is None:
            yield from self._held
            return
        for place in np.flatnonzero(self._counts).tolist():
            pieces, count = self._pieces(place, self._file), self._counts[place]
            if len(self._counts) < MOST_RANGES or count < 2:
                yield from _sorted(list(pieces))
            else:
                yield from SortedByKey(pieces, count, *self._edges[place : place + 2]).tables()

    def _pieces(self, place: int, file: IO[bytes]) -> Iterator[pa.Table]:
        for offsets in self._offsets:
            if length := offsets[place + 1] - offsets[place]:
                file.seek(offsets[place])
                yield pa.ipc.open_stream(file.read(length)).read_all()


def _order(table: pa.Table) -> NDArray[np.intp]:
    return np.argsort(table.columns[-1].to_numpy())


def _sorted(tables: list[pa.Table]) -> Iterator[pa.Table]:
    """Yield the rows of a list of tables in order, a batch at a time. The list is emptied, to free its memory."""
    table = pa.concat_tables(tables).combine_chunks()
    tables.clear()
    order, step = _order(table), batch_rows(2 * table.num_columns)
    for start in range(0, max(len(table), 1), step):
        yield table.take(order[start : start + step])
