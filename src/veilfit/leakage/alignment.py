"""Recovering principal axes from the scores and other people's rows, with no pair of the two known."""

from itertools import product

import numpy as np
from scipy import linalg

from veilfit.leakage.search import nearest_points
from veilfit.leakage.statistics import Floats

_FIRST_AXES, _STARTS = 5, 3
_SIGN_ROWS, _MOST_ROWS = 300, 1_500


def are_principal(scores: Floats) -> bool:
    """Tell whether columns are uncorrelated and in order of variance, as principal components are."""
    covariance = np.atleast_2d(np.cov(scores, rowvar=False))
    variances = np.diag(covariance)
    slack = 1e-4 * variances.max()
    return bool(
        np.abs(covariance - np.diag(variances)).max() <= slack and (np.diff(variances) <= slack).all()
    )


def align(rows: Floats, scores: Floats) -> Floats:
    """Return orthonormal axes along which standardised `rows` look like `scores`, which are other people's.

    The rows' own leading axes are right but for their signs. From there, matching each score to its nearest
    row alternates with a Procrustes fit, and each round's matches also place a few more axes.
    """
    scores, width = scores[:_MOST_ROWS], scores.shape[1]
    own = linalg.eigh(rows.T @ rows)[1][:, ::-1]
    count = min(_FIRST_AXES, width, own.shape[1])
    signed = [own[:, :count] * signs for signs in product((1, -1), repeat=count)]
    signed.sort(key=lambda axes: _misfit(rows, scores[:_SIGN_ROWS], axes))
    starts = [
        _grown(rows, scores[: 2 * _SIGN_ROWS], axes, min(2 * count, width)) for axes in signed[:_STARTS]
    ]
    return _grown(rows, scores, min(starts, key=lambda axes: _misfit(rows, scores, axes)), width)


def _misfit(rows: Floats, scores: Floats, axes: Floats) -> float:
    return float(np.sqrt(nearest_points(rows @ axes, scores[:, : axes.shape[1]])[1]).mean())


def _grown(rows: Floats, scores: Floats, axes: Floats, width: int) -> Floats:
    sizes = [axes.shape[1]]
    while sizes[-1] < width:
        sizes.append(min(sizes[-1] + max(2, sizes[-1] // 6), width))
    for size in [*np.repeat(sizes, 3), *[width] * 3]:
        found, _ = nearest_points(rows @ axes, scores[:, : axes.shape[1]])
        left, _, right = linalg.svd(
            rows[found].T @ scores[:, :size], full_matrices=False, lapack_driver="gesvd"
        )
        axes = left @ right
    return axes
