"""The private learner for scikit-learn."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from veilfit.arrays import Floats
from veilfit.errors import InputError
from veilfit.jobs.train import train
from veilfit.tables.formats.memory import has_names
from veilfit.tables.schema_file import SchemaLike


class PrivateClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that is trained under differential privacy, as by ``veilfit.train(..., epsilon=)``.

    It takes mixed columns, missing values and sparse matrices, and needs no bounds, scaling or tuning. Each call
    of `fit` spends the whole epsilon. So cross-validation spends it once for each fold, and an earlier step of a
    pipeline that learns from the rows is outside the guarantee.

    Parameters
    ----------
    epsilon, delta : float
        The guarantee, for one row added or removed.
    schema : path or dict, optional
        What is public about the columns. The labels are the column "label". Declare their categories if a
        class is rare, since one that few rows have cannot be found privately.
    keep : list of str, optional
        Columns to use although they look like identifiers.

    Attributes
    ----------
    model_ : Model
        It can be saved, explained and exported.
    classes_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Set when the table has column names.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(4_000, noise=0.2, random_state=0)
    >>> PrivateClassifier(epsilon=1).fit(X[:3_000], y[:3_000]).score(X[3_000:], y[3_000:]) > 0.9
    True
    """

    def __init__(
        self,
        epsilon: float = 1,
        delta: float = 1e-6,
        schema: SchemaLike | None = None,
        *,
        keep: Sequence[str] = (),
    ) -> None:
        self.epsilon, self.delta, self.schema, self.keep = epsilon, delta, schema, keep

    def fit(self, X: Any, y: Any) -> Self:
        """Train on a table and its labels."""
        if self.epsilon is None:
            raise InputError("epsilon must be a number. To train with no guarantee, use veilfit.train.")
        labels = y if getattr(y, "ndim", None) == 1 else column_or_1d(y, warn=True)
        self.model_ = train(X, label=labels, **self.get_params())
        self.classes_, self.n_features_in_ = self.model_.classes, len(self.model_.schema)
        self.__dict__.pop("feature_names_in_", None)
        if has_names(X):
            self.feature_names_in_ = np.array(self.model_.schema.names, dtype=object)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probability of each of `classes_`."""
        check_is_fitted(self)
        return self.model_.predict_proba(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's most likely class."""
        check_is_fitted(self)
        return self.model_.predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.non_deterministic = True
        return tags
