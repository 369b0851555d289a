"""Swapping cells between drawn rows until the rows' risks add up to the classes' sizes.

Risk factors cluster in real people more than links between pairs can say, so drawn rows have too few cases or too
many. Making up for that with the intercept would misstate every real person's risk. A swap of one column's cells
between two rows leaves each column's counts as they were, and only the few that tell most are made.
"""

import numpy as np

from veilfit.privacy.axes import Codes, Floats
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.labelling import Labeller

_MOST_ROUNDS, _ROWS_A_PAIR, _MOST_SWAPPED = 64, 10, 0.05
"""A round tries a pair for each so many rows, and swaps at most that share of them."""
_LEAST_GAIN = 0.005
"""Swaps blur the measured links, so they end with a round that would close less of the gaps than this."""
_SLIGHT = 0.04
"""The relative error in a class's size that is left to the intercept, beside the noise in its count."""


def calibrate(
    labeller: Labeller, codes: Codes, uniforms: Floats, classes: Classes, rng: np.random.Generator
) -> None:
    """Change `codes` and `uniforms` in place. Only the learner's own risks were measured to add up on the real rows."""
    chances, n_pairs = labeller.chances(codes, uniforms), len(codes) // _ROWS_A_PAIR
    predictors, each = np.array(labeller.predictors), np.arange(n_pairs)
    worth = np.full(len(predictors), np.finfo(float).tiny)
    for _ in range(_MOST_ROUNDS if n_pairs and not labeller.trust else 0):
        gaps = classes.shares - chances.mean(axis=0)
        gaps[np.abs(gaps) < _SLIGHT * classes.shares + classes.noise / classes.n_rows] = 0
        if not gaps.any():
            break
        # One row of each pair is in doubt, since those move most. Columns that have paid are tried more.
        doubt = (1 - chances.max(axis=1)) / rng.exponential(size=len(codes))
        first, rest = np.split(np.argpartition(-doubt, n_pairs), [n_pairs])
        pairs = np.array([first, rng.choice(rest, n_pairs, replace=False)])
        chosen = rng.choice(len(predictors), n_pairs, p=worth / worth.sum())
        tried = codes[pairs], uniforms[pairs]
        for cells in tried:
            cells[:, each, predictors[chosen]] = cells[::-1, each, predictors[chosen]]
        changed = labeller.chances(*map(np.vstack, tried)).reshape(2, n_pairs, -1)

        # A gain is the part of the gaps that a swap closes.
        direction = gaps / (classes.shares + 1 / len(codes))
        gains = (changed - chances[pairs]).sum(axis=0) @ direction / (len(codes) * gaps @ direction)
        gains[(gains < 0) | labeller.network.rules_out(tried[0][..., labeller.linked]).any(axis=0)] = 0
        worth += np.bincount(chosen, gains, len(worth)) / np.bincount(chosen, None, len(worth)).clip(1)
        best = np.argsort(-gains)[: min(np.count_nonzero(gains), int(_MOST_SWAPPED * n_pairs) + 1)]
        if gains[best].sum() < _LEAST_GAIN:
            break
        best = best[gains[best].cumsum() < 1]
        rows = pairs[:, best]
        codes[rows], uniforms[rows], chances[rows] = tried[0][:, best], tried[1][:, best], changed[:, best]
