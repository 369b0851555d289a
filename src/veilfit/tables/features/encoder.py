"""The scikit-learn transformer from a mixed table to numbers."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from veilfit.errors import InputError
from veilfit.tables.features.encoding import Encoding
from veilfit.tables.features.mixed import fit_dataset, is_table
from veilfit.tables.reading import conform
from veilfit.tables.source import open_source


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table of numbers, categories, booleans and dates into a matrix of finite numbers.

    Each category gets an indicator column, a boolean is 0 or 1, and a date is its days since 1970.
    A missing number becomes the column's mean. A column with missing values in training gets one more
    indicator for them, and a category that training did not see counts as missing. Columns are matched
    by name, and sparse input stays sparse.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Set when the table has column names.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": [30, None, 50], "sex": ["F", "M", "F"]})
    >>> encoder = TableEncoder().fit(table)
    >>> encoder.get_feature_names_out().tolist()
    ['age', 'age is missing', 'sex=F', 'sex=M']
    >>> encoder.transform(table)[1].tolist()
    [40.0, 1.0, 0.0, 1.0]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's type, categories and mean."""
        self.encoding_ = Encoding.fit(fit_dataset(self, X if is_table(X) else self._matrix(X, reset=True)))
        return self

    def transform(self, X: Any) -> Any:
        """Return a float64 array, or a CSR array if the training table was sparse."""
        check_is_fitted(self)
        source = open_source(X if is_table(X) else self._matrix(X, reset=False))
        return self.encoding_.encode(conform(source, self.encoding_.schema).collect())

    def _matrix(self, X: Any, *, reset: bool) -> Any:
        return validate_data(
            self,
            X,
            reset=reset,
            accept_sparse=["csc", "csr"],
            dtype=np.float64,
            ensure_all_finite="allow-nan",
        )

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the name of each column of the matrix."""
        check_is_fitted(self)
        if input_features is not None and len(input_features) != self.n_features_in_:
            raise InputError(f"input_features should have length equal to {self.n_features_in_}.")
        return np.array(self.encoding_.feature_names(), dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
