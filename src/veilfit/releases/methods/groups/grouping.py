"""Dividing rows into groups of nearly equal size."""

import numpy as np
from numpy.typing import NDArray


def random_groups(n_rows: int, n_groups: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Return each row's group. Sizes differ by one at most."""
    groups = np.resize(np.arange(n_groups, dtype=np.int32), n_rows)
    rng.shuffle(groups)
    return groups


def similar_groups(points: NDArray[np.float32], n_groups: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Return each row's group, by halving the rows along their most varied axis. Sizes differ by one at most."""
    n_rows = len(points)
    groups = np.empty(n_rows, dtype=np.int32)
    # Ties are broken by a shuffle, because a file's order may follow the label.
    pending = [(rng.permutation(n_rows), 0, n_groups)]
    while pending:
        rows, first, stop = pending.pop()
        if stop - first == 1:
            groups[rows] = first
            continue
        middle = (first + stop) // 2
        near = points[rows]
        order = np.argsort(near[:, near.var(axis=0).argmax()], kind="stable")
        cut = middle * n_rows // n_groups - first * n_rows // n_groups
        pending += [(rows[order[:cut]], first, middle), (rows[order[cut:]], middle, stop)]
    return groups
