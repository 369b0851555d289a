"""The rules that an owner declares between columns: `at_least` and `only_if`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from veilfit.errors import InputError, listing, suggestion
from veilfit.tables.schema import Column, Declared, Kind, Schema
from veilfit.tables.spelling import name_positions
from veilfit.tables.types.conversion import typed

SCALES: dict[Kind, str] = {
    "number": "numbers",
    "integer": "numbers",
    "date": "dates",
    "datetime": "dates",
    "time": "times",
}
"""Two columns can be compared if they have the same scale."""


def resolve_rules(declared: Mapping[str, Declared], names: Sequence[str]) -> dict[str, Declared]:
    """Spell the columns that rules name as the table does, and drop the rules of columns that are left out."""

    def find(other: str, name: str, key: str) -> str:
        (place,) = name_positions([other], names)
        if place < 0:
            raise InputError(
                f'The schema gives column "{name}" the rule {key}, but the table has no column "{other}", or it is '
                f"left out. {suggestion(other, names, otherwise='Keep that column, or remove the rule.')}"
            )
        return names[place]

    kept, resolved = set(names), {}
    for name, known in declared.items():
        if name not in kept:
            resolved[name] = replace(known, at_least=None, only_if=())
            continue
        if known.optional:
            places = name_positions(known.depends_on, names)
            absent = {other for other, place in zip(known.depends_on, places, strict=True) if place < 0}
            only_if = tuple(rule for rule in known.only_if if rule[0] not in absent)
            known = replace(
                known, at_least=None if known.at_least in absent else known.at_least, only_if=only_if
            )
        resolved[name] = replace(
            known,
            at_least=None if known.at_least is None else find(known.at_least, name, "at_least"),
            only_if=tuple((find(other, name, "only_if"), values) for other, values in known.only_if),
        )
    rule_order(resolved)
    return resolved


def rule_order(declared: Mapping[str, Declared]) -> list[str]:
    """List the columns that take part in rules, each after the columns that its own rules name."""
    graph = {name: known.depends_on for name, known in declared.items() if known.depends_on}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise InputError(
            f"The schema's rules form a circle through {listing(error.args[1][1:])}. Remove one of them."
        ) from None


def check_rules(schema: Schema, declared: Mapping[str, Declared]) -> None:
    """Refuse resolved rules that do not suit the types of their columns. `schema` includes the label."""
    for column in schema:
        known = declared.get(column.name, Declared())
        if known.at_least is not None:
            other = schema[known.at_least]
            if column.kind not in SCALES or SCALES[column.kind] != SCALES.get(other.kind):
                raise InputError(
                    f'The rule at_least compares column "{column.name}" ({column.kind}) with "{other.name}" '
                    f"({other.kind}). Both must hold numbers, both dates, or both times."
                )
        for name, values in known.only_if:
            condition = schema[name]
            if declared.get(name, Declared()).categories is None:
                condition = replace(condition, categories=None)
            if (unknown := pd.isna(_read(condition, values)[name])).any():
                raise InputError(
                    f'The rule only_if of column "{column.name}" lists {listing(np.array(values)[unknown])}, '
                    f'which column "{name}" ({condition.kind}) cannot hold.'
                )


def _read(column: Column, values: Sequence[str]) -> pd.DataFrame:
    """Type values from the schema, which are in the standard notation whatever the table's is."""
    plain = Column(column.name, column.kind, column.categories, coded_as=column.coded_as)
    return pd.DataFrame({column.name: typed(pa.array(values, pa.string()), plain)})


def is_among(frame: pd.DataFrame, column: Column, values: Sequence[str]) -> NDArray[np.bool_]:
    """Tell which typed rows hold one of the values that an `only_if` lists. A missing value is none of them."""
    if not column.is_category:
        return np.isin(column.numbers(frame), column.numbers(_read(column, values)))
    held = frame[column.name].astype("category").array
    spelled = pa.array(map(str, held.categories), pa.string())
    listed = _read(replace(column, categories=None), values)[column.name].cat.categories
    # Matching the column's spellings against the list, not the list against them, finds every variant.
    matches = typed(spelled, Column(column.name, "category", tuple(listed), coded_as=column.coded_as))
    return np.append(matches.codes >= 0, False)[held.codes]


def broken_rules(
    frame: pd.DataFrame, schema: Schema, declared: Mapping[str, Declared]
) -> dict[str, NDArray[np.bool_]]:
    """Tell which typed rows break each resolved rule, by its description.

    A missing value breaks no `at_least`. A rule is passed over if `schema` lacks one of its columns.
    """
    names, broken = set(schema.names), {}
    for column in schema:
        known = declared.get(column.name, Declared())
        if known.at_least in names and column.kind in SCALES and schema[known.at_least].kind in SCALES:
            below = column.numbers(frame) < schema[known.at_least].numbers(frame)
            broken[f"{column.name} at least {known.at_least}"] = below
        if known.only_if and all(name in names for name, _ in known.only_if):
            met = np.all([is_among(frame, schema[name], values) for name, values in known.only_if], axis=0)
            conditions = " and ".join(f"{name} is {' or '.join(values)}" for name, values in known.only_if)
            broken[f"{column.name} only if {conditions}"] = frame[column.name].notna().to_numpy() & ~met
    return broken
