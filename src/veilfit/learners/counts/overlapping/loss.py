"""How far predicted counts are from those of overlapping tables, by generalised least squares.

Let A say which rows are in which cells, and g = c - A q be the counts less the predicted ones. The covariance
of g is V = A W Aᵀ + S, with W the variances of the rows' labels and S the noise's. The ideal loss is
gᵀ V⁻¹ g / 2. Here V⁻¹ is replaced by its symmetric Gauss-Seidel approximation (D + L)⁻ᵀ D (D + L)⁻¹, where D
is the diagonal of V and L the part below it. In words: take the tables in turn, and count only that part of a
table's gap which the gaps of the tables before it do not explain. This is exact for one table, counts a
repeated table once, and costs two passes over the rows.

Arrays have a row for each logit. Each table has one more cell than it lists, for its rows in no cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import special

from veilfit.learners.additive.cells import Grid

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Codes = NDArray[np.int32]

# Keeps a cell that the model is all but sure of from outweighing the rest. It is in counts, squared.
_LEAST_VARIANCE = 0.02
# A sample's probabilities miss its population's. Their variance in a cell is taken as this share of the labels'.
_SAMPLING_VARIANCE = 0.3


@dataclass(frozen=True, eq=False)
class Marginal:
    """One table, with its counts scaled to the rows at hand.

    Attributes
    ----------
    of_row : ndarray of shape (n_rows,)
        Each row's cell, or the number of cells.
    low, high : ndarray of shape (n_cells, n_classes)
        Each count's bounds. They are equal where it is given, and infinite where it is unknown.
    noise : ndarray of shape (n_cells, n_classes)
        The variance of each count, beyond what its rows' labels explain.
    grid : Grid or None
        The cells, if their key is made of attributes.
    """

    of_row: Codes
    low: Floats
    high: Floats
    noise: Floats
    grid: Grid | None = None

    def __len__(self) -> int:
        return len(self.low)


class Partitions:
    """Several ways to put the same rows in cells, with the cells of all in one numbering."""

    def __init__(self, of_row: Sequence[Codes], n_cells: Sequence[int]) -> None:
        self.of_row = list(of_row)
        ends = np.cumsum([0, *(count + 1 for count in n_cells)]).tolist()
        self.slices = [slice(*pair) for pair in pairwise(ends)]
        self.size = ends[-1]
        # Passes over the rows cost more than the additions, so each serves four ways. Spare ones get no cells.
        ways = list(zip(self.of_row, self.slices, strict=True))
        ways += [(of_row, slice(self.size, None)) for of_row, _ in ways[:1]] * (-len(ways) % 4)
        self._fours = [tuple(zip(*ways[start : start + 4], strict=True)) for start in range(0, len(ways), 4)]
        self._n_spare = n_cells[0] + 1 if n_cells else 0

    def totals(self, values: Floats) -> Floats:
        """Add up the rows' values by cell."""
        totals = np.zeros((len(values), self.size + self._n_spare))
        for by_row, by_cell in zip(values, totals, strict=True):
            for of_row, slices in self._fours:
                _add_up(of_row, by_row, tuple(by_cell[cells] for cells in slices))
        return totals[:, : self.size]

    def spread(self, values: Floats, onto: Floats) -> None:
        """Add each cell's value to its rows."""
        padded = np.hstack([values, np.zeros((len(values), self._n_spare))])
        for by_cell, by_row in zip(padded, onto, strict=True):
            for of_row, slices in self._fours:
                _spread(of_row, tuple(by_cell[cells] for cells in slices), by_row)


class Tables:
    """The counts of all tables. `sampled` is the share of the counted population that the rows are."""

    def __init__(self, marginals: Sequence[Marginal], sampled: float) -> None:
        # With the coarsest first, a fine table adds only what is new in it.
        self.marginals = marginals = sorted(marginals, key=len)
        self.dispersion = sampled + (1 - sampled) * _SAMPLING_VARIANCE
        """The variance of a count, as a multiple of what the rows' own labels would give it."""
        self.cells = Partitions([each.of_row for each in marginals], [len(each) for each in marginals])
        self.n_classes = marginals[0].low.shape[1]
        self.sizes = self.cells.totals(np.ones((1, len(marginals[0].of_row))))[0]

        def joined(parts: list[Floats], last: float) -> Floats:
            whole = np.vstack([row for part in parts for row in (part, np.full(self.n_classes, last))])
            return np.ascontiguousarray(whole.T[-1:] if self.n_classes == 2 else whole.T)

        self.low = joined([each.low for each in marginals], -np.inf)
        self.high = joined([each.high for each in marginals], np.inf)
        self.noise = joined([each.noise for each in marginals], 0.0)
        self.is_given = (self.low == self.high) & (self.sizes > 0)

    def overall_shares(self, used: NDArray[np.bool_]) -> Floats:
        """Return each logit's class's share of the rows, from the given counts of some cells."""
        given = self.is_given & used
        totals = np.maximum(np.where(given, self.low, 0).sum(axis=1), 0) + 0.5
        shares = np.minimum(totals / (given @ self.sizes + 1), 1 - 1e-6)
        return shares if self.n_classes == 2 else shares / shares.sum()


