"""How far a released table is from the real one, column by column and pair by pair.

Every distance is a total variation: the share of the released rows that would have to change for the two tables
of counts to have the same proportions. It runs from 0 to 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from veilfit.arrays import Floats, Integers
from veilfit.study.effects import Effect, EffectCheck
from veilfit.study.histograms import MOST_VALUES, Bar, Bins
from veilfit.study.real_rows import RealRows, plain
from veilfit.study.retyping import retyped
from veilfit.tables.rules import broken_rules, resolve_rules
from veilfit.tables.schema import Column, Declared, Schema

TOLERANCE = 0.05
"""A distance or a share is off when it exceeds that of a second real sample by more than this."""
_DRAWN_COLUMNS = 5
_MOST_ROWS = 100_000
_DENSE_CELLS = 2**20
"""A larger table of counts is numbered by its occupied cells only."""


@dataclass(frozen=True)
class Distances:
    columns: dict[str, float]
    pair: float
    """The mean over all pairs of columns. For a table of one column, that column's distance."""


def distances(
    real: pd.DataFrame, released: pd.DataFrame, weights: tuple[Floats | None, Floats | None] = (None, None)
) -> Distances:
    """Compare two tables on the columns of `real`. A missing value counts as a value. Each may have `weights`.

    Here each column has the right shares, but the link between the two is reversed:

    >>> real = pd.DataFrame({"smokes": ["no", "yes"], "ill": [0, 1]})
    >>> distances(real, real.assign(ill=[1, 0]))
    Distances(columns={'smokes': 0.0, 'ill': 0.0}, pair=1.0)
    """
    n_real = len(real)
    codes = {name: _coded(real[name], released[name]) for name in real.columns}
    sizes = {name: int(both.max()) + 1 for name, both in codes.items()}
    columns = {name: _total_variation(both, sizes[name], n_real, weights) for name, both in codes.items()}
    pairs = [
        _total_variation(codes[a] * sizes[b] + codes[b], sizes[a] * sizes[b], n_real, weights)
        for a, b in combinations(codes, 2)
    ]
    return Distances(columns, float(np.mean(pairs or list(columns.values()))))


def _coded(real: pd.Series, released: pd.Series) -> Integers:
    """Number the cell of every real row, and then of every released row. Missing is 0."""
    if isinstance(real.dtype, pd.CategoricalDtype) and real.dtype == released.dtype:
        return pd.concat([real, released]).array.codes.astype(np.int64) + 1
    if real.dtype.kind not in "iufM":
        both = pd.concat([real.astype(object), released.astype(object)], ignore_index=True)
        return pd.factorize(both)[0] + 1
    own = _floats(real)
    values, present = np.concatenate([own, _floats(released)]), own[~np.isnan(own)]
    if len(np.unique(present)) <= MOST_VALUES:
        return pd.factorize(values)[0] + 1
    deciles = np.unique(np.quantile(present, np.arange(1, 10) / 10))
    return np.where(np.isnan(values), 0, np.searchsorted(deciles, values) + 1)


def _floats(values: pd.Series) -> Floats:
    if values.dtype.kind == "M":
        values = (values - pd.Timestamp(0, tz=values.dt.tz)) / pd.Timedelta(days=1)
    return pd.to_numeric(values, errors="coerce").to_numpy(np.float64, na_value=np.nan)


def _total_variation(
    cells: Integers, n_cells: int, n_real: int, weights: tuple[Floats | None, Floats | None]
) -> float:
    if n_cells > _DENSE_CELLS:
        cells, occupied = pd.factorize(cells)
        n_cells = len(occupied)
    parts = zip((cells[:n_real], cells[n_real:]), weights, strict=True)
    real, released = (np.bincount(part, weight, n_cells) for part, weight in parts)
    return float(np.abs(real / real.sum() - released / released.sum()).sum() / 2)


@dataclass(frozen=True)
class Figure:
    """A measure of the release, beside the same measure of a second real sample."""

    released: float
    control: float

    @property
    def excess(self) -> float:
        return self.released - self.control

    @property
    def is_off(self) -> bool:
        return self.excess > TOLERANCE


@dataclass(frozen=True)
class Fidelity:
    """How a release in the original columns differs from the rows that it was made from."""

    columns: dict[str, Figure]
    """Each column's distance, the worst first."""
    pair: Figure
    classes: tuple[Bar, ...]
    broken_rules: dict[str, Figure]
    """The share of rows that break each declared rule."""
    out_of_range: dict[str, Figure]
    """The share of rows with a value beyond the real ones, or a category that they lack, where there are any."""
    histograms: dict[str, tuple[Bar, ...]]
    """Of the worst columns."""
    effects: tuple[Effect, ...] = ()
    """Empty if the rows have no label, or too few cases."""
    weighted: bool = False
    """Whether people with several rows were weighed down, as the release weighs them."""


