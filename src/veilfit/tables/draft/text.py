"""Schema files as TOML. In a draft, names, types and notation are in force; what quotes a value is commented out."""

import datetime
import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from veilfit.errors import counted
from veilfit.tables.draft.facts import Facts, draft_facts
from veilfit.tables.source import Source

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
_OPTIONAL = ("", "optional = true  # A table may lack any of these columns.", "")
_LINE_LENGTH = 98


def draft(source: Source) -> str:
    """Return a schema file for a table. A column that cannot be typed, or names people, gets only a remark."""
    sections = ("".join(f"{line}\n" for line in _section(facts)) for facts in draft_facts(source)[0])
    return "\n".join([_HEAD, *sections])


def schema_text(
    columns: Mapping[str, Mapping[str, Any]],
    heading: str,
    remarks: Mapping[str, Sequence[str]] | None = None,
    *,
    optional: bool = False,
) -> str:
    """Write each column's keys as a schema file, under a comment. With `optional`, a table may lack any column.

    >>> print(schema_text({"body mass": {"bounds": [10, 80.5], "only_if": {"seen": ["yes"]}}}, "Ours."), end="")
    # Ours.
    [columns]
    <BLANKLINE>
    [columns."body mass"]
    bounds = [10, 80.5]
    only_if = { seen = ["yes"] }
    """
    lines = [*_remark(heading), *(_OPTIONAL if optional else ()), "[columns]"]
    for name, keys in columns.items():
        comments = [line for remark in (remarks or {}).get(name, ()) for line in _remark(remark)]
        lines += ["", f"[columns.{_key(name)}]", *comments, *_assignments(keys)]
    return "".join(f"{line}\n" for line in lines)


def _section(facts: Facts) -> Iterator[str]:
    header, remark = f"[columns.{_key(facts.name)}]", facts.error
    if facts.repeated_id:
        remark = "This looks like an id that several rows share. If they are one person, use --person."
    elif facts.identifier:
        remark = f"This looks like an identifier: {facts.identifier}. Leave it out with --drop."
    if remark:
        yield from (*_remark(remark), f"# {header}")
        return
    yield header
    yield from _assignments(facts.notation) if facts.notation else _remark("This column is empty.")
    yield from (f"# {line}" for line in _assignments(facts.values))
    if facts.codes:
        yield f"# If these are codes or classes, write in place of type and bounds: categories = {facts.codes}"
    if facts.n_rare:
        yield from _remark(
            f"Left out as rare: {counted(facts.n_rare, 'value')}. A value that is not listed counts as missing, so "
            "complete the list from a codebook."
        )
    yield from (f"# {line}" for line in _assignments(facts.rules))


def _assignments(keys: Mapping[str, Any]) -> Iterator[str]:
    for key, value in keys.items():
        if len(line := f"{_key(key)} = {_value(value)}") > _LINE_LENGTH and isinstance(value, list | tuple):
            yield from (f"{_key(key)} = [", *(f"  {_value(each)}," for each in value), "]")
        else:
            yield line


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_key(key)} = {_value(each)}' for key, each in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        # JSON's strings are TOML's too. What would reverse or hide the text around it is spelled out.
        return "".join(
            c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(value, ensure_ascii=False)
        )
    return str(value) if isinstance(value, int) and abs(value) < 2**63 else f"{value:.15g}"


def _remark(text: str) -> list[str]:
    return [
        f"# {line}"
        for line in textwrap.wrap("".join(c if c.isprintable() else " " for c in text), _LINE_LENGTH)
    ]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)
