"""From labelled rows to a plain logistic model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from veilfit.errors import counted, listing, warn
from veilfit.learners.labelled import read_labels
from veilfit.learners.logistic.predictor import LogisticPredictor
from veilfit.learners.logistic.solver import Rows, estimate
from veilfit.learners.logistic.terms import NUMBER, Term, design_matrix, informative, plain_terms
from veilfit.tables import limits
from veilfit.tables.features.mixed import Features

MOST_COEFFICIENTS = 2_000
_MOST_CELLS = 250_000_000
_CASES_FOR_EACH_TERM = 10
"""The usual rule, below which odds ratios tend to be exaggerated."""
_FEWEST_EFFECTIVE_CASES = 50
"""For randomised labels. With less information than this many true cases give, the estimate is far from normal."""


@dataclass(frozen=True, eq=False)
class LogisticFit:
    predictor: LogisticPredictor
    undetermined: NDArray[np.bool_]
    """Marks the terms that separate the classes or repeat other terms."""


def fit_terms(
    terms: Sequence[Term],
    X: Any,
    labels: NDArray[np.int64],
    *,
    weights: NDArray[np.float64] | None = None,
    people: NDArray[np.int64] | None = None,
    flip_rate: float = 0.0,
) -> LogisticFit:
    """Fit some terms to rows of numbers and category codes. `labels` holds each of 0 to k - 1."""
    n_classes = int(labels.max()) + 1
    remedy = "Leave columns out with --drop, or use --classifier linear."
    limits.check((1 + len(terms)) * (n_classes - 1), MOST_COEFFICIENTS, "The model", "coefficients", remedy)
    limits.check((1 + len(terms)) * len(labels), _MOST_CELLS, "The encoded table", "values", remedy)
    design = design_matrix(terms, X)
    centres, scales = np.zeros(1 + len(terms)), np.ones(1 + len(terms))
    for place, term in enumerate(terms, 1):
        values = design[:, place]
        if term.level == NUMBER:
            low, centres[place], high = np.quantile(values, [0.05, 0.5, 0.95])
            scales[place] = high - low or np.ptp(values) or 1
        else:
            centres[place] = values.mean()
        design[:, place] = (values - centres[place]) / scales[place]
    kept = informative(terms, design[:, 1:])
    if len(kept) < len(terms):
        places = [0, *(place + 1 for place in kept)]
        design, centres, scales = np.asfortranarray(design[:, places]), centres[places], scales[places]
    weights = np.ones(len(labels)) if weights is None else weights
    found = estimate(Rows(design, labels, n_classes, weights, people, flip_rate))
    to_units = np.diag(1 / scales)
    to_units[0, 1:] = -centres[1:] / scales[1:]
    each_class = np.kron(np.eye(n_classes - 1), to_units)
    predictor = LogisticPredictor(
        tuple(terms[place] for place in kept),
        found.coefficients @ to_units.T,
        each_class @ found.covariance @ each_class.T,
    )
    if not found.converged:
        predictor = predictor.withheld("There are no intervals, since the fit did not converge.")
    return LogisticFit(predictor, found.undetermined[:, 1:].max(axis=0))


class LogisticClassifier(BaseEstimator):
    """Unpenalised logistic regression on plain terms. It tells the user what its intervals are worth."""

    def fit(
        self, X: Features, y: Any, people: NDArray[np.int64] | None = None, flip_rate: float = 0.0
    ) -> Self:
        """`people` numbers each row's person. `flip_rate` is the chance that a label was changed at random."""
        self.classes_, labels = read_labels(y, X.shape[0])
        fit = fit_terms(plain_terms(X, labels), X.values, labels, people=people, flip_rate=flip_rate)
        predictor, n_terms = fit.predictor, len(fit.predictor.terms)
        cases = _effective_cases(labels, flip_rate)
        if flip_rate and cases < _FEWEST_EFFECTIVE_CASES:
            predictor = predictor.withheld(
                f"There are no intervals. The randomised labels say only as much as {counted(int(cases), 'true case')} "
                "would, which is too little for intervals to hold. Ask for a release with a larger epsilon."
            )
        elif predictor.covariance is not None:
            predictor = replace(predictor, caveat=_caveat(people, flip_rate))
        if cases < _CASES_FOR_EACH_TERM * n_terms:
            warn(
                f"The rarest class {'is worth' if flip_rate else 'has'} {counted(int(cases), 'row')}, which is few "
                f"for {counted(n_terms, 'coefficient')}: {_CASES_FOR_EACH_TERM} for each is the usual least. Expect "
                "exaggerated odds ratios and risks. Leave columns out with --drop, or use --classifier linear."
            )
        # The columns that a decoder derives are named by their places, and repeat each other by design.
        names = (X.names[predictor.terms[place].column] for place in np.flatnonzero(fit.undetermined))
        if (columns := list(dict.fromkeys(names))) and X.names != tuple(map(str, range(X.shape[1]))):
            warn(
                f"The rows set no limit on an odds ratio of {listing(columns)}. Such a column separates the "
                "classes, has a category that lacks a class, or repeats other columns. The ratio is shrunk towards "
                "1, and its interval is very wide."
            )
        self.predictor_ = predictor
        return self


def _effective_cases(labels: NDArray[np.int64], flip_rate: float) -> float:
    """Return the rows of the rarest class or, for randomised labels, as many as would tell its rate as well."""
    counts = np.bincount(labels)
    if not flip_rate:
        return float(counts.min())
    floor = flip_rate / (len(counts) - 1)
    released = counts.min() / len(labels)
    return float(len(labels) * max(released - floor, 0) ** 2 / released)


def _caveat(people: NDArray[np.int64] | None, flip_rate: float) -> str:
    if people is not None:
        return f"The intervals allow for the rows belonging to {people.max() + 1:,} people."
    allowed = "allow for the randomised labels, and " if flip_rate else ""
    return f"The intervals {allowed}take each row for a different person."
