"""Moving typed rows between the owner's reading of a table and a release's.

Under a guarantee, a method settles types and spellings privately, so they can differ from the owner's.
"""

from dataclasses import replace

import pandas as pd
import pyarrow as pa

from veilfit.tables.schema import Column, Schema
from veilfit.tables.spelling import category_positions
from veilfit.tables.types.conversion import Spellings, typed

_NUMERIC = ("number", "integer", "boolean")
_DATED = ("date", "datetime")


def retyped(rows: pd.DataFrame, schema: Schema, wanted: Schema, *, keep_new: bool = False) -> pd.DataFrame:
    """Return rows of `schema` as `wanted` would have read them. What does not fit is missing.

    With `keep_new`, a category that `wanted` lacks stays as it is spelled.
    """
    rows, known = rows.copy(deep=False), set(schema.names)
    for column in wanted:
        if column.name in known and not _alike(schema[column.name], column):
            cells = Spellings.of(pa.array(rows[column.name], from_pandas=True))
            plain = Column(column.name, column.kind, column.categories, coded_as=column.coded_as)
            if keep_new and column.is_category:
                found = list(typed(cells.text, replace(plain, categories=None)).categories)
                places = category_positions(found, column.categories or ())
                new = (name for name, place in zip(found, places, strict=True) if place < 0)
                plain = replace(plain, categories=(*(column.categories or ()), *new))
            rows[column.name] = typed(cells.text, plain)[cells.of_row]
    return rows


def _alike(column: Column, other: Column) -> bool:
    if column.is_category or other.is_category:
        return column.kind == other.kind and column.categories == other.categories
    return any({column.kind, other.kind} <= set(kinds) for kinds in (_NUMERIC, _DATED, ("time",)))
