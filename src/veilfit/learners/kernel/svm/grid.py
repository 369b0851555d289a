"""Scoring the C-SVM's two settings on rows that it was not trained on."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import product

import numpy as np

from veilfit import progress
from veilfit.learners.kernel.kernels import Floats, Integers, Kernel, Rows
from veilfit.learners.kernel.svm import calibration
from veilfit.learners.kernel.svm.solver import (
    ROUGH_TOLERANCE,
    TOLERANCE,
    Mask,
    fit_machine,
    held_out_decisions,
)
from veilfit.learners.threads import thread_count

Fold = tuple[Integers, Integers]
"""Rows to train on, and rows to score."""
Cell = tuple[int, int]
"""Positions in a grid's `Cs` and `gammas`."""

_SCREENING_SHARE = 0.25
"""The share of a sample's folds on which every cell is scored."""
_CLEARLY_WORSE = 2.0
"""Standard errors behind the leader, on the same rows, at which a cell is scored no further."""
_SHARPENING = 2.0
"""Scales the logits of the smoothed error rate. At 1 it strays from accuracy, and at 8 it is nearly as noisy."""
_BENEFIT_OF_DOUBT = 0.5
"""Standard errors by which a step may lose and still be taken, since the final machine has more rows again."""


@dataclass(frozen=True, eq=False)
class Grid:
    """The candidates for C and gamma, each in increasing order."""

    Cs: Floats
    gammas: Floats


def one_against_rest(labels: Integers) -> Floats:
    """Return a row of signs for each machine. Two classes need only the second's."""
    classes = np.arange(labels.max() + 1)
    return np.where(labels == (classes[1:] if len(classes) == 2 else classes)[:, None], 1.0, -1.0)


@dataclass(frozen=True, eq=False)
class Choice:
    """A cell, and its decision values for some rows that it was not trained on: a column for each machine."""

    cell: Cell
    decisions: Floats
    labels: Integers


def cross_validate(
    squared_distances: Floats, labels: Integers, folds: Sequence[Fold], grid: Grid, *, sampled: bool
) -> tuple[Floats, Mask, Choice]:
    """Return the folds' mean accuracy, with a row for each C and a column for each gamma, the cells that
    stayed in contention, and the best of all.

    If the rows are `sampled` from a larger table, cells that lose clearly on the first folds drop out.
    """
    scores = _Scores(squared_distances, labels, grid, ROUGH_TOLERANCE if sampled else TOLERANCE)
    n_screening = int(np.ceil(_SCREENING_SHARE * len(folds))) if sampled else 0
    screening, rest = folds[:n_screening], folds[n_screening:]
    contending = np.ones((len(grid.Cs), len(grid.gammas)), dtype=bool)
    with progress.task("Choosing C and gamma", len(grid.gammas) * len(folds)) as advance:
        if screening:
            scores.add(screening, contending, advance)
            right = np.array([np.concatenate(scores.right[cell]) for cell in np.ndindex(contending.shape)])
            contending = _contenders(right).reshape(contending.shape)
        scores.add(rest, contending, advance)
    accuracy, complete = np.zeros(contending.shape), np.zeros_like(contending)
    for cell, marks in scores.right.items():
        accuracy[cell], complete[cell] = np.mean([fold.mean() for fold in marks]), len(marks) == len(folds)
    best = divmod(int(np.argmax(complete & (accuracy > accuracy[complete].max() - 1e-12))), len(grid.gammas))
    truth = np.concatenate([labels[rows] for _, rows in folds])
    return accuracy, contending, Choice(best, np.concatenate(scores.decisions[best], dtype=np.float64), truth)


