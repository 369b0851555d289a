"""Fitting a model to rows whose labels are known as counts."""

from typing import Any

import numpy as np

from veilfit.errors import InputError, listing
from veilfit.models.model import Model
from veilfit.models.training import choose_learner, fit_model
from veilfit.tables.counts import read_totals
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import class_column
from veilfit.tables.spelling import MISSING_UNLESS_CATEGORY, category_positions, fold


def train_on_counts(
    dataset: Dataset, group_by: str, counts: Any, classifier: str, seed: int | None, encoding: str | None
) -> Model:
    schema, partial_label = dataset.schema.without(group_by), dataset.label
    learner = choose_learner(classifier, dataset.n_rows, schema, counts=True)
    frame = dataset.collect()
    sizes = frame[group_by].astype(object).value_counts()
    totals = read_totals(counts, sizes, partial_label.name if partial_label else None, encoding)
    classes = list(totals.table.columns)
    known = {"groups": frame[group_by], "proportions" if totals.are_shares else "counts": totals.table}
    if partial_label is not None:
        given = partial_label.categories or ()
        places = category_positions(given, classes)
        unmatched = [name for name, place in zip(given, places, strict=True) if place < 0]
        # "NA" or "unknown" could have been a class, but the counts show that it is none.
        if strange := [name for name in unmatched if fold(name) not in MISSING_UNLESS_CATEGORY]:
            raise InputError(
                f'The label "{partial_label.name}" has the class {listing(strange, 3)}, but the counts are for '
                f"{listing(classes)}. Use the same names in both, and leave unknown labels empty."
            )
        names = np.array([*classes, None], dtype=object)[[*places, -1]]
        known["y"] = names[partial_label.codes(frame)]
    name = partial_label.name if partial_label else totals.class_column
    label = class_column("" if name is None or name in schema.names else name, classes)
    return fit_model(learner, schema, frame, label, known, seed)
