"""The minimum enclosing ball (MEB), and its calibration by a privacy cloud (PCC-MEB)."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from veilfit.errors import InputError, counted
from veilfit.learners.kernel.ball import checks
from veilfit.learners.kernel.ball.solver import MAX_CLOUD_ROWS, TOLERANCE, Members, enclose
from veilfit.learners.kernel.kernels import Floats, Kernel, Rows


class EnclosingBall(OutlierMixin, BaseEstimator):
    """The smallest ball around some rows in a kernel's feature space, as an outlier detector.

    Given a *cloud* (rows of which only a known share belong to the class), the centre is calibrated to
    that share, as in Hu and Wang (2012). The fitted ball holds training rows, and hides none of them.

    Parameters
    ----------
    gamma : float or "scale", default="scale"
        The kernel's coefficient. "scale" is 1 / (n_features * X.var()), as in scikit-learn.
    nu : float or None, default=None
        The largest share of training rows that may lie outside. None gives the hard ball, which
        contains them all.
    tol : float, default=1e-6
        How far the squared distances may violate the optimality conditions, relative to the rows' spread.
    kernel : {"rbf", "linear", "poly"}, default="rbf"
        exp(-gamma |x - y|²), x·y, or (gamma x·y + coef0)^degree.
    degree : int, default=3
    coef0 : float, default=0.0
        At least 0.
    max_cloud_rows : int or None, default=2048
        A cloud with more distinct rows is replaced by this many weighted ones. None keeps it exact,
        which takes time quadratic in its size.

    Attributes
    ----------
    radius_ : float
    offset_ : float
        -r², so that ``decision_function = score_samples - offset_``.
    gamma_ : float
    support_ : ndarray of shape (n_support,)
        The numbers of the training rows with a positive dual weight.
    dual_coef_ : ndarray of shape (n_support,)
        Those weights (α), which sum to 1. Equal rows may share theirs.
    support_vectors_ : ndarray or sparse array of shape (n_support, n_features)
    dual_gap_ : float
        The primal objective less the dual one: a bound on the distance from the optimum.
    cloud_error_ : float
        The relative error of the reduced cloud's kernel sum, on a sample of its rows; 0 if it is exact.

    Examples
    --------
    >>> ball = EnclosingBall(kernel="linear").fit([[0, 0], [6, 0], [3, 1]])
    >>> round(ball.radius_, 6)
    3.0
    >>> ball.predict([[3, 2], [3, 4]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        gamma: float | str = "scale",
        nu: float | None = None,
        tol: float = TOLERANCE,
        *,
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        max_cloud_rows: int | None = MAX_CLOUD_ROWS,
    ) -> None:
        self.gamma = gamma
        self.nu = nu
        self.tol = tol
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.max_cloud_rows = max_cloud_rows

    def fit(self, X: Any, y: Any = None, *, cloud: Any = None, proportion: float | None = None) -> Self:
        """Find the ball.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        y : ignored
        cloud : array-like of bool of shape (n_rows,), optional
            Marks the rows whose labels are hidden (S). The others are known members.
        proportion : float, optional
            The share of the cloud that belongs to the class (p).
        """
        checks.check_ball_options(self.nu, self.max_cloud_rows)
        checks.require(checks.is_number(self.tol) and self.tol > 0, "tol", self.tol, "a positive number")
        rows = checks.read_rows(self, X, reset=True)
        checks.check_magnitude(rows)
        members, kernel = _read_members(rows, cloud, proportion), self._kernel_for(rows)
        found = enclose(kernel, members, self.nu, self.tol, self.max_cloud_rows)
        checks.warn_of_shortfalls(found, "the ball")

        self._ball, self.gamma_ = found.ball, kernel.gamma
        self.radius_, self.offset_ = math.sqrt(found.ball.squared_radius), -found.ball.squared_radius
        self.support_ = np.flatnonzero(found.weights)
        self.dual_coef_, self.support_vectors_ = found.weights[self.support_], rows[self.support_]
        self.dual_gap_, self.cloud_error_ = found.gap, found.cloud_error
        return self

    def _kernel_for(self, rows: Rows) -> Kernel:
        name, gamma, coef0 = self.kernel, self.gamma, self.coef0
        checks.require(name in ("rbf", "linear", "poly"), "kernel", name, '"rbf", "linear" or "poly"')
        checks.require(checks.is_count(self.degree), "degree", self.degree, "a whole number from 1 up")
        checks.require(checks.is_number(coef0) and coef0 >= 0, "coef0", coef0, "0 or more")
        if isinstance(gamma, str) and gamma == "scale":
            gamma = checks.scale_gamma(rows)
        checks.require(checks.is_number(gamma) and float(gamma) > 0, "gamma", gamma, 'positive, or "scale"')
        kernel = Kernel(name, float(gamma), int(self.degree), float(coef0))
        with np.errstate(over="ignore"):
            if name == "poly" and not kernel.diagonal(rows).max() < 1e200:
                raise InputError("The polynomial kernel overflows. Rescale X, or lower degree or gamma.")
        return kernel

    def score_samples(self, X: Any) -> Floats:
        """Return -d², where d is each row's distance from the centre."""
        check_is_fitted(self)
        return -self._ball.squared_distances(checks.read_rows(self, X, reset=False))

    def decision_function(self, X: Any) -> Floats:
        """Return r² - d², which is negative outside the ball."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Return 1 for rows in the ball or on its surface, and -1 for the rest."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def density(self, X: Any) -> Floats:
        """Return the density estimate of the paper's Theorem 1, for the "rbf" kernel.

        It is the mixture, with weights `dual_coef_`, of normal densities of variance 1 / (4 gamma) about
        the support vectors. It marks where the rows lie better than it measures how dense they are.
        """
        check_is_fitted(self)
        checks.require(self._ball.kernel.name == "rbf", "kernel", self.kernel, '"rbf" for a density')
        rows = checks.read_rows(self, X, reset=False)
        sums = Kernel("rbf", 2 * self.gamma_).sums(rows, self.support_vectors_, self.dual_coef_)
        with np.errstate(divide="ignore"):
            return np.exp(np.log(sums) + rows.shape[1] / 2 * math.log(2 * self.gamma_ / math.pi))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _read_members(rows: Rows, cloud: Any, proportion: Any) -> Members:
    n_rows = rows.shape[0]
    if cloud is None and proportion is not None:
        raise InputError("proportion was given without cloud. Pass a mask of the rows that it describes.")
    mask = np.zeros(n_rows, dtype=bool) if cloud is None else np.asarray(cloud)
    if mask.shape != (n_rows,):
        found = f"length {len(mask):,}" if mask.ndim == 1 else f"shape {mask.shape}"
        raise InputError(
            f"The cloud mask has {found}, but X has {counted(n_rows, 'row')}. Give True or False for each."
        )
    if mask.dtype != bool and not all(isinstance(v, int | float) and v in (0, 1) for v in mask.tolist()):
        raise InputError("The cloud mask must hold True or False for each row, not row numbers or gaps.")
    if proportion is None:
        if mask.any():
            raise InputError("cloud was given without proportion. Pass the share of it that is in the class.")
        proportion = 1.0
    is_share = checks.is_number(proportion) and 0 <= proportion <= 1
    checks.require(is_share, "proportion", proportion, "a share between 0 and 1")
    return Members(rows, mask.astype(bool), float(proportion))
