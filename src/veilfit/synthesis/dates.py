"""Finding which dates come in order, and which lie so close that their difference is the thing to model."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from veilfit.errors import listing, warn
from veilfit.privacy.axes import Grid, Order, Quantity
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis import tuning
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.rules import chain
from veilfit.tables.rules import SCALES
from veilfit.tables.schema import Column, Declared, Schema

_MOST_DATES = 8
_NEARLY_ALL, _MOST = 0.06, 0.25
"""The share of rows against an order, with its noise, up to which it is kept, and up to which the owner is told."""
_FAR_DAYS = 5 * 365.0
"""A date that mostly lies further from another, as a visit does from a birth, keeps its own range."""


def with_date_orders(
    queries: PrivateTable, schema: Schema, declared: Mapping[str, Declared], classes: Classes
) -> tuple[dict[str, Declared], list[Quantity]]:
    """Add a rule for each date that a noisy count shows to follow another in nearly all rows.

    Returns every column's rules, and the quantity by which it is modelled.
    """
    rules = {name: declared.get(name, Declared()) for name in schema.names}
    dates = [column.name for column in schema if SCALES.get(column.kind) == "dates"]
    if unasked := [name for name in dates[_MOST_DATES:] if rules[name].at_least is None]:
        warn(
            f"Any order of the dates in {listing(unasked)} is lost. To keep it, declare at_least in --schema."
        )
    pairs = list(combinations(dates[:_MOST_DATES], 2))
    rho = tuning.DATE_ORDER.cost(classes.n_rows / np.sqrt(len(pairs) or 1), queries.left) / (len(pairs) or 1)
    grid = Grid(tuple(Order(schema[a], schema[b], _FAR_DAYS) for a, b in pairs), classes.levels)
    certain, likely, far = [], [], set()
    for pair, noisy in zip(
        pairs, queries.histograms("order of dates", grid, rho) if pairs else [], strict=True
    ):
        (far_below, below, equal, above, far_above), noise = noisy.values[:5], np.sqrt(2) * noisy.deviation
        if far_below + far_above > max(below + equal + above, 3 * noise):
            far.add(frozenset(pair))
        against, agreeing = sorted([far_below + below, far_above + above])
        ordered, rows = pair if far_below + below == agreeing else pair[::-1], agreeing + equal
        if against < 3 * noise + 0.01 * rows and against + noise < _NEARLY_ALL * rows:
            certain.append(ordered)
        elif against < _MOST * rows + 2 * noise:
            likely.append(ordered)
    # Of the dates that one follows, it is tied to the one that follows the most others.
    depth = {name: sum(later == name for _, later in certain) for name in dates}
    for first, later in sorted(certain, key=lambda pair: -depth[pair[0]]):
        if rules[later].at_least is None and not _rests_on(rules, first, later):
            rules[later] = replace(rules[later], at_least=first)
    for first, later in certain + likely:
        if first not in chain(rules, later) and later not in chain(rules, first):
            warn(
                f'Column "{later}" seems to come after "{first}" in most rows, and the release does not keep that '
                "order. If it holds in every row, declare at_least in --schema."
            )
    # A column with cuts needs bins of its own values, and not of a difference.
    alone = {name for name, known in rules.items() if known.cuts or {name, known.at_least} in far}

    def bases(name: str) -> tuple[Column, ...]:
        base = rules[name].at_least
        return () if base is None or name in alone else (schema[base], *bases(base))

    return rules, [Quantity(c, bases(c.name)) for c in schema]


def _rests_on(rules: Mapping[str, Declared], name: str, other: str) -> bool:
    needed = rules.get(name, Declared()).depends_on
    return name == other or any(_rests_on(rules, own, other) for own in needed)
