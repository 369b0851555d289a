"""CPPPCA from end to end: any classifier, trained on principal-component scores alone."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from veilfit.learners.kernel.svm.estimator import TunedSVC
from veilfit.learners.labelled import read_labels
from veilfit.learners.pca.estimator import CorrelationPCA
from veilfit.tables.features.encoder import TableEncoder
from veilfit.tables.features.mixed import is_table


def _base_has(method: str) -> Any:
    return lambda self: hasattr(getattr(self, "estimator_", self._base()), method)


class CPPPCAClassifier(ClassifierMixin, BaseEstimator):
    """Train a classifier on the leading principal components of a table (Yuan et al., 2014).

    A table with column names, text or None in it is first encoded by `TableEncoder`. A plain matrix, dense
    or sparse, must be finite. The classifier never sees an attribute, but that is no formal guarantee.

    Parameters
    ----------
    estimator : classifier, optional
        The paper's base classifier *M*. The default is a `TunedSVC`.
    threshold : float, default 0.85
        The share of the variance that the components must exceed.

    Attributes
    ----------
    encoder_ : TableEncoder or None
    pca_ : CorrelationPCA
    estimator_ : classifier
        The fitted copy of `estimator`.
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = CPPPCAClassifier().fit(X[::2], y[::2])
    >>> model.pca_.n_components_, model.score(X[1::2], y[1::2]) > 0.9
    (6, True)
    """

    def __init__(self, estimator: Any = None, threshold: float = 0.85) -> None:
        self.estimator = estimator
        self.threshold = threshold

    def fit(self, X: Any, y: Any) -> Self:
        """Find the components of `X`, and fit a copy of the classifier to their scores."""
        self.encoder_ = TableEncoder().set_output(transform="default").fit(X) if is_table(X) else None
        self.__dict__.pop("feature_names_in_", None)
        if self.encoder_ is not None:
            self.n_features_in_ = self.encoder_.n_features_in_
            if hasattr(self.encoder_, "feature_names_in_"):
                self.feature_names_in_ = self.encoder_.feature_names_in_
        matrix = self._matrix(X, reset=True)
        classes, labels = read_labels(y, matrix.shape[0])
        self.pca_ = CorrelationPCA(self.threshold).set_output(transform="default")
        self.estimator_ = clone(self._base()).fit(self.pca_.fit_transform(matrix), classes[labels])
        self.classes_ = getattr(self.estimator_, "classes_", classes)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's class."""
        scores = self._scores(X)
        return self.estimator_.predict(scores)

    @available_if(_base_has("predict_proba"))
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the classifier's probabilities, if it has them."""
        scores = self._scores(X)
        return self.estimator_.predict_proba(scores)

    @available_if(_base_has("decision_function"))
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return the classifier's decision values, if it has them."""
        scores = self._scores(X)
        return self.estimator_.decision_function(scores)

    def _base(self) -> Any:
        return TunedSVC(random_state=0) if self.estimator is None else self.estimator

    def _matrix(self, X: Any, *, reset: bool) -> Any:
        if self.encoder_ is None:
            return validate_data(self, X, reset=reset, accept_sparse="csr")
        return self.encoder_.transform(X)

    def _scores(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "estimator_")
        return self.pca_.transform(self._matrix(X, reset=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.non_deterministic = get_tags(self._base()).non_deterministic
        return tags
