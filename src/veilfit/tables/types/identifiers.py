"""Columns that name people, which teach a classifier nothing and must not travel."""

import re

from veilfit.errors import InputError, warn
from veilfit.tables import limits
from veilfit.tables.schema import Column
from veilfit.tables.types.survey import Survey

_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,200}\.\w+")
_TELLING_NAME = re.compile(
    r"(?i:(^|[\W_])(id|(full|first|last|sur|user)?name|e-?mail|phone|ssn|passport|mrn)$)|[a-z](Id|ID|Name)$|姓名|身份证"
)


def refuse_identifier(column: Column, found: Survey, *, declared: bool) -> None:
    """Refuse a text column that looks like an identifier, unless the owner declared it."""
    name = column.name
    telling = _TELLING_NAME.search(name) is not None
    if not column.is_category:
        if telling and column.kind == "integer" and not declared:
            warn(
                f'Column "{name}" is named like an identifier. If it is one, leave it out with --drop "{name}".'
            )
        return
    if column.categories is None:
        reason = f"it has more than {limits.CATEGORIES:,} different values"
    elif declared:
        return
    elif 2 * sum(_EMAIL.fullmatch(value) is not None for value in column.categories) > len(column.categories):
        reason = "it holds e-mail addresses"
    elif _is_mostly_unique(len(column.categories), found.present, telling):
        reason = f"it has {len(column.categories):,} different values in {found.present:,} rows"
    else:
        return
    keep = "" if column.categories is None else ", or declare it a category in --schema if it is one"
    raise InputError(
        f'Column "{name}" looks like an identifier: {reason}. Leave it out with --drop "{name}"{keep}.'
    )


def _is_mostly_unique(distinct: int, rows: int, telling_name: bool) -> bool:
    if telling_name:
        # A person may have several rows.
        return distinct >= max(20, rows / 20) or distinct == rows >= 3
    return distinct >= max(20, rows / 2) or distinct == rows >= 10
