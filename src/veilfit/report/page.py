"""The report as one HTML file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from markupsafe import Markup

from veilfit.leakage import people, statistics, verdicts
from veilfit.leakage.evidence import SECRETS
from veilfit.leakage.verdicts import Attack
from veilfit.pages.charts import RatioAxis
from veilfit.pages.rendering import environment
from veilfit.report import wording
from veilfit.report.analyses import unsupported
from veilfit.report.conclusion import conclude
from veilfit.report.misstatements import term
from veilfit.report.plot import curve, trade_off
from veilfit.study import fidelity, histograms, risks
from veilfit.study.effects import Effect
from veilfit.study.summary import Outcome, Summary

_LISTED = 12


@dataclass(frozen=True)
class _Cell:
    """How well one column is recovered from one release."""

    success: str
    control: str
    shade: int
    """0 for no leak shown, and up to 4."""
    hint: str
    attack: str


def _cell(attack: Attack | None) -> _Cell | None:
    if attack is None:
        return None
    outcome = attack.check.outcome
    # The shade is the share of the control's failures that turn into successes for members.
    share = attack.excess / max(1 - outcome.control, 1e-9)
    shade = 1 + sum(share >= step for step in (0.25, 0.5, 0.9)) if attack.least > 0 else 0
    return _Cell(
        wording.percent(outcome.success),
        wording.percent(outcome.control),
        shade,
        wording.finding(attack),
        f"{attack.check.measure}, with {wording.attacker(attack.check)}",
    )


def _listed(outcome: Outcome) -> list[Attack]:
    """Return the strongest attack for each threat and risk, and then the strongest of the rest."""
    ranked = sorted(outcome.assessment.attacks, key=lambda attack: -attack.least)
    leading: dict[object, Attack] = {}
    for attack in ranked:
        leading.setdefault((attack.check.threat, attack.check.known_rows, attack.check.risk), attack)
    kept = list(leading.values())
    kept += [attack for attack in ranked if attack not in kept][: max(_LISTED - len(kept), 0)]
    return sorted(kept, key=lambda attack: (SECRETS.index(attack.check.secret), -attack.least))


def _widths(outcome: Outcome) -> dict[str, dict[float, float]]:
    """Return each numeric column's narrowest width under any threat, by confidence."""
    narrowest: dict[str, dict[float, float]] = {}
    for found in outcome.assessment.widths:
        widths = narrowest.setdefault(found.column, {})
        widths[found.confidence] = min(found.width, widths.get(found.confidence, found.width))
    return narrowest


def _forest_axis(effects: Sequence[Effect]) -> RatioAxis:
    ratios = (each.over_step(ratio) for each in effects for ratio in (each.real, each.released or each.real))
    return RatioAxis.around(ratios)


def _shown_subgroups(found: risks.Risks) -> tuple[risks.Risk, ...]:
    """Return the misstated, and then those with the widest gaps, in their first order."""
    ranked = sorted(
        found.subgroups, key=lambda risk: (not risk.misstated, -abs(risk.predicted - risk.observed))
    )
    return tuple(risk for risk in found.subgroups if risk in ranked[:_LISTED])


def to_page(summary: Summary) -> str:
    ran = [outcome for outcome in summary.outcomes if not outcome.error]
    names = [
        *summary.sensitive,
        *(name for name in summary.columns if name not in summary.sensitive),
        summary.label,
    ]

    def drawn(plot: Callable[..., str | None]) -> list[Markup]:
        # Matplotlib escapes its text, and none of it comes from the table.
        return [Markup(svg) for narrow in (False, True) if (svg := plot(summary, narrow=narrow))]

    return (
        environment("veilfit.report")
        .get_template("report.html")
        .render(
            summary=summary,
            conclusion=conclude(summary),
            best=summary.recommended if summary.verb == "compare" else None,
            ran=ran,
            recovery={name: [_cell(outcome.strongest(name)) for outcome in ran] for name in names},
            curves=drawn(curve) if summary.verb == "compare" else [],
            trade_offs=drawn(trade_off) if summary.verb == "compare" else [],
            unsupported=partial(unsupported, summary=summary),
            secrets=SECRETS,
            wording=wording,
            listed=_listed,
            widths=_widths,
            forest_axis=_forest_axis,
            shown_subgroups=_shown_subgroups,
            term=term,
            rules={
                "confidence": 1 - statistics.ALPHA,
                "close": people.CLOSE,
                "tolerance": verdicts.TOLERANCE,
                "epsilon": verdicts.MOST_EPSILON,
                "distance": fidelity.TOLERANCE,
                "risk": risks.WORST_RATIO,
                "people": histograms.FEWEST_PEOPLE,
            },
        )
    )
