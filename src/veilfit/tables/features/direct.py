"""The short way from a table in memory to `Features.values`, for cells that need no reading.

Typing a table costs milliseconds for each column, however few its rows. Finite numbers, and categories spelled
as in training, are what they seem. Any other column goes the usual way, with its checks and its warnings.
"""

from typing import Any

import numpy as np
import pandas as pd

from veilfit.arrays import Floats, sparse
from veilfit.tables.reading import conform
from veilfit.tables.schema import Schema
from veilfit.tables.source import open_source

_NUMBERS = "fiub"
"""NumPy's kinds of type."""
_FEW_ROWS = 64
"""So many are looked up one by one in less time than it takes to find the distinct ones."""


class DirectReader:
    def __init__(self, schema: Schema) -> None:
        self._schema, self._names = schema, schema.names
        is_plain = [
            not (column.missing or column.aliases or column.percent or column.cuts) for column in schema
        ]
        kinds = np.array([column.kind for column in schema])
        self._is_number = np.isin(kinds, ("number", "integer", "boolean")) & is_plain
        self._is_boolean, largest = kinds == "boolean", np.finfo(float).max
        self._low, self._high = np.array([column.bounds or (-largest, largest) for column in schema]).T
        self._codes = {
            place: {name: float(code) for code, name in enumerate(column.categories)}
            for place, column in enumerate(schema)
            if is_plain[place] and column.categories and column.coded_as == "category"
        }
        self._has_text = not self._is_number.all()
        self._is_unbounded = not any(column.bounds for column in schema)

    def read(self, table: Any) -> Any:
        """Return the values of a pandas table, an array or a sparse matrix, or None to leave it all to `conform`."""
        if isinstance(table, pd.DataFrame):
            return self._read_frame(table) if len(table) and not self._schema.is_sparse else None
        if not (isinstance(table, np.ndarray) or sparse.issparse(table)) or self._has_text:
            return None
        if table.shape[1:] != (len(self._names),) or not table.shape[0] or table.dtype.kind not in _NUMBERS:
            return None
        if type(table) is np.ndarray:
            values = table.astype(np.float64, copy=False)
            return None if self._misfits(values).any() else values
        if isinstance(table, np.ndarray) or not self._is_unbounded or self._is_boolean.any():
            return None
        values = sparse.csr_array(table, dtype=np.float64, copy=True)
        values.sum_duplicates()
        return None if np.isinf(values.data).any() else values

    def _read_frame(self, table: pd.DataFrame) -> Floats | None:
        names = table.columns.tolist()
        if len(set(names)) < len(names) or not set(names).issuperset(self._names):
            return None
        if names == self._names and not self._has_text and all(map(_holds_numbers, table.dtypes.tolist())):
            values = table.to_numpy(np.float64, copy=True, na_value=np.nan)
            unread = self._misfits(values)
        else:
            values, unread = (
                np.zeros((len(table), len(self._names)), order="F"),
                np.zeros(len(self._names), bool),
            )
            for place, name in enumerate(self._names):
                column = self._read_column(place, table[name])
                values[:, place], unread[place] = (np.nan, True) if column is None else (column, False)
            unread |= self._misfits(values)
        if unread.any():
            rest = Schema(tuple(column for column, left in zip(self._schema, unread, strict=True) if left))
            values[:, unread] = rest.numbers(conform(open_source(table[rest.names]), rest).collect())
        return values

    def _read_column(self, place: int, cells: pd.Series) -> Any:
        if self._is_number[place] and _holds_numbers(cells.dtype):
            return cells.to_numpy(np.float64, na_value=np.nan)
        if place not in self._codes:
            return None
        try:
            of_row, distinct = (slice(-1), cells) if len(cells) <= _FEW_ROWS else cells.array.factorize()
        except TypeError:  # A cell holds a list, or the like.
            return None
        # Among Python objects, 1 would stand for True and 1.0 as well.
        types = (str,) if cells.dtype == object else (str, int)
        known = self._codes[place]
        codes = [
            known.get(str(value), -1) if type(value) in types else _gap(value) for value in distinct.tolist()
        ]
        return None if -1 in codes else np.array([*codes, np.nan])[of_row]

    def _misfits(self, values: Floats) -> Any:
        """Mark the columns of numbers with a value that the usual way would clip or refuse."""
        misfits = ((values < self._low) | (values > self._high)).any(axis=0)
        if self._is_boolean.any():
            flags = values[:, self._is_boolean]
            misfits[self._is_boolean] |= ((flags != 0) & (flags != 1) & ~np.isnan(flags)).any(axis=0)
        return misfits


def _gap(value: object) -> float:
    """Return NaN for a missing value, and otherwise -1."""
    return np.nan if value is None or value is pd.NA or (isinstance(value, float) and np.isnan(value)) else -1


def _holds_numbers(dtype: Any) -> bool:
    return dtype.kind in _NUMBERS and not isinstance(dtype, pd.SparseDtype)
