"""The one way from rows, and what is known of their labels, to a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from veilfit.errors import InputError, listing, warn
from veilfit.learners.counts.tables import fit_tables
from veilfit.learners.fitting import fit_likelihood
from veilfit.learners.likelihoods.known import GroupCounts
from veilfit.learners.likelihoods.labels import Labels
from veilfit.learners.likelihoods.likelihood import Likelihood
from veilfit.learners.likelihoods.tables import Tables
from veilfit.learners.logistic.predictor import LogisticPredictor
from veilfit.learners.logits import LogitModel, logits_of
from veilfit.learners.predictor import Predictor
from veilfit.models.choice import MOST_ROUNDS, Request, linear_or_boost, linear_or_svm
from veilfit.models.classifiers import LEARNERS, Learner
from veilfit.models.explaining.probing import with_profile
from veilfit.models.inputs import MOST_VALUES, TrainingRows
from veilfit.models.model import Model
from veilfit.models.odds import why_no_intervals
from veilfit.models.rare_values import without_rare_categories
from veilfit.releases.release import Release, release_dataset
from veilfit.storage.recognition import MANIFEST
from veilfit.storage.state import Stored
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.label import public_label
from veilfit.tables.schema import Column, Schema


def train_on_table(dataset: Dataset, classifier: str, seed: int | None) -> Model:
    request = Request(classifier, seed)
    request.learner(dataset.n_rows, dataset.schema)
    frame = dataset.collect()
    people = dataset.people() if dataset.source.person is not None else None
    labels = Labels(dataset.target.codes(frame), len(dataset.target.classes()), people=people)
    return fit_model(dataset.schema, frame, dataset.target, labels, request)


def train_on_release(release: Release, classifier: str, seed: int | None, drop: Sequence[str]) -> Model:
    manifest = release.manifest
    request = Request(classifier, seed, manifest.form, Stored(manifest.details, MANIFEST))
    dropped = [manifest.schema.find(name, "--drop").name for name in drop]
    if dropped and (manifest.form.decoder or len(set(dropped)) == len(manifest.schema)):
        raise InputError("--drop cannot take columns from a generalised release, or all of them from any.")
    request.learner(manifest.n_rows, manifest.schema, counts=release.groups is not None)
    dataset = release_dataset(release)
    frame, schema = dataset.collect(), dataset.schema.without(*dropped, manifest.group_column or "")
    model = fit_model(schema, frame, manifest.label, manifest.form.known_labels(release, frame), request)
    if isinstance(model.predictor, LogisticPredictor) and (reason := why_no_intervals(manifest)):
        model = replace(model, predictor=model.predictor.withheld(reason))
    return replace(
        model,
        schema=manifest.for_new_rows(model.schema),
        method=manifest.method,
        release_id=manifest.release_id,
        guarantee=release.guarantee,
        statement=release.statement,
    )


def fit_model(
    schema: Schema,
    frame: pd.DataFrame,
    label: Column,
    known: Likelihood | GroupCounts | Tables,
    request: Request,
) -> Model:
    """Fit typed rows. The classes in `known` are those of `label`."""
    learner = request.learner(len(frame), schema, counts=not isinstance(known, Labels))
    common, notes = without_rare_categories(schema, frame)
    decoder = request.form.decoder.fit(frame, common, request.details) if request.form.decoder else None
    rows = TrainingRows(common, frame, decoder, one_scale=not request.form.named_columns)
    if decoder:
        limits.check(len(frame) * len(rows.schema), MOST_VALUES, "The decoded release", "values")
    if unlisted := [
        column.name for column in rows.schema if column.is_category and column.categories is None
    ]:
        raise InputError(
            f"{listing(unlisted)} has more than {limits.CATEGORIES:,} categories. Leave it out with --drop."
        )
    names, true_labels = label.categories or (), None
    if isinstance(known, Labels):
        fit = _fit_labels(learner, rows, known, names, request)
        true_labels = known.codes if known.n_cases and not known.flip_rate else None
    elif isinstance(known, GroupCounts):
        estimator = learner.create(random_state=request.seed, noise_scale=known.noise_sd)
        arguments = known.arguments(takes_noise=hasattr(estimator, "noise_scale"))
        fit = _Fit.of(estimator.fit(rows.matrix(learner.input), **arguments), estimator.classes_.tolist())
    elif isinstance(known, Tables):
        fit = _fit_overlapping(rows, schema, known, names, request.seed)
    else:
        fit = _Fit(fit_likelihood(rows.features, known, MOST_ROUNDS, request.seed).model, names)
    model = Model(
        schema=decoder.released if decoder else common,
        label=replace(public_label(label), categories=tuple(fit.classes)),
        decoder=decoder,
        input=rows.input(LEARNERS[fit.predictor.kind].input),
        predictor=fit.predictor,
        notes=(*fit.notes, *notes),
    )
    return with_profile(model, rows.features.values, true_labels)


@dataclass(frozen=True, eq=False)
class _Fit:
    predictor: Predictor
    classes: Sequence[str]
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, estimator: Any, classes: Sequence[str]) -> "_Fit":
        check = getattr(estimator, "validation_", None)
        return cls(estimator.predictor_, classes, (check.summary(),) if check else ())


def _fit_overlapping(
    rows: TrainingRows, keyed: Schema, tables: Tables, names: Sequence[str], seed: int | None
) -> _Fit:
    model, check = fit_tables(rows.features, tables, seed)
    if not check.beats_baseline:
        warn(check.summary())
    # Rare categories have found their cells, and the model must not know them by name.
    for place, (before, after) in enumerate(zip(keyed, rows.schema, strict=True)):
        if before != after:
            kept = pd.Index(before.categories).isin(after.categories)
            model = replace(model, cells=tuple(each.with_categories(place, kept) for each in model.cells))
    return _Fit(model, names, (check.summary(),))


def _fit_labels(
    learner: Learner, rows: TrainingRows, labels: Labels, names: Sequence[str], request: Request
) -> _Fit:
    present, codes = np.unique(labels.codes, return_inverse=True)
    if len(present) == 1:
        return _fit_one_class(len(rows.schema), labels, names)
    if not labels.flip_rate:
        labels = replace(labels, codes=codes, n_classes=len(present))
        names = [names[code] for code in present]
    if learner.name in ("linear", "boost"):
        return _Fit(linear_or_boost(rows.features, labels, request), names)
    if learner.name == "svm" and request.classifier == "auto":
        return _Fit(linear_or_svm(rows, labels, request), names)
    estimator, matrix = learner.create(random_state=request.seed), rows.matrix(learner.input)
    if learner.name == "logistic":
        estimator.fit(matrix, labels.codes, people=labels.people, flip_rate=labels.flip_rate)
    elif not labels.flip_rate:
        estimator.fit(matrix, labels.codes)
    elif learner.name == "ball":
        estimator.fit_released(matrix, labels)
    else:  # It can only take labels as true, so each row's is drawn from its posterior.
        model = linear_or_boost(rows.features, labels, Request("auto", request.seed))
        posterior = labels.posterior(model.scores(rows.features.values))
        estimator.fit(matrix, np.random.default_rng(request.seed).multinomial(1, posterior).argmax(axis=1))
    return _Fit.of(estimator, [names[code] for code in estimator.classes_])


def _fit_one_class(n_features: int, labels: Labels, names: Sequence[str]) -> _Fit:
    """A noisy release can lose all but one of its declared classes. Its model is then the classes' shares."""
    fault = f'Every row has the class "{names[labels.codes[0]]}"'
    if len(names) < 2:
        raise InputError(f"{fault}, so there is nothing to learn. Give rows of two classes at least.")
    warn(f"{fault}, so the model always predicts it. A release needs more rows or a larger epsilon.")
    return _Fit(LogitModel.flat("linear", n_features, logits_of(labels.overall_shares())), names)
