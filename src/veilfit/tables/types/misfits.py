"""What the owner should know of a table that is read by fixed columns, where no cell is refused."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit import progress
from veilfit.errors import counted, warn
from veilfit.tables import limits
from veilfit.tables.cells import Cells, is_text, mask
from veilfit.tables.schema import Column
from veilfit.tables.source import Source
from veilfit.tables.types.conversion import Spellings, is_sparse, stored_kind, typed
from veilfit.tables.types.dates import SHORT_YEAR, ZONE, is_compact_date
from veilfit.tables.types.looks import Look, looks_of
from veilfit.tables.types.numbers import PADDED, is_rounded

_NOUNS = {
    "number": "numbers",
    "integer": "whole numbers",
    "boolean": "true and false",
    "date": "dates",
    "datetime": "dates",
    "time": "times of day",
    "category": "its declared categories",
}


def report_misfits(
    source: Source, columns: Sequence[Column], guessed: Collection[str] = ()
) -> tuple[int, dict[str, int]]:
    """Warn of cells that are lost or changed. Return the number of rows, and of values that each column keeps.

    `guessed` names the columns whose notation rests on no evidence. The owner hears of those with cells that can
    be read in two ways, unless the column's other cells bear the guess out.
    """
    counts: Counter[tuple[str, str]] = Counter()
    first: dict[tuple[str, str], str] = {}
    of_batch = partial(_findings, tuple(columns), frozenset(guessed))
    n_rows = 0
    for rows, found in progress.track(source.runner(of_batch, source.parts), "Checking the table"):
        n_rows += rows
        for key, (count, place) in found.items():
            counts[key] += count
            first.setdefault(key, place)
    for column in columns:
        kept = counts[column.name, "kept"]
        if counts[column.name, "confirms"] and not counts[column.name, "contradicts"]:
            counts[column.name, "ambiguous"] = 0
        for finding, (sentence, least_share) in _sentences(column).items():
            if (count := counts[column.name, finding]) > least_share * kept:
                where = f"{counted(count, 'cell')}, from {first[column.name, finding]}"
                warn(f'Column "{column.name}" {sentence.format(where)}')
    return n_rows, {column.name: counts[column.name, "kept"] for column in columns}


def _sentences(column: Column) -> dict[str, tuple[str, float]]:
    """Give each finding its warning, and the share of the column's values above which it is worth one."""
    kind = column.coded_as if column.is_category and column.categories is None else column.kind
    noun = _NOUNS["number" if column.cuts else kind]
    if column.kind in ("date", "datetime"):
        notation, key = f"the {'day' if column.day_first else 'month'} first", "day_first"
    else:
        notation, key = f'"{column.decimal or "."}" as the decimal mark', "decimal"
    return {
        "misfit": (
            f"is read as {noun}, and what does not fit counts as missing ({{}}). If that is wrong, declare its "
            "type, categories or notation in --schema.",
            0,
        ),
        "ambiguous": (
            f"can be read in two ways ({{}}), and is read with {notation}. If that is wrong, give it "
            f"{key} in --schema.",
            0,
        ),
        "clipped": ("has values outside its declared bounds ({}). They are clipped to the bounds.", 0),
        "rounded": (
            "has integers too long for a number to hold ({}). To keep them, declare it a category.",
            0,
        ),
        "long": (f"has text of more than {limits.CELL_LENGTH:,} characters ({{}}). It counts as missing.", 0),
        "padded": (
            "has leading zeros ({}), but is read as numbers. If they are codes, declare it a category.",
            0,
        ),
        "zone": ("has times with a zone ({}). They are converted to UTC, and written with no zone.", 0),
        "compact": ('seems to hold dates such as 20240131. If so, give it type = "date" in --schema.', 0.9),
        "short year": ("seems to hold dates with a two-digit year. Save them as 2024-01-31.", 0.5),
    }


def _findings(
    columns: Sequence[Column], guessed: Collection[str], cells: Cells
) -> tuple[int, dict[tuple[str, str], tuple[int, str]]]:
    """Count the rows, and each finding in each column, with the place where it is first seen."""
    return len(cells.lines), {
        (column.name, finding): (int(rows.sum()), cells.where(int(rows.argmax())))
        for column in columns
        for finding, rows in _rows(cells.column(column.name), column, column.name in guessed).items()
        if rows.any()
    }


def _rows(values: Any, column: Column, guessed: bool) -> dict[str, NDArray[np.bool_]]:
    def numbers(way: Column) -> NDArray[np.float64]:
        return way.numbers(pd.DataFrame({way.name: typed(values, way)}))

    plain = column.sparse and column.bounds is None and not column.missing
    if plain and is_sparse(values) and (np.abs(values.sp_values) < 10**7).all():
        return {"kept": np.ones(len(values), dtype=bool)}
    read = numbers(replace(column, bounds=None))
    kept = ~np.isnan(read)
    found = {"kept": kept}
    if column.bounds is not None:
        found["clipped"] = (read < column.bounds[0]) | (read > column.bounds[1])
    if guessed and is_text(values):
        mark = "." if column.decimal == "," else ","
        other = numbers(replace(column, bounds=None, decimal=mark, day_first=not column.day_first))
        found["ambiguous"] = (read < other) | (read > other)
    if stored_kind(values) == "datetime" and values.type.tz is not None:
        found["zone"] = kept
    if not is_text(values) and kept.all() and (column.kind != "number" or np.abs(read).max() < 10**7):
        return found
    spellings = Spellings.of(values)
    text = spellings.normal()
    of_text = {
        "misfit": ~spellings.missing(
            column.missing, category=column.coded_as == column.kind and not column.cuts
        )
    }
    of_text["long"] = spellings.too_long()
    if guessed:
        looks, (own, opposite) = looks_of(text), _notations(column)
        of_text |= {"confirms": looks == own, "contradicts": looks == opposite}
    if column.kind in ("date", "datetime") and is_text(values):
        of_text["zone"] = mask(pc.match_substring_regex(text, ZONE))
    elif column.kind == "number":
        of_text["compact"] = is_compact_date(text)
        of_text["padded"] = mask(pc.match_substring_regex(text, PADDED))
        if is_text(values) or (isinstance(values, pa.Array) and pa.types.is_integer(values.type)):
            of_text["rounded"] = is_rounded(text)
    elif column.is_category and column.categories is None:
        of_text["short year"] = mask(pc.match_substring_regex(text, SHORT_YEAR))
    found |= {finding: flags[spellings.of_row] for finding, flags in of_text.items()}
    return found | {"misfit": found["misfit"] & ~kept}


def _notations(column: Column) -> tuple[Look, Look]:
    """Return the look of a cell that shows the column's notation, and of one that shows the other."""
    if column.kind in ("date", "datetime"):
        return (Look.DAY_FIRST, Look.MONTH_FIRST) if column.day_first else (Look.MONTH_FIRST, Look.DAY_FIRST)
    point, comma = Look.DECIMAL_POINT, Look.DECIMAL_COMMA
    return (comma, point) if column.decimal == "," else (point, comma)
