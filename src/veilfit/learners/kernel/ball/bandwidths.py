"""Choose one Gaussian bandwidth per class by cross-validation, from labels and group shares alone.

A class's ball depends on no other class, so each candidate is fitted once per class and fold, and all
combinations are judged from the held-out memberships. A row whose label is hidden counts towards each
class by its group's share of that class.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilfit import progress
from veilfit.learners.kernel.ball.solver import POOR_CLOUD_ERROR, Enclosure, Members
from veilfit.learners.kernel.kernels import Floats, Integers, Kernel, Rows, squared_norms
from veilfit.learners.kernel.repeats import find_repeats

_FOLDS = 5
# The judges are the sample of rows whose held-out memberships decide.
_JUDGES_PER_CLASS, _JUDGES_IN_ALL, _FEWEST_JUDGES = 1000, 8000, 100
_TRAINING_PER_JUDGE = 30
_LAST_SUPPORT, _MOST_SUPPORT = 6000, 100_000  # In a fit here, and foreseen for the full one.
_NARROW = 256
_UNEQUAL_PENALTY = 0.25

Fit = Callable[[float, Members], Enclosure]
"""Fits a ball with the given gamma."""


@dataclass(frozen=True)
class Roster:
    """The row numbers that one class's ball encloses, which of them form its cloud, and the cloud's purity."""

    numbers: Integers
    cloud: NDArray[np.bool_]
    proportion: float

    def members(self, X: Rows) -> Members:
        return Members(X[self.numbers], self.cloud, self.proportion)

    def take(self, chosen: Integers | NDArray[np.bool_] | slice) -> "Roster":
        return Roster(self.numbers[chosen], self.cloud[chosen], self.proportion)


def candidate_gammas(X: Rows) -> Floats:
    """Return 1/h for h in the paper's grid 8s, 4s, ..., s/128, where s is the squared mean norm.

    Moving the rows away from the origin raises s but changes no distance. So the halving goes on until
    h is under a sixteenth of the rows' total variance, and only the 15 smallest values are kept.

    >>> (1 / candidate_gammas(np.array([[-4.0], [4.0]]))).tolist()
    [128.0, 64.0, 32.0, 16.0, 8.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.125]
    """
    size = np.sqrt(squared_norms(X)).mean() ** 2
    variance = -Kernel("distance").matrix(X[:: -(-X.shape[0] // 512)]).mean()
    if size < 1e-290 or variance < 1e-290:
        return np.ones(1)
    lowest = min(-7, math.floor(math.log2(variance / size)) - 4)
    return 1 / (size * 2.0 ** np.arange(lowest, 4)[:15][::-1])


def choose_gammas(
    X: Rows, rosters: Sequence[Roster], shares_of: Callable[[Integers], Floats], fit: Fit
) -> Floats:
    """Return the gammas with the best held-out geometric mean of the classes' recalls.

    `shares_of` gives, for some row numbers, the chance that each row is of each class.
    """
    # A fixed seed: the same rows must give the same model.
    rng = np.random.default_rng(0)
    most = min(_JUDGES_PER_CLASS, max(_JUDGES_IN_ALL // len(rosters), _FEWEST_JUDGES))
    shuffled = [roster.take(rng.permutation(len(roster.numbers))) for roster in rosters]
    panels = [roster.take(slice(most)) for roster in shuffled]
    judges = np.concatenate([panel.numbers for panel in panels])
    owners = np.repeat(np.arange(len(panels)), [len(panel.numbers) for panel in panels])
    rows, gammas = X[judges], candidate_gammas(X)
    if sparse.issparse(rows) and rows.shape[1] <= _NARROW:
        rows = rows.toarray()  # SciPy's overhead would dominate so many small fits.
    folds = _assign_folds(rows, 2 * owners + np.concatenate([panel.cloud for panel in panels]), rng)

    memberships = []
    for owner in progress.track(range(len(rosters)), "Choosing bandwidths"):
        roster = shuffled[owner]
        with progress.showing(None):
            if len(roster.numbers) > 2 * most:
                rest = roster.take(slice(most, most * (1 + _TRAINING_PER_JUDGE))).members(X)
                memberships.append(_hold_out(rows, rest, len(roster.numbers), gammas, fit))
            else:
                own = replace(panels[owner], numbers=np.flatnonzero(owners == owner))
                memberships.append([_cross_validate(rows, own, folds, gamma, fit) for gamma in gammas])

    growth = np.array([max(len(roster.numbers) / most, 1) for roster in rosters])
    credit = shares_of(judges) * growth[owners, None]
    return gammas[_best_places(memberships, credit / credit.sum(axis=0))]


def _assign_folds(rows: Rows, strata: Integers, rng: np.random.Generator) -> Integers:
    """Deal each stratum out in turn. Equal rows share a fold, or a narrow kernel would win by recall."""
    repeats = find_repeats(rows, least_share=0)
    order = np.lexsort((rng.random(len(repeats.originals)), strata[repeats.originals]))
    return (np.argsort(order) % _FOLDS)[repeats.sets]


def _cross_validate(rows: Rows, own: Roster, folds: Integers, gamma: float, fit: Fit) -> Floats:
    """Return every row's membership of a ball fitted without its fold."""
    memberships = np.zeros(len(folds))
    for fold in np.unique(folds):
        kept, held = own.take(folds[own.numbers] != fold), np.flatnonzero(folds == fold)
        # A class with one distinct row cannot be held out, but its ball still competes for the others.
        found = fit(gamma, (kept if len(kept.numbers) else own).members(rows))
        memberships[held] = found.ball.membership(rows[held])
    return memberships


