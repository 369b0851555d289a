"""Fitting a model to rows whose labels are known as counts: in one table of groups, or in overlapping tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from veilfit.arrays import Integers
from veilfit.counts.checks import check_sizes, refuse_contradictions, refuse_impossible
from veilfit.counts.matching import PlacedTable, place_groups, place_table
from veilfit.counts.reading import Layout, read_count_table
from veilfit.counts.scaling import counted_population, counts_of_rows, without_clipping
from veilfit.counts.totals import settle_classes
from veilfit.errors import InputError, counted, listing, warn
from veilfit.learners.counts.estimator import check_class_count
from veilfit.learners.likelihoods.known import GroupCounts
from veilfit.learners.likelihoods.tables import Marginal, Tables
from veilfit.models.choice import Request
from veilfit.models.model import Model
from veilfit.models.training import fit_model
from veilfit.progress import track
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.reading import for_training, training_rows
from veilfit.tables.schema import Schema, class_column
from veilfit.tables.source import Source
from veilfit.tables.spelling import MISSING_UNLESS_CATEGORY, category_positions, find_name, fold

_MOST_WORK = 2_000_000_000
"""Rows times tables times logits. Past this, a fit would take hours."""


@dataclass(frozen=True)
class CountOptions:
    """Those of `veilfit.train`, checked."""

    group_by: str | None
    noise_sd: float
    out_of: str | None
    encoding: str | None


def train_on_counts(
    source: Source, label: str | None, counts: Sequence[Any], options: CountOptions, request: Request
) -> Model:
    noise = options.noise_sd**2
    label = None if label is None else find_name(label, source.names, "--label")
    group = None if options.group_by is None else find_name(options.group_by, source.names, "--group-by")
    columns = [name for name in source.names if name != label] if group is None else [group]
    layout = Layout(columns, group is not None, label, options.out_of, options.encoding)
    read = [
        read_count_table(table, layout, f"Table {number} of the counts")
        for number, table in enumerate(track(counts, "Reading the counts"), 1)
    ]
    keys = sorted({name for table in read for name in table.keys})
    if group is None:
        dataset = for_training(source, label, keys=keys, partly=True)
    else:
        dataset = training_rows(source, label, keys, partly=True)
    learner = request.learner(dataset.n_rows, dataset.schema, counts=True)
    frame = dataset.collect()
    if group is None:
        schema, keyed = _attributes(dataset.schema, frame)
        X = keyed.numbers(frame)
        tables = [place_table(table, keyed, X) for table in track(read, "Matching cells to rows")]
    else:
        schema, tables = dataset.schema.without(group), [place_groups(read[0], frame[group])]
    tables = _with_one_set_of_classes([settle_classes(table, options.out_of, noise) for table in tables])
    classes, labels = tables[0].classes, _known_labels(dataset, frame, tables[0].classes)

    # Only a group's exact counts, beside all its rows, can show that what was left empty is not zero.
    is_sure = group is not None and bool(noise or options.out_of or label)
    tables = [
        table.with_zeros(is_sure=is_sure) if group or not noise or table.whole else table for table in tables
    ]
    for table in () if noise else tables:
        refuse_impossible(table)
    known: GroupCounts | Tables | None = None
    if group is None:
        tables = [without_clipping(table, noise) for table in tables]
        for table in (table for table in tables if table.is_outside.any()):
            warn(f"{table.lacks(int(table.is_outside.sum()))} It says nothing of those rows.")
        refuse_contradictions(tables, X, noise)
        del X
    else:
        names = None if label is None else np.array([*classes, None], dtype=object)[labels]
        known = _group_counts(tables[0], frame[group], names, options)
    notes: tuple[str, ...] = ()
    if known is None:
        if learner.name != "proportion":
            raise InputError(
                f"{learner.name} cannot learn from overlapping or suppressed counts. Use --classifier proportion."
            )
        ratio = check_sizes(tables, noise)
        known = _marginals(tables, labels, noise, ratio, 0 if group else len(schema))
        notes = (_describe(tables, 1 / ratio),)

    name = label or next((table.class_column for table in tables if table.class_column), "")
    try:
        model = fit_model(
            schema, frame, class_column("" if name in schema.names else name, classes), known, request
        )
    except InputError as error:
        raise InputError(f"{tables[0].origin}: {error}" if group else str(error)) from None
    notes += model.notes
    if group is None and (unkeyed := schema.without(*keys).names):
        notes += (
            f"No table is keyed by {listing(unkeyed)}. What the model says of those columns rests on differences "
            "between cells, which need not hold between the people in a cell.",
        )
    return replace(model, notes=notes)


def _attributes(schema: Schema, frame: pd.DataFrame) -> tuple[Schema, Schema]:
    """Return the model's columns, and those followed by the keys that have too many values to be attributes."""
    ids = [column for column in schema if column.is_category and column.categories is None]
    attributes = schema.without(*(column.name for column in ids))
    if not len(attributes):
        raise InputError(
            f"The rows have no attribute to learn from: {listing(schema.names)} only names groups."
        )
    dense = tuple(replace(column, sparse=False) for column in attributes)
    limits.check(
        len(frame) * len(dense), limits.CELLS_IN_MEMORY, "The table of rows", "cells", "Use fewer columns."
    )
    listed = (replace(column, categories=tuple(frame[column.name].cat.categories)) for column in ids)
    return attributes, Schema((*dense, *listed))


