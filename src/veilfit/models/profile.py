"""What a model records of the rows that it learnt from, so that it can be explained without them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from veilfit.arrays import Floats, sparse
from veilfit.storage.state import State, Stored
from veilfit.tables.schema import Column, Schema

_BINS = 20
_FEWEST_ROWS = 5
"""A recorded number stands for at least this many rows, so that none is an outlier's."""
_DIGITS = 2
"""Numbers are rounded to this many digits of their interquartile range."""


@dataclass(frozen=True, eq=False)
class Marginal:
    """A column's typical values, in the units of `Column.numbers`, and the share of the rows near each."""

    values: Floats
    """Rising, with NaN last for a missing value."""
    shares: Floats

    @classmethod
    def of(cls, values: Any, weights: Any = None) -> Self:
        """Pool equal values, and scale their weights to add up to 1.

        >>> Marginal.of([2, 1, 2, 2]).shares
        array([0.25, 0.75])
        """
        distinct, places = np.unique(np.asarray(values, dtype=np.float64), return_inverse=True)
        totals = np.bincount(places, weights)
        return cls(distinct[totals > 0], totals[totals > 0] / totals.sum())


@dataclass(frozen=True, eq=False)
class Profile:
    """Each column's distribution, taken alone. A private model's comes from noisy answers."""

    marginals: Sequence[Marginal]
    """In the order of the model's columns."""
    class_shares: Floats
    n_rows: int

    @classmethod
    def of(cls, schema: Schema, values: Any, class_shares: Floats) -> Self:
        """Summarise rows in the form of `Features.values`."""
        n_rows = values.shape[0]
        if sparse.issparse(values):
            by_column = sparse.csc_array(values)
            stored = np.split(by_column.data, by_column.indptr[1:-1])
        else:
            stored = list(values.T)
        marginals = [_marginal(column, cells, n_rows) for column, cells in zip(schema, stored, strict=True)]
        return cls(marginals, class_shares, n_rows)

    def to_state(self) -> State:
        return {
            "sizes": np.array([len(marginal.values) for marginal in self.marginals]),
            "values": np.concatenate([marginal.values for marginal in self.marginals]),
            "shares": np.concatenate([marginal.shares for marginal in self.marginals]),
            "class_shares": self.class_shares,
            "rows": self.n_rows,
        }

    @classmethod
    def from_state(cls, stored: Stored, schema: Schema, n_classes: int) -> Self:
        values = stored.floats("values", (None,), finite=False)
        shares, classes = stored.floats("shares", values.shape), stored.floats("class_shares", (n_classes,))
        sizes = stored.integers("sizes", (len(schema),), low=1, high=len(values))
        stored.require(sizes.sum() == len(values), "its typical values do not fit its columns")
        in_range = ((shares > 0) & (shares <= 1)).all() and ((classes >= 0) & (classes <= 1)).all()
        stored.require(in_range and classes.any(), "a share is out of range")
        lowest = np.repeat([0 if column.is_category else -np.finfo(float).max for column in schema], sizes)
        past = np.repeat([len(c.categories or ()) if c.is_category else np.inf for c in schema], sizes)
        stored.require(not ((values < lowest) | (values >= past)).any(), "a typical value is out of range")
        starts = np.cumsum(sizes)[:-1]
        marginals = list(map(Marginal, np.split(values, starts), np.split(shares, starts)))
        return cls(marginals, classes, stored.integer("rows"))


_ALWAYS_ZERO = Marginal(np.zeros(1), np.ones(1))


def _marginal(column: Column, cells: Floats, n_rows: int) -> Marginal:
    """`cells` leaves out the zeros of a sparse matrix."""
    if len(cells) < min(_FEWEST_ROWS, n_rows):
        return _ALWAYS_ZERO
    values, counts = np.unique(np.append(cells, 0.0), return_counts=True)
    counts[values == 0] += n_rows - len(cells) - 1
    if column.is_category:
        return Marginal.of(values, counts)
    # Common values stay as they are. The rest are cut into bins of equal size, each standing at its median.
    is_common = (counts >= max(n_rows / _BINS, _FEWEST_ROWS)) | np.isnan(values)
    rest = np.repeat(values[~is_common], counts[~is_common])
    values, counts = values[is_common], counts[is_common].astype(np.float64)
    if n_bins := min(len(rest) // _FEWEST_ROWS, max(round(_BINS * len(rest) / n_rows), _BINS // 4)):
        medians = rest[((np.arange(n_bins) + 0.5) * len(rest) / n_bins).astype(np.int64)]
        values = np.append(values, rounded(column, medians))
        counts = np.append(counts, np.full(n_bins, len(rest) / n_bins))
    return Marginal.of(values, counts) if len(values) else _ALWAYS_ZERO


def rounded(column: Column, values: Floats) -> Floats:
    """Round a column's rising values to as few digits as keep their shape."""
    spread = np.ptp(np.quantile(values, [0.25, 0.75])) or np.abs(values).max() or 1
    digits = int(np.clip(_DIGITS - 1 - np.floor(np.log10(spread)), -300, 300))
    return values.round(min(digits, 0) if column.is_whole else digits)
