"""Scoring the C-SVM's two settings on rows that it was not trained on."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from veilfit import progress
from veilfit.learners.kernel.kernels import Floats, Integers, Kernel, Rows
from veilfit.learners.kernel.svm.solver import Mask, fit_machine, held_out_decisions
from veilfit.learners.threads import thread_count

Fold = tuple[Integers, Integers]
"""Rows to train on, and rows to score."""
Cell = tuple[int, int]
"""Positions in a grid's `Cs` and `gammas`."""


@dataclass(frozen=True, eq=False)
class Grid:
    """The candidates for C and gamma, each in increasing order."""

    Cs: Floats
    gammas: Floats


def one_against_rest(labels: Integers) -> Floats:
    """Return a row of signs for each machine. Two classes need only the second's."""
    classes = np.arange(labels.max() + 1)
    return np.where(labels == (classes[1:] if len(classes) == 2 else classes)[:, None], 1.0, -1.0)


def cross_validate(X: Rows, labels: Integers, folds: Sequence[Fold], grid: Grid, tolerance: float) -> Floats:
    """Return the folds' mean accuracy, with a row for each C and a column for each gamma.

    One kernel matrix per gamma serves every fold, class and C.
    """
    accuracy = np.zeros((len(grid.Cs), len(grid.gammas)))
    pool = ThreadPoolExecutor(thread_count())
    try:
        with progress.task("Choosing C and gamma", len(grid.gammas) * len(folds)) as advance:
            for column, gamma in enumerate(grid.gammas):
                matrix = Kernel("rbf", gamma).matrix(X)
                for scores in pool.map(partial(_score_fold, matrix, labels, grid.Cs, tolerance), folds):
                    accuracy[:, column] += scores / len(folds)
                    advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    return accuracy


def climb(X: Rows, labels: Integers, training: Mask, held_out: Mask, grid: Grid, start: Cell) -> Cell:
    """Raise C or gamma a step at a time, for as long as that gets more held-out rows right.

    More rows support a more flexible boundary, so the best cell for a sample is where to start from.
    """
    rows, others, machines = X[training], X[held_out], one_against_rest(labels)[:, training]

    @cache
    def right(cell: Cell) -> int:
        kernel, decisions = Kernel("rbf", grid.gammas[cell[1]]), []
        for signs in machines:
            machine = fit_machine(kernel, rows, signs, grid.Cs[cell[0]], tolerance=0.05)
            used = np.flatnonzero(machine.weights)
            decisions.append(kernel.sums(others, rows[used], machine.weights[used]) + machine.intercept)
        return int((_predictions(np.array(decisions)) == labels[held_out]).sum())

    while True:
        steps = [(start[0] + 1, start[1]), (start[0], start[1] + 1)]
        steps = [cell for cell in steps if cell[0] < len(grid.Cs) and cell[1] < len(grid.gammas)]
        if not steps or (best := max([start, *steps], key=right)) == start:
            return start
        start = best


def _score_fold(matrix: Floats, labels: Integers, Cs: Floats, tolerance: float, fold: Fold) -> Floats:
    training = np.zeros(len(labels), dtype=bool)
    training[fold[0]] = True
    decisions = [
        held_out_decisions(matrix, signs, training, Cs, tolerance)[:, fold[1]]
        for signs in one_against_rest(labels)
    ]
    return (_predictions(np.array(decisions)) == labels[fold[1]]).mean(axis=1)


def _predictions(decisions: Floats) -> Integers:
    """Turn decision values, whose first axis runs over the machines, into classes."""
    return (decisions[0] > 0).astype(np.int64) if len(decisions) == 1 else decisions.argmax(axis=0)
