"""Parsing a text file once, for work that makes several passes over it."""

import tempfile
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from veilfit.tables.cells import Cells, Part, compact
from veilfit.tables.threads import map_in_threads
from veilfit.tables.types.plain import PlainNumbers, plain_numbers

T = TypeVar("T")

_BYTES_IN_MEMORY, _JOINED_BYTES = 64_000_000, 8_000_000
_ROOMY = 32
"""How many times more a spool holds for a caller that will hold the whole table anyway."""


class Spool:
    """A `Runner` that keeps some columns of the batches of its first whole pass, and serves later passes from them.

    What does not fit in memory goes to a temporary file that has no name: no other user can open it, and the system
    frees it however the process ends.
    """

    def __init__(self, names: Sequence[str], *, roomy: bool = False) -> None:
        self._names, self._room = list(names), _ROOMY if roomy else 1
        self._numbers: set[str] = set()
        self._file = tempfile.SpooledTemporaryFile(1)  # noqa: SIM115 - it lives as long as the table
        weakref.finalize(self, self._file.close)
        self._parts: Sequence[Part] | None = None
        self._kept: list[Cells | tuple[int, int, str]] = []
        """Each batch, or its offset, length and place."""

    def restart(self, numbers: Collection[str]) -> None:
        """Parse the file on the next pass, and keep only the values of these columns where they are plain numbers.

        That pass is given `PlainNumbers` for them, so it must be a survey.
        """
        self._numbers, self._parts, self._kept = set(numbers), None, []
        self._file.truncate(0)

    def __call__(self, function: Callable[[Cells], T], parts: Sequence[Part]) -> Iterator[T]:
        if parts is self._parts:
            yield from map_in_threads(function, map(self._read, self._kept))
            return

        def first_pass(group: list[Cells]) -> tuple[T, Cells]:
            cells = _joined(group)
            return function(cells), _as_stored(cells)

        kept, held = list[Any](), 0
        batches = map_in_threads(self._compact, (cells for part in parts for cells in part.batches()))
        for result, cells in map_in_threads(first_pass, _groups(batches, self._room * _JOINED_BYTES)):
            held += _size(cells)
            kept.append(cells if held <= self._room * _BYTES_IN_MEMORY else self._write(cells))
            yield result
        self._parts, self._kept = parts, kept
        # Arrow's allocator would hold the parser's memory, which NumPy cannot use in the passes that follow.
        pa.default_memory_pool().release_unused()

    def _compact(self, cells: Cells) -> Cells:
        columns = {}
        for name in self._names:
            text = cells.column(name)
            if name in self._numbers and (plain := plain_numbers(text)):
                columns[name] = plain
            else:
                # Batches join only if they are held alike, so a column does not change back and forth.
                self._numbers.discard(name)
                columns[name] = compact(text)
        return replace(cells, columns=columns)

    def _write(self, cells: Cells) -> tuple[int, int, str]:
        arrays = [*cells.columns.values(), pa.array(cells.lines)]
        batch, packed = pa.record_batch(arrays, list(map(str, range(len(arrays))))), pa.BufferOutputStream()
        with pa.ipc.new_stream(packed, batch.schema) as writer:
            writer.write_batch(batch)
        return self._file.seek(0, 2), self._file.write(packed.getvalue()), cells.place

    def _read(self, kept: Cells | tuple[int, int, str]) -> Cells:
        if isinstance(kept, Cells):
            return kept
        offset, length, place = kept
        self._file.seek(offset)
        *columns, lines = pa.ipc.open_stream(self._file.read(length)).read_next_batch().columns
        return Cells(dict(zip(self._names, columns, strict=True)), np.asarray(lines), place)


def _as_stored(cells: Cells) -> Cells:
    plain = {name: pa.array(v.numbers) for name, v in cells.columns.items() if isinstance(v, PlainNumbers)}
    return replace(cells, columns={**cells.columns, **plain})


def _size(cells: Cells) -> int:
    return sum(values.nbytes for values in cells.columns.values())


def _layout(cells: Cells) -> tuple[str, list[type]]:
    return cells.place, [*map(type, cells.columns.values())]


def _groups(batches: Iterable[Cells], most_bytes: int) -> Iterator[list[Cells]]:
    """Group small batches. A pass types each distinct cell, which takes no longer for more rows."""
    group: list[Cells] = []
    held = 0
    for cells in batches:
        size = _size(cells)
        if group and (held + size > most_bytes or _layout(cells) != _layout(group[0])):
            yield group
            group, held = [], 0
        group.append(cells)
        held += size
    if group:
        yield group


def _joined(group: list[Cells]) -> Cells:
    if len(group) == 1:
        return group[0]
    columns = {name: _joined_column([cells.columns[name] for cells in group]) for name in group[0].columns}
    return Cells(columns, np.concatenate([cells.lines for cells in group]), group[0].place)


def _joined_column(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], PlainNumbers):
        return PlainNumbers.joined(pieces)
    distinct = compact(pa.concat_arrays([piece.dictionary for piece in pieces]))
    places = np.split(distinct.indices.to_numpy(), np.cumsum([len(piece.dictionary) for piece in pieces]))
    indexes = np.concatenate(
        [new.take(piece.indices.to_numpy()) for new, piece in zip(places, pieces, strict=False)]
    )
    return pa.DictionaryArray.from_arrays(indexes, distinct.dictionary, safe=False)
