"""A first look at a table, for an owner who has yet to say what its columns are."""

from dataclasses import dataclass
from typing import Any

from veilfit import progress
from veilfit.tables.draft.facts import Facts, draft_facts
from veilfit.tables.formats.copying import has_line_break, is_parquet
from veilfit.tables.source import open_source


@dataclass(frozen=True)
class Overview:
    """What `schema` would draft, as data. It is computed from the rows, with no noise."""

    n_rows: int
    columns: list[Facts]
    needs_parquet: bool
    """Whether a copy must be Parquet: the table is, or it has line breaks, which no guarantee allows in CSV."""


def overview(table: Any, **reading: Any) -> Overview:
    """Describe each column of a table, which is read in batches."""
    source = open_source(table, **reading)
    columns, n_rows = draft_facts(source)
    batches = progress.track((cells for part in source.parts for cells in part.batches()), "Reading")
    multiline = (has_line_break(cells.column(name)) for cells in batches for name in source.names)
    return Overview(n_rows, columns, is_parquet(source) or any(multiline))
