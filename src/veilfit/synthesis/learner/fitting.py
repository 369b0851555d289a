"""Fitting curves, a kernel and sparse slopes together, and learning from noisy answers how much each counts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from veilfit.arrays import Floats, Integers
from veilfit.learners.fourier import FourierModel
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.learner.attributes import Attribute
from veilfit.synthesis.learner.copula import rank_correlations, simulated_rows
from veilfit.synthesis.learner.descent import Allowance, Descent, Phase
from veilfit.synthesis.learner.design import Moments
from veilfit.synthesis.learner.features import FourierBasis
from veilfit.synthesis.learner.tuning import PRIOR, SCHEDULE, SIZES
from veilfit.tables.schema import Schema

_CONSTANT, _ATTRIBUTES = 0, 3
"""As `FourierBasis.parts` numbers them."""


def fit(
    table: PrivateTable,
    domains: Sequence[Domain],
    classes: Classes,
    rho: float,
    rng: np.random.Generator,
    correlations: Allowance | None = None,
    *,
    ranked: bool = False,
) -> FourierModel:
    """Fit a model whose rows hold a number or a category's code for each domain, at a cost of `rho`.

    `correlations` pays for the questions about the attributes alone. If the domains are `ranked`, the best predictor
    first, the later ones are expected to have smaller effects.
    """
    weights = 1 / np.arange(1, len(domains) + 1) ** (ranked * PRIOR.rank_decay)
    attributes = [replace(Attribute.of(d), weight=weight) for d, weight in zip(domains, weights, strict=True)]
    basis = FourierBasis.of(attributes, Schema(()))
    gradients = Allowance(table, classes.n_rows, rho)
    basis, coefficients = fit_basis(gradients, basis, np.zeros(0), classes, rng, correlations)
    return basis.model(coefficients, np.arange(len(domains)), np.arange(0))


def fit_basis(
    gradients: Allowance,
    basis: FourierBasis,
    sparse_means: Floats,
    classes: Classes,
    rng: np.random.Generator,
    correlations: Allowance | None = None,
) -> tuple[FourierBasis, Floats]:
    """Return the basis with its kernel, and its coefficients. `sparse_means` are those of its sparse features."""
    attributes, expected = (
        basis.attributes,
        PRIOR.two_classes if len(classes.counts) == 2 else PRIOR.more_classes,
    )
    is_joint = len(attributes) > 1 and not len(sparse_means)
    if correlations is None:
        share = SCHEDULE.correlations * is_joint
        correlations, gradients = gradients.part(share), gradients.part(1 - share)

    ranks = np.eye(len(attributes))
    if is_joint:
        ranks = rank_correlations(correlations.part(SCHEDULE.ranks), attributes, classes.levels)
    simulated = simulated_rows(attributes, ranks, rng)
    # Few cases cannot show interactions, and the kernel's features would only take budget from the columns'.
    signal = strength(classes, gradients.rho)
    if is_joint and SCHEDULE.stages(signal) is not SCHEDULE.thin:
        basis = basis.with_kernel(simulated, expected.whitening, rng)
    kernel = expected.kernel * min(signal / PRIOR.kernel_strength, 1)
    variances = [PRIOR.intercept, kernel, PRIOR.sparse, *[expected.additive] * 2 * len(attributes)]
    moments = _moments(basis.covariance(simulated), sparse_means)
    descent = Descent(gradients.table, basis, classes, moments, np.array(variances)[basis.parts])
    if is_joint:
        design = descent.design(SIZES.scattered)
        descent.measure_scatter(
            correlations.part(1 - SCHEDULE.ranks), design.whitened(design.variances.max())
        )

    _descend(descent, gradients.rho, basis.parts, np.array(variances))
    descent.coefficients[0] += descent.loss.offsets
    return basis, descent.coefficients


def _descend(descent: Descent, rho: float, parts: Integers, expected: Floats) -> None:
    """Run the phases. Between them, measure the loss and, if the noise allows, its curvature; and revise the prior."""
    signal = strength(descent.classes, rho)
    stages = SCHEDULE.stages(signal)
    may_clip = len(descent.loss.offsets) > 1 and len(stages) > 1
    for_loss, for_curvature = SCHEDULE.loss * rho, SCHEDULE.curvature * rho
    for_intercepts, for_temperature = SCHEDULE.intercepts * rho, SCHEDULE.temperature * rho * may_clip
    rho -= for_loss * len(stages) * (len(stages) > 1) + for_intercepts + for_temperature

    phase = descent.run(descent.design_for(stages[0], rho), stages[0], rho)
    for stage in stages[1:]:
        descent.measure_loss(phase, for_loss)
        if not len(descent.moments.diagonal) and descent.would_resolve(phase.design, for_curvature):
            descent.measure_curvature(phase.design, for_curvature)
            stage = replace(stage, share=stage.share - for_curvature / rho)
        descent.variances = _variances(phase, descent.coefficients, parts, expected)[parts]
        if may_clip:
            # Where most residuals are small, the bound that the largest need would be wasted on them.
            clip = max(descent.unexplained, SCHEDULE.least_clip, signal / SCHEDULE.unclipped_strength)
            descent.loss = replace(descent.loss, clip=min(clip, 1))
        phase = descent.run(descent.design_for(stage, rho), stage, rho)
    if len(stages) > 1:
        descent.measure_loss(phase, for_loss)
    if descent.loss.clip < 1:
        descent.sharpen(phase.design, for_temperature)
    descent.centre(phase.design, for_intercepts)


def strength(classes: Classes, rho: float) -> float:
    """The rows outside the largest class, over about the noise that one question at this cost would get."""
    return float((classes.n_rows - classes.counts.max()) * np.sqrt(rho))


def _moments(dense: Floats, sparse_means: Floats) -> Moments:
    """A sparse row has a length of 1, shared among the columns about as their means are.

    The sparse columns are not centred, so their mean adds a direction that the diagonal does not show.
    """
    diagonal = sparse_means / sparse_means.sum()
    shortfall = np.sqrt(SCHEDULE.sparse_margin * diagonal) * sparse_means.sum()
    return Moments(dense, diagonal, np.append(np.zeros(len(dense)), shortfall)[:, None])


def _variances(phase: Phase, coefficients: Floats, parts: Integers, expected: Floats) -> Floats:
    """Estimate each part's variance as its coefficients' squares over how many are determined (MacKay's update).

    A part that the answers say little about stays near what is expected of it, scaled as the attributes are.
    """
    directions = phase.design.directions
    counts = np.bincount(parts, (directions * directions) @ phase.determined, len(expected))
    squares = np.bincount(parts, (coefficients**2).sum(axis=1), len(expected)) / expected
    scale = (squares[_ATTRIBUTES::2].sum() + 1) / (counts[_ATTRIBUTES::2].sum() + 1)
    factors = (squares + PRIOR.firmness * scale) / (counts + PRIOR.firmness)
    factors[_CONSTANT] = max(factors[_CONSTANT], 1)
    return expected * factors
