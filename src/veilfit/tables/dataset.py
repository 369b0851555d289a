"""A typed table that is read in batches, so that it need not fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from veilfit import progress
from veilfit.tables import limits
from veilfit.tables.cells import Cells, batch_rows
from veilfit.tables.people import person_ids
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.source import Source, run_here
from veilfit.tables.types.conversion import as_written, typed

T = TypeVar("T")


def concatenate(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Join typed batches. Category columns stay so even where the batches' sets differ."""
    batches = list(frames)
    if len(batches) == 1:
        return batches[0].reset_index(drop=True)
    categories = [name for name, dtype in batches[0].dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
    # Left to join the sets itself, pandas 2 takes "a" and "a\0b" for one, and gives all such rows the first.
    joined = {
        name: pd.CategoricalDtype(sorted({text for batch in batches for text in batch[name].cat.categories}))
        for name in categories
        if any(batch[name].dtype != batches[0][name].dtype for batch in batches)
    }
    return pd.concat([batch.astype(joined) for batch in batches] if joined else batches, ignore_index=True)


@dataclass(frozen=True)
class _Typing:
    """Types a batch and applies a function to it. It travels to workers, so it holds no rows."""

    columns: tuple[Column, ...]
    names_in_source: Mapping[str, str]
    required: str | None
    hidden: bool

    def __call__(self, function: Callable[[pd.DataFrame], T], cells: Cells) -> tuple[int, list[T]]:
        values = {
            column.name: _read(cells.column(self.names_in_source.get(column.name, column.name)), column)
            for column in self.columns
        }
        frame = pd.DataFrame(values, index=pd.RangeIndex(len(cells.lines)), copy=False)
        if self.required is not None and (absent := frame[self.required].isna()).any():
            frame = frame[~absent].reset_index(drop=True)
        if self.hidden:
            frame = frame.drop(columns=self.required)
        # Encoding widens a batch, so cut it to the size that its encoded form should have.
        step = batch_rows(sum(len(c.categories or "1") for c in self.columns if not c.sparse))
        if len(frame) > step and function is not _whole and not any(column.sparse for column in self.columns):
            pieces = [
                frame.iloc[start : start + step].reset_index(drop=True)
                for start in range(0, len(frame), step)
            ]
        else:
            pieces = [frame] if len(frame) else []
        return len(frame), [function(piece) for piece in pieces]


@dataclass(frozen=True)
class Dataset:
    """A table's typed rows. Each batch is a pandas table of the attributes and the label.

    The functions given to `map` and `fold` may run on other machines, more than once, so they must be
    pure, and draw no noise.
    """

    source: Source
    schema: Schema
    """The attributes."""
    label: Column | None
    """Always a category column, whatever type its classes have."""
    n_rows: int
    labelled_only: bool = False
    """Whether rows with no label are left out. `n_rows` does not count them then."""
    names_in_source: Mapping[str, str] = field(default_factory=dict)
    hidden_label: bool = False
    """Whether the label is kept out of the batches of a `labelled_only` table."""

    @property
    def target(self) -> Column:
        """The label of a table that is known to have one."""
        assert self.label is not None
        return self.label

    @property
    def columns(self) -> Schema:
        """The attributes and the label, in the order of the table."""
        order = {name: position for position, name in enumerate(self.source.names)}
        columns = [*self.schema, *([self.label] if self.label else [])]
        return Schema(tuple(sorted(columns, key=lambda column: order.get(column.name, len(order)))))

    def map(self, function: Callable[[pd.DataFrame], T], description: str = "Reading") -> Iterator[T]:
        """Yield `function` of each batch, in order. No batch is empty."""
        with progress.task(description, self.n_rows) as advance:
            for n_rows, results in self.source.runner(partial(self._typing(), function), self.source.parts):
                yield from results
                advance(n_rows)

    def batches_here(self) -> Iterator[pd.DataFrame]:
        """Yield the batches in this process and with no progress, for a caller that may stop early."""
        for _, frames in run_here(partial(self._typing(), _unchanged), self.source.parts):
            yield from frames

    def _typing(self) -> _Typing:
        required = self.target.name if self.labelled_only else None
        return _Typing(self.columns.columns, self.names_in_source, required, self.hidden_label)

    def fold(self, function: Callable[[pd.DataFrame], T], merge: Callable[[T, T], T], description: str) -> T:
        """Merge `function` of every batch, in order. A table with no rows is one empty batch."""
        return reduce(merge, self.map(function, description)) if self.n_rows else function(self._empty())

    def _empty(self) -> pd.DataFrame:
        columns = self.schema if self.hidden_label else self.columns
        return pd.DataFrame({column.name: typed(pa.array([], pa.string()), column) for column in columns})

    def collect(self) -> pd.DataFrame:
        """Return all the rows at once."""
        width = sum(not column.sparse for column in self.columns)
        remedy = "This step needs the whole table in memory; use a sample of the rows."
        limits.check(self.n_rows * width, limits.CELLS_IN_MEMORY, self.source.origin, "cells", remedy)
        return concatenate(self.map(_whole)) if self.n_rows else self._empty()

    def take(self, wanted: NDArray[np.bool_], description: str) -> pd.DataFrame:
        """Return the marked rows, in order."""
        frames, start = [], 0
        for frame in self.map(_unchanged, description):
            own = wanted[start : (start := start + len(frame))]
            frames.append(frame if own.all() else frame[own])
        return concatenate(frames)

    def select(self, names: Sequence[str]) -> "Dataset":
        """Return the same rows with only some attributes."""
        return replace(self, schema=Schema(tuple(self.schema[name] for name in names)))

    def people(self) -> NDArray[np.int64]:
        """Number each row's person from 0, in the order of the batches. With no person column, each row is one.

        The spellings of an id are one person, and so are all the rows with no id.
        """
        if self.source.person is None:
            return np.arange(self.n_rows)
        return pd.factorize(self.person_ids())[0]

    def known_people(self) -> NDArray[np.int64]:
        """Do as `people`, but give -1 to a row with no id."""
        if self.source.person is None:
            return np.arange(self.n_rows)
        ids = self.person_ids()
        return pd.factorize(ids.mask(ids == ""))[0]

    def person_ids(self) -> pd.Series:
        """Return each row's id in one spelling, or "" for none."""
        name = self.source.person
        assert name is not None
        missing = self.source.declared.get(name, Declared()).missing
        ids = replace(self, schema=Schema((Column(name, "category", missing=missing),)))
        batches = pa.chunked_array(ids.map(partial(_ids, name), "Finding the people"), pa.string())
        return pd.Series(pd.arrays.ArrowExtensionArray(batches))


def _read(values: Any, column: Column) -> Any:
    if column.verbatim:
        return pd.arrays.ArrowExtensionArray(as_written(values, column))
    read = typed(values, column)
    # These may be the caller's own cells, or those that a later pass will read.
    return (
        read.copy() if read is values or (isinstance(read, np.ndarray) and not read.flags.owndata) else read
    )


def _ids(name: str, frame: pd.DataFrame) -> pa.Array:
    ids = frame[name].array
    spelled = person_ids(pa.array([*ids.categories, ""], pa.string())).fill_null("")
    return spelled.take(ids.codes.astype(np.int64) % len(spelled))


def _whole(frame: pd.DataFrame) -> Any:
    """Do as `_unchanged`, for a batch that will be joined to the others and so need not be cut."""
    return frame


def _unchanged(frame: pd.DataFrame) -> Any:
    return frame
