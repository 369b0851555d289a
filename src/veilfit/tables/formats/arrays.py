"""Arrow's many types as the few that the typing rules know."""

import re
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from veilfit.errors import InputError
from veilfit.tables import limits
from veilfit.tables.cells import Cells
from veilfit.tables.formats.grid import check_names
from veilfit.tables.spelling import spell

ROW_NUMBERS = re.compile(r"__index_level_\d+__|__null_dask_index__")
"""The names under which pandas, Spark and Dask save an index that has none."""

# pandas tells Arrow of its periods and intervals only when it first converts one. Until then, a file's periods
# would be read as the integers that store them.
pa.array(pd.array([], dtype="period[D]"))


def column_names(schema: pa.Schema, origin: str) -> list[str]:
    """Return a stored table's columns, less its row numbers."""
    names = [name for name in schema.names if not ROW_NUMBERS.fullmatch(name)]
    if not names:
        raise InputError(f"{origin} has no columns.")
    limits.check(len(names), limits.COLUMNS, origin, "columns")
    check_names(names, origin)
    return names


def stored_indexes(schema: pa.Schema) -> tuple[str, ...]:
    """Return the columns that pandas saved as the table's index."""
    with suppress(ValueError, LookupError, TypeError):
        return tuple(name for name in schema.pandas_metadata["index_columns"] if isinstance(name, str))
    return ()


def arrow_cells(columns: Mapping[str, Any], rows_before: int, place: str) -> Cells:
    """Make a batch. A column of a type that has no rule stays as it is, and `Cells.column` refuses it."""
    plain = {name: _plain(values) for name, values in columns.items()}
    return Cells(plain, rows_before + 1 + np.arange(len(next(iter(plain.values())))), place)


def specimen_of(schema: pa.Schema, names: Sequence[str]) -> Cells:
    """Return a batch with a stored table's types and no rows. A column of the type null is left out."""
    typed = {
        name: pa.nulls(0, kind) for name in names if not pa.types.is_null(kind := schema.field(name).type)
    }
    return Cells({name: _plain(values) for name, values in typed.items()}, np.arange(0), "")


def cell_text(value: object) -> str:
    r"""Write any Python value as text. What UTF-8 cannot hold is escaped, so that it changes no other cell.

    >>> cell_text(b"Bern"), cell_text(b"Z\xfcrich")
    ('Bern', 'Z\\xfcrich')
    """
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode(errors="backslashreplace")
    # Arrow takes a subclass of str, such as an enum, by its characters, whatever it prints as.
    return (value if isinstance(value, str) else spell(value)).encode(errors="backslashreplace").decode()


def _plain(values: Any) -> Any:
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if not isinstance(values, pa.Array):
        return values
    kind, types = values.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(_from_extension(values))
    if types.is_dictionary(kind):
        decoded = _plain(values.dictionary).take(values.indices)
        return decoded if types.is_nested(decoded.type) else decoded.dictionary_encode()
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_nested(kind):
        return values
    if types.is_decimal(kind):
        # Arrow's own cast to a float is not the nearest one, and would round a long id.
        if kind.scale:
            return values.cast(pa.string()).cast(pa.float64())
        return values.cast(pa.int64() if kind.precision <= 18 else pa.string())
    if types.is_floating(kind) or types.is_null(kind):
        return values.cast(pa.float64())
    if types.is_timestamp(kind) or types.is_date(kind):
        return values.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False)
    if types.is_duration(kind):
        return pa.array(values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"), from_pandas=True)
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([None if raw is None else cell_text(raw) for raw in values.to_pylist()], pa.string())
    except pa.ArrowNotImplementedError:
        return values


def _from_extension(values: pa.ExtensionArray) -> pa.Array:
    name = values.type.extension_name
    if name == "pandas.period":
        return pa.array(values.to_pandas().dt.to_timestamp(), from_pandas=True)
    if name == "pandas.interval":
        return pa.array([None if pd.isna(band) else str(band) for band in values.to_pandas()], pa.string())
    if name == "arrow.uuid":
        return pa.array(
            [raw and str(uuid.UUID(bytes=raw)) for raw in values.storage.to_pylist()], pa.string()
        )
    return values.storage.cast(pa.bool_()) if name == "arrow.bool8" else values.storage
