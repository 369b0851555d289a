"""How well the models trained on releases predict new people, and how sure that is.

The measure is the AUC, of one class or averaged over all, so that always guessing the commonest class earns nothing.
Its error has two parts. The test sample's comes from each person's influence on the AUC (DeLong's method, summed
by person as in Obuchowski's), which also covers runs whose test rows overlap. The rest of the difference between
runs is the spread of the method itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Interval = tuple[float, float]

CHANCE = 0.5
CONFIDENCE = 0.95


@dataclass(frozen=True, eq=False)
class Run:
    """One model, tested on rows that it did not see."""

    accuracy: float
    auc: float | None
    """None if the test rows have only one class."""
    labels: Integers
    people: Integers
    influence: Floats
    """Each row's share of the AUC's error. The shares of different people are independent."""

    @classmethod
    def of(cls, scores: Floats, labels: Integers, people: Integers, positive: int | None = None) -> "Run":
        """Score a model. `scores` has a column for each class, and `people` numbers each row's person.

        With `positive`, the AUC is that class's against the rest.

        >>> Run.of(np.array([[0.9, 0.1], [0.6, 0.4], [0.7, 0.3]]), np.array([0, 0, 1]), np.arange(3)).auc
        0.5
        """
        accuracy = float(np.mean(scores.argmax(axis=1) == labels))
        if positive is not None:
            scores, labels = scores[:, [positive]] * [-1, 1], (labels == positive).astype(np.int64)
        if len(present := np.unique(labels)) < 2:
            return cls(accuracy, None, labels, people, np.zeros(len(labels)))
        aucs, influences = zip(*(_auc(scores[:, code], labels == code) for code in present), strict=True)
        return cls(accuracy, float(np.mean(aucs)), labels, people, np.mean(influences, axis=0))


def _auc(scores: Floats, is_case: NDArray[np.bool_]) -> tuple[float, Floats]:
    """Return one class's AUC against the rest, and each row's influence on it. A tie counts as half."""
    ranks, influence = stats.rankdata(scores), np.empty(len(scores))
    n_cases, n_others = int(is_case.sum()), int((~is_case).sum())
    beaten = (ranks[is_case] - stats.rankdata(scores[is_case])) / n_others
    beaten_by = 1 - (ranks[~is_case] - stats.rankdata(scores[~is_case])) / n_cases
    auc = float(beaten.mean())
    influence[is_case], influence[~is_case] = (beaten - auc) / n_cases, (beaten_by - auc) / n_others
    return auc, influence


@dataclass(frozen=True)
class Estimate:
    """A mean over runs, with the two parts of its error."""

    mean: float
    sampling: float
    """The variance of the mean that comes from the test sample."""
    spread: float
    """The variance of one run about the mean, beyond what its test sample explains."""
    n_runs: int
    n_cases: float
    """How many people the sampling variance rests on: about those tested in the rare classes."""

    @classmethod
    def of(cls, runs: Sequence[Run], values: Sequence[float], influences: Sequence[Floats]) -> "Estimate":
        people, n_runs = np.concatenate([run.people for run in runs]), len(runs)
        sampling = _by_person(people, np.concatenate(influences)) / n_runs**2
        spread = 0.0
        if n_runs > 1:
            each = sum(_by_person(run.people, own) for run, own in zip(runs, influences, strict=True))
            explained = (each - n_runs * sampling) / (n_runs - 1)
            spread = max(float(np.var(values, ddof=1)) - explained, 0.0)
        cases = _people_by_class(runs)[0]
        return cls(float(np.mean(values)), sampling, spread, n_runs, (len(cases) - 1) / (1 / cases).sum())

    def margin(self, confidence: float) -> float:
        """Return half the width of a two-sided interval. Each part takes Student's t for its own count."""
        parts = [(self.sampling, self.n_cases), (self.spread / self.n_runs, self.n_runs)]
        tail = (1 + confidence) / 2
        return float(
            sum(special.stdtrit(max(count - 1, 1), tail) ** 2 * part for part, count in parts) ** 0.5
        )


