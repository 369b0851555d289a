"""Reading the tables that an audit sets beside the original: the control, and another tool's output."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from veilfit.errors import InputError, counted, listing
from veilfit.study.bench import noting
from veilfit.tables.dataset import Dataset
from veilfit.tables.reading import conform, infer
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import Source, open_source
from veilfit.tables.spelling import category_positions, name_positions

_NUMBER = re.compile(r"(?<![\d.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
_BAND = re.compile(r"\*+|[\[(<>≤≥].*|.*\d\s*(\+|\*+|(-|–|to)\s*-?[\d.]+)")
_STRANGE = 0.2


def open_alike(table: Any, original: Dataset, reading: Mapping[str, Any]) -> Source:
    """Open a second table. It may have been saved as the original was, or plainly, in UTF-8 with a header."""
    if isinstance(table, str | PathLike) and any(value is not None for value in reading.values()):
        for left_out in (("columns", "sheet", "encoding"), ("columns", "sheet"), ("columns",)):
            try:
                source = open_source(table, **{**reading, **dict.fromkeys(left_out)})
                if -1 in name_positions(original.columns.names, source.names):
                    continue
                if "encoding" in left_out and reading["encoding"]:
                    # Only reading it all shows that it is UTF-8.
                    sum(1 for part in source.parts for _ in part.batches())
            except InputError:
                continue
            return source
    return open_source(table, **reading)


def read_control(source: Source, original: Dataset) -> tuple[pd.DataFrame, Schema]:
    """Return the labelled rows, and the original's columns with the categories that only the control has.

    As missing values, those would set the control apart from the members.
    """
    frame = _read(source, original, "the control")
    frame = frame[frame[original.target.name].notna()].reset_index(drop=True)

    def widened(column: Column) -> Column:
        if not column.is_category:
            return column
        known, found = column.categories or (), list(frame[column.name].cat.categories)
        new = [name for name, place in zip(found, category_positions(found, known), strict=True) if place < 0]
        return replace(column, categories=(*known, *new))

    schema = Schema(tuple(map(widened, original.schema)))
    return _recoded(frame, schema), schema


def read_foreign(
    source: Source, original: Dataset, schema: Schema, control: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    """Return another tool's rows in these columns, and what in them the attacks cannot make full use of."""
    limitations, banded = [], []
    try:
        frame = _read(source, original, "the audited table")
    except InputError:
        if not (banded := _banded(source, schema)):
            raise
        frame = _read(source, original, "the audited table", banded)
        limitations.append(
            f"The table has bands in {listing(banded)}, of which the attacks use only the middle."
        )
    for name in banded:
        cells = frame[name].array
        middles = [np.mean([*map(float, _NUMBER.findall(text))] or [np.nan]) for text in cells.categories]
        frame[name] = np.array([*middles, np.nan])[cells.codes]
    table = _recoded(frame, schema)
    strange = [
        c.name
        for c in original.schema
        # Among very many categories some are new in any sample, as the control shows.
        if c.is_category and _new(c, table, frame) > _new(c, control, control) + _STRANGE
    ]
    if strange:
        limitations.append(
            f"The table has other categories than the original in {listing(strange)}, which go unused."
        )
    used = name_positions(original.columns.names, source.names)
    if extra := [name for place, name in enumerate(source.names) if place not in used]:
        limitations.append(f"The table also holds {listing(extra)}, which the audit did not look at.")
    return table, limitations


def _new(column: Column, recoded: pd.DataFrame, spelled: pd.DataFrame) -> float:
    """Return the share of rows with a category that the original lacks."""
    return float(((column.codes(recoded) < 0) & spelled[column.name].notna()).mean())


def _banded(source: Source, schema: Schema) -> list[str]:
    """Name the numeric columns that hold bands, such as 20-29, [20, 30), >60 or *."""
    with noting([]):
        found = infer(source, lenient=True).schema
    return [
        column.name
        for column, place in zip(schema, name_positions(schema.names, found.names), strict=True)
        if place >= 0 and column.kind in ("number", "integer") and (texts := found.columns[place].categories)
        if any(map(_BAND.fullmatch, texts)) and all(_BAND.fullmatch(t) or _NUMBER.fullmatch(t) for t in texts)
    ]


def _read(source: Source, original: Dataset, role: str, as_text: Sequence[str] = ()) -> pd.DataFrame:
    """Read rows in the original's columns, with its classes. Categories stay as they are spelled."""
    opened = (
        Column(c.name, "category") if c.name in as_text else replace(c, categories=None)
        for c in original.schema
    )
    label = original.target
    frame = conform(source, Schema(tuple(opened)), label).collect()
    frame = _recoded(frame, Schema((label,)))
    if 2 * (unknown := int(frame[label.name].isna().sum())) > len(frame):
        raise InputError(
            f'In {role}, column "{label.name}" does not hold the original\'s classes '
            f"({listing(label.categories or ())}) in {counted(unknown, 'row')}. Spell them alike."
        )
    return frame


def _recoded(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for column in schema:
        if column.is_category:
            values, known = frame[column.name].array, list(column.categories or ())
            places = np.array([*category_positions(list(values.categories), known), -1])
            frame[column.name] = pd.Categorical.from_codes(places[values.codes], categories=known)
    return frame
