"""Fitting a model to any likelihood, with its complexity chosen on held-out units.

Each fold fits an additive model, and then trees on top of it. The held-out likelihood of all folds chooses
the strength of the prior, whether columns get priors of their own, the number of trees, and a last
calibration. The additive part is then refitted on all units, and the folds' trees are averaged.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from veilfit.arrays import Floats, Integers
from veilfit.errors import warn
from veilfit.learners.additive.basis import Design, design_of
from veilfit.learners.additive.solver import AdditiveFit, solve
from veilfit.learners.likelihoods.likelihood import Likelihood, Tuning
from veilfit.learners.logits import LogitModel
from veilfit.learners.threads import one_blas_thread
from veilfit.learners.trees.boosting import BinnedRows, LikelihoodBooster
from veilfit.learners.trees.forest import Forest
from veilfit.progress import task, track
from veilfit.tables.features.mixed import Features

_LEVEL_STEP, _MOST_LEVEL_STEPS = 3.0, 8
_UPDATED_LEVEL = 1.5
"""Once the prior is spent on the columns that matter, they can bear more of it."""
_MOST_FINAL_STEPS = 500
_MOST_SPARSE_COLUMNS = 1000
"""That trees may split. The additive model already covers the rarer ones."""


@dataclass(frozen=True, eq=False)
class Fitted:
    model: LogitModel
    folds: Integers
    """Each unit's fold, or -1 if it was never held out."""
    held_out_logits: Floats
    """For the rows of the units in a fold, from the fit that did not see them."""


def fit_likelihood(features: Features, likelihood: Likelihood, most_rounds: int, seed: int | None) -> Fitted:
    """Fit an additive model, and up to `most_rounds` of trees. Its kind is "boost" if it has any."""
    rng = np.random.default_rng(seed)
    # The matrices are small, so more threads only wait for each other.
    with one_blas_thread():
        design, dealt = design_of(features, likelihood.row_weights), likelihood.deal(rng)
        is_affordable = dealt * design.slots.nnz * likelihood.n_logits < likelihood.tuning.most_work
        folds = _Folds(design, likelihood, np.where(is_affordable, dealt, -1))
        fit = AdditiveFit.start(folds.design, likelihood.overall_shares(), likelihood.tuning)
        if not folds.training:
            return Fitted(folds.refitted(fit), folds.of_unit, np.zeros((0, likelihood.n_logits)))
        additive = _choose_prior(folds)
        coefficients, variances = zip(
            *((fit.coefficients, fit.variances) for fit in additive.fits), strict=True
        )
        model = folds.refitted(
            replace(fit, coefficients=np.mean(coefficients, 0), variances=np.mean(variances, 0))
        )
        model, logits = model.rescaled(additive.factor, additive.shift), additive.logits
        if most_rounds:
            model, logits = _add_trees(model, features, folds, additive, most_rounds, rng)
        if likelihood.tuning.stretch_deviation and not likelihood.tuning.calibrates_each:
            model = model.rescaled(*_calibration(folds.held_out, logits))
    return Fitted(model, folds.of_unit, logits)


@dataclass(frozen=True, eq=False)
class _Candidate:
    """One additive fit per fold, with the held-out rows' logits and units' losses."""

    fits: list[AdditiveFit]
    logits: Floats
    losses: Floats
    factor: float = 1.0
    shift: Floats | float = 0.0
    """The calibration, which `logits` have had and `fits` have not."""


class _Folds:
    def __init__(self, design: Design, likelihood: Likelihood, of_unit: Integers) -> None:
        self.design, self.likelihood, self.of_unit = design, likelihood, of_unit
        self.of_row = likelihood.repeat(of_unit)
        self.training = [likelihood.take(of_unit != fold) for fold in range(of_unit.max() + 1)]
        self.held_out = likelihood.take(of_unit >= 0)

    def solve(self, starts: Iterable[AdditiveFit]) -> _Candidate:
        fits = [
            solve(self.design.take(self.of_row != fold), self.training[fold], start)
            for fold, start in enumerate(starts)
        ]
        logits = _held_out(self.of_row, (self.design.logits(fit.coefficients) for fit in fits))
        factor, shift = (
            _calibration(self.held_out, logits) if self.likelihood.tuning.calibrates_each else (1.0, 0.0)
        )
        logits = factor * logits + shift
        return _Candidate(fits, logits, self.held_out.loss(logits)[0], factor, shift)

    def refitted(self, start: AdditiveFit) -> LogitModel:
        fit = solve(self.design, self.likelihood, start, _MOST_FINAL_STEPS)
        if not fit.converged:
            warn("The additive model stopped short of its optimum. Check its held-out error before use.")
        return self.design.model("linear", fit.coefficients)


def _held_out(folds: Integers, by_fold: Iterable[Floats]) -> Floats:
    """Take each row's or unit's values from the fold that holds it out. Leave out those in no fold."""
    values = np.concatenate([some[folds == fold] for fold, some in enumerate(by_fold)])
    ordered = np.empty_like(values)
    ordered[np.argsort(folds[folds >= 0], kind="stable")] = values
    return ordered


