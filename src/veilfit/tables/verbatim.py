"""Columns that a release passes through keep their text: 250.10, every digit of an integer, a time's zone."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from veilfit.errors import listing, warn
from veilfit.tables.cells import Cells
from veilfit.tables.dataset import Dataset
from veilfit.tables.reading import survey_table
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import run_here
from veilfit.tables.types.conversion import in_zone, stored_kind, typed
from veilfit.tables.types.survey import Survey


def passed_through(dataset: Dataset, names: Collection[str]) -> Dataset:
    """Return the attributes `names` for copying into a release, in batches that line up with the table's rows.

    They come as the table wrote them, so they are for writing and not for computing. The result's schema goes
    into the release with them, since it tells how to read them. The owner is warned of a zone in any other column.
    """
    first = next(run_here(lambda cells: cells, dataset.source.parts))

    def kept(column: Column) -> Column:
        if column.is_category or column.sparse:
            return column
        values = first.column(column.name)
        stored = stored_kind(values)
        # Stored values have no text to keep, unless typing would turn them into something else.
        is_retyped = stored == "number" and (
            column.kind in ("date", "datetime")
            or (column.kind == "number" and pa.types.is_integer(values.type))
        )
        return replace(column, verbatim=stored in (None, "category") or is_retyped or column.zone is not None)

    if zoned := [c.name for c in dataset.schema if c.name not in names and c.zone is not None]:
        warn(f"The times in {listing(zoned)} are converted to UTC, and written with no zone.")
    schema = Schema(tuple(kept(column) for column in dataset.schema if column.name in names))
    return replace(dataset, schema=schema)


def with_zones(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Show typed times in the zone that they came in."""
    zoned = {c.name: in_zone(frame[c.name], c).to_pandas() for c in schema if c.zone is not None}
    return frame.assign(**zoned) if zoned else frame


def for_typed_format(dataset: Dataset, names: Collection[str]) -> Iterator[pa.Table]:
    """Yield a release's cells for a format with types, such as Parquet.

    The passed-through columns `names` get their type, unless that would lose digits or zones, or merge two texts.
    """
    declared = {name: dataset.source.declared[name] for name in names}
    total, _ = survey_table(dataset.source, declared, declared)
    columns = {
        name: dataset.schema[name] for name in names if not _is_lossy(dataset.schema[name], total[name])
    }

    def converted(cells: Cells) -> pa.Table:
        arrays = {
            name: pa.array(typed(cells.column(name), c), from_pandas=True) for name, c in columns.items()
        }
        return pa.table({**cells.columns, **arrays})

    return run_here(converted, dataset.source.parts)


def _is_lossy(column: Column, found: Survey) -> bool:
    if column.zone is not None or "rounded" in found.signs:
        return True
    if column.kind != "number" or not found.spellings:
        return False
    values = pd.Series(typed(pa.array(list(found.spellings), pa.string()), column))
    return bool(values.dropna().duplicated().any())