def climb(
    X: Rows, labels: Integers, training: Mask, held_out: Mask, grid: Grid, start: Choice, allowed: Mask
) -> Choice:
    """Raise C or gamma a step at a time, within the `allowed` cells, until the held-out error rate worsens.

    More rows support a more flexible boundary, so the best cell for a sample is where to start from. A step
    changes few predictions, so a plain count of errors is mostly noise. Instead, a row near the boundary
    counts as part of an error.
    """
    rows, others, machines = X[training], X[held_out], one_against_rest(labels)[:, training]
    truth = labels[held_out]

    @cache
    def decisions(cell: Cell) -> Floats:
        kernel, C = Kernel("rbf", grid.gammas[cell[1]]), grid.Cs[cell[0]]
        fitted = (fit_machine(kernel, rows, signs, C, ROUGH_TOLERANCE) for signs in machines)
        return np.column_stack([machine.decide(kernel, rows, others) for machine in fitted])

    @cache
    def losses(cell: Cell) -> Floats:
        slopes = calibration.fit_slopes(decisions(cell), truth, np.ones(len(truth)))
        return (
            1 - calibration.probabilities(decisions(cell), _SHARPENING * slopes)[np.arange(len(truth)), truth]
        )

    def steps(row: int, column: int) -> list[Cell]:
        inside = (c for c in ((row + 1, column), (row, column + 1)) if np.less(c, allowed.shape).all())
        return [cell for cell in inside if allowed[cell]]

    if not steps(*start.cell):
        return start
    here = best = start.cell
    while ahead := steps(*here):
        # Each cell costs a fit, so a larger gamma is tried only if a larger C does not help.
        helps = losses(ahead[0]).sum() < losses(best).sum()
        step = ahead[0] if helps else min(ahead, key=lambda cell: losses(cell).sum())
        change = losses(step) - losses(best)
        if change.sum() >= _BENEFIT_OF_DOUBT * change.std() * np.sqrt(len(change)):
            break
        here, best = step, step if change.sum() < 0 else best
    return Choice(here, decisions(here), truth)


class _Scores:
    """For each cell and each fold so far, the held-out rows' decision values and which of them are right."""

    def __init__(self, squared_distances: Floats, labels: Integers, grid: Grid, tolerance: float) -> None:
        self.labels, self.grid, self.tolerance = labels, grid, tolerance
        self.squared_distances = squared_distances
        self.decisions: dict[Cell, list[Floats]] = defaultdict(list)
        self.right: dict[Cell, list[Mask]] = defaultdict(list)

    def add(self, folds: Sequence[Fold], cells: Mask, advance: progress.Advance) -> None:
        """Score the marked cells. One kernel matrix for each gamma serves every fold, machine and C."""
        machines, matrix = one_against_rest(self.labels), np.empty_like(self.squared_distances)
        pool = ThreadPoolExecutor(thread_count())
        try:
            for column, gamma in enumerate(self.grid.gammas):
                if cells[:, column].any():
                    np.exp(np.multiply(self.squared_distances, -gamma, out=matrix), out=matrix)
                    # Each C starts from the one before, so the smaller ones come free.
                    Cs = self.grid.Cs[: np.flatnonzero(cells[:, column])[-1] + 1]
                    found = pool.map(partial(_fit_fold, matrix, Cs, self.tolerance), product(folds, machines))
                    for _, rows in folds:
                        self._record(column, np.stack([next(found) for _ in machines], axis=2), rows)
                advance(len(folds))
        finally:
            pool.shutdown(cancel_futures=True)

    def _record(self, column: int, by_C: Floats, rows: Integers) -> None:
        for row, decisions in enumerate(by_C):
            self.decisions[row, column].append(decisions.astype(np.float32))
            self.right[row, column].append(_predictions(decisions) == self.labels[rows])


def _fit_fold(matrix: Floats, Cs: Floats, tolerance: float, task: tuple[Fold, Floats]) -> Floats:
    (trained, scored), signs = task
    training = np.zeros(len(signs), dtype=bool)
    training[trained] = True
    return held_out_decisions(matrix, signs, training, Cs, tolerance)[:, scored]


def _contenders(right: Mask) -> Mask:
    """Take which rows each cell gets right, and mark the cells that McNemar's test cannot tell from the best."""
    leader = right[right.sum(axis=1).argmax()]
    lost, won = (leader & ~right).sum(axis=1), (right & ~leader).sum(axis=1)
    return lost - won <= _CLEARLY_WORSE * np.sqrt(lost + won)


def _predictions(decisions: Floats) -> Integers:
    return (decisions[:, 0] > 0).astype(np.int64) if decisions.shape[1] == 1 else decisions.argmax(axis=1)
