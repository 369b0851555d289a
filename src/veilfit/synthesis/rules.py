"""Making the rules hold in every new row.

A column that is at least another is modelled as the difference between the two, such as the length of a stay.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from veilfit.errors import InputError
from veilfit.privacy.axes import Floats, first_present, unit_ratio
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.domain.scale import declared_step, limits
from veilfit.tables.rules import SCALES, is_among, rule_order
from veilfit.tables.schema import SECONDS_A_DAY, Column, Declared, Schema


def check_possible(schema: Schema, label: Column | None, declared: Mapping[str, Declared]) -> None:
    if label and label.name in declared and declared[label.name].depends_on:
        raise InputError(
            f'The label "{label.name}" cannot have a rule, since every released row has a class.'
        )
    ceilings = _ceilings(schema, declared)
    for name, ceiling in ceilings.items():
        if limits(schema[name])[0] > ceiling:
            raise InputError(
                f'The bounds of column "{name}" lie above those of a column that must be at least it.'
            )


def _ceilings(schema: Schema, rules: Mapping[str, Declared]) -> dict[str, float]:
    """Return the greatest `measure` of each column in a rule that leaves room for the columns above it."""
    ceilings: dict[str, float] = {}
    for name in reversed(rule_order(rules)):
        if name in schema.names and schema[name].kind in SCALES:
            column, known = schema[name], rules.get(name, Declared())
            step, ceiling = declared_step(column, known), min(ceilings.get(name, np.inf), limits(column)[1])
            ceilings[name] = -float(step.above(np.array(-ceiling)))
            if known.at_least is not None:
                above = ceilings[name] / unit_ratio(column, schema[known.at_least])
                ceilings[known.at_least] = min(ceilings.get(known.at_least, np.inf), above)
    return ceilings


def chain(rules: Mapping[str, Declared], name: str | None) -> list[str]:
    """List a column, the one that it is at least, the one that that is at least, and so on."""
    return [] if name is None else [name, *chain(rules, rules[name].at_least)]


def released_columns(domains: Sequence[Domain], rules: Mapping[str, Declared]) -> Schema:
    """Return the domains' columns. One that is whole by its differences stays so only if its base is whole."""
    by_name = {domain.column.name: domain for domain in domains}
    columns = {name: domain.column for name, domain in by_name.items()}
    for name in columns.keys() - set(rule_order(rules)):
        if not by_name[name].n_values and rules[name].kind is None:
            # The vote on its type may have been wrong too, and a category column takes any new row.
            columns[name] = Column(name, "category", (), has_missing=True)
    for name in rule_order(rules):
        if name in columns and not all(columns[base.name].is_whole for base in by_name[name].quantity.bases):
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
        known, column, own = rules[name], read[name], values[name].copy()
        domain, step = by_name[name], by_name[name].column_step or by_name[name].step
        lower = [values[other] * unit_ratio(column, read[other]) for other in chain(rules, name)[1:]]
        if domain.quantity.bases:
            # The difference is missing where all its bases are, and the column itself need not be.
            base, gaps = first_present(lower[: len(domain.quantity.bases)]), np.flatnonzero(np.isnan(own))
            filled = gaps[np.argsort(np.isnan(base[gaps]) + rng.random(len(gaps)))][
                round(domain.absent * len(own)) :
            ]
            own[filled] = domain.quantiles(rng.random(len(filled)))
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
        if domain.quantity.bases:
            if (present := base[~np.isnan(base)]).size:
                base = np.where(np.isnan(base), rng.choice(present, len(base)), base)
            own = np.maximum(step.values(step.nearest(base + own)), step.above(np.array(limits(column)[0])))
        if lower:
            own = np.where(own < (floor := first_present(lower)), step.above(floor), own)
        values[name] = np.minimum(own, ceilings.get(name, np.inf))
    return pd.concat([typed(name) for name in columns.names], axis=1)
