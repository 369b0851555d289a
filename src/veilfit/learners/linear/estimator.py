"""Additive logistic regression, with its penalty chosen by cross-validated log loss."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted, check_random_state

from veilfit import progress
from veilfit.learners.labelled import held_out_folds, read_labels
from veilfit.learners.linear.terms import Floats, Grid, basis
from veilfit.learners.threads import one_blas_thread
from veilfit.storage.state import State, Stored
from veilfit.tables.features.mixed import fit_features, read_features

_CS = 10 ** np.arange(-3, 3.1, 0.5)
"""Inverse strengths of the penalty, as in scikit-learn."""
_FIRST_C = 4
"""Where in `_CS` the search starts."""
_LEAST_GAIN = 0.01
"""The share of the held-out loss that a weaker penalty must save, for the search to go further."""
_DENSE_CELLS = 20_000_000
_BLOCK_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """Each class's logit is its intercept plus one effect for each column, read off at the row's value."""

    kind: ClassVar[str] = "linear"
    probabilistic: ClassVar[bool] = True
    embeds_rows: ClassVar[bool] = False

    grid: Grid
    effects: Floats
    """Of shape (n_slots, n_classes). The value 0 has no effect, so sparse rows need not be filled in."""
    intercepts: Floats

    @classmethod
    def constant(cls, n_features: int, shares: Floats) -> Self:
        """Return the model that gives every row these probabilities."""
        grid = Grid(np.zeros(n_features), np.arange(n_features + 1))
        return cls(grid, np.zeros((2 * n_features, len(shares))), np.log(shares))

    @classmethod
    def of(cls, grid: Grid, effects: Floats, intercepts: Floats) -> Self:
        """Move each column's effect at 0 into the intercepts."""
        n_features = len(grid.starts) - 1
        at_zero = sparse.diags_array(grid.weights(np.zeros((1, n_features))).toarray()[0])
        column_of_slot = np.repeat(np.arange(n_features), np.diff(grid.slot_starts))
        offsets = np.add.reduceat(at_zero @ effects, grid.slot_starts[:-1])
        return cls(grid, effects - offsets[column_of_slot], intercepts + offsets.sum(axis=0))

    def scores(self, X: Any) -> Floats:
        return special.softmax(self.logits(X), axis=1)

    def logits(self, X: Any) -> Floats:
        step = X.shape[0] if sparse.issparse(X) else max(_BLOCK_CELLS // X.shape[1], 1024)
        logits = [self.grid.weights(X[at : at + step]) @ self.effects for at in range(0, X.shape[0], step)]
        return np.concatenate(logits) + self.intercepts

    def to_state(self) -> State:
        return {**self.grid.to_state(), "effects": self.effects, "intercepts": self.intercepts}

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> Self:
        grid = Grid.from_state(stored, n_features)
        effects = stored.floats("effects", (int(grid.slot_starts[-1]), n_classes))
        intercepts = stored.floats("intercepts", (n_classes,))
        stored.require(np.abs(np.append(effects, intercepts)).max() < 1e100, "its effects are too large")
        return cls(grid, effects, intercepts)


class LinearClassifier(ClassifierMixin, BaseEstimator):
    """Penalised logistic regression with a curve for each number. It suits tables with few cases.

    The penalty is ridge. A second pass weighs each column by its effect in the first, as the adaptive group
    lasso does, and is kept if it predicts held-out rows better. The intercept is free and the classes are
    not reweighted, so the mean probability of a class is its rate in the training rows.

    Parameters
    ----------
    random_state : int, RandomState or None
        Chooses the folds.

    Attributes
    ----------
    held_out_ : list of (rows, losses)
        For each fold, its rows and their log losses under the chosen penalty.
    """

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        features = fit_features(self, X)
        self.classes_, labels = read_labels(y, features.shape[0])
        folds = held_out_folds(labels, check_random_state(self.random_state))
        grid = Grid.of(features)
        weights = grid.weights(features.values)
        terms, owners = basis(grid, features, weights)
        if not len(owners):
            self.held_out_: list[tuple[NDArray[np.int64], Floats]] = []
            self.predictor_ = LinearPredictor.constant(features.shape[1], np.bincount(labels) / len(labels))
            return self
        design = weights @ terms
        centre = np.zeros(len(owners))
        if not sparse.issparse(features.values) and np.prod(design.shape) <= _DENSE_CELLS:
            # Centred terms take L-BFGS a fraction of the steps.
            centre = design.mean(axis=0)
            design = design.toarray() - centre
        with progress.task("Choosing the penalty") as advance, one_blas_thread(), warnings.catch_warnings():
            # A weak penalty on separable classes converges slowly, and the held-out loss judges the result.
            warnings.simplefilter("ignore", ConvergenceWarning)
            fitted, losses = _search(design, labels, owners, folds, advance)
        self.held_out_ = list(zip(folds, losses, strict=True))
        effects = terms @ fitted.coefficients
        self.predictor_ = LinearPredictor.of(grid, effects, fitted.intercepts - centre @ fitted.coefficients)
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self, "predictor_")
        return self.predictor_.scores(read_features(self, X).values)

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


