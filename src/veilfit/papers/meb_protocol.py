"""How the second paper splits a data set and hides labels in clouds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

CLASSES = (-1, 1)
PURITY = 0.85
_TEST_SHARE, _CLOUD_SHARE = 0.3, 0.5


@dataclass(frozen=True)
class Labelled:
    """Rows with all their labels."""

    X: Floats
    y: Integers


@dataclass(frozen=True)
class Clouded:
    """What an analyst is given: rows, a few labels, and the counts of each class's cloud.

    Attributes
    ----------
    sources
        Each row's number among the training rows. An outsider appears twice: also with its own class.
    leaders
        A known member's label, or the majority class of the row's cloud.
    """

    X: Floats
    sources: Integers
    leaders: Integers
    in_cloud: NDArray[np.bool_]
    counts: pd.DataFrame

    @property
    def arguments(self) -> dict[str, object]:
        """The arguments of ``fit`` after X."""
        leaders = pd.Series(self.leaders, dtype="Int64")
        return {
            "y": leaders.mask(self.in_cloud),
            "groups": leaders.where(self.in_cloud),
            "counts": self.counts,
        }


def split(table: pd.DataFrame, rng: np.random.Generator) -> tuple[Labelled, Labelled]:
    """Hold out 30% of each class, and fill empty cells with the training rows' medians."""
    y, held = table["label"].to_numpy(), np.zeros(len(table), dtype=bool)
    for label in CLASSES:
        members = np.flatnonzero(y == label)
        held[rng.choice(members, round(_TEST_SHARE * len(members)), replace=False)] = True
    features = table.drop(columns="label")
    X = features.fillna(features[~held].median()).to_numpy(dtype=float)
    return Labelled(X[~held], y[~held]), Labelled(X[held], y[held])


def hide(train: Labelled, rng: np.random.Generator, *, tight: bool) -> Clouded:
    """Put half of each class (5/7 of its training rows) in a cloud, with enough outsiders for p = 0.85.

    A tight cloud takes the rows nearest to the class's mean; a loose one takes them at random.
    """
    sources, leaders, in_cloud, counts = [], [], [], {}
    for label in CLASSES:
        members = rng.permutation(np.flatnonzero(train.y == label))
        if tight:
            rows = train.X[members]
            members = members[np.argsort(np.linalg.norm(rows - rows.mean(axis=0), axis=1), kind="stable")]
        n_hidden = round(len(members) * _CLOUD_SHARE / (1 - _TEST_SHARE))
        n_outsiders = round(n_hidden * (1 - PURITY) / PURITY)
        outsiders = rng.choice(np.flatnonzero(train.y != label), n_outsiders, replace=False)
        sources.append(np.concatenate([outsiders, members]))
        leaders.append(np.full(len(sources[-1]), label))
        in_cloud.append(np.arange(len(sources[-1])) < n_outsiders + n_hidden)
        counts[label] = {label: n_hidden, -label: n_outsiders}
    # Shuffled, so that a row's position says nothing of its label.
    order = rng.permutation(sum(map(len, sources)))
    numbers, majorities = np.concatenate(sources)[order], np.concatenate(leaders)[order]
    hidden = np.concatenate(in_cloud)[order]
    return Clouded(
        train.X[numbers], numbers, majorities, hidden, pd.DataFrame.from_dict(counts, orient="index")
    )


def paper_gammas(X: Floats) -> Floats:
    """Return 1/h for h = 8s, 4s, ..., s/128, where s is the square of the rows' mean norm."""
    return 1 / (np.linalg.norm(X, axis=1).mean() ** 2 * 2.0 ** np.arange(3, -8, -1))


def g_mean(truth: Integers, predicted: Integers) -> float:
    """Return G, the geometric mean of the two classes' accuracies, in per cent (equations 24 and 25).

    >>> g_mean(np.array([1, 1, 1, 1, -1]), np.array([1, -1, -1, -1, -1]))
    50.0
    """
    return float(100 * np.sqrt(np.prod([np.mean(predicted[truth == label] == label) for label in CLASSES])))
