"""What can be proved about a release, and the sentences that say it."""

import math
from dataclasses import dataclass
from typing import Literal

from veilfit.errors import warn

GuaranteeKind = Literal["none", "k-anonymity", "label differential privacy", "differential privacy"]
Unit = Literal["row", "person"]

_SMALL_DELTA = 0.1
"""Delta times the number of units, above which the owner is warned. At 1, a release could publish someone."""


def best_guess(epsilon: float, delta: float) -> int:
    """Bound the chance of telling apart two equally likely neighbouring tables, in percent and rounded up.

    >>> best_guess(1, 1e-6), best_guess(1e6, 0)
    (74, 100)
    """
    return math.ceil(100 * (1 + delta * math.exp(-epsilon)) / (1 + math.exp(-epsilon)))


@dataclass(frozen=True)
class Guarantee:
    """A promise about a release.

    >>> Guarantee("none", terms="Treat it as personal data.").statement
    'This release gives no formal privacy guarantee. Treat it as personal data.'
    """

    kind: GuaranteeKind
    epsilon: float | None = None
    """Set for the two kinds of differential privacy, and for no other."""
    delta: float = 0.0
    unit: Unit = "row"
    """What neighbouring tables differ by, or what k counts."""
    terms: str = ""
    """What the method adds: what it treats as public, and what it leaves open."""

    @property
    def statement(self) -> str:
        """The guarantee in plain words."""
        return self.statement_of("release")

    def statement_of(self, output: str) -> str:
        return " ".join(filter(None, [self._claim(output), self.terms]))

    def warn_of_large_delta(self, n_units: int) -> None:
        """Warn the owner if delta is too large for a table of this many rows or people."""
        if self.delta * n_units > _SMALL_DELTA * (1 + 1e-9):
            warn(
                f"--delta should be well below one over the number of {'rows' if self.unit == 'row' else 'people'}, "
                f"which is {1 / n_units:.1g} here. At {self.delta:g}, the guarantee allows too high a chance that "
                "someone is exposed."
            )

    def _claim(self, output: str) -> str:
        if self.kind == "none":
            return f"This {output} gives no formal privacy guarantee."
        if self.epsilon is None:
            return ""
        bound = f"changes the chance of any {output} by a factor of at most exp({self.epsilon:g})"
        bound += f", plus {self.delta:g}." if self.delta else "."
        if self.kind == "label differential privacy":
            changed = "one row's label" if self.unit == "row" else "all of one person's labels"
            return f"Only the label is protected: changing {changed} {bound}"
        changed = "one row" if self.unit == "row" else "all of one person's rows"
        return f"Adding or removing {changed} of the private table {bound}"


def differential_privacy(epsilon: float, delta: float, unit: Unit, opening: str) -> Guarantee:
    """Return the guarantee of whatever is made from a `PrivateTable`. `opening` starts its terms."""
    one = (
        "A person is all the rows with one id; those with no id are left out. "
        if unit == "person"
        else "A person with several rows is protected less. "
    )
    terms = (
        f"{opening} {one}Treated as public are the columns' names, the types that the file's format stores, "
        "the schema and the options, and that the file is well formed. Patterns that hold for many people are "
        "not hidden, and the privacy losses of several releases and models add up."
    )
    return Guarantee("differential privacy", float(epsilon), float(delta), unit, terms)
