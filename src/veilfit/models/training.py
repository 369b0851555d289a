"""Fitting a model to a release or to a labelled table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from veilfit.errors import InputError, listing, warn
from veilfit.learners.logistic.predictor import LogisticPredictor
from veilfit.learners.logits import LogitModel, logits_of
from veilfit.learners.randomised.likelihood import ReleasedLabels
from veilfit.models import choice
from veilfit.models.choice import Learner
from veilfit.models.explaining.probing import with_profile
from veilfit.models.from_randomised import fit_randomised, read_flip_rate
from veilfit.models.inputs import CodedInput, Input, ScaledInput
from veilfit.models.model import Model
from veilfit.models.odds import why_no_intervals
from veilfit.models.rare_values import without_rare_categories
from veilfit.releases.forms import Decoder
from veilfit.releases.release import Release, release_dataset
from veilfit.storage.recognition import MANIFEST
from veilfit.storage.state import Stored
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.features.encoding import encoded_width
from veilfit.tables.schema import Column, Schema


def train_on_table(dataset: Dataset, classifier: str, seed: int | None) -> Model:
    learner = choose_learner(classifier, dataset.n_rows, dataset.schema)
    frame = dataset.collect()
    known = {"y": dataset.target.codes(frame)}
    if learner.name == "logistic" and dataset.source.person is not None:
        known["people"] = dataset.people()
    return fit_model(learner, dataset.schema, frame, dataset.target, known, seed, auto=classifier == "auto")


def choose_learner(
    name: str, n_rows: int, schema: Schema, *, counts: bool = False, preferred: str = "boost"
) -> Learner:
    n_values = n_rows * sum(not column.sparse for column in schema)
    return choice.choose(name, n_rows, n_values, from_counts=counts, preferred=preferred)


def train_on_release(release: Release, classifier: str, seed: int | None, drop: Sequence[str]) -> Model:
    manifest, form = release.manifest, release.manifest.form
    details = Stored(manifest.details, MANIFEST)
    dropped = [manifest.schema.find(name, "--drop").name for name in drop]
    if dropped and (form.decoder or len(set(dropped)) == len(manifest.schema)):
        raise InputError("--drop cannot take columns from a generalised release, or all of them from any.")
    learner = choose_learner(
        classifier,
        manifest.n_rows,
        manifest.schema,
        counts=release.groups is not None,
        preferred=details.text("classifier", choice.LEARNERS)
        if details.has("classifier")
        else form.classifier,
    )
    dataset = release_dataset(release)
    frame, schema = dataset.collect(), dataset.schema.without(*dropped)
    if release.groups is None:
        known = {"y": manifest.label.codes(frame)}
        model = fit_model(
            learner,
            schema,
            frame,
            manifest.label,
            known,
            seed,
            fit_decoder=form.decoder and partial(form.decoder.fit, details=details),
            one_scale=not form.named_columns,
            auto=classifier == "auto",
            new_rows=not form.one_row_each,
            flip_rate=read_flip_rate(details, len(manifest.label.classes()))
            if form.randomised_labels
            else None,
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
        model = fit_model(
            learner, schema.without(manifest.group_column), frame, manifest.label, known, seed, noise=noise
        )
    if isinstance(model.predictor, LogisticPredictor) and (reason := why_no_intervals(manifest)):
        model = replace(model, predictor=model.predictor.withheld(reason))
    return replace(
        model,
        method=manifest.method,
        release_id=manifest.release_id,
        guarantee=release.guarantee,
        statement=release.statement,
    )


def fit_model(
    learner: Learner,
    schema: Schema,
    frame: pd.DataFrame,
    label: Column,
    known: dict[str, Any],
    seed: int | None,
    *,
    fit_decoder: Callable[[pd.DataFrame, Schema], Decoder] | None = None,
    one_scale: bool = False,
    noise: float = 0.0,
    auto: bool = False,
    new_rows: bool = False,
    flip_rate: float | None = None,
) -> Model:
    """Fit to the keywords in `known`, whose classes are the label's category codes or its names.

    With `auto`, the user named no classifier, so `linear` may take the place of `boost` or `svm`. With
    `new_rows`, a private model drew the rows. With `flip_rate`, the labels went through randomised response.
    """
    schema, notes = without_rare_categories(schema, frame)
    decoder = fit_decoder(frame, schema) if fit_decoder else None
    if set(known) == {"y"} and len(np.unique(known["y"])) == 1:
        return _model_of_one_class(schema, label, known["y"], decoder)
    if decoder is not None:
        limits.check(len(frame) * len(decoder.schema), choice.MOST_VALUES, "The decoded release", "values")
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
            choice.MOST_VALUES,
            "The encoded table",
            "values",
            "Use --classifier boost or proportion.",
        )
        prepared = ScaledInput.fit(schema, frame, one_scale=one_scale)
    if flip_rate is not None:
        released = ReleasedLabels(known["y"], len(label.classes()), flip_rate)
        features, matrix = CodedInput(schema).for_fit(frame), prepared.for_fit(frame)
        estimator = fit_randomised(learner, auto, features, matrix, released, seed)
    elif auto and learner.name == "boost":
        estimator = choice.fit_linear_or_boost(prepared.for_fit(frame), known["y"], seed, new_rows=new_rows)
    elif auto and learner.name == "svm":
        features, matrix = CodedInput(schema).for_fit(frame), prepared.for_fit(frame)
        estimator = choice.fit_linear_or_svm(features, matrix, known["y"], seed, new_rows=new_rows)
        prepared = CodedInput(schema) if estimator.predictor_.kind == "linear" else prepared
    else:
        estimator = learner.create(random_state=seed, noise_scale=noise).fit(prepared.for_fit(frame), **known)
    names = label.categories or ()
    classes = tuple(
        found if isinstance(found, str) else names[found] for found in estimator.classes_.tolist()
    )
    validation = getattr(estimator, "validation_", None)
    model = Model(
        schema=decoder.released if decoder else schema,
        label=Column(label.name, "category", classes, coded_as=label.coded_as, missing=label.missing),
        decoder=decoder,
        input=prepared,
        predictor=choice.LEARNERS[estimator.predictor_.kind].predictor.from_state(
            Stored(estimator.predictor_.to_state()), prepared.width, len(classes)
        )
        if estimator.predictor_.kind in ("linear", "boost", "proportion")
        else estimator.predictor_,
        notes=notes if validation is None else (validation.summary(), *notes),
    )
    return with_profile(model, frame, known.get("y") if flip_rate is None else None)


def _model_of_one_class(schema: Schema, label: Column, codes: Any, decoder: Decoder | None) -> Model:
    """A noisy release can lose all but one of its declared classes. Its model is then the classes' shares."""
    names = label.categories or ()
    fault = f'Every row has the class "{names[codes[0]]}"'
    if len(names) < 2:
        raise InputError(f"{fault}, so there is nothing to learn. Give rows of two classes at least.")
    warn(f"{fault}, so the model always predicts it. A release needs more rows or a larger epsilon.")
    counts = np.bincount(codes, minlength=len(names)) + 0.5  # Jeffreys's prior.
    prepared = CodedInput(decoder.schema if decoder else schema)
    return Model(
        decoder.released if decoder else schema,
        label,
        decoder,
        prepared,
        LogitModel.flat("linear", prepared.width, logits_of(counts / counts.sum())),
    )
