"""Fitting a logistic model to overlapping tables, and checking it on held-out cells.

Each round fixes the loss's weights at the current probabilities, minimises the loss plus Σ θ²/(2 variance) by
L-BFGS, and updates the prior variances by MacKay's rule. Held-out cells cannot choose those variances, since
a cell's own effect never helps to predict it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from veilfit.learners.counts.lbfgs import minimise
from veilfit.learners.counts.model import N_FOLDS, CountModel
from veilfit.learners.counts.overlapping.loss import Floats, GapLoss, Tables
from veilfit.learners.counts.overlapping.terms import Terms
from veilfit.learners.counts.validation import CellValidation
from veilfit.progress import track


@dataclass(frozen=True)
class _Tuning:
    """Chosen on simulated tables and on rows set aside from the training parts of public tables."""

    logit_variance: float = 4.0
    """The prior variance of a logit, from all the additive terms together."""
    effect_variance: float = 0.05
    """The first prior variance of a band's or a cell's effect."""
    intercept_variance: float = 100.0
    pooling: float = 1.0
    """How many coefficients' worth of evidence the first variances are."""
    additive_rounds: int = 2
    rounds: int = 4
    last_rounds: int = 3
    steps: int = 25
    enough_held_out: int = 100


_TUNING = _Tuning()


@dataclass(frozen=True, eq=False)
class _Fit:
    coefficients: Floats
    variances: Floats
    n_parameters: float = 0.0


def fit_tables(
    X: Any, categorical: NDArray[np.bool_], tables: Tables, seed: int | None
) -> tuple[CountModel, CellValidation]:
    """Return the model of all cells, and how well fits without some of them predicted those."""
    problem = _Problem(Terms(X, categorical, tables), tables)
    given = np.random.default_rng(seed).permutation(np.flatnonzero(tables.is_given.all(axis=0)))
    everything = np.ones(tables.cells.size, dtype=bool)
    if len(given) < N_FOLDS:
        return problem.terms.model(problem.fit(everything).coefficients), CellValidation(
            np.nan, np.nan, np.nan, 0
        )

    folds = np.array_split(given, N_FOLDS)
    folds = folds[: -(-_TUNING.enough_held_out // len(folds[0]))]
    predicted, baseline = [], []
    for fold in folds:
        used = everything.copy()
        used[fold] = False
        fit = problem.fit(used)
        predicted.append(tables.cells.totals(problem.shares(fit.coefficients))[:, fold])
        baseline.append(tables.overall_shares(used)[:, None] * tables.sizes[fold])
    check = _validation(tables, np.concatenate(folds), np.hstack(predicted), np.hstack(baseline))
    check = replace(check, n_parameters=fit.n_parameters * check.n_cells / len(given))
    return problem.terms.model(problem.fit(everything, start=fit).coefficients), check


def _validation(
    tables: Tables, cells: NDArray[np.int64], predicted: Floats, baseline: Floats
) -> CellValidation:
    """Weigh each cell's error in rates by the precision of its given rate."""
    sizes, given = tables.sizes[cells], tables.low[:, cells]
    variances = (baseline * (1 - baseline / sizes) * tables.dispersion + tables.noise[:, cells]).mean(axis=0)
    error, baseline_error = (
        float(np.sqrt(np.average((((each - given) / sizes) ** 2).mean(axis=0), weights=sizes**2 / variances)))
        for each in (predicted, baseline)
    )
    chance_error = float(np.sqrt(len(cells) / (sizes**2 / variances).sum()))
    return CellValidation(error, baseline_error, chance_error, len(cells))


class _Problem:
    def __init__(self, terms: Terms, tables: Tables) -> None:
        self.terms, self.tables = terms, tables
        self._first = np.full(terms.size, _TUNING.effect_variance)
        self._first[: terms.n_additive] = _TUNING.logit_variance / max(terms.prior.spread, 1.0)
        self._first[-1] = _TUNING.intercept_variance
        # Coefficients of one family share a variance.
        self._families = np.full(terms.size, terms.n_additive + len(terms.grids))
        self._families[: terms.n_additive] = terms.prior.families[1]
        self._is_crossed = np.zeros(terms.size, dtype=bool)
        for index, grid in enumerate(terms.grids):
            self._families[terms.grid_coefficients(index)] = terms.n_additive + index
            self._is_crossed[terms.grid_coefficients(index)] = len(grid.axes) > 1

    def shares(self, coefficients: Floats) -> Floats:
        logits = self.terms.logits(coefficients)
        return special.expit(logits) if len(logits) == 1 else special.softmax(logits, axis=0)

    def fit(self, used: NDArray[np.bool_], start: _Fit | None = None) -> _Fit:
        """Fit the `used` cells. From the `start` of a fit to most of them, the last rounds are enough."""
        rounds = range(_TUNING.additive_rounds + _TUNING.rounds)
        if start is None:
            overall = self.tables.overall_shares(used)
            start = _Fit(np.zeros((len(overall), self.terms.size)), self._first)
            start.coefficients[:, -1] = special.logit(overall) if len(overall) == 1 else np.log(overall)
        else:
            rounds = rounds[-_TUNING.last_rounds :]
        coefficients, variances, around = start.coefficients, start.variances, self.shares(start.coefficients)
        for round_ in track(rounds, "Fitting the tables"):
            # Main effects go first. L-BFGS would be slow to move them out of the cells' effects.
            is_free = ~self._is_crossed | (round_ >= _TUNING.additive_rounds)
            loss = GapLoss(self.tables, used, around)
            coefficients, determined = self._solve(loss, coefficients, variances, is_free)
            if round_:
                variances = np.where(is_free, self._reweigh(coefficients, determined), variances)
            # Going only most of the way keeps a small cell's weight from swinging between rounds.
            around += 0.75 * (self.shares(coefficients) - around)
        return _Fit(coefficients, variances, float(determined.sum()))

    def _solve(
        self, loss: GapLoss, start: Floats, variances: Floats, is_free: NDArray[np.bool_]
    ) -> tuple[Floats, Floats]:
        """Return the most probable coefficients, and how well the counts determine each."""
        deviations, curvature = np.sqrt(variances), self.terms.curvature(loss, variances)

        def objective(standardised: Floats) -> tuple[float, Floats]:
            shares = self.shares(standardised * deviations)
            value, slopes = loss(shares)
            slopes *= shares
            slopes -= shares * (slopes if len(shares) == 1 else slopes.sum(axis=0))
            gradient = self.terms.transposed(slopes) * deviations + standardised
            return value + np.vdot(standardised, standardised) / 2, gradient * is_free

        tolerance = 0.02 + 1e-5 * self.tables.cells.size
        solution, _ = minimise(objective, curvature.solve, start / deviations, tolerance, _TUNING.steps)
        return solution * deviations, curvature.determined()

    def _reweigh(self, coefficients: Floats, determined: Floats) -> Floats:
        """Apply MacKay's rule: a family's variance is its sum of squares over its determined coefficients."""
        squares = np.bincount(self._families, (coefficients**2).sum(axis=0))[self._families]
        counts = np.bincount(self._families, determined.sum(axis=0))[self._families]
        variances = (squares + _TUNING.pooling * self._first) / (counts + _TUNING.pooling)
        return np.append(variances[:-1], _TUNING.intercept_variance)
