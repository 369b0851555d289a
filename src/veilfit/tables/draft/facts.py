"""What a table's rows suggest for each column, as the keys of a schema file."""

import datetime
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from veilfit.errors import InputError
from veilfit.tables.dataset import Dataset
from veilfit.tables.draft.suggestions import Range, suggest
from veilfit.tables.identifiers.gate import find_identifiers, unscreened
from veilfit.tables.reading import survey_table
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.source import Source
from veilfit.tables.spelling import category_positions
from veilfit.tables.types.inference import category_counts, infer_column
from veilfit.tables.types.notation import Habits
from veilfit.tables.types.survey import Survey

_FEWEST_ROWS = 10
"""A rarer category is not suggested: it may point to one person."""
_MOST_CATEGORIES = 500
_MOST_CODES = 10


@dataclass(frozen=True)
class Facts:
    """One column's draft. It is copied from the rows, with no noise."""

    name: str
    notation: dict[str, Any] = field(default_factory=dict)
    """The type, and how its values are written. An empty column has none."""
    values: dict[str, Any] = field(default_factory=dict)
    """Bounds and decimals, or categories."""
    rules: dict[str, Any] = field(default_factory=dict)
    codes: list[int] = field(default_factory=list)
    """The few integers of a column that may stand for categories."""
    n_rare: int = 0
    """How many categories were too rare to list."""
    error: str | None = None
    """Why the column cannot be typed."""
    repeated_id: bool = False
    identifier: str | None = None
    """Why the column looks like one."""


def draft_facts(source: Source) -> tuple[list[Facts], int]:
    """Return each column's facts, and the number of rows. A column that names people gets only that remark."""
    source = source.without_indexes()
    surveys, n_rows = survey_table(source, dict.fromkeys(source.names, Declared()))
    habits, columns, facts = Habits.of(surveys.values(), source.separator), {}, {}
    for finding in find_identifiers(source, unscreened(source, None)):
        repeats = "person" in finding.remedies
        facts[finding.column] = Facts(finding.column, repeated_id=repeats, identifier=f"it {finding.reason}")
    for name, found in surveys.items():
        if name in facts:
            continue
        try:
            columns[name] = infer_column(name, found, Declared(), habits)
        except InputError as error:
            facts[name] = Facts(name, error=str(error))
    ranges, rules = (
        suggest(Dataset(source, Schema(tuple(columns.values())), None, n_rows)) if columns else ({}, {})
    )
    for name, column in columns.items():
        own = Facts(name, _notation(column, surveys[name]), rules=_rules(rules.get(name, Declared())))
        if column.is_category:
            own = _with_categories(own, column, surveys[name])
        elif name in ranges and column.kind != "time":
            own = _with_bounds(own, column, ranges[name])
        facts[name] = own
    return [facts[name] for name in surveys], n_rows


def _notation(column: Column, found: Survey) -> dict[str, Any]:
    if not found.present and not column.is_category:
        return {}
    keys: dict[str, Any] = {"type": column.kind}
    if column.decimal and found.signs.keys() & {"comma", "either mark"}:
        keys["decimal"] = column.decimal
    if column.day_first is not None:
        keys["day_first"] = column.day_first
    return keys


def _with_bounds(facts: Facts, column: Column, extent: Range) -> Facts:
    if column.kind in ("date", "datetime"):
        first, last = datetime.date(_year(extent.low), 1, 1), datetime.date(_year(extent.high), 12, 31)
        if column.kind == "datetime":
            last = datetime.datetime.combine(last, datetime.time(23, 59, 59))
        return replace(facts, values={"bounds": [first, last]})
    low, high = extent.round_bounds()
    if column.kind == "number":
        decimals = {"decimals": int(extent.decimals)} if extent.decimals < math.inf else {}
        return replace(facts, values={"bounds": [low, high], **decimals})
    few = extent.high - extent.low < _MOST_CODES
    codes = list(range(int(extent.low), int(extent.high) + 1)) if few else []
    return replace(facts, values={"bounds": [math.floor(low), math.ceil(high)]}, codes=codes)


def _year(days: float) -> int:
    day = math.floor(days) + datetime.date(1970, 1, 1).toordinal()
    return datetime.date.fromordinal(min(max(day, 1), datetime.date.max.toordinal())).year


def _with_categories(facts: Facts, column: Column, found: Survey) -> Facts:
    names, spelled = column.categories or (), category_counts(replace(column, categories=None), found)
    counts: Counter[int] = Counter()
    for place, count in zip(category_positions(list(spelled), names), spelled.values(), strict=True):
        counts[place] += count
    common = {place for place, count in counts.most_common(_MOST_CATEGORIES) if count >= _FEWEST_ROWS}
    listed = [name for place, name in enumerate(names) if place in common]
    return replace(facts, values={"categories": listed} if listed else {}, n_rare=len(names) - len(listed))


def _rules(rule: Declared) -> dict[str, Any]:
    keys = {"at_least": rule.at_least, "only_if": {name: list(values) for name, values in rule.only_if}}
    return {key: value for key, value in keys.items() if value}
