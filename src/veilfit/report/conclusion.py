"""The report's first screen: what to release, how useful it is, and what is still at risk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from veilfit.errors import counted
from veilfit.leakage.verdicts import Proof
from veilfit.privacy.guarantee import best_guess
from veilfit.report.misstatements import misstated_kinds, misstatements
from veilfit.report.wording import finding, joined, reason, secrets
from veilfit.study.recommendation import TOLERANCES, clearly_leads
from veilfit.study.summary import MODEL, Outcome, Summary
from veilfit.study.usefulness import CHANCE

_WHAT, _USE, _RISK = "What to release", "How useful it is", "What is still at risk"
_TIGHT = TOLERANCES.tight_epsilon
_LITTLE_KEPT = 0.5
"""With less than this share of the original rows' gain over chance, the reader is told so."""


@dataclass(frozen=True)
class Answer:
    question: str
    sentences: Sequence[str]
    """The first is the short answer."""
    scale: Sequence[tuple[str, float]] = ()
    """AUCs to draw side by side, by name."""


@dataclass(frozen=True)
class Conclusion:
    headline: str
    tone: str
    """The verdict whose colour it takes."""
    answers: tuple[Answer, ...]
    others: Sequence[str] = ()
    """About the releases that are not recommended."""
    misstated: Sequence[str] = ()
    """The effects and risks that the release gets wrong."""
    model_alone: str = ""
    """What a private model would score."""


def conclude(summary: Summary) -> Conclusion:
    if (outcome := summary.featured) is None:
        return replace(_of_none(summary), model_alone=_model_alone(summary))
    found = _of_audit(summary, outcome) if summary.verb == "audit" else _of_recommended(summary, outcome)
    found = replace(found, model_alone=_model_alone(summary))
    if not (kinds := misstated_kinds(outcome)):
        return found
    is_pass = found.tone in ("guaranteed", "no_leak_found")
    return replace(
        found,
        headline=f"{found.headline} {'But it' if is_pass else 'It also'} misstates some {kinds}.",
        tone="inconclusive" if is_pass else found.tone,
        misstated=misstatements(outcome, summary),
    )


def _model_alone(summary: Summary) -> str:
    model = summary.private_model
    if model is None or model.utility.auc is None:
        return ""
    scores = f"a private model (ε = {model.epsilon:g}) scores {100 * model.utility.auc:.0f} in 100"
    if not model.utility.beats_chance():
        return f"Made with no release, {scores}, which is not clearly better than chance."
    beside = f", against {100 * _auc(best):.0f} through this release" if (best := summary.recommended) else ""
    return f"If the recipient needs only a model, no rows have to leave: {scores}{beside}."


def _auc(outcome: Outcome) -> float:
    return (outcome.utility and outcome.utility.auc) or 0.0


def _leads(outcome: Outcome, other: Outcome) -> bool:
    return bool(outcome.utility and other.utility and clearly_leads(outcome.utility, other.utility))


def _rivals(summary: Summary, best: Outcome) -> list[str]:
    """Set the choice beside the others that passed, by the figures in the report's table."""
    passing = [o for o in summary.outcomes if _auc(o) and summary.passes(o)]
    loss, top, sentences = summary.privacy_loss, max(passing, key=_auc), []
    if _auc(top) > _auc(best):
        if loss(best) >= loss(top):
            why = "its runs are less steady"
        elif (top.epsilon or 0) > _TIGHT >= (best.epsilon or math.inf) and not _leads(top, best):
            why = "that gain is within the noise of the runs, and this one protects people better"
        else:
            why = "this one is about as useful, and protects people better"
        sentences.append(f"The highest of them, {top.title}, scores {_score(top)}, but {why}.")
    elif len(passing) > 1:
        sentences.append("This one is the most useful of them.")
    stricter = max((o for o in passing if loss(o) < loss(best)), key=_auc, default=top)
    if stricter is not top:
        doubt = (
            "" if stricter in summary.recommendation.useful else ", which is not clearly better than chance"
        )
        sentences.append(f"For stronger privacy, {stricter.title} scores {_score(stricter)}{doubt}.")
    return sentences


