"""A budget: what the releases about one population have cost together.

The releases are composed as a privacy filter, so each one's epsilon may be chosen after seeing the earlier
ones. As within a release, half of the limit's delta pays for thresholds and half converts rho to epsilon. That
split is fixed in advance, which the filter needs.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

from veilfit.errors import InputError, counted
from veilfit.privacy import mechanisms
from veilfit.privacy.accountant import threshold_delta, total_rho
from veilfit.privacy.guarantee import GuaranteeKind, Unit
from veilfit.tables.spelling import name_positions

_MIXED = {
    "label": "Each release publishes every column but its own label, so together they would hide neither.",
    "person": "Their epsilons protect different units, and cannot be added.",
}


@dataclass(frozen=True)
class Loss:
    epsilon: float
    delta: float

    def __str__(self) -> str:
        return f"epsilon {self.epsilon:.4g}, delta {self.delta:.3g}"


@dataclass(frozen=True)
class Entry:
    """One release that was charged."""

    date: str
    method: str
    guarantee: GuaranteeKind
    unit: Unit
    epsilon: float
    delta: float
    id: str
    label: str | None = None
    person: str | None = None
    """The names of the two columns. None if there was none, or if version 1 charged the release."""

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @property
    def protects(self) -> str:
        """What neighbouring tables differ by. Only releases that agree in this can be composed."""
        if self.guarantee == "differential privacy":
            return f"a {self.unit}"
        return "a row's label" if self.unit == "row" else "a person's labels"


@dataclass(frozen=True)
class Budget:
    """A budget file's account, as it stood when it was read. `veilfit.budget` returns one.

    Attributes
    ----------
    limit, spent
        Each has an ``epsilon`` and a ``delta``. `spent` is the guarantee of all the releases together. If they
        were chosen after seeing earlier ones, rely on `limit` instead.
    releases : tuple
        Each has a ``date``, ``method``, ``guarantee``, ``unit``, ``epsilon``, ``delta`` and ``id``, and the
        names of its ``label`` and ``person`` columns.
    """

    limit: Loss
    releases: tuple[Entry, ...] = ()

    @cached_property
    def spent(self) -> Loss:
        """The least epsilon that holds for all the releases together, with its delta."""
        bounds = self._bounds()
        return min(filter(self._allows, bounds), key=lambda loss: loss.epsilon, default=bounds[0])

    def to_dict(self) -> dict[str, Any]:
        """Return the account as JSON values."""
        releases = [entry.to_dict() for entry in self.releases]
        return {"limit": asdict(self.limit), "spent": asdict(self.spent), "releases": releases}

    def __str__(self) -> str:
        lines = [
            f"Limit: {self.limit}.",
            f"Spent: {self.spent}, on {counted(len(self.releases), 'release')}.",
        ]
        if self.releases:
            named = ", ".join(f'--{role} "{name}"' for role, name in self._secret_columns().items())
            lines.append(f"The budget protects {self.releases[0].protects}{f' ({named})' if named else ''}.")
        lines += [
            f"  {entry.date}  {entry.id}  {entry.method}: {Loss(entry.epsilon, entry.delta)}"
            for entry in self.releases
        ]
        return "\n".join(lines)

    def _secret_columns(self) -> dict[str, str]:
        """Return the columns that define what is protected, as far as the releases have recorded them.

        The label is one of them only under label privacy, where every other column is published.
        """
        named: dict[str, str] = {}
        for entry in self.releases:
            if entry.label is not None and entry.guarantee == "label differential privacy":
                named.setdefault("label", entry.label)
            if entry.person is not None:
                named.setdefault("person", entry.person)
        return named

    def _bounds(self) -> list[Loss]:
        """Return what each way of composing gives for the releases."""
        added = Loss(_sum(e.epsilon for e in self.releases), _sum(e.delta for e in self.releases))
        if len(self.releases) < 2 or not self.limit.delta:
            return [added]
        pure = [e.epsilon for e in self.releases if e.guarantee == "label differential privacy"]
        rhos = [total_rho(e.epsilon, e.delta) for e in self.releases if e.guarantee == "differential privacy"]
        conversion = self.limit.delta - threshold_delta(self.limit.delta)
        composed = Loss(
            mechanisms.composed_epsilon(rhos, pure, conversion),
            _sum([conversion, threshold_delta(added.delta)]),
        )
        return [composed] if rhos else [added, composed]

    def _allows(self, loss: Loss) -> bool:
        return loss.epsilon <= self.limit.epsilon and loss.delta <= self.limit.delta


def charged(account: Budget, entry: Entry, path: Path) -> Budget:
    """Return the account with one more release, or refuse."""
    if account.releases and (protects := account.releases[0].protects) != entry.protects:
        raise InputError(
            f"The budget {path} protects {protects}, and this release protects {entry.protects}, so their "
            "epsilons cannot be added. Use the same --person and kind of method, or a budget of its own."
        )
    for role, name in account._secret_columns().items():
        if name_positions([given := str(getattr(entry, role))], [name]) != [0]:
            raise InputError(
                f'The budget {path} was charged with --{role} "{name}", and this has --{role} "{given}". '
                f'{_MIXED[role]} Nothing was charged. Use --{role} "{name}"; if that column has only changed '
                "its name, give it the old one."
            )
    after, own = replace(account, releases=(*account.releases, entry)), Loss(entry.epsilon, entry.delta)
    if not (account._allows(own) and account._allows(after.spent)):
        lower = "--delta" if max(after.spent.delta, own.delta) > account.limit.delta else "--epsilon"
        raise InputError(
            f"This release ({own}) would pass the limit of the budget {path} ({account.limit}), of which "
            f"{account.spent} is spent. Nothing was charged or written. Try a smaller {lower}."
        )
    return after


def _sum(values: Iterable[float]) -> float:
    """Add numbers as they were typed, so that three releases at 0.1 fit in 0.3."""
    return float(sum(Fraction(repr(value)) for value in values))
