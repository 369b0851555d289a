"""Choose one Gaussian bandwidth per class by cross-validation, from labels and group shares alone.

A class's ball depends on no other class, so each candidate is fitted once per class and fold, and all
combinations are judged from the held-out memberships. A row whose label is hidden counts towards each
class by its group's share of that class.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from veilfit import progress
from veilfit.solvers.ball import Enclosure, Members
from veilfit.solvers.kernels import Floats, Integers, Kernel, Rows, squared_norms
from veilfit.solvers.repeats import find_repeats

_FOLDS = 5
_ROWS_PER_CLASS = 1000
_ROWS_IN_ALL = 4000
_FEWEST_PER_CLASS = 100
_MOST_SUPPORT = 30_000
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

    def take(self, chosen: Integers | NDArray[np.bool_]) -> "Roster":
        return Roster(self.numbers[chosen], self.cloud[chosen], self.proportion)


def candidate_gammas(X: Rows) -> Floats:
    """Return 1/h for h in the paper's grid s/128, s/64, ..., 8s, where s is the squared mean norm.

    Moving the rows away from the origin raises s but changes no distance. So the halving goes on until
    h is under a sixteenth of the rows' total variance, and only the 15 smallest values are kept.

    >>> (1 / candidate_gammas(np.array([[-4.0], [4.0]]))).tolist()
    [0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0]
    """
    size = np.sqrt(squared_norms(X)).mean() ** 2
    variance = -Kernel("distance").matrix(X[:: -(-X.shape[0] // 512)]).mean()
    if size < 1e-290 or variance < 1e-290:
        return np.ones(1)
    lowest = min(-7, math.floor(math.log2(variance / size)) - 4)
    return 1 / (size * 2.0 ** np.arange(lowest, 4)[:15])


def choose_gammas(
    X: Rows, rosters: Sequence[Roster], shares_of: Callable[[Integers], Floats], fit: Fit
) -> Floats:
    """Return the gammas with the best held-out geometric mean of the classes' recalls.

    `shares_of` gives, for some row numbers, the chance that each row is of each class.
    """
    # A fixed seed: the same rows must give the same model.
    rng = np.random.default_rng(0)
    most = min(_ROWS_PER_CLASS, max(_ROWS_IN_ALL // len(rosters), _FEWEST_PER_CLASS))
    samples = [roster.take(np.sort(rng.permutation(len(roster.numbers))[:most])) for roster in rosters]
    sampled = np.concatenate([sample.numbers for sample in samples])
    growth = np.array([max(len(roster.numbers) / most, 1) for roster in rosters])
    owners = np.repeat(np.arange(len(samples)), [len(sample.numbers) for sample in samples])
    rows, gammas = X[sampled], candidate_gammas(X)
    if sparse.issparse(rows) and rows.shape[1] <= _NARROW:
        rows = rows.toarray()  # SciPy's overhead would dominate so many small fits.
    folds = _assign_folds(rows, 2 * owners + np.concatenate([sample.cloud for sample in samples]), rng)

    memberships = np.zeros((len(samples), len(gammas), len(sampled)))
    with progress.task("Choosing bandwidths", len(samples) * len(gammas)) as advance, progress.showing(None):
        for owner, sample in enumerate(samples):
            own = Roster(np.flatnonzero(owners == owner), sample.cloud, sample.proportion)
            for place, gamma in enumerate(gammas):
                memberships[owner, place], support = _held_out(rows, own, folds, gamma, fit)
                # Where most rows get a weight, the full fit would take time quadratic in the rows.
                if support > 0.5 and support * len(rosters[owner].numbers) > _MOST_SUPPORT:
                    memberships[owner, place] = 0
                advance(1)

    credit = shares_of(sampled) * growth[owners, None]
    return gammas[_best_places(memberships, credit / np.maximum(credit.sum(axis=0), 1e-300))]


def _assign_folds(rows: Rows, strata: Integers, rng: np.random.Generator) -> Integers:
    """Deal each stratum out in turn. Equal rows share a fold, or a narrow kernel would win by recall."""
    repeats = find_repeats(rows, least_share=0)
    order = np.lexsort((rng.random(len(repeats.originals)), strata[repeats.originals]))
    return (np.argsort(order) % _FOLDS)[repeats.sets]


def _held_out(rows: Rows, own: Roster, folds: Integers, gamma: float, fit: Fit) -> tuple[Floats, float]:
    """Return every row's membership of a ball fitted without it, and the share of rows with a weight."""
    memberships, support = np.zeros(len(folds)), 0.0
    for fold in np.unique(folds):
        kept, held = own.take(folds[own.numbers] != fold), np.flatnonzero(folds == fold)
        # A class with one distinct row cannot be held out, but its ball still competes for the others.
        found = fit(gamma, (kept if len(kept.numbers) else own).members(rows))
        memberships[held] = found.ball.membership(rows[held])
        support = float(np.mean(found.weights > 0))
    return memberships, support


def _best_places(memberships: Floats, credit: Floats) -> Integers:
    """Climb from every common bandwidth, changing one class's at a time, and keep the best summit."""
    n_classes, n_gammas, n_rows = memberships.shape
    classes, numbers = np.arange(n_classes), np.arange(n_rows)

    def merit(places: Integers, predicted: Integers) -> float:
        recalls = np.bincount(predicted, weights=credit[numbers, predicted], minlength=n_classes)
        # There are far more unequal combinations than equal ones, so some would win by chance alone.
        # They must lead by about half a standard error.
        penalty = _UNEQUAL_PENALTY / math.sqrt(n_rows) * (np.ptp(places) > 0)
        return float(np.exp(np.log(recalls + 1 / n_rows).mean()) - penalty)

    summits = []
    # Widest first, so that a tie goes to the smoother and smaller model.
    for start in reversed(range(n_gammas)):
        places = np.full(n_classes, start)
        best, improved = merit(places, memberships[:, start].argmax(axis=0)), True
        while improved:
            improved = False
            for owner in classes:
                rivals = memberships[classes, places]
                rivals[owner] = -1
                rival, to_beat = rivals.argmax(axis=0), rivals.max(axis=0)
                for place in reversed(range(n_gammas)):
                    trial = np.where(classes == owner, place, places)
                    value = merit(trial, np.where(memberships[owner, place] > to_beat, owner, rival))
                    if value > best:
                        best, places, improved = value, trial, True
        summits.append((best, places))
    return max(summits, key=lambda summit: summit[0])[1]
