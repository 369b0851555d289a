"""Giving new rows their classes, from the probabilities of the private learner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from veilfit.learners.fourier import FourierModel
from veilfit.privacy.axes import Codes, Floats, Grid, Integers
from veilfit.privacy.queries import VectorSums
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.graph import draw
from veilfit.synthesis.network import Network
from veilfit.tables.schema import SECONDS_A_DAY

_TRUSTS, _CLEAR, _LOWEST_LOGIT = (0.0, 0.3, 0.6, 1.0), 2.5, -12.0
"""The weights that are tried for the network, and the standard deviations of noise by which one must be better."""
_REFUTED = 4.5
"""A cell that seems empty stays so if the learner expects more there than so many standard deviations of its count's
noise. Below that, the count cannot tell a rare class from an impossible one."""
_LEAST_CHANCE, _RULINGS, _SCALING_ROUNDS = 1e-12, 3, 40
_MOST_FEATURES, _LEAST_SHARE = 200, 0.01
"""Of the features that are balanced; and the share of the rows that a cell needs to be one."""
_RIDGE, _LONGEST_TILT = 2.0, 3.0
_PARTS, _SMALLEST_PART = 6, 1 / 200
"""Each part is one in so many of the rows that are left, and at least that share of all."""


@dataclass(frozen=True, eq=False)
class Labeller:
    """The learner's probabilities, with a say for the network. Codes are of all the domains, and last the class.

    The learner's curves are smooth, so where a class begins at a sharp edge, the network's counts know better.
    """

    domains: Sequence[Domain]
    learner: FourierModel
    predictors: Sequence[int]
    network: Network
    linked: Sequence[int]
    trust: float
    """The network's weight in the logits."""
    class_weights: Floats
    """What a row of each class weighed when the learner was fitted."""

    def tested(self, table: PrivateTable, classes: Classes, rho: float) -> "Labeller":
        """Change `trust` if another gives the private rows a clearly lower Brier score."""
        grid = Grid(tuple(domain.axis for domain in self.domains), classes.levels)
        answer = table.ask(VectorSums("errors of the label's models", grid, self._gains, 1), rho)
        best = int(answer.values[0].argmax())
        return (
            replace(self, trust=_TRUSTS[best]) if answer.values[0, best] > _CLEAR * answer.deviation else self
        )

    def probabilities(self, codes: Codes, uniforms: Floats) -> Floats:
        """A class that the counts show never to go with one of a row's cells gets no chance.

        Ruling out one class moves its chance to the others, whose cells are then judged again.
        """
        chances = probabilities = self.chances(codes, uniforms)
        links = [
            (link, link.marginal.lookups[0][codes[:, self.linked[link.marginal.places[0]]]])
            for link in self.network.links
            if link.marginal.places[1] == len(self.linked) and link.empty.any()
        ]
        allowed = np.ones(chances.shape, dtype=bool)
        for _ in range(_RULINGS):
            for link, groups in links:
                expected = np.column_stack([np.bincount(groups, p, len(link.empty)) for p in probabilities.T])
                is_refuted = expected > _REFUTED * link.noise * len(codes)
                allowed &= ~(link.empty & is_refuted)[groups]
            probabilities = chances * np.where(allowed, 1, _LEAST_CHANCE)
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def chances(self, codes: Codes, uniforms: Floats) -> Floats:
        """Return the probabilities before any class is ruled out. Each row's depend on that row alone."""
        return self._blended(codes, uniforms, [self.trust])[0]

    def _gains(self, codes: Codes) -> tuple[Integers, Floats]:
        chances = self._blended(codes, np.full(codes.shape, 0.5), [self.trust, *_TRUSTS])
        truth = codes[:, -1:] == np.arange(chances[0].shape[1])
        now, *others = (np.square(truth - each).sum(axis=1) / 2 for each in chances)
        return np.zeros(len(codes), dtype=np.int64), (now - np.array(others)).T / np.sqrt(len(others))

    def _blended(self, codes: Codes, uniforms: Floats, trusts: Sequence[float]) -> list[Floats]:
        values = np.column_stack([self.domains[p].draw(codes[:, p], uniforms[:, p]) for p in self.predictors])
        values[:, [self.domains[p].quantity.column.kind == "datetime" for p in self.predictors]] /= (
            SECONDS_A_DAY
        )
        learnt = np.log(self.learner.scores(values).clip(_LEAST_CHANCE) / self.class_weights)
        counted = special.log_softmax(self.network.class_logits(codes[:, self.linked]), axis=1).clip(
            _LOWEST_LOGIT
        )
        return [special.softmax((1 - trust) * learnt + trust * counted, axis=1) for trust in trusts]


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
