"""The report's findings in plain sentences, for the page and the terminal alike."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from veilfit.errors import counted
from veilfit.leakage.evidence import Check, Secret
from veilfit.leakage.statistics import Ranking
from veilfit.leakage.verdicts import Attack, Verdict
from veilfit.study.summary import Outcome, Summary

PRIVATE = "This report is computed from private data and is for the owner alone. Do not hand it over with a release."
CHOOSING = (
    "Choosing a method by this report is itself a look at the private data, which no ε counts. For a strict "
    "guarantee, settle the method and ε beforehand, or on other data."
)
VERDICTS = {
    "exposed": "exposed",
    "no_leak_found": "no leak found",
    "guaranteed": "guaranteed",
    "inconclusive": "inconclusive",
}
_SECRETS = {"attributes": "the attributes", "label": "the label", "membership": "who is in the table"}


@dataclass(frozen=True)
class Conclusion:
    headline: str
    sentences: tuple[str, ...]
    tone: str
    """The verdict whose colour it takes."""


def joined(items: Iterable[str], last: str = "and") -> str:
    """Join words as a sentence would.

    >>> joined("abc"), joined("ab", "or")
    ('a, b and c', 'a or b')
    """
    *first, final = items
    return f"{', '.join(first)} {last} {final}" if first else final


def secrets(names: Iterable[Secret], last: str = "and") -> str:
    return joined((_SECRETS[name] for name in names), last)


def percent(rate: float) -> str:
    """Round to a whole percentage, but never to all or none unless it is so.

    >>> percent(0.9996), percent(1), percent(0.004)
    ('99.9%', '100%', '0.4%')
    """
    if 0.995 <= rate < 1 or 0 < rate < 0.01:
        return f"{min(max(rate, 0.001), 0.999):.1%}"
    return f"{rate:.0%}"


def verdict_name(outcome: Outcome, verdict: Verdict) -> str:
    proof = outcome.assessment.proof
    claimed = verdict.word == "guaranteed" and proof is not None and proof.claimed
    return "guaranteed, as claimed" if claimed else VERDICTS[verdict.word]


def attacker(check: Check) -> str:
    return {
        "release_only": "the release alone",
        "population": "other people's rows",
        "known_rows": counted(check.known_rows or 0, "known row"),
        "key": "the key",
    }[check.threat]


def finding(attack: Attack) -> str:
    check, outcome = attack.check, attack.check.outcome
    success, control = percent(outcome.success), percent(outcome.control)
    rates = f"for {success} of members, against {control} of people not in the release"
    if isinstance(outcome, Ranking) and check.risk == "reconstruction":
        what = f"reads rows that fit their owners better than outsiders {success} of the time, against 50% by chance"
    elif isinstance(outcome, Ranking):
        what = f"ranks a member above an outsider {success} of the time, against 50% by chance"
    elif check.risk == "membership":
        what = f"picks out {success} of members, and wrongly only {control} of others"
    elif check.column is None:
        what = f"finds the whole row {rates}"
    elif check.risk == "label":
        # Some of these attacks guess for everyone and some only where they are sure, so their rates differ in kind.
        what = f'recovers "{check.column}" ({check.measure}) {rates}'
    else:
        what = f'recovers "{check.column}" {rates}'
    return f"With {attacker(check)}, an attacker {what}."


def reason(verdict: Verdict) -> str:
    return " ".join(filter(None, [finding(verdict.attack) if verdict.attack else "", verdict.reason]))


def conclude(summary: Summary) -> Conclusion:
    return _of_audit(summary, summary.outcomes[0]) if summary.verb == "audit" else _of_comparison(summary)


def _accuracy(summary: Summary, outcome: Outcome) -> list[str]:
    if outcome.utility is None:
        return []
    raw = f"{summary.baseline.accuracy:.1%} with the original rows and " if summary.baseline else ""
    accuracy, majority = outcome.utility.accuracy, summary.majority_accuracy
    sentences = [
        f'A model trained on it predicts "{summary.label}" for {accuracy:.1%} of new people, against {raw}'
        f"{majority:.1%} by always guessing the commonest class."
    ]
    if not summary.beats_guessing(outcome.utility):
        auc = (
            ""
            if outcome.utility.auc is None
            else f" Its AUC is {outcome.utility.auc:.2f}, where 0.5 is chance."
        )
        sentences.append(
            f"That is not clearly better than guessing, so the release may be of little use.{auc}"
        )
    return sentences


def _caveats(summary: Summary, outcome: Outcome) -> list[str]:
    return [caveat.reason for caveat in outcome.assessment.caveats if caveat.secret in summary.hide]


def _protection(summary: Summary, outcome: Outcome) -> list[str]:
    verdicts, proof, sentences = outcome.assessment.verdicts, outcome.assessment.proof, []
    if proof and (proved := [name for name in summary.hide if verdicts[name].word == "guaranteed"]):
        how = "It claims that differential" if proof.claimed else "Differential"
        what = "presence" if "membership" in proof.covers else joined(proved)
        factor = f"{math.exp(proof.epsilon):.{4 if proof.epsilon < 0.1 else 2}g}"
        sentences.append(
            f"{how} privacy ({proof}) bounds every attack: one person's {what} changes the chance of any outcome "
            f"by a factor of about {factor} at most."
        )
    if tested := [name for name in summary.hide if verdicts[name].word == "no_leak_found"]:
        sentences.append(
            f"The attacks found no leak of {secrets(tested, 'or')}, which is evidence but not proof."
        )
    sentences += _caveats(summary, outcome)
    others = [name for name in verdicts if name not in summary.hide]
    if shown := [name for name in others if verdicts[name].word == "exposed"]:
        sentences.append(f"It exposes {secrets(shown)}, which you did not ask to hide.")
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


def _stricter(summary: Summary, best: Outcome) -> list[str]:
    """Point to a tighter bound, since the most accurate release tends to have the loosest."""
    proof = best.assessment.proof
    tighter = [
        (outcome.utility.accuracy, outcome.title)
        for outcome in summary.outcomes
        if outcome.utility
        and summary.beats_guessing(outcome.utility)
        and summary.passes(outcome)
        and (other := outcome.assessment.proof)
        if proof is None or other.epsilon < proof.epsilon
    ]
    if not tighter:
        return []
    accuracy, title = max(tighter)
    return [f"For {'a tighter' if proof else 'a'} guarantee, {title} reaches {accuracy:.1%}."]


def _example(summary: Summary, exposed: Sequence[Outcome]) -> list[str]:
    """Give one concrete leak, the worst among the releases that seem to hide the columns."""
    leaks = [
        (attack.least, outcome.title, finding(attack))
        for outcome in exposed
        if outcome.assessment.verdicts["attributes"].attack and "attributes" in summary.hide
        for attack in outcome.assessment.attacks
        if attack.check.secret == "attributes" and attack.check.column is not None and attack.least > 0
    ]
    return [f"From {title}, for example: w{text[1:]}" for _, title, text in sorted(leaks)[-1:]]


def _of_comparison(summary: Summary) -> Conclusion:
    best, tried = summary.recommended, [o for o in summary.outcomes if not o.error]
    exposed = [o for o in tried if summary.exposes(o)]
    unsure = [o for o in tried if not summary.exposes(o) and not (summary.passes(o) and o.utility)]
    if best is None:
        sentences = [f"No release that was tried could be shown to hide {secrets(summary.hide)}."]
    else:
        sentences = [
            f"Of {counted(len(tried), 'release')} tried, it is the most accurate that passes the checks on "
            f"{secrets(summary.hide)}.",
            *_protection(summary, best),
            " ".join([*_accuracy(summary, best), *_stricter(summary, best)]),
        ]
    if exposed:
        whole = [m for m in _methods(exposed) if all(o in exposed for o in tried if o.method == m)]
        names = [*whole, *(o.title for o in exposed if o.method not in whole)]
        subject = "each" if len(names) > 1 else "it"
        examples = _sensitive(summary, exposed) or _example(summary, exposed)
        warning = f"Avoid {joined(names)}: {subject} exposes something that you want hidden."
        sentences += [" ".join([warning, *examples[:1]]), *examples[1:]]
    if unsure:
        sentences.append(
            f"The checks were inconclusive for {joined(o.title for o in unsure)}. That is not a pass."
        )
    if failed := [o.title for o in summary.outcomes if o.error]:
        sentences.append(f"It was not possible to run {joined(failed)}.")
    if best is None:
        return Conclusion("No method qualifies.", tuple(sentences), "exposed" if exposed else "inconclusive")
    if _caveats(summary, best):
        headline = f"The best that qualifies, {best.title}, may not hide enough."
        return Conclusion(headline, tuple(sentences), "inconclusive")
    if best.utility and not summary.beats_guessing(best.utility):
        headline = f"The best that qualifies, {best.title}, may be no better than guessing."
        return Conclusion(headline, tuple(sentences), "inconclusive")
    proved = all(best.assessment.verdicts[name].word == "guaranteed" for name in summary.hide)
    headline = f"Use the {best.method} method" + (f", with {best.strength}." if best.strength else ".")
    return Conclusion(headline, tuple(sentences), "guaranteed" if proved else "no_leak_found")


def _methods(outcomes: Iterable[Outcome]) -> list[str]:
    return list(dict.fromkeys(outcome.method for outcome in outcomes))


def _of_audit(summary: Summary, outcome: Outcome) -> Conclusion:
    verdicts, exposed = outcome.assessment.verdicts, summary.exposes(outcome)
    unsure = [name for name in summary.hide if verdicts[name].word == "inconclusive"]
    sentences = [reason(verdicts[name]) for name in exposed]
    if exposed:
        headline, tone = f"This release exposes {secrets(exposed)}.", "exposed"
    elif unsure:
        headline, tone = "This audit is inconclusive. That is not a pass.", "inconclusive"
    elif all(verdict.word == "guaranteed" for verdict in verdicts.values()):
        claimed = outcome.assessment.proof is not None and outcome.assessment.proof.claimed
        headline = "Nothing contradicts the guarantee that this release claims."
        headline, tone = headline if claimed else "This release carries a guarantee.", "guaranteed"
    else:
        headline, tone = "No leak was found in this release.", "no_leak_found"
    if unsure:
        sentences.append(f"A leak of {secrets(unsure, 'or')} is not ruled out. {verdicts[unsure[0]].reason}")
    sentences += [*_sensitive(summary, [outcome]), *_protection(summary, outcome)]
    sentences += [note for note in outcome.assessment.notes if not any(note in s for s in sentences)]
    return Conclusion(headline, tuple(dict.fromkeys([*sentences, *_accuracy(summary, outcome)])), tone)
