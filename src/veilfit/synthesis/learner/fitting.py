"""Fitting curves, a kernel and sparse slopes together, and learning from noisy answers how much each counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from veilfit.arrays import Floats, Integers
from veilfit.learners.fourier import FourierModel
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.learner.attributes import Attribute
from veilfit.synthesis.learner.descent import Descent, Phase
from veilfit.synthesis.learner.design import Moments
from veilfit.synthesis.learner.features import FourierBasis
from veilfit.synthesis.learner.tuning import PRIOR, SCHEDULE, SIZES
from veilfit.tables.schema import Schema

_CONSTANT, _ATTRIBUTES = 0, 3
"""As `FourierBasis.parts` numbers them."""


@dataclass(frozen=True, eq=False)
class Allowance:
    """Some budget on a table, and about how many rows answer there."""

    table: PrivateTable
    n_rows: float
    rho: float


def fit(
    table: PrivateTable,
    domains: Sequence[Domain],
    classes: Classes,
    rho: float,
    rng: np.random.Generator,
    correlations: Allowance | None = None,
) -> FourierModel:
    """Fit a model whose rows hold a number or a category's code for each domain, at a cost of `rho`.

    `correlations` pays for the one question that is about the attributes alone.
    """
    basis = FourierBasis.of([Attribute.of(domain) for domain in domains], Schema(()), rng)
    coefficients = fit_basis(
        Allowance(table, classes.n_rows, rho), basis, np.zeros(0), classes, rng, correlations
    )
    return basis.model(coefficients, np.arange(len(domains)), np.arange(0))


def fit_basis(
    gradients: Allowance,
    basis: FourierBasis,
    sparse_means: Floats,
    classes: Classes,
    rng: np.random.Generator,
    correlations: Allowance | None = None,
) -> Floats:
    """Return the coefficients of a basis. `sparse_means` are those of its sparse features."""
    rho, parts, is_binary = gradients.rho, basis.parts, len(classes.counts) == 2
    additive, kernel = (
        (PRIOR.additive, PRIOR.kernel) if is_binary else (PRIOR.additive_of_many, PRIOR.kernel_of_many)
    )
    expected = np.array([PRIOR.intercept, kernel, PRIOR.sparse, *[additive] * 2 * len(basis.attributes)])
    descent = Descent(gradients.table, basis, classes, _moments(basis, sparse_means, rng), expected[parts])

    if len(basis.attributes) > 1 and not len(sparse_means):
        if correlations is None:
            correlations, rho = replace(gradients, rho=SCHEDULE.scatter * rho), (1 - SCHEDULE.scatter) * rho
        design = descent.design(SIZES.scattered)
        design = design.whitened(design.variances.max())
        descent.measure_scatter(correlations.table, correlations.n_rows, design, correlations.rho)

    strength = (classes.n_rows - classes.counts.max()) * np.sqrt(rho)
    phases = list(zip(SCHEDULE.shares, SCHEDULE.steps, SCHEDULE.heats, strict=True))
    if strength < SCHEDULE.thin_strength:
        phases = [(1.0, SCHEDULE.thin_steps, 0.0)]
    if strength > SCHEDULE.ample_strength:
        phases = list(SCHEDULE.ample)
    for_loss, for_intercepts = SCHEDULE.loss * rho, SCHEDULE.intercepts * rho
    for_temperature = 0 if is_binary or len(phases) == 1 else SCHEDULE.temperature * rho
    rho -= for_loss * (len(phases) - 1) + for_intercepts + for_temperature
    phase, spent = None, 0.0
    for share, n_steps, heat in phases:
        if phase is not None:
            descent.measure_loss(phase.design, for_loss)
            if not len(sparse_means) and descent.would_resolve(phase.design, SCHEDULE.curvature * rho):
                descent.measure_curvature(phase.design, SCHEDULE.curvature * rho)
                spent += SCHEDULE.curvature * rho
            descent.variances = _variances(phase, descent.coefficients, parts, expected)[parts]
        if not is_binary:
            # Where most residuals are small, the bound that the largest need would be wasted on them.
            least = max(SCHEDULE.least_clip, strength / SCHEDULE.unclipped_strength)
            clip = min(max(SCHEDULE.clip_by_loss * descent.unexplained, least), 1)
            descent.loss = replace(descent.loss, clip=clip)
        cost, spent = share * rho - spent, 0.0
        phase = descent.run(descent.design_for(cost), cost, n_steps, SCHEDULE.memory, heat)
    assert phase is not None
    if for_temperature and descent.loss.clip < 1:
        descent.sharpen(phase.design, for_temperature)
    descent.centre(phase.design, for_intercepts)
    descent.coefficients[0] += descent.loss.offsets
    return descent.coefficients


def _moments(basis: FourierBasis, sparse_means: Floats, rng: np.random.Generator) -> Moments:
    """A sparse row has a length of 1, shared among the columns about as their means are.

    The sparse columns are not centred, so their mean adds a direction that the diagonal does not show.
    """
    dense, diagonal = basis.covariance(rng), sparse_means / sparse_means.sum()
    shortfall = np.sqrt(np.append(np.zeros(len(dense)), diagonal * (sparse_means**2 / diagonal).sum() * 30))
    return Moments(dense, diagonal, shortfall[:, None])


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
