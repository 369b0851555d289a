"""Plain logistic regression by the same descent, with intervals that count both the sampling and the noise.

A long row gets less weight, by a rule that does not look at its class, so the true coefficients still solve the
equations. Clipping each gradient would move them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from veilfit.arrays import Floats
from veilfit.learners.logistic.predictor import LogisticPredictor
from veilfit.learners.logistic.terms import MISSING, NUMBER, Term, design_matrix
from veilfit.privacy.gradients import Curvature
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.learner.attributes import Attribute
from veilfit.synthesis.learner.descent import Allowance, Descent, Loss, Phase
from veilfit.synthesis.learner.design import Design, Moments, noise_edge, symmetric
from veilfit.synthesis.learner.tuning import INTERVALS

_BLOCK_ROWS = 2_048
_UNBOUNDED = 100.0
"""A variance that stretches an odds ratio's interval from a hundred millionth to a hundred million."""
_CAVEAT = (
    "The intervals allow for the sampling and for the privacy noise. A category that is too rare to name "
    "privately counts as missing."
)
_BY_PERSON = " Each person counts once, and their rows are taken to be as alike as rows can be."


@dataclass(frozen=True, eq=False)
class TermBasis:
    """The terms, centred. A number's unit is twice its standard deviation, which is about a flag's range."""

    attributes: Sequence[Attribute]
    terms: tuple[Term, ...]
    standardising: Floats
    """Takes a row of the design matrix to its features."""
    covariance: Floats
    """The features' second moments, if the columns were independent."""

    @classmethod
    def of(cls, attributes: Sequence[Attribute]) -> Self:
        terms, means, units, blocks = list[Term](), [0.0], [1.0], [np.ones((1, 1))]
        for place, attribute in enumerate(attributes):
            if not (found := _terms(place, attribute)):
                continue
            slots = np.column_stack([term.of(np.append(attribute.knots, np.nan)) for term in found])
            mean = attribute.shares @ slots
            deviations = np.hypot.reduce(np.sqrt(attribute.shares)[:, None] * (slots - mean))
            is_number = [term.level == NUMBER for term in found]
            unit = np.where(is_number & (deviations > 0), 2 * deviations, 1.0)
            if attribute.column.kind == "boolean" or set(attribute.knots) <= {0, 1}:
                unit[:] = 1
            features = (slots - mean) / unit
            blocks.append(
                features.T * attribute.shares @ features + INTERVALS.least_variance * np.eye(len(found))
            )
            terms, means, units = terms + found, means + list(mean), units + list(unit)
        standardising = np.diag(1 / np.array(units))
        standardising[0] -= np.divide(means, units)
        return cls(attributes, tuple(terms), standardising, linalg.block_diag(*blocks))

    @property
    def skews(self) -> Floats:
        """The skewness of each feature that is a number with over two values, and 0 for the others."""
        skews = np.zeros(len(self.covariance))
        for place, term in enumerate(self.terms, 1):
            attribute = self.attributes[term.column]
            if term.level == NUMBER and np.count_nonzero(shares := attribute.shares[:-1]) > 2:
                scores = 2 * (attribute.knots - term.fill) * self.standardising[place, place]
                skews[place] = shares @ scores**3
        return skews

    def project(self, matrix: Any, frame: pd.DataFrame) -> Iterator[Floats]:
        values = np.column_stack([each.values(frame) for each in self.attributes])
        centre, units = self.standardising[0] - np.eye(len(matrix))[0], self.standardising.diagonal()
        for start in range(0, max(len(frame), 1), _BLOCK_ROWS):
            with np.errstate(all="ignore"):
                features = design_matrix(self.terms, values[start : start + _BLOCK_ROWS]) * units + centre
            # A sparse product adds up each row by itself, in one order.
            yield sparse.csr_array(features) @ matrix


def _terms(place: int, attribute: Attribute) -> list[Term]:
    """The reference is the first of two categories, such as "no", and the commonest of more."""
    present, has_missing = attribute.shares[:-1], bool(attribute.shares[-1])
    if not present.any():
        return []
    if not attribute.column.is_category:
        mean = float(present @ attribute.knots / present.sum())
        return [Term(place, fill=mean), *[Term(place, MISSING)] * has_missing]
    reference = int(present.argmax()) if len(present) > 2 else 0
    fills = np.zeros(len(present)) if has_missing else present
    levels = [
        Term(place, code, reference, float(fill)) for code, fill in enumerate(fills) if code != reference
    ]
    return [*levels, *[Term(place, MISSING, reference)] * has_missing]


