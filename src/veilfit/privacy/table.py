"""The private table: all that a method with an epsilon is given. It answers queries at a cost, and shows no row.

Two tables are neighbours if one is the other with a unit added: a row, or all of a person's rows. Answers are in
units, so a person's rows count as 1 together. Whatever is computed from the answers alone is as private as they are.
"""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from veilfit.errors import counted, warn
from veilfit.privacy.accountant import Accountant, Noisy, Weights
from veilfit.privacy.axes import Grid, Integers, Levels, Marginal, Quantity
from veilfit.privacy.queries import Choice, Counts, Query, Statistic
from veilfit.privacy.rows import WeightedRows
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import Schema

_LARGEST = 2**62


@dataclass(frozen=True, eq=False)
class Answer(Noisy):
    query: Query


class PrivateTable:
    """`reading.open_private` makes one. Each attribute below may be published."""

    def __init__(self, dataset: Dataset, accountant: Accountant, size: Noisy) -> None:
        self.schema, self.label, self.names = dataset.schema, dataset.label, dataset.columns.names
        self.declared, self.guarantee = dataset.source.declared, accountant.guarantee
        self.size = size
        """The number of units."""
        self.rho, self.delta = accountant.rho, accountant.delta
        """The whole budget, and the part of the guarantee's delta that thresholds may use."""
        self._accountant, self._rows = accountant, WeightedRows(dataset, accountant.guarantee.unit)
        self._scored: WeakKeyDictionary[Statistic | Choice, Integers] = WeakKeyDictionary()

    @property
    def left(self) -> float:
        """The rho that may still be asked for."""
        return self._accountant.left * (1 - 1e-7)

    def details(self) -> dict[str, Any]:
        """Return the account, for release.json."""
        return self._accountant.details()

    def select(self, names: Sequence[str]) -> "PrivateTable":
        """Return the table with fewer attributes, which is quicker to read. The two share one account."""
        table = copy.copy(self)
        table.schema, table._rows = Schema(tuple(self.schema[n] for n in names)), self._rows.select(names)
        return table

    def divided(self, classes: Levels, first: int, *weightings: Weights) -> list["PrivateTable"]:
        """Put one class's rows on the first side and all others on the second, and give a table for each weighting."""
        second, tables = np.concatenate(list(self._rows.map(classes.cells))) != first, []
        for accountant, weights in zip(self._accountant.divided(*weightings), weightings, strict=True):
            tables.append(table := copy.copy(self))
            table._accountant, table._rows = accountant, self._rows.reweighted(second, weights)
            table._scored = WeakKeyDictionary()
        return tables

    def ask(self, query: Query, rho: float) -> Answer:
        return self.ask_all([query], rho)[0]

    def ask_all(self, queries: Sequence[Query], costs: Any) -> list[Answer]:
        """Answer some queries, each at its cost or all at the same. Those with one encoding share one pass."""
        answers, exact = [], self._exact(queries)
        for query, rho in zip(queries, np.broadcast_to(costs, len(queries)), strict=True):
            bound = query.sensitivity * self._rows.whole
            noisy = self._accountant.gaussian(query.purpose, exact[query], bound**2, float(rho))
            answers.append(Answer(noisy.values / bound, noisy.deviation / bound, query))
        return answers

    def choose(self, choice: Choice, rho: float, among: Any = None) -> int:
        """Return the place of a high score, of all or `among` some. Further choices on its statistic need no pass."""
        if choice.statistic not in self._scored:
            self._scored[choice.statistic] = self._exact([choice.statistic])[choice.statistic]
        if choice not in self._scored:
            self._scored[choice] = _trusted(choice).scores(self._scored[choice.statistic], self._rows.whole)
        scores, change = self._scored[choice], choice.sensitivity * self._rows.whole
        among = np.arange(len(scores)) if among is None else among
        place = self._accountant.select(
            choice.purpose, scores[among], change, rho, monotonic=choice.monotonic
        )
        return int(among[place])

    def histograms(self, purpose: str, grid: Grid, costs: Any) -> list[Answer]:
        """Count the rows along each axis."""
        sizes = [axis.size for axis in grid.axes]
        return self.ask_all([Counts(purpose, grid, Marginal.of(sizes, p)) for p in range(len(sizes))], costs)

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
            self._accountant.frequent(purpose, +tally, float(rho), delta / len(quantities))
            for tally, rho in zip(tallies, np.broadcast_to(costs, len(tallies)), strict=True)
        ]

    def warn_of_unnamed_classes(self, classes: Levels) -> None:
        """Tell the owner of rows in none of the classes. The exact count goes to the warning and nowhere else."""
        if lost := sum(
            int((c == len(classes.names)).sum()) for c in self._rows.select([]).map(classes.cells)
        ):
            warn(
                f"The classes of {counted(lost, 'row')} are left out, since too few rows have them to name them "
                "privately. A model will never predict them. To keep them, list the classes of "
                f'"{classes.column.name}" in --schema.'
            )

    def _exact(self, statistics: Sequence[Statistic]) -> dict[Statistic, Integers]:
        totals: dict[Statistic, Any] = dict.fromkeys(map(_trusted, statistics), 0)
        rough = totals.copy()
        for encoding in {id(statistic.encoding): statistic.encoding for statistic in totals}.values():
            sharing = [statistic for statistic in totals if statistic.encoding is encoding]
            for batch, weights in self._rows.encoded(encoding):
                for statistic in sharing:
                    totals[statistic] += (part := statistic.exact(batch, weights))
                    rough[statistic] += part / _LARGEST
        # Millions of people can take a sum past 64 bits. Clipping keeps its sensitivity, and wrapping would not.
        for statistic, total in totals.items():
            total[rough[statistic] > 1.5], total[rough[statistic] < -1.5] = _LARGEST, -_LARGEST
        return {statistic: total.clip(-_LARGEST, _LARGEST) for statistic, total in totals.items()}


def _trusted(question: Any) -> Any:
    """A question states its own sensitivity, so only those are answered that an auditor of this package has read."""
    if not type(question).__module__.startswith("veilfit.privacy."):
        raise TypeError(f"{type(question).__name__} must be defined in veilfit.privacy.")
    return question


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
