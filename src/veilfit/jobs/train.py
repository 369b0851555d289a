"""From a release, a labelled table, or rows with counts, to a model."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from veilfit.errors import InputError, listing
from veilfit.jobs import learners
from veilfit.jobs.inputs import CodedInput, Input, ScaledInput
from veilfit.jobs.learners import Learner
from veilfit.jobs.model import Model
from veilfit.jobs.protect import check_seed, open_labelled, training_rows
from veilfit.releases.manifest import MANIFEST
from veilfit.releases.method import Decoder
from veilfit.releases.registry import METHODS, flag
from veilfit.releases.release import Release, read_release, release_dataset
from veilfit.storage.state import Stored
from veilfit.tables import limits
from veilfit.tables.counts import read_totals
from veilfit.tables.dataset import Dataset
from veilfit.tables.encoding import encoded_width
from veilfit.tables.schema import Column, Schema, class_column
from veilfit.tables.schema_file import SchemaLike
from veilfit.tables.spelling import MISSING_UNLESS_CATEGORY, category_positions, fold


def train(
    data: Any,
    *,
    classifier: str = "auto",
    label: Any = None,
    group_by: str | None = None,
    counts: Any = None,
    seed: int | None = None,
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    schema: SchemaLike | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Model:
    """Train a classifier on a release, a labelled table, or rows whose labels are known as counts.

    Parameters
    ----------
    data : Release, path or table
        A release or its folder, or anything that `read_table` takes.
    classifier : {"auto", "svm", "c45", "bp", "boost", "ball", "proportion"}
        "auto" is `proportion` for counts, `svm` for up to 10,000 rows of scores, and otherwise `boost`.
    label : str or array, optional
        A table's label. Beside `counts`, it may be filled in for some rows only.
    group_by : str, optional
        The column that holds each row's group.
    counts : path or table, optional
        Each group's counts, shares or percentages: a column for each class, or a row for each group and class.
    seed : int, optional
        Makes the run repeatable.
    drop, columns, schema, sheet, encoding
        As for `read_table`. Only `drop` applies to a release.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> table = load_wine(as_frame=True).frame
    >>> model = train(table[::2], label="target", seed=0)
    >>> model.evaluate(table[1::2]).accuracy > 0.9
    True
    """
    learners.check_name(classifier)
    check_seed(seed)
    if isinstance(data, str | PathLike) and (Path(data) / MANIFEST).exists():
        data = read_release(Path(data))
    if isinstance(data, Release):
        own = isinstance(label, str) and label == data.manifest.label.name
        given = {
            "label": None if own else label,
            "group_by": group_by,
            "counts": counts,
            "columns": columns,
            "schema": schema,
            "sheet": sheet,
        }
        if needless := [flag(name) for name, value in given.items() if value is not None]:
            raise InputError(f"A release describes itself, so leave out {listing(needless)}.")
        return _from_release(data, classifier, seed, [drop] if isinstance(drop, str) else drop)
    if (group_by is None) != (counts is None):
        raise InputError("--group-by and --counts go together. Give both, or neither.")
    source, name = open_labelled(
        data, label, drop=drop, columns=columns, schema=schema, sheet=sheet, encoding=encoding
    )
    if group_by is not None:
        dataset = training_rows(source, name, [group_by], partly=True)
        return _from_counts(
            dataset, dataset.schema.find(group_by, "--group-by").name, counts, classifier, seed, encoding
        )
    dataset = training_rows(source, name)
    learner = _learner(classifier, dataset.n_rows, dataset.schema)
    frame = dataset.collect()
    return _fit(learner, dataset.schema, frame, dataset.target, {"y": dataset.target.codes(frame)}, seed)


def _learner(
    name: str, n_rows: int, schema: Schema, *, counts: bool = False, scores: bool = False
) -> Learner:
    n_values = n_rows * sum(not column.sparse for column in schema)
    return learners.choose(name, n_rows, n_values, from_counts=counts, from_scores=scores)


def _from_release(release: Release, classifier: str, seed: int | None, drop: Sequence[str]) -> Model:
    manifest, method = release.manifest, METHODS[release.method].load()
    is_scores, details = method.form == "scores", Stored(manifest.details, MANIFEST)
    dropped = [manifest.schema.find(name, "--drop").name for name in drop]
    if dropped and (method.form == "cells" or len(set(dropped)) == len(manifest.schema)):
        raise InputError("--drop cannot take columns from a generalised release, or all of them from any.")
    learner = _learner(
        classifier, manifest.n_rows, manifest.schema, counts=release.groups is not None, scores=is_scores
    )
    dataset = release_dataset(release)
    frame, schema = dataset.collect(), dataset.schema.without(*dropped)
    if release.groups is None:
        decoder = method.fit_decoder(frame, schema, details) if method.form == "cells" else None
        known = {"y": manifest.label.codes(frame)}
        model = _fit(
            learner, schema, frame, manifest.label, known, seed, decoder=decoder, one_scale=is_scores
        )
    else:
        assert manifest.group_column is not None
        noise = details.number("noise_scale", low=0) if details.has("noise_scale") else 0.0
        totals = release.groups.set_axis(list(manifest.label.categories or ()), axis=1)
        # Balls take no noise into account; the nearest valid shares are all that they can use.
        as_shares = noise > 0 and learner.name == "ball"
        clipped = totals.clip(lower=0) + 1e-9
        known = {"proportions": clipped.div(clipped.sum(axis=1), axis=0)} if as_shares else {"counts": totals}
        known["groups"] = frame[manifest.group_column]
        model = _fit(
            learner, schema.without(manifest.group_column), frame, manifest.label, known, seed, noise=noise
        )
    return replace(model, method=manifest.method, release_id=manifest.release_id)


def _from_counts(
    dataset: Dataset, group_by: str, counts: Any, classifier: str, seed: int | None, encoding: str | None
) -> Model:
    schema, partial_label = dataset.schema.without(group_by), dataset.label
    learner = _learner(classifier, dataset.n_rows, schema, counts=True)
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
    return _fit(learner, schema, frame, label, known, seed)


def _fit(
    learner: Learner,
    schema: Schema,
    frame: pd.DataFrame,
    label: Column,
    known: dict[str, Any],
    seed: int | None,
    *,
    decoder: Decoder | None = None,
    one_scale: bool = False,
    noise: float = 0.0,
) -> Model:
    """Fit to the keywords in `known`, whose classes are the label's category codes or its names."""
    if decoder is not None:
        limits.check(len(frame) * len(decoder.schema), learners.MOST_VALUES, "The decoded release", "values")
        frame, schema = decoder.apply(frame), decoder.schema
    if unlisted := [column.name for column in schema if column.is_category and column.categories is None]:
        raise InputError(
            f"{listing(unlisted)} has more than {limits.CATEGORIES:,} categories. Leave it out with --drop."
        )
    prepared: Input = CodedInput(schema)
    if learner.input == "scaled":
        values = 0 if schema.is_sparse else len(frame) * encoded_width(schema)
        limits.check(
            values,
            learners.MOST_VALUES,
            "The encoded table",
            "values",
            "Use --classifier boost or proportion.",
        )
        prepared = ScaledInput.fit(schema, frame, one_scale=one_scale)
    estimator = learner.create(random_state=seed, noise_scale=noise).fit(prepared.for_fit(frame), **known)
    names = label.categories or ()
    classes = tuple(
        found if isinstance(found, str) else names[found] for found in estimator.classes_.tolist()
    )
    validation = getattr(estimator, "validation_", None)
    return Model(
        schema=decoder.released if decoder else schema,
        label=Column(label.name, "category", classes, coded_as=label.coded_as, missing=label.missing),
        decoder=decoder,
        input=prepared,
        predictor=estimator.predictor_,
        notes=() if validation is None else (validation.summary(),),
    )
