"""A model of the counts whose complexity is chosen on held-out groups.

Each fold fits an additive model, and then trees on top of it. The held-out likelihood of all folds chooses
the strength of the prior, whether columns get priors of their own, the number of trees, and a last
calibration. The additive part is then refitted on all groups, and the folds' trees are averaged.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from veilfit.learners.additive.cells import CellEffects
from veilfit.learners.counts.additive import MANY_CLASSES, AdditiveFit, AdditiveProblem
from veilfit.learners.counts.basis import Basis, choose_basis
from veilfit.learners.counts.boosting import CountBooster, bin_rows
from veilfit.learners.counts.likelihood import CountedGroups, Floats, count_loss, probabilities
from veilfit.learners.trees.forest import Forest
from veilfit.progress import task

N_FOLDS = 5
_FOLDS_IF_AMPLE = 3
_LEVEL_STEP = 3.0
_MOST_LEVEL_STEPS = 8
_REWEIGHINGS = 5
_MOST_FINAL_STEPS = 500
_PATIENCE = 15
# Many classes share each prior variance and add a tree each round, so that fewer steps settle them.
_REWEIGHINGS_IF_MANY, _PATIENCE_IF_MANY = 3, 5
_CALIBRATION_DEVIATION = 0.2
# Once the prior is spent on the columns that matter, they can bear more of it.
_REWEIGHED_LEVEL = 1.5


@dataclass(frozen=True, eq=False)
class CountModel:
    """Logits as ``basis.design(X) @ cell_values + intercept``, plus the forests' and the cells' own."""

    basis: Basis
    cell_values: Floats
    intercept: Floats
    forests: tuple[Forest, ...]
    effects: tuple[CellEffects, ...] = ()

    def logits(self, X: Any) -> Floats:
        logits = self.basis.design(X) @ self.cell_values + self.intercept
        logits = sum((each.logits(X) for each in self.effects), logits)
        return sum((forest.raw_scores(X) for forest in self.forests), logits)


@dataclass(frozen=True, eq=False)
class HeldOutCounts:
    """Groups' counts as given, and as predicted without them: by the model, and by the overall shares."""

    given: Floats
    model: Floats
    baseline: Floats


def fit_counts(
    X: Any, categorical: NDArray[np.bool_], groups: CountedGroups, max_rounds: int, seed: int
) -> tuple[CountModel, HeldOutCounts | None]:
    """Fit rows that are sorted by group. If too few groups can be held out, the model is additive."""
    basis, prior = choose_basis(X, groups.weights, categorical)
    whole, rng = AdditiveProblem(basis.design(X), prior, groups), np.random.default_rng(seed)
    of_group = _deal_folds(groups, rng)
    if of_group is None:
        coefficients = _solve_fully(whole, whole.start())
        return CountModel(basis, prior.shapes @ coefficients[:-1], coefficients[-1], ()), None

    folds = _Folds(whole, of_group)
    chosen = _choose_additive(folds)
    start = AdditiveFit(
        np.mean([fit.coefficients for fit in chosen.fits], axis=0),
        np.mean([fit.variances for fit in chosen.fits], axis=0),
    )
    coefficients = _solve_fully(whole, start)
    forests, shift, logits = _boost(X, categorical, folds, chosen, max_rounds, rng)
    # Labelled rows are seldom a fair sample, so they are not left to calibrate the model on their own.
    factor, offset = _calibrate(groups, logits) if (of_group >= 0).all() else (1.0, np.zeros_like(shift))
    model = CountModel(
        basis,
        factor * (prior.shapes @ coefficients[:-1]),
        factor * (coefficients[-1] + shift) + offset,
        tuple(replace(forest, leaf_values=factor * forest.leaf_values) for forest in forests),
    )
    return model, folds.counts(logits)