def _with_one_set_of_classes(tables: list[PlacedTable]) -> list[PlacedTable]:
    # A table in long form may leave a class out, and one in wide form may take a key for a class.
    first = min(
        tables, key=lambda t: (bool(t.class_column), -len(t.classes) if t.class_column else len(t.classes))
    )
    if len(classes := sorted(first.classes)) < 2:
        raise InputError(
            f"{first.origin} counts only {listing(classes)}. Add a column for each other class, or name "
            "the column that counts all rows with --out-of."
        )
    check_class_count(len(classes))
    return [
        table.arranged(classes, f"{first.origin} has", partly=bool(table.class_column)) for table in tables
    ]


def _known_labels(dataset: Dataset, frame: pd.DataFrame, classes: Sequence[str]) -> Integers:
    """Return each row's place among the counts' classes, or -1 where its label is not given."""
    if dataset.label is None:
        return np.full(len(frame), -1)
    given, codes = dataset.label.categories or (), dataset.label.codes(frame)
    places = category_positions(given, classes)
    # "NA" or "unknown" could have been a class, but the counts show that it is none.
    strange = [
        i for i, name in enumerate(given) if places[i] < 0 and fold(name) not in MISSING_UNLESS_CATEGORY
    ]
    if (faulty := np.isin(codes, strange)).any():
        raise InputError(
            f'{_place(dataset, int(faulty.argmax()))}: the label "{dataset.label.name}" is none of the counts\' '
            f"classes, {listing(classes)}. Use the same names in both, and leave unknown labels empty."
        )
    return np.array([*places, -1])[codes]


def _place(dataset: Dataset, row: int) -> str:
    for cells in (cells for part in dataset.source.parts for cells in part.batches()):
        if row < len(cells.lines):
            return cells.where(row)
        row -= len(cells.lines)
    return dataset.source.origin


