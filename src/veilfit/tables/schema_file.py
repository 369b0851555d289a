"""The schema file, in which an owner declares types, bounds and categories."""

import datetime
import math
import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from veilfit.errors import InputError, suggestion
from veilfit.tables import limits
from veilfit.tables.schema import KINDS, Declared, Kind
from veilfit.tables.spelling import fold, spell

SchemaLike = str | PathLike[str] | Mapping[str, Any]

_KEYS = ("type", "bounds", "categories", "decimal", "day_first", "missing")
_TYPES: dict[str, Kind] = {kind: kind for kind in KINDS}
_TYPES.update(numeric="number", float="number", int="integer", categorical="category", bool="boolean")


def read_schema(schema: SchemaLike | None) -> dict[str, Declared]:
    """Read a schema file, or a mapping of the same shape.

    >>> read_schema({"columns": {"age": {"bounds": [0, 120]}}})["age"].bounds
    (0.0, 120.0)
    """
    if schema is None:
        return {}
    origin, content = "The schema", schema
    if not isinstance(content, Mapping):
        origin = Path(content).name
        try:
            content = tomllib.loads(Path(content).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read the schema {schema}: {error.strerror}.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{origin} is not valid TOML in UTF-8: {error}.") from None
    columns = content.get("columns")
    if set(content) != {"columns"} or not isinstance(columns, Mapping):
        raise InputError(
            f"{origin} must hold one section for each column, such as [columns.age], and no other."
        )
    return {str(name): _declared(entry, f'{origin}, column "{name}"') for name, entry in columns.items()}


def _declared(entry: Any, where: str) -> Declared:
    if not isinstance(entry, Mapping):
        raise InputError(f'{where}: expected a section with keys such as type = "number".')
    for key in entry:
        if key not in _KEYS:
            raise InputError(f'{where}: unknown key "{key}". {suggestion(str(key), _KEYS)}')
    kind = None
    if "type" in entry and (kind := _TYPES.get(fold(str(entry["type"])))) is None:
        raise InputError(f'{where}: unknown type "{entry["type"]}". {suggestion(str(entry["type"]), KINDS)}')
    categories = _texts(entry, "categories", where)
    if categories is not None:
        if kind not in (None, "category"):
            raise InputError(f'{where}: only a column of type "category" takes categories.')
        if not categories or len(set(categories)) < len(categories):
            raise InputError(f"{where}: list each category once, and at least one.")
        limits.check(len(categories), limits.CATEGORIES, where, "categories")
        kind = "category"
    if "bounds" in entry and kind in ("category", "boolean"):
        raise InputError(f"{where}: only numbers and dates take bounds.")
    if entry.get("decimal") not in (None, ".", ","):
        raise InputError(f'{where}: decimal must be "." or ",".')
    if not isinstance(entry.get("day_first", False), bool):
        raise InputError(f"{where}: day_first must be true or false.")
    return Declared(
        kind=kind,
        categories=categories,
        bounds=_bounds(entry["bounds"], kind, where) if "bounds" in entry else None,
        decimal=entry.get("decimal"),
        day_first=entry.get("day_first"),
        missing=_texts(entry, "missing", where) or (),
    )


def _texts(entry: Mapping[str, Any], key: str, where: str) -> tuple[str, ...] | None:
    if key not in entry:
        return None
    values = entry[key]
    if not isinstance(values, list | tuple) or not all(isinstance(v, str | int | float) for v in values):
        raise InputError(f"{where}: {key} must be a list of texts or numbers.")
    return tuple(spell(value).strip() for value in values)


def _bounds(pair: Any, kind: Kind | None, where: str) -> tuple[float, float]:
    try:
        low, high = (
            _days(value) if isinstance(value, str | datetime.date) else float(value) for value in pair
        )
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{where}: bounds must be two numbers or two dates, as [low, high].") from None
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise InputError(f"{where}: bounds must be finite, with the lower one first.")
    if kind in ("integer", "date") and math.ceil(low) > math.floor(high):
        raise InputError(f"{where}: no whole value lies within the bounds.")
    return low, high


def _days(value: str | datetime.date) -> float:
    moment = datetime.datetime.fromisoformat(value) if isinstance(value, str) else value
    return pd.Timestamp(moment).timestamp() / 86_400