def _solve_fully(problem: AdditiveProblem, start: AdditiveFit) -> Floats:
    fit = problem.solve(start, _MOST_FINAL_STEPS)
    if not fit.converged:
        message = "The additive model stopped short of its optimum. Check its held-out error before use."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return fit.coefficients


def _deal_folds(groups: CountedGroups, rng: np.random.Generator) -> NDArray[np.int64] | None:
    """Give each group a fold, so that all folds hold a like mix, or -1 if no fold can do without it."""
    is_single = groups.sizes == 1
    dealt = np.flatnonzero(is_single | (np.count_nonzero(~is_single) >= N_FOLDS))
    if len(dealt) < N_FOLDS:
        return None
    counts = groups.counts[dealt]
    marked_class = np.argmax(counts / (np.abs(counts).sum(axis=0) + 1), axis=1)
    order = np.lexsort((rng.random(len(dealt)), marked_class, np.round(np.log2(groups.sizes[dealt]))))
    # A group gives an equation for each logit, so fewer groups are ample if the classes are many.
    is_ample = (
        len(dealt) * max(groups.n_logits / MANY_CLASSES, 1) >= 500
        and len(groups.weights) * groups.n_logits > 100_000
    )
    of_group = np.full(len(groups), -1)
    of_group[dealt[order]] = np.arange(len(dealt)) % (_FOLDS_IF_AMPLE if is_ample else N_FOLDS)
    return of_group


@dataclass(frozen=True, eq=False)
class _Candidate:
    """One additive fit per fold, and each group's loss under the fit that did not see it."""

    fits: list[AdditiveFit]
    logits: Floats
    losses: Floats


class _Folds:
    """The additive problem without each fold, and what the folds' fits say about the groups they lack."""

    def __init__(self, whole: AdditiveProblem, of_group: NDArray[np.int64]) -> None:
        self.whole, self.of_group = whole, of_group
        self.parts = [whole.take(of_group != fold) for fold in range(of_group.max() + 1)]
        self._of_row, self._dealt = (
            np.repeat(of_group, np.diff(whole.groups.starts)),
            np.flatnonzero(of_group >= 0),
        )

    def logits(self, by_fold: list[Floats]) -> Floats:
        """Take each row's logits from the fold that holds it out."""
        return np.stack(by_fold)[self._of_row, np.arange(len(self._of_row))]

    def losses(self, by_fold: list[Floats]) -> Floats:
        return np.stack(by_fold)[self.of_group[self._dealt], self._dealt]

    def counts(self, logits: Floats) -> HeldOutCounts:
        groups, dealt = self.whole.groups, self._dealt
        shares = np.array([part.groups.overall_shares() for part in self.parts])[self.of_group]
        baseline = shares * groups.sizes[:, None]
        return HeldOutCounts(
            groups.counts[dealt], groups.totals(probabilities(logits))[dealt], baseline[dealt]
        )

    def judge(self, fits: list[AdditiveFit]) -> _Candidate:
        logits = self.logits([self.whole.logits(fit.coefficients) for fit in fits])
        return _Candidate(fits, logits, count_loss(self.whole.groups, logits)[0][self._dealt])

    def rescale(self, candidate: _Candidate, factor: float) -> _Candidate:
        pairs = zip(self.parts, candidate.fits, strict=True)
        return self.judge([part.solve(fit.scaled(factor)) for part, fit in pairs])


def _is_better(losses: Floats, rival: Floats, standard_errors: float = 0.0) -> bool:
    """Tell whether the groups' losses are lower by enough to matter, and by some standard errors more."""
    gains = rival - losses
    margin = standard_errors * gains.std() * np.sqrt(len(gains))
    return bool(gains.sum() > margin + 0.3 + 2e-4 * len(gains))


