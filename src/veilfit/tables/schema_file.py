"""The schema file, in which an owner declares types, bounds and categories."""

import datetime
import math
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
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
    *("cuts", "step", "identifier", "aliases"),
)
_MOST_DECIMALS = 15
_NUMBER = int | float | np.integer | np.floating
_VALUE = _NUMBER | str | datetime.date | datetime.time
_YEARS = range(1000, 10_000)
_LAST_MOMENT = 1 - 1 / (1000 * SECONDS_A_DAY)
"""Of a day. Times are held to the millisecond."""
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
    if set(content) - {"optional"} != {"columns"} or not isinstance(columns, Mapping):
        raise InputError(
            f"{origin} must hold one section for each column, such as [columns.age], and no other."
        )
    if not isinstance(optional := content.get("optional", False), bool):
        raise InputError(f"{origin}: optional must be true or false.")
    declared = {str(name): _declared(entry, f'{origin}, column "{name}"') for name, entry in columns.items()}
    return {name: replace(known, optional=optional) for name, known in declared.items()}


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
    for key in ("bounds", "cuts", "at_least"):
        if key in entry and kind in ("category", "boolean"):
            raise InputError(f"{where}: only numbers, dates and times take {key}.")
    if not isinstance(entry.get("at_least", ""), str):
        raise InputError(f'{where}: at_least must be the name of a column, such as "admitted".')
    if entry.get("decimal") not in (None, ".", ","):
        raise InputError(f'{where}: decimal must be "." or ",".')
    for key in ("day_first", "ordered", "identifier"):
        if not isinstance(entry.get(key, False), bool):
            raise InputError(f"{where}: {key} must be true or false.")
    if entry.get("ordered") and categories is None:
        raise InputError(f"{where}: ordered needs the categories, listed from least to most.")
    kind, implied = _family(entry, kind)
    bounds = _bounds(entry["bounds"], kind or implied, where) if "bounds" in entry else None
    return Declared(
        kind=kind,
        implied=implied,
        categories=categories,
        bounds=bounds,
        decimal=entry.get("decimal"),
        day_first=entry.get("day_first"),
        missing=_texts(entry, "missing", where) or (),
        ordered=entry.get("ordered", False),
        decimals=entry.get("decimals"),
        at_least=entry.get("at_least"),
        only_if=_conditions(entry["only_if"], where) if "only_if" in entry else (),
        cuts=_cuts(entry["cuts"], kind or implied, bounds, where) if "cuts" in entry else (),
        step=_step(entry, kind or implied, bounds, where) if "step" in entry else None,
        identifier=entry.get("identifier", False),
        aliases=_aliases(entry["aliases"], categories or (), where) if "aliases" in entry else (),
    )


def _aliases(given: Any, categories: tuple[str, ...], where: str) -> tuple[tuple[str, str], ...]:
    pairs = (
        [(spell(k).strip(), spell(v).strip()) for k, v in given.items()] if isinstance(given, Mapping) else []
    )
    if not pairs or not {category for _, category in pairs} <= set(categories):
        raise InputError(
            f'{where}: aliases must give other spellings of listed categories, as {{ F = "female" }}.'
        )
    if set(map(fold, categories)) & {fold(other) for other, _ in pairs}:
        raise InputError(f"{where}: an alias cannot be a category too.")
    return tuple(pairs)


def _conditions(rule: Any, where: str) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(rule, Mapping) or not rule or any(values in ([], ()) for values in rule.values()):
        raise InputError(f'{where}: only_if must give columns and their values, as {{ smoked = ["yes"] }}.')
    lists = {name: values if isinstance(values, list | tuple) else [values] for name, values in rule.items()}
    return tuple((str(name), _texts(lists, name, f"{where}, only_if") or ()) for name in lists)


def _texts(entry: Mapping[str, Any], key: str, where: str) -> tuple[str, ...] | None:
    if key not in entry:
        return None
    values = entry[key]
    if not isinstance(values, list | tuple) or not all(isinstance(v, _VALUE) for v in values):
        raise InputError(f"{where}: {key} must be a list of texts, numbers or dates.")
    return tuple(spell(value).strip() for value in values)


def _family(entry: Mapping[str, Any], kind: Kind | None) -> tuple[Kind | None, Kind | None]:
    """Return a column's type, or else the widest type of the family that its other keys imply."""
    if kind is not None:
        return kind, None
    for key in ("bounds", "cuts"):
        if isinstance(values := entry.get(key), list | tuple) and values:
            if isinstance(values[0], datetime.time) or _is_clock(values[0]):
                return "time", None
            if isinstance(values[0], str | datetime.date):
                return None, "datetime"
    if "day_first" in entry:
        return None, "datetime"
    return None, "number" if entry.keys() & {"bounds", "cuts", "step", "decimal"} else None