def _hold_out(rows: Rows, rest: Members, n_rows: int, gammas: Floats, fit: Fit) -> list[Floats]:
    """Return the rows' memberships of balls around the rest of a large class, for the affordable gammas.

    A hard ball rests on its most extreme rows, so the best bandwidth for a small sample is not the best
    for all `n_rows`. A narrow kernel gives most rows a weight, and then time is quadratic in the rows.
    """
    memberships: list[Floats] = []
    least = 1.0
    for gamma in gammas:
        found = fit(gamma, rest)
        # Count only the rows that gain a weight as the kernel narrows: a soft ball starts with many.
        support = np.count_nonzero(found.weights) / len(found.weights)
        least = min(least, support)
        if memberships and (
            found.cloud_error > POOR_CLOUD_ERROR or (support - least) * n_rows > _MOST_SUPPORT
        ):
            break
        memberships.append(found.ball.membership(rows))
        if len(found.ball.weights) - least * len(found.weights) > _LAST_SUPPORT:
            break
    return memberships


def _best_places(memberships: Sequence[Sequence[Floats]], credit: Floats) -> Integers:
    """Climb from every common bandwidth, changing one class's at a time, and keep the best summit.

    Candidates come widest first, so a tie goes to the smoother and smaller model.
    """
    n_rows, n_classes = credit.shape
    tried = np.array([len(candidates) for candidates in memberships])

    def merit(places: Integers, predicted: Integers) -> float:
        recalls = np.bincount(predicted, weights=credit[np.arange(n_rows), predicted], minlength=n_classes)
        # There are far more unequal combinations than equal ones, so some would win by chance alone.
        # They must lead by about half a standard error.
        penalty = _UNEQUAL_PENALTY / math.sqrt(n_rows) * (np.ptp(places) > 0)
        return float(np.exp(np.log(recalls + 1 / n_rows).mean()) - penalty)

    def climb(places: Integers) -> tuple[float, Integers]:
        current = np.array([memberships[owner][place] for owner, place in enumerate(places)])
        best, improved = merit(places, current.argmax(axis=0)), True
        while improved:
            improved = False
            for owner, candidates in enumerate(memberships):
                current[owner] = -1
                rival, to_beat = current.argmax(axis=0), current.max(axis=0)
                for place, candidate in enumerate(candidates):
                    moved = np.where(np.arange(n_classes) == owner, place, places)
                    if (value := merit(moved, np.where(candidate > to_beat, owner, rival))) > best:
                        best, places, improved = value, moved, True
                current[owner] = candidates[places[owner]]
        return best, places

    summits = [climb(np.minimum(start, tried - 1)) for start in range(tried.max())]
    return max(summits, key=lambda summit: summit[0])[1]