def fit_logistic(table: PrivateTable, basis: TermBasis, classes: Classes) -> LogisticPredictor:
    """Spend what is left on the correlations, the gradients, and last the curvature at the answer."""
    width, n_logits = len(basis.covariance), 1 if len(classes.counts) == 2 else len(classes.counts)
    rho = table.left
    moments = Moments(basis.covariance, np.zeros(0), np.zeros((width, 0)))
    descent = Descent(table, basis, classes, moments, np.full(width, INTERVALS.prior**2 / min(n_logits, 2)))
    descent.loss = replace(descent.loss, even=True)

    def radius() -> float:
        """As the noise falls below the sampling error, fewer rows are shortened, until the fit is the plain one."""
        signal = 2 * INTERVALS.gradients.share * rho * descent.curvatures.min() / width
        growth = max(signal / INTERVALS.clear_signal, 1) ** INTERVALS.radius_growth
        return min(INTERVALS.radius * growth, INTERVALS.widest_radius)

    def design() -> Design:
        return descent.design(width).whitened(INTERVALS.level / descent.curvatures.mean(), radius=radius())

    for share in INTERVALS.scatters:
        descent.measure_scatter(Allowance(table, classes.n_rows, share * rho), design())
    chosen = design()
    descent.measure_loss(descent.run(chosen, INTERVALS.warm_up, rho), INTERVALS.loss * rho)
    descent.measure_curvature(chosen, INTERVALS.reshaping * rho)
    chosen = design()
    descent.run(chosen, INTERVALS.warm_up, rho)
    phase = descent.run(chosen, INTERVALS.gradients, rho)
    curvature = _curvature(descent, chosen, table.left)
    coordinates, covariance = _posterior(
        phase, chosen.coordinates(descent.coefficients), curvature, descent.loss
    )

    # From coordinates, logit by logit, to each class's log odds against the first, in the columns' units.
    contrasts = np.ones((1, 1)) if n_logits == 1 else np.eye(n_logits)[1:] - np.eye(n_logits)[0]
    restating = np.kron(contrasts, basis.standardising @ chosen.coefficients(np.eye(width)))
    coefficients = (restating @ coordinates).reshape(len(contrasts), width)
    coefficients[:, 0] += contrasts @ descent.loss.offsets
    # Where the prior alone bounds an interval, its width would rest on a scale that was found through noise.
    covariance, prior = restating @ covariance @ restating.T, (restating**2).sum(axis=1) * INTERVALS.wider**2
    covariance += np.diag(
        np.where(covariance.diagonal() > INTERVALS.uninformed * prior, prior + _UNBOUNDED, 0)
    )
    # A long tail weighs less here than in the plain fit, and the slope along it may be another.
    tails = ((basis.skews / INTERVALS.long_tail) ** 2).clip(max=1) * (INTERVALS.radius / radius()) ** 2
    covariance += np.diag((INTERVALS.bend * tails * coefficients).ravel() ** 2)
    caveat = _CAVEAT + _BY_PERSON * (table.guarantee.unit == "person")
    return LogisticPredictor(basis.terms, coefficients, covariance, caveat)


def _curvature(descent: Descent, design: Design, rho: float) -> Floats:
    """Measure the slope of the summed gradients. It errs low, which widens the intervals."""
    n_logits, width = len(descent.loss.offsets), len(design.gains)
    query = Curvature("curvature", design.vectors, descent.point_for(design), descent.loss.variances)
    answer = descent.table.ask(query, rho)
    blocks = symmetric(answer).reshape(n_logits, n_logits, width, width).swapaxes(1, 2)
    matrix = blocks.reshape(n_logits * width, -1)
    values, vectors = linalg.eigh((matrix + matrix.T) / 2)
    if values[-1] < noise_edge(answer.deviation, len(values)) + answer.deviation:
        return 0 * matrix
    # Noise pushes eigenvalues apart by a known force, and undoing that leaves pure noise at about 0.
    gaps, variance = values[:, None] - values, (answer.deviation / Curvature.OFF_DIAGONAL) ** 2
    values = values - 2 * variance * (gaps / (gaps**2 + variance)).sum(axis=1)
    values = (values - INTERVALS.margin * answer.deviation).clip(0)
    values *= descent.loss.largest_variance / descent.loss.longest
    vectors /= np.tile(design.gains, n_logits)[:, None]
    return vectors * values @ vectors.T


def _posterior(phase: Phase, reached: Floats, curvature: Floats, loss: Loss) -> tuple[Floats, Floats]:
    """Solve the mean gradient for the coordinates, and return them with their covariance.

    The gradient's sampling variance is at most the curvature, over the residuals' divisor. That holds by person
    too: a mean of a person's rows varies no more than one of them does. The prior keeps the estimate finite, and
    must not narrow the intervals. So they come from a far wider prior, and reach across to that one's estimate.
    Where noise hides the curvature, as beside a column that separates the classes, the point `reached` stays.
    """
    errors = INTERVALS.misfit * curvature / loss.longest + np.diag(np.tile(phase.noise, len(loss.offsets)))
    gain = linalg.solve(errors, curvature, assume_a="pos").T
    information = gain @ curvature
    evidence = gain @ phase.mean_gradient.T.ravel() + information @ phase.mean_point.T.ravel()
    values, vectors = linalg.eigh((information + information.T) / 2)
    narrow, wide = (vectors / (values.clip(0) + 1 / spread**2) @ vectors.T for spread in (1, INTERVALS.wider))
    estimate = narrow @ (evidence + reached.T.ravel())
    gap = wide @ evidence - estimate
    return estimate, wide + np.outer(gap, gap)
