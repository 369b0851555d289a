"""Label differential privacy for a table of counts.

Neighbouring tables differ in one row's label, and have the same groups. The change takes 1 from one count of
that row's group and adds 1 to another, so the counts' L1 sensitivity is 2.
"""

import math

import numpy as np
from numpy.typing import NDArray

from veilfit import progress

SENSITIVITY = 2
_CHUNK = 20_000


def noisy_counts(counts: NDArray[np.int64], epsilon: float) -> tuple[NDArray[np.int64], float]:
    """Add OpenDP's discrete Laplace noise to every count. Returns the noisy counts and the noise's scale."""
    import opendp.prelude as dp

    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64")
    scale = SENSITIVITY / float(epsilon)
    while (mechanism := dp.m.make_laplace(*space, scale)).map(SENSITIVITY) > epsilon:
        scale = math.nextafter(scale, math.inf)
    # Each count gets its own independent draw, so drawing in chunks is the same mechanism.
    flat, starts = counts.ravel(), range(0, counts.size, _CHUNK)
    chunks = [
        mechanism(flat[start : start + _CHUNK].copy()) for start in progress.track(starts, "Adding noise")
    ]
    return np.concatenate(chunks).astype(np.int64).reshape(counts.shape), scale
