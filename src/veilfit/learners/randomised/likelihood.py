"""The likelihood of released labels, given the logits of the true ones.

With k classes and a flip rate f, a row whose true class has the probabilities p is released as class c with the
chance q_c = b + (1 - k b) p_c, where b = f / (k - 1). The gradient of -log q in the logits is p less the posterior
of the true class. Two classes have one logit, that of the second.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class ReleasedLabels:
    codes: NDArray[np.int64]
    n_classes: int
    flip_rate: float

    @property
    def n_logits(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def floor(self) -> float:
        """b: the chance of being released as one given class other than the true one."""
        return max(self.flip_rate / (self.n_classes - 1), 1e-12)

    @property
    def signal(self) -> float:
        """1 - k b: what being true adds to a class's chance of being released."""
        return 1 - self.n_classes * self.floor

    def take(self, rows: NDArray[np.bool_]) -> "ReleasedLabels":
        return replace(self, codes=self.codes[rows])

    def shares(self) -> Floats:
        """Estimate the true classes' shares: each is its posterior mean under a flat prior on positive values."""
        n = len(self.codes)
        released = (np.bincount(self.codes, minlength=self.n_classes) + 0.5) / (n + self.n_classes / 2)
        unbiased = (released - self.floor) / self.signal
        error = np.sqrt(released * (1 - released) / n) / self.signal
        shares = unbiased + error * np.sqrt(2 / np.pi) / special.erfcx(-unbiased / error / np.sqrt(2))
        return shares / shares.sum()

    def base_logits(self) -> Floats:
        logs = np.log(self.shares())
        return np.diff(logs) if self.n_classes == 2 else logs - logs.mean()

    def posterior(self, prior: Floats) -> Floats:
        """Return each row's probabilities of the true classes, given its released label too."""
        joint = prior * (self.floor + self.signal * (self.codes[:, None] == np.arange(self.n_classes)))
        return joint / joint.sum(axis=1, keepdims=True)

    def loss(self, logits: Floats) -> tuple[float, Floats]:
        """Return the negative log likelihood, and its gradient in each row's logits."""
        if self.n_classes == 2:
            sign = 2.0 * self.codes - 1
            own = special.expit(sign * logits[:, 0])
            chance = self.floor + self.signal * own
            return -np.log(chance).sum(), (-sign * self.signal * own * (1 - own) / chance)[:, None]
        prior, rows = special.softmax(logits, axis=1), np.arange(len(self.codes))
        own = prior[rows, self.codes]
        chance = self.floor + self.signal * own
        prior[rows, self.codes] -= 1
        return -np.log(chance).sum(), prior * (self.signal * own / chance)[:, None]

    def information(self, logits: Floats) -> Floats:
        """Return the Fisher information of each logit. Unlike the second derivative, it is never negative."""
        if self.n_classes == 2:
            prior = special.expit(logits)
            chance = self.floor + self.signal * prior
            return (self.signal * prior * (1 - prior)) ** 2 / (chance * (1 - chance))
        prior = special.softmax(logits, axis=1)
        chances = self.floor + self.signal * prior
        common = (prior**2 / chances).sum(axis=1, keepdims=True)
        return (self.signal * prior) ** 2 * np.maximum((1 - 2 * prior) / chances + common, 0)


def per_class(logits: Floats) -> Floats:
    """Give two classes a logit each."""
    return logits * [-0.5, 0.5] if logits.shape[-1] == 1 else logits
