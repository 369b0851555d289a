"""Telling the owner of published values that point to one person."""

import pandas as pd

from veilfit.errors import counted, warn
from veilfit.releases.methods.anonymize.anonymity import count_people
from veilfit.releases.methods.anonymize.histogram import Integers
from veilfit.tables.schema import Column

_NEARLY_UNIQUE = 0.1
"""The share of rows with a number or date of their own at which it is an identifier, and no longer a long tail."""


def warn_of_rare_values(
    column: Column, frame: pd.DataFrame, people: Integers | None, *, in_sets: bool
) -> None:
    """Warn if a column's values that only one person has are published: as they are, or `in_sets`."""
    codes, values = pd.factorize(frame[column.name] if column.is_category else column.numbers(frame))
    if not len(values):
        return
    alone = count_people(codes[codes >= 0], None if people is None else people[codes >= 0]) == 1
    if column.is_category and alone.any():
        found = f"has {counted(int(alone.sum()), 'value')} that only one person has"
    elif (share := alone[codes[codes >= 0]].mean()) >= _NEARLY_UNIQUE:
        found = f"is nearly unique: {share:.0%} of its values are one person's alone"
    else:
        return
    fate, remedy = (
        ("The cells' sets spell them out", "give it a --hierarchy")
        if in_sets
        else ("They go out unchanged, and can point to that person", "generalise it with --quasi")
    )
    warn(f'Column "{column.name}" {found}. {fate}. Leave it out with --drop, or {remedy}.')
