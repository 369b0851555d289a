"""Predictions that respect each group's known counts."""

from typing import Any

import numpy as np

from veilfit.arrays import Floats
from veilfit.counts.checks import refuse_impossible
from veilfit.counts.matching import place_groups
from veilfit.counts.reading import Layout, read_count_table
from veilfit.counts.scaling import counts_of_rows
from veilfit.counts.totals import settle_classes
from veilfit.errors import InputError, counted, warn
from veilfit.learners.counts.adjustment import adjust_to_counts
from veilfit.tables.reading import conform
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import Source
from veilfit.tables.spelling import find_name


class KnownCounts:
    """The group of each row of `source`, and each group's count of each of the label's classes.

    It reads and checks both when it is made, so that a fault shows before any row is scored.
    """

    def __init__(
        self, source: Source, label: Column, group_by: Any, counts: Any, encoding: str | None = None
    ) -> None:
        if group_by is None or counts is None:
            raise InputError("--group-by and --counts go together. Give both, or neither.")
        name, classes = find_name(group_by, source.names, "--group-by"), label.categories or ()
        ids = conform(source, Schema((Column(name, "category"),))).collect()[name]
        read = read_count_table(counts, Layout([name], True, label.name, None, encoding))
        table = settle_classes(place_groups(read, ids), None, 0.0, classes)
        table = table.arranged(classes, "the model's classes are", partly=True).with_zeros(is_sure=True)
        refuse_impossible(table)
        if table.whole is None:
            most = np.where(np.isnan(table.totals), table.high.sum(axis=1), table.totals)
            is_short = (most > 0) & (most < table.n_rows * (1 - 1e-6))
            table.refuse(
                is_short, "counts fewer than the number of rows", "Give every class's count, or shares."
            )
            if larger := int(
                ((np.fmax(table.least, table.totals) > table.n_rows * (1 + 1e-6)) & (table.n_rows > 0)).sum()
            ):
                warn(
                    f"{table.origin} counts more than the number of rows in {counted(larger, 'group')}. "
                    "The rows are taken to be a sample, and are adjusted to the group's shares."
                )
        scaled = counts_of_rows(table, 0.0)
        is_known = (scaled.low == scaled.high).all(axis=1)
        self._counts = np.where(is_known[:, None], np.maximum(scaled.low, 0), 0)
        self._groups = np.where(
            ~table.is_outside & np.append(is_known, False)[table.of_row], table.of_row, -1
        )
        if uncounted := int((self._groups < 0).sum()):
            warn(
                f"{table.origin} has no exact counts for the group of {counted(uncounted, 'row')}. "
                "Those predictions are not adjusted."
            )

    def adjust(self, probabilities: Floats) -> Floats:
        """Take the probabilities of all the rows, in order, and make each group's add up to its counts."""
        return adjust_to_counts(probabilities, self._groups, self._counts)
