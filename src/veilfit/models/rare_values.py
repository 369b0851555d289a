"""Keeping values that could single a person out, such as a note or a rare code, out of a model's file."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from veilfit.errors import counted, listing
from veilfit.tables.schema import Schema

_ENOUGH_ROWS, _ENOUGH_SHARE = 5, 0.01
"""A category is kept if it has either. One that a single row has is never kept."""


def without_rare_categories(schema: Schema, frame: pd.DataFrame) -> tuple[Schema, tuple[str, ...]]:
    """Return the columns without their rare categories, which then count as missing, and a note if any row has one.

    A model lists each column's categories by name, and so few rows could teach it little.
    """
    least = int(np.clip(math.ceil(_ENOUGH_SHARE * len(frame)), 2, _ENOUGH_ROWS))
    columns, affected, n_values = [], [], 0
    for column in schema:
        if column.is_category and column.categories:
            counts = np.bincount(column.codes(frame) + 1, minlength=len(column.categories) + 1)[1:]
            if rare := np.count_nonzero((counts > 0) & (counts < least)):
                # Unused categories go too. Beside them, the gaps in a declared list would show the rare ones.
                kept = tuple(name for name, n in zip(column.categories, counts, strict=True) if n >= least)
                column = replace(column, categories=kept, has_missing=True)
                affected.append(column.name)
                n_values += int(rare)
        columns.append(column)
    note = (
        f"The model leaves out {counted(n_values, 'value')} of {listing(affected)} that fewer than {least} rows "
        "have, since a rare value could single someone out. They count as missing."
    )
    return Schema(tuple(columns)), (note,) if affected else ()
