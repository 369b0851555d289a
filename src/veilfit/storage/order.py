"""A repeatable order of rows that tells nothing of the order in which they came, in bounded memory."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit.storage.shuffle import SortedByKey
from veilfit.tables.cells import Cells, batch_rows
from veilfit.tables.formats.memory import arrow_cells

_NULL = np.uint64(0x9E3779B97F4A7C15)
_FINE_BITS = 15
"""Of a key's 53 bits, those that follow the exact values. The others follow the rounded ones."""


def row_hashes(table: pa.Table, *, rounded: bool = False) -> NDArray[np.uint64]:
    """Hash each row from its own values. With `rounded`, the last digits of its floats do not count."""
    hashes = np.zeros(len(table), dtype=np.uint64)
    for column in table.columns:
        hashes = pd.util.hash_array((hashes ^ _bits(column.combine_chunks(), rounded)) + _NULL)
    return hashes


def _bits(values: pa.Array, rounded: bool) -> NDArray[np.uint64]:
    if pa.types.is_floating(values.type):
        floats = values.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
        # The offset makes rounding errors around zero vanish too. The shift keeps 20 bits of the mantissa.
        return (floats + np.pi).view(np.uint64) >> np.uint64(32) if rounded else floats.view(np.uint64)
    encoded = values.cast(pa.string()).dictionary_encode()
    distinct = pd.util.hash_array(encoded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    return np.append(distinct, _NULL)[pc.fill_null(encoded.indices, len(distinct)).to_numpy()]


class CanonicalRows:
    """Rows in an order that follows from their values and a generator, as a `Part`.

    The rows are sorted by a hash, which forgets how they came. Then each batch is shuffled, only to part equal
    rows. Whoever replays the generator gets back the sorted order, which they could have computed anyway.

    `computed` marks floats whose last digits vary with the batching and the machine, as the order should not.
    """

    def __init__(
        self,
        batches: Iterable[pa.Table],
        expected_rows: int,
        rng: np.random.Generator,
        *,
        computed: bool = False,
    ) -> None:
        self.n_rows, self.size = 0, 0
        self.fingerprint = 0
        """A hash of the rows that ignores their order."""
        self._seed = rng.integers(2**63)
        self._rows = SortedByKey(self._keyed(batches, computed), expected_rows, 0.0, 1.0)

    def _keyed(self, batches: Iterable[pa.Table], computed: bool) -> Iterator[pa.Table]:
        """Give each batch's distinct rows, with their number and key. Equal keys could not be split up later."""
        for batch in batches:
            self.names: list[str] = batch.column_names
            self.n_rows, self.size = self.n_rows + len(batch), self.size + batch.nbytes
            exact, first, copies = np.unique(row_hashes(batch), return_index=True, return_counts=True)
            distinct = batch.take(first)
            coarse = row_hashes(distinct, rounded=True) if computed else exact
            self.fingerprint = (self.fingerprint + int(coarse @ copies.astype(np.uint64))) % 2**64
            key = ((coarse >> (11 + _FINE_BITS)) << _FINE_BITS) | (exact % 2**_FINE_BITS)
            columns = [*distinct.columns, copies, key / 2.0**53]
            yield pa.table(columns, names=list(map(str, range(len(columns)))))

    def batches(self) -> Iterator[Cells]:
        rng, before = np.random.default_rng(self._seed), 0
        for table in self._expanded(batch_rows(len(self.names))):
            mixed = table.take(rng.permutation(len(table)))
            yield arrow_cells(dict(zip(self.names, mixed.columns, strict=False)), before, "Row")
            before += len(table)

    def _expanded(self, step: int) -> Iterator[pa.Table]:
        """Yield the sorted rows with all their copies, `step` at a time, wherever the sort's own tables end."""
        pieces, held = [], 0
        for table in self._rows.tables():
            ends = np.cumsum(table.columns[-2].to_numpy())
            start, total = 0, int(ends[-1]) if len(ends) else 0
            while start < total:
                stop = min(total, start + step - held)
                pieces.append(
                    table.slice(start, stop - start)
                    if total == len(table)
                    else table.take(np.searchsorted(ends, np.arange(start, stop), side="right"))
                )
                start, held = stop, held + stop - start
                if held == step:
                    yield pa.concat_tables(pieces)
                    pieces, held = [], 0
        if pieces:
            yield pa.concat_tables(pieces)
