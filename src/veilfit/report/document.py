"""The report as JSON values."""

from typing import Any

from veilfit.leakage.verdicts import Attack
from veilfit.study.summary import Outcome, Summary, Utility

FORMAT = 1


def to_document(summary: Summary) -> dict[str, Any]:
    best = summary.recommended
    return {
        "format": FORMAT,
        "baseline": _utility(summary.baseline),
        "majority_accuracy": summary.majority_accuracy,
        "recommended": best.method if best else None,
        "command": best.command if best else None,
        "notes": list(summary.notes),
        "methods": [_outcome(outcome) for outcome in summary.outcomes],
    }


def _utility(utility: Utility | None) -> dict[str, float | None]:
    return {"accuracy": utility.accuracy if utility else None, "auc": utility.auc if utility else None}


def _outcome(outcome: Outcome) -> dict[str, Any]:
    found = outcome.assessment
    # Each threat appears at its strongest. Fewer known rows stand inside that entry.
    most = max((attack.check.known_rows or 0 for attack in found.attacks), default=0)
    return {
        "method": outcome.method,
        "options": dict(outcome.options),
        **_utility(outcome.utility),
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
