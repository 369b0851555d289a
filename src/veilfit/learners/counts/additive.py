"""The most probable additive model given the counts, and the prior variances that the counts support.

The objective is the counts' loss plus Σ θ²/(2 variance). It is minimised by L-BFGS, started from the
inverse of the counts' Fisher information. The same matrix tells how well the counts determine each
coefficient, which is what MacKay's update of the variances needs.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import linalg, sparse

from veilfit.learners.counts.basis import Prior
from veilfit.learners.counts.lbfgs import minimise
from veilfit.learners.counts.likelihood import CountedGroups, Floats, count_loss, label_variances

MANY_CLASSES = 8
_INTERCEPT_VARIANCE = 100.0
_LOGIT_VARIANCE = 4.0
_POOLING = 1.0


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    """Coefficients, with a column per logit, and their prior variances. The intercept comes last in both."""

    coefficients: Floats
    variances: Floats
    converged: bool = False

    def scaled(self, factor: float) -> "AdditiveFit":
        """Multiply every prior variance but the intercept's."""
        return replace(self, variances=np.append(self.variances[:-1] * factor, self.variances[-1]))


class AdditiveProblem:
    """Some groups, and the design matrix of their rows."""

    def __init__(self, design: sparse.csr_array, prior: Prior, groups: CountedGroups) -> None:
        self.design, self.prior, self.groups = design, prior, groups
        self._transposed, self._shapes_transposed = design.T, prior.shapes.T
        self._first_variance = _LOGIT_VARIANCE / max(prior.spread, 1.0)
        n_coefficients = prior.shapes.shape[1] + 1
        # Adding groups together with random signs keeps the information in expectation, at a bounded cost.
        self._n_sums = min(len(groups), max(6 * n_coefficients, 1024))
        small, large = sorted([self._n_sums, n_coefficients])
        self.is_small = small**2 * large <= 3e8 + 2000 * design.nnz and small * large <= 2e7

    def take(self, chosen: NDArray[np.bool_]) -> "AdditiveProblem":
        return AdditiveProblem(self.design[self.groups.rows(chosen)], self.prior, self.groups.take(chosen))

    def start(self) -> AdditiveFit:
        """Return the model that predicts the overall shares."""
        n_shapes = self.prior.shapes.shape[1]
        coefficients = np.vstack([np.zeros((n_shapes, self.groups.n_logits)), self.groups.overall_logits()])
        return AdditiveFit(
            coefficients, np.append(np.full(n_shapes, self._first_variance), _INTERCEPT_VARIANCE)
        )

    def logits(self, coefficients: Floats) -> Floats:
        return self.design @ (self.prior.shapes @ coefficients[:-1]) + coefficients[-1]

    def reweigh(self, fit: AdditiveFit, level: float) -> AdditiveFit:
        """Share out the prior variance by what the counts favour, and solve again.

        MacKay's variance for some coefficients is their sum of squares over how many of them the counts
        determine. Here a coefficient's is drawn towards its shape's, that towards its column's, and that
        towards the whole model's. The last is held at `level` times its first value: left free, it grows
        until the fit is far too sure of itself.
        """
        # Only the sum over classes is needed, so a sample of them will do, from the rarest to the commonest.
        n_logits = self.groups.n_logits
        parts = np.array_split(np.argsort(self.groups.overall_logits()), min(n_logits, MANY_CLASSES))
        curvatures = self._curvatures(fit, [part[len(part) // 2] for part in parts])
        determined = np.sum(
            [len(p) * each.determined() for p, each in zip(parts, curvatures, strict=True)], axis=0
        )[:-1]
        squares = (fit.coefficients[:-1] ** 2).sum(axis=1)
        squares *= (determined.sum() + 1e-12) / (squares.sum() + 1e-12)
        relative, pooling = np.ones(len(squares)), _POOLING * n_logits
        for family in (*self.prior.families, np.arange(len(squares))):
            relative = (np.bincount(family, squares)[family] + pooling * relative) / (
                np.bincount(family, determined)[family] + pooling
            )
        variances = np.append(level * self._first_variance * relative, _INTERCEPT_VARIANCE)
        return self.solve(replace(fit, variances=variances))

    def solve(self, fit: AdditiveFit, most_steps: int = 40) -> AdditiveFit:
        """Minimise the objective under the variances of `fit`, from its coefficients."""
        curvatures = self._curvatures(fit, list(range(self.groups.n_logits)))
        deviations = np.sqrt(fit.variances)[:, None]

        def objective(standardised: Floats) -> tuple[float, Floats]:
            losses, by_row = count_loss(self.groups, self.logits(standardised * deviations))
            gradient = np.vstack([self._shapes_transposed @ (self._transposed @ by_row), by_row.sum(axis=0)])
            return losses.sum() + np.vdot(
                standardised, standardised
            ) / 2, gradient * deviations + standardised

        def precondition(gradient: Floats) -> Floats:
            step = np.column_stack(
                [each.solve(part) for each, part in zip(curvatures, gradient.T.copy(), strict=True)]
            )
            # Adding the same to every class changes no probability, and the prior puts that part at zero.
            return step if len(curvatures) == 1 else step - step.mean(axis=1, keepdims=True)

        # The loss is a sum over classes, and each may stop as far from its optimum.
        tolerance = (0.02 + 3e-5 * len(self.groups)) * max(self.groups.n_logits / 3, 1)
        start = fit.coefficients / deviations
        solution, converged = minimise(objective, precondition, start, tolerance, most_steps)
        return AdditiveFit(solution * deviations, fit.variances, converged)

    def _curvatures(self, fit: AdditiveFit, logits: list[int]) -> "list[_Curvature]":
        """Return the information about some logits' coefficients, leaving out the coupling of classes."""
        groups, lengths = self.groups, np.diff(self.groups.starts)
        by_row = label_variances(self.logits(fit.coefficients))
        signs = np.random.default_rng(0).choice([-1.0, 1.0], size=(len(groups), 1))
        by_group = signs / np.sqrt(groups.count_variances(by_row))
        weights = (by_row * groups.weights[:, None] * np.repeat(by_group, lengths, axis=0)).T[logits]
        sums = np.repeat(np.arange(len(groups), dtype=np.int32) % self._n_sums, lengths)
        deviations, design = np.sqrt(fit.variances), self.design
        shapes = (self._shapes_transposed * deviations[:-1, None]).tocsr()
        curvatures = []
        for column in np.ascontiguousarray(weights):
            intercept = np.bincount(sums, column, self._n_sums) * deviations[-1]
            if self.is_small:
                cells = np.zeros((design.shape[1], self._n_sums))
                _add_rows(design.indptr, design.indices, design.data, column, sums, cells)
                root = np.vstack([shapes @ cells, intercept]).T
            else:
                starts = np.arange(len(sums) + 1, dtype=np.int32)
                adder = sparse.csc_array((column, sums, starts), shape=(self._n_sums, len(sums))).tocsr()
                root = sparse.hstack([adder @ design @ shapes.T, intercept[:, None]])
            curvatures.append(_Curvature(root))
        return curvatures


@njit(cache=True, nogil=True)
def _add_rows(starts: Any, columns: Any, values: Floats, weights: Floats, sums: Any, totals: Floats) -> None:
    """Add each weighted row of a CSR matrix to the column of `totals` that `sums` names."""
    for row in range(len(weights)):
        for entry in range(starts[row], starts[row + 1]):
            totals[np.uint32(columns[entry]), np.uint32(sums[row])] += weights[row] * values[entry]


class _Curvature:
    """I + RᵀR for a root R of the information. For a sparse R, only its diagonal is kept."""

    def __init__(self, root: Floats | sparse.sparray) -> None:
        self._upper: Any = None
        self._removed: Any = None
        if sparse.issparse(root):
            self._diagonal = 1 + (root**2).sum(axis=0)
            return
        is_wide = root.shape[0] < root.shape[1]
        gram = root @ root.T if is_wide else root.T @ root
        gram.flat[:: len(gram) + 1] += 1 + 1e-13 * np.trace(gram)
        upper = linalg.cholesky(gram.T, overwrite_a=True, check_finite=False)
        if is_wide:  # By Woodbury's identity, the inverse is I - BᵀB for this smaller B.
            self._removed = linalg.solve_triangular(upper, root, trans="T", check_finite=False)
        else:
            self._upper = upper

    def solve(self, vector: Floats) -> Floats:
        if self._removed is not None:
            return vector - self._removed @ vector @ self._removed
        if self._upper is not None:
            return linalg.blas.dtrsv(self._upper, linalg.blas.dtrsv(self._upper, vector, trans=1))
        return vector / self._diagonal

    def determined(self) -> Floats:
        """Return the share of each coefficient's prior variance that the counts remove."""
        if self._removed is not None:
            return np.clip((self._removed**2).sum(axis=0), 0, 1)
        return np.clip(1 - np.diag(linalg.lapack.dpotri(self._upper)[0]), 0, 1)
