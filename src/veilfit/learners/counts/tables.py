"""Fitting a logistic model to overlapping tables, and checking it on held-out cells.

Each round fixes the loss's weights at the current probabilities, minimises the loss plus Σ θ²/(2 variance) by
L-BFGS, and updates the prior variances by MacKay's rule. Held-out cells cannot choose those variances, since
a cell's own effect never helps to predict it.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from veilfit.arrays import Floats, Integers, Mask
from veilfit.learners.additive.basis import design_of
from veilfit.learners.additive.cell_design import CellDesign, Codes
from veilfit.learners.additive.cells import Grid
from veilfit.learners.additive.solver import AdditiveFit, solve
from veilfit.learners.counts.validation import CellValidation
from veilfit.learners.likelihoods.likelihood import N_FOLDS, Tuning
from veilfit.learners.likelihoods.tables import GapLoss, Tables, find_terms, logit_shares
from veilfit.learners.logits import LogitModel
from veilfit.learners.threads import one_blas_thread
from veilfit.progress import track
from veilfit.tables.features.mixed import Features

# Chosen on simulated tables and on rows set aside from the training parts of public tables.
_EFFECT_VARIANCE = 0.05
"""The first prior variance of a band's or a cell's effect."""
_ADDITIVE_ROUNDS, _ROUNDS, _LAST_ROUNDS, _STEPS = 2, 6, 3, 25
_ENOUGH_HELD_OUT = 100


def fit_tables(features: Features, tables: Tables, seed: int | None) -> tuple[LogitModel, CellValidation]:
    """Return the model of all cells, and how well fits without some of them predicted those."""
    design = _design(features, tables)
    terms, usual = find_terms(design, tables), AdditiveFit.start(design, np.ones(2), Tuning()).variances
    usual[design.shapes.shape[1] :] = _EFFECT_VARIANCE
    is_main = np.ones(len(usual), dtype=bool)
    for grid, some in zip(design.grids, design.cells.slices, strict=True):
        is_main[design.shapes.shape[1] :][some] = len(grid.axes) == 1

    def fitted(used: Mask, start: AdditiveFit | None) -> AdditiveFit:
        """From the `start` of a fit to most of the cells, the last rounds are enough."""
        fit = start or AdditiveFit.start(design, tables.overall_shares(used), Tuning()).under(usual)
        around = logit_shares(design.logits(fit.coefficients))
        for round_ in track(range(_ROUNDS - _LAST_ROUNDS if start else 0, _ROUNDS), "Fitting the tables"):
            # Main effects go first. L-BFGS would be slow to move them out of the cells' effects.
            fit = fit.under(np.where(is_main | (round_ >= _ADDITIVE_ROUNDS), fit.variances, 1e-30))
            with one_blas_thread():
                fit = solve(design, GapLoss(tables, terms, used, around), fit, _STEPS)
            fit = fit.under(fit.updated_variances(usual, design.families[1:]) if round_ else usual)
            # Going only most of the way keeps a small cell's weight from swinging between rounds.
            around += 0.75 * (logit_shares(design.logits(fit.coefficients)) - around)
        return fit

    given = np.random.default_rng(seed).permutation(np.flatnonzero(tables.is_given.all(axis=0)))
    fit, check, cells = None, CellValidation(np.nan, np.nan, np.nan, 0), np.arange(tables.cells.size)
    if len(given) >= N_FOLDS:
        folds, predicted, baseline = np.array_split(given, N_FOLDS), [], []
        for fold in (folds := folds[: -(-_ENOUGH_HELD_OUT // len(folds[0]))]):
            fit = fitted(used := ~np.isin(cells, fold), None)
            predicted.append(tables.cells.totals(logit_shares(design.logits(fit.coefficients)))[:, fold])
            baseline.append(np.outer(tables.overall_shares(used)[-len(tables.low) :], tables.sizes[fold]))
        check = _validation(tables, np.concatenate(folds), np.hstack(predicted), np.hstack(baseline))
        assert fit is not None
        check = replace(
            check, n_parameters=(len(tables.low) + fit.determined.sum()) * check.n_cells / len(given)
        )
    return design.model("proportion", fitted(cells >= 0, fit).coefficients), check


def _design(features: Features, tables: Tables) -> CellDesign:
    """Give an effect to each band of a number, and to each cell of a table with several keys."""
    # Tables with the same axes share one grid of effects.
    grids: dict[frozenset[Any], tuple[Grid, Codes]] = {}
    for table in tables.marginals:
        for axis in table.grid.axes if table.grid else ():
            if not features.cardinalities[axis.column] and (key := frozenset([axis.identity])) not in grids:
                bands = Grid((axis,), np.arange(axis.n_levels)[:, None])
                grids[key] = bands, bands.locate(features.values)
        if table.grid and len(table.grid.axes) > 1:
            grids.setdefault(frozenset(axis.identity for axis in table.grid.axes), (table.grid, table.of_row))
    curves = design_of(features, np.ones(features.shape[0]))
    return CellDesign.of(
        curves, [grid for grid, _ in grids.values()], [of_row for _, of_row in grids.values()]
    )


def _validation(tables: Tables, cells: Integers, predicted: Floats, baseline: Floats) -> CellValidation:
    """Weigh each cell's error in rates by the precision of its given rate."""
    sizes, given = tables.sizes[cells], tables.low[:, cells]
    variances = (baseline * (1 - baseline / sizes) * tables.dispersion + tables.noise[:, cells]).mean(axis=0)
    error, baseline_error = (
        float(np.sqrt(np.average((((each - given) / sizes) ** 2).mean(axis=0), weights=sizes**2 / variances)))
        for each in (predicted, baseline)
    )
    chance_error = float(np.sqrt(len(cells) / (sizes**2 / variances).sum()))
    return CellValidation(error, baseline_error, chance_error, len(cells))