def _is_better(losses: Floats, rival: Floats, tuning: Tuning) -> bool:
    """Tell whether the units' losses are lower by enough to matter, and by some standard errors more."""
    gains = rival - losses
    margin = tuning.standard_errors * gains.std() * np.sqrt(len(gains))
    return bool(gains.sum() > margin + tuning.least_gain + 2e-4 * min(len(gains), 5_000))


def _choose_level(folds: _Folds, best: _Candidate) -> _Candidate:
    """Scale the prior's variances up or down for as long as that helps."""
    for step in (_LEVEL_STEP, 1 / _LEVEL_STEP):
        first = best
        for _ in range(_MOST_LEVEL_STEPS):
            candidate = folds.solve(fit.under(fit.variances * step) for fit in best.fits)
            if not _is_better(candidate.losses, best.losses, folds.likelihood.tuning):
                break
            best = candidate
        if min(candidate.losses.sum(), best.losses.sum()) < first.losses.sum():  # The other way is uphill.
            break
    return best


def _choose_prior(folds: _Folds) -> _Candidate:
    tuning = folds.likelihood.tuning
    starts = (AdditiveFit.start(folds.design, part.overall_shares(), tuning) for part in folds.training)
    even = uneven = _choose_level(folds, folds.solve(starts))
    usual = even.fits[0].variances * _UPDATED_LEVEL
    families = (*folds.design.families, np.arange(len(usual)))
    for _ in track(range(tuning.variance_updates), "Fitting an additive model"):
        uneven = folds.solve(
            fit.under(fit.updated_variances(usual, families, keep_level=True)) for fit in uneven.fits
        )
    uneven = _choose_level(folds, uneven)
    if _is_better(uneven.losses, even.losses, strict := replace(tuning, standard_errors=1)):
        return uneven
    if _is_better(even.losses, uneven.losses, strict):
        return even
    pairs = zip(even.fits, uneven.fits, strict=True)
    return folds.solve(one.under((one.variances + other.variances) / 2) for one, other in pairs)


def _calibration(likelihood: Likelihood, logits: Floats) -> tuple[float, Floats]:
    """Return the factor and the shift that make held-out logits most likely, both drawn towards no change."""
    centre = np.average(logits, axis=0, weights=likelihood.row_weights)
    centred = logits - centre

    def objective(change: Floats) -> tuple[float, Floats]:
        factor = np.exp(change[0])
        losses, gradient = likelihood.loss(centre + factor * centred + change[1:])
        slopes = np.append(factor * np.vdot(gradient, centred), gradient.sum(axis=0))
        return losses.sum() + (change @ (change * precisions)) / 2, slopes + change * precisions

    precisions = np.append(likelihood.tuning.stretch_deviation**-2, np.ones(len(centre)))
    bounds = [(0 if likelihood.tuning.calibrates_each else -2, 2)] + [(None, None)] * len(centre)
    options = {"maxfun": 20, "ftol": 1e-6}
    change = optimize.minimize(objective, 0 * precisions, jac=True, bounds=bounds, options=options).x
    return np.exp(change[0]), change[1:] - np.expm1(change[0]) * centre


def _add_trees(
    model: LogitModel,
    features: Features,
    folds: _Folds,
    start: _Candidate,
    most_rounds: int,
    rng: np.random.Generator,
) -> tuple[LogitModel, Floats]:
    """Return the model with the mean of the folds' trees, if they help, and its held-out logits."""
    likelihood, rows = folds.likelihood, BinnedRows(features, _MOST_SPARSE_COLUMNS)
    if not rows.can_split:
        return model, start.logits
    boosters = [
        LikelihoodBooster(
            rows,
            likelihood,
            folds.of_unit != fold,
            start.factor * folds.design.logits(fit.coefficients) + start.shift,
            rng,
        )
        for fold, fit in enumerate(start.fits)
    ]
    best, best_round = start, 0
    with task("Adding trees") as advance:
        for round_ in range(1, most_rounds + 1):
            for booster in boosters:
                booster.advance()
            losses = _held_out(folds.of_unit, (booster.losses for booster in boosters))
            if losses.sum() < best.losses.sum() - 0.05 - 2e-5 * len(losses):
                logits = _held_out(folds.of_row, (booster.logits for booster in boosters))
                best, best_round = _Candidate(start.fits, logits, losses), round_
            elif round_ >= best_round + likelihood.tuning.patience:
                break
            advance(1)
    if not _is_better(best.losses, start.losses, replace(likelihood.tuning, standard_errors=0)):
        return model, start.logits
    forests, shifts = zip(
        *(booster.trees(best_round, 1 / len(boosters)) for booster in boosters), strict=True
    )
    intercepts = model.intercepts + np.sum(shifts, axis=0)
    return replace(model, kind="boost", intercepts=intercepts, forest=Forest.joined(forests)), best.logits
