"""Fitting a model to rows whose labels are known as one table of counts, with a group for each row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, listing, warn
from veilfit.learners.likelihoods.known import GroupCounts
from veilfit.learners.population import estimate_population
from veilfit.models.choice import Request
from veilfit.models.model import Model
from veilfit.models.training import fit_model
from veilfit.tables.counts import Totals, group_sizes, read_totals
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import Column, Schema, class_column
from veilfit.tables.spelling import MISSING_UNLESS_CATEGORY, category_positions, fold


@dataclass(frozen=True)
class CountOptions:
    """Those of `veilfit.train`, checked."""

    classifier: str
    noise_sd: float
    out_of: str | None
    seed: int | None
    encoding: str | None


def train_on_counts(dataset: Dataset, group_by: str, counts: Any, options: CountOptions) -> Model:
    noise_sd, out_of = options.noise_sd, options.out_of
    schema, label = dataset.schema.without(group_by), dataset.label.name if dataset.label else None
    request = Request(options.classifier, options.seed)
    request.learner(dataset.n_rows, schema, counts=True)
    frame = dataset.collect()
    ids, sizes = group_sizes(frame[group_by])
    totals = read_totals(counts, sizes, label, options.encoding, out_of=out_of, noisy=noise_sd > 0)
    totals, uncounted = _without_empty_groups(totals, sizes, noisy=noise_sd > 0)
    if out_of is not None:
        totals, noise_sd = _scaled_to_rows(totals, sizes, noise_sd)
    classes = list(totals.table.columns)
    labels = None if label is None else np.array([*classes, None])[known_labels(dataset, frame, classes)]
    known = GroupCounts(ids.mask(ids.isin(uncounted)), totals.table, totals.are_shares, noise_sd, labels)
    target = label_for(label or totals.class_column, schema, classes)
    try:
        return fit_model(schema, frame, target, known, request)
    except InputError as error:
        raise InputError(f"{totals.origin}: {error}") from None


def label_for(name: str | None, schema: Schema, classes: Sequence[str]) -> Column:
    """Return the model's label. Counts in wide form give it no name."""
    return class_column("" if name is None or name in schema.names else name, classes)


def known_labels(dataset: Dataset, frame: pd.DataFrame, classes: Sequence[str]) -> NDArray[np.int64]:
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


def _without_empty_groups(totals: Totals, sizes: pd.Series, *, noisy: bool) -> tuple[Totals, pd.Index]:
    """Leave out the groups that have no rows, and those that count no one. Return the ids of the latter too."""
    table = totals.table
    has_rows = table.index.isin(sizes.index)
    # If rows lack counts as well, ids are probably misspelt, and the learner's error names both.
    if not sizes.index.isin(table.index).all() or table.index.has_duplicates:
        return totals, table.index[:0]
    is_zero = (table == 0).all(axis=1).to_numpy()
    if len(idle := table.index[~has_rows & ~is_zero]):
        warn(
            f"{totals.origin} counts {counted(len(idle), 'group')} with no rows, left out: {listing(idle, 3)}."
        )
    uncounted = table.index[has_rows & is_zero & (totals.are_shares or not noisy)]
    if len(uncounted) == has_rows.sum():
        raise InputError(f"{totals.origin} counts no one in any group that has rows. Check its numbers.")
    if len(uncounted):
        warn(
            f"{totals.origin} counts no one in {counted(len(uncounted), 'group')} with rows: {listing(uncounted, 3)}. "
            "Nothing is assumed about those rows."
        )
    return replace(totals, table=table[has_rows & ~table.index.isin(uncounted)]), uncounted


def _scaled_to_rows(totals: Totals, sizes: pd.Series, noise_sd: float) -> tuple[Totals, float]:
    """Apply the rates that --out-of gives to the rows at hand. Return the noise's deviation on that scale too."""
    counts, n_rows = (
        totals.table.to_numpy(copy=True),
        sizes.reindex(totals.table.index, fill_value=0).to_numpy(float),
    )
    wholes = counts.sum(axis=1)
    population = estimate_population(wholes, np.full(len(wholes), noise_sd**2), n_rows)
    if differ := int(np.count_nonzero(np.abs(population.sizes - n_rows) > 1e-6)):
        warn(
            f"In {counted(differ, 'group')}, {totals.origin} counts more or fewer than there are rows. The rows "
            "are taken to have their group's rates."
        )
    # The last class is the total less the others, so the total's noise is all there.
    counts[:, -1] += population.sizes - wholes
    scales = n_rows / np.maximum(population.sizes, 1e-9 if not noise_sd else 1)
    table = pd.DataFrame(counts * scales[:, None], totals.table.index, totals.table.columns)
    # The learner averages two classes' noise, and here one count stands for both.
    factor = math.sqrt(np.mean(scales**2) * (2 if table.shape[1] == 2 else 1))
    return replace(totals, table=table), noise_sd * factor
