"""Probabilities moved as little as possible so that each group's add up to its known counts.

The nearest such probabilities in Kullback-Leibler divergence are p_i ∝ q_i exp(t), with one tilt t for each
group. Newton's method finds it. Iterative proportional fitting has the same limit, but crawls where a model
is confident and wrong.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# A tree's probability of 0 could never be raised to meet a count.
_LEAST_PROBABILITY = 1e-9
_TOLERANCE = 1e-9
_MOST_STEPS = 200
_BLOCK_VALUES = 2**22


def adjust_to_counts(probabilities: Floats, groups: NDArray[np.int64], counts: Floats) -> Floats:
    """Return the adjusted probabilities. A row of group -1 keeps its own.

    Each group's counts must add up to its number of rows.

    >>> adjust_to_counts(np.array([[0.8, 0.2], [0.5, 0.5]]), np.array([0, 0]), np.array([[1.0, 1.0]])).round(3)
    array([[0.667, 0.333],
           [0.333, 0.667]])
    """
    adjusted = np.array(probabilities, dtype=np.float64)
    order = np.argsort(groups, kind="stable")
    step = max(_BLOCK_VALUES // counts.shape[1] ** 2, 1)
    bounds = np.searchsorted(groups[order], np.arange(0, len(counts) + step, step))
    for rows in np.split(order, bounds)[1:-1]:
        if len(rows):
            present, sizes = np.unique(groups[rows], return_counts=True)
            adjusted[rows] = _tilted(adjusted[rows], sizes, counts[present])
    return adjusted


def _tilted(shares: Floats, sizes: NDArray[np.int64], counts: Floats) -> Floats:
    """Adjust rows that are sorted by group."""
    classes = np.arange(counts.shape[1])
    shares = np.maximum(shares, _LEAST_PROBABILITY) * np.repeat(counts > 0, sizes, axis=0)
    shares /= shares.sum(axis=1, keepdims=True)
    rows, active = np.arange(len(shares)), shares
    for _ in range(_MOST_STEPS):
        gaps = counts - np.add.reduceat(active, np.cumsum(sizes) - sizes)
        unmet = np.abs(gaps).max(axis=1) > _TOLERANCE * sizes
        if not unmet.any():
            break
        rows, sizes, counts, gaps = rows[np.repeat(unmet, sizes)], sizes[unmet], counts[unmet], gaps[unmet]
        active, starts = shares[rows], np.cumsum(sizes) - sizes
        covariance = -np.stack([np.add.reduceat(active * active[:, [k]], starts) for k in classes], axis=1)
        covariance[:, classes, classes] += counts - gaps + 1e-12 * sizes[:, None]
        # Adding one number to every tilt changes nothing, and the 1 pins that direction.
        steps = np.linalg.solve(covariance + 1, gaps[:, :, None])[:, :, 0]
        # This length ensures descent on a sum of log-sum-exps.
        spread = np.ptp(steps, axis=1, keepdims=True) + 1e-300
        active *= np.repeat(np.exp(steps * np.log1p(spread) / spread), sizes, axis=0)
        active /= active.sum(axis=1, keepdims=True)
        shares[rows] = active
    return shares
