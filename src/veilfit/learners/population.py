"""How many people each group's counts cover, when the rows may be only a sample of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_STANDARD_ERRORS = 4.0


@dataclass(frozen=True, eq=False)
class Population:
    """An estimate from the groups' totals and their numbers of rows.

    Attributes
    ----------
    ratio : float
        People counted for each row. It is exactly 1 unless the totals say otherwise beyond their noise.
    sizes, variances : ndarray of shape (n_groups,)
        The people counted in each group, and the variance of that estimate.
    is_outlier : ndarray of shape (n_groups,)
        Where neither noise nor random sampling explains the total. It is then taken as it is.
    """

    ratio: float
    sizes: Floats
    variances: Floats
    is_outlier: NDArray[np.bool_]


def tolerance(variances: Floats, n_tests: int) -> Floats:
    """Return a gap that noise seldom exceeds in so many tests, even with the Laplace distribution's tails."""
    return (_STANDARD_ERRORS + np.log(max(n_tests, 1)) * 0.6) * np.sqrt(variances) + 1e-6


def estimate_population(totals: Floats, variances: Floats, n_rows: Floats) -> Population:
    """Weigh each group's total, of the given variance, against its number of rows. Infinity means no total.

    >>> estimate_population(np.array([21.0, 59.0]), np.ones(2), np.array([20.0, 60.0])).sizes
    array([20., 60.])
    >>> estimate_population(np.array([210.0, 590.0]), np.zeros(2), np.array([20.0, 60.0])).sizes
    array([210., 590.])
    """
    known = np.isfinite(variances) & (n_rows > 0)
    totals, variances = np.where(known, totals, 0.0), np.where(known, variances, 0.0)
    excess = totals.sum() - n_rows[known].sum()
    ratio = 1 + excess / n_rows[known].sum() if abs(excess) > tolerance(variances.sum(), 5) else 1.0
    expected = max(ratio, 1.0) * n_rows
    sampling = max(ratio - 1, 0.0) * np.maximum(expected, 1)
    spread = variances + max(ratio - 1, 0.0) * np.maximum(expected, totals)
    is_outlier = known & (np.abs(totals - expected) > tolerance(spread, int(known.sum())))
    trust = (
        np.where(is_outlier | (variances == 0), 1.0, sampling / np.maximum(sampling + variances, 1e-300))
        * known
    )
    return Population(
        float(ratio),
        expected + trust * (totals - expected),
        np.where(known, trust * variances, sampling),
        is_outlier,
    )
