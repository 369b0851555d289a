"""The checks of arguments and results that the ball estimators share."""

import math
import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from veilfit.errors import InputError, warn
from veilfit.learners.kernel.ball.solver import POOR_CLOUD_ERROR, Enclosure
from veilfit.learners.kernel.kernels import Rows, as_rows, squared_norms

_LARGEST_VALUE = 1e100


def read_rows(estimator: Any, X: Any, *, reset: bool) -> Rows:
    """Return a matrix of finite numbers, and record or check its columns on the estimator."""
    return as_rows(validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64))


def check_magnitude(rows: Rows) -> None:
    """Refuse training rows whose squares would overflow."""
    if not squared_norms(rows).max() < _LARGEST_VALUE**2:
        raise InputError(f"X holds a value beyond {_LARGEST_VALUE:g}, too large to square. Rescale it.")


def is_number(value: Any) -> bool:
    """Tell whether a value is a finite number, and not a boolean."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def is_count(value: Any) -> bool:
    """Tell whether a value is a whole number from 1 up."""
    return is_number(value) and isinstance(value, Integral) and int(value) >= 1


def require(condition: object, name: str, value: Any, wanted: str) -> None:
    """Refuse an argument unless `condition` holds."""
    if not condition:
        raise InputError(f"{name} is {value!r}. It must be {wanted}.")


def check_ball_options(nu: Any, max_cloud_rows: Any) -> None:
    """Check the arguments that `EnclosingBall` and `FuzzyBallClassifier` both take."""
    require(nu is None or (is_number(nu) and 0 < nu <= 1), "nu", nu, "above 0 and at most 1, or None")
    require(
        max_cloud_rows is None or (is_count(max_cloud_rows) and max_cloud_rows <= 16_384),
        "max_cloud_rows",
        max_cloud_rows,
        "a whole number from 1 to 16,384, or None for the exact cloud",
    )


def scale_gamma(rows: Rows) -> float:
    """Return scikit-learn's gamma="scale": 1 / (columns × the variance of all values)."""
    values, size = rows.data if sparse.issparse(rows) else rows.ravel(), rows.shape[0] * rows.shape[1]
    mean = values.sum() / size
    # In pieces, since NumPy's variance would copy the whole matrix.
    pieces = (values[start : start + 32_768] - mean for start in range(0, len(values), 32_768))
    variance = (sum(piece @ piece for piece in pieces) + (size - len(values)) * mean**2) / size
    return float(1 / (rows.shape[1] * variance)) if variance > 1e-290 else 1.0


def warn_of_shortfalls(found: Enclosure, subject: str) -> None:
    """Say so if the solver stopped short, or if the reduced cloud is a poor stand-in."""
    if not found.converged:
        warnings.warn(
            f"The solver stopped short of its tolerance for {subject}: the objective may be off by "
            f"{found.gap:.1e}. Standardise the columns, or lower gamma.",
            ConvergenceWarning,
            stacklevel=3,
        )
    if found.cloud_error > POOR_CLOUD_ERROR:
        warn(
            f"The rows that stand in for the cloud of {subject} miss its kernel sum by "
            f"{found.cloud_error:.0%}, since the kernel is narrow. Lower gamma, raise max_cloud_rows, or "
            "set it to None for the exact cloud."
        )
