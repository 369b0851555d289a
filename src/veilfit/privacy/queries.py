"""The only code of the `synthetic` release that reads private rows.

Two tables are neighbours if one is the other with a row added. Each query sums exact integers over the
batches, bounds here what one row adds to them, and hands them to an OpenDP mechanism, whose own privacy map
gives the charge. Charges are in zero-concentrated differential privacy (rho), with a delta where a threshold
is used. They add up, also when a query depends on earlier answers, and one that does not fit is refused
before any noise is drawn. Whatever is computed from the answers alone is as private as they are.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.privacy import mechanisms
from veilfit.privacy.accountant import Accountant, Noisy
from veilfit.privacy.axes import (
    Additive,
    Cross,
    Floats,
    Grid,
    Integers,
    indicators,
    longest_residual,
    softmax,
)
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import Column

UNIT = 1024
"""What 1 becomes where a fraction is rounded to an integer."""
MISSING = math.inf
"""A missing number among frequent values. No table holds infinity."""
_HELD_VALUES, _HELD_CODES = 4_000_000, 32_000_000
"""Tables up to these sizes are kept between queries, as values and as cells. No answer depends on it."""


class Ledger:
    """Answers queries about a table, at a total cost of at most (epsilon, delta)."""

    def __init__(self, dataset: Dataset, accountant: Accountant) -> None:
        self.accountant, self.rho, self.delta = accountant, accountant.rho, accountant.delta
        self._dataset = dataset
        self._frames: list[pd.DataFrame] | None = None
        self._coded: tuple[Grid, list[NDArray[np.uint16]]] | None = None

    @property
    def left(self) -> float:
        return self.accountant.left

    def row_count(self, rho: float) -> Noisy:
        """Count the rows. Sensitivity: 1."""
        return self._add_noise("number of rows", [np.array([self._dataset.n_rows])], 1, rho)[0]

    def counts(
        self, purpose: str, grid: Grid, crosses: Sequence[Cross], rho: float, *, by_class: bool = True
    ) -> list[Noisy]:
        """Count the rows in each cell of some tables. A row adds 1 to one cell of each."""
        tables = self._tables(grid, crosses, by_class)
        return self._add_noise(purpose, tables, len(tables), rho)

    def frequent(
        self, purpose: str, columns: Sequence[Column], rho: float, delta: float, *, short: bool = False
    ) -> list[dict[Any, int]]:
        """Find the values that many rows share in each column, with noisy counts, in order of value.

        A row adds 1 to one count of each column, and may bring a value that no other row has. Delta bounds
        the chance that a count of 1 passes the threshold. With `short`, only numbers of a few digits are
        counted, which bounds the memory.
        """
        tallies = self._fold(partial(_tallies, tuple(columns), short), _add_tallies)
        return [
            self.accountant.frequent(
                purpose, tally[tally > 1].to_dict(), rho / len(columns), delta / len(columns)
            )
            for tally in tallies
        ]

    def middles(self, purpose: str, grid: Grid, priors: Sequence[Floats], costs: Floats) -> list[int]:
        """Choose a cell near the median of each axis, leaving out those whose log prior is -inf.

        A cell scores the rows up to it or the rows from it on, whichever are fewer. A row adds 0 or 1.
        """
        chosen = []
        for table, prior, rho in zip(self._margins(grid, by_class=False), priors, costs, strict=True):
            cells, scale = np.flatnonzero(np.isfinite(prior)), mechanisms.selection_scale(rho)
            counts = table[cells, 0]
            depth = np.minimum(counts.cumsum(), counts[::-1].cumsum()[::-1])
            chosen.append(int(cells[self._select(purpose, depth + _whole(prior[cells] * scale), 1, scale)]))
        return chosen

    def exceeds(self, purpose: str, grid: Grid, level: int, rho: float) -> list[bool]:
        """Tell whether more than about `level` rows are in cell 1 of each axis. A row adds 0 or 1."""
        scale = mechanisms.selection_scale(rho / len(grid.axes))
        scores = [np.array([level, table[1, 0]]) for table in self._margins(grid, by_class=False)]
        return [self._select(purpose, pair, 1, scale) == 1 for pair in scores]

    def telling(
        self, grid: Grid, ordered: Sequence[bool], weights: Floats, count: int, rho: float
    ) -> list[int]:
        """Choose `count` axes that each predict the class well.

        An axis scores the rows that its best rule gets right, each weighing 0 to 1 by its class. A rule gives
        a class to each cell, or on an ordered axis to each side of one cut and to the missing.
        """
        whole, scores = _whole(np.nan_to_num(weights).clip(0, 1) * UNIT), []
        for table, in_order in zip(self._margins(grid, by_class=True), ordered, strict=True):
            table = table * whole
            if in_order:
                below = table[:-1].cumsum(axis=0)
                scores.append((below.max(axis=1) + (below[-1] - below).max(axis=1)).max() + table[-1].max())
            else:
                scores.append(table.max(axis=1).sum())
        scale, rest = mechanisms.selection_scale(rho / count, UNIT), list(range(len(scores)))
        return [
            rest.pop(self._select("choice of columns", np.array(scores)[rest], UNIT, scale))
            for _ in range(count)
        ]

    def forest(
        self,
        grid: Grid,
        pairs: Sequence[Cross],
        expected: Sequence[Floats],
        handicaps: Floats,
        count: int,
        rho: float,
    ) -> list[int]:
        """Choose `count` pairs of axes, with no cycle, whose counts by class are far from those expected.

        A pair scores the L1 distance less its handicap. A row moves that by 1, up or down.
        """
        tables = zip(self._tables(grid, pairs), expected, strict=True)
        scores = np.array([np.abs(table - _whole(guess)).sum() for table, guess in tables]) - _whole(
            handicaps
        )
        scale, chosen = mechanisms.selection_scale(rho / count, 2), []
        ends, tree = np.array([pair.places for pair in pairs]), np.arange(len(grid.axes))
        for _ in range(count):
            free = np.flatnonzero(tree[ends[:, 0]] != tree[ends[:, 1]])
            chosen.append(int(free[self._select("choice of pairs", scores[free], 1, scale, monotonic=False)]))
            first, second = tree[ends[chosen[-1]]]
            tree[tree == first] = second
        return chosen

    def best_model(self, grid: Grid, models: Sequence[Additive], priors: Floats, rho: float) -> int:
        """Choose among models with the same tables by Brier score. A row takes 0 to 1 off each score."""
        (losses,) = self._fold_codes(grid, partial(_losses, tuple(models)))
        scale = mechanisms.selection_scale(rho, UNIT)
        return self._select("choice of label model", _whole(priors * scale) - losses, UNIT, scale)

    def residuals(
        self, grid: Grid, model: Additive, crosses: Sequence[Cross], bases: Sequence[Floats], rho: float
    ) -> Noisy:
        """Sum each row's residual times its features: its cell's row of a basis, for each of some tables.

        The product is scaled, row by row, to a length of at most 1. The answer has a row for each feature.
        """
        longest = max(np.abs(basis).max(initial=1e-9) for basis in bases)
        whole = [_whole(np.nan_to_num(basis / longest).clip(-1, 1) * UNIT) for basis in bases]
        squares = np.concatenate([(basis**2).sum(axis=1) for basis in whole])
        (sums,) = self._fold_codes(grid, partial(_residual_sums, model, tuple(crosses), squares))
        parts = np.split(sums, np.cumsum([cross.size for cross in crosses])[:-1])
        exact = np.concatenate([basis.T @ part for basis, part in zip(whole, parts, strict=True)])
        (noisy,) = self._add_noise("residuals of the label model", [exact], UNIT**4, rho)
        return Noisy(noisy.values / UNIT**2, noisy.deviation / UNIT**2)

    def _add_noise(self, purpose: str, tables: Sequence[Integers], squared: int, rho: float) -> list[Noisy]:
        """`squared` is the square of the L2 sensitivity of all the tables together."""
        noisy = self.accountant.gaussian(
            purpose, np.concatenate([table.ravel() for table in tables]), squared, rho
        )
        parts = np.split(noisy.values, np.cumsum([table.size for table in tables])[:-1])
        return [
            Noisy(part.reshape(table.shape), noisy.deviation)
            for part, table in zip(parts, tables, strict=True)
        ]

    def _select(
        self, purpose: str, scores: Integers, sensitivity: int, scale: float, *, monotonic: bool = True
    ) -> int:
        """`monotonic` says that a row moves all the scores in the same direction."""
        rho = (sensitivity * (1 if monotonic else 2) / scale) ** 2 / 8 * (1 + 1e-9) ** 2
        return self.accountant.select(purpose, scores, sensitivity, rho, monotonic=monotonic)

    def _margins(self, grid: Grid, by_class: bool) -> list[Integers]:
        return self._tables(grid, Cross.each([axis.size for axis in grid.axes]), by_class)

    def _tables(self, grid: Grid, crosses: Sequence[Cross], by_class: bool = True) -> list[Integers]:
        return self._fold_codes(grid, partial(_counts, tuple(crosses), grid.n_classes if by_class else 1))

    def _fold(self, function: Callable[[pd.DataFrame], Any], merge: Callable[[Any, Any], Any]) -> Any:
        dataset = self._dataset
        if dataset.n_rows * len(dataset.columns) > _HELD_VALUES:
            return dataset.fold(function, merge, "Counting")
        if self._frames is None:
            self._frames = list(dataset.map(pd.DataFrame))
        return reduce(merge, map(function, self._frames))

    def _fold_codes(
        self, grid: Grid, function: Callable[[NDArray[np.uint16]], list[Integers]]
    ) -> list[Integers]:
        if self._dataset.n_rows * (len(grid.axes) + 1) > _HELD_CODES:
            return self._fold(partial(_on_grid, grid, function), _add)
        if self._coded is None or self._coded[0] is not grid:
            self._coded = None
            self._coded = grid, self._fold(partial(_on_grid, grid, _listed), list.__add__)
        return reduce(_add, map(function, self._coded[1]))


def _whole(values: Floats) -> Integers:
    return np.rint(values).astype(np.int64)


def _add(first: list[Integers], second: list[Integers]) -> list[Integers]:
    return [a + b for a, b in zip(first, second, strict=True)]


def _add_tallies(first: list[pd.Series], second: list[pd.Series]) -> list[pd.Series]:
    return [pd.concat(pair).groupby(level=0, sort=False).sum() for pair in zip(first, second, strict=True)]


def _on_grid(grid: Grid, function: Callable[[NDArray[np.uint16]], Any], frame: pd.DataFrame) -> Any:
    return function(grid.codes(frame))


def _listed(codes: NDArray[np.uint16]) -> list[NDArray[np.uint16]]:
    return [codes]


def _tallies(columns: Sequence[Column], short: bool, frame: pd.DataFrame) -> list[pd.Series]:
    tallies = []
    for column in columns:
        if column.is_category:
            tally = frame[column.name].value_counts(sort=False)
            tallies.append(tally.set_axis(tally.index.astype(object)))
            continue
        # Adding zero turns -0.0 into 0.0, so that no one row decides which of them is shown.
        values = column.numbers(frame) + 0.0
        values[np.isnan(values)] = MISSING
        if short:
            cents = np.round(np.where(np.abs(values) < 100, values, np.nan), 2)
            whole = (np.abs(values) < 100_000) & (values == np.rint(values))
            values = values[whole | (values == cents) | (values == MISSING)]
        tallies.append(pd.Series(values).value_counts(sort=False))
    return tallies


def _counts(crosses: Sequence[Cross], n_classes: int, codes: NDArray[np.uint16]) -> list[Integers]:
    tables = []
    for cross in crosses:
        size, cells = (
            cross.size * n_classes,
            cross.cells(codes) * n_classes + (codes[:, -1] if n_classes > 1 else 0),
        )
        tables.append(np.bincount(cells, minlength=size).reshape(cross.size, n_classes))
    return tables


def _errors(chances: Floats, codes: NDArray[np.uint16]) -> Floats:
    return (codes[:, -1:] == np.arange(chances.shape[1])) - chances


def _losses(models: Sequence[Additive], codes: NDArray[np.uint16]) -> list[Integers]:
    design = indicators(models[0].crosses, codes[:, :-1]).astype(np.float64)
    halves = ((_errors(softmax(design @ model.weights), codes) ** 2).sum(axis=1) / 2 for model in models)
    return [np.array([_whole(np.nan_to_num(half).clip(0, 1) * UNIT).sum() for half in halves])]


def _residual_sums(
    model: Additive, crosses: Sequence[Cross], squares: Integers, codes: NDArray[np.uint16]
) -> list[Integers]:
    """`squares` is the squared length of each cell's features."""
    chances, design = model.chances(codes[:, :-1]), indicators(crosses, codes)
    lengths = (design @ squares).clip(1)
    # Dividing by lengths that do not depend on the row's class keeps the mean at 0 under a true model,
    # which clipping would not.
    residuals = _errors(chances, codes) / (longest_residual(chances) * np.sqrt(lengths))[:, None]
    if residuals.shape[1] == 2:
        residuals = residuals[:, 1:] * math.sqrt(2)
    whole = (np.nan_to_num(residuals).clip(-1, 1) * UNIT**2).astype(np.int64)
    # The bound is checked in integers, so it holds whatever the model and the rounding.
    whole[(whole**2).sum(axis=1) > UNIT**4 // lengths] = 0
    return [design.T @ whole]
