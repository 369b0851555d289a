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
from veilfit.tables.rules import SCALES
from veilfit.tables.schema import KINDS, SECONDS_A_DAY, Declared, Kind
from veilfit.tables.spelling import fold, spell

SchemaLike = str | PathLike[str] | Mapping[str, Any]

_KEYS = (
    *("type", "bounds", "categories", "ordered", "decimals"),
    *("decimal", "day_first", "missing", "at_least", "only_if"),
)
_MOST_DECIMALS = 15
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
    if "decimals" in entry:
        kind = kind or "number"
        if type(entry["decimals"]) is not int or not 0 <= entry["decimals"] <= _MOST_DECIMALS:
            raise InputError(f"{where}: decimals must be a whole number from 0 to {_MOST_DECIMALS}.")
        if kind != "number" and (kind, entry["decimals"]) != ("integer", 0):
            raise InputError(f'{where}: only a column of type "number" takes decimals.')
    for key in ("bounds", "at_least"):
        if key in entry and kind in ("category", "boolean"):
            raise InputError(f"{where}: only numbers, dates and times take {key}.")
    if not isinstance(entry.get("at_least", ""), str):
        raise InputError(f'{where}: at_least must be the name of a column, such as "admitted".')
    if entry.get("decimal") not in (None, ".", ","):
        raise InputError(f'{where}: decimal must be "." or ",".')
    for key in ("day_first", "ordered"):
        if not isinstance(entry.get(key, False), bool):
            raise InputError(f"{where}: {key} must be true or false.")
    if entry.get("ordered") and categories is None:
        raise InputError(f"{where}: ordered needs the categories, listed from least to most.")
    bounds = None
    implied: Kind | None = None
    if "bounds" in entry:
        kind, bounds = _bounds(entry["bounds"], kind, where)
        implied = "datetime" if _bound(entry["bounds"][0])[0] == "dates" else "number"
    elif "day_first" in entry or "decimal" in entry:
        implied = "datetime" if "day_first" in entry else "number"
    return Declared(
        kind=kind,
        implied=None if kind else implied,
        categories=categories,
        bounds=bounds,
        decimal=entry.get("decimal"),
        day_first=entry.get("day_first"),
        missing=_texts(entry, "missing", where) or (),
        ordered=entry.get("ordered", False),
        decimals=entry.get("decimals"),
        at_least=entry.get("at_least"),
        only_if=_conditions(entry["only_if"], where) if "only_if" in entry else (),
    )


def _conditions(rule: Any, where: str) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(rule, Mapping) or not rule or any(values in ([], ()) for values in rule.values()):
        raise InputError(f'{where}: only_if must give columns and their values, as {{ smoked = ["yes"] }}.')
    lists = {name: values if isinstance(values, list | tuple) else [values] for name, values in rule.items()}
    return tuple((str(name), _texts(lists, name, f"{where}, only_if") or ()) for name in lists)


def _texts(entry: Mapping[str, Any], key: str, where: str) -> tuple[str, ...] | None:
    if key not in entry:
        return None
    values = entry[key]
    if not isinstance(values, list | tuple) or not all(isinstance(v, str | int | float) for v in values):
        raise InputError(f"{where}: {key} must be a list of texts or numbers.")
    return tuple(spell(value).strip() for value in values)


def _bounds(pair: Any, kind: Kind | None, where: str) -> tuple[Kind | None, tuple[float, float]]:
    """Return the column's type, which bounds that are times imply, and the bounds in the units of its numbers."""
    try:
        if kind in ("date", "datetime"):
            pair = [str(end) if isinstance(end, int) and end >= 10**7 else end for end in pair]
        (scale, low), (other_scale, high) = map(_bound, pair)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{where}: bounds must be two numbers, dates or times, as [low, high].") from None
    if scale == "times":
        kind = kind or "time"
    if scale != other_scale or (kind is not None and scale not in (SCALES[kind], "numbers")):
        raise InputError(f"{where}: both bounds must be of the column's own type.")
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise InputError(f"{where}: bounds must be finite, with the lower one first.")
    if kind in ("integer", "date", "time") and math.ceil(low) > math.floor(high):
        raise InputError(f"{where}: no whole value lies within the bounds.")
    return kind, (low, high)


def _bound(value: Any) -> tuple[str, float]:
    if isinstance(value, str) and value[2:3] == ":":
        value = datetime.time.fromisoformat(value)
    if isinstance(value, datetime.time):
        return "times", float(value.hour * 3600 + value.minute * 60 + value.second)
    if not isinstance(value, str | datetime.date):
        return "numbers", float(value)
    moment = datetime.datetime.fromisoformat(value) if isinstance(value, str) else value
    return "dates", pd.Timestamp(moment).timestamp() / SECONDS_A_DAY
