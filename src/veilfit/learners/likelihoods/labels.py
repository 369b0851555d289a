"""The likelihood of each row's label, which randomised response may have changed.

With k classes and a flip rate f, a row whose true class has the probabilities p is released as class c with the
chance q_c = b + (1 - k b) p_c, where b = f / (k - 1). The gradient of -log q in the logits is p less the posterior
of the true class. Plain labels have a flip rate of 0.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from veilfit.arrays import Floats, Integers, Mask
from veilfit.learners.likelihoods.likelihood import N_FOLDS, Likelihood, Tuning
from veilfit.learners.logits import probabilities

_ENOUGH_CASES = 300
"""Held-out plain labels outside the largest class. More folds than hold this many seldom change a choice."""
_MOST_WORK = 1e7
_FEWEST_PEOPLE = 50
"""With fewer, rows are held out one by one, or the folds would be too uneven."""


@dataclass(frozen=True, eq=False)
class Labels(Likelihood):
    codes: Integers
    n_classes: int
    flip_rate: float = 0.0
    people: Integers | None = None
    """A number for each row's person, where a person can have several."""

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def floor(self) -> float:
        """b: the chance of being released as one given class other than the true one."""
        return self.flip_rate / max(self.n_classes - 1, 1)

    @property
    def signal(self) -> float:
        """1 - k b: what being true adds to a class's chance of being released."""
        return 1 - self.n_classes * self.floor

    @property
    def n_cases(self) -> int:
        """The rows outside the largest class."""
        return int(len(self) - np.bincount(self.codes).max())

    @property
    def tuning(self) -> Tuning:
        if not self.flip_rate:
            return Tuning(_MOST_WORK)
        # As many true labels would tell about as much as these.
        worth = len(self) * self.signal**2
        return Tuning(
            _MOST_WORK,
            logit_variance=0.4,
            # Noise can make a class seem absent, and its logit would then fall without end.
            intercept_variance=4.0,
            least_gain=1.0,
            stretch_deviation=1.0,
            calibrates_each=True,
            n_leaves=int(np.clip(np.sqrt(worth) * self.signal / 10, 4, 63)),
            rows_in_leaf=int(np.clip(len(self) // 40, 1, 20)),
            learning_rate=0.1,
            patience=20,
        )

    def take(self, units: Mask) -> Self:
        return replace(
            self, codes=self.codes[units], people=None if self.people is None else self.people[units]
        )

    def split(self, n_parts: int, rng: np.random.Generator) -> Integers:
        """Give each row a part, with a like mix of classes in each, and a person's rows together.

        A class's only row gets -1, so that it is never held out.
        """
        firsts = of_row = np.arange(len(self))
        if self.people is not None and len(np.unique(self.people)) >= _FEWEST_PEOPLE:
            _, firsts, of_row = np.unique(self.people, return_index=True, return_inverse=True)
        order = rng.permutation(np.flatnonzero(np.bincount(self.codes)[self.codes[firsts]] > 1))
        parts = np.full(len(firsts), -1)
        parts[order[np.argsort(self.codes[firsts[order]], kind="stable")]] = np.arange(len(order)) % n_parts
        return parts[of_row]

    def deal(self, rng: np.random.Generator) -> Integers:
        folds = self.split(N_FOLDS, rng)
        needed = N_FOLDS if self.flip_rate else N_FOLDS * _ENOUGH_CASES / max(self.n_cases, 1)
        return np.where(folds < needed, folds, -1)

    def overall_shares(self) -> Floats:
        """Each true share is its posterior mean under a flat prior on positive values."""
        released = (np.bincount(self.codes, minlength=self.n_classes) + 0.5) / (
            len(self) + self.n_classes / 2
        )
        unbiased = (released - self.floor) / self.signal
        error = np.sqrt(released * (1 - released) / len(self)) / self.signal
        shares = unbiased + error * np.sqrt(2 / np.pi) / special.erfcx(-unbiased / error / np.sqrt(2))
        return shares / shares.sum() if self.flip_rate else released

    def posterior(self, prior: Floats) -> Floats:
        """Return each row's probabilities of the true classes, given its released label too."""
        joint = prior * (self.floor + self.signal * (self.codes[:, None] == np.arange(self.n_classes)))
        return joint / joint.sum(axis=1, keepdims=True)

    def loss(self, logits: Floats) -> tuple[Floats, Floats]:
        if self.n_classes == 2:
            signs = 1.0 - 2 * self.codes
            kept = 1 / (1 + np.exp(np.minimum(signs * logits[:, 0], 60)))
            residuals = (signs * (1 - kept))[:, None]
        else:
            residuals, places = probabilities(logits), np.arange(len(self)) * self.n_classes + self.codes
            kept = residuals.take(places)
            residuals.put(places, kept - 1)
        if not self.flip_rate:
            return -np.log(kept), residuals
        chances = self.floor + self.signal * kept
        return -np.log(chances), residuals * (self.signal * kept / chances)[:, None]

    def information_roots(self, logits: Floats) -> Floats:
        prior = probabilities(logits)
        chances = self.floor + self.signal * prior
        if self.n_classes == 2:
            return (self.signal * prior[:, 0] * prior[:, 1] / np.sqrt(chances[:, 0] * chances[:, 1]))[:, None]
        common = (prior**2 / chances).sum(axis=1, keepdims=True)
        return self.signal * prior * np.sqrt(np.maximum((1 - 2 * prior) / chances + common, 0))
