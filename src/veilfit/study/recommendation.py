"""Choosing among the releases that passed the attacks: the strongest privacy of those that are about as useful."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from scipy import special

from veilfit.study.usefulness import CONFIDENCE, Utility

T = TypeVar("T")


@dataclass(frozen=True)
class Tolerances:
    """Matters of policy, fitted to no table. Losses are shares of the best release's separation of the classes."""

    false_alarms: float = 0.01
    """How often useless releases may get a recommendation, however many are tried."""
    negligible: float = 0.05
    """A loss that is not worth a weaker guarantee, even if it is real: from an AUC of .91 to .90."""
    doubtful: float = 0.12
    """The most that is given up because the runs cannot show that it is real: from .80 to .77.

    Without this limit, the noisiest release would be the hardest to tell from the best, and would win.
    """
    tight_epsilon: float = 1.0
    """A larger ε is recommended only for a gain that the runs' noise does not explain."""


TOLERANCES = Tolerances()


@dataclass(frozen=True)
class Recommendation(Generic[T]):
    chosen: T | None = None
    useful: tuple[T, ...] = ()
    """Those that beat chance."""


def recommend(
    candidates: Mapping[T, Utility],
    privacy_loss: Callable[[T], tuple[float, ...]],
    epsilon: Callable[[T], float | None],
) -> Recommendation[T]:
    alpha = TOLERANCES.false_alarms / max(len(candidates), 1)
    useful = [each for each, utility in candidates.items() if utility.beats_chance(alpha)]
    if not useful:
        return Recommendation()
    useful.sort(key=lambda each: -candidates[each].dependable_auc)
    loose = [each for each in useful if (epsilon(each) or 0) > TOLERANCES.tight_epsilon]
    tight = [candidates[each] for each in useful if each not in loose and epsilon(each)]
    earned = [
        e for e in useful if e not in loose or all(clearly_leads(candidates[e], other) for other in tight)
    ]
    tied = [each for each in earned if _is_tied(candidates[each], candidates[earned[0]])]
    return Recommendation(min(tied, key=privacy_loss), tuple(useful))


def contenders(candidates: Mapping[T, Utility], privacy_loss: Callable[[T], tuple[float, ...]]) -> list[T]:
    """Leave out each release that one as private clearly beats, or that a more private one all but equals."""

    def rules_out(rival: T, each: T) -> bool:
        theirs, own = candidates[rival], candidates[each]
        if theirs.auc is None or own.auc is None or privacy_loss(rival) > privacy_loss(each):
            return False
        is_safer = privacy_loss(rival) < privacy_loss(each) and theirs.beats_chance()
        return clearly_leads(theirs, own) or (is_safer and _is_negligible_loss(theirs, own))

    return [each for each in candidates if not any(rules_out(rival, each) for rival in candidates)]


def _is_negligible_loss(utility: Utility, best: Utility) -> bool:
    return _separation(utility) >= (1 - TOLERANCES.negligible) * _separation(best)


def clearly_leads(utility: Utility, other: Utility) -> bool:
    lead = utility.lead_over(other)
    return lead.mean > lead.margin(CONFIDENCE)


def _is_tied(utility: Utility, best: Utility) -> bool:
    if utility is best or _is_negligible_loss(utility, best):
        return True
    is_near = _separation(utility) >= (1 - TOLERANCES.doubtful) * _separation(best)
    return is_near and not clearly_leads(best, utility)


def _separation(utility: Utility) -> float:
    """Return the distance between two normal classes that gives this AUC, up to a constant factor.

    On this scale the step from .99 to .999 is as large as it is in errors made.
    """
    return float(special.ndtri(min(utility.dependable_auc, 0.9999)))
