"""The questions that a method may ask about the private rows. Nothing else of a new-rows method reads them.

Two tables are neighbours if one is the other with a unit added: a row, or all of a person's rows. Each query
sums exact integers over the weighted rows, bounds here what one row adds to them, and hands them to the
accountant. Answers are in units, so a person's rows count as 1 together. Whatever is computed from the answers
alone is as private as they are.
"""

import copy
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from veilfit.privacy import mechanisms
from veilfit.privacy.accountant import Accountant, Noisy, Weights
from veilfit.privacy.axes import (
    Additive,
    Codes,
    Floats,
    Grid,
    Integers,
    Levels,
    Marginal,
    Quantity,
    count,
    indicators,
    longest_residual,
)
from veilfit.privacy.rows import WeightedRows
from veilfit.tables.dataset import Dataset

SCALE = 1024
"""What 1 becomes where a fraction is rounded to an integer."""
_SLICE = 20_000
"""The rows that are turned into vectors at once. Their integer sums are then exact in floating point."""

Vectors = Callable[[Codes], tuple[Integers, Floats]]
"""A public rule that gives each row a group and a vector, from that row alone."""


class Queries:
    """Answers questions about one table, and charges each to the accountant."""

    def __init__(self, dataset: Dataset, accountant: Accountant) -> None:
        self.accountant = accountant
        self._rows = WeightedRows(dataset, accountant.guarantee.unit)

    @property
    def left(self) -> float:
        """The rho that may still be asked for."""
        return self.accountant.left * (1 - 1e-7)

    def divided(self, classes: Levels, first: int, *weightings: Weights) -> list["Queries"]:
        """Put one class's rows on the first side and all others on the second, and give queries for each weighting."""
        sides = [cells != first for cells, _ in self._rows.weighted(classes.cells)]
        second, all_queries = np.concatenate([np.zeros(0, bool), *sides]), []
        for accountant, weights in zip(self.accountant.divided(*weightings), weightings, strict=True):
            all_queries.append(queries := copy.copy(self))
            queries.accountant, queries._rows = accountant, self._rows.reweighted(second, weights)
        return all_queries

    def counts(self, purpose: str, grid: Grid, marginals: Sequence[Marginal], costs: Any) -> list[Noisy]:
        """Count the rows in each cell of some tables, each at its cost. A row adds 1 to one cell of each."""
        tables = zip(self._tables(grid, marginals), np.broadcast_to(costs, len(marginals)), strict=True)
        return [self._noisy(purpose, table, 1, float(rho)) for table, rho in tables]

    def histograms(self, purpose: str, grid: Grid, costs: Any) -> list[Noisy]:
        """Count the rows along each axis."""
        sizes = [axis.size for axis in grid.axes]
        return self.counts(purpose, grid, [Marginal.of(sizes, place) for place in range(len(sizes))], costs)

    def frequent(
        self, purpose: str, quantities: Sequence[Quantity], costs: Any, delta: float, *, short: bool = False
    ) -> list[dict[Any, int]]:
        """Find the values that many units share in each column, with noisy counts, in order of value.

        A unit's first row adds 1 to one count of each column, and may bring a value that no one else has.
        `delta` is shared by the columns. With `short`, only numbers of a few digits are counted, to bound the memory.
        """
        tallies: list[Counter[Any]] = [Counter() for _ in quantities]
        for frame in self._rows.one_each(partial(_values, tuple(quantities), short)):
            for tally, (_, values) in zip(tallies, frame.items(), strict=True):
                tally.update(values.value_counts(sort=False).to_dict())
        return [
            self.accountant.frequent(purpose, +tally, float(rho), delta / len(quantities))
            for tally, rho in zip(tallies, np.broadcast_to(costs, len(tallies)), strict=True)
        ]

    def predictive_axes(
        self, grid: Grid, n_ordered: Sequence[int], shares: Floats, targets: Sequence[int], rho: float
    ) -> list[int]:
        """Choose, for each of some classes in turn, another axis that tells it from the rest.

        An axis scores the rows that its best rule gets right. A rule picks out cells: any of the unordered ones,
        and those on one side of a cut. A row of the class weighs 1 less its share, and another row its share.
        """
        sizes = [*(axis.size for axis in grid.axes), grid.n_classes]
        tables = self._tables(
            grid, [Marginal.of(sizes, place, len(grid.axes)) for place in range(len(grid.axes))]
        )
        scores, changes = {}, {}
        for target in set(targets):
            share = int(np.clip(shares[target] * SCALE, 1, SCALE - 1))
            changes[target] = max(share, SCALE - share)
            scores[target] = np.array(
                [_best_rule(*own, target, share) for own in zip(tables, n_ordered, strict=True)]
            )
        rest, each = list(range(len(tables))), rho / max(len(targets), 1)
        return [
            rest.pop(self._select("choice of columns", scores[target][rest], changes[target], each))
            for target in targets
        ]

    def candidates(self, grid: Grid, marginals: Sequence[Marginal]) -> "Candidates":
        """Count some tables in one pass, for questions about a few of them later. This costs nothing."""
        return Candidates(self, self._tables(grid, marginals))

    def best_model(self, grid: Grid, models: Sequence[Additive], log_priors: Floats, rho: float) -> int:
        """Choose among models with the same tables by Brier score. A row adds 0 to 1 to each one's loss."""
        losses = np.zeros(len(models), dtype=np.int64)
        for codes, weights in self._rows.coded(grid):
            design = indicators(models[0].marginals, codes).astype(np.float64)
            for place, model in enumerate(models):
                halves = (_errors(special.softmax(design @ model.weights, axis=1), codes) ** 2).sum(
                    axis=1
                ) / 2
                losses[place] += _whole(np.nan_to_num(halves).clip(0, 1) * SCALE) @ weights
        priors = _whole(log_priors * mechanisms.selection_scale(rho, SCALE * self._rows.whole))
        return self._select("choice of label model", priors - losses, SCALE, rho)

    def residuals(
        self, grid: Grid, model: Additive, marginals: Sequence[Marginal], bases: Sequence[Floats], rho: float
    ) -> Noisy:
        """Sum each row's residual times its features: its cell's row of a basis, for each of some tables.

        The product is scaled, row by row, to a length of at most 1. The answer has a row for each feature.
        """
        longest = max(np.abs(basis).max(initial=1e-9) for basis in bases)
        whole = [_whole(np.nan_to_num(basis / longest).clip(-1, 1) * SCALE) for basis in bases]
        squares = np.concatenate([(basis**2).sum(axis=1) for basis in whole])
        sums = np.zeros((len(squares), 1 if grid.n_classes == 2 else grid.n_classes), dtype=np.int64)
        for codes, weights in self._rows.coded(grid):
            probabilities, design = model.probabilities(codes), indicators(marginals, codes)
            lengths = (design @ squares).clip(1)
            # Dividing by lengths that do not depend on the row's class keeps the mean at 0 under a true model,
            # which clipping would not.
            errors = (
                _errors(probabilities, codes) / (longest_residual(probabilities) * np.sqrt(lengths))[:, None]
            )
            errors = errors[:, 1:] * math.sqrt(2) if grid.n_classes == 2 else errors
            sums += design.T @ (_bounded(errors, SCALE**2, SCALE**4 // lengths) * weights[:, None])
        parts = np.split(sums, np.cumsum([marginal.size for marginal in marginals])[:-1])
        exact = np.concatenate([basis.T @ part for basis, part in zip(whole, parts, strict=True)])
        return self._noisy("residuals of the label model", exact, SCALE**2, rho)

    def sums(self, purpose: str, grid: Grid, vectors: Vectors, shape: tuple[int, int], rho: float) -> Noisy:
        """Sum the rows' vectors by group. Each is clipped to a length of 1, and adds to one group."""
        exact = np.zeros(shape, dtype=np.int64)
        for group, own, weights in self._clipped(grid, vectors):
            exact[group] += _whole(weights @ own)
        return self._noisy(purpose, exact, SCALE, rho)

    def scatters(
        self, purpose: str, grid: Grid, vectors: Vectors, shape: tuple[int, int], rho: float
    ) -> Noisy:
        """Sum the outer products of the rows' vectors by group, clipped as in `sums`.

        An outer product's Frobenius norm is its vector's squared length. Averaging each noisy matrix with its
        transpose leaves half the variance off the diagonal; `deviation` is that on it.
        """
        exact = np.zeros((*shape, shape[1]), dtype=np.int64)
        for group, own, weights in self._clipped(grid, vectors):
            exact[group] += _whole(own.T @ (own * weights[:, None]))
        noisy = self._noisy(purpose, exact, SCALE**2, rho)
        return Noisy((noisy.values + noisy.values.swapaxes(1, 2)) / 2, noisy.deviation)

    def _clipped(self, grid: Grid, vectors: Vectors) -> Any:
        for codes, weights in self._rows.coded(grid):
            for start in range(0, len(codes), _SLICE):
                groups, raw = vectors(codes[start : start + _SLICE])
                clipped = raw / np.linalg.norm(raw, axis=1, keepdims=True).clip(1)
                whole = _bounded(clipped, SCALE, SCALE**2).astype(np.float64)
                for group in np.unique(groups):
                    yield group, whole[groups == group], weights[start : start + _SLICE][groups == group]

    def _tables(self, grid: Grid, marginals: Sequence[Marginal]) -> list[Integers]:
        tables = [np.zeros(marginal.shape, dtype=np.int64) for marginal in marginals]
        for codes, weights in self._rows.coded(grid):
            for table, own in zip(
                tables, count(marginals, codes, None if self._rows.is_even else weights), strict=True
            ):
                table += own
        return tables

    def _noisy(self, purpose: str, exact: Integers, length: int, rho: float) -> Noisy:
        """`length` bounds the L2 norm of what a row of weight 1 adds. It is also the answer's unit."""
        bound = length * self._rows.whole
        noisy = self.accountant.gaussian(purpose, exact, bound**2, rho)
        return Noisy(noisy.values / bound, noisy.deviation / bound)

    def _select(
        self, purpose: str, scores: Integers, change: int, rho: float, *, monotonic: bool = True
    ) -> int:
        """`change` bounds how far a row of weight 1 moves a score."""
        return self.accountant.select(purpose, scores, change * self._rows.whole, rho, monotonic=monotonic)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Exact tables of counts, of which only noisy answers come out."""

    _queries: Queries
    _tables: list[Integers]

    def worst(self, expected: Sequence[Floats], bonuses: Floats) -> Callable[[Integers, float], int]:
        """Return a chooser, among some places and at a cost, of a table that is far from what is expected of it.

        A table scores its L1 distance plus its bonus. A row moves that distance by at most 1, up or down.
        """
        queries, whole = self._queries, self._queries._rows.whole
        exact, guessed = (
            np.concatenate([table.ravel() for table in own]) for own in (self._tables, expected)
        )
        starts = np.cumsum([0, *(table.size for table in self._tables[:-1])])
        scores = np.add.reduceat(np.abs(exact - _whole(guessed * whole)), starts) + _whole(bonuses * whole)
        return lambda among, rho: int(
            among[queries._select("choice of marginals", scores[among], 1, rho, monotonic=False)]
        )

    def measure(self, index: int, rho: float) -> Noisy:
        """Add noise to one table. A row adds 1 to one cell."""
        return self._queries._noisy("counts of pairs", self._tables[index], 1, rho)


def _whole(values: NDArray[Any]) -> Integers:
    return np.rint(values).astype(np.int64)


def _bounded(vectors: Floats, scale: int, most: Any) -> Integers:
    """Scale vectors to integers, toward 0, and drop any whose squared length is above `most`.

    The bound is checked in integers, so it holds whatever the caller's rule and the rounding.
    """
    whole = (np.nan_to_num(vectors).clip(-1, 1) * scale).astype(np.int64)
    whole[(whole**2).sum(axis=1) > most] = 0
    return whole


def _values(quantities: Sequence[Quantity], short: bool, frame: pd.DataFrame) -> pd.DataFrame:
    columns: list[Any] = []
    for quantity in quantities:
        if quantity.column.is_category:
            columns.append(frame[quantity.column.name].array)
            continue
        # Adding zero turns -0.0 into 0.0, so that no one row decides which of them is shown.
        values = quantity.values(frame) + 0.0
        if short:
            cents = np.round(np.where(np.abs(values) < 100, values, np.nan), 2)
            values[~(((np.abs(values) < 100_000) & (values == np.rint(values))) | (values == cents))] = np.nan
        columns.append(values)
    return pd.DataFrame(dict(enumerate(columns)))


def _best_rule(table: Integers, n_ordered: int, target: int, share: int) -> int:
    inside, outside = (SCALE - share) * table[:, target], share * (table.sum(axis=1) - table[:, target])
    below = np.cumsum(np.append(0, (inside - outside)[:n_ordered]))
    cut = max(below.max(), (below[-1] - below).max())
    return int(outside.sum() + cut + (inside - outside)[n_ordered:].clip(0).sum())


def _errors(probabilities: Floats, codes: Codes) -> Floats:
    return (codes[:, -1:] == np.arange(probabilities.shape[1])) - probabilities
