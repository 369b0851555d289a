"""The report's words for figures, verdicts and attacks, for the page and the terminal alike."""

from collections.abc import Iterable

from veilfit.errors import counted
from veilfit.leakage.evidence import Check, Secret
from veilfit.leakage.statistics import Ranking
from veilfit.leakage.verdicts import Attack, Verdict
from veilfit.study.summary import Outcome
from veilfit.study.usefulness import Utility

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
        "model": "the model",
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


def auc(utility: Utility | None) -> str:
    return "–" if utility is None or utility.auc is None else f"{utility.auc:.3f}"


def interval(utility: Utility | None) -> str:
    return "" if utility is None or utility.interval is None else "{:.2f} to {:.2f}".format(*utility.interval)


def some(names: Iterable[str], most: int = 4) -> str:
    """Quote the first few names, and count the rest.

    >>> some("abcde", 2)
    '"a", "b" and 3 more'
    """
    quoted = [f'"{name}"' for name in names]
    return joined(quoted if len(quoted) <= most + 1 else [*quoted[:most], f"{len(quoted) - most:,} more"])
