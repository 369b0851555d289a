"""The draft as TOML. Names, types and notation are in force; whatever quotes a value is commented out."""

import datetime
import json
import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from veilfit.errors import InputError, counted
from veilfit.tables.dataset import Dataset
from veilfit.tables.draft.suggestions import Range, suggest
from veilfit.tables.people import repeated_ids
from veilfit.tables.reading import survey_table
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.source import Source
from veilfit.tables.spelling import category_positions
from veilfit.tables.types.identifiers import why_identifier
from veilfit.tables.types.inference import category_counts, infer_column
from veilfit.tables.types.notation import Habits
from veilfit.tables.types.survey import Survey

_HEAD = """\
# A draft by veilfit schema. Edit it, then pass it with --schema.
#
# Whatever a schema says is treated as PUBLIC: no guarantee covers it, and a release may show it.
# This draft was copied from the data, so each line that you keep becomes public, the types too.
# Keep a line only if you could have written it without seeing the rows: from a codebook, a form,
# or common sense. Bounds, categories and rules are commented out until you have checked them.
#
# List the label's classes under categories, rare ones too. Where categories have an order, list
# them from least to most and add ordered = true.

[columns]
"""
_FEWEST_ROWS = 10
"""A rarer category is not suggested: it may point to one person."""
_MOST_CATEGORIES = 500
_MOST_CODES = 10


def draft(source: Source) -> str:
    """Return a schema file for a table. A column that cannot be typed, or names people, gets only a remark."""
    source = source.without_indexes()
    surveys, n_rows = survey_table(source, dict.fromkeys(source.names, Declared()))
    habits, people = Habits.of(surveys.values(), source.separator), repeated_ids(source)
    columns, remarks = {}, {}
    for name, found in surveys.items():
        try:
            column = infer_column(name, found, Declared(), habits)
        except InputError as error:
            remarks[name] = str(error)
            continue
        # A section would count as the owner's word that the column is no identifier.
        if name in people:
            remarks[name] = (
                "This looks like an id that several rows share. If they are one person, use --person."
            )
        elif reason := why_identifier(column, found):
            remarks[name] = f"This looks like an identifier: {reason}. Leave it out with --drop."
        else:
            columns[name] = column
    ranges, rules = (
        suggest(Dataset(source, Schema(tuple(columns.values())), None, n_rows)) if columns else ({}, {})
    )
    sections = [_HEAD]
    for name in surveys:
        lines = [f"[columns.{_key(name)}]"]
        if name in remarks:
            lines = [*_remark(remarks[name]), f"# {lines[0]}"]
        else:
            lines += _facts(columns[name], surveys[name])
            lines += _values(columns[name], surveys[name], ranges.get(name))
            lines += _rules(rules.get(name, Declared()))
        sections.append("".join(f"{line}\n" for line in lines))
    return "\n".join(sections)


def _facts(column: Column, found: Survey) -> Iterator[str]:
    if not found.present and not column.is_category:
        yield from _remark("This column is empty.")
        return
    yield f'type = "{column.kind}"'
    if column.decimal and found.signs.keys() & {"comma", "either mark"}:
        yield f'decimal = "{column.decimal}"'
    if column.day_first is not None:
        yield f"day_first = {str(column.day_first).lower()}"


def _values(column: Column, found: Survey, extent: Range | None) -> Iterator[str]:
    if column.is_category:
        yield from _categories(column, found)
    if extent is None or column.kind == "time":
        return
    if column.kind in ("date", "datetime"):
        first, last = (_year(days) for days in (extent.low, extent.high))
        yield f"# bounds = [{first:04d}-01-01, {last:04d}-12-31{'T23:59:59' * (column.kind == 'datetime')}]"
        return
    low, high = extent.round_bounds()
    if column.kind == "integer":
        low, high = math.floor(low), math.ceil(high)
    yield f"# bounds = [{low:.15g}, {high:.15g}]"
    if column.kind == "number" and extent.decimals < math.inf:
        yield f"# decimals = {extent.decimals}"
    if column.kind == "integer" and extent.high - extent.low < _MOST_CODES:
        codes = list(range(int(extent.low), int(extent.high) + 1))
        yield f"# If these are codes or classes, write in place of type and bounds: categories = {codes}"


def _year(days: float) -> int:
    day = math.floor(days) + datetime.date(1970, 1, 1).toordinal()
    return datetime.date.fromordinal(min(max(day, 1), datetime.date.max.toordinal())).year


def _categories(column: Column, found: Survey) -> Iterator[str]:
    names, spelled = column.categories or (), category_counts(replace(column, categories=None), found)
    counts: Counter[int] = Counter()
    for place, count in zip(category_positions(list(spelled), names), spelled.values(), strict=True):
        counts[place] += count
    common = {place for place, count in counts.most_common(_MOST_CATEGORIES) if count >= _FEWEST_ROWS}
    listed = [name for place, name in enumerate(names) if place in common]
    if len(line := f"# categories = {_list(listed)}") > 100:
        yield from ("# categories = [", *(f"#   {_string(name)}," for name in listed), "# ]")
    elif listed:
        yield line
    if rare := len(names) - len(listed):
        yield from _remark(
            f"Left out as rare: {counted(rare, 'value')}. A value that is not listed counts as missing, so complete "
            "the list from a codebook."
        )


def _rules(rule: Declared) -> Iterator[str]:
    if rule.at_least is not None:
        yield f"# at_least = {_string(rule.at_least)}"
    for name, values in rule.only_if:
        yield f"# only_if = {{ {_key(name)} = {_list(values)} }}"


def _remark(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(re.sub(r"[\x00-\x1f\x7f]", " ", text), 98)]


def _string(text: str) -> str:
    """JSON's strings are TOML's too, but for the character DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _string(name)


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_string, texts))}]"
