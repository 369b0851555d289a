"""What the classifiers that learn from fully labelled rows have in common."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from veilfit.errors import InputError, counted


def read_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Return the sorted classes, and each row's position among them.

    >>> read_labels(["yes", "no", "yes"], 3)
    (array(['no', 'yes'], dtype='<U3'), array([1, 0, 1]))
    """
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    y = column_or_1d(np.asarray(y), warn=True)
    if len(y) != n_rows:
        raise InputError(f"y has length {len(y):,}, but X has {counted(n_rows, 'row')}. Give one per row.")
    if missing := int(pd.isna(y).sum()):
        raise InputError(f"y has no label (NaN or None) in {counted(missing, 'row')}. Leave those out.")
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise InputError("y holds infinity. Give each row a class.")
    try:
        # Sorting Python objects is slow, so only the distinct ones are sorted.
        codes, distinct = pd.factorize(y) if y.dtype == object else (slice(None), y)
        classes, places = np.unique(distinct, return_inverse=True)
    except TypeError:
        raise InputError("y mixes text and numbers. Give all its labels one type.") from None
    check_classification_targets(classes[:2] if y.dtype == object else y)
    if len(classes) < 2:
        raise InputError("y holds one class only. Give rows of two classes at least.")
    return classes, places[codes].astype(np.int64)


def check_whole(name: str, value: Any, least: int) -> int:
    """Return an argument that must be a whole number."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def check_share(name: str, value: Any, most: float = 1.0) -> float:
    """Return an argument that must lie above 0, and at or below `most`."""
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 < float(value) <= most:
        raise InputError(f"{name} must be above 0 and at most {most:g}, not {value!r}.")
    return float(value)


def sample_by_class(
    labels: NDArray[np.int64],
    share: float,
    random: np.random.RandomState | np.random.Generator,
    least: int = 0,
) -> NDArray[np.bool_]:
    """Mark a share of each class's rows, rounded down, but `least` of them if the class has that many."""
    chosen = np.zeros(len(labels), dtype=bool)
    for label in np.unique(labels):
        rows = random.permutation(np.flatnonzero(labels == label))
        chosen[rows[: max(int(share * len(rows)), least)]] = True
    return chosen