def _bounds(pair: Any, kind: Kind | None, where: str) -> tuple[float, float]:
    """Return bounds in the units of the column's numbers. The upper one takes in all of its day or year."""
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise InputError(f"{where}: bounds must be two numbers, dates or times, as [low, high].")
    low, high = _span(pair[0], kind, where, "bounds")[0], _span(pair[1], kind, where, "bounds")[1]
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise InputError(f"{where}: bounds must be finite, with the lower one first.")
    if kind in ("integer", "date", "time") and math.ceil(low) > math.floor(high):
        raise InputError(f"{where}: no whole value lies within the bounds.")
    return low, high


def _cuts(
    values: Any, kind: Kind | None, bounds: tuple[float, float] | None, where: str
) -> tuple[float, ...]:
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"{where}: cuts must be a list of thresholds, such as [15, 65].")
    limits.check(len(values), limits.CLASSES - 1, where, "cuts")
    cuts = tuple(_span(value, kind, where, "cuts")[0] for value in values)
    if not all(map(math.isfinite, cuts)) or any(low >= high for low, high in pairwise(cuts)):
        raise InputError(f"{where}: cuts must be finite, each above the one before.")
    if bounds is not None and not (bounds[0] < cuts[0] and cuts[-1] <= bounds[1]):
        raise InputError(f"{where}: each of the cuts must have values on both sides, within the bounds.")
    return cuts


def _step(
    entry: Mapping[str, Any], kind: Kind | None, bounds: tuple[float, float] | None, where: str
) -> float:
    step = entry["step"]
    if kind not in ("number", "integer"):
        raise InputError(f"{where}: only a column of numbers takes step.")
    if isinstance(step, bool) or not isinstance(step, _NUMBER) or not 0 < step <= sys.float_info.max:
        raise InputError(f"{where}: step must be a number above 0.")
    places = 0 if kind == "integer" else entry.get("decimals")
    if places is not None and round(step, places) != step:
        raise InputError(f"{where}: step has more decimal places than the column's values may have.")
    if bounds is not None:
        low, high = (Fraction(str(end)) / Fraction(str(step)) for end in bounds)
        if math.ceil(low) > high:
            raise InputError(f"{where}: no multiple of step lies within the bounds.")
    return float(step)


def _is_clock(value: Any) -> bool:
    return isinstance(value, str) and ":" in value[1:3]


def _span(value: Any, kind: Kind | None, where: str, key: str) -> tuple[float, float]:
    """Return the least and greatest of a column's numbers that a value covers, as a year covers its days."""
    scale = SCALES[kind or "number"]
    try:
        if isinstance(value, bool):
            raise TypeError
        if scale == "dates":
            return _days(value, whole=kind == "date")
        if scale == "numbers" and isinstance(value, str):
            raise TypeError
        number = _seconds(value) if scale == "times" else float(value)
    except (TypeError, ValueError, OverflowError):
        example = {"dates": "2024-12-31, or years", "times": "09:30:00, or hours", "numbers": "120"}[scale]
        raise InputError(
            f"{where}: {key} must be of the column's own type: {scale} such as {example}."
        ) from None
    return number, number


def _seconds(value: Any) -> float:
    if isinstance(value, str):
        value = 24 if value in ("24:00", "24:00:00") else datetime.time.fromisoformat(value.zfill(5))
    if isinstance(value, datetime.time):
        return float(value.hour * 3600 + value.minute * 60 + value.second)
    if not 0 <= value <= 24:
        raise ValueError
    return float(min(round(value * 3600), SECONDS_A_DAY - 1))


def _days(value: Any, whole: bool) -> tuple[float, float]:
    if isinstance(value, _NUMBER):
        value = spell(float(value))
    if isinstance(value, str) and value.isdecimal() and int(value) in _YEARS:
        first, last = datetime.date(int(value), 1, 1), datetime.date(int(value), 12, 31)
    elif isinstance(value, str):
        reader = datetime.date if len(value) <= len("2024-12-31") else datetime.datetime
        first = last = reader.fromisoformat(value)
    elif isinstance(value, datetime.date):
        first = last = value
    else:
        raise TypeError
    low, high = (pd.Timestamp(end).timestamp() / SECONDS_A_DAY for end in (first, last))
    return low, high if whole or isinstance(last, datetime.datetime) else high + _LAST_MOMENT
