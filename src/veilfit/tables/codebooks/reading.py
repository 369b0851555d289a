"""From a codebook of either kind to a schema file."""

from collections.abc import Sequence
from pathlib import Path

from veilfit.errors import InputError, one_or_more
from veilfit.tables.codebooks.redcap import redcap_sections
from veilfit.tables.codebooks.statistics import statistics_sections
from veilfit.tables.draft.text import schema_text
from veilfit.tables.formats.files import statistics_format
from veilfit.tables.schema_file import read_schema
from veilfit.tables.source import open_source
from veilfit.tables.spelling import find_name

_HEADING = (
    "Written by veilfit schema from a codebook, without reading a row. Check it, then pass it with --schema. "
    "Whatever a schema says is treated as PUBLIC. Values outside a column's bounds are clipped, and those outside "
    "its categories count as missing. A column with identifier = true is never released or trained on."
)


def codebook_schema(
    path: Path, drop: Sequence[str] | str, sheet: str | None, hidden: str | None, encoding: str | None
) -> str:
    """Return a schema for any table that holds some of the codebook's columns."""
    if format := statistics_format(path):
        sections = statistics_sections(path, format, encoding)
    else:
        sections = redcap_sections(open_source(path, sheet=sheet, hidden=hidden, encoding=encoding))
    dropped = {find_name(name, list(sections), "--drop") for name in one_or_more(drop)}
    columns = {name: section.keys for name, section in sections.items() if name not in dropped}
    if not columns:
        raise InputError(f"{path.name} describes no column.")
    read_schema({"columns": columns})
    return schema_text(columns, _HEADING, {name: sections[name].remarks for name in columns}, optional=True)
