"""A cloud's sum in feature space, u = Σ φ(xⱼ), exactly or through a few of its rows.

The reduced sum is the projection of u onto the span of some landmark rows: of all their weighted sums,
the one nearest to u. Finding it costs one pass of the cloud against the landmarks.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from veilfit.learners.kernel.kernels import Floats, Integers, Kernel, Rows

_RIDGE = 1e-7
_PROBES = 256


@dataclass(frozen=True)
class CloudSum:
    """u as a weighted sum over the rows numbered in `members`.

    `error` is the relative root-mean-square error of φ(x)·u over a sample of the cloud; 0 if exact.
    """

    members: Integers
    weights: Floats
    error: float = 0.0


def cloud_sum(kernel: Kernel, rows: Rows, counts: Floats, most: int | None) -> CloudSum:
    """Express the sum of `counts[i]` copies of each row through at most `most` rows."""
    members = np.flatnonzero(counts)
    counts = counts[members]
    if most is None or len(members) <= most:
        return CloudSum(members, counts)

    # A fixed seed: the same rows must give the same ball.
    rng = np.random.default_rng(0)
    cloud, shares = rows[members], counts / counts.sum()
    chosen = np.sort(rng.choice(len(members), most, replace=False, p=shares))
    landmarks, probes = cloud[chosen], cloud[rng.choice(len(members), _PROBES, p=shares)]

    # Where the landmarks leave the weights undetermined, the ridge keeps those of a plain sample.
    weights = counts[chosen] / shares[chosen].sum()
    gram = kernel.matrix(landmarks)
    missing = kernel.sums(landmarks, cloud, counts) - gram @ weights
    gram[np.diag_indices(most)] += _RIDGE * gram.diagonal().max() + np.finfo(float).tiny
    weights += linalg.cho_solve(linalg.cho_factor(gram.T, overwrite_a=True), missing)

    exact = kernel.sums(probes, cloud, counts)
    error = np.linalg.norm(kernel.sums(probes, landmarks, weights) - exact) / (np.linalg.norm(exact) or 1.0)
    return CloudSum(members[chosen], weights, float(error))
