"""Tables that are already in memory: pandas, Polars, Arrow, NumPy and SciPy sparse."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from veilfit.arrays import sparse
from veilfit.errors import InputError
from veilfit.tables import limits
from veilfit.tables.cells import Cells, batch_rows
from veilfit.tables.formats.arrays import arrow_cells, cell_text
from veilfit.tables.formats.grid import check_names

LABEL_NAME = "label"
"""The name of a label that comes without one."""


@dataclass(frozen=True)
class LoadedPart:
    names: Sequence[str]
    cells: tuple[Cells, ...]
    empty: Cells | None = None
    """The types of a table that has no rows."""

    @property
    def size(self) -> int:
        return sum(values.nbytes for cells in self.cells for values in cells.columns.values())

    def batches(self) -> Iterator[Cells]:
        return iter(self.cells)

    def specimen(self) -> Cells:
        return self.cells[0] if self.cells else self.empty or Cells({}, np.arange(0), "")


def has_names(table: Any) -> bool:
    """Tell a table whose columns have names from an array."""
    if sparse.issparse(table):
        return False
    return isinstance(table, pd.DataFrame | Mapping) or (
        hasattr(table, "__arrow_c_stream__") and hasattr(table, "columns")
    )


def sparse_columns(matrix: Any) -> list[pd.arrays.SparseArray]:
    """Split a sparse matrix into pandas' sparse arrays."""
    rows = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    # A cell may be stored in parts. pandas would keep them, and later read their sum, the first or the last.
    rows.sum_duplicates()
    frame = pd.DataFrame.sparse.from_spmatrix(rows.tocsc())
    return [_zero_filled(values.array) for _, values in frame.items()]


def _zero_filled(values: pd.arrays.SparseArray) -> pd.arrays.SparseArray:
    # Some pandas releases give a matrix's implicit zeros the fill value NaN.
    if values.dtype == pd.SparseDtype(np.float64, 0.0):
        return values
    return pd.arrays.SparseArray(
        values.sp_values.astype(np.float64), sparse_index=values.sp_index, fill_value=0.0
    )


def load_table(table: Any, labels: Any = None, *, strict: bool = False) -> LoadedPart:
    """Take a table's columns, and a separate label if given. An array's columns are x1, x2 and so on."""
    names, columns = _columns(table, strict)
    if not columns:
        raise InputError("The table has no columns.")
    n_rows = len(columns[0])
    if labels is not None:
        if np.ndim(labels) != 1 or len(labels) != n_rows:
            raise InputError(f"The table has {n_rows:,} rows, but the labels have shape {np.shape(labels)}.")
        names, columns = (
            [*names, LABEL_NAME],
            [
                *columns,
                _array(pd.Series(np.asarray(labels, dtype=object), dtype=object if strict else None), strict),
            ],
        )
    is_sparse = any(isinstance(values, pd.arrays.SparseArray) for values in columns)
    limits.check(len(names), limits.SPARSE_COLUMNS if is_sparse else limits.COLUMNS, "The table", "columns")
    check_names(names, "The table")
    whole, step = dict(zip(names, columns, strict=True)), batch_rows(len(names))
    if not n_rows:
        return LoadedPart(names, (), arrow_cells(whole, 0, "Row"))
    if is_sparse:
        return LoadedPart(names, (arrow_cells(whole, 0, "Row"),))
    batches = (
        arrow_cells({name: values[start : start + step] for name, values in whole.items()}, start, "Row")
        for start in range(0, n_rows, step)
    )
    return LoadedPart(names, tuple(batches))


def _columns(table: Any, strict: bool) -> tuple[list[str], list[Any]]:
    if isinstance(table, Mapping) and has_names(table):
        given, table = table, pd.DataFrame(table)
        for name, values in given.items():
            if strict and _is_untyped(values):
                # A list stores no type, and pandas chooses one by looking at every row.
                table[name] = pd.Series(values, table.index, dtype=object)
    if isinstance(table, pd.DataFrame):
        return [str(name) for name in table.columns], [_array(values, strict) for _, values in table.items()]
    if has_names(table):
        # Polars' own export gives types that every Arrow kernel takes.
        table = table.to_arrow() if hasattr(table, "to_arrow") else pa.table(table)
        return table.column_names, table.columns
    if np.ndim(table) != 2:
        raise InputError(
            f"Expected a table or a two-dimensional array, but got {type(table).__name__} with {np.ndim(table)} "
            "dimensions. One row is a table with one row."
        )
    if sparse.issparse(table):
        limits.check(table.shape[1], limits.SPARSE_COLUMNS, "The table", "columns")
        columns = sparse_columns(table)
    else:
        frame = pd.DataFrame(table, dtype=object if strict and _is_untyped(table) else None)
        columns = [_array(values, strict) for _, values in frame.items()]
    return [f"x{index + 1}" for index in range(len(columns))], columns


def _is_untyped(values: Any) -> bool:
    return isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.dtype == object)


def _array(values: pd.Series, strict: bool) -> Any:
    if isinstance(values.dtype, pd.SparseDtype):
        if values.dtype.fill_value == 0:
            return _zero_filled(values.array)
        values = values.sparse.to_dense()
    if values.dtype.kind == "c":
        raise InputError(f'Complex data not supported: column "{values.name}" holds complex numbers.')
    try:
        # Left to itself, Arrow would choose one type for Python objects by looking at all of them.
        return pa.array(values, pa.string() if strict and values.dtype == object else None, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError, UnicodeError):
        # Mixed Python objects are typed as their texts would be in a file.
        return pa.array(
            [None if gone else cell_text(v) for v, gone in zip(values, values.isna(), strict=True)],
            pa.string(),
        )
