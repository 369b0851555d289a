"""The report as JSON values."""

from dataclasses import asdict
from typing import Any

from veilfit.leakage.verdicts import Attack
from veilfit.report.analyses import unsupported
from veilfit.report.conclusion import conclude
from veilfit.study.effects import Effect
from veilfit.study.fidelity import Fidelity
from veilfit.study.risks import Risks
from veilfit.study.summary import Outcome, Summary
from veilfit.study.usefulness import Utility

FORMAT = 1


def to_document(summary: Summary) -> dict[str, Any]:
    best, conclusion, model = summary.recommended, conclude(summary), summary.private_model
    return {
        "format": FORMAT,
        "baseline": _utility(summary.baseline),
        "majority_accuracy": summary.majority_accuracy,
        "recommended": best.method if best else None,
        "command": best.command if best else None,
        "conclusion": [
            conclusion.headline,
            *conclusion.misstated,
            *(text for answer in conclusion.answers for text in answer.sentences),
            *filter(None, [conclusion.model_alone]),
        ],
        "private_model": model
        and {"epsilon": model.epsilon, **_utility(model.utility), "command": model.command},
        "positive": summary.outcome,
        "unit": "row" if summary.person is None else "person",
        "notes": list(summary.notes),
        "methods": [_outcome(outcome, summary) for outcome in summary.outcomes],
    }


def _utility(utility: Utility | None) -> dict[str, Any]:
    return {
        "accuracy": utility.accuracy if utility else None,
        "auc": utility.auc if utility else None,
        "auc_interval": list(utility.interval) if utility and utility.interval else None,
        "auc_runs": utility.aucs if utility else [],
    }


def _fidelity(fidelity: Fidelity) -> dict[str, Any]:
    return {
        "pair_distance": asdict(fidelity.pair),
        "columns": {name: asdict(figure) for name, figure in fidelity.columns.items()},
        "classes": [asdict(bar) for bar in fidelity.classes],
        "broken_rules": {rule: asdict(figure) for rule, figure in fidelity.broken_rules.items()},
        "out_of_range": {name: asdict(figure) for name, figure in fidelity.out_of_range.items()},
        "effects": [_effect(effect) for effect in fidelity.effects],
    }


def _effect(effect: Effect) -> dict[str, Any]:
    names = ("column", "level", "reference", "real", "released", "misstated")
    return {name: getattr(effect, name) for name in names} | {"expected": list(effect.expected)}


def _risks(risks: Risks) -> dict[str, Any]:
    return {
        "overall": asdict(risks.overall),
        "tenths": [asdict(risk) for risk in risks.tenths],
        "subgroups": [asdict(risk) for risk in risks.subgroups],
    }


def _outcome(outcome: Outcome, summary: Summary) -> dict[str, Any]:
    found = outcome.assessment
    # Each threat appears at its strongest. Fewer known rows stand inside that entry.
    most = max((attack.check.known_rows or 0 for attack in found.attacks), default=0)
    return {
        "method": outcome.method,
        "options": dict(outcome.options),
        **_utility(outcome.utility),
        "recommended": outcome is summary.recommended,
        "fidelity": _fidelity(outcome.fidelity) if outcome.fidelity else None,
        "risks": _risks(outcome.risks) if outcome.risks else None,
        "cannot_support": unsupported(outcome, summary),
        "guarantee": outcome.guarantee,
        "verdicts": {secret: verdict.word for secret, verdict in found.verdicts.items()},
        "attacks": [_attack(a, found.attacks) for a in found.attacks if a.check.known_rows in (None, most)],
        "widths": [
            {"threat": w.threat, "column": w.column, "confidence": w.confidence, "width": w.width}
            for w in found.widths
            if w.known_rows in (None, most)
        ],
        "notes": list(dict.fromkeys([*found.notes, *outcome.notes])),
        "error": outcome.error,
    }


def _rates(attack: Attack) -> dict[str, Any]:
    outcome = attack.check.outcome
    return {
        "success": outcome.success,
        "control": outcome.control,
        "excess": attack.excess,
        "interval": list(attack.interval),
    }


def _attack(attack: Attack, attacks: tuple[Attack, ...]) -> dict[str, Any]:
    check = attack.check
    entry = {
        "threat": check.threat,
        "risk": check.risk,
        "column": check.column,
        **_rates(attack),
        "measure": check.measure,
    }
    if check.known_rows is not None:
        entry["by_known_rows"] = {
            str(other.check.known_rows): _rates(other)
            for other in attacks
            if other.check.known_rows
            and (other.check.measure, other.check.column) == (check.measure, check.column)
        }
    return entry
