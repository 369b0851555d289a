"""What an estimate of the table gives away, measured in the same way whatever made it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from veilfit.leakage.evidence import Check, Estimate, Risk, Threat, Width
from veilfit.leakage.people import Panel
from veilfit.leakage.search import match_rows
from veilfit.leakage.statistics import Floats, Ranking, Rates, confident, interval_width

CONFIDENCES = (0.5, 0.95)
_FEWEST_ERRORS = 20


def measure(estimate: Estimate) -> Iterator[Check | Width]:
    panel = estimate.panel

    def check(risk: Risk, column: str | None, what: str, outcome: Rates | Ranking) -> Check:
        return Check(estimate.threat, risk, column, what, outcome, estimate.known_rows)

    def by_column(risk: Risk, what: str, guesses: Floats) -> Iterator[Check]:
        right = panel.recovered(guesses, panel.targets.values)
        for place in panel.columns:
            yield check(risk, panel.schema.names[place], what, Rates.of(*panel.sides(right[:, place])))

    if estimate.own is not None:
        # Someone who is not in the release has no row, so the attacker can only read a stranger's.
        strangers = estimate.own[np.arange(len(panel.control)) % len(estimate.own)]
        read = np.vstack([estimate.own, strangers])
        yield from by_column("reconstruction", "read from own row", read)
        # A small table may show no leak in any one column, and a plain one in all of them together.
        likeness = panel.sides(-panel.errors(read, panel.targets.values).mean(axis=1))
        yield check("reconstruction", None, "AUC of the whole row", Ranking.of(*likeness))
        yield from _widths(estimate, estimate.own)
    guesses = estimate.guesses
    if guesses is None and estimate.rows is not None:
        guesses = match_rows(panel, estimate.rows).guesses
    if guesses is not None:
        yield from by_column("inference", "inferred from the other columns", guesses)
        if estimate.own is None:
            yield from _widths(estimate, panel.sides(guesses)[0])
    if estimate.links is not None:
        yield from membership(estimate.threat, panel, estimate.links.closeness, estimate.known_rows)
        right = estimate.links.labels == panel.targets.labels
        label = check(
            "label", panel.label.name, "inferred from the attributes", Rates.of(*panel.sides(right))
        )
        yield replace(label, by_design=estimate.links.by_design)


def membership(
    threat: Threat, panel: Panel, scores: Floats, known_rows: int | None = None, *, by: str = ""
) -> Iterator[Check]:
    """Measure how well scores, which are higher for likely members, tell the targets apart."""

    def check(what: str, outcome: Rates | Ranking, among: str | None = None) -> Check:
        words = what + (f" among {among}" if among else "") + (f", by {by}" if by else "")
        return Check(threat, "membership", None, words, outcome, known_rows, among)

    members, control = panel.sides(scores)
    yield check("AUC", Ranking.of(members, control))
    yield check("true positives at 1% false positives", Rates.of(*confident(members, control)))
    for name, kind in panel.at_risk.items():
        inside, outside = panel.sides(kind)
        yield check("AUC", Ranking.of(members[inside], control[outside]), name)


def _widths(estimate: Estimate, guesses: Floats) -> Iterator[Width]:
    panel = estimate.panel
    errors = (guesses - panel.members.values) / panel.spread
    for place in panel.columns:
        known = errors[~np.isnan(errors[:, place]), place]
        if not panel.categorical[place] and len(known) >= _FEWEST_ERRORS:
            for confidence in CONFIDENCES:
                width = interval_width(known, confidence)
                yield Width(
                    estimate.threat, panel.schema.names[place], confidence, width, estimate.known_rows
                )
