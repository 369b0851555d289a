"""Fitting a model to rows whose labels are known from several overlapping tables of counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.arrays import Floats
from veilfit.errors import InputError, counted, listing, warn
from veilfit.learners.counts.estimator import check_class_count
from veilfit.learners.counts.overlapping.scaling import counted_population, scale_to_rows
from veilfit.learners.likelihoods.tables import Marginal, Tables
from veilfit.learners.population import Population
from veilfit.models.choice import Request
from veilfit.models.from_counts import CountOptions, known_labels, label_for
from veilfit.models.model import Model
from veilfit.models.table_cells import PlacedTable, place_table
from veilfit.models.table_checks import refuse_contradictions, refuse_impossible
from veilfit.models.training import fit_model
from veilfit.progress import track
from veilfit.tables import limits
from veilfit.tables.counts import look_like_shares, refuse_total_as_class
from veilfit.tables.marginals import CountTable, read_count_table
from veilfit.tables.reading import for_training
from veilfit.tables.schema import Schema
from veilfit.tables.source import Source
from veilfit.tables.spelling import find_name

_MOST_WORK = 2_000_000_000
"""Rows times tables times logits. Past this, a fit would take hours."""
_LEAST_COUNTED = 0.98
"""A table may count a few people fewer than there are rows, as when it leaves out those with no answer."""


def train_on_tables(source: Source, label: str | None, counts: Sequence[Any], options: CountOptions) -> Model:
    classifier, noise = options.classifier, options.noise_sd**2
    if classifier not in ("auto", "proportion"):
        raise InputError(f"{classifier} cannot learn from overlapping tables. Use --classifier proportion.")
    label = None if label is None else find_name(label, source.names, "--label")
    columns = [name for name in source.names if name != label]
    tables = _with_one_set_of_classes(
        [
            read_count_table(table, position, columns, label, options.out_of, options.encoding)
            for position, table in enumerate(track(counts, "Reading the counts"))
        ]
    )
    classes, keys = tables[0].classes, sorted({name for table in tables for name in table.keys})
    dataset = for_training(source, label, keys=keys, partly=True)
    request = Request(classifier, options.seed)
    request.learner(dataset.n_rows, dataset.schema, counts=True)
    work = dataset.n_rows * len(tables) * (1 if len(classes) == 2 else len(classes))
    limits.check(work, _MOST_WORK, "This job", "rows × tables × classes", "Use a sample of the rows.")
    frame = dataset.collect()
    labels = known_labels(dataset, frame, classes)
    schema, keyed = _attributes(dataset.schema, frame)
    X = keyed.numbers(frame)
    placed = [place_table(table, keyed, X) for table in track(tables, "Matching cells to rows")]
    marginals, ratio = _marginals(placed, X, noise, len(schema))
    del X
    if (labels >= 0).any():
        marginals.append(_labelled_rows(labels, len(classes), ratio))
    name = label or next((table.class_column for table in tables if table.class_column), None)
    model = fit_model(schema, frame, label_for(name, schema, classes), Tables(marginals, 1 / ratio), request)
    notes = [_describe(placed, ratio), *model.notes]
    if unkeyed := schema.without(*keys).names:
        notes.append(
            f"No table is keyed by {listing(unkeyed)}. What the model says of those columns rests on differences "
            "between cells, which need not hold between the people in a cell."
        )
    return replace(model, notes=tuple(notes))


def _with_one_set_of_classes(tables: list[CountTable]) -> list[CountTable]:
    # A table in long form may leave a class out, and one in wide form may take a key for a class.
    first = min(
        tables, key=lambda t: (bool(t.class_column), -len(t.classes) if t.class_column else len(t.classes))
    )
    if len(first.classes) < 2:
        raise InputError(
            f"{first.origin} counts only {listing(first.classes)}. Add a column for each other class, or name "
            "the column that counts all rows with --out-of."
        )
    check_class_count(len(first.classes))
    arranged = []
    for table in tables:
        if (ordered := table.in_order(sorted(first.classes))) is None:
            raise InputError(
                f"{table.origin} has the classes {listing(table.classes)}, but {first.origin} has "
                f"{listing(first.classes)}. Name the classes alike. A key column must be a column of the rows too."
            )
        arranged.append(ordered)
    return arranged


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


def _marginals(
    tables: list[PlacedTable], X: Floats, noise: float, n_attributes: int
) -> tuple[list[Marginal], float]:
    """Check the tables, and scale them to the rows. Return the number of people counted for each row, too."""
    tables = [_with_zeros(placed, noise) for placed in tables]
    populations = {
        placed: counted_population(
            placed.table.low, placed.table.high, placed.table.totals, noise, placed.n_rows
        )
        for placed in tables
        if not _holds_shares(placed)
    }
    for placed in populations:
        table = placed.table
        refuse_total_as_class(
            table.origin, pd.DataFrame(np.maximum(table.low, 0), columns=table.classes), placed.n_rows
        )
        if not noise:
            refuse_impossible(table)
    ratios = [population.ratio for population in populations.values()] or [1.0]
    refuse_contradictions(list(populations), X, noise, is_sample=max(ratios) > 1)

    marginals = []
    for placed in tables:
        if population := populations.get(placed):
            _check_sizes(placed, population)
            variances = np.full((len(placed.n_rows), 1), noise)
            scaled = scale_to_rows(placed.table.low, placed.table.high, variances, population, placed.n_rows)
        else:
            scaled = _from_shares(placed, noise)
        low, high, variances = (each[: len(placed.grid)] for each in scaled)
        if not (np.isfinite(low) | np.isfinite(high)).any():
            raise InputError(
                f"{placed.table.origin} has no count for any cell that holds rows. Leave it out."
            )
        is_attributes = all(axis.column < n_attributes for axis in placed.grid.axes)
        marginals.append(
            Marginal(placed.of_row, low, high, variances, placed.grid if is_attributes else None)
        )
    return marginals, max(float(np.median(ratios)), 1.0)


def _with_zeros(placed: PlacedTable, noise: float) -> PlacedTable:
    """Settle which counts are truly zero."""
    table, are_shares = placed.table, _holds_shares(placed)
    if noise and not are_shares:
        # Noise makes some small counts negative. Where none is, the publisher raised them to zero, which would
        # inflate every total. The mean of the noise's negative half takes their place.
        chosen = (table.low == 0) & (table.high == 0) & (noise >= 1 and not (table.high < 0).any())
        value = -np.sqrt(2 * noise / np.pi)
    else:
        # In long form, a class with no line is zero if the cell's other lines account for all its rows.
        is_full = np.maximum(table.low, 0).sum(axis=1) >= placed.n_rows
        chosen, value = table.is_absent & (are_shares | is_full[:, None]), 0.0
    low, high = (np.where(chosen, value, bounds) for bounds in (table.low, table.high))
    return replace(placed, table=replace(table, low=low, high=high))


def _holds_shares(placed: PlacedTable) -> bool:
    table = placed.table
    sums = np.maximum(table.low, 0).sum(axis=1)
    used = ((table.low == table.high) | table.is_absent).all(axis=1) & (placed.n_rows > 0) & (sums > 0)
    # Most cells of a fine table may count one person each, so nearly all must look like shares.
    return table.is_percent or look_like_shares(sums[used], placed.n_rows[used], share=0.9)


def _from_shares(placed: PlacedTable, noise: float) -> tuple[Floats, Floats, Floats]:
    table, n_rows = placed.table, placed.n_rows
    given, sums = table.low == table.high, np.maximum(table.low, 0).sum(axis=1)
    whole = 100.0 if table.is_percent or sums.max() > 10 else 1.0
    gaps = sums / whole - 1
    faulty = (gaps > 0.05) | (given.all(axis=1) & (gaps < -0.05) & (sums > 0)) | (table.high < 0).any(axis=1)
    if faulty.any() and not noise:
        raise InputError(
            f"{table.origin} has shares that are negative or do not add up to {whole:.0f} for "
            f"{table.name(faulty.argmax())}. Give every class's share."
        )
    # Rounding to the last place that is written adds uniform noise.
    numbers = table.low[given]
    step = next((10.0**-n for n in range(7) if np.allclose(numbers, numbers.round(n), rtol=0)), 0.0)
    people = np.maximum(n_rows, 1)[:, None] / whole
    sizes = np.where(given.all(axis=1) & (sums == 0), 0, n_rows)
    population = Population(1.0, sizes, np.zeros(len(sizes)), np.zeros(len(sizes), dtype=bool))
    variances = noise + (min(step, whole / 100) * people) ** 2 / 12
    return scale_to_rows(table.low * people, table.high * people, variances, population, n_rows)


def _check_sizes(placed: PlacedTable, population: Population) -> None:
    table = placed.table
    if population.ratio < _LEAST_COUNTED:
        raise InputError(
            f"{table.origin} counts only {population.ratio:.0%} as many people as its cells have rows. Add any "
            "missing class. If it counts a sample of the rows, give shares."
        )
    if population.is_outlier.any():
        warn(
            f"{table.origin} and the rows disagree on the size of {counted(int(population.is_outlier.sum()), 'cell')}, "
            f"such as {table.name(population.is_outlier.argmax())}, by more than noise or random sampling explains. "
            "The rates of those cells are used. Check that the rows are the people counted, or a random sample."
        )


def _labelled_rows(labels: NDArray[np.int64], n_classes: int, ratio: float) -> Marginal:
    """Make a table with a cell for each row whose label is known."""
    is_known = labels >= 0
    counts = np.eye(n_classes)[labels[is_known]]
    of_row = np.where(is_known, np.cumsum(is_known) - 1, len(counts)).astype(np.int32)
    # The counts of a whole population are steadier than its sample's labels, and a row's label is not.
    noise = (1 - 1 / ratio) * counts.var(axis=0)
    return Marginal(of_row, counts, counts, np.broadcast_to(noise, counts.shape))


def _describe(tables: list[PlacedTable], ratio: float) -> str:
    used = [each.table.take(np.flatnonzero(each.n_rows)) for each in tables]
    n_cells = sum(len(table.low) for table in used)
    # The class that --out-of implies is never written, and so is not hidden.
    n_hidden = sum(
        int(((t.low < t.high) & ~t.is_absent)[:, (t.low == t.high).any(axis=0)].any(axis=1).sum())
        for t in used
    )
    hidden = f", {n_hidden:,} of them with a blank or suppressed count" if n_hidden else ""
    sample = (
        f" The rows are taken to be a random sample, {1 / ratio:.1%} of the people counted."
        if ratio > 1
        else ""
    )
    return f"Learnt from {counted(len(tables), 'table')} with {counted(n_cells, 'cell')}{hidden}.{sample}"
