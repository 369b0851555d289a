"""The effects and risks that a release gets wrong, in plain words."""

from veilfit.errors import counted
from veilfit.models.odds import comparison
from veilfit.pages.charts import ratio_text
from veilfit.report.wording import some
from veilfit.study.effects import Effect
from veilfit.study.risks import Risk
from veilfit.study.summary import MODEL, Outcome, Summary

_NAMED_COLUMNS, _EXAMPLES = 8, 2


def misstated_kinds(outcome: Outcome) -> str:
    """Return "effects", "risks", both or neither, as words."""
    kinds = {
        "effects": any(effect.misstated for effect in outcome.effects),
        "risks": outcome.risks and outcome.risks.misstated,
    }
    return " and ".join(kind for kind, found in kinds.items() if found)


def misstatements(outcome: Outcome, summary: Summary) -> list[str]:
    """Return a paragraph on the effects and one on the risks, each only if some are misstated."""
    paragraphs, target = [], f'"{summary.label}" being "{summary.outcome}"'
    if wrong := sorted((each for each in outcome.effects if each.misstated), key=lambda each: -each.error):
        columns = some(dict.fromkeys(effect.column for effect in wrong), _NAMED_COLUMNS)
        examples = " ".join(map(_effect, wrong[:_EXAMPLES]))
        paragraphs.append(
            f"It misstates how the odds of {target} depend on {columns}: {len(wrong)} of the "
            f"{counted(len(outcome.effects), 'odds ratio')} checked. {examples} Do not quote its odds ratios."
        )
    if outcome.risks and (risks := outcome.risks.misstated):
        model = "The model" if outcome.method == MODEL else "A model trained on it"
        examples = " ".join(map(_risk, risks[:_EXAMPLES]))
        paragraphs.append(f"{model} misstates the risk of {target}. {examples} Do not quote its risks.")
    checked = (o for o in summary.recommendation.useful if o.risks and (o.effects or not outcome.effects))
    if paragraphs and (truer := [o for o in checked if not misstated_kinds(o)]):
        paragraphs[-1] += (
            f" Nothing was misstated in the trial of {min(truer, key=summary.privacy_loss).title}."
        )
    return paragraphs


def term(effect: Effect) -> str:
    return comparison(effect.level, effect.reference, effect.step, is_flag=effect.is_flag)


def _effect(effect: Effect) -> str:
    real = ratio_text(effect.over_step(effect.real))
    subject = f'"{effect.column}"' + (
        "" if effect.level is None and effect.step == 1 else f" ({term(effect)})"
    )
    if effect.released is None:
        return f"{subject} has an odds ratio of {real} in the real rows, and never varies in the release."
    released = ratio_text(effect.over_step(effect.released))
    return f"{subject} has an odds ratio of {released} in the release, and {real} in the real rows."


def _risk(risk: Risk) -> str:
    if risk.column is not None:
        who = f'Where "{risk.column}" is {risk.group}'
    else:
        who = (
            "Overall" if risk.group == "everyone" else f"In {risk.group} of the people, from low risk to high"
        )
    digits = 0 if min(risk.predicted, risk.observed) >= 0.1 else 1
    return f"{who}, it predicts {risk.predicted:.{digits}%}, and the real rate is {risk.observed:.{digits}%}."
