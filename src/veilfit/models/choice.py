"""Which classifier suits the rows and what is known of their labels. All that `auto` means is here."""

from dataclasses import dataclass, field, replace

import numpy as np

from veilfit.arrays import Floats
from veilfit.errors import InputError, warn
from veilfit.learners.fitting import Fitted, fit_likelihood
from veilfit.learners.likelihoods.labels import Labels
from veilfit.learners.logits import LogitModel, logits_of, probabilities
from veilfit.learners.predictor import Predictor
from veilfit.learners.trees.boosting import boost_labels
from veilfit.models.classifiers import LEARNERS, Learner
from veilfit.models.inputs import MOST_VALUES, TrainingRows
from veilfit.releases.forms import ROWS, Form
from veilfit.storage.state import Stored
from veilfit.tables.features.mixed import Features
from veilfit.tables.schema import Schema

_SVM_ROWS = 10_000
_FEW_CASES = 30
"""Cases are the rows outside the largest class. With fewer, held-out rows cannot tell two classifiers apart."""
_MANY_CASES = 5_000
"""With more, `boost` was at least as good as `linear` on every public table."""
_MANY_NEW_CASES = 20_000
"""A private model's labels are nearly additive, so `linear` helps for longer."""
RARE_SHARE = 0.15
"""An outcome is rare if the cases are at most this share of the rows."""
_FEW_NEW_CASES = 1_000
"""Where a private model drew so few rare cases, their finer structure is its noise, which held-out rows share."""
_LIKELY, _CLEAR = 1.0, 3.0
"""Leads on held-out rows, in standard errors: enough to give up `linear` for a rare outcome, and to stop early."""
MOST_ROUNDS = 600
_CLEAR_GAIN = 2.0
"""In log likelihood. The model is chosen on the same folds, so a smaller gain may be luck."""


@dataclass(frozen=True)
class Request:
    """What `train` was asked for, and on what kind of rows."""

    classifier: str = "auto"
    seed: int | None = None
    form: Form = ROWS
    details: Stored = field(default_factory=lambda: Stored({}))
    """Those of a release's manifest."""

    def learner(self, n_rows: int, schema: Schema, *, counts: bool = False) -> Learner:
        """Name the first choice, and refuse a classifier that cannot do the job."""
        name, n_values = self.classifier, n_rows * sum(not column.sparse for column in schema)
        if name == "auto":
            name = (
                self.details.text("classifier", LEARNERS)
                if self.details.has("classifier")
                else self.form.classifier
            )
            name = "proportion" if counts else name if n_rows <= _SVM_ROWS else "boost"
        if counts and not LEARNERS[name].takes_counts:
            raise InputError(
                f"{name} needs each row's label, and here there are counts. Use --classifier proportion or ball."
            )
        able = [
            other for other in LEARNERS.values() if n_rows <= other.most_rows and other.takes_counts >= counts
        ]
        if n_values > MOST_VALUES or not able:
            raise InputError(
                f"{n_rows:,} rows with {n_values:,} values are too many for any classifier, since training works in "
                "memory. Use a sample of the rows."
            )
        if n_rows > LEARNERS[name].most_rows:
            raise InputError(
                f"{name} takes up to {LEARNERS[name].most_rows:,} rows, and there are {n_rows:,}. "
                f"Use --classifier {able[0].name}."
            )
        return LEARNERS[name]


def linear_or_boost(features: Features, labels: Labels, request: Request) -> LogitModel:
    """Fit the one that was asked for or, for `auto`, the one that predicts held-out labels better."""
    name, seed = request.classifier, request.seed
    if labels.flip_rate:
        fitted = fit_likelihood(features, labels, 0 if name == "linear" else MOST_ROUNDS, seed)
        held_out = labels.take(fitted.folds >= 0)
        constant = np.tile(logits_of(labels.overall_shares()), (len(held_out), 1))
        if held_out.loss(constant)[0].sum() - _losses(fitted, labels).sum() < _CLEAR_GAIN:
            warn(
                "The model predicts held-out released labels no better than the classes' shares do. The release "
                "may have too few rows for its epsilon, or attributes that say little about the label."
            )
        return replace(fitted.model, kind="boost") if name == "boost" else fitted.model
    many = _MANY_NEW_CASES if labels.n_classes == 2 and not request.form.one_row_each else _MANY_CASES
    if name == "boost" or (
        name == "auto" and (labels.n_cases > many or len(labels) > LEARNERS["linear"].most_rows)
    ):
        return boost_labels(features, labels, seed)
    additive = fit_likelihood(features, labels, 0, seed)
    share = (
        0.0
        if name == "linear" or labels.n_cases < _FEW_CASES
        else _share_of_trees(features, labels, additive, seed)
    )
    if not share:
        return additive.model
    trees = boost_labels(features, labels, seed).rescaled(share)
    return (
        trees
        if share == 1
        else replace(additive.model.rescaled(1 - share), kind="boost", forest=trees.forest)
    )


def _share_of_trees(features: Features, labels: Labels, additive: Fitted, seed: int | None) -> float:
    """Return the weight of `boost` in the logits that predict held-out rows best: 0, a half or 1."""
    shares, gains, best, lead = (1.0, 0.5), np.zeros((2, 0)), 0, 0.0
    for fold in range(additive.folds.max() + 1):
        is_held = additive.folds == fold
        trees = boost_labels(replace(features, values=features.values[~is_held]), labels.take(~is_held), seed)
        curved, boosted = (
            additive.held_out_logits[is_held[additive.folds >= 0]],
            trees.logits(features.values[is_held]),
        )
        truth = labels.codes[is_held, None] == np.arange(labels.n_classes)
        # Squared error, since log loss would judge trees on a small table by their few confident mistakes.
        alone, *mixed = (
            ((probabilities(curved + share * (boosted - curved)) - truth) ** 2).sum(axis=1)
            for share in (0, *shares)
        )
        gains = np.hstack([gains, alone - mixed])
        best = int(gains.mean(axis=1).argmax())
        lead = gains[best].mean() * np.sqrt(gains.shape[1]) / (gains[best].std() or np.inf)
        if abs(lead) > _CLEAR:
            break
    return shares[best] if lead > (_LIKELY if _is_rare(labels) else 0.0) else 0.0


def linear_or_svm(rows: TrainingRows, labels: Labels, request: Request) -> Predictor:
    """Fit `svm`, unless the outcome is rare and `linear` suits it better.

    The SVM is tuned for accuracy, which it often gets by ignoring a rare class.
    """
    machine = LEARNERS["svm"].create(random_state=request.seed)
    if not _is_rare(labels):
        return machine.fit(rows.matrix("scaled"), labels.codes).predictor_
    additive = fit_likelihood(rows.features, labels, 0, request.seed)
    losses = _losses(additive, labels)
    if labels.n_cases < (_FEW_CASES if request.form.one_row_each else _FEW_NEW_CASES):
        return additive.model
    machine.fit(rows.matrix("scaled"), labels.codes)
    # The two were scored on different folds, so the difference has the standard error of a whole loss.
    lead = (losses.mean() - machine.held_out_loss_) * np.sqrt(len(losses)) / (losses.std() or np.inf)
    return machine.predictor_ if lead > _LIKELY else additive.model


def _losses(fitted: Fitted, labels: Labels) -> Floats:
    return labels.take(fitted.folds >= 0).loss(fitted.held_out_logits)[0]


def _is_rare(labels: Labels) -> bool:
    return labels.n_cases <= RARE_SHARE * len(labels)
