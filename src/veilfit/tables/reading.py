"""Typing a source: for the first time, or by the columns stored at training."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit import progress
from veilfit.errors import InputError, counted, listing, warn
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.label import cut_label, is_quantity, quantity_as_label, with_gaps
from veilfit.tables.rules import check_rules, resolve_rules
from veilfit.tables.schema import Column, Declared, Schema, class_column, classes_between
from veilfit.tables.schema_file import SchemaLike
from veilfit.tables.source import Source, open_source
from veilfit.tables.spelling import (
    MISSING_UNLESS_CATEGORY,
    category_positions,
    find_name,
    fold,
    name_positions,
    nearest_names,
)
from veilfit.tables.spool import Spool
from veilfit.tables.types.inference import (
    category_counts,
    conform_column,
    infer_column,
    warn_of_doubtful_categories,
    with_categories,
)
from veilfit.tables.types.notation import Habits
from veilfit.tables.types.survey import BOOLEAN, Survey, may_be_plain, survey

_SELDOM_A_CLASS = MISSING_UNLESS_CATEGORY - {"none", "nil"}


def read_table(
    path: Any,
    *,
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    schema: SchemaLike | None = None,
    sheet: str | None = None,
    hidden: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table into pandas, typing each column from all of its cells.

    Parameters
    ----------
    path : path or table
        A CSV or TSV file (gzipped or not), a Parquet, Feather, xlsx, svmlight, Stata, SPSS or SAS
        file, a folder of parts, or a table in memory.
    drop : list of str
        Columns to leave out.
    columns : list of str, optional
        The column names of a file that has no header.
    schema : path or mapping, optional
        A TOML file that declares types, bounds and categories, or a mapping of the same shape.
    sheet : str, optional
        The sheet of a workbook that has several.
    hidden : {"skip", "read"}, optional
        What to do with a sheet's hidden rows and columns. Without it, a sheet that has any is refused.
    encoding : str, optional
        The text encoding, if it is not UTF-8 and no byte-order mark gives it.

    Returns
    -------
    pandas.DataFrame
        Text is categorical. An svmlight file gives sparse columns ``x1``, ``x2``, … and ``label``.

    Examples
    --------
    >>> read_table({"dose": ["1,5", "n/a", "2"], "zip": ["02134", "10001", "02134"]})
       dose    zip
    0   1.5  02134
    1   NaN  10001
    2   2.0  02134
    """
    source = open_source(
        path, drop=drop, columns=columns, schema=schema, sheet=sheet, hidden=hidden, encoding=encoding
    )
    return infer(source.spooled(roomy=True)).collect()


def survey_table(
    source: Source, declared: Mapping[str, Declared], counted: Collection[str] = ()
) -> tuple[dict[str, Survey], int]:
    """Survey the columns in `declared` over all the batches, and count the rows.

    The texts of those in `counted` are counted even if they are numbers.
    """
    if not declared:
        raise InputError(f"{source.origin} has no columns left to read.")
    if isinstance(source.runner, Spool):
        source.runner.restart(
            [name for name, known in declared.items() if name not in counted and may_be_plain(known)]
        )
    of_batch = partial(survey, declared=declared, counted=frozenset(counted))
    total: dict[str, Survey] = {}
    for found in progress.track(source.threaded().runner(of_batch, source.parts), "Checking the table"):
        total = {name: total[name].merge(found[name]) for name in found} if total else found
    if not total:
        raise InputError(f"{source.origin} has no rows.")
    if doubtful := [name for name, found in total.items() if found.needs_second_look]:
        return survey_table(source, declared, {*counted, *doubtful})
    return total, next(iter(total.values())).rows


def infer(source: Source, *, lenient: bool = False) -> Dataset:
    """Type every column from its cells and what is declared of it.

    With `lenient`, a column that fits no other type is a category, rather than a mistake.
    """
    return _infer(source, None, lenient)[0]


