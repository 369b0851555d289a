"""Scoring many rows at once. It is a module of its own, since Numba takes long to load."""

import numba
import numpy as np
from numpy.typing import NDArray

from veilfit.arrays import Floats, Integers


@numba.njit(cache=True, nogil=True)
def add_leaves(
    columns: Floats,
    source: Integers,
    threshold: Floats,
    set_starts: Integers,
    goes_right: NDArray[np.uint8],
    children: Integers,
    roots: Integers,
    tree_starts: Integers,
    leaf_values: Floats,
    scores: Floats,
) -> None:
    """Offer every split to every row. That is more steps than a walk, but they have no branch and run in vectors."""
    nodes = np.empty(columns.shape[1], np.int64)
    for tree, root in enumerate(roots):
        nodes[:] = root
        for split in range(tree_starts[tree], tree_starts[tree + 1]):
            column, left, right = source[split], children[split, 0], children[split, 1]
            start, limit, last = (
                set_starts[split],
                threshold[split],
                set_starts[split + 1] - set_starts[split] - 1,
            )
            if last:
                for row in range(len(nodes)):
                    side = goes_right[np.uint64(start + min(np.int64(columns[column, row]), last))]
                    nodes[row] += (nodes[row] == split) * (left - split + side * (right - left))
            else:
                for row in range(len(nodes)):
                    child = right if columns[column, row] > limit else left
                    nodes[row] += (child - split) & -np.int64(nodes[row] == split)
        totals = scores[tree % len(scores)]
        for row in range(len(nodes)):
            totals[row] += leaf_values[np.uint64(~nodes[row])]
