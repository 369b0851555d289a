"""Bounds, decimals and rules that a table's rows suggest."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.errors import InputError
from veilfit.tables.dataset import Dataset, concatenate
from veilfit.tables.rules import SCALES, broken_rules, rule_order
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.spelling import spell

_SAMPLE_ROWS = 20_000
_MOST_COLUMNS = 200
"""Rules are sought among this many columns, since every pair is tried."""
_MOST_DECIMALS = 6
_MOST_CONDITION_VALUES = 12
_FEWEST_EXCEPTIONS = 20
"""A rule is suggested if unrelated columns would break it in this many rows, and in `_LEAST_SHARE` of them."""
_LEAST_SHARE = 0.02


@dataclass(frozen=True)
class Range:
    """What all the values of a column of numbers, dates or times keep to."""

    low: float
    high: float
    decimals: float
    """Infinite if there are many."""

    def merge(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high), max(self.decimals, other.decimals))

    def round_bounds(self) -> tuple[float, float]:
        """Widen the range to round numbers, so that its ends are not two people's values.

        >>> Range(18, 83, 0).round_bounds(), Range(-0.31, 0.47, 2).round_bounds()
        ((10, 90), (-0.4, 0.5))
        """
        digits = -math.floor(math.log10(self.high / 3 - self.low / 3 or abs(self.high) or 1))
        step = 10**-digits
        return round(math.floor(self.low / step) * step, digits), round(
            math.ceil(self.high / step) * step, digits
        )


def suggest(dataset: Dataset) -> tuple[dict[str, Range], dict[str, Declared]]:
    """Return the columns' ranges, and rules that every row keeps. The first rows propose the rules."""
    searched = dataset.select([column.name for column in dataset.schema if not column.sparse][:_MOST_COLUMNS])
    proposed = _propose(_first_rows(searched), searched.schema) if len(searched.schema) > 1 else {}
    ranges, broken = dataset.fold(partial(_measure, dataset.schema, proposed), _merge, "Measuring")
    rules = {name: rule for name, rule in proposed.items() if name not in broken}
    return {name: found for name, found in ranges.items() if found.low <= found.high}, rules


_Measured = tuple[dict[str, Range], set[str]]


def _measure(schema: Schema, rules: dict[str, Declared], frame: pd.DataFrame) -> _Measured:
    ranges = {c.name: _range(c.numbers(frame)) for c in schema if c.kind in SCALES and not c.sparse}
    broken = {
        name
        for name, rule in rules.items()
        if any(rows.any() for rows in broken_rules(frame, schema, {name: rule}).values())
    }
    return ranges, broken


def _merge(first: _Measured, second: _Measured) -> _Measured:
    return {name: found.merge(second[0][name]) for name, found in first[0].items()}, first[1] | second[1]


def _range(numbers: NDArray[np.float64]) -> Range:
    values = numbers[~np.isnan(numbers)]
    small = values[np.abs(values) < 1e15]
    fitting = (places for places in range(_MOST_DECIMALS + 1) if (small.round(places) == small).all())
    return Range(
        float(values.min(initial=np.inf)), float(values.max(initial=-np.inf)), next(fitting, math.inf)
    )


def _first_rows(dataset: Dataset) -> pd.DataFrame:
    frames, n_rows = [], 0
    for frame in dataset.batches_here():
        frames.append(frame)
        if (n_rows := n_rows + len(frame)) >= _SAMPLE_ROWS:
            break
    return concatenate(frames)[:_SAMPLE_ROWS]


def _propose(frame: pd.DataFrame, schema: Schema) -> dict[str, Declared]:
    """Give each column its strongest rule of each sort, leaving out those that would close a circle."""
    values = {column.name: column.numbers(frame) for column in schema}
    found = [*_orders(schema, values), *_conditions(schema, values)]
    rules: dict[str, Declared] = {}
    for _, name, new in sorted(found, key=lambda candidate: -candidate[0]):
        own = rules.get(name, Declared())
        joined = replace(own, at_least=own.at_least or new.at_least, only_if=own.only_if or new.only_if)
        try:
            rule_order(rules | {name: joined})
        except InputError:
            continue
        rules[name] = joined
    return rules


_Candidates = Iterator[tuple[float, str, Declared]]
"""Rules, each with the number of rows in which unrelated columns would break it, and its column."""


def _orders(schema: Schema, values: dict[str, NDArray[np.float64]]) -> _Candidates:
    for upper, lower in permutations((column for column in schema if column.kind in SCALES), 2):
        high, low = values[upper.name], values[lower.name]
        if SCALES[upper.kind] != SCALES[lower.kind] or (high < low).any() or not (high > low).any():
            continue
        both = high >= low
        expected = np.searchsorted(np.sort(high[both]), low[both]).mean()
        if expected >= max(_FEWEST_EXCEPTIONS, _LEAST_SHARE * both.sum()):
            yield float(expected), upper.name, Declared(at_least=lower.name)


def _conditions(schema: Schema, values: dict[str, NDArray[np.float64]]) -> _Candidates:
    present = {c.name: rows for c in schema if not (rows := ~np.isnan(values[c.name])).all() and rows.any()}
    for condition in (column for column in schema if column.kind in ("category", "boolean", "integer")):
        codes, distinct = pd.factorize(values[condition.name], sort=True)
        if len(distinct) > _MOST_CONDITION_VALUES:
            continue
        for name, rows in present.items():
            allowed = np.unique(codes[rows])
            if name == condition.name or allowed[0] < 0:
                continue
            expected = ((codes >= 0) & ~np.isin(codes, allowed)).sum() * rows.mean()
            if expected >= max(_FEWEST_EXCEPTIONS, _LEAST_SHARE * rows.sum()):
                texts = tuple(_spelled(condition, number) for number in distinct[allowed])
                yield float(expected), name, Declared(only_if=((condition.name, texts),))


def _spelled(column: Column, number: float) -> str:
    if column.categories is not None:
        return column.categories[int(number)]
    return spell(bool(number) if column.kind == "boolean" else float(number))
