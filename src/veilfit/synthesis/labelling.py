"""Giving new rows their classes, from the probabilities of the private learner."""

from collections.abc import Sequence

import numpy as np

from veilfit.privacy.axes import Codes, Floats, Integers
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.graph import Factor, draw

_RULED_OUT = 0.1
"""A cell that its count shows empty stays so if the learner too gives it less than this part of the class's share."""
_LEAST_CHANCE, _SCALING_ROUNDS = 1e-12, 40
_MOST_FEATURES, _LEAST_SHARE = 200, 0.01
"""Of the features that are balanced; and the share of the rows that a cell needs to be one."""
_RIDGE, _LONGEST_TILT = 2.0, 3.0
_PARTS, _SMALLEST_PART = 6, 1 / 200
"""Each part is one in so many of the rows that are left, and at least that share of all."""


def without_empty_cells(probabilities: Floats, codes: Codes, links: Sequence[Factor]) -> Floats:
    """Rule out the classes that never go with a row's cells. `codes` are the network's, with the class last."""
    shares, allowed = probabilities.mean(axis=0), np.ones(probabilities.shape, dtype=bool)
    for link in links:
        if link.marginal.places[1] == codes.shape[1] - 1 and link.empty.any():
            groups, n_groups = link.marginal.lookups[0][codes[:, link.marginal.places[0]]], len(link.empty)
            expected = np.column_stack([np.bincount(groups, each, n_groups) for each in probabilities.T])
            allowed &= ~(link.empty & (expected < _RULED_OUT * np.outer(expected.sum(axis=1), shares)))[
                groups
            ]
    return probabilities * np.where(allowed, 1, _LEAST_CHANCE)


def draw_labels(
    probabilities: Floats, wanted: Integers, features: Floats, rng: np.random.Generator
) -> Integers:
    """Draw a class for each row, with the `wanted` number of each.

    The rows are labelled a part at a time, and the odds of the rest are tilted to undo what chance has added to
    each class's sums of the `features`. A rare class then shows the model's effects, and few others.
    """
    probabilities, n_rows = _with_totals(probabilities, wanted), len(probabilities)
    classes, rest = np.empty(n_rows, dtype=np.int64), rng.permutation(n_rows)
    features = np.column_stack([np.ones(n_rows), features])
    curvatures = [features.T @ (features * (each * (1 - each))[:, None]) for each in probabilities.T]
    owed = np.zeros((features.shape[1], len(wanted)))
    while len(rest):
        left, ridge = len(rest) / n_rows, _RIDGE * np.eye(len(owed))
        part, rest = np.split(rest, [max(len(rest) // _PARTS, int(n_rows * _SMALLEST_PART) + 1)])
        tilts = [np.linalg.solve(left * c + ridge, debt) for c, debt in zip(curvatures, owed.T, strict=True)]
        logits = (features[part] @ np.transpose(tilts) * (1 - 1 / len(wanted))).clip(
            -_LONGEST_TILT, _LONGEST_TILT
        )
        classes[part] = draw(
            probabilities[part] * np.exp(logits), np.arange(len(part)), rng.random(len(part))
        )
        owed += features[part].T @ (probabilities[part] - np.eye(len(wanted))[classes[part]])
    while (excess := np.bincount(classes, minlength=len(wanted)) - wanted).any():
        full, short = excess.argmax(), excess.argmin()
        rows = np.flatnonzero(classes == full)
        leads = np.log(probabilities[rows, short] / probabilities[rows, full]) + rng.gumbel(size=len(rows))
        classes[rows[np.argsort(-leads)[: min(excess[full], -excess[short])]]] = short
    return classes


def _with_totals(probabilities: Floats, totals: Integers) -> Floats:
    """Change each class's intercept, so that the rows' probabilities add up to some totals."""
    odds, factors = probabilities + _LEAST_CHANCE**2, np.ones(len(totals))
    for _ in range(_SCALING_ROUNDS):
        factors = (totals + _LEAST_CHANCE) / ((1 / (odds @ factors)) @ odds)
    return odds * factors / (odds @ factors)[:, None]


def balanced_features(domains: Sequence[Domain], codes: Codes, places: Sequence[int]) -> Floats:
    """Return the rank of each ordered column, and then indicators of common cells, as far as they are cheap."""
    ranks, indicators = [], []
    for place in places:
        shares, n_ordered = domains[place].shares, domains[place].n_ordered
        ordered = np.where(np.arange(len(shares)) < n_ordered, shares, 0)
        if n_ordered > 2:
            ranks.append((place, (2 * ordered.cumsum() - ordered - ordered.sum()) * (ordered > 0)))
        apart = range(n_ordered if n_ordered > 2 else 1, len(shares))
        indicators += [
            (place, (np.arange(len(shares)) == c) - shares[c]) for c in apart if shares[c] > _LEAST_SHARE
        ]
    features = [values[codes[:, place]] for place, values in (ranks + indicators)[:_MOST_FEATURES]]
    return np.column_stack([np.zeros((len(codes), 0)), *features])