def _of_recommended(summary: Summary, best: Outcome) -> Conclusion:
    tried = counted(sum(not o.error for o in summary.outcomes), "release")
    why = [
        best.form.contents if best.form else f"A release made by {best.title}.",
        f"Of {tried} tried, {sum(map(summary.passes, summary.outcomes))} passed the checks on {secrets(summary.hide)}.",
        *_rivals(summary, best),
    ]
    answers = (Answer(_WHAT, why), _usefulness(summary, best), Answer(_RISK, _risks(summary, best)))
    if _caveats(summary, best):
        headline = f"The best that qualifies, {best.title}, may not hide enough."
        return Conclusion(headline, "inconclusive", answers, _others(summary))
    proved = all(best.assessment.verdicts[name].word == "guaranteed" for name in summary.hide)
    headline = f"Use the {best.method} method" + (f", with {best.strength}." if best.strength else ".")
    return Conclusion(headline, "guaranteed" if proved else "no_leak_found", answers, _others(summary))


def _of_none(summary: Summary) -> Conclusion:
    passing = [o for o in summary.outcomes if o.utility and summary.passes(o)]
    if passing:
        closest = max(passing, key=_auc)
        why = f"No release that hides {secrets(summary.hide)} predicts reliably better than chance."
        what = [why, f"The closest, {closest.title}, {_spread(closest)}."]
    else:
        what = [f"No release that was tried could be shown to hide {secrets(summary.hide)}."]
    exposed = [o for o in summary.outcomes if summary.exposes(o)]
    risk = ["Nothing, as long as nothing is released."]
    if exposed:
        risk.append(
            f"{len(exposed)} of the releases tried expose something that you want hidden. Do not fall back on them."
        )
    answers = (
        Answer(_WHAT, ["Nothing yet.", *what]),
        Answer("What would help", _remedies(summary, passing)),
        Answer(_RISK, risk),
    )
    return Conclusion(
        "No method qualifies.",
        "exposed" if exposed and not passing else "inconclusive",
        answers,
        _others(summary),
    )


def _remedies(summary: Summary, passing: Sequence[Outcome]) -> list[str]:
    raw = summary.baseline
    cases = "" if summary.cases is None else f" The rarest class has only {summary.cases:,} here."
    if raw is None or not raw.beats_chance():
        return [
            "A table that predicts the label.",
            f'Even the original rows do not clearly predict "{summary.label}". Check --label, add columns that bear '
            "on it, or gather more people.",
        ]
    sentences = [
        "More people, or less to hide.",
        f"The original rows score {100 * raw.estimate.mean:.0f} in 100, where chance is 50, so it can be learnt.",
    ]
    if any(outcome.assessment.proof for outcome in passing):
        sentences.append(
            f"The noise weighs less with more people, above all in a rare class.{cases} It also helps to --drop "
            "columns that matter little, and to declare bounds and categories in --schema."
        )
    elif not any(outcome.guarantee == "differential privacy" for outcome in summary.outcomes):
        sentences.append(
            "No method with a guarantee for whole rows ran, and only those can hide who is in the table."
        )
    partial = [
        o
        for o in summary.outcomes
        if o.utility and o.utility.beats_chance() and o.assessment.verdicts["label"].word == "guaranteed"
        if not summary.passes(o)
    ]
    if partial:
        best = max(partial, key=_auc)
        sentences.append(
            f"If only the label is secret, {best.title} scores {_score(best)}, but it shows who is in the table and "
            "their attributes. Compare with --hide label."
        )
    return sentences


def _score(outcome: Outcome) -> str:
    assert outcome.utility is not None
    return f"{100 * outcome.utility.estimate.mean:.0f} in 100"


def _spread(outcome: Outcome) -> str:
    if outcome.utility is None or outcome.utility.interval is None:
        return "could not be scored, since the people tested all have one class"
    low, high = outcome.utility.interval
    return f"scores between {100 * low:.0f} and {100 * high:.0f} in 100, where chance is 50"


