"""Model selection without labels: a target, a splitter and a scorer that keep groups whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from veilfit.errors import InputError, counted
from veilfit.learners.supervision import Supervision, read_supervision


def count_target(
    groups: Any, *, counts: Any = None, proportions: Any = None, y: Any = None, noise_scale: float = 0.0
) -> Supervision:
    """Pack groups and their counts into one ``y`` that scikit-learn can split by rows.

    Pass the result as ``y`` to a search, a pipeline or ``fit``. Each fold then receives the counts of its
    own groups, with no need for metadata routing.

    Parameters
    ----------
    groups, counts, proportions, y
        As for `ProportionClassifier.fit`.
    noise_scale : float, default=0.0
        The standard deviation of the noise on each count. Give the estimator the same.

    Examples
    --------
    >>> target = count_target(["a", "b", "a"], counts={"a": {"no": 1, "yes": 1}, "b": {"no": 1}})
    >>> target[[0, 2]].counts
    array([[1., 1.]])
    """
    if not hasattr(groups, "__len__"):
        raise InputError("groups must hold one id for each row.")
    return read_supervision(len(groups), y, groups, counts, proportions, noise_variance(noise_scale))


def noise_variance(noise_scale: Any) -> float:
    """Check a standard deviation, and square it."""
    if not isinstance(noise_scale, Real) or not 0 <= float(noise_scale) <= 1e100:
        raise InputError(f"noise_scale must be a finite number, 0 or more, but it is {noise_scale!r}.")
    return float(noise_scale) ** 2


class CountKFold(BaseCrossValidator):
    """K-fold cross-validation that keeps each group whole. A row in no group is dealt out on its own.

    Parameters
    ----------
    n_splits : int, default=5
    random_state : int, RandomState or None, default=None
        Groups are always shuffled.

    Examples
    --------
    >>> target = count_target(["a", "b", "a"], counts={"a": {"no": 1, "yes": 1}, "b": {"no": 1}})
    >>> sorted(test.tolist() for _, test in CountKFold(2).split(None, target))
    [[0, 2], [1]]
    """

    def __init__(self, n_splits: int = 5, *, random_state: Any = None) -> None:
        if not isinstance(n_splits, Integral) or n_splits < 2:
            raise InputError(f"n_splits must be a whole number, 2 or more, but it is {n_splits!r}.")
        self.n_splits: int = int(n_splits)
        self.random_state: Any = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        """Yield the training rows and the test rows of each fold. `y` comes from `count_target`."""
        target = _require_target(X, y)
        units, alone = target.groups.copy(), target.groups < 0
        units[alone] = len(target.counts) + np.arange(alone.sum())
        # Dealing like after like spreads the groups, and each class's labelled rows, evenly.
        kinds = np.append(np.full(len(target.counts), -2), target.labels[alone])
        if (n_known := np.count_nonzero(kinds != -1)) < self.n_splits:
            raise InputError(
                f"{counted(int(n_known), 'group')} cannot fill {self.n_splits} folds. Use fewer."
            )
        shuffle = check_random_state(self.random_state).random_sample(len(kinds))
        folds = (np.argsort(np.lexsort((shuffle, kinds, kinds == -1))) % self.n_splits)[units]
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def count_score(estimator: Any, X: Any, y: Any) -> float:
    """Return minus the typical error of the counts that a classifier predicts. Use it as ``scoring``.

    The error is in rows per group and class, as in `ProportionClassifier.validation_`. A group's predicted
    counts are the sum of its rows' probabilities, or of their predictions if there are no probabilities.

    Parameters
    ----------
    estimator : fitted classifier
    X : table or matrix
    y : the result of `count_target`

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> even = DummyClassifier().fit([[0], [0]], ["no", "yes"])
    >>> count_score(even, [[0]] * 4, count_target(["a"] * 4, counts={"a": {"no": 1, "yes": 3}}))
    -1.0
    """
    target = _require_target(X, y)
    if not np.array_equal(estimator.classes_, target.classes):
        raise InputError("The classifier's classes differ from the counts' columns. Use the same in both.")
    if hasattr(estimator, "predict_proba"):
        shares = estimator.predict_proba(X)
    else:
        shares = estimator.predict(X)[:, None] == target.classes
    tallies = Tallies.of(target)
    predicted, known = np.zeros(tallies.counts.shape), tallies.of_row >= 0
    np.add.at(predicted, tallies.of_row[known], shares[known])
    return -count_error(predicted, tallies.counts)


def count_error(predicted: NDArray[np.float64], counts: NDArray[np.float64]) -> float:
    """Return the root mean square error of counts, each scaled to a group of the mean size."""
    sizes = counts.sum(axis=1, keepdims=True)
    return float(np.sqrt(np.mean((predicted - counts) ** 2 / sizes) * sizes.mean()))


@dataclass(frozen=True, eq=False)
class Tallies:
    """Independent pieces of evidence: each group's unlabelled rows, and then each labelled row alone."""

    of_row: NDArray[np.int64]
    """Each row's tally, or -1 if nothing is known about it."""
    counts: NDArray[np.float64]
    """Each tally's counts, which add up to its size."""
    noise_factors: NDArray[np.float64]
    """The variance of the noise on each tally's counts, as a multiple of that on a published count."""

    @classmethod
    def of(cls, target: Supervision) -> "Tallies":
        sizes = target.sizes - target.labelled_counts.sum(axis=1)
        counts = (target.counts - target.labelled_counts)[sizes > 0]
        # The size is known exactly, so what noise added to the total can be taken out again.
        counts -= (counts.sum(axis=1) - sizes[sizes > 0])[:, None] / len(target.classes)
        of_row = np.append(np.cumsum(sizes > 0) - 1, -1)[target.groups]
        labelled = target.labels >= 0
        of_row[labelled] = len(counts) + np.arange(labelled.sum())
        labels = target.labels[labelled, None] == np.arange(len(target.classes))
        scales = np.ones(len(sizes)) if target.scales is None else target.scales
        return cls(
            of_row, np.vstack([counts, labels]), np.append(scales[sizes > 0] ** 2, np.zeros(len(labels)))
        )


def _require_target(X: Any, y: Any) -> Supervision:
    if not isinstance(y, Supervision):
        raise InputError("y must hold the groups and their counts. Make it with veilfit.count_target.")
    if X is not None and (n_rows := X.shape[0] if hasattr(X, "shape") else len(X)) != len(y):
        raise InputError(f"y has length {len(y):,}, but X has {counted(n_rows, 'row')}. Give one per row.")
    return y