def _by_person(people: Integers, influence: Floats) -> float:
    return float(np.square(np.bincount(people, influence)).sum())


def _people_by_class(runs: Sequence[Run]) -> tuple[Integers, Integers]:
    """Count the people tested who have a row of each class, and those who have a row of another."""
    labels, people = (
        np.concatenate([run.labels for run in runs]),
        np.concatenate([run.people for run in runs]),
    )
    counts = [
        [len(np.unique(people[(labels == code) == side])) for code in np.unique(labels)]
        for side in (True, False)
    ]
    return np.array(counts[0]), np.array(counts[1])


@dataclass(frozen=True, eq=False)
class Utility:
    """How the models trained on one kind of release do on people who are not in it."""

    classifier: str
    runs: tuple[Run, ...]
    """In the order of the splits, so that two releases' runs pair up."""

    @property
    def accuracy(self) -> float:
        return float(np.mean([run.accuracy for run in self.runs]))

    @property
    def aucs(self) -> list[float]:
        return [run.auc for run in self.runs if run.auc is not None]

    @property
    def auc(self) -> float | None:
        return float(np.mean(self.aucs)) if self.aucs else None

    @cached_property
    def _ranked(self) -> list[Run]:
        return [run for run in self.runs if run.auc is not None]

    @cached_property
    def estimate(self) -> Estimate:
        """The AUC, with a sampling variance of at least what so many people give an AUC by luck.

        A few cases may all be easy, or all alike, and then their influences show no error at all.
        """
        found = Estimate.of(self._ranked, self.aucs, [run.influence for run in self._ranked])
        sampling = max(found.sampling, found.mean * (1 - found.mean) / self._size)
        return replace(found, sampling=sampling)

    @cached_property
    def _size(self) -> float:
        """How many tosses of a coin give a share as steady as the AUC of random scores (Mann and Whitney)."""
        cases, others = _people_by_class(self._ranked)
        sizes = 3 * cases * others / (cases + others + 1)
        return float(sizes[0] if len(sizes) == 2 else len(sizes) ** 2 / (1 / sizes).sum())

    @cached_property
    def interval(self) -> Interval | None:
        """Bound the mean AUC as a share of an effective number of tosses (Korn and Graubard's interval)."""
        if self.auc is None:
            return None
        found, auc, tail = self.estimate, self.auc, (1 - CONFIDENCE) / 2
        size = self._size
        if 0 < auc < 1:
            size = auc * (1 - auc) * (special.ndtri(tail) / found.margin(CONFIDENCE)) ** 2
        low = special.betaincinv(size * auc, size * (1 - auc) + 1, tail) if auc > 0 else 0.0
        high = special.betaincinv(size * auc + 1, size * (1 - auc), 1 - tail) if auc < 1 else 1.0
        return float(low), float(high)

    @property
    def dependable_auc(self) -> float:
        """The AUC less the method's standard deviation from run to run, since the owner makes only one release."""
        return self.estimate.mean - self.estimate.spread**0.5

    def beats_chance(self, false_alarms: float = (1 - CONFIDENCE) / 2) -> bool:
        """Tell whether every run and the interval lie above chance, and luck does so well less often than this."""
        if self.auc is None or self.interval is None or min(self.interval[0], *self.aucs) <= CHANCE:
            return False
        variance = max(self.estimate.sampling, CHANCE**2 / self._size)
        if len(self.runs) > 1:
            # Each run trains on the others' test rows, so a fluke in two rows is counted from both sides.
            variance *= 2
        return bool(self.auc - CHANCE > -special.ndtri(false_alarms) * variance**0.5)

    def lead_over(self, other: "Utility") -> Estimate:
        """Estimate by how much this AUC exceeds another, on the splits that both have. Shared luck cancels."""
        pairs = list(zip(self._ranked, other._ranked, strict=False))
        leads = [mine - theirs for mine, theirs in zip(self.aucs, other.aucs, strict=False)]
        return Estimate.of([a for a, _ in pairs], leads, [a.influence - b.influence for a, b in pairs])