@dataclass(frozen=True, eq=False)
class _Fit:
    coefficients: Floats
    """Of shape (n_terms, n_classes)."""
    intercepts: Floats

    def losses(self, design: Any, labels: NDArray[np.int64]) -> Floats:
        logits = design @ self.coefficients + self.intercepts
        return -special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]


class _Path:
    """Ridge fits to some rows, each started from the last. A term's penalty is divided by its scale squared."""

    def __init__(self, design: Any, labels: NDArray[np.int64], scales: Floats) -> None:
        self.design, self.labels, self.scales = design * scales, labels, scales
        # The tolerance is on the mean gradient, which shrinks with the share of rows outside the largest class.
        rare = 1 - np.bincount(labels).max() / len(labels)
        self.solver = LogisticRegression(warm_start=True, tol=2e-3 * rare, max_iter=200)

    def fit(self, C: float) -> _Fit:
        solver = self.solver.set_params(C=C).fit(self.design, self.labels)
        coefficients, intercepts = solver.coef_.T * self.scales[:, None], solver.intercept_.copy()
        if len(intercepts) == 1:
            return _Fit(coefficients * [-0.5, 0.5], intercepts * [-0.5, 0.5])
        return _Fit(coefficients, intercepts)


@dataclass(frozen=True, eq=False)
class _Trial:
    C: float
    fits: list[_Fit]
    losses: list[Floats]

    @property
    def loss(self) -> float:
        return float(np.concatenate(self.losses).mean())


def _search(
    design: Any, labels: NDArray[np.int64], owners: NDArray[np.int64], folds: list[Any], advance: Any
) -> tuple[_Fit, list[Floats]]:
    """Return the fit to all the rows under the best penalty, and that penalty's losses on each fold."""
    even = np.ones(len(owners))
    if not folds:
        return _Path(design, labels, even).fit(1.0), []
    trained = [np.delete(np.arange(len(labels)), fold) for fold in folds]
    held = [(design[fold], labels[fold]) for fold in folds]

    def best(scales: list[Floats], first: int) -> _Trial:
        paths = [_Path(design[rows], labels[rows], some) for rows, some in zip(trained, scales, strict=True)]

        def trial(C: float) -> _Trial:
            fits = [path.fit(C) for path in paths]
            advance(1)
            return _Trial(C, fits, [fit.losses(*rows) for fit, rows in zip(fits, held, strict=True)])

        found = start = trial(_CS[first])
        for direction in (_CS[first + 1 :], _CS[:first][::-1]):
            for C in direction:
                last, found = found, min(found, trial(C), key=lambda tried: tried.loss)
                if found is last or (C > start.C and found.loss > (1 - _LEAST_GAIN) * last.loss):
                    break
            if found is not start:
                break
        return found

    ridge = best([even] * len(folds), _FIRST_C)
    # Each fold's scales come from its own training rows, so the two losses are comparable.
    scales = [_scales(fit, design, owners) for fit in ridge.fits]
    adaptive = best(scales, int(_CS.searchsorted(ridge.C)))
    whole = _Path(design, labels, even).fit(ridge.C)
    if adaptive.loss >= ridge.loss:
        return whole, ridge.losses
    return _Path(design, labels, _scales(whole, design, owners)).fit(adaptive.C), adaptive.losses


def _scales(fit: _Fit, design: Any, owners: NDArray[np.int64]) -> Floats:
    """Return for each term the size of its column's coefficients, relative to the average column's."""
    sizes = np.sqrt(np.bincount(owners, (fit.coefficients**2).sum(axis=1)))[owners]
    return sizes / (np.sqrt(np.mean(sizes**2)) or 1)
