"""One column's section of a schema, as a codebook gives it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from veilfit.tables.spelling import fold


@dataclass
class Section:
    keys: dict[str, Any] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    """What the codebook calls the column, and what it leaves for the owner to fill in."""


def choices(spellings: Mapping[str, str]) -> dict[str, Any]:
    """Declare categories, given the category that each of some other spellings stands for.

    An export holds either a choice's code or its label, and one schema should read both.

    >>> choices({"No": "0", "Yes": "1", "2": "2"})
    {'type': 'category', 'categories': ['0', '1', '2'], 'aliases': {'No': '0', 'Yes': '1'}}
    """
    categories = list(dict.fromkeys(spellings.values()))
    taken, aliases = set(map(fold, categories)), {}
    for other, category in spellings.items():
        if other and fold(other) not in taken:
            taken.add(fold(other))
            aliases[other] = category
    return {"type": "category", "categories": categories} | ({"aliases": aliases} if aliases else {})
