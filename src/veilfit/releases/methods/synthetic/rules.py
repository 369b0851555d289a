"""Making the owner's rules, and the order of dates, hold in every new row.

A column that is at least another is modelled as the difference between the two, such as the length of a stay.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from veilfit.errors import InputError, listing, warn
from veilfit.privacy import tuning
from veilfit.privacy.axes import Floats, Grid, Order, unit_ratio
from veilfit.privacy.domain.categories import Classes
from veilfit.privacy.domain.cells import Domain
from veilfit.privacy.domain.numbers import limits
from veilfit.privacy.queries import Queries
from veilfit.tables.rules import SCALES, is_among, rule_order
from veilfit.tables.schema import SECONDS_A_DAY, Column, Declared, Schema

_MOST_DATES = 8
_NEARLY_ALL, _MOST = 0.06, 0.25
"""The share of rows against an order, beside the noise, up to which it is kept; and up to which the owner is told."""


def check_possible(schema: Schema, label: Column, declared: Mapping[str, Declared]) -> None:
    if label.name in declared and declared[label.name].depends_on:
        raise InputError(
            f'The label "{label.name}" cannot have a rule, since every released row has a class.'
        )
    ceilings = _ceilings(schema, declared)
    for name, ceiling in ceilings.items():
        if limits(schema[name])[0] > ceiling:
            raise InputError(
                f'The bounds of column "{name}" lie above those of a column that must be at least it.'
            )


def with_date_orders(
    queries: Queries, schema: Schema, declared: Mapping[str, Declared], classes: Classes
) -> dict[str, Declared]:
    """Add a rule for each date that a noisy count shows to follow another in nearly all rows."""
    rules = {name: declared.get(name, Declared()) for name in schema.names}
    dates = [column for column in schema if SCALES.get(column.kind) == "dates" and column.bounds is None]
    asked = [pair for pair in combinations(dates[:_MOST_DATES], 2) if not _ordered(rules, *pair)]
    if len(dates) > _MOST_DATES:
        warn(
            f"The order of the dates in {listing(c.name for c in dates[_MOST_DATES:])} is not kept. Declare at_least in --schema."
        )
    if not asked:
        return rules
    rho = tuning.DATE_ORDER.cost(classes.n_rows / np.sqrt(len(asked)), queries.left) / len(asked)
    answers = queries.histograms(
        "order of dates", Grid(tuple(Order(*pair) for pair in asked), classes.levels), rho
    )
    certain, likely = [], []
    for pair, noisy in zip(asked, answers, strict=True):
        (below, equal, above), noise = noisy.values[:3], noisy.deviation
        against, rows, ordered = (
            min(below, above),
            max(below, above) + equal,
            pair if below > above else pair[::-1],
        )
        if against < 3 * noise + 0.01 * rows and against + noise < _NEARLY_ALL * rows:
            certain.append(ordered)
        elif against < _MOST * rows + 2 * noise:
            likely.append(ordered)
    # Of the dates that one follows, it is tied to the one that follows the most others.
    depth = {column.name: sum(later is column for _, later in certain) for column in dates}
    for first, later in sorted(certain, key=lambda pair: -depth[pair[0].name]):
        if rules[later.name].at_least is None and not _rests_on(rules, first.name, later.name):
            rules[later.name] = replace(rules[later.name], at_least=first.name)
    for first, later in certain + likely:
        if not _ordered(rules, first, later):
            warn(
                f'Column "{later.name}" seems to come after "{first.name}" in most rows, and the release does not keep '
                "that order. If it holds in every row, declare at_least in --schema."
            )
    return rules


def _rests_on(rules: Mapping[str, Declared], name: str, other: str) -> bool:
    return name == other or any(
        _rests_on(rules, own, other) for own in rules.get(name, Declared()).depends_on
    )


def _ordered(rules: Mapping[str, Declared], first: Column, second: Column) -> bool:
    def chain(name: str | None) -> list[str]:
        return [] if name is None else [name, *chain(rules[name].at_least)]

    return first.name in chain(second.name) or second.name in chain(first.name)


def _ceilings(schema: Schema, rules: Mapping[str, Declared]) -> dict[str, float]:
    """Return the greatest `measure` of each column in a rule that leaves room for the columns above it."""
    ceilings: dict[str, float] = {}
    for name in reversed(rule_order(rules)):
        if name in schema.names and schema[name].kind in SCALES:
            column, known = schema[name], rules.get(name, Declared())
            ceiling = _rounded(column, known, -np.array(min(ceilings.get(name, np.inf), limits(column)[1])))
            ceilings[name] = -float(ceiling)
            if known.at_least is not None:
                above = ceilings[name] / unit_ratio(column, schema[known.at_least])
                ceilings[known.at_least] = min(ceilings.get(known.at_least, np.inf), above)
    return ceilings


def _rounded(column: Column, known: Declared, values: Floats) -> Floats:
    """Round up to a value that the column may hold."""
    if column.kind == "number" and known.decimals is None:
        return values
    scale = 10.0 ** (known.decimals or 0) if column.kind == "number" else 1
    return np.where(
        np.abs(values) < 2**52 / scale,
        np.ceil(np.round(values.clip(-(2.0**52), 2.0**52) * scale, 6)) / scale,
        values,
    )


def released_columns(domains: Sequence[Domain], rules: Mapping[str, Declared]) -> Schema:
    """Return the domains' columns. One that was made whole by its differences stays so only if its base is whole."""
    by_name = {domain.column.name: domain for domain in domains}
    columns = {name: domain.column for name, domain in by_name.items()}
    for name in rule_order(rules):
        if name in columns and (base := rules[name].at_least) is not None and not columns[base].is_whole:
            columns[name] = replace(by_name[name].quantity.column, sparse=False)
    return Schema(tuple(columns.values()))


