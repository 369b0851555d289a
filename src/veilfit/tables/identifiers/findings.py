"""The gate's refusal, which carries its findings as data so that a front can show each beside its column."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from veilfit.errors import InputError, flag

Remedy = Literal["person", "drop", "keep"]
"""The option that takes the column's name."""

_EFFECTS: dict[Remedy, str] = {
    "person": "protects all the rows that share a value as one person, and leaves the column out",
    "drop": "leaves a column out",
    "keep": "uses a column that only looks unsafe",
}


@dataclass(frozen=True)
class Finding:
    """A column that cannot be used until the owner decides."""

    column: str
    reason: str
    """Follows the column's name, as in "holds e-mail addresses". It quotes no value and no count."""
    remedies: tuple[Remedy, ...]
    """The likeliest first."""

    def __str__(self) -> str:
        *others, last = (f'{flag(remedy)} "{self.column}"' for remedy in self.remedies)
        return f'Column "{self.column}" {self.reason}. Pass {", ".join(others)} or {last}.'


class UnsafeColumnsError(InputError):
    """Some columns look like identifiers, or give the label away. `findings` has one entry for each."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(findings)
        offered = {remedy for finding in self.findings for remedy in finding.remedies}
        effects = "; ".join(
            f"{flag(remedy)} {what}" for remedy, what in _EFFECTS.items() if remedy in offered
        )
        super().__init__("\n".join([*map(str, self.findings), f"{effects}."]))

    def __reduce__(self) -> tuple[Any, ...]:
        """Let the error cross from a worker process with its findings."""
        return type(self), (self.findings,)
