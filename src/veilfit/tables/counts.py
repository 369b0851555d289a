"""A table of each group's counts or shares, as people have one: wide or long."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from veilfit.errors import InputError, listing, warn
from veilfit.tables.reading import infer
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.source import open_source
from veilfit.tables.spelling import category_positions, fold, name_positions, spell

_TOTAL = re.compile(r"(grand |group[ _])?(total|size)s?|sum|all|n|rows|count|合计|总计")
_PLAINLY = "Write each count as a plain number, with no thousands separator."
_CLASS = re.compile(r"class|label|outcome|category|target|y")


@dataclass(frozen=True, eq=False)
class Totals:
    table: pd.DataFrame
    """Indexed by group id as the rows spell it, with a column for each class."""
    are_shares: bool
    class_column: str | None
    """Its name, in long form."""
    origin: str


def group_sizes(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return each row's group id, and the number of rows with each id."""
    ids = column.astype(object)
    return ids, ids.value_counts()


def read_totals(counts: Any, sizes: pd.Series, label: str | None, encoding: str | None) -> Totals:
    """Read the totals of the groups in `sizes`, which counts the rows by group id under the group column's name."""
    group_by = str(sizes.index.name)
    source = open_source(_with_ids(counts, group_by), encoding=encoding)
    (place,) = name_positions([group_by], source.names)
    id_name = source.names[max(place, 0)]
    try:
        dataset = infer(replace(source, declared={id_name: Declared("category", as_spelled=True)}))
    except InputError as error:
        # The reader's remedy may be --schema, which describes the rows and not this table.
        raise InputError(re.sub(r"(?<=\. )[A-Z](?:(?!\. ).)*--schema\.$", _PLAINLY, str(error))) from None
    frame, others = dataset.collect(), dataset.schema.without(id_name)
    if frame[id_name].isna().any():
        raise InputError(
            f'A row of {source.origin} has no group id in column "{id_name}". Fill it in or remove it.'
        )
    ids = frame[id_name].astype(object)
    class_column = _class_column(frame, ids, others, label)
    numeric = [c for c in others if c.kind in ("integer", "number") and c is not class_column]
    if class_column is None:
        if unused := others.without(*(column.name for column in numeric)).names:
            warn(f"{source.origin}: {listing(unused)} does not hold numbers, so it is not taken for a class.")
        table = pd.DataFrame({column.name: column.numbers(frame) for column in numeric}, index=pd.Index(ids))
    elif len(numeric) != 1:
        raise InputError(
            f"{source.origin} has a row for each group and class, so it needs exactly one column of numbers, "
            f"but it has {len(numeric)}."
        )
    else:
        table = _pivot(ids, frame[class_column.name], numeric[0].numbers(frame), source.origin)
    # An empty cell is a zero only if the totals then add up, which the learner checks.
    table = table.fillna(0.0).set_axis(_as_rows_spell(table.index, sizes.index))
    expected = sizes.reindex(table.index).to_numpy(dtype=float)
    table = _without_total(table, expected)
    are_shares = any(
        column.percent for column in numeric if class_column or column.name in table
    ) or _are_shares(table.to_numpy(), expected)
    return Totals(table, are_shares, class_column.name if class_column else None, source.origin)


def _with_ids(counts: Any, group_by: str) -> Any:
    """Move a pandas table's ids from its index to a column."""
    if not isinstance(counts, pd.DataFrame) or name_positions([group_by], list(map(str, counts.columns))) != [
        -1
    ]:
        return counts
    is_default = isinstance(counts.index, pd.RangeIndex) and counts.index.name is None
    if is_default and counts.shape[1] and not pd.api.types.is_numeric_dtype(counts.dtypes.iloc[0]):
        return counts
    return counts.rename(columns=spell).reset_index()


def _class_column(frame: pd.DataFrame, ids: pd.Series, others: Schema, label: str | None) -> Column | None:
    """Return the column that names the class, if the table is in long form."""
    texts = [column for column in others if column.kind not in ("integer", "number")]
    repeats = ids.duplicated(keep=False).mean() > 0.5
    if texts:
        if len(others) == 2 and len(texts) == 1:
            return texts[0]
        varying = [column for column in texts if frame[column.name].groupby(ids).nunique().max() > 1]
        return varying[0] if len(varying) == 1 and repeats else None
    if len(others) != 2 or not repeats:
        return None
    named = [c for c in others if _CLASS.fullmatch(fold(c.name)) or fold(c.name) == fold(label or "")]
    fewest = min(named or others, key=lambda column: frame[column.name].nunique())
    return fewest if named or frame[fewest.name].nunique() <= 2 * ids.value_counts().max() else None


def _pivot(ids: pd.Series, classes: pd.Series, numbers: np.ndarray, origin: str) -> pd.DataFrame:
    if classes.isna().any():
        raise InputError(
            f'A row of {origin} has no class in column "{classes.name}". Fill it in or remove it.'
        )
    long = pd.DataFrame({"id": ids, "class": [spell(value) for value in classes.tolist()], "number": numbers})
    if len(repeated := long.loc[long.duplicated(["id", "class"]), "id"].unique()):
        raise InputError(
            f"{origin} lists a class more than once for group {listing(repeated)}. Keep one row for each."
        )
    return long.pivot(index="id", columns="class", values="number")


def _as_rows_spell(listed: pd.Index, present: pd.Index) -> pd.Index:
    """Respell ids that match the rows' but for letter case or leading zeros. An exact match always wins."""
    exact, unmatched = set(present), sorted(set(present) - set(listed))
    loose = [name for name in listed if name not in exact]
    places = category_positions(loose, unmatched)
    respelt = {name: unmatched[place] for name, place in zip(loose, places, strict=True) if place >= 0}
    return pd.Index([respelt.get(name, name) for name in listed], dtype=object)


def _without_total(table: pd.DataFrame, sizes: np.ndarray) -> pd.DataFrame:
    """Leave out a column of row totals. It is known by its name and its values together: "N" may be a class."""
    sums = table.sum(axis=1).to_numpy()
    if np.allclose(sums, sizes):
        return table
    totals = [
        name
        for name, values in table.items()
        if _TOTAL.fullmatch(fold(name))
        and (np.allclose(2 * values, sums, rtol=0.02) or np.allclose(values, sizes))
    ]
    return table.drop(columns=totals)


def _are_shares(values: np.ndarray, sizes: np.ndarray) -> bool:
    sums = values.sum(axis=1)
    if not np.array_equal(values, np.rint(values)):
        return not np.allclose(sums, sizes)
    like_shares = (sums == 1) | (np.abs(sums - 100) <= 2)
    return bool(like_shares.mean() > max(0.5, (sums == sizes).mean()))