@dataclass(frozen=True, eq=False)
class FidelityCheck:
    real: RealRows
    schema: Schema
    """All the attributes, and then the label."""
    declared: Mapping[str, Declared]
    _expected: dict[bool, Distances] = field(default_factory=dict)
    """The control's distances, with and without the label."""

    def fidelity(
        self,
        table: pd.DataFrame,
        schema: Schema,
        counts: pd.DataFrame | None = None,
        flip_rate: float = 0.0,
        *,
        effects: bool = True,
    ) -> Fidelity:
        """Measure released rows, typed by `schema`. `counts` has each group's classes if the rows have no label."""
        if len(table) > _MOST_ROWS:
            table = table.sample(_MOST_ROWS, random_state=0, ignore_index=True)
        label, members, others = self.schema.columns[-1], self.real.members, self.real.control
        shared = Schema(tuple(c for c in self.schema if c.name in table))
        table = retyped(table, schema, shared, keep_new=True)
        released = plain(self.real.schema, table)
        (real, control), names = self.real.plain, list(released.columns)
        weighted = bool((members.weights < 1).any())
        weights = (members.weights, others.weights) if weighted else (None, None)
        found = distances(real[names], released, (weights[0], None))
        if (expected := self._expected.get(label.name in names)) is None:
            expected = self._expected[label.name in names] = distances(real[names], control, weights)
        columns = _worst_first({name: Figure(found.columns[name], expected.columns[name]) for name in names})
        beyond = {
            name: Figure(_beyond(real[name], released[name]), _beyond(real[name], control[name]))
            for name in names
        }
        broken, also = (broken_rules(rows, shared, self._rules) for rows in (table, others.rows))

        def bars(name: str, values: pd.Series, counted: Floats | None = None) -> tuple[Bar, ...]:
            bins = Bins.of(self.schema[name], real[name], members.persons, every_value=name == label.name)
            return bins.bars([(real[name], weights[0]), (values, counted), (control[name], weights[1])])

        classes: tuple[Bar, ...] = ()
        if counts is not None:
            spelled = pd.DataFrame({label.name: [*map(str, counts.columns)]})
            named = retyped(
                spelled, Schema((Column(label.name, "category"),)), Schema((label,)), keep_new=True
            )
            classes = bars(label.name, named[label.name], counts.to_numpy(float).sum(axis=0).clip(0))
        elif label.name in names:
            classes = bars(label.name, released[label.name])
        # Of more than two classes, one against the rest is not changed as often in each direction.
        has_effects = effects and label.name in names and not (flip_rate and len(label.categories or ()) > 2)
        worst = [name for name in columns if name != label.name and columns[name].released][:_DRAWN_COLUMNS]
        return Fidelity(
            columns=columns,
            pair=Figure(found.pair, expected.pair),
            classes=classes,
            broken_rules={
                rule: Figure(float(broken[rule].mean()), float(also[rule].mean())) for rule in broken
            },
            out_of_range=_worst_first({name: figure for name, figure in beyond.items() if figure.released}),
            histograms={name: bars(name, released[name]) for name in worst},
            effects=self._effects.effects(table, flip_rate) if has_effects else (),
            weighted=weighted,
        )

    @cached_property
    def _effects(self) -> EffectCheck:
        return EffectCheck(self.real)

    @cached_property
    def _rules(self) -> dict[str, Declared]:
        return resolve_rules(self.declared, self.schema.names)


def _beyond(real: pd.Series, other: pd.Series) -> float:
    """Return the share of `other` that lies outside the real values' range, or their set of categories."""
    if real.dtype.kind != "f":
        seen = real.cat.categories[np.unique(real.array.codes[real.array.codes >= 0])]
        return float(np.append(~other.cat.categories.isin(seen), False)[other.array.codes].mean())
    own, values = real.to_numpy(), other.to_numpy()
    low, high = np.nanmin(own, initial=np.inf), np.nanmax(own, initial=-np.inf)
    return float(np.mean((values < low) | (values > high)))


def _worst_first(figures: dict[str, Figure]) -> dict[str, Figure]:
    return dict(sorted(figures.items(), key=lambda item: -item[1].excess))
