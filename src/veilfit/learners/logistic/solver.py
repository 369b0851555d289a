"""Maximum likelihood for multinomial logistic regression, and the covariance of the estimate.

With k classes and a flip rate f, a row whose classes have the probabilities p is labelled c with the chance
q_c = b + s p_c, where b = f / (k - 1) and s = 1 - k b. With W = diag(p) - pp', the Fisher information of its
logits is s² W diag(1/q) W. That is W when no label is flipped, and Fisher scoring is then Newton's method.

Separated classes and collinear terms leave the likelihood with no single maximum. A prior too wide to move any
other estimate gives it one, and shows those terms by their huge variance. They keep that variance. Their estimates
are then shrunk under a weakly informative prior, so that no predicted risk is 0 or 1.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse, special

from veilfit.arrays import Floats

Z95 = float(special.ndtri(0.975))

# These three are standard deviations of the log odds, across a term's usual range.
_VANISHING_PRIOR = 2_000.0
_UNDETERMINED = 20.0
_WEAK_PRIOR = 2.5

_TOLERANCE = 1e-7
"""The gain in log likelihood that a step must promise for another to follow. Near the top, each step squares it."""
_MOST_STEPS = 200
_FEW_PEOPLE = 20
"""With fewer people behind a term, the clustered variance is much too small. With one person, it is 0."""
_BLOCK_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class Rows:
    """What a model is fitted to."""

    design: Floats
    """A column of ones, then centred terms whose usual range is about 1."""
    labels: NDArray[np.int64]
    n_classes: int
    weights: Floats
    people: NDArray[np.int64] | None = None
    """Each row's person, numbered from 0."""
    flip_rate: float = 0.0

    def blocks(self) -> list[slice]:
        step = max(_BLOCK_CELLS // self.design.shape[1], 1024)
        return [slice(start, start + step) for start in range(0, len(self.labels), step)]


@dataclass(frozen=True, eq=False)
class Estimate:
    coefficients: Floats
    """Of shape (n_classes - 1, n_columns)."""
    covariance: Floats
    undetermined: NDArray[np.bool_]
    """Marks the coefficients on which the rows set no limit."""
    converged: bool


class _Likelihood:
    """The likelihood at some coefficients."""

    def __init__(self, rows: Rows, coefficients: Floats) -> None:
        floor = rows.flip_rate / (rows.n_classes - 1)
        self.rows, self.signal = rows, 1 - rows.n_classes * floor
        logits = np.vstack([np.zeros(len(rows.labels)), coefficients @ rows.design.T])
        self.risks = special.softmax(logits, axis=0)
        self.chances = np.maximum(floor + self.signal * self.risks, 1e-300)
        self.observed = rows.labels, np.arange(len(rows.labels))

    def loss(self) -> float:
        return float(-self.rows.weights @ np.log(self.chances[self.observed]))

    def residuals(self) -> Floats:
        """Return the gradient of the log likelihood in each row's logits."""
        residuals = -self.risks
        residuals[self.observed] += 1
        unflipped = 1.0
        if self.rows.flip_rate:
            unflipped = self.signal * self.risks[self.observed] / self.chances[self.observed]
        return residuals[1:] * (self.rows.weights * unflipped)

    def information(self) -> Floats:
        rows, risks = self.rows, self.risks
        n_logits, width = rows.n_classes - 1, rows.design.shape[1]
        ratios = risks / self.chances
        common = (risks * ratios).sum(axis=0)
        total = np.zeros((n_logits, width, n_logits, width))
        for a, b in combinations_with_replacement(range(n_logits), 2):
            curvature = risks[a + 1] * risks[b + 1] * (common - ratios[a + 1] - ratios[b + 1])
            if a == b:
                curvature += risks[a + 1] * ratios[a + 1]
            curvature *= rows.weights * self.signal**2
            # Rooted weights make the product symmetric, which halves its cost.
            roots = np.sqrt(np.maximum(curvature, 0))
            for block in rows.blocks():
                some = rows.design[block]
                if a == b:
                    rooted = some * roots[block, None]
                    total[a, :, a] += rooted.T @ rooted
                else:
                    total[a, :, b] += some.T @ (some * curvature[block, None])
            total[b, :, a] = total[a, :, b]
        return total.reshape(n_logits * width, -1)


def estimate(rows: Rows) -> Estimate:
    """Fit the coefficients. With people, the covariance is the cluster-robust sandwich. Without, weights count rows."""
    shares = np.bincount(rows.labels, rows.weights, rows.n_classes)
    start = np.zeros((rows.n_classes - 1, rows.design.shape[1]))
    start[:, 0] = np.log(shares[1:] / shares[0])
    precisions = np.full(start.shape, _VANISHING_PRIOR**-2)
    coefficients, converged = _maximise(rows, start, precisions)
    likelihood = _Likelihood(rows, coefficients)
    covariance = _inverse(likelihood.information(), precisions)
    undetermined = covariance.diagonal().reshape(start.shape) > _UNDETERMINED**2
    if rows.flip_rate:
        covariance = _about_true_labels(rows, coefficients, precisions)
    elif rows.people is not None:
        covariance = _clustered(likelihood, rows.people, covariance, precisions)
    undetermined[:, 0] = False
    if undetermined.any():
        shrunk = np.where(undetermined, _WEAK_PRIOR**-2, precisions)
        coefficients, _ = _maximise(rows, start, shrunk)
    return Estimate(coefficients, covariance, undetermined, converged)


def _inverse(information: Floats, precisions: Floats) -> Floats:
    matrix = information + np.diag(precisions.ravel())
    scales = np.outer(*2 * [np.sqrt(matrix.diagonal())])
    values, vectors = linalg.eigh(matrix / scales)
    # Rounding can swamp the prior, and must then leave a large variance rather than a negative one.
    return (vectors / np.maximum(values, np.finfo(float).eps)) @ vectors.T / scales


def _maximise(rows: Rows, coefficients: Floats, precisions: Floats) -> tuple[Floats, bool]:
    def at(point: Floats) -> tuple[_Likelihood, float]:
        likelihood = _Likelihood(rows, point)
        return likelihood, likelihood.loss() + float((precisions * point**2).sum()) / 2

    likelihood, loss = at(coefficients)
    for _ in range(_MOST_STEPS):
        gradient = likelihood.residuals() @ rows.design - precisions * coefficients
        step = _solve(likelihood.information(), precisions, gradient.ravel()).reshape(gradient.shape)
        promised = float((gradient * step).sum())
        if promised < _TOLERANCE:
            return coefficients + step, True
        for length in 0.5 ** np.arange(40):
            likelihood, lower = at(coefficients + length * step)
            if lower <= loss - length * promised / 4:
                break
        else:
            return coefficients, False
        coefficients, loss = coefficients + length * step, lower
    return coefficients, False


def _solve(information: Floats, precisions: Floats, gradient: Floats) -> Floats:
    try:
        return linalg.cho_solve(linalg.cho_factor(information + np.diag(precisions.ravel())), gradient)
    except linalg.LinAlgError:
        return _inverse(information, precisions) @ gradient


def _about_true_labels(rows: Rows, coefficients: Floats, precisions: Floats) -> Floats:
    """Return the mean squared error of a fit to flipped labels, as an estimate of the fit to the true ones.

    The two agree only if the model is exactly right: on a real table, intervals from the Fisher information
    covered 73% of the time. Unbiased estimates of the labels give the true labels' equations whatever the model,
    so take their sandwich, and add the square of the step to their root.
    """
    floor = rows.flip_rate / (rows.n_classes - 1)
    plain = _Likelihood(replace(rows, flip_rate=0.0), coefficients)
    unbiased = ((rows.labels == np.arange(rows.n_classes)[:, None]) - floor) / (1 - rows.n_classes * floor)
    naive = _inverse(plain.information(), precisions)
    influence = np.hstack([some[:, None] * rows.design for some in (unbiased - plain.risks)[1:]]) @ naive
    step, prior = influence.sum(axis=0), np.sqrt(precisions.ravel())[:, None] * naive
    covariance = influence.T @ influence + prior.T @ prior + np.outer(step, step)
    return covariance + np.diag(np.maximum(naive.diagonal() - covariance.diagonal(), 0))


def _clustered(
    likelihood: _Likelihood, people: NDArray[np.int64], naive: Floats, precisions: Floats
) -> Floats:
    """Return the sandwich estimate, with Stata's correction for small samples."""
    rows = likelihood.rows
    n_rows, size = len(rows.labels), len(naive)
    n_people = int(people.max()) + 1
    residuals = likelihood.residuals()
    places = people, np.arange(n_rows)
    scores = np.hstack([sparse.csr_array((some, places)) @ rows.design for some in residuals])
    correction = n_people / max(n_people - 1, 1) * (n_rows - 1) / max(n_rows - size, 1)
    # Kept as a sum of squares, since the huge variance of collinear terms would magnify any rounding.
    influence, prior = scores @ naive, np.sqrt(precisions.ravel())[:, None] * naive
    covariance = correction * influence.T @ influence + prior.T @ prior
    # Behind too few people, take the variance that there would be if each one's rows were all alike.
    rows_each = np.tile([_rows_each_if_few(term, people) for term in rows.design.T], len(residuals))
    shortfall = np.maximum(rows_each * naive.diagonal() - covariance.diagonal(), 0)
    return covariance + np.diag(shortfall)


def _rows_each_if_few(term: Floats, people: NDArray[np.int64]) -> float:
    """Return the size-weighted mean rows of the people in whom a term is unusual, or 0 if those are many."""
    unusual = term != np.median(term)
    sizes = np.bincount(people[unusual] if unusual.any() else people)
    return float(sizes @ sizes / sizes.sum()) if np.count_nonzero(sizes) < _FEW_PEOPLE else 0.0
