"""Schemas and encodings as stored state."""

from dataclasses import fields

import numpy as np

from veilfit.storage.state import State, Stored
from veilfit.tables import limits
from veilfit.tables.features.encoding import Encoding
from veilfit.tables.schema import KINDS, Column, Schema

_OPTIONAL = [field for field in fields(Column) if field.name not in ("name", "kind")]


def column_state(column: Column) -> State:
    """Return a column's name and type, and whatever else differs from the default."""
    state: State = {"name": column.name, "type": column.kind}
    for field in _OPTIONAL:
        if (value := getattr(column, field.name)) != field.default:
            state[field.name] = list(value) if isinstance(value, tuple) else value
    return state | ({"aliases": [list(pair) for pair in column.aliases]} if column.aliases else {})


def read_column(stored: Stored) -> Column:
    found: State = {"name": stored.text("name"), "kind": stored.text("type", KINDS)}
    found |= {
        name: stored.flag(name)
        for name in (
            "has_missing",
            "sparse",
            "day_first",
            "grouped",
            "percent",
            "ordered",
            "verbatim",
            "lenient",
            "lacks_classes",
        )
        if stored.has(name)
    }
    found |= {name: tuple(stored.items(name, str)) for name in ("categories", "missing") if stored.has(name)}
    if stored.has("coded_as"):
        found["coded_as"] = stored.text("coded_as", ("integer", "number", "boolean"))
    if stored.has("decimal"):
        found["decimal"] = stored.text("decimal", (".", ","))
    if stored.has("zone"):
        found["zone"] = stored.text("zone")
    if stored.has("bounds"):
        pair = stored.items("bounds", int, float)
        stored.require(len(pair) == 2, "a column's bounds are not a pair")
        ends = Stored({"low": pair[0], "high": pair[1]}, stored.origin)
        found["bounds"] = (ends.number("low"), ends.number("high", low=ends.number("low")))
    if stored.has("aliases"):
        pairs = stored.items("aliases", list)
        stored.require(
            all([*map(type, pair)] == [str, str] for pair in pairs), "an alias is not a pair of texts"
        )
        found["aliases"] = tuple(map(tuple, pairs))
    if stored.has("cuts"):
        numbers = (Stored({"cut": cut}, stored.origin) for cut in stored.items("cuts", int, float))
        found["cuts"] = cuts = tuple(float(number.number("cut")) for number in numbers)
        stored.require(list(cuts) == sorted(set(cuts)), "a label's cuts do not rise")
    column = Column(**found)
    stored.require(column.is_category or not column.cuts, "a column with cuts has no classes")
    categories = column.categories or ()
    stored.require(len(set(categories)) == len(categories), "a category is repeated")
    stored.require(column.is_category or column.categories is None, "a column of numbers has categories")
    stored.require(column.kind == "number" or not column.sparse, "a sparse column does not hold numbers")
    try:
        "".join((column.name, *categories, *column.missing)).encode()
        column.classes()
    except (ValueError, OverflowError):
        stored.require(False, "a name or a class cannot be read")
    return column


def schema_state(schema: Schema) -> list[State]:
    return [column_state(column) for column in schema]


def read_columns(stored: Stored, name: str = "columns", *, closed: bool = False) -> Schema:
    """Read a schema. With `closed`, every category column must list its categories."""
    entries = stored.children(name)
    stored.require(0 < len(entries) <= limits.SPARSE_COLUMNS, "it has no columns, or too many")
    schema = Schema(tuple(map(read_column, entries)))
    stored.require(len(set(schema.names)) == len(schema), "a column is repeated")
    listed = all(column.categories is not None for column in schema if column.is_category)
    stored.require(listed or not closed, "a column lacks its categories")
    return schema


def encoding_state(encoding: Encoding) -> State:
    """Return what an encoding adds to its schema."""
    return {"means": np.array([encoding.means.get(name, 0.0) for name in encoding.schema.names])}


def read_encoding(stored: Stored, schema: Schema) -> Encoding:
    encoding = Encoding(
        schema, dict(zip(schema.names, stored.floats("means", (len(schema),)).tolist(), strict=True))
    )
    stored.require(0 < encoding.width <= limits.ENCODED_WIDTH, "its encoded width is out of range")
    return encoding