def assemble(
    domains: Sequence[Domain],
    columns: Schema,
    drawn: Sequence[Floats],
    rules: Mapping[str, Declared],
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Turn each domain's drawn quantity, and last the class, into typed rows that keep the rules."""
    values, by_name = dict(zip(columns.names, drawn, strict=True)), {d.column.name: d for d in domains}
    read = Schema(tuple(domain.quantity.column for domain in domains))
    ceilings = _ceilings(read, rules)

    def typed(name: str) -> pd.DataFrame:
        in_seconds = name in by_name and read[name].kind == "datetime"
        return pd.DataFrame(
            {name: columns[name].from_numbers(values[name] / (SECONDS_A_DAY if in_seconds else 1))}
        )

    for name in (name for name in rule_order(rules) if name in by_name):
        known, column, own = rules[name], read[name], values[name]
        if known.only_if:
            allowed = np.all(
                [is_among(typed(other), columns[other], listed) for other, listed in known.only_if], axis=0
            )
            # Values move to rows that may have one, so that the column keeps its share of them.
            moved, free = (
                own[~allowed & ~np.isnan(own)],
                rng.permutation(np.flatnonzero(allowed & np.isnan(own))),
            )
            own = np.where(allowed, own, np.nan)
            own[free[: len(moved)]] = moved[: len(free)]
        if known.at_least is not None:
            base = values[known.at_least] * unit_ratio(column, read[known.at_least])
            if (present := base[~np.isnan(base)]).size:
                base = np.where(np.isnan(base), rng.choice(present, len(base)), base)
            total = base + own
            if by_name[name].step and by_name[known.at_least].step:
                total = np.where(np.abs(total) < 1e9, total.clip(-1e9, 1e9).round(6), total)
            own = _rounded(column, known, np.maximum(np.maximum(total, base), limits(column)[0]))
        values[name] = np.minimum(own, ceilings.get(name, np.inf))
    return pd.concat([typed(name) for name in columns.names], axis=1)
