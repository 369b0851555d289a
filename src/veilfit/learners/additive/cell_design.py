"""A design with an effect for each cell of some grids, as well as the curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from veilfit.arrays import Floats
from veilfit.learners.additive.basis import Design
from veilfit.learners.additive.cells import CellEffects, Grid
from veilfit.learners.logits import LogitModel

Codes = NDArray[np.int32]


class Partitions:
    """Ways to put the same rows in cells, with one numbering of all the cells. Arrays have a row for each logit."""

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


@dataclass(frozen=True, eq=False)
class CellDesign(Design):
    """The cells' coefficients follow the shapes'. Each grid's cells are a family."""

    grids: Sequence[Grid]
    cells: Partitions
    is_listed: Floats
    """0 for a grid's last cell, which holds the rows outside it and has no effect."""

    @classmethod
    def of(cls, design: Design, grids: Sequence[Grid], of_row: Sequence[Codes]) -> Self:
        cells, is_listed = (
            Partitions(of_row, [len(grid) for grid in grids]),
            np.ones(sum(map(len, grids)) + len(grids)),
        )
        is_listed[[some.stop - 1 for some in cells.slices]] = 0
        n_rows = design.slots.shape[0]
        centre = np.append(design.centre, cells.totals(np.full((1, n_rows), 1 / n_rows))[0] * is_listed)
        of_cell = np.repeat(np.arange(len(grids)), [len(grid) + 1 for grid in grids])
        families = np.hstack([design.families, design.families.max(axis=1, initial=0)[:, None] + 1 + of_cell])
        return cls(
            design.curves,
            design.slots,
            design.shapes,
            centre,
            families,
            design.spread,
            grids,
            cells,
            is_listed,
        )

    def logits(self, coefficients: Floats) -> Floats:
        logits = np.ascontiguousarray(super().logits(coefficients).T)
        self.cells.spread(self._effects(coefficients), logits)
        return logits.T

    def model(self, kind: str, coefficients: Floats) -> LogitModel:
        effects = self._effects(coefficients)
        pairs = zip(self.grids, self.cells.slices, strict=True)
        cells = tuple(CellEffects(grid, effects[:, some][:, :-1].T.copy()) for grid, some in pairs)
        return replace(super().model(kind, coefficients), cells=cells)

    def _products(self, by_row: Floats) -> Floats:
        by_cell = self.cells.totals(np.ascontiguousarray(by_row.T)) * self.is_listed
        return np.vstack([super()._products(by_row), by_cell.T])

    def _effects(self, coefficients: Floats) -> Floats:
        return np.ascontiguousarray(coefficients[self.shapes.shape[1] : -1].T) * self.is_listed


# An unsigned index spares Numba its test for a negative one.
@njit(cache=True, nogil=True)
def _add_up(of_row: tuple[Codes, ...], values: Floats, totals: tuple[Floats, ...]) -> None:
    (a, b, c, d), (of_a, of_b, of_c, of_d) = totals, of_row
    for i in range(len(values)):
        value = values[i]
        a[np.uint32(of_a[i])] += value
        b[np.uint32(of_b[i])] += value
        c[np.uint32(of_c[i])] += value
        d[np.uint32(of_d[i])] += value


@njit(cache=True, nogil=True)
def _spread(of_row: tuple[Codes, ...], values: tuple[Floats, ...], onto: Floats) -> None:
    (a, b, c, d), (of_a, of_b, of_c, of_d) = values, of_row
    for i in range(len(onto)):
        onto[i] += (
            a[np.uint32(of_a[i])] + b[np.uint32(of_b[i])] + c[np.uint32(of_c[i])] + d[np.uint32(of_d[i])]
        )
