"""From checks and proofs to a verdict on each secret."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from veilfit.leakage.evidence import SECRETS, Check, Disclosure, Secret
from veilfit.leakage.statistics import ALPHA, Interval, Rates
from veilfit.privacy.guarantee import Guarantee, Unit

Word = Literal["exposed", "no_leak_found", "guaranteed", "inconclusive"]

TOLERANCE = 0.15
"""For no leak to be found, every check must rule out an excess above this."""
MOST_EPSILON, MOST_DELTA = 3.0, 1e-4
"""Past these, differential privacy allows nearly any attack to succeed, so it earns nothing."""
PLAIN_LEAK = 0.10
"""An excess surely above this is exposure, even where a proof allows it."""

_BEYOND_BIAS, _REVERSED = 0.5, -0.05


_COVERS: Mapping[str, tuple[Secret, ...]] = {
    "differential privacy": SECRETS,
    "label differential privacy": ("label",),
}


@dataclass(frozen=True)
class Attack:
    """A check with the interval of its excess, corrected for all the checks of its release."""

    check: Check
    interval: Interval

    @property
    def excess(self) -> float:
        return self.check.outcome.success - self.check.outcome.control

    @property
    def least(self) -> float:
        """The interval's lower end, with an AUC's doubled so that 1 is total success for every measure."""
        return self.interval[0] / self.check.outcome.span

    @property
    def most(self) -> float:
        return self.interval[1] / self.check.outcome.span


def corrected(checks: Sequence[Check]) -> tuple[Attack, ...]:
    """Share the chance of error equally among the checks (Bonferroni), which holds however they depend."""
    return tuple(Attack(check, check.outcome.interval(ALPHA / len(checks))) for check in checks)


@dataclass(frozen=True)
class Proof:
    """A bound from differential privacy. k-anonymity gives none: it bounds no attack on any secret."""

    covers: tuple[Secret, ...]
    epsilon: float
    delta: float
    claimed: bool
    """Whether it rests on a file's word, rather than on a mechanism that ran here."""
    unit: Unit = "row"

    @classmethod
    def from_guarantee(cls, guarantee: Guarantee, *, claimed: bool) -> "Proof | None":
        if guarantee.kind not in _COVERS or guarantee.epsilon is None or not guarantee.epsilon > 0:
            return None
        return cls(_COVERS[guarantee.kind], guarantee.epsilon, guarantee.delta, claimed, guarantee.unit)

    @property
    def is_strong(self) -> bool:
        return self.epsilon <= MOST_EPSILON and self.delta <= MOST_DELTA

    @property
    def advantage(self) -> float:
        """The largest excess that it allows."""
        return math.tanh(self.epsilon / 2) + self.delta

    def __str__(self) -> str:
        return f"ε = {self.epsilon:g}" + (f", δ = {self.delta:g}" if self.delta else "")


@dataclass(frozen=True)
class Verdict:
    word: Word
    reason: str
    attack: Attack | None = None
    """The attack that shows the exposure."""

    @property
    def passes(self) -> bool:
        return self.word in ("guaranteed", "no_leak_found")


