"""A Gaussian C-SVM that chooses its own C and gamma."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from veilfit.errors import InputError
from veilfit.learners.kernel.kernels import Floats, Integers, Kernel, Rows, as_rows
from veilfit.learners.kernel.svm import calibration
from veilfit.learners.kernel.svm.grid import Choice, Fold, Grid, climb, cross_validate, one_against_rest
from veilfit.learners.kernel.svm.solver import TOLERANCE, fit_machine, fit_on_matrix
from veilfit.learners.labelled import check_whole, read_labels, sample_by_class
from veilfit.storage.state import State, Stored, matrix_state

MOST_ROWS = 250_000
"""Training time grows with the square of the rows, so more than this are refused."""

_TUNING_ROWS = 3_000  # Their distances and their kernel matrix take 72 MB each.
_WIDE, _MOST_TABULATED = 200, 8_000
"""With so many dense columns, distances cost more than solving. For so many rows, 512 MB holds them all."""
_SAMPLE_FOLDS = 4  # Each row is still scored once, and the sample is smaller than the table in any case.
_LEAST_TO_CLIMB = 9_000
_LEAST_TO_CLIMB_FREELY = 20_000
"""A smaller table is near enough to its sample to trust it on which cells lose, and on `_NOTHING_TO_GAIN`."""
_NOTHING_TO_GAIN = 0.99  # The sample's accuracy.
_CLIMB_HOLDS_OUT = 10_000  # Or a quarter of the rows, if that is fewer.
_CLIMB_TRAINS_ON = 16_000  # Or a third of the rows, if that is more.
_MOST_CLASSES = 200  # Each adds a few rows to the tuning sample.
_DEFAULT_CS = 4.0 ** np.arange(-1, 5)
_DEFAULT_WIDTHS = 4.0 ** np.arange(-3, 3)


@dataclass(frozen=True, eq=False)
class SVMPredictor:
    """Support vectors, with a column of weights and an intercept for each machine."""

    kind: ClassVar[str] = "svm"
    embeds_rows: ClassVar[bool] = True

    gamma: float
    support: Rows
    weights: Floats
    intercepts: Floats
    logit_slopes: Floats | None = None
    """What turns decision values into probabilities. A model in format 1 has none."""

    @property
    def probabilistic(self) -> bool:
        return self.logit_slopes is not None

    def decisions(self, X: Any) -> Floats:
        return Kernel("rbf", self.gamma).sums(X, self.support, self.weights) + self.intercepts

    def scores(self, X: Any) -> Floats:
        decisions = self.decisions(X)
        if self.logit_slopes is not None:
            return calibration.probabilities(decisions, self.logit_slopes)
        return decisions * [-1, 1] if len(self.intercepts) == 1 else decisions

    def to_state(self) -> State:
        return {
            "gamma": self.gamma,
            "support": matrix_state(self.support),
            "weights": self.weights,
            "intercepts": self.intercepts,
            "logit_slopes": self.logit_slopes,
        }

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> Self:
        support, machines = stored.matrix("support", n_features), 1 if n_classes == 2 else n_classes
        logit_slopes = (
            stored.floats("logit_slopes", (calibration.N_SLOPES,)) if stored.has("logit_slopes") else None
        )
        stored.require(
            logit_slopes is None or ((logit_slopes > 0) & (logit_slopes < 1e6)).all(),
            "its calibration's slopes are out of range",
        )
        return cls(
            stored.number("gamma", low=float(np.finfo(float).smallest_subnormal)),
            support,
            stored.floats("weights", (support.shape[0], machines)),
            stored.floats("intercepts", (machines,)),
            logit_slopes,
        )


class TunedSVC(ClassifierMixin, BaseEstimator):
    """A C-SVM with the kernel exp(−gamma·d²), one class against the rest, tuned by cross-validation.

    Up to 3,000 rows, it scores the grid as ``GridSearchCV`` would. A larger table is cross-validated on a
    stratified sample of that size, dropping the candidates that lose clearly; from 9,000 rows, C and gamma then
    climb the grid while held-out rows are predicted no worse. The final machine is trained on every row. The same
    held-out rows calibrate its probabilities, whose largest is always the predicted class's. Columns are not
    rescaled.

    Parameters
    ----------
    Cs : sequence of float, optional
        The default is 1/4, 1, 4, …, 256.
    gammas : sequence of float, optional
        The default is 1/64, 1/16, …, 16, divided by the sum of the columns' variances.
    cv : int or splitter, default 10
        A number means stratified folds, or fewer if no class has that many rows. A sample gets four at most.
    random_state : int, RandomState or None
        Chooses the sample of a large table.

    Attributes
    ----------
    C_, gamma_ : float
        The choice. A tie goes to the smaller C, then to the smaller gamma.
    Cs_, gammas_ : ndarray
        The candidates, in increasing order.
    cv_scores_ : ndarray of shape (len(Cs_), len(gammas_))
        Mean accuracy over the folds that each candidate was scored on; NaN if there was too little to split.
    held_out_loss_ : float
        The mean log loss of the rows that calibrated the probabilities.
    classes_ : ndarray of shape (n_classes,)

    Notes
    -----
    The fitted model holds its support vectors, which are training rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = TunedSVC(Cs=[0.01, 10], gammas=[0.1, 100], cv=5).fit(X, y)
    >>> model.C_, model.gamma_
    (10.0, 0.1)
    """

    def __init__(self, Cs: Any = None, gammas: Any = None, cv: Any = 10, random_state: Any = None) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Choose C and gamma, and train on all of the dense or sparse rows."""
        X = as_rows(validate_data(self, X, accept_sparse="csr", dtype=np.float64))
        self.classes_, labels = read_labels(y, X.shape[0])
        if len(labels) > MOST_ROWS or len(self.classes_) > _MOST_CLASSES:
            raise InputError(
                f"The SVM takes up to {MOST_ROWS:,} rows and {_MOST_CLASSES} classes, and this table has "
                f"{len(labels):,} and {len(self.classes_):,}. Use a sample, or another classifier such as boost."
            )
        self.Cs_ = _candidates("Cs", _DEFAULT_CS if self.Cs is None else self.Cs)
        self.gammas_ = _candidates("gammas", _default_gammas(X) if self.gammas is None else self.gammas)
        is_wide = X.shape[1] >= _WIDE and len(labels) <= _MOST_TABULATED and not sparse.issparse(X)
        distances = euclidean_distances(X - X.mean(axis=0), squared=True) if is_wide else None
        choice = self._choose(X, labels, Grid(self.Cs_, self.gammas_), distances)
        row, column = choice.cell
        self.C_, self.gamma_ = float(self.Cs_[row]), float(self.gammas_[column])

        if distances is None:
            solve = partial(fit_machine, Kernel("rbf", self.gamma_), X)
        else:
            solve = partial(
                fit_on_matrix, np.exp(np.multiply(distances, -self.gamma_, out=distances), out=distances)
            )
        machines = [solve(signs, self.C_) for signs in one_against_rest(labels)]
        if not all(machine.violation <= TOLERANCE for machine in machines):
            message = "The SVM stopped short of its optimum. Standardise the columns, or offer smaller Cs."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        weights = np.column_stack([machine.weights for machine in machines])
        used = np.flatnonzero(weights.any(axis=1))
        intercepts = np.array([machine.intercept for machine in machines])
        held_out = choice.decisions, choice.labels, _class_weights(choice.labels, labels)
        logit_slopes = calibration.fit_slopes(*held_out)
        self.held_out_loss_ = calibration.log_loss(*held_out, logit_slopes)
        self.predictor_ = SVMPredictor(self.gamma_, X[used], weights[used], intercepts, logit_slopes)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return a column per class, or for two classes one value that is positive for the second."""
        rows = self._rows(X)
        decisions = self.predictor_.decisions(rows)
        return decisions[:, 0] if len(self.classes_) == 2 else decisions

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class whose machine is most in favour."""
        decisions = self.decision_function(X)
        return self.classes_[(decisions > 0).astype(int) if decisions.ndim == 1 else decisions.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's calibrated probability of each of `classes_`."""
        rows = self._rows(X)
        return self.predictor_.scores(rows)

    def _rows(self, X: Any) -> Rows:
        check_is_fitted(self, "predictor_")
        return validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64)

    def _choose(self, X: Rows, labels: Integers, grid: Grid, distances: Floats | None) -> Choice:
        random, n_rows = check_random_state(self.random_state), len(labels)
        sample = sample_by_class(labels, _TUNING_ROWS / n_rows, random, least=10)
        sampled = not sample.all()
        if not (folds := self._folds(labels[sample], sampled)):
            self.cv_scores_ = np.full((len(grid.Cs), len(grid.gammas)), np.nan)
            no_decisions = one_against_rest(labels).T[:0]
            return Choice((len(grid.Cs) // 2, len(grid.gammas) // 2), no_decisions, labels[:0])
        if distances is None:
            distances = np.maximum(-2 * Kernel("distance").matrix(X[sample]), 0)
        elif sampled:
            distances = distances[np.ix_(sample, sample)]
        self.cv_scores_, contending, choice = cross_validate(
            distances, labels[sample], folds, grid, sampled=sampled
        )
        near_sample = n_rows < _LEAST_TO_CLIMB_FREELY
        if n_rows < _LEAST_TO_CLIMB or (near_sample and self.cv_scores_[choice.cell] > _NOTHING_TO_GAIN):
            return choice
        held_out = sample_by_class(labels, min(0.25, _CLIMB_HOLDS_OUT / n_rows), random)
        training, share = ~held_out, max(_CLIMB_TRAINS_ON, n_rows / 3) / (~held_out).sum()
        training[~held_out] = sample_by_class(labels[~held_out], share, random, least=10)
        return climb(X, labels, training, held_out, grid, choice, contending | (not near_sample))

    def _folds(self, labels: Integers, sampled: bool) -> list[Fold]:
        if hasattr(self.cv, "__iter__") and sampled:
            raise InputError(
                f"cv lists rows, but a table of over {_TUNING_ROWS:,} is tuned on a sample. "
                "Give a number of folds, or a splitter."
            )
        if hasattr(self.cv, "split") or hasattr(self.cv, "__iter__"):
            return list(check_cv(self.cv).split(labels[:, None], labels))
        n_folds = min(check_whole("cv", self.cv, 2), int(np.bincount(labels).max()))
        n_folds = min(n_folds, _SAMPLE_FOLDS) if sampled else n_folds
        if n_folds < 2:
            return []
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class", UserWarning)
            return list(StratifiedKFold(n_folds).split(labels, labels))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _class_weights(sampled: Integers, labels: Integers) -> Floats:
    """Weigh sampled rows so that each class has its share of the table. A sample favours the rarest ones."""
    return np.bincount(labels)[sampled] / len(labels) * len(sampled) / np.bincount(sampled)[sampled]


def _candidates(name: str, given: Any) -> Floats:
    try:
        values = np.unique(np.asarray(given, dtype=np.float64))
    except (TypeError, ValueError):
        values = np.empty(0)
    if not (len(values) and values[0] > 0 and np.isfinite(values[-1])):
        raise InputError(f"{name} must be a list of positive, finite numbers, not {given!r}.")
    return values


def _default_gammas(X: Rows) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        variance = (mean_variance_axis(X, 0)[1] if sparse.issparse(X) else X.var(axis=0)).sum()
    if not variance < 1e300 or (variance < 1e-300 and (X[1:] != X[:-1]).sum()):
        raise InputError(
            "The columns' scale is too extreme for their distances to be squared. Standardise them."
        )
    return _DEFAULT_WIDTHS / (variance if variance >= 1e-300 else 1.0)
