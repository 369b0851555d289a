"""Handing the private rows to the queries, each with its weight.

The unit of privacy is a row, which weighs 1, or a person, whose rows together weigh `units.WEIGHT`. A row's
weight rests on its own person's rows alone. So a unit adds at most `whole` times what one row can add to a sum.
"""

import copy
import math
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.privacy import units
from veilfit.privacy.accountant import Weights
from veilfit.privacy.axes import Integers
from veilfit.privacy.guarantee import Unit
from veilfit.privacy.queries import Batch, Encoding
from veilfit.tables.dataset import Dataset, concatenate
from veilfit.tables.schema import Schema
from veilfit.tables.source import Source

T = TypeVar("T")
_BATCH_ROWS = 20_000
"""So few rows, times their weights and integers of a million, add up exactly in floating point."""
_HELD_VALUES, _HELD_BYTES = 4_000_000, 64_000_000
"""How much stays in memory between queries, as typed values and as encoded batches. No answer depends on it."""


def people_of(source: Source) -> Integers:
    """Number the person of every row, labelled or not. A row with no id gets -1."""
    return Dataset(source, Schema(()), None, 0).known_people()


class WeightedRows:
    def __init__(self, dataset: Dataset, unit: Unit) -> None:
        self._dataset = dataset
        self._held: list[pd.DataFrame] = []
        self._encoded: tuple[Encoding, _Spooled] | None = None
        self.whole = units.WEIGHT if unit == "person" else 1
        """What all of a unit's rows weigh, at most."""
        self._weights: NDArray[Any] = np.broadcast_to(np.int8(1), dataset.n_rows)
        self._first: NDArray[np.bool_] = np.broadcast_to(True, dataset.n_rows)
        if unit == "person" and dataset.n_rows:
            people = dataset.known_people()
            self._weights, self._first = units.weights(people).astype(np.int16), units.ranks(people) == 0

    def select(self, names: Sequence[str]) -> "WeightedRows":
        rows = copy.copy(self)
        rows._dataset, rows._held = self._dataset.select(names), list(self._held)
        return rows

    def reweighted(self, second: NDArray[np.bool_], weights: Weights) -> "WeightedRows":
        """Return rows that each were a unit, weighing the first of two fractions or, where `second`, the other.

        A query that cannot take weights gets only the rows that weigh 1.
        """
        rows, scale = copy.copy(self), math.lcm(*(weight.denominator for weight in weights))
        rows.whole, rows._encoded = scale, None
        rows._weights = np.array([int(weight * scale) for weight in weights], np.int16)[
            second.astype(np.int8)
        ]
        rows._first = rows._weights == scale
        return rows

    def one_each(self, function: Callable[[pd.DataFrame], pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Yield `function` of each batch, with only each unit's first row."""
        start = 0
        for result in self.map(function):
            yield result[self._first[start : (start := start + len(result))]]

    def encoded(self, encoding: Encoding) -> Iterator[tuple[Batch, Integers]]:
        """Yield each batch as encoded, with its rows' weights. The latest encoding's batches are kept."""
        if self._encoded is None or self._encoded[0] is not encoding:
            self._encoded = None
            self._encoded = encoding, _Spooled(self._encode(encoding))
        return ((arrays[1:], arrays[0].astype(np.int64)) for arrays in self._encoded[1])

    def _encode(self, encoding: Encoding) -> Iterator[Batch]:
        start = 0
        for kept, batch in self.map(encoding.encode):
            yield self._weights[start : (start := start + len(kept))][kept], *batch

    def map(self, function: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        """Yield `function` of each batch. A table with no rows is one empty batch."""
        dataset, sliced = self._dataset, partial(_sliced, function)
        if not self._held and dataset.n_rows * len(dataset.columns) <= _HELD_VALUES:
            self._held.append(concatenate(dataset.map(pd.DataFrame)) if dataset.n_rows else dataset.collect())
        for results in map(sliced, self._held) if self._held else dataset.map(sliced, "Counting"):
            yield from results


def _sliced(function: Callable[[pd.DataFrame], T], frame: pd.DataFrame) -> list[T]:
    starts = range(0, len(frame), _BATCH_ROWS)
    return [function(frame[s : s + _BATCH_ROWS]) for s in starts] if len(starts) > 1 else [function(frame)]


class _Spooled:
    """Batches that can be read again and again. Those past `_HELD_BYTES` go to a temporary file with no name."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._held: list[Batch] = []
        self._lengths: list[int] = []
        self._file, n_bytes = tempfile.SpooledTemporaryFile(1), 0  # noqa: SIM115 - it lives as long as this
        weakref.finalize(self, self._file.close)
        for batch in batches:
            if (n_bytes := n_bytes + sum(array.nbytes for array in batch)) <= _HELD_BYTES:
                self._held.append(batch)
                continue
            self._lengths.append(len(batch))
            for array in batch:
                np.save(self._file, array, allow_pickle=False)

    def __iter__(self) -> Iterator[Batch]:
        yield from self._held
        self._file.seek(0)
        for length in self._lengths:
            yield tuple(np.load(self._file, allow_pickle=False) for _ in range(length))
