"""A logistic model's coefficients as odds ratios, and when their intervals can be trusted."""

import math
from dataclasses import dataclass

import numpy as np

from veilfit.learners.logistic.predictor import LogisticPredictor
from veilfit.learners.logistic.solver import Z95
from veilfit.learners.logistic.terms import MISSING, NUMBER, Term
from veilfit.releases.manifest import Manifest
from veilfit.tables.schema import Schema

MISSING_LEVEL = "(missing)"
_LARGEST_LOG = 690.0
"""Keeps every ratio and limit a finite, positive float."""


@dataclass(frozen=True)
class OddsRatio:
    """How the odds change with one term, the other columns held fixed."""

    column: str
    level: str | None
    """A category, or "(missing)". None for one unit of a number."""
    reference: str | None
    """What `level` is compared with."""
    odds_ratio: float
    interval: tuple[float, float] | None
    """The 95% interval, or None where the model can give no honest one."""


def odds_ratios(predictor: LogisticPredictor, schema: Schema, positive: int, against: int) -> list[OddsRatio]:
    """Return the ratio of each term, for the odds of one class against another."""
    effects, errors = predictor.contrast(positive, against)
    return [
        OddsRatio(
            *term_names(term, schema),
            ratio(effect),
            None if errors is None else (ratio(effect - Z95 * errors[at]), ratio(effect + Z95 * errors[at])),
        )
        for at, (term, effect) in enumerate(zip(predictor.terms, effects, strict=True))
    ]


def ratio(log_odds: float) -> float:
    return math.exp(np.clip(log_odds, -_LARGEST_LOG, _LARGEST_LOG))


def readable_step(spread: float) -> float:
    """Return the power of ten over which to state the odds ratio of a number that ranges so widely.

    >>> readable_step(1), readable_step(57), readable_step(0.04)
    (1.0, 10.0, 0.01)
    """
    return 10.0 ** math.floor(math.log10(spread) + 1e-9) if 0 < spread < math.inf else 1.0


def comparison(level: str | None, reference: str | None, step: float, *, is_flag: bool = False) -> str:
    """Say what an odds ratio compares, after its column's name. A flag is a number that is 0 or 1."""
    if level is not None:
        return f"{level} against {reference}"
    return "1 against 0" if is_flag else "per unit" if step == 1 else f"per {step:,.10g}"


def term_names(term: Term, schema: Schema) -> tuple[str, str | None, str | None]:
    """Return a term's column, level and reference."""
    column = schema.columns[term.column]
    names = dict(enumerate(column.categories or ()))
    if term.level == MISSING:
        return column.name, MISSING_LEVEL, names.get(term.reference, "(the mean)")
    if term.level != NUMBER:
        return column.name, names.get(term.level), names.get(term.reference)
    return (column.name, "true", "false") if column.kind == "boolean" else (column.name, None, None)


def why_no_intervals(manifest: Manifest) -> str | None:
    """Say why a fit to this release's rows would give intervals that are too narrow, if it would."""
    reason = manifest.form.no_intervals
    if reason is None and manifest.guarantee.unit == "person":
        reason = "a person has several rows, and the release does not say which"
    if reason is None:
        return None
    return (
        f"There are no intervals, since {reason}. For intervals that hold, the owner can run "
        "`veilfit train --classifier logistic --epsilon 1` on the table."
    )
