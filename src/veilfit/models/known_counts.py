"""Predictions that respect each group's known counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, listing, warn
from veilfit.learners.counts.adjustment import adjust_to_counts
from veilfit.tables.counts import TotalAsClassError, Totals, group_sizes, read_totals
from veilfit.tables.reading import conform
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import Source
from veilfit.tables.spelling import category_positions, find_name

Floats = NDArray[np.float64]

# As in training: whole percentages of many classes can miss 100 by this share.
_ROUNDING = 0.05


class KnownCounts:
    """The group of each row of `source`, and each group's count of each of the label's classes.

    It reads and checks both when it is made, so that a fault shows before any row is scored.
    """

    def __init__(
        self, source: Source, label: Column, group_by: Any, counts: Any, encoding: str | None = None
    ) -> None:
        if group_by is None or counts is None:
            raise InputError("--group-by and --counts go together. Give both, or neither.")
        name = find_name(group_by, source.names, "--group-by")
        ids, sizes = group_sizes(conform(source, Schema((Column(name, "category"),))).collect()[name])
        try:
            totals = read_totals(counts, sizes, label.name, encoding)
        except TotalAsClassError as error:
            # The model's classes settle what --out-of has to say in training.
            if category_positions([error.column], label.categories or ()) != [-1]:
                raise
            totals = read_totals(counts, sizes, label.name, encoding, out_of=error.column)
        table = _by_class(totals, label.categories or ())
        _refuse(
            totals, table.index[table.index.duplicated()].unique(), "lists {} more than once. Keep one row."
        )
        _refuse(totals, table.index[(table < 0).any(axis=1)], "has a negative count for {}. Correct it.")
        table = table[table.index.isin(sizes.index) & (table.sum(axis=1) > 0)]
        if table.empty:
            raise InputError(f'{totals.origin} has counts for none of the groups in column "{name}".')
        self._counts = _for_rows(totals, table, sizes[table.index].to_numpy(dtype=float))
        self._groups = table.index.get_indexer(ids)
        if uncounted := int((self._groups < 0).sum()):
            warn(
                f"{totals.origin} has no counts for the group of {counted(uncounted, 'row')}. "
                "Those predictions are not adjusted."
            )

    def adjust(self, probabilities: Floats) -> Floats:
        """Take the probabilities of all the rows, in order, and make each group's add up to its counts."""
        return adjust_to_counts(probabilities, self._groups, self._counts)


def _refuse(totals: Totals, groups: Any, message: str) -> None:
    if len(groups):
        named = f"{'groups' if len(groups) > 1 else 'group'} {listing(groups)}"
        raise InputError(f"{totals.origin} {message.replace('{}', named)}")


def _by_class(totals: Totals, classes: Sequence[str]) -> pd.DataFrame:
    """Put the columns in the model's order. A class with no column has a count of zero."""
    places = category_positions(list(totals.table.columns), classes)
    if -1 in places or len(set(places)) < len(places):
        raise InputError(
            f"{totals.origin} has counts for {listing(totals.table.columns)}, but the model's classes are "
            f"{listing(classes)}. Give one column for each class, under its name."
        )
    return totals.table.set_axis(places, axis=1).reindex(columns=range(len(classes)), fill_value=0.0)


def _for_rows(totals: Totals, table: pd.DataFrame, sizes: Floats) -> Floats:
    """Return counts that add up to each group's number of rows."""
    sums = table.sum(axis=1).to_numpy()
    if totals.are_shares:
        whole = 100 if np.median(sums) > 10 else 1
        faulty = np.abs(sums / whole - 1) > _ROUNDING
        _refuse(totals, table.index[faulty], "has shares that do not add up to 1 for {}. Give every class's.")
    else:
        _refuse(
            totals,
            table.index[sums < sizes * (1 - 1e-6)],
            "counts fewer than the number of rows in {}. Give every class's count, or give shares.",
        )
        if larger := int((sums > sizes * (1 + 1e-6)).sum()):
            warn(
                f"{totals.origin} counts more than the number of rows in {counted(larger, 'group')}. "
                "The rows are taken to be a sample, and are adjusted to the group's shares."
            )
    return table.to_numpy() * (sizes / sums)[:, None]
