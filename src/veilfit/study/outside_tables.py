"""The tables that an audit sets beside the original: the control, and another tool's output."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from veilfit.errors import InputError, counted, listing, warn
from veilfit.leakage.assessment import assess, failure
from veilfit.leakage.evidence import Subject
from veilfit.leakage.people import Integers
from veilfit.releases.forms import NEW_ROWS
from veilfit.study.bench import Bench, noting, train_on_rows
from veilfit.study.summary import EXTERNAL, Outcome
from veilfit.tables.dataset import Dataset
from veilfit.tables.reading import conform, infer
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import Source, open_source
from veilfit.tables.spelling import category_positions, name_positions

_NUMBER = re.compile(r"(?<![\d.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
_BAND = re.compile(r"\*+|[\[(<>≤≥].*|.*\d\s*(\+|\*+|(-|–|to)\s*-?[\d.]+)")
_STRANGE = 0.2
_AUDITED = "the audited table"


def open_alike(table: Any, original: Dataset, reading: Mapping[str, Any]) -> Source:
    """Open a second table. It needs the original's --columns and --sheet only if it has no header of its own."""
    if isinstance(table, str | PathLike) and (reading["columns"] or reading["sheet"]):
        for left_out in (("columns", "sheet"), ("columns",)):
            with suppress(InputError):
                source = open_source(table, **{**reading, **dict.fromkeys(left_out)})
                places = name_positions(original.columns.names, source.names)
                if sum(place >= 0 for place in places) >= 2:
                    return source
    return open_source(table, **reading)


def open_foreign(table: Any, original: Dataset, reading: Mapping[str, Any]) -> Source:
    """Open another tool's table. The owner did not save it, so it is UTF-8 whatever the original is."""
    return open_alike(table, original, {**reading, "encoding": None, "person": None})


def shared_columns(source: Source, original: Dataset, notes: list[str]) -> Dataset:
    """Return the original without the attributes that another tool's table lacks."""
    places = name_positions(original.schema.names, source.names)
    kept = [name for name, place in zip(original.schema.names, places, strict=True) if place >= 0]
    if not kept or len(kept) == len(places) or not source.named or source.omits_zeros:
        return original
    notes.append(
        f"The table lacks {listing(original.schema.without(*kept).names)}. The attacks and the original rows' score "
        "use only the columns that it has, so nothing is said of what it lets someone infer about the others."
    )
    return original.select(kept)


def _has_label(source: Source, original: Dataset) -> bool:
    return not source.named or name_positions([original.target.name], source.names) != [-1]


def read_control(source: Source, original: Dataset) -> tuple[pd.DataFrame, Integers | None, Schema]:
    """Return the labelled rows, their persons, and the original's columns with the control's own categories.

    As missing values, those would set the control apart from the members.
    """
    frame, persons = _read(source, original, "the control"), None
    kept = frame[original.target.name].notna().to_numpy()
    if source.person is not None:
        ids = Dataset(source, Schema(()), None, len(frame)).person_ids()
        shared = (ids.isin(original.person_ids()) & (ids != "")).to_numpy()
        if not (kept := kept & ~shared).any():
            raise InputError(
                f'Every "{source.person}" of the control is also in the original. The control must hold other '
                "people, under ids of their own."
            )
        if shared.any():
            people = counted(ids[shared].nunique(), "id")
            warn(
                f"The control shares {people} with the original. Those people were taken out of the control."
            )
        persons = pd.factorize(ids[kept])[0]
    frame = frame[kept].reset_index(drop=True)

    def widened(column: Column) -> Column:
        if not column.is_category:
            return column
        known, found = column.categories or (), list(frame[column.name].cat.categories)
        new = [name for name, place in zip(found, category_positions(found, known), strict=True) if place < 0]
        return replace(column, categories=(*known, *new))

    schema = Schema(tuple(map(widened, original.schema)))
    return _recoded(frame, schema), persons, schema


def count_unlabelled(dataset: Dataset) -> int:
    if not dataset.target.has_missing:
        return 0
    return sum(replace(dataset.select([]), labelled_only=False).map(len)) - dataset.n_rows


def examine_table(source: Source, original: Dataset, bench: Bench, rng: np.random.Generator) -> Outcome:
    """Measure the use and the leaks of another tool's table."""
    table, as_written, notes = read_foreign(source, original, bench.panel.schema, bench.test)
    # veilfit's own methods leave such rows out, but another tool may have copied them.
    if unlabelled := count_unlabelled(original):
        notes.append(
            f"The original has {counted(unlabelled, 'row')} with no label, which the attacks do not aim at."
        )
    panel, utility, risks = replace(bench.panel, limitations=(*bench.panel.limitations, *notes)), None, None
    if not _has_label(source, original):
        notes.append(f'The table lacks the label "{panel.label.name}", so no model can be trained on it.')
        as_written = as_written.drop(columns=panel.label.name)
    else:
        try:
            model = train_on_rows(panel.schema, panel.label, table, bench.seed)
            utility, risks = bench.utility(model, None), bench.risks(model, None)
        except Exception as error:
            notes.append(f"No model could be trained on it. {failure(error)}")
    statement = "It was made by another tool, so no guarantee is known."
    assessment = assess(Subject(NEW_ROWS, table), panel, None, rng)
    as_spelled = Schema(tuple(replace(column, categories=None) for column in (*panel.schema, panel.label)))
    fidelity = bench.against_real(None).fidelity(as_written, as_spelled)
    return Outcome(
        EXTERNAL, {}, "none", statement, utility, assessment, tuple(notes), fidelity=fidelity, risks=risks
    )


def read_foreign(
    source: Source, original: Dataset, schema: Schema, control: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Return another tool's rows in these columns, and what in them the attacks cannot make full use of.

    The second table keeps the categories that the original lacks, and the values beyond its declared bounds.
    """
    limitations, banded = [], []
    original = replace(original, schema=Schema(tuple(replace(c, bounds=None) for c in original.schema)))
    try:
        frame = _read(source, original, _AUDITED)
    except InputError:
        if not (banded := _banded(source, schema)):
            raise
        frame = _read(source, original, _AUDITED, banded)
        limitations.append(
            f"The table has bands in {listing(banded)}, of which the attacks use only the middle."
        )
    for name in banded:
        cells = frame[name].array
        middles = [np.mean([*map(float, _NUMBER.findall(text))] or [np.nan]) for text in cells.categories]
        frame[name] = np.array([*middles, np.nan])[cells.codes]
    table = _recoded(frame, schema)
    for column in schema:
        if column.bounds is not None:
            table[column.name] = column.from_numbers(column.numbers(table).clip(*column.bounds))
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
    return table, frame, limitations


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
    if role == _AUDITED and not _has_label(source, original):
        frame = conform(source, Schema(tuple(opened))).collect()
        return frame.assign(**{label.name: label.from_numbers(np.full(len(frame), np.nan))})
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