def _infer(source: Source, label: str | None, lenient: bool = False) -> tuple[Dataset, dict[str, Survey]]:
    source = replace(source, declared=resolve_rules(source.declared, source.names))
    declared = {name: source.declared.get(name, Declared()) for name in source.names}
    if label is not None and (known := declared[label]).cuts:
        # Its cells may name their classes already, as those of a release do. They are no stray words then.
        declared[label] = replace(known, bounds=None, missing=(*known.missing, *classes_between(known.cuts)))
    surveys, n_rows = survey_table(source, declared, declared if lenient else [label or ""])
    habits = Habits.of(surveys.values(), source.separator)

    def column(name: str) -> Column:
        try:
            return infer_column(name, surveys[name], declared[name], habits)
        except InputError:
            if not lenient:
                raise
            return infer_column(name, surveys[name], replace(declared[name], kind="category"), habits)

    schema = Schema(tuple(column(name) for name in declared if name != label))
    warn_of_doubtful_categories((c for c in schema if declared[c.name].categories is None), surveys)
    target = None
    if label is not None and known.cuts:
        target = cut_label(replace(column(label), missing=known.missing), known.cuts)
    elif label is not None:
        target = _label(label, surveys[label], known, habits)
    dataset = Dataset(source, schema, target, n_rows)
    if not lenient:
        check_rules(dataset.columns, declared)
    return dataset, surveys


def _label(name: str, found: Survey, known: Declared, habits: Habits) -> Column:
    """Type a label as a category, keeping note of whether its classes are numbers or booleans."""
    column = Column(name, "category", known.categories, missing=known.missing)
    fits = [way for way in (".", ",", BOOLEAN) if found.present and not found.reading(way).misfit]
    if known.categories is not None:
        column = replace(
            class_column(name, known.categories),
            missing=known.missing,
            ordered=known.ordered,
            aliases=known.aliases,
        )
    elif known.kind != "category" and fits:
        signs = {
            sign: place for sign, place in found.signs.items() if sign not in ("sparse", "typed as category")
        }
        as_numbers = replace(known, bounds=None, implied="number")
        natural = infer_column(name, replace(found, signs=signs), as_numbers, habits)
        if natural.kind in ("integer", "number", "boolean"):
            column = replace(column, coded_as=natural.kind, decimal=natural.decimal)
    # Among other codes of two capitals, NA is Namibia or North America.
    texts = category_counts(column, found)
    if (
        column.coded_as == "category"
        and "NA" in texts
        and not all(re.fullmatch("[A-Z]{2}", text) for text in texts)
    ):
        column = with_gaps(column)
    return with_categories(column, found, known)


def for_training(
    source: Source,
    label: object | None,
    *,
    keep: Sequence[str] = (),
    keys: Sequence[str] = (),
    partly: bool = False,
) -> Dataset:
    """Type a table to learn from, and refuse what cannot be learnt from or must not be used.

    `keep` names columns that may have any number of values, such as a group id, and `keys` such columns that are
    attributes too. With `partly`, the label is filled in for some rows only, and all rows stay.
    """
    name = None if label is None else find_name(label, source.names, "--label")
    source = source.without_indexes(name, *keep)
    dataset, surveys = _infer(source, name)
    if not len(dataset.schema.without(*keep)):
        raise InputError(f"{source.origin} has no attribute to learn from.")
    for column in dataset.schema.without(*keep, *keys):
        if column.is_category and column.categories is None:
            raise InputError(
                f'Column "{column.name}" has more than {limits.CATEGORIES:,} different values, which is too many '
                f'to learn from. Leave it out with --drop "{column.name}".'
            )
    if name is None:
        return dataset
    labelled = _check_classes(dataset, surveys[name], partly)
    if partly:
        return dataset
    if labelled < dataset.n_rows:
        warn(f'Left out {counted(dataset.n_rows - labelled, "row")} with no label in column "{name}".')
    return replace(dataset, n_rows=labelled, labelled_only=True)


def _class_sizes(label: Column, frame: pd.DataFrame) -> NDArray[np.int64]:
    return np.bincount(label.codes(frame) + 1, minlength=len(label.categories or ()) + 1)[1:]


