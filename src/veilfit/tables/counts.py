"""A table of each group's counts or shares, as people have one: wide or long."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from veilfit.errors import InputError, listing, suggestion, warn
from veilfit.tables.dataset import Dataset
from veilfit.tables.reading import infer
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.source import Source, open_source
from veilfit.tables.spelling import category_positions, fold, name_positions, spell

NAMES_TOTAL = re.compile(r"(grand |group[ _])?(total|size)s?|sum|all|n|rows|count|合计|总计")
_NAMES_DENOMINATOR = re.compile(
    r"(grand )?totals?|displays?|impressions?|views?|population|trials|attempts|tested|denominator|合计|总计"
)
_OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true", "1": "0", "0": "1"}
_PLAINLY = "Write each count as a plain number, with no thousands separator."
NAMES_CLASS = re.compile(r"class|label|outcome|category|target|y")


class TotalAsClassError(InputError):
    """A column of counts that seems to count everyone."""

    column: str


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


def read_totals(
    counts: Any,
    sizes: pd.Series,
    label: str | None,
    encoding: str | None,
    *,
    out_of: str | None = None,
    noisy: bool = False,
) -> Totals:
    """Read the totals of the groups in `sizes`, which counts the rows by group id under the group column's name."""
    group_by = str(sizes.index.name)
    source = open_source(_with_ids(counts, group_by), encoding=encoding)
    (place,) = name_positions([group_by], source.names)
    id_name = source.names[max(place, 0)]
    dataset = infer_counts(replace(source, declared={id_name: Declared("category", as_spelled=True)}))
    frame, others = dataset.collect(), dataset.schema.without(id_name)
    if frame[id_name].isna().any():
        raise InputError(
            f'A row of {source.origin} has no group id in column "{id_name}". Fill it in or remove it.'
        )
    ids = frame[id_name].astype(object)
    total = None if out_of is None else others.find(find_total(out_of, source), "--out-of")
    if total is not None and (total.is_category or frame[total.name].isna().any()):
        raise InputError(f'Column "{total.name}" of {source.origin} (--out-of) needs a number in every row.')
    others = others.without(total.name) if total else others
    class_column = _class_column(frame, ids, others, label)
    if (
        total
        and class_column
        and not (ids.duplicated().any() or NAMES_CLASS.fullmatch(fold(class_column.name)))
    ):
        class_column = None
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
    table = table.fillna(0.0)
    is_percent = any(column.percent for column in numeric)
    if total is not None:
        wholes = pd.Series(total.numbers(frame)).groupby(ids).first()[table.index].to_numpy()
        table = _with_rest(table, wholes, source.origin, is_percent, noisy)
    table = table.set_axis(_as_rows_spell(table.index, sizes.index))
    expected = sizes.reindex(table.index, fill_value=0).to_numpy(dtype=float)
    are_shares = False
    if total is None:
        table = _without_total(table, expected, noisy)
        are_shares = is_percent or _are_shares(table.to_numpy(), expected, noisy)
        refuse_total_as_class(source.origin, table, expected)
    return Totals(table, are_shares, class_column.name if class_column else None, source.origin)


def infer_counts(source: Source) -> Dataset:
    """Type a table of counts."""
    try:
        return infer(source)
    except InputError as error:
        # The reader's remedy may be --schema, which describes the rows and not this table.
        raise InputError(re.sub(r"(?<=\. )[A-Z](?:(?!\. ).)*--schema\.$", _PLAINLY, str(error))) from None


def find_total(out_of: str, source: Source) -> str:
    """Return the column that --out-of names."""
    (place,) = name_positions([str(out_of)], source.names)
    if place < 0:
        raise InputError(
            f'{source.origin} has no column "{out_of}" (--out-of). {suggestion(str(out_of), source.names)}'
        )
    return source.names[place]


