"""From a model to its explanation."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from veilfit.arrays import Floats
from veilfit.learners.logistic.predictor import LogisticPredictor
from veilfit.models.decision import find_class
from veilfit.models.explaining.effects import ColumnEffect, column_effects
from veilfit.models.explaining.explanation import Explanation, Point
from veilfit.models.explaining.facts import card_facts, contents, value_name
from veilfit.models.explaining.probing import guessed_marginals, plain_columns, score_values
from veilfit.models.odds import OddsRatio, odds_ratios, ratio
from veilfit.models.profile import Marginal
from veilfit.tables.schema import Column

if TYPE_CHECKING:
    from veilfit.models.model import Model

_FEW_VALUES, _TAIL = 10, 0.005
_ROUNDING = 1e-9
"""A smaller movement in the log odds is no effect."""


def explain(model: "Model", positive: Any = None) -> Explanation:
    schema, classes = plain_columns(model), model.label.categories or ()
    named = None if positive is None else find_class(classes, positive)
    marginals = model.profile.marginals if model.profile else guessed_marginals(model)
    marginals = [
        each if column.is_category else _without_tails(each)
        for column, each in zip(schema, marginals, strict=True)
    ]
    effects = column_effects(
        partial(score_values, model), marginals, len(classes), is_sparse=schema.is_sparse
    )
    shares = model.profile.class_shares if model.profile else score_values(model, _typical(marginals))[0]
    # Of two classes that are equally common, the later one is the outcome: "yes", not "no".
    rarest_first = np.argsort(-shares, kind="stable")[::-1].tolist()
    chosen = rarest_first[0] if named is None else named
    against = [code for code in rarest_first if code != chosen][-1]
    weights = np.full(len(classes), 1 / len(classes)) if named is None else np.eye(len(classes))[named]
    spreads = np.zeros(len(schema))
    spreads[list(effects)] = [effect.spread @ weights for effect in effects.values()]
    spreads[spreads < _ROUNDING] = 0
    order, total = np.argsort(-spreads, kind="stable").tolist(), spreads.sum() or 1
    ratios, caveat = None, ""
    if isinstance(model.predictor, LogisticPredictor):
        caveat = model.predictor.caveat
        if model.decoder:
            ratios = _ratios_through_scores(model, marginals, chosen, against)
        else:
            ratios = odds_ratios(model.predictor, schema, chosen, against)
    return Explanation(
        classifier=model.classifier,
        label=model.label.name,
        positive=classes[chosen],
        against=None if ratios is None else classes[against],
        importance={schema.names[at]: float(spreads[at] / total) for at in order},
        effects={
            schema.names[at]: _points(schema.columns[at], effects[at], chosen) for at in order if spreads[at]
        },
        odds_ratios=ratios,
        caveat=caveat,
        guarantee=model.guarantee,
        epsilon=model.claim.epsilon if model.claim else None,
        facts=card_facts(model),
        columns={
            column.name: contents(column, marginal)
            for column, marginal in zip(schema, marginals, strict=True)
        },
    )


def _without_tails(marginal: Marginal) -> Marginal:
    """A private model's outer knots may lie far beyond nearly everyone, and would squeeze the rest of a picture."""
    if len(marginal.values) <= _FEW_VALUES:
        return marginal
    shares = np.where(np.isnan(marginal.values), 0, marginal.shares)
    from_nearer_end = np.minimum(shares.cumsum(), shares[::-1].cumsum()[::-1])
    kept = (from_nearer_end >= _TAIL * shares.sum()) | np.isnan(marginal.values)
    return Marginal.of(marginal.values[kept], marginal.shares[kept])


def _points(column: Column, effect: ColumnEffect, positive: int) -> list[Point]:
    on_line = not column.is_category and column.kind != "boolean"
    return [
        Point(
            value_name(column, value),
            value if on_line and not np.isnan(value) else None,
            share,
            ratio(change),
        )
        for value, share, change in zip(
            effect.marginal.values.tolist(),
            effect.marginal.shares.tolist(),
            effect.log_odds[:, positive],
            strict=True,
        )
    ]


def _typical(marginals: Sequence[Marginal]) -> Floats:
    """Return one row, of each column's median."""
    return np.array([[each.values[np.cumsum(each.shares)[:-1].searchsorted(0.5)] for each in marginals]])


def _ratios_through_scores(
    model: "Model", marginals: Sequence[Marginal], positive: int, against: int
) -> list[OddsRatio]:
    """The terms of a generalised column are a range's ends or a set's members, so try exact values instead."""
    ratios = []
    for place, (column, marginal) in enumerate(zip(plain_columns(model), marginals, strict=True)):
        present = ~np.isnan(marginal.values)
        if len(values := marginal.values[present]) < 2:
            continue
        rows = np.repeat(_typical(marginals), len(values), axis=0)
        rows[:, place] = values
        logs = np.log(np.maximum(score_values(model, rows), np.finfo(float).tiny))
        logits = logs[:, positive] - logs[:, against]
        if column.is_category or column.kind == "boolean":
            base = 0 if len(values) == 2 else int(marginal.shares[present].argmax())
            names = [value_name(column, value) for value in values]
            ratios += [
                OddsRatio(column.name, name, names[base], ratio(logits[at] - logits[base]), None)
                for at, name in enumerate(names)
                if at != base
            ]
        else:
            ratios.append(
                OddsRatio(column.name, None, None, ratio((logits[-1] - logits[0]) / np.ptp(values)), None)
            )
    return ratios
