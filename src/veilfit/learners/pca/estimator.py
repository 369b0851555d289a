"""Principal components of the correlation matrix: the first six steps of CPPPCA."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from veilfit.errors import InputError, suggestion
from veilfit.learners.labelled import check_share, check_whole
from veilfit.learners.pca.eigen import SOLVERS, Projection, principal_axes
from veilfit.learners.pca.moments import Moments


@dataclass(frozen=True, eq=False)
class _Summary:
    """The rows so far. The axes wait until they are asked for, so that a batch costs only its moments."""

    moments: Moments
    threshold: float
    max_components: int | None
    solver: str

    @cached_property
    def projection(self) -> Projection:
        return principal_axes(self.moments, self.threshold, self.max_components, self.solver)


class CorrelationPCA(TransformerMixin, BaseEstimator):
    """Standardise each column, and project onto the leading axes of the correlation matrix.

    Input is dense or sparse, and sparse input is never made dense. Constant columns are ignored and null
    components dropped. The scores give no formal privacy guarantee: rows can largely be recovered from them.

    Parameters
    ----------
    threshold : float, default 0.85
        Keep the fewest components whose share of the variance exceeds this (the paper's *a*). 1 keeps all.
    max_components : int, optional
        Keep no more than this many. On wide input it also saves most of the time and memory.
    solver : {"eigh", "jacobi"}, default "eigh"
        "jacobi" is the paper's method. It gives the same axes more slowly.

    Attributes
    ----------
    n_components_ : int
    components_ : ndarray of shape (n_components_, n_features_in_)
        Orthonormal axes in the standardised columns, each with its largest loading positive.
    eigenvalues_ : ndarray of shape (n_components_,)
        The variance of each score, largest first.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
    mean_, scale_ : ndarray of shape (n_features_in_,)
        Each column's mean and sample standard deviation (1 for a constant column).

    Notes
    -----
    Past 1,000 columns, the fitted object holds the training rows while they are smaller than their
    correlation matrix, so that `partial_fit` can go on. A key holds no rows.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, _ = load_wine(return_X_y=True)
    >>> pca = CorrelationPCA(threshold=0.6).fit(X)
    >>> pca.eigenvalues_.round(2), pca.transform(X).shape
    (array([4.71, 2.5 , 1.45]), (178, 3))
    """

    def __init__(
        self, threshold: float = 0.85, max_components: int | None = None, solver: str = "eigh"
    ) -> None:
        self.threshold = threshold
        self.max_components = max_components
        self.solver = solver

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the axes of `X`, in one pass over it."""
        self.__dict__.pop("_summary", None)
        summary = self._summarise(X, least_rows=2)
        _ = summary.projection  # A table that has no axes is refused now, not at first use.
        self._summary = summary
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a batch of any size. The result is that of `fit` on all the rows so far."""
        self._summary = self._summarise(X, least_rows=1)
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Return the scores, as a dense array."""
        projection = self._projection
        return projection.transform(validate_data(self, X, reset=False, accept_sparse="csr"))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return "pc1", "pc2" and so on."""
        names = np.array([f"pc{index + 1}" for index in range(self.n_components_)], dtype=object)
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise InputError(f"input_features should have length equal to {self.n_features_in_}.")
            if not np.array_equal(input_features, getattr(self, "feature_names_in_", input_features)):
                raise InputError("input_features is not equal to feature_names_in_.")
        return names

    def _summarise(self, X: Any, least_rows: int) -> _Summary:
        threshold = check_share("threshold", self.threshold)
        most = None if self.max_components is None else check_whole("max_components", self.max_components, 1)
        if self.solver not in SOLVERS:
            raise InputError(f'There is no solver "{self.solver}". {suggestion(str(self.solver), SOLVERS)}')
        first = not self.__sklearn_is_fitted__()
        # The moments reveal NaN and infinity, which spares a pass.
        X = validate_data(
            self, X, reset=first, accept_sparse="csr", ensure_all_finite=False, ensure_min_samples=least_rows
        )
        moments = Moments.of(X) if first else self._summary.moments.merge(Moments.of(X))
        return _Summary(moments, threshold, most, self.solver)

    @property
    def _projection(self) -> Projection:
        check_is_fitted(self)
        return self._summary.projection

    @property
    def n_components_(self) -> int:
        return len(self.eigenvalues_)

    @property
    def components_(self) -> NDArray[np.float64]:
        return self._projection.components

    @property
    def eigenvalues_(self) -> NDArray[np.float64]:
        return self._projection.eigenvalues

    @property
    def explained_variance_ratio_(self) -> NDArray[np.float64]:
        return self.eigenvalues_ / np.count_nonzero(self._summary.moments.std)

    @property
    def mean_(self) -> NDArray[np.float64]:
        return self._projection.mean

    @property
    def scale_(self) -> NDArray[np.float64]:
        return self._projection.scale

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_summary")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
