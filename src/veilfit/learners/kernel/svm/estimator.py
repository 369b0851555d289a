"""A Gaussian C-SVM that chooses its own C and gamma."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from veilfit.errors import InputError
from veilfit.learners.kernel.kernels import Floats, Integers, Kernel, Rows, as_rows
from veilfit.learners.kernel.svm.grid import Cell, Fold, Grid, climb, cross_validate, one_against_rest
from veilfit.learners.kernel.svm.solver import TOLERANCE, fit_machine
from veilfit.learners.labelled import check_whole, read_labels, sample_by_class
from veilfit.storage.state import State, Stored, matrix_state

MOST_ROWS = 250_000
"""Training time grows with the square of the rows, so more than this are refused."""

_TUNING_ROWS = 3_000  # Their kernel matrix takes 72 MB.
_SAMPLE_TOLERANCE = 0.1  # It halves the time, and moves a score far less than the sampling does.
_CLIMBING_ROWS = (9_000, 32_000)  # The fewest that are worth a second look, and the most that it uses.
_MOST_CLASSES = 200  # Each adds a few rows to the tuning sample.
_DEFAULT_CS = 4.0 ** np.arange(-1, 5)
_DEFAULT_WIDTHS = 4.0 ** np.arange(-3, 3)


@dataclass(frozen=True, eq=False)
class SVMPredictor:
    """Support vectors, with a column of weights and an intercept for each machine."""

    kind: ClassVar[str] = "svm"
    probabilistic: ClassVar[bool] = False
    embeds_rows: ClassVar[bool] = True

    gamma: float
    support: Rows
    weights: Floats
    intercepts: Floats

    def scores(self, X: Any) -> Floats:
        decisions = Kernel("rbf", self.gamma).sums(X, self.support, self.weights) + self.intercepts
        return decisions * [-1, 1] if len(self.intercepts) == 1 else decisions

    def to_state(self) -> State:
        return {
            "gamma": self.gamma,
            "support": matrix_state(self.support),
            "weights": self.weights,
            "intercepts": self.intercepts,
        }

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> Self:
        support, machines = stored.matrix("support", n_features), 1 if n_classes == 2 else n_classes
        return cls(
            stored.number("gamma", low=float(np.finfo(float).smallest_subnormal)),
            support,
            stored.floats("weights", (support.shape[0], machines)),
            stored.floats("intercepts", (machines,)),
        )


class TunedSVC(ClassifierMixin, BaseEstimator):
    """A C-SVM with the kernel exp(−gamma·d²), one class against the rest, tuned by cross-validation.

    Up to 3,000 rows, it scores the grid as ``GridSearchCV`` would. A larger table is cross-validated on a
    stratified sample of that size; from 9,000 rows, C and gamma then climb the grid while accuracy on
    held-out rows rises. The final machine is trained on every row. Columns are not rescaled.

    Parameters
    ----------
    Cs : sequence of float, optional
        The default is 1/4, 1, 4, …, 256.
    gammas : sequence of float, optional
        The default is 1/64, 1/16, …, 16, divided by the sum of the columns' variances.
    cv : int or splitter, default 10
        A number means stratified folds, or fewer if no class has that many rows.
    random_state : int, RandomState or None
        Chooses the sample of a large table.

    Attributes
    ----------
    C_, gamma_ : float
        The choice. A tie goes to the smaller C, then to the smaller gamma.
    Cs_, gammas_ : ndarray
        The candidates, in increasing order.
    cv_scores_ : ndarray of shape (len(Cs_), len(gammas_))
        Mean accuracy over the folds; NaN if there was nothing to choose or too little to split.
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
        row, column = self._choose(X, labels, Grid(self.Cs_, self.gammas_))
        self.C_, self.gamma_ = float(self.Cs_[row]), float(self.gammas_[column])

        kernel = Kernel("rbf", self.gamma_)
        machines = [fit_machine(kernel, X, signs, self.C_) for signs in one_against_rest(labels)]
        if not all(machine.violation <= TOLERANCE for machine in machines):
            message = "The SVM stopped short of its optimum. Standardise the columns, or offer smaller Cs."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        weights = np.column_stack([machine.weights for machine in machines])
        used = np.flatnonzero(weights.any(axis=1))
        intercepts = np.array([machine.intercept for machine in machines])
        self.predictor_ = SVMPredictor(self.gamma_, X[used], weights[used], intercepts)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return a column per class, or for two classes one value that is positive for the second."""
        scores = self._scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class whose machine is most in favour."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self, "predictor_")
        return self.predictor_.scores(
            validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        )

    def _choose(self, X: Rows, labels: Integers, grid: Grid) -> Cell:
        random, n_rows = check_random_state(self.random_state), len(labels)
        sample = sample_by_class(labels, _TUNING_ROWS / n_rows, random, least=10)
        folds = self._folds(labels[sample], sampled=not sample.all())
        self.cv_scores_ = np.full((len(grid.Cs), len(grid.gammas)), np.nan)
        if not folds or self.cv_scores_.size == 1:
            return len(grid.Cs) // 2, len(grid.gammas) // 2
        tolerance = TOLERANCE if sample.all() else _SAMPLE_TOLERANCE
        self.cv_scores_ = cross_validate(X[sample], labels[sample], folds, grid, tolerance)
        best = divmod(int(np.argmax(self.cv_scores_ > self.cv_scores_.max() - 1e-12)), len(grid.gammas))
        if n_rows < _CLIMBING_ROWS[0]:
            return best
        used = sample_by_class(labels, _CLIMBING_ROWS[1] / n_rows, random, least=10)
        held_out = used & sample_by_class(labels, 0.25, random)
        return climb(X, labels, used & ~held_out, held_out, grid, best)

    def _folds(self, labels: Integers, sampled: bool) -> list[Fold]:
        if hasattr(self.cv, "__iter__") and sampled:
            raise InputError(
                f"cv lists rows, but a table of over {_TUNING_ROWS:,} is tuned on a sample. "
                "Give a number of folds, or a splitter."
            )
        if hasattr(self.cv, "split") or hasattr(self.cv, "__iter__"):
            return list(check_cv(self.cv).split(labels[:, None], labels))
        n_folds = min(check_whole("cv", self.cv, 2), int(np.bincount(labels).max()))
        if n_folds < 2:
            return []
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class", UserWarning)
            return list(StratifiedKFold(n_folds).split(labels, labels))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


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