def other_class(classes: Sequence[str], origin: str) -> str:
    """Name the class of those that a total counts and no column does.

    >>> other_class(["clicks"], "ads.csv"), other_class(["Yes"], "votes.csv")
    ('other', 'No')
    """
    if len(classes) == 1 and (opposite := _OPPOSITES.get(fold(classes[0]))):
        return (
            opposite.upper()
            if classes[0].isupper()
            else opposite.title()
            if classes[0].istitle()
            else opposite
        )
    if "other" in map(fold, classes):
        raise InputError(
            f'{origin} has a class "other", but its classes do not add up to --out-of. Correct them.'
        )
    return "other"


def refuse_total_as_class(origin: str, table: pd.DataFrame, sizes: np.ndarray | None = None) -> None:
    """Refuse a column that counts everyone, as displays do beside clicks. Its name or the rows give it away."""
    for name, values in table.items():
        rest = table.sum(axis=1) - values
        is_named = _NAMES_DENOMINATOR.fullmatch(fold(str(name))) and values.sum() >= rest.sum()
        is_size = (
            sizes is not None
            and np.array_equal(values[sizes > 0], sizes[sizes > 0])
            and rest[sizes > 0].any()
        )
        if rest.any() and (is_named or (is_size and (rest <= values).all())):
            error = TotalAsClassError(
                f'Column "{name}" of {origin} seems to count all rows, not one class. If so, pass --out-of "{name}". '
                "If it is a class, rename it."
            )
            error.column = str(name)
            raise error


def _with_rest(
    table: pd.DataFrame, totals: np.ndarray, origin: str, is_percent: bool, noisy: bool
) -> pd.DataFrame:
    """Add the class of those that the total counts and no column does, unless there are none."""
    if is_percent:
        raise InputError(f"{origin} holds percentages, but --out-of needs counts.")
    rest = totals - table.sum(axis=1).to_numpy()
    if not noisy and (over := rest < -1e-9 * np.abs(totals)).any():
        raise InputError(
            f"{origin} counts more in its classes than in the --out-of column, for group "
            f"{listing(table.index[over])}. Correct it, or give --noise-sd if noise was added."
        )
    if table.shape[1] > 1 and np.allclose(rest, 0):
        return table
    return table.assign(**{other_class(list(table.columns), origin): rest if noisy else np.maximum(rest, 0)})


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
    named = [c for c in others if NAMES_CLASS.fullmatch(fold(c.name)) or fold(c.name) == fold(label or "")]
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


def _without_total(table: pd.DataFrame, sizes: np.ndarray, noisy: bool) -> pd.DataFrame:
    """Leave out a column of row totals. It is known by its name and its values together: "N" may be a class."""
    sums = table.sum(axis=1).to_numpy()
    listed = sizes > 0
    if np.allclose(sums[listed], sizes[listed]) or table.shape[1] < 3:
        return table
    totals = [
        name
        for name, values in table.items()
        if NAMES_TOTAL.fullmatch(fold(name))
        and (
            np.allclose(2 * values, sums, rtol=0.02)
            or np.allclose(values[listed], sizes[listed])
            or (noisy and np.isclose(2 * values.sum(), sums.sum(), rtol=0.05))
        )
    ]
    return table.drop(columns=totals)


def _are_shares(values: np.ndarray, sizes: np.ndarray, noisy: bool) -> bool:
    used = (sizes > 0) & values.any(axis=1)
    values, sizes, sums = values[used], sizes[used], values[used].sum(axis=1)
    if not noisy and not np.array_equal(values, np.rint(values)):
        return not np.allclose(sums, sizes)
    return look_like_shares(sums, sizes)


def look_like_shares(sums: np.ndarray, sizes: np.ndarray, share: float = 0.5) -> bool:
    """Tell whether over `share` of the groups' numbers add up to 1 or 100, and fewer add up to their rows."""
    near = (np.abs(sums - 1) <= 0.02) | (np.abs(sums - 100) <= 2)
    return bool(near.sum() > max(share * len(sums), (np.abs(sums - sizes) <= 0.02 * sizes).sum()))
