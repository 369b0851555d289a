"""What the counts by class suggest about each axis's effect on the label, and what is best measured next."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import linalg

from veilfit.privacy.axes import Floats
from veilfit.synthesis.estimates import matern, surprise

_SMOOTH, _ROUGH = (0.3, 1.0, 3.0), (0.05, 0.3, 0.8, 2.0)
"""The standard deviations, in logits, that are tried for the two parts of an effect."""
_REACH = 0.25
"""The part of an ordered axis over which the smooth part changes little."""
_IN_STRENGTH = 0.1
"""The variance of the factor by which an effect changes beside the other axes."""


@dataclass(frozen=True, eq=False)
class Effect:
    """A Gaussian belief about one axis's effect on the logits, if it were the only axis."""

    mass: Floats
    """The share of the rows in each cell."""
    mean: Floats
    """By cell and logit. With two classes there is one logit, the second's lead over the first."""
    doubt: Floats
    """By logit, the covariance of the effect that remains beside the other axes."""

    @property
    def strength(self) -> float:
        """The mean square of the effect, over rows and logits."""
        return float(self.mass @ (self.mean**2).mean(axis=1))

    @classmethod
    def unmeasured(cls, mass: Floats, n_ordered: int, n_logits: int, size: float) -> "Effect":
        """Expect an effect of about `size` logits, which mostly rises or falls along an ordered axis."""
        ranks = np.zeros(len(mass))
        if n_ordered > 1:
            own = mass[:n_ordered] / mass[:n_ordered].sum()
            ranks[:n_ordered] = own.cumsum() - own / 2 - 0.5
            ranks /= np.sqrt(max(own @ ranks[:n_ordered] ** 2, 0.02))
        alone = np.diag(np.where(np.arange(len(mass)) < n_ordered, 0.02, 0.3 if n_ordered else 3 / len(mass)))
        centring = np.eye(len(mass)) - mass
        doubt = (
            size**2
            * centring
            @ (np.outer(ranks, ranks) + 0.5 * _nearness(mass, n_ordered) + alone)
            @ centring.T
        )
        return cls(mass, np.zeros((len(mass), n_logits)), np.array([doubt] * n_logits))

    @classmethod
    def of(cls, counts: Floats, n_ordered: int, noise: float) -> "Effect":
        """Smooth the log odds of noisy counts, as a Gaussian process whose scales are the likeliest of a few."""
        totals, mass = counts.sum(axis=0), counts.sum(axis=1) / counts.sum()
        counts = counts + 0.3 * noise * np.sqrt(len(mass)) * np.outer(mass, totals / totals.max()) + 1e-9
        odds = np.log(counts / counts.sum(axis=0) / mass[:, None])
        errors = (noise**2 + counts) / (counts + noise / 2 + 1) ** 2
        if len(totals) == 2:
            odds, errors = odds[:, 1:] - odds[:, :1], errors.sum(axis=1, keepdims=True)
        near, apart = _nearness(mass, n_ordered), np.eye(len(mass))
        kernels = [
            a**2 * near + b**2 * apart + 1
            for a, b in product(_SMOOTH, _ROUGH if n_ordered > 2 else _ROUGH[:1])
        ]
        centring = apart - mass
        means, doubts = [], []
        for seen, error in zip(odds.T, errors.T, strict=True):
            kernel = min(kernels, key=lambda kernel: surprise(seen, kernel + np.diag(error)))
            gain = linalg.solve(kernel + np.diag(error), kernel, assume_a="sym").T
            means.append(centring @ gain @ seen)
            # An axis that says little alone may still matter beside others, and the reverse.
            doubt = 0.5 * (kernel - gain @ kernel) + 0.1 * kernel + 0.16 * near + 0.015 * apart
            doubts.append(centring @ doubt @ centring.T + _IN_STRENGTH * np.outer(means[-1], means[-1]))
        return cls(mass, np.column_stack(means), np.array(doubts))

    @classmethod
    def of_pair(cls, joint: Floats, odds: Floats) -> "Effect":
        """Take a pair's effect from the log `odds` that it adds. `joint` is the probability of each cell and class."""
        mass, shares = joint.sum(axis=1), joint.sum(axis=0)
        odds = odds[:, 1:] - odds[:, :1] if len(shares) == 2 else odds - odds @ shares[:, None]
        odds = odds - mass @ odds
        doubts = [
            0.3 * (mass @ own**2) * np.eye(len(own)) + _IN_STRENGTH * np.outer(own, own) for own in odds.T
        ]
        return cls(mass, odds, np.array(doubts))


def _nearness(mass: Floats, n_ordered: int) -> Floats:
    """Return a Matérn correlation among the ordered cells. The others are unrelated."""
    # Halfway between ranks and bin numbers, so that a long thin tail has room to vary.
    widths = np.sqrt(mass[:n_ordered]) / np.sqrt(mass[:n_ordered]).sum()
    near = np.eye(len(mass))
    near[:n_ordered, :n_ordered] = matern(widths.cumsum() - widths / 2, _REACH)
    return near


def bases(effects: Sequence[Effect], weights: Floats, precision: float) -> list[Floats]:
    """Choose the shapes along each axis against which residuals are summed, and how loud each is.

    A row has one unit of sensitivity to share among them. Water-filling gives it to the shapes that are most
    in doubt, until all are equally so. `precision` is what the whole unit would buy, and `weights` are the
    logits' importance.
    """
    shapes, doubts = [], []
    for place, effect in enumerate(effects):
        root = np.sqrt(effect.mass)
        # The first axis carries the intercept.
        covariance = np.average(effect.doubt, axis=0, weights=weights) + (place == 0)
        values, vectors = linalg.eigh(root[:, None] * covariance * root)
        shapes.append(vectors / root[:, None])
        doubts.append(values.clip(1e-12))
    known = np.sort(1 / np.concatenate(doubts))
    level = ((precision + known.cumsum()) / np.arange(1, len(known) + 1)).min()
    powers = [(level - 1 / doubt).clip(0) / precision for doubt in doubts]
    return [(shape * np.sqrt(power))[:, power > 0] for shape, power in zip(shapes, powers, strict=True)]
