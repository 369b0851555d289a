"""Drawing rows with less sampling error than independent draws have."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import qmc

from veilfit.privacy.axes import Floats, Integers
from veilfit.tables.cells import batch_rows


def whole_shares(shares: Floats, total: int) -> Integers:
    """Round some shares of a total to whole numbers with that total.

    >>> whole_shares(np.array([0.5, 0.3, 0.2]), 7).tolist()
    [4, 2, 1]
    """
    return np.diff(np.rint(shares.cumsum() / shares.sum() * total), prepend=0).astype(np.int64)


def apportion(shares: Floats, n_rows: int) -> Integers:
    """Give each of some rows a place in `shares`, in order, so that each place has its share."""
    return np.repeat(np.arange(len(shares)), whole_shares(shares, n_rows))


def spread_evenly(n_rows: int, width: int, rng: np.random.Generator) -> Floats:
    """Return uniform draws that cover every pair of columns more evenly than independent ones (Sobol points).

    So does any run of consecutive rows. A release then adds little sampling error to that of its model.
    """
    points = qmc.Sobol(width, seed=rng).random_base2(max(n_rows - 1, 0).bit_length())
    return np.asfortranarray(points[:n_rows]).clip(1e-9)


def class_batches(sizes: Integers, width: int) -> Iterator[Integers]:
    """Yield the classes of each batch of a release, in about equal batches with the same shares."""
    count = -(-int(sizes.sum()) // batch_rows(width + len(sizes)))
    for batch in range(count):
        if (own := sizes * (batch + 1) // count - sizes * batch // count).any():
            yield np.repeat(np.arange(len(sizes)), own)
