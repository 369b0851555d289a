"""Mixed-type input for the estimators that handle categories and missing values themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.arrays import sparse
from veilfit.errors import InputError
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.features.encoding import sparse_matrix, stored_numbers
from veilfit.tables.formats.memory import has_names
from veilfit.tables.reading import conform, infer
from veilfit.tables.schema import Schema
from veilfit.tables.source import open_source


@dataclass(frozen=True)
class Features:
    """A table as one matrix: numbers as they are, a category as its code, and NaN for missing or unseen."""

    values: Any
    """A float64 array, or a CSR array."""
    categories: tuple[tuple[str, ...] | None, ...]
    """Each column's categories, or None for a number."""
    names: tuple[str, ...]

    @classmethod
    def of(cls, schema: Schema, frame: pd.DataFrame) -> "Features":
        """Convert a typed table."""
        if schema.is_sparse:
            rows, numbers = zip(*(stored_numbers(column, frame) for column in schema), strict=True)
            columns = np.repeat(np.arange(len(schema)), [len(some) for some in rows])
            values = sparse_matrix(
                np.concatenate(rows), columns, np.concatenate(numbers), (len(frame), len(schema))
            )
        else:
            values = np.ascontiguousarray(schema.numbers(frame))
        return cls(values, tuple(column.categories or None for column in schema), tuple(schema.names))

    @property
    def cardinalities(self) -> NDArray[np.int64]:
        """The number of categories in each column; 0 for a number."""
        return np.array([len(names or ()) for names in self.categories], dtype=np.int64)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape


def is_table(X: Any) -> bool:
    """Tell input that needs typing from a plain matrix of numbers."""
    if has_names(X) or sparse.issparse(X):
        return has_names(X)
    array = np.asarray(X)
    if array.ndim != 2 or array.dtype.kind not in "OUS":
        return False
    return any(isinstance(value, str) or value is None for value in array.flat)


def fit_dataset(estimator: Any, X: Any) -> Dataset:
    """Type a training table, and record its columns on the estimator as scikit-learn expects."""
    dataset = infer(open_source(X))
    for column in dataset.schema:
        if column.is_category and column.categories is None:
            raise InputError(
                f'Column "{column.name}" has more than {limits.CATEGORIES:,} categories. Drop it.'
            )
    vars(estimator).pop("feature_names_in_", None)
    if has_names(X):
        estimator.feature_names_in_ = np.array(dataset.schema.names, dtype=object)
    estimator.n_features_in_, estimator.schema_ = len(dataset.schema), dataset.schema
    return dataset


def fit_features(estimator: Any, X: Any, accept_sparse: bool = True) -> Features:
    """Read training input, and set ``n_features_in_``, ``feature_names_in_`` and ``schema_``."""
    estimator.schema_ = None
    if isinstance(X, Features):
        estimator.n_features_in_ = X.shape[1]
        return _checked(X, accept_sparse)
    if is_table(X):
        dataset = fit_dataset(estimator, X)
        return _checked(Features.of(dataset.schema, dataset.collect()), accept_sparse)
    return _of_matrix(estimator, X, accept_sparse, reset=True)


def read_features(estimator: Any, X: Any, accept_sparse: bool = True) -> Features:
    """Read input for prediction: columns by name, and types as in training."""
    if isinstance(X, Features):
        return _checked(X, accept_sparse)
    if estimator.schema_ is None:
        return _of_matrix(estimator, X, accept_sparse, reset=False)
    frame = conform(open_source(X), estimator.schema_).collect()
    return _checked(Features.of(estimator.schema_, frame), accept_sparse)


def _checked(features: Features, accept_sparse: bool) -> Features:
    if sparse.issparse(features.values) and not accept_sparse:
        raise InputError("This classifier does not take sparse input. Choose another, such as boost.")
    return features


def _of_matrix(estimator: Any, X: Any, accept_sparse: bool, *, reset: bool) -> Features:
    from sklearn.utils.validation import validate_data  # A stored model predicts without scikit-learn.

    values = validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse="csr" if accept_sparse else False,
        dtype=np.float64,
        ensure_all_finite="allow-nan",
    )
    width = values.shape[1]
    values = sparse.csr_array(values) if sparse.issparse(values) else values
    return Features(values, (None,) * width, tuple(f"x{index + 1}" for index in range(width)))