class GapLoss:
    """The loss of the `used` cells, with the weights that suit the probabilities `around`."""

    def __init__(self, tables: Tables, used: NDArray[np.bool_], around: Floats) -> None:
        self._cells, self.n_tables = tables.cells, len(tables.marginals)
        variances = around * (1 - around)
        self._variances = (variances * tables.dispersion).astype(np.float32)
        self.slopes = tables.cells.totals(variances)
        """How much each count grows with a logit that its rows share."""
        self.label_variances = self.slopes * tables.dispersion
        variance = self.label_variances + tables.noise + _LEAST_VARIANCE * tables.dispersion
        self._counts, share = np.where(tables.is_given, tables.low, 0.0), tables.is_given.astype(np.float64)
        bounded = (tables.low < tables.high) & (np.isfinite(tables.low) | np.isfinite(tables.high))
        if bounded.any():
            self._counts[bounded], share[bounded] = censored(
                tables.cells.totals(around)[bounded],
                variance[bounded],
                tables.low[bounded],
                tables.high[bounded],
            )
        self.precisions = share / variance * (used & (tables.sizes > 0))
        # Each class is weighed as if the others told nothing of it, which counts k classes for k - 1.
        self._weight = 1.0 if len(around) == 1 else 1 - 1 / len(around)

    def __call__(self, shares: Floats) -> tuple[float, Floats]:
        """Return the loss, and its gradient in the rows' probabilities."""
        tables = list(zip(self._cells.of_row, self._cells.slices, strict=True))
        loss, gradient = 0.0, np.zeros(shares.shape, np.float32)
        for k, (counts, precisions) in enumerate(zip(self._counts, self.precisions, strict=True)):
            variances, explained, gaps = self._variances[k], shares[k].astype(np.float32), -counts
            # Each pass applies the last table's step to the rows, and adds them up for the next table.
            last, step = tables[0][0], np.zeros(tables[0][1].stop)
            for of_row, cells in tables:
                _forward(last, step, variances, explained, of_row, gaps[cells])
                last, step = of_row, -precisions[cells] * gaps[cells]
            loss += np.dot(precisions * gaps, gaps) / 2
            step = -step
            for of_row, cells in tables[-2::-1]:
                later = np.zeros(cells.stop - cells.start)
                _backward(last, step, variances, gradient[k], of_row, later)
                last, step = of_row, precisions[cells] * (gaps[cells] - later)
            gradient[k] += step[last]
        return self._weight * loss, np.multiply(gradient, self._weight, dtype=np.float64)


def censored(mean: Floats, variance: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Replace "this normal count lies between low and high" by a count, and the share of full weight it gets.

    They give the log-likelihood of the interval its true slope and curvature at `mean`.
    """
    deviation = np.sqrt(variance)
    # Mirroring puts the interval below the mean, where the normal's tail is computed accurately.
    sign = np.where(low - mean > mean - high, -1.0, 1.0)
    ends = np.sort(sign * (np.stack([low, high]) - mean) / deviation, axis=0).clip(-1e3, 1e3)
    ends[0] = np.minimum(ends[0], ends[1] - 1e-3)
    tails = special.log_ndtr(ends)
    log_mass = tails[1] + np.log1p(-np.exp(tails[0] - tails[1]))
    densities = np.exp(-(ends**2) / 2 - log_mass) / np.sqrt(2 * np.pi)
    shift = densities[0] - densities[1]
    share = np.clip(shift**2 + ends[1] * densities[1] - ends[0] * densities[0], 1e-9, 1)
    return mean + sign * deviation * shift / share, share


_compiled = njit(cache=True, nogil=True)


# An unsigned index spares Numba its test for a negative one.
@_compiled
def _add_up(of_row: tuple[Codes, ...], values: Floats, totals: tuple[Floats, ...]) -> None:
    (a, b, c, d), (of_a, of_b, of_c, of_d) = totals, of_row
    for i in range(len(values)):
        value = values[i]
        a[np.uint32(of_a[i])] += value
        b[np.uint32(of_b[i])] += value
        c[np.uint32(of_c[i])] += value
        d[np.uint32(of_d[i])] += value


@_compiled
def _spread(of_row: tuple[Codes, ...], values: tuple[Floats, ...], onto: Floats) -> None:
    (a, b, c, d), (of_a, of_b, of_c, of_d) = values, of_row
    for i in range(len(onto)):
        onto[i] += (
            a[np.uint32(of_a[i])] + b[np.uint32(of_b[i])] + c[np.uint32(of_c[i])] + d[np.uint32(of_d[i])]
        )


@_compiled
def _forward(
    last: Codes, step: Floats, variances: Singles, rows: Singles, of_row: Codes, totals: Floats
) -> None:
    for i in range(len(rows)):
        value = rows[i] + variances[i] * np.float32(step[np.uint32(last[i])])
        rows[i] = value
        totals[np.uint32(of_row[i])] += value


@_compiled
def _backward(
    last: Codes, step: Floats, variances: Singles, rows: Singles, of_row: Codes, totals: Floats
) -> None:
    for i in range(len(rows)):
        value = rows[i] + np.float32(step[np.uint32(last[i])])
        rows[i] = value
        totals[np.uint32(of_row[i])] += value * variances[i]
