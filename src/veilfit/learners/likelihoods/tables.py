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
from typing import Any

import numpy as np
import pandas as pd
from numba import njit
from numpy.typing import NDArray
from scipy import sparse, special

from veilfit.arrays import Floats, Integers, Mask
from veilfit.learners.additive.cell_design import CellDesign, Codes, Partitions
from veilfit.learners.additive.cells import Grid
from veilfit.learners.additive.curvature import Block, Curvature
from veilfit.learners.logits import probabilities

Singles = NDArray[np.float32]

_MOST_DENSE, _MOST_DENSE_VALUES = 128, 10**7
"""A block with more coefficients, or a larger root, keeps only the diagonal of its information."""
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

    def overall_shares(self, used: Mask) -> Floats:
        """Return each class's share of the rows, from the given counts of some cells."""
        given = self.is_given & used
        totals = np.maximum(np.where(given, self.low, 0).sum(axis=1), 0) + 0.5
        shares = np.minimum(totals / (given @ self.sizes + 1), 1 - 1e-6)
        return np.append(1 - shares, shares) if self.n_classes == 2 else shares / shares.sum()


def logit_shares(logits: Floats) -> Floats:
    """Return the probability of each logit's class, with a row for each logit."""
    return special.expit(logits.T) if logits.shape[1] == 1 else np.ascontiguousarray(probabilities(logits).T)


@dataclass(frozen=True, eq=False)
class Term:
    """Coefficients that describe the same columns, and the cells of the tables that tell most about them."""

    coefficients: Integers
    cells: Integers
    means: sparse.csr_array
    """The mean of each coefficient's column of the design, in each of `cells`."""
    n_tables: int


def find_terms(design: CellDesign, tables: Tables) -> list[Term]:
    """Make a term of each column's coefficients, and one of each table's cells."""
    parts: dict[frozenset[int], list[tuple[Integers, int | None]]] = {}
    n_shapes = design.shapes.shape[1]
    for column in np.unique(design.families[0, :n_shapes]).tolist():
        parts[frozenset([column])] = [(np.flatnonzero(design.families[0, :n_shapes] == column), None)]
    for index, (grid, cells) in enumerate(zip(design.grids, design.cells.slices, strict=True)):
        key = frozenset(axis.column for axis in grid.axes)
        parts.setdefault(key, []).append((n_shapes + np.arange(cells.start, cells.stop), index))

    keys = [{axis.column for axis in each.grid.axes} if each.grid else set() for each in tables.marginals]
    finest = max(range(len(keys)), key=lambda t: tables.is_given[:, tables.cells.slices[t]].sum())
    terms = []
    for key, pairs in parts.items():
        chosen = [t for t, keyed in enumerate(keys) if key <= keyed] or [finest]
        used = np.concatenate([np.arange(tables.cells.size)[tables.cells.slices[t]] for t in chosen])
        sums = [_sums(design, *pair, [tables.marginals[t] for t in chosen]) for pair in pairs]
        means = sparse.diags_array(1 / np.maximum(tables.sizes[used], 1)) @ sparse.hstack(sums, format="csr")
        terms.append(
            Term(np.concatenate([coefficients for coefficients, _ in pairs]), used, means, len(chosen))
        )
    return terms


def _sums(design: CellDesign, coefficients: Integers, grid: int | None, tables: list[Marginal]) -> Any:
    """Add up some columns of the design in each cell of some tables."""
    if grid is None:
        shapes = design.shapes[:, coefficients]
        slots = slice(shapes.indices.min(), shapes.indices.max() + 1)
        entries, shapes = design.slots[:, slots].tocoo(), shapes[slots]
        rows, columns, values = entries.row, entries.col, entries.data
    else:
        shapes = sparse.diags_array(design.is_listed[design.cells.slices[grid]])
        rows, columns, values = slice(None), design.cells.of_row[grid], np.ones(design.slots.shape[0])
    width, parts = shapes.shape[0], []
    for table in tables:
        # Hashing the pairs is far faster than a product of sparse matrices, which sorts the rows.
        of_entry, pairs = pd.factorize(table.of_row[rows].astype(np.int64) * width + columns)
        parts.append(
            sparse.csr_array(
                (np.bincount(of_entry, values), np.divmod(pairs, width)), (len(table) + 1, width)
            )
        )
    return sparse.vstack(parts) @ shapes


class GapLoss:
    """The loss of the `used` cells, with the weights that suit the probabilities `around`."""

    def __init__(self, tables: Tables, terms: list[Term], used: Mask, around: Floats) -> None:
        self._cells, self._terms = tables.cells, terms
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

    def __len__(self) -> int:
        return self._cells.size

    def loss(self, logits: Floats) -> tuple[Floats, Floats]:
        shares = logit_shares(logits)
        loss, slopes = self.of_shares(shares)
        slopes *= shares
        slopes -= shares * (slopes if len(shares) == 1 else slopes.sum(axis=0))
        return np.array([loss]), slopes.T

    def curvature(self, design: CellDesign, logits: Floats, deviations: Floats) -> Curvature:
        information, blocks = np.zeros((len(self.slopes), len(deviations))), []
        for term in self._terms:
            means, centre = term.means, design.centre[term.coefficients]
            # Tables that share a key repeat the labels' chance, and average out only their noise.
            precisions, labels = self.precisions[:, term.cells], self.label_variances[:, term.cells]
            weights = (
                self.slopes[:, term.cells] ** 2 * precisions / (1 + (term.n_tables - 1) * labels * precisions)
            )
            if len(centre) > _MOST_DENSE or np.prod(means.shape) > _MOST_DENSE_VALUES:
                squares = (
                    weights @ means**2
                    - 2 * (weights @ means) * centre
                    + np.outer(weights.sum(axis=1), centre**2)
                )
                information[:, term.coefficients] = np.maximum(squares, 0)
                continue
            root = (means.toarray() - centre) * deviations[term.coefficients]
            blocks += [
                Block(term.coefficients, k, root * np.sqrt(each)[:, None]) for k, each in enumerate(weights)
            ]
        information[:, -1] = (self.slopes**2 * self.precisions).sum(axis=1) / len(self._cells.slices)
        return Curvature(1 + (information * deviations**2).T, blocks)

    def of_shares(self, shares: Floats) -> tuple[float, Floats]:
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


@njit(cache=True, nogil=True)
def _forward(
    last: Codes, step: Floats, variances: Singles, rows: Singles, of_row: Codes, totals: Floats
) -> None:
    for i in range(len(rows)):
        value = rows[i] + variances[i] * np.float32(step[np.uint32(last[i])])
        rows[i] = value
        totals[np.uint32(of_row[i])] += value


@njit(cache=True, nogil=True)
def _backward(
    last: Codes, step: Floats, variances: Singles, rows: Singles, of_row: Codes, totals: Floats
) -> None:
    for i in range(len(rows)):
        value = rows[i] + np.float32(step[np.uint32(last[i])])
        rows[i] = value
        totals[np.uint32(of_row[i])] += value * variances[i]
