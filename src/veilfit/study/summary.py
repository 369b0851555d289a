"""All that a report says, computed once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from veilfit.leakage.assessment import Assessment
from veilfit.leakage.evidence import Secret
from veilfit.leakage.verdicts import Attack

EXTERNAL = "external"
"""The method of a table that another tool made."""

_SYMBOLS = {"epsilon": "ε", "delta": "δ", "sigma": "σ"}


@dataclass(frozen=True)
class Utility:
    """How a model trained on a release does on people who are not in it."""

    accuracy: float
    auc: float | None
    classifier: str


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

    def passes(self, outcome: Outcome) -> bool:
        return all(outcome.assessment.verdicts[secret].passes for secret in self.hide)

    def exposes(self, outcome: Outcome) -> list[Secret]:
        return [secret for secret in self.hide if outcome.assessment.verdicts[secret].word == "exposed"]

    @cached_property
    def recommended(self) -> Outcome | None:
        """The most accurate release that exposes nothing to be hidden. A tie goes to the higher AUC."""
        passing = {
            outcome: outcome.utility for outcome in self.outcomes if outcome.utility and self.passes(outcome)
        }
        return max(passing, key=lambda o: (passing[o].accuracy, passing[o].auc or 0), default=None)

    def beats_guessing(self, utility: Utility) -> bool:
        """Tell whether an accuracy is two standard errors above that of the commonest class."""
        majority = self.majority_accuracy
        return utility.accuracy - majority > 2 * (majority * (1 - majority) / self.outsiders) ** 0.5