def _check_classes(dataset: Dataset, found: Survey, partly: bool) -> int:
    """Return the number of labelled rows."""
    label = dataset.target
    if label.cuts:
        sizes = dataset.select([]).fold(partial(_class_sizes, label), add, "Counting the classes")
    else:
        counts, classes = category_counts(label, found), label.categories or ()
        places = category_positions(list(counts), classes, by_value="from floats" in found.signs)
        sizes = np.bincount(np.array(places, int) + 1, list(counts.values()), len(classes) + 1)[1:]
    labelled, n_classes = int(sizes.sum()), int(np.count_nonzero(sizes))
    listed = dataset.source.declared.get(label.name, Declared()).categories is not None
    are_numbers = label.coded_as in ("integer", "number") and not listed
    if are_numbers and (label.categories is None or is_quantity(label.categories, sizes)):
        raise quantity_as_label(label.name)
    if (
        label.categories is None
        or n_classes > limits.CLASSES
        or (n_classes > 20 and 2 * n_classes > labelled)
    ):
        raise InputError(
            f'The label "{label.name}" has too many different values for classes. Check --label. If it is a '
            "number, give it cuts in --schema."
        )
    if n_classes < 2 and not partly:
        held = "only one class" if n_classes else "no values"
        raise InputError(f'The label "{label.name}" has {held}, and a classifier needs at least two classes.')
    if not partly and (doubtful := [name for name in label.categories if fold(name) in _SELDOM_A_CLASS]):
        warn(
            f'In the label "{label.name}", {listing(doubtful)} counts as a class. If it means that there is no '
            "label, list it under missing in --schema."
        )
    return labelled


def conform(source: Source, schema: Schema, label: Column | None = None) -> Dataset:
    """Read new rows by the columns stored at training. Other columns are ignored.

    The label's classes are left open, so that the caller can tell which are new.
    """
    source = source.typed_as({column.name: column for column in [*schema, *([label] if label else [])]})
    wanted = [*schema.names, *([label.name] if label else [])]
    names = dict(zip(wanted, _locate(source, wanted), strict=True))
    stored = [*schema, *([replace(label, categories=None, coded_as="category")] if label else [])]
    columns = {}
    declared = {}
    for column in stored:
        known = source.declared.get(names[column.name], Declared())
        columns[column.name] = replace(
            column, missing=(*column.missing, *known.missing), aliases=known.aliases or column.aliases
        )
        declared[names[column.name]] = replace(known, kind=column.kind, missing=columns[column.name].missing)
    surveys, n_rows = survey_table(source, declared)
    habits = Habits.unlike(((c, surveys[names[name]]) for name, c in columns.items()), source.separator)
    read = [
        conform_column(c, surveys[names[name]], declared[names[name]], habits) for name, c in columns.items()
    ]
    # Batches follow the stored order, whatever the file's.
    ordered = replace(source, names=wanted)
    return Dataset(
        ordered, Schema(tuple(read[: len(schema)])), read[-1] if label else None, n_rows, False, names
    )


def _locate(source: Source, wanted: list[str]) -> list[str]:
    if not source.named:
        if len(source.names) != len(wanted):
            raise InputError(
                f"The array has {counted(len(source.names), 'column')}, but {len(wanted):,} are expected."
            )
        return source.names
    places = name_positions(wanted, source.names)
    absent = [
        name
        for name, place in zip(wanted, places, strict=True)
        if place < 0 and not (source.omits_zeros and name[:1] == "x" and name[1:].isdecimal())
    ]
    if absent:
        unused = set(source.names) - {source.names[place] for place in places if place >= 0}
        hint = nearest_names(absent[0], sorted(unused))
        raise InputError(
            f"{source.origin} lacks the {'columns' if absent[1:] else 'column'} {listing(absent)}. {hint}"
        )
    return [source.names[place] if place >= 0 else name for name, place in zip(wanted, places, strict=True)]


def training_rows(
    source: Source, label: str | None, ids: Sequence[str] = (), *, partly: bool = False
) -> Dataset:
    """Type a table to learn from. The columns in `ids` hold group ids, which are text whatever they look like."""
    if label is None and not partly:
        raise InputError("Name the column to predict with --label.")
    names = [find_name(name, source.names, "--group-by") for name in ids]
    if label is not None and find_name(label, source.names, "--label") in names:
        raise InputError("--group-by cannot be the label: each group would disclose its members' label.")
    as_text = {name: replace(source.declared.get(name, Declared()), kind="category") for name in names}
    return for_training(replace(source, declared=source.declared | as_text), label, keep=names, partly=partly)
