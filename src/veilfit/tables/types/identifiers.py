"""Columns that name people, which teach a classifier nothing and must not travel."""

import re

from veilfit.tables import limits
from veilfit.tables.schema import Column
from veilfit.tables.types.survey import Survey

_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,200}\.\w+")
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|(full|first|last|sur|user)?name|e-?mail|phone|ssn|passport|mrn)$)|[a-z](Id|ID|Name)$|姓名|身份证"
)


def why_identifier(column: Column, found: Survey) -> str | None:
    """Say what makes a column look like an identifier, if anything does."""
    by_name = _IDENTIFIER_NAME.search(column.name) is not None
    if not column.is_category:
        return "it is named like one" if by_name and column.kind == "integer" else None
    if column.categories is None:
        return f"it has more than {limits.CATEGORIES:,} different values"
    if 2 * sum(_EMAIL.fullmatch(value) is not None for value in column.categories) > len(column.categories):
        return "it holds e-mail addresses"
    if _is_mostly_unique(len(column.categories), found.present, by_name):
        return f"it has {len(column.categories):,} different values in {found.present:,} rows"
    return None


def _is_mostly_unique(distinct: int, rows: int, named_like_one: bool) -> bool:
    if named_like_one:
        # A person may have several rows.
        return distinct >= max(20, rows / 20) or distinct == rows >= 3
    return distinct >= max(20, rows / 2) or distinct == rows >= 10
