"""The terms of a logistic model of overlapping tables, and how well the tables determine each.

A logit is an additive model of all columns, plus an effect for each band of a number, plus one for each cell
of a table with several keys. Coefficients have a row for each logit, and the intercept comes last.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from veilfit.learners.additive.cells import CellEffects, Grid
from veilfit.learners.counts.basis import choose_basis
from veilfit.learners.counts.model import CountModel
from veilfit.learners.counts.overlapping.loss import Codes, Floats, GapLoss, Partitions, Tables

Integers = NDArray[np.int64]

_MOST_DENSE = 128
"""A block with more coefficients keeps only the diagonal of its information."""
_SMALL = 100_000


@dataclass(frozen=True, eq=False)
class _Block:
    """Coefficients that describe the same columns, and the tables that tell most about them."""

    coefficients: Integers
    cells: Integers
    means: Any
    """The mean of each coefficient's feature in each of `cells`."""
    n_tables: int


class Terms:
    """The design matrix, kept in parts. Its columns are centred, which frees the intercept from the rest."""

    def __init__(self, X: Any, categorical: NDArray[np.bool_], tables: Tables) -> None:
        self.n_rows = X.shape[0]
        self._basis, self.prior = choose_basis(X, np.ones(self.n_rows), categorical)
        self._design = self._basis.design(X)
        self._transposed, self._shapes_transposed = self._design.T, self.prior.shapes.T
        self.n_additive = self.prior.shapes.shape[1]

        # Tables with the same axes share one grid of effects.
        grids: dict[frozenset[Any], tuple[Grid, Codes]] = {}
        for table in tables.marginals:
            for axis in table.grid.axes if table.grid else ():
                if not categorical[axis.column] and (key := frozenset([axis.identity])) not in grids:
                    bands = Grid((axis,), np.arange(axis.n_levels)[:, None])
                    grids[key] = bands, bands.locate(X)
            if table.grid and len(table.grid.axes) > 1:
                grids.setdefault(_identity(table.grid), (table.grid, table.of_row))
        self.grids = [grid for grid, _ in grids.values()]
        self._cells = Partitions([of_row for _, of_row in grids.values()], [len(grid) for grid in self.grids])
        self.size = self.n_additive + self._cells.size + 1

        # A grid's last cell, for the rows outside it, has no effect.
        self._is_listed = np.ones(self._cells.size)
        self._is_listed[[cells.stop - 1 for cells in self._cells.slices]] = 0
        self._centre = np.zeros(self.size - 1)
        self._centre = self.transposed(np.full((1, self.n_rows), 1 / self.n_rows))[0, :-1]
        self._blocks = self._find_blocks(tables)

    def grid_coefficients(self, index: int) -> Integers:
        cells = self._cells.slices[index]
        return self.n_additive + np.arange(cells.start, cells.stop)

    def logits(self, coefficients: Floats) -> Floats:
        additive, effects, intercept = self._split(coefficients)
        logits = np.ascontiguousarray((self._design @ additive + intercept).T)
        self._cells.spread(effects, logits)
        return logits

    def transposed(self, by_row: Floats) -> Floats:
        """Carry a gradient in the logits back to the coefficients."""
        additive = (self._shapes_transposed @ (self._transposed @ by_row.T)).T
        total = by_row.sum(axis=1, keepdims=True)
        terms = np.hstack([additive, self._cells.totals(by_row) * self._is_listed])
        return np.hstack([terms - total * self._centre, total])

    def model(self, coefficients: Floats) -> CountModel:
        additive, values, intercept = self._split(coefficients)
        effects = (
            CellEffects(grid, np.ascontiguousarray(values[:, cells][:, :-1].T))
            for grid, cells in zip(self.grids, self._cells.slices, strict=True)
        )
        return CountModel(self._basis, additive, intercept, (), tuple(effects))

    def _split(self, coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        return (
            self.prior.shapes @ coefficients[:, : self.n_additive].T,
            coefficients[:, self.n_additive : -1] * self._is_listed,
            coefficients[:, -1] - coefficients[:, :-1] @ self._centre,
        )

    def _find_blocks(self, tables: Tables) -> list[_Block]:
        """Make a block of each column's coefficients, and one of each table's cells."""
        features: dict[frozenset[int], list[tuple[Integers, Any]]] = {}
        columns = [*(term.column for term in self._basis.terms), -1]  # The last holds the rare columns.
        for owner, column in enumerate(columns):
            if len(own := np.flatnonzero(self.prior.families[0] == owner)):
                features[frozenset([column])] = [(own, None)]
        for index, grid in enumerate(self.grids):
            key = frozenset(axis.column for axis in grid.axes)
            features.setdefault(key, []).append((self.grid_coefficients(index), index))

        keys = [{axis.column for axis in each.grid.axes} if each.grid else set() for each in tables.marginals]
        finest = max(range(len(keys)), key=lambda t: tables.is_given[:, tables.cells.slices[t]].sum())
        blocks = []
        for key, parts in features.items():
            chosen = [t for t, keyed in enumerate(keys) if key <= keyed] or [finest]
            cells = np.concatenate([np.arange(tables.cells.size)[tables.cells.slices[t]] for t in chosen])
            sums = sparse.hstack([self._sums(own, grid, tables, chosen) for own, grid in parts], format="csr")
            means = sparse.diags_array(1 / np.maximum(tables.sizes[cells], 1)) @ sums
            if means.shape[1] <= _MOST_DENSE and np.prod(means.shape) <= _SMALL:
                means = means.toarray()
            blocks.append(_Block(np.concatenate([own for own, _ in parts]), cells, means, len(chosen)))
        return blocks

    def _sums(self, coefficients: Integers, grid: int | None, tables: Tables, chosen: list[int]) -> Any:
        """Add up some features in each cell of the chosen tables."""
        if grid is None:
            shapes = self.prior.shapes[:, coefficients]
            used = np.flatnonzero(np.diff(shapes.indptr))
            design, shapes = self._design[:, used[0] : used[-1] + 1].tocoo(), shapes[used[0] : used[-1] + 1]
            rows, columns, values = design.row, design.col, design.data
        else:
            shapes = sparse.diags_array(self._is_listed[self._cells.slices[grid]])
            rows, columns, values = slice(None), self._cells.of_row[grid], np.ones(self.n_rows)
        width, parts = shapes.shape[0], []
        for table in (tables.marginals[t] for t in chosen):
            # Hashing the pairs is far faster than a product of sparse matrices, which sorts the rows.
            of_entry, pairs = pd.factorize(table.of_row[rows].astype(np.int64) * width + columns)
            sums = np.bincount(of_entry, values)
            parts.append(sparse.csr_array((sums, np.divmod(pairs, width)), (len(table) + 1, width)))
        return sparse.vstack(parts) @ shapes

    def curvature(self, loss: GapLoss, variances: Floats) -> "Curvature":
        """Approximate the posterior precision of coefficients that are in units of their prior deviation."""
        deviations = np.sqrt(variances)
        diagonal, inverses = np.ones((len(loss.slopes), self.size)), []
        for block in self._blocks:
            own, means, centre = block.coefficients, block.means, self._centre[block.coefficients]
            # Tables that share a key repeat the labels' chance, and average out only their noise.
            precisions, labels = loss.precisions[:, block.cells], loss.label_variances[:, block.cells]
            weights = loss.slopes[:, block.cells] ** 2 * precisions
            weights /= 1 + (block.n_tables - 1) * labels * precisions
            first, total = weights @ means, weights.sum(axis=1, keepdims=True)
            if len(own) > _MOST_DENSE:
                information = weights @ means**2 - 2 * first * centre + total * centre**2
                diagonal[:, own] += np.maximum(information, 0) * variances[own]
                continue
            information = np.stack([_dense(means.T @ (means * each[:, None])) for each in weights])
            cross = (first - total * centre / 2)[:, :, None] * centre
            information -= cross + cross.transpose(0, 2, 1)
            scaled = information * np.outer(deviations[own], deviations[own])
            inverses.append((own, np.linalg.inv(scaled + np.eye(len(own)))))
        information = (loss.slopes**2 * loss.precisions).sum(axis=1) / loss.n_tables
        diagonal[:, -1] += information * variances[-1]
        return Curvature(diagonal, inverses)


@dataclass(frozen=True, eq=False)
class Curvature:
    """A block-diagonal matrix for each logit: the inverses of its dense blocks, and the diagonal elsewhere."""

    diagonal: Floats
    inverses: list[tuple[Integers, Floats]]

    def solve(self, vector: Floats) -> Floats:
        step = vector / self.diagonal
        for own, inverse in self.inverses:
            step[:, own] = (inverse @ vector[:, own, None])[:, :, 0]
        return step

    def determined(self) -> Floats:
        """Return the share of each coefficient's prior variance that the counts remove."""
        left = 1 / self.diagonal
        for own, inverse in self.inverses:
            left[:, own] = np.diagonal(inverse, axis1=1, axis2=2)
        return np.clip(1 - left, 0, 1)


def _dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _identity(grid: Grid) -> frozenset[Any]:
    return frozenset(axis.identity for axis in grid.axes)
