"""How far a released table is from the real one, column by column and pair by pair.

Every distance is a total variation: the share of the released rows that would have to change for the two tables
of counts to have the same proportions. It runs from 0 to 1.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Codes = NDArray[np.int64]

MOST_VALUES = 10
"""A numeric column with more distinct values than this is cut at its deciles."""
_DENSE_CELLS = 2**20
"""A larger table of counts is numbered by its occupied cells only."""


@dataclass(frozen=True)
class Distances:
    columns: dict[str, float]
    pair: float
    """The mean over all pairs of columns. For a table of one column, that column's distance."""


def distances(real: pd.DataFrame, released: pd.DataFrame) -> Distances:
    """Compare two tables on the columns of `real`. A missing value counts as a value.

    Here each column has the right shares, but the link between the two is reversed:

    >>> real = pd.DataFrame({"smokes": ["no", "yes"], "ill": [0, 1]})
    >>> distances(real, real.assign(ill=[1, 0]))
    Distances(columns={'smokes': 0.0, 'ill': 0.0}, pair=1.0)
    """
    n_real = len(real)
    codes = {name: _coded(real[name], released[name]) for name in real.columns}
    sizes = {name: int(both.max()) + 1 for name, both in codes.items()}
    columns = {name: _total_variation(both, sizes[name], n_real) for name, both in codes.items()}
    pairs = [
        _total_variation(codes[a] * sizes[b] + codes[b], sizes[a] * sizes[b], n_real)
        for a, b in combinations(codes, 2)
    ]
    return Distances(columns, float(np.mean(pairs or list(columns.values()))))


def _coded(real: pd.Series, released: pd.Series) -> Codes:
    """Number the cell of every real row, and then of every released row. Missing is 0."""
    if real.dtype.kind not in "iufM":
        both = pd.concat([real.astype(object), released.astype(object)], ignore_index=True)
        return pd.factorize(both)[0] + 1
    own = _floats(real)
    values, present = np.concatenate([own, _floats(released)]), own[~np.isnan(own)]
    if len(np.unique(present)) <= MOST_VALUES:
        return pd.factorize(values)[0] + 1
    deciles = np.unique(np.quantile(present, np.arange(1, 10) / 10))
    return np.where(np.isnan(values), 0, np.searchsorted(deciles, values) + 1)


def _floats(values: pd.Series) -> NDArray[np.float64]:
    if values.dtype.kind == "M":
        values = (values - pd.Timestamp(0, tz=values.dt.tz)) / pd.Timedelta(days=1)
    return pd.to_numeric(values, errors="coerce").to_numpy(np.float64, na_value=np.nan)


def _total_variation(cells: Codes, n_cells: int, n_real: int) -> float:
    if n_cells > _DENSE_CELLS:
        cells, occupied = pd.factorize(cells)
        n_cells = len(occupied)
    real, released = (np.bincount(part, minlength=n_cells) / len(part) for part in np.split(cells, [n_real]))
    return float(np.abs(real - released).sum() / 2)
