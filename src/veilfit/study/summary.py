"""All that a report says, computed once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from veilfit.leakage.assessment import Assessment
from veilfit.leakage.evidence import Secret
from veilfit.leakage.verdicts import Attack
from veilfit.releases.forms import Form
from veilfit.study.effects import Effect
from veilfit.study.fidelity import Fidelity
from veilfit.study.recommendation import Recommendation, recommend
from veilfit.study.risks import Risks
from veilfit.study.usefulness import Utility

EXTERNAL = "external"
"""The method of a table that another tool made."""
MODEL = "model"
"""The method of an audited model."""

_SYMBOLS = {"epsilon": "ε", "delta": "δ", "sigma": "σ"}


@dataclass(frozen=True, eq=False)
class Outcome:
    """One release: what it is worth, and what it gives away."""

    method: str
    options: Mapping[str, Any]
    guarantee: str
    statement: str
    utility: Utility | None
    assessment: Assessment
    notes: tuple[str, ...] = ()
    error: str | None = None
    """Why it could not be made."""
    chosen: Mapping[str, Any] | None = None
    """The options that set it apart from the method's other trials."""
    command: str | None = None
    call: str | None = None
    """The same in Python, where some input is not a file."""
    fidelity: Fidelity | None = None
    """None unless its rows hold values in the original columns."""
    form: Form | None = None
    risks: Risks | None = None
    """None unless a model that gives probabilities was trained on it, and it might be released."""

    @property
    def epsilon(self) -> float | None:
        return self.assessment.proof.epsilon if self.assessment.proof else None

    @property
    def effects(self) -> tuple[Effect, ...]:
        return self.fidelity.effects if self.fidelity else ()

    @property
    def strength(self) -> str:
        def phrase(name: str, value: Any) -> str:
            symbol = _SYMBOLS.get(name, name.removeprefix("group_"))
            return f"{symbol}{' = ' if len(symbol) == 1 else ' '}".replace("_", " ") + _plain(value)

        options = self.options if self.chosen is None else self.chosen
        return ", ".join(phrase(name, value) for name, value in options.items())

    @property
    def title(self) -> str:
        return f"{self.method} ({self.strength})" if self.strength else self.method

    def leakage(self, secrets: tuple[Secret, ...]) -> tuple[float, float] | None:
        """Bound the largest excess of any attack on these secrets, from 0 to 1."""
        attacks = [attack for attack in self.assessment.attacks if attack.check.secret in secrets]
        if not attacks:
            return None
        return max(0, *(a.least for a in attacks)), max(0, *(a.most for a in attacks))

    def strongest(self, column: str) -> Attack | None:
        """Return the attack on a column that is surest to leak or, if none is, the one that is most often right."""
        return max(
            self._by_column.get(column, ()),
            key=lambda attack: (max(attack.least, 0), attack.check.outcome.success),
            default=None,
        )

    @cached_property
    def _by_column(self) -> dict[str | None, list[Attack]]:
        found: dict[str | None, list[Attack]] = {}
        for attack in self.assessment.attacks:
            found.setdefault(attack.check.column, []).append(attack)
        return found


def _plain(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " + ".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True, eq=False)
class PrivateModel:
    """What `train --epsilon` gives, for a recipient who needs no rows."""

    epsilon: float
    utility: Utility
    command: str | None = None
    call: str | None = None


@dataclass(frozen=True, eq=False)
class Summary:
    verb: Literal["compare", "audit"]
    table: str
    label: str
    columns: tuple[str, ...]
    sensitive: tuple[str, ...]
    hide: tuple[Secret, ...]
    members: int
    outsiders: int
    baseline: Utility | None
    majority_accuracy: float
    outcomes: tuple[Outcome, ...]
    notes: tuple[str, ...] = ()
    person: str | None = None
    """The column that tells whose row each is. `members` and `outsiders` count rows either way."""
    cases: int | None = None
    """How many people in the sample have the rarest class."""
    outcome: str = ""
    """The class whose odds and risks are checked."""
    positive: bool = False
    """Whether the owner named that class, so that the AUCs are its alone."""
    private_model: PrivateModel | None = None

    def passes(self, outcome: Outcome) -> bool:
        return all(outcome.assessment.verdicts[secret].passes for secret in self.hide)

    def exposes(self, outcome: Outcome) -> list[Secret]:
        return [secret for secret in self.hide if outcome.assessment.verdicts[secret].word == "exposed"]

    @cached_property
    def recommendation(self) -> Recommendation[Outcome]:
        """The choice among the releases that expose nothing to be hidden."""
        passing = {o: o.utility for o in self.outcomes if o.utility and self.passes(o)}
        return recommend(passing, self.privacy_loss, lambda outcome: outcome.epsilon)

    @property
    def recommended(self) -> Outcome | None:
        return self.recommendation.chosen

    @property
    def featured(self) -> Outcome | None:
        """The release that the conclusion is about."""
        return self.outcomes[0] if self.verb == "audit" else self.recommended

    def privacy_loss(self, outcome: Outcome) -> tuple[float, ...]:
        """Order releases from the strongest privacy: by proof of what must be hidden, by ε, and then by the rest."""
        verdicts, proof = outcome.assessment.verdicts, outcome.assessment.proof
        unproved = [secret for secret, verdict in verdicts.items() if verdict.word != "guaranteed"]
        counts = proof is not None and any(secret not in unproved for secret in self.hide)
        return (
            sum(secret in unproved for secret in self.hide),
            proof.epsilon if proof and counts else math.inf,
            sum(not verdict.passes for verdict in verdicts.values()),
            len(unproved),
        )
