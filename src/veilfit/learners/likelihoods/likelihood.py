"""What the additive fitter and the booster ask of a likelihood."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from veilfit.arrays import Floats, Integers, Mask
from veilfit.learners.additive.basis import Design
from veilfit.learners.additive.curvature import Curvature
from veilfit.learners.logits import logit_count

N_FOLDS = 5


@dataclass(frozen=True)
class Tuning:
    """How a model is searched for. Chosen on rows set aside from the training parts of public tables."""

    most_work: float = np.inf
    """Folds times the values in the design times logits. Past it, some folds are not held out."""
    logit_variance: float = 4.0
    """The first prior variance of a logit, from all the shapes together."""
    intercept_variance: float = 100.0
    """About the logits of the overall shares."""
    variance_updates: int = 2
    least_gain: float = 0.3
    """In held-out log likelihood, for a change of model to matter."""
    standard_errors: float = 0.0
    """By which a stronger or a weaker prior must lead on held-out units."""
    stretch_deviation: float = 0.0
    """Of the prior on the factor that calibrates the logits. At 0 they are left alone."""
    calibrates_each: bool = False
    """Whether each prior is judged after calibration. Noisy labels need a strong prior to rank rows well, and
    that alone leaves the probabilities too near the mean."""
    n_leaves: int = 8
    rows_in_leaf: int = 1
    learning_rate: float = 0.2
    patience: int = 15
    """Rounds of boosting with no gain, after which it stops."""


class Likelihood(ABC):
    """The chance of what is known about the labels, given each row's logits.

    Rows come in independent *units*, such as counted groups. Unless a subclass says otherwise, each row is
    one. Arrays of rows have a column for each logit.
    """

    n_classes: int

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of units."""

    @abstractmethod
    def loss(self, logits: Floats) -> tuple[Floats, Floats]:
        """Return each unit's negative log-likelihood, up to a constant, and its gradient in the logits."""

    @abstractmethod
    def information_roots(self, logits: Floats) -> Floats:
        """Return r such that a unit's Fisher information about a change d to one logit is (Σ r d)².

        For a unit of one row, that is the square root of the logit's information.
        """

    @abstractmethod
    def overall_shares(self) -> Floats:
        """Estimate each class's share of the rows, kept off zero."""

    @abstractmethod
    def take(self, units: Mask) -> Self: ...

    @property
    def n_logits(self) -> int:
        return logit_count(self.n_classes)

    @property
    def tuning(self) -> Tuning:
        return Tuning()

    @property
    def row_weights(self) -> Floats:
        """How many identical rows each row stands for."""
        return np.ones(len(self))

    def sums(self, by_row: Floats) -> Floats:
        """Add up each unit's rows."""
        return by_row

    def repeat(self, by_unit: Floats | Integers | Mask) -> np.ndarray:
        """Give each row its unit's value."""
        return by_unit

    def deal(self, rng: np.random.Generator) -> Integers:
        """Give each unit a fold, or -1 if it is never to be held out."""
        return rng.permutation(len(self)) % N_FOLDS

    def curvature(self, design: Design, logits: Floats, deviations: Floats) -> Curvature:
        """Approximate the posterior precision of coefficients with these prior deviations."""
        roots = self.information_roots(logits)
        information = design.squares(roots**2 / self.row_weights[:, None])
        information[-1] = (self.sums(roots) ** 2).sum(axis=0)
        return Curvature(1 + information * deviations[:, None] ** 2)
