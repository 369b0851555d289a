"""Dividing rows into groups of nearly equal size."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from veilfit.arrays import Floats, Integers
from veilfit.learners.pca.eigen import principal_axes
from veilfit.learners.pca.moments import Moments
from veilfit.tables.dataset import Dataset
from veilfit.tables.features.encoding import Encoding, encoded_width

_AXES = 8
_SAMPLE_CELLS, _FEWEST_SAMPLED = 5_000_000, 2_000
"""The encoded rows that the axes are fitted to."""


def random_groups(n_rows: int, n_groups: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Return each row's group. Sizes differ by one at most."""
    groups = np.resize(np.arange(n_groups, dtype=np.int32), n_rows)
    rng.shuffle(groups)
    return groups


def merge_uniform_groups(
    groups: NDArray[np.int32], counts: Integers, rng: np.random.Generator
) -> tuple[NDArray[np.int32], Integers]:
    """Join each group of one class, whose counts would disclose its labels, to a group of several.

    The groups must be random. Which rows of a joined group came from which part is then random too, given its
    counts, so a model learns from those counts without bias.
    """
    mixed = (counts > 0).sum(axis=1) > 1
    targets = mixed.cumsum() - 1
    targets[~mixed] = np.resize(rng.permutation(max(mixed.sum(), 1)), np.sum(~mixed))
    merged = np.zeros((targets.max() + 1, counts.shape[1]), np.int64)
    np.add.at(merged, targets, counts)
    return targets[groups].astype(np.int32), merged


def place_rows(attributes: Dataset, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return each row's leading principal components, in a way that the order of the rows cannot affect.

    That order may follow the label. Rounding follows the order of a sum, and decides between tied axes or rows.
    So the axes are fitted to a shuffled sample, and each row is then projected by a sum over that row alone.
    """
    size = max(_SAMPLE_CELLS // encoded_width(attributes.schema), _FEWEST_SAMPLED)
    sample = attributes.take(rng.permutation(attributes.n_rows) < size, "Sampling the rows")
    sample = sample.take(rng.permutation(len(sample))).reset_index(drop=True)
    encoding = Encoding.of(attributes.schema, sample)
    axes = principal_axes(Moments.of(encoding.encode(sample)), 1.0, _AXES)
    project = partial(_projected, encoding, axes.mean, (axes.components / axes.scale).T)
    return np.concatenate(list(attributes.map(project, "Placing the rows")))


def _projected(
    encoding: Encoding, mean: Floats, loadings: Floats, frame: pd.DataFrame
) -> NDArray[np.float32]:
    # BLAS would round a row differently at the edge of a block. SciPy's sparse product takes one row at a time.
    return (sparse.csr_array(encoding.encode(frame)) @ loadings - mean @ loadings).astype(np.float32)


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