def _group_counts(
    table: PlacedTable, ids: pd.Series, labels: Any, options: CountOptions
) -> GroupCounts | None:
    """Return each group's count of each class, or None if some are known only by their bounds."""
    noise_sd, names = options.noise_sd, table.keys.iloc[:, 0].to_numpy()
    if unlisted := list(ids[table.is_outside].dropna().unique()):
        lack = table.lacks(int(ids.isin(unlisted).sum()))
        raise InputError(f"{lack} Add the groups {listing(unlisted, 3)}, or leave those rows' group empty.")
    is_zero, has_rows = (table.high == 0).all(axis=1) & bool(table.whole or not noise_sd), table.n_rows > 0
    if not (is_used := has_rows & ~is_zero).any():
        raise InputError(f"{table.origin} counts no one in any group that has rows. Check its numbers.")
    for faulty, fault in (
        (~has_rows, "counts people in {} with no rows"),
        (is_zero, "counts no one in {} with rows"),
    ):
        if len(idle := names[faulty & ~(is_zero & ~has_rows)]):
            warn(f"{table.origin} {fault.format(counted(len(idle), 'group'))}, left out: {listing(idle, 3)}.")
    counts, are_shares = table.low, table.whole is not None
    if options.out_of is not None or not table.is_given[is_used].all():
        scaled, are_shares = counts_of_rows(table, noise_sd**2), False
        is_used &= (np.isfinite(scaled.low) | np.isfinite(scaled.high)).any(axis=1)
        if not is_used.any() or (scaled.low < scaled.high)[is_used].any():
            return None
        sizes = table.n_rows if table.whole else counted_population(table, noise_sd**2).sizes
        if options.out_of is None:
            check_sizes([table], noise_sd**2)
        if differ := int((is_used & (np.abs(sizes - table.n_rows) > 1e-6)).sum()):
            warn(
                f"In {counted(differ, 'group')}, {table.origin} counts more or fewer than there are rows. The rows "
                "are taken to have their group's rates."
            )
        # The scaled counts add up to their rows, which took a share of 1 / classes out of their variance.
        counts, noise_sd = (
            scaled.low,
            math.sqrt(scaled.variances[is_used].mean() / (1 - 1 / len(table.classes))),
        )
    groups = pd.Series(names).where(is_used)[: len(table.grid)].reindex(table.of_row).to_numpy()
    frame = pd.DataFrame(counts[is_used], names[is_used], table.classes)
    return GroupCounts(groups, frame, are_shares, noise_sd, labels)


def _marginals(
    tables: list[PlacedTable], labels: Integers, noise: float, ratio: float, n_attributes: int
) -> Tables:
    """Scale the tables to the rows. A key among the first `n_attributes` columns may have effects of its own."""
    n_classes, marginals = len(tables[0].classes), []
    work = len(labels) * len(tables) * (1 if n_classes == 2 else n_classes)
    limits.check(work, _MOST_WORK, "This job", "rows × tables × classes", "Use a sample of the rows.")
    for table in tables:
        low, high, variances = (each[: len(table.grid)] for each in counts_of_rows(table, noise))
        if not (np.isfinite(low) | np.isfinite(high)).any():
            raise InputError(f"{table.origin} has no count for any cell that holds rows. Leave it out.")
        is_attributes = all(axis.column < n_attributes for axis in table.grid.axes)
        marginals.append(Marginal(table.of_row, low, high, variances, table.grid if is_attributes else None))
    if (is_known := labels >= 0).any():
        # Each labelled row is a cell. A population's counts are steadier than a sample's labels, and its label is not.
        counts = np.eye(n_classes)[labels[is_known]]
        of_row = np.where(is_known, np.cumsum(is_known) - 1, len(counts)).astype(np.int32)
        variances = np.broadcast_to((1 - 1 / ratio) * counts.var(axis=0), counts.shape)
        marginals.append(Marginal(of_row, counts, counts, variances))
    return Tables(marginals, 1 / ratio)


def _describe(tables: list[PlacedTable], sampled: float) -> str:
    used = [table.take(table.n_rows > 0) for table in tables]
    n_cells = sum(len(table.low) for table in used)
    # The class that --out-of implies is never written, and so is not hidden.
    n_hidden = sum(
        int((~t.is_given & ~t.is_absent)[:, t.is_given.any(axis=0)].any(axis=1).sum()) for t in used
    )
    hidden = f", {n_hidden:,} of them with a blank or suppressed count" if n_hidden else ""
    sample = f" The rows are taken to be a random sample, {sampled:.1%} of the people counted." * (
        sampled < 1
    )
    return f"Learnt from {counted(len(tables), 'table')} with {counted(n_cells, 'cell')}{hidden}.{sample}"
