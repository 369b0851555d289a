"""Generalised cells as numbers that a classifier can learn from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.errors import InputError
from veilfit.releases.methods.anonymize.cell_text import is_set, read_ranges, read_set
from veilfit.storage.columns import read_columns, schema_state
from veilfit.storage.state import State, Stored
from veilfit.tables import limits
from veilfit.tables.schema import KINDS, Column, Kind, Schema

_MOST_MEMBERS = 256


@dataclass(frozen=True, eq=False)
class CellDecoder:
    """A range becomes its two ends. A set becomes each member's share of it. Both get a mark for missing values."""

    released: Schema
    """The columns that `apply` takes."""
    quasi: Schema
    """The quasi-identifiers' original types, with the categories that the cells mention most."""

    @classmethod
    def fit(cls, table: pd.DataFrame, schema: Schema, details: Stored) -> "CellDecoder":
        kinds = details.child("quasi_identifiers")
        details.require(
            kinds.values and set(kinds.values) <= set(schema.names), "a quasi-identifier is not a column"
        )
        quasi = []
        for name in kinds.values:
            kind = cast(Kind, kinds.text(name, KINDS))
            details.require(schema[name].is_category, "a quasi-identifier does not hold cells")
            if is_set(kind):
                members = pd.Series(
                    [m for text in table[name].cat.categories for m in read_set(text)], dtype=object
                )
                common = members.value_counts().index[:_MOST_MEMBERS]
                quasi.append(Column(name, "category", tuple(sorted(common))))
            else:
                quasi.append(Column(name, kind))
        # New rows fall in cells that are read for what they say, not looked up among those seen here.
        opened = (Column(c.name, "category") if c.name in kinds.values else c for c in schema)
        decoder = cls(Schema(tuple(opened)), Schema(tuple(quasi)))
        limits.check(len(decoder.schema), limits.COLUMNS, "The decoded release", "columns")
        return decoder

    @cached_property
    def _unchanged(self) -> Mapping[str, Column]:
        """By their new names, which are positions, so that no user's name can clash with a derived one."""
        return {str(place): column for place, column in enumerate(self.released.without(*self.quasi.names))}

    @cached_property
    def schema(self) -> Schema:
        columns = [replace(column, name=name) for name, column in self._unchanged.items()]
        for column in self.quasi:
            width = (len(column.categories or ()) if column.is_category else 2) + 1
            columns += [
                Column(
                    str(len(columns) + offset), "number", has_missing=not column.is_category and offset == 0
                )
                for offset in range(width)
            ]
        return Schema(tuple(columns))

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        unchanged = pd.DataFrame(
            {name: frame[c.name] for name, c in self._unchanged.items()}, index=frame.index
        )
        numbers = np.hstack(
            [_decode(column, frame[column.name].astype("category").array) for column in self.quasi]
        )
        decoded = pd.DataFrame(numbers, index=frame.index, columns=self.schema.names[len(self._unchanged) :])
        return pd.concat([unchanged, decoded], axis=1)

    def to_state(self) -> State:
        return {"quasi": schema_state(self.quasi)}

    @classmethod
    def from_state(cls, stored: Stored, schema: Schema) -> "CellDecoder":
        quasi = read_columns(stored, "quasi", closed=True)
        cells = {column.name for column in schema if column.is_category}
        stored.require(set(quasi.names) <= cells, "a quasi-identifier does not hold cells")
        return cls(schema, quasi)


def _decode(column: Column, cells: pd.Categorical) -> NDArray[np.float64]:
    """Decode each distinct cell once. The last row of the table is for an empty cell, whose code is -1."""
    cells = cells.remove_unused_categories()
    texts = list(cells.categories)
    if column.is_category:
        places = {name: place for place, name in enumerate(column.categories or ())}
        table = np.zeros((len(texts) + 1, len(places) + 1))
        for row, members in enumerate(map(read_set, texts)):
            for member in members:
                if member is None or member in places:
                    table[row, -1 if member is None else places[member]] = 1 / len(members)
    else:
        ends, or_missing = read_ranges(texts, column.kind)
        if not np.isfinite(ends).all():
            raise InputError(
                f'Column "{column.name}" should hold ranges such as [20, 29]. For rows in the original columns, '
                "pass the release's --key."
            )
        table = np.vstack([np.column_stack([ends, or_missing]), np.full(3, np.nan)])
    table[-1, -1] = 1
    return table[cells.codes]
