"""Parsing a text file once, for work that makes several passes over it."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from veilfit.tables.cells import Cells, Part, compact
from veilfit.tables.threads import map_in_threads

T = TypeVar("T")

_BYTES_IN_MEMORY, _JOINED_BYTES = 8_000_000, 4_000_000


class Spool:
    """A `Runner` that keeps some columns of the batches of its first whole pass, and serves later passes from them.

    Past a few megabytes they go to a temporary file that has no name: no other user can open it, and the system
    frees it however the process ends.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._names = list(names)
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115 - it lives as long as the table
        weakref.finalize(self, self._file.close)
        self._parts: Sequence[Part] | None = None
        self._kept: list[tuple[int, int, str]] = []
        """Each batch's offset, length and place."""

    def __call__(self, function: Callable[[Cells], T], parts: Sequence[Part]) -> Iterator[T]:
        if parts is self._parts:
            yield from map_in_threads(function, (self._read(*where) for where in self._kept))
            return

        kept = []

        def written() -> Iterator[Cells]:
            for cells in map_in_threads(self._compact, (cells for part in parts for cells in part.batches())):
                kept.append(self._write(cells))
                yield cells

        yield from map_in_threads(lambda group: function(_joined(group)), _groups(written()))
        self._parts, self._kept = parts, kept
        # Arrow's allocator would hold the parser's memory, which NumPy cannot use in the passes that follow.
        pa.default_memory_pool().release_unused()

    def _compact(self, cells: Cells) -> Cells:
        return replace(cells, columns={name: compact(cells.column(name)) for name in self._names})

    def _write(self, cells: Cells) -> tuple[int, int, str]:
        arrays = [*cells.columns.values(), pa.array(cells.lines)]
        batch, packed = pa.record_batch(arrays, list(map(str, range(len(arrays))))), pa.BufferOutputStream()
        with pa.ipc.new_stream(packed, batch.schema) as writer:
            writer.write_batch(batch)
        return self._file.seek(0, 2), self._file.write(packed.getvalue()), cells.place

    def _read(self, offset: int, length: int, place: str) -> Cells:
        self._file.seek(offset)
        *columns, lines = pa.ipc.open_stream(self._file.read(length)).read_next_batch().columns
        return Cells(dict(zip(self._names, columns, strict=True)), np.asarray(lines), place)


def _groups(batches: Iterable[Cells]) -> Iterator[list[Cells]]:
    """Group small batches. The first pass types each distinct cell, which takes no longer for more rows."""
    group: list[Cells] = []
    held = 0
    for cells in batches:
        size = sum(values.nbytes for values in cells.columns.values())
        if group and (held + size > _JOINED_BYTES or cells.place != group[0].place):
            yield group
            group, held = [], 0
        group.append(cells)
        held += size
    if group:
        yield group


def _joined(group: list[Cells]) -> Cells:
    if len(group) == 1:
        return group[0]
    wide = pa.dictionary(pa.uint32(), pa.string())
    columns = {}
    for name in group[0].columns:
        pieces = pa.chunked_array([cells.columns[name].cast(wide) for cells in group])
        columns[name] = pieces.unify_dictionaries().combine_chunks()
    return Cells(columns, np.concatenate([cells.lines for cells in group]), group[0].place)
