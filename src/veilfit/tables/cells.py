"""A batch of cells as a file holds them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from veilfit.errors import InputError


def batch_rows(width: int) -> int:
    """Return how many rows of this width make a batch of a few tens of megabytes."""
    return min(32_768, max(256, 4_000_000 // max(width, 1)))


@dataclass(frozen=True)
class Cells:
    """Some rows of a table, not yet typed."""

    columns: Mapping[str, Any]
    """Arrow arrays, or pandas sparse arrays."""
    lines: NDArray[np.int64]
    """Each row's line or row number, for messages."""
    place: str
    """What stands before that number: "people.csv line"."""

    def where(self, row: int) -> str:
        return f"{self.place} {self.lines[row]:,}"

    def column(self, name: str) -> Any:
        """Return a column. One that a sparse file never mentions is all zeros."""
        if name in self.columns:
            values = self.columns[name]
            if isinstance(values, pa.Array) and values.type.num_fields:
                raise InputError(
                    f'Column "{name}" has the type {values.type}, but a column must hold numbers, text, booleans '
                    "or dates. Leave it out with --drop."
                )
            return values
        return pd.arrays.SparseArray(np.zeros(len(self.lines)), fill_value=0.0)

    def take(self, rows: NDArray[np.int64]) -> "Cells":
        columns = {name: values.take(rows) for name, values in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])


class Part(Protocol):
    """A piece of a table that can be read on its own, any number of times, in any process."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def size(self) -> int:
        """Roughly the bytes that its rows take."""

    def batches(self) -> Iterator[Cells]: ...


def typed_cells(part: Part) -> Mapping[str, Any]:
    """Return an array for each column whose type the part stores. No row has a say in those types.

    A part gives them by `specimen`, a batch that may have no rows, or else by its first batch.
    """
    cells = part.specimen() if hasattr(part, "specimen") else next(part.batches(), None)
    return {} if cells is None else cells.columns


def is_text(values: Any) -> bool:
    return isinstance(values, pa.Array) and (
        pa.types.is_string(values.type) or pa.types.is_dictionary(values.type)
    )


def text_bytes(text: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Return the bytes of a string array's cells, end to end, and the offsets of their edges."""
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]], ends - ends[0] if ends[0] else ends


def starts_with(text: pa.Array, character: str) -> bool:
    """Tell quickly whether any cell of a string array starts with an ASCII character."""
    data, offsets = text_bytes(text) if len(text) else (np.empty(0, np.uint8), np.empty(0, np.int32))
    # An empty cell stands for the next, which does no harm.
    return bool(
        (data == ord(character)).any() and (data.take(offsets[:-1], mode="clip") == ord(character)).any()
    )


def compact(text: pa.Array) -> pa.Array:
    """Hold text as its distinct cells, in order of appearance, and a small unsigned index for each row."""
    encoded = text.dictionary_encode(null_encoding="encode")
    indexes = encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))
    return pa.DictionaryArray.from_arrays(indexes, encoded.dictionary, safe=False)


def is_stored_category(values: Any) -> bool:
    """Tell a column that its format holds as a category, with signed indexes, from text that is only `compact`."""
    return isinstance(values, pa.DictionaryArray) and pa.types.is_signed_integer(values.type.index_type)


def mask(condition: pa.Array) -> NDArray[np.bool_]:
    return (condition.fill_null(False) if condition.null_count else condition).to_numpy(zero_copy_only=False)
