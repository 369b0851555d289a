"""The most probable additive model under any likelihood, and the prior variances that the data support.

The objective is the loss plus Σ θ²/(2 variance). It is minimised by L-BFGS, started from the inverse of the
Fisher information. The same matrix tells how well the data determine each coefficient, which is what MacKay's
update of the variances needs.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from veilfit.arrays import Floats, Integers
from veilfit.learners.additive.basis import Design
from veilfit.learners.additive.curvature import Curvature
from veilfit.learners.additive.lbfgs import minimise
from veilfit.learners.likelihoods.likelihood import Tuning
from veilfit.learners.logits import logits_of


class Objective(Protocol):
    """The part of a `Likelihood` that one fit needs."""

    def __len__(self) -> int: ...

    def loss(self, logits: Floats) -> tuple[Floats, Floats]: ...

    def curvature(self, design: Any, logits: Floats, deviations: Floats) -> Curvature: ...


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    coefficients: Floats
    variances: Floats
    """Of the prior, for each coefficient but the intercept."""
    determined: Floats
    """See `Curvature.determined`."""
    intercept_means: Floats
    intercept_variance: float
    converged: bool = False

    @classmethod
    def start(cls, design: Design, shares: Floats, tuning: Tuning) -> Self:
        """Return the model that gives every row the classes' shares."""
        size, intercepts = len(design.centre), logits_of(shares)
        coefficients = np.vstack([np.zeros((size, len(intercepts))), intercepts])
        variances = np.full(size, tuning.logit_variance / max(design.spread, 1.0))
        return cls(coefficients, variances, np.zeros(size), intercepts, tuning.intercept_variance)

    def under(self, variances: Floats) -> Self:
        return replace(self, variances=variances)

    def updated_variances(
        self, usual: Floats, families: Iterable[Integers], *, keep_level: bool = False
    ) -> Floats:
        """Apply MacKay's rule: a family's variance is its sum of squares over its determined coefficients.

        Each is drawn towards that of the wider family before it, and the first towards `usual`. `keep_level`
        only shares the variance out: left free, it can grow until the fit is far too sure of itself.
        """
        squares, pooling = (self.coefficients[:-1] ** 2).sum(axis=1) / usual, 1
        if keep_level:
            pooling = self.coefficients.shape[1]
            squares *= (self.determined.sum() + 1e-12) / (squares.sum() + 1e-12)
        relative = np.ones(len(usual))
        for family in families:
            total, count = np.bincount(family, squares)[family], np.bincount(family, self.determined)[family]
            relative = (total + pooling * relative) / (count + pooling)
        return usual * relative


def solve(
    design: Design,
    likelihood: Objective,
    fit: AdditiveFit,
    most_steps: int = 40,
    offsets: Floats | float = 0.0,
) -> AdditiveFit:
    """Minimise the objective under the variances of `fit`, from its coefficients. `offsets` add to the logits."""
    deviations = np.sqrt(np.append(fit.variances, fit.intercept_variance))
    curvature = likelihood.curvature(design, design.logits(fit.coefficients) + offsets, deviations)
    scale, means = deviations[:, None], np.zeros_like(fit.coefficients)
    means[-1] = fit.intercept_means

    def objective(standardised: Floats) -> tuple[float, Floats]:
        losses, gradient = likelihood.loss(design.logits(means + standardised * scale) + offsets)
        penalty = np.vdot(standardised, standardised) / 2
        return losses.sum() + penalty, design.transposed(gradient) * scale + standardised

    # The loss is a sum over classes, and each may stop as far from its optimum.
    tolerance = (0.02 + 3e-5 * len(likelihood)) * max(fit.coefficients.shape[1] / 3, 1)
    start = (fit.coefficients - means) / scale
    solution, converged = minimise(objective, curvature.solve, start, tolerance, most_steps)
    return replace(
        fit,
        coefficients=means + solution * scale,
        determined=curvature.determined()[:-1],
        converged=converged,
    )
