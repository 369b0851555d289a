"""Handing the private rows to the queries, each with its weight.

The unit of privacy is a row, which weighs 1, or a person, whose rows together weigh `units.WEIGHT`. A row's
weight rests on its own person's rows alone. So a unit adds at most `whole` times what one row can add to a sum.
"""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.privacy import units
from veilfit.privacy.accountant import Weights
from veilfit.privacy.axes import Codes, Grid, Integers
from veilfit.privacy.guarantee import Unit
from veilfit.tables.dataset import Dataset, concatenate

T = TypeVar("T")
_HELD_VALUES, _HELD_CODES = 4_000_000, 32_000_000
"""Tables up to these sizes are kept between queries, as values and as cells. No answer depends on it."""


class WeightedRows:
    def __init__(self, dataset: Dataset, unit: Unit) -> None:
        self._dataset = dataset
        self._held = (
            concatenate(dataset.map(pd.DataFrame)) if self._fits(len(dataset.columns), _HELD_VALUES) else None
        )
        self._coded: tuple[Grid, list[tuple[Codes, Integers]]] | None = None
        self.whole = units.WEIGHT if unit == "person" else 1
        """What all of a unit's rows weigh, at most."""
        self.is_even = unit == "row"
        """Whether every row weighs 1."""
        self._weights: NDArray[Any] = np.broadcast_to(np.int64(1), dataset.n_rows)
        self._first: NDArray[np.bool_] = np.broadcast_to(True, dataset.n_rows)
        if unit == "person" and dataset.n_rows:
            people = dataset.people()
            self._weights, self._first = units.weights(people), units.ranks(people) == 0

    def reweighted(self, second: NDArray[np.bool_], weights: Weights) -> "WeightedRows":
        """Return rows that each were a unit, weighing the first of two fractions or, where `second`, the other.

        A query that cannot take weights gets only the rows that weigh 1.
        """
        rows, scale = copy.copy(self), math.lcm(*(weight.denominator for weight in weights))
        rows.whole, rows.is_even, rows._coded = scale, False, None
        rows._weights = np.array([int(weight * scale) for weight in weights], np.int8)[second.astype(np.int8)]
        rows._first = rows._weights == scale
        return rows

    def weighted(
        self, function: Callable[[pd.DataFrame], NDArray[np.generic]]
    ) -> Iterator[tuple[NDArray, Integers]]:
        """Yield `function` of each batch, which has a row for each row, with the rows' weights."""
        start = 0
        for result in self._map(function):
            yield result, self._weights[start : (start := start + len(result))]

    def one_each(self, function: Callable[[pd.DataFrame], pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Yield `function` of each batch, with only each unit's first row."""
        start = 0
        for result in self._map(function):
            yield result[self._first[start : (start := start + len(result))]]

    def coded(self, grid: Grid) -> Iterator[tuple[Codes, Integers]]:
        """Yield each batch's cells and weights, without the rows of no known class."""
        if not self._fits(len(grid.axes) + 1, _HELD_CODES):
            return self._code(grid)
        if self._coded is None or self._coded[0] is not grid:
            self._coded = None
            self._coded = grid, list(self._code(grid))
        return iter(self._coded[1])

    def _code(self, grid: Grid) -> Iterator[tuple[Codes, Integers]]:
        for codes, weights in self.weighted(grid.codes):
            known = codes[:, -1] < grid.n_classes
            yield (codes, weights) if known.all() else (np.asfortranarray(codes[known]), weights[known])

    def _fits(self, width: int, most: int) -> bool:
        return 0 < self._dataset.n_rows * width <= most

    def _map(self, function: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        return self._dataset.map(function, "Counting") if self._held is None else iter([function(self._held)])