def judge(
    attacks: Sequence[Attack],
    disclosures: Sequence[Disclosure],
    limitations: Sequence[str],
    proof: Proof | None,
    *,
    alike: bool = True,
    subject: str = "release",
) -> tuple[dict[Secret, Verdict], tuple[str, ...]]:
    """Return the verdicts, and what else the owner should know. `alike` says that the control is a fair one."""
    file = "release.json" if subject == "release" else f"the {subject}'s file"
    alpha, notes, limitations = ALPHA / max(len(attacks), 1), [], list(limitations)
    if any(a.check.secret == "membership" and a.check.among is None and a.most < _REVERSED for a in attacks):
        notes.append(f"The {subject} is closer to the control than to the original. Are the two swapped?")
        limitations.append(notes[-1])
    if not alike:
        # An unfair control can make up a modest excess, but not an overwhelming one, nor copied rows.
        attacks = [a for a in attacks if a.least > _BEYOND_BIAS or _finds_whole_rows(a.check)]
    if proof is not None and not proof.is_strong:
        notes.append(
            f"Its guarantee ({proof}) is too weak to count: that takes ε of at most {MOST_EPSILON:g} and δ of at "
            f"most {MOST_DELTA:g}. The verdicts rest on the attacks alone."
        )
        proof = None
    elif proof is not None and _is_refuted(proof, attacks, disclosures, alpha):
        notes.append(
            f"The {subject} gives away more than its stated guarantee ({proof}) allows, so that is void."
        )
        limitations.insert(0, notes[-1])
        proof = None
    elif proof is not None and proof.claimed and _is_doubted(proof, attacks):
        notes.append(
            f"The guarantee ({proof}) is only a claim in {file}, and an attack succeeds, so the verdicts "
            "rest on the attacks alone."
        )
        limitations.insert(0, notes[-1])
        proof = None
    elif proof is not None and proof.claimed:
        notes.append(
            f"The guarantee ({proof}) is a claim in {file}. An audit can refute such a claim but not prove "
            "it: rely on it only if you know that veilfit wrote it and that no one changed it."
        )
    verdicts = {
        secret: _verdict(
            [attack for attack in attacks if attack.check.secret == secret],
            [found.reason for found in disclosures if found.secret == secret],
            limitations,
            proof if proof is not None and secret in proof.covers else None,
        )
        for secret in SECRETS
    }
    return verdicts, tuple(notes)


def _succeeds(attack: Attack, proof: Proof | None) -> bool:
    """A mechanism that ran here is not overturned by a small excess that it allows. A file's word is."""
    trusted = proof is not None and (not proof.claimed or attack.check.by_design)
    return attack.least > (PLAIN_LEAK if trusted else 0)


def _finds_whole_rows(check: Check) -> bool:
    return check.risk == "reconstruction" and check.column is None and isinstance(check.outcome, Rates)


def _is_refuted(proof: Proof, attacks: Sequence[Attack], shown: Sequence[Disclosure], alpha: float) -> bool:
    covered = (attack.check.outcome for attack in attacks if attack.check.secret in proof.covers)
    return any(found.secret in proof.covers for found in shown) or any(
        outcome.contradicts(proof.epsilon, proof.delta, alpha) for outcome in covered
    )


def _is_doubted(proof: Proof, attacks: Sequence[Attack]) -> bool:
    return any(a.least > 0 and not a.check.by_design for a in attacks if a.check.secret in proof.covers)


def _verdict(
    attacks: list[Attack], shown: list[str], limitations: Sequence[str], proof: Proof | None
) -> Verdict:
    if shown:
        return Verdict("exposed", shown[0])
    if successful := [attack for attack in attacks if _succeeds(attack, proof)]:
        best = max(successful, key=lambda attack: attack.least)
        allowed = "" if proof is None else f"Its guarantee ({proof}) is loose enough to allow this."
        # A named column says more to a reader than the whole row's AUC does.
        named = [a for a in successful if a.check.column is not None and a.least > best.least / 2]
        return Verdict("exposed", allowed, max(named, key=lambda attack: attack.least, default=best))
    if proof is not None and not proof.claimed:
        return Verdict("guaranteed", f"Differential privacy ({proof}) bounds what any attack can learn.")
    if limitations or not attacks:
        return Verdict("inconclusive", limitations[0] if limitations else "No attack on it could be run.")
    most = max(0.01, *(attack.most for attack in attacks if attack.check.among is None))
    points = f"{math.ceil(100 * most)} points"
    if most > max(TOLERANCE, proof.advantage if proof else 0):
        return Verdict("inconclusive", f"There are too few rows to rule out a leak of up to {points}.")
    if proof is not None:
        return Verdict(
            "guaranteed", f"It claims differential privacy ({proof}), and the attacks stay within that."
        )
    return Verdict(
        "no_leak_found", f"These attacks gain at most {points} on members. That is evidence, not proof."
    )