def _usefulness(summary: Summary, outcome: Outcome) -> Answer:
    utility, raw = outcome.utility, summary.baseline.auc if summary.baseline else None
    if utility is None or utility.auc is None or utility.interval is None:
        why = outcome.notes if utility is None else ["The people tested all have one class."]
        return Answer(_USE, ["It could not be measured.", *why])
    model, auc = "the model" if outcome.method == MODEL else "a model trained on it", utility.auc
    target = f'"{summary.outcome}" in "{summary.label}"' if summary.positive else f'"{summary.label}"'
    low, high = (f"{100 * end:.0f}" for end in utility.interval)
    sentences = [
        f"It scores {_score(outcome)} at predicting {target}.",
        f"That is how often {model} tells apart two new people with different outcomes (the AUC). The true "
        f"figure is likely between {low} and {high}.",
    ]
    if len(utility.aucs) > 1:
        sentences[-1] += f" The worst of {len(utility.aucs)} runs scored {100 * min(utility.aucs):.0f}."
    if not utility.beats_chance():
        sentences.append("That is not clearly better than chance, so it may be of no use.")
    elif raw is not None and auc - CHANCE < _LITTLE_KEPT * (raw - CHANCE):
        sentences.append("It keeps less than half of what the original rows gain over chance.")
    if outcome.fidelity and (off := sum(figure.is_off for figure in outcome.fidelity.columns.values())):
        sentences.append(
            f"It clearly misstates {off} of {counted(len(outcome.fidelity.columns), 'column')}. "
            "See below for the analyses that it cannot support."
        )
    elif outcome.method != MODEL and not misstated_kinds(outcome):
        sentences.append("That is for prediction. See below for the analyses that it cannot support.")
    alone = summary.private_model and summary.private_model.utility.auc
    rivals = [(name, each) for name, each in (("Model alone", alone), ("Original rows", raw)) if each]
    own = "This model" if outcome.method == MODEL else "This release"
    return Answer(_USE, sentences, [(own, auc), *rivals, ("Chance", CHANCE)])


def _caveats(summary: Summary, outcome: Outcome) -> list[str]:
    return [caveat.reason for caveat in outcome.assessment.caveats if caveat.secret in summary.hide]


def _bound(proof: Proof) -> list[str]:
    """Put the guarantee as the best odds of a guess between two tables that were equally likely."""
    odds = best_guess(proof.epsilon, proof.delta)
    whose = "one row" if proof.unit == "row" else "one person"
    guess = (
        f"whether {whose} is in the table"
        if "membership" in proof.covers
        else f"which of two labels {whose} has"
    )
    short = (
        f"The risk to any {whose} is {'limited' if proof.epsilon <= _TIGHT else 'limited, but only loosely'}"
    )
    source = f"Under {'the claimed ' if proof.claimed else ''}differential privacy ({proof})"
    return [
        f"{short}{', if its claim is true' if proof.claimed else ''}.",
        f"{source}, an attacker with a 50–50 guess at {guess} can raise it to {odds}% at most.",
    ]


def _risks(summary: Summary, outcome: Outcome) -> list[str]:
    """Say what is left open by the secrets that pass."""
    verdicts, proof = outcome.assessment.verdicts, outcome.assessment.proof
    sentences = []
    if shown := [name for name in verdicts if name not in summary.hide and verdicts[name].word == "exposed"]:
        sentences.append(f"It exposes {secrets(shown)}, which you did not ask to hide.")
    if unsure := [
        name for name in verdicts if name not in summary.hide and verdicts[name].word == "inconclusive"
    ]:
        sentences.append(f"It may expose {secrets(unsure)}, which you did not ask to hide.")
    sentences += _caveats(summary, outcome)
    if tested := [name for name in summary.hide if verdicts[name].word == "no_leak_found"]:
        sentences.append(f"Nothing is proved about {secrets(tested, 'or')}.")
        sentences.append("These attacks found no leak, but a cleverer one may.")
    if proof and any(verdicts[name].word == "guaranteed" for name in summary.hide):
        short, bound = _bound(proof)
        sentences += [bound] if sentences else [short, bound]
        if proof.unit == "row":
            sentences.append("Someone with several rows is protected less, unless you use --person.")
    if summary.passes(outcome):
        sentences.append(
            "Patterns that hold for many people are not hidden, and each further release adds to the risk."
        )
    return sentences


