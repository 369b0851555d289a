"""Which trials of `compare` the owner's limits allow."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from veilfit.errors import InputError
from veilfit.models import private
from veilfit.privacy.guarantee import Guarantee, Unit
from veilfit.releases.budget_file import check_charge
from veilfit.releases.registry import METHODS, create

Trial = tuple[str, Mapping[str, Any]]
"""A method and its options."""

_SMALLEST_EPSILON = 0.01
_DELTA = 1e-6
"""The default of `train --epsilon`."""


@dataclass(frozen=True)
class Limits:
    max_epsilon: float | None
    budget: Path | None
    label: str | None
    person: str | None

    @property
    def unit(self) -> Unit:
        return "row" if self.person is None else "person"

    def trials(self, methods: Sequence[str]) -> tuple[list[Trial], list[str]]:
        """Return the trials, and notes on those left out. An ε above a limit gives way to the largest within it."""
        trials: list[Trial] = []
        refusals: dict[str, str] = {}
        for name in methods:
            for options in METHODS[name].trials():
                try:
                    allowed = name, self._lowered(name, options)
                except InputError as error:
                    refusals.setdefault(name, str(error))
                else:
                    trials += [allowed] * (allowed not in trials)
        if not trials:
            raise InputError(f"No release fits the budget. {next(reversed(refusals.values()))}")
        notes = []
        if left_out := [name for name in refusals if all(name != tried for tried, _ in trials)]:
            notes.append(
                f"Not tried, since the budget cannot be charged for such a release: {', '.join(left_out)}."
            )
        return trials, notes

    def for_model(self, epsilon: float) -> Guarantee | None:
        """Return the guarantee of a private model with at most this ε, or None if the budget allows none."""
        at = partial(private.promise, "auto", delta=_DELTA, unit=self.unit)
        try:
            return at(self._largest(epsilon, "train", at))
        except InputError:
            return None

    def _lowered(self, name: str, options: Mapping[str, Any]) -> Mapping[str, Any]:
        def promise(epsilon: float) -> Guarantee | None:
            return create(name, {**options, "epsilon": epsilon}).promise(self.unit)

        if "epsilon" in options:
            return {**options, "epsilon": self._largest(options["epsilon"], name, promise)}
        self._check(name, None)
        return options

    def _check(self, name: str, promised: Guarantee | None) -> None:
        if self.budget is not None:
            check_charge(self.budget, name, promised, label=self.label, person=self.person)

    def _largest(self, wanted: float, name: str, promise: Callable[[float], Guarantee | None]) -> float:
        """Return the largest ε up to `wanted` that the limits allow, or raise the budget's refusal."""
        epsilon = min(wanted, float(self.max_epsilon or math.inf))

        def is_refused(epsilon: float) -> bool:
            try:
                self._check(name, promise(epsilon))
            except InputError:
                return True
            return False

        if not is_refused(epsilon):
            return epsilon
        self._check(name, promise(min(epsilon, _SMALLEST_EPSILON)))
        # Releases do not simply add up, so search the round numbers.
        hundredths = [*range(1, 100), *range(100, math.ceil(100 * epsilon), 10)]
        return hundredths[bisect_left(hundredths, True, key=lambda each: is_refused(each / 100)) - 1] / 100
