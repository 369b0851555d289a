"""The report's summary for a terminal."""

import re
import textwrap

from veilfit.leakage.evidence import SECRETS
from veilfit.report import wording
from veilfit.report.analyses import unsupported
from veilfit.report.conclusion import conclude
from veilfit.study.summary import Summary
from veilfit.study.usefulness import Utility

_WIDTH = 100
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def _clean(text: str) -> str:
    """Keep a column's name from steering the terminal, or from starting a line of its own."""
    return _UNPRINTABLE.sub("?", text)


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        _clean(text), _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _figures(utility: Utility | None) -> list[str]:
    if utility is None:
        return ["-", "", "-"]
    return [
        "-" if utility.auc is None else wording.auc(utility),
        wording.interval(utility),
        f"{utility.accuracy:.1%}",
    ]


def _table(summary: Summary) -> str:
    rows = [
        ["", "AUC", "95% interval", "accuracy", *SECRETS],
        ["  original rows", *_figures(summary.baseline)],
    ]
    for outcome in summary.outcomes:
        verdicts = [wording.verdict_name(outcome, v) for v in outcome.assessment.verdicts.values()]
        mark = "*" if outcome is summary.recommended and summary.verb == "compare" else " "
        name = outcome.title if summary.verb == "compare" else outcome.method
        rows.append(
            [f"{mark} {name}", *_figures(outcome.utility), *(["did not run"] if outcome.error else verdicts)]
        )
    if model := summary.private_model:
        rows.append(
            [
                f"  model alone (ε = {model.epsilon:g})",
                *_figures(model.utility),
                *["guaranteed"] * len(SECRETS),
            ]
        )
    rows.append(["  commonest class", "0.500", "", f"{summary.majority_accuracy:.1%}"])
    widths = [max(len(row[place]) for row in rows if place < len(row)) for place in range(len(rows[0]))]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[place]) if place in (1, 2, 3) else cell.ljust(widths[place])
            for place, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )


def _spelled(command: str, call: str | None) -> str:
    return f"\n  {_clean(call)}\nor, from files:\n  {_clean(command)}" if call else f"\n  {_clean(command)}"


def to_text(summary: Summary) -> str:
    conclusion, best = conclude(summary), summary.recommended
    answers = [f"{answer.question}: {' '.join(answer.sentences)}" for answer in conclusion.answers]
    parts = [
        _clean(conclusion.headline),
        *map(_paragraph, [*conclusion.misstated, *answers]),
        _table(summary),
    ]
    if summary.featured and (analyses := unsupported(summary.featured, summary)):
        parts.append(
            "\n".join(["What it cannot support:", *(_paragraph(f"- {each}", "  ") for each in analyses)])
        )
    remarks = [f"{o.title}: {o.error}" for o in summary.outcomes if o.error]
    remarks += [note for note in summary.notes if not any(note in answer for answer in answers)]
    remarks += conclusion.others
    if best is not None and summary.verb == "compare":
        remarks += [f"{best.title}: {note}" for note in best.notes]
    if remarks:
        parts.append("\n".join(map(_paragraph, remarks)))
    if best is not None and best.command:
        parts.append(f"To make the release:{_spelled(best.command, best.call)}")
    if conclusion.model_alone and (model := summary.private_model) and model.command:
        how = _spelled(model.command, model.call) if model.utility.beats_chance() else ""
        parts.append(_paragraph(conclusion.model_alone) + how)
    parts.append(_paragraph(wording.PRIVATE + (f" {wording.CHOOSING}" if summary.verb == "compare" else "")))
    return "\n\n".join(parts)