def _choose_level(folds: _Folds, best: _Candidate) -> tuple[_Candidate, float]:
    """Scale the prior's variances up or down for as long as that helps. Return the factor too."""
    level = 1.0
    for step in (_LEVEL_STEP, 1 / _LEVEL_STEP):
        for _ in range(_MOST_LEVEL_STEPS):
            candidate = folds.rescale(best, step)
            if not _is_better(candidate.losses, best.losses, standard_errors=1):
                break
            best, level = candidate, level * step
        if level != 1:
            break
    return best, level


def _choose_additive(folds: _Folds) -> _Candidate:
    n_reweighings = _REWEIGHINGS_IF_MANY if folds.whole.groups.n_logits > MANY_CLASSES else _REWEIGHINGS
    with task("Fitting an additive model", 2 + n_reweighings) as advance:
        even, level = _choose_level(folds, folds.judge([part.solve(part.start()) for part in folds.parts]))
        advance(1)
        if not all(part.is_small for part in folds.parts):
            return even
        fits = even.fits
        for _ in range(n_reweighings):
            fits = [
                part.reweigh(fit, level * _REWEIGHED_LEVEL)
                for part, fit in zip(folds.parts, fits, strict=True)
            ]
            advance(1)
        uneven, _ = _choose_level(folds, folds.judge(fits))
        advance(1)
    return even if _is_better(even.losses, uneven.losses, standard_errors=1) else uneven


def _calibrate(groups: CountedGroups, logits: Floats) -> tuple[float, Floats]:
    """Return the factor and the shift that make held-out logits most likely, both drawn towards no change."""
    centre = np.average(logits, axis=0, weights=groups.weights)
    centred = logits - centre

    def objective(change: Floats) -> tuple[float, Floats]:
        losses, gradient = count_loss(groups, logits + change[0] * centred + change[1:])
        slopes = np.append(np.vdot(gradient, centred), gradient.sum(axis=0))
        return losses.sum() + (change @ (change * precisions)) / 2, slopes + change * precisions

    precisions = np.append(1 / _CALIBRATION_DEVIATION**2, np.ones(groups.n_logits))
    bounds = [(-0.75, 1.0)] + [(None, None)] * groups.n_logits
    options = {"maxfun": 20, "ftol": 1e-6}
    change = optimize.minimize(objective, 0 * precisions, jac=True, bounds=bounds, options=options).x
    return 1 + change[0], change[1:] - change[0] * centre


def _boost(
    X: Any,
    categorical: NDArray[np.bool_],
    folds: _Folds,
    additive: _Candidate,
    max_rounds: int,
    rng: np.random.Generator,
) -> tuple[tuple[Forest, ...], Floats, Floats]:
    """Return the folds' averaged trees, their change to the intercept, and the held-out logits."""
    groups = folds.whole.groups
    no_trees = (), np.zeros(groups.n_logits), additive.logits
    rows = bin_rows(X, categorical) if max_rounds else None
    if rows is None:
        return no_trees
    boosters = [
        CountBooster(
            rows,
            groups,
            folds.of_group != fold,
            folds.whole.logits(fit.coefficients),
            int(rng.integers(2**31)),
        )
        for fold, fit in enumerate(additive.fits)
    ]
    best_round, best_losses, best_logits = 0, additive.losses, additive.logits
    patience = _PATIENCE_IF_MANY if groups.n_logits > MANY_CLASSES else _PATIENCE
    with task("Adding trees") as advance:
        for round_ in range(1, max_rounds + 1):
            for booster in boosters:
                booster.advance()
            losses = folds.losses([booster.losses for booster in boosters])
            if losses.sum() < best_losses.sum() - 0.05 - 2e-5 * len(losses):
                best_round, best_losses = round_, losses
                best_logits = folds.logits([booster.logits for booster in boosters])
            elif round_ >= best_round + patience:
                break
            advance(1)
    if not _is_better(best_losses, additive.losses):
        return no_trees
    forests, shifts = zip(
        *(booster.trees(best_round, 1 / len(boosters)) for booster in boosters), strict=True
    )
    return forests, np.sum(shifts, axis=0), best_logits