def _sensitive(summary: Summary, outcomes: Sequence[Outcome]) -> list[str]:
    sentences = []
    for name in summary.sensitive:
        leaks = [(o, a) for o in outcomes if (a := o.strongest(name)) and a.least > 0]
        if leaks := [(o, a) for o, a in leaks if "attributes" in summary.exposes(o)]:
            outcome, attack = max(leaks, key=lambda pair: pair[1].least)
            where = f" most from {outcome.title}" if summary.verb == "compare" else ""
            sentences.append(f'The sensitive column "{name}" leaks{where}. {finding(attack)}')
    return sentences


def _example(summary: Summary, exposed: Sequence[Outcome]) -> list[str]:
    """Give one concrete leak, the worst among the releases that seem to hide the columns."""
    leaks = [
        (attack.least, outcome.title, finding(attack))
        for outcome in exposed
        if outcome.assessment.verdicts["attributes"].attack and "attributes" in summary.hide
        for attack in outcome.assessment.attacks
        if attack.check.secret == "attributes" and attack.check.column is not None and attack.least > 0
    ]
    return [
        f"From {title}, for example: {text[0].lower()}{text[1:]}" for _, title, text in sorted(leaks)[-1:]
    ]


def _others(summary: Summary) -> list[str]:
    tried, sentences = [o for o in summary.outcomes if not o.error], []
    if exposed := [o for o in tried if summary.exposes(o)]:
        spared = {o.method for o in tried if o not in exposed}
        names = list(dict.fromkeys(o.title if o.method in spared else o.method for o in exposed))
        examples = _sensitive(summary, exposed) or _example(summary, exposed)
        warning = (
            f"Avoid {joined(names)}: {'each' if names[1:] else 'it'} exposes something that you want hidden."
        )
        sentences += [" ".join([warning, *examples[:1]]), *examples[1:]]
    if unsure := [o.title for o in tried if o not in exposed and not (summary.passes(o) and o.utility)]:
        sentences.append(f"The checks were inconclusive for {joined(unsure)}. That is not a pass.")
    return sentences


def _of_audit(summary: Summary, outcome: Outcome) -> Conclusion:
    verdicts, exposed = outcome.assessment.verdicts, summary.exposes(outcome)
    unsure = [name for name in summary.hide if verdicts[name].word == "inconclusive"]
    thing, proof = "model" if outcome.method == MODEL else "release", outcome.assessment.proof
    if exposed:
        headline, tone = f"This {thing} exposes {secrets(exposed)}.", "exposed"
        what = [
            f"Not this {thing}, unless the recipient may see {secrets(exposed)}.",
            "Treat it as personal data.",
        ]
        what.append(
            "`veilfit train --epsilon 1` makes a model with a guarantee."
            if outcome.method == MODEL
            else "`veilfit compare` looks for a release that hides more."
        )
    elif unsure:
        headline, tone = "This audit is inconclusive. That is not a pass.", "inconclusive"
        what = [f"Not this {thing}, until an audit can rule a leak out."]
    elif all(verdict.word == "guaranteed" for verdict in verdicts.values()):
        headline, tone = f"This {thing} carries a guarantee.", "guaranteed"
        what = [f"This {thing}, if its guarantee is strong enough for you."]
        if proof is not None and proof.claimed:
            headline = f"Nothing contradicts the guarantee that this {thing} claims."
            what = [f"This {thing}, if you trust its claim and that is strong enough for you."]
    else:
        headline, tone = f"No leak was found in this {thing}.", "no_leak_found"
        what = [f"This {thing}, if evidence without proof is enough for you."]
    risks = (
        [f"{secrets(exposed).capitalize()}.", *(reason(verdicts[name]) for name in exposed)]
        if exposed
        else []
    )
    if unsure:
        risks += [f"A leak of {secrets(unsure, 'or')} is not ruled out.", verdicts[unsure[0]].reason]
    risks = list(dict.fromkeys([*risks, *_sensitive(summary, [outcome]), *_risks(summary, outcome)]))
    what += [note for note in outcome.assessment.notes if not any(note in sentence for sentence in risks)]
    return Conclusion(
        headline, tone, (Answer(_WHAT, what), _usefulness(summary, outcome), Answer(_RISK, risks))
    )
