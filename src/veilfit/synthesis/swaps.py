"""Swapping cells between drawn rows until the rows have some measured tables.

A junction tree holds only so many links, and any sample strays from its model. A swap of one column's cells
between two rows leaves every column's counts as they were. It is made if it brings the tables nearer their
targets, in Huber's loss, which bears tables that contradict each other. The pairs of rows are random, so no other
pattern is favoured.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from veilfit.privacy.axes import Codes, count
from veilfit.synthesis.graph import Factor

_SWEEPS, _PARTNERS = 6, 3
"""The visits to each column, and the rows with which each row is paired in one visit."""
_EMPTY_COST = 4.0
"""What a row costs in a cell that should be empty. In any other it costs at most 1."""


def match_links(codes: Codes, links: Sequence[Factor], rng: np.random.Generator) -> None:
    """Change `codes` in place."""
    marginals, n_rows = [link.marginal for link in links], len(codes)
    if not links or n_rows < 2:
        return
    targets = n_rows * np.concatenate([link.target.ravel() for link in links])
    is_empty = np.concatenate([link.empty.ravel() for link in links])
    # The loss is quadratic within a cell's sampling error, and linear beyond.
    slopes, caps = (
        np.where(is_empty, 2 * _EMPTY_COST, 1 / np.sqrt(targets + 1)),
        np.where(is_empty, _EMPTY_COST, 1),
    )
    # Rounding at random keeps the rows of the many cells that should hold less than half a row.
    excess = np.concatenate([t.ravel() for t in count(marginals, codes)]) - np.floor(
        targets + rng.random(len(targets))
    )
    ends: dict[int, list[tuple[Any, int, Any]]] = {}
    for start, marginal in zip(np.cumsum([0, *(m.size for m in marginals)]), marginals, strict=False):
        first, second = (start + marginal.lookups[0] * marginal.shape[1]), marginal.lookups[1]
        ends.setdefault(marginal.places[0], []).append((first, marginal.places[1], second.astype(np.int32)))
        ends.setdefault(marginal.places[1], []).append((second, marginal.places[0], first.astype(np.int32)))
    for _ in range(_SWEEPS):
        order = rng.permutation(n_rows)
        shuffled = np.asfortranarray(codes[order])
        for place, links_of_column in ends.items():
            by_cell = np.column_stack([lookup for lookup, _, _ in links_of_column])
            by_row = np.column_stack(
                [lookup.take(shuffled[:, other]) for _, other, lookup in links_of_column]
            )
            _swap(
                shuffled[:, place], by_cell, by_row, rng.integers(1, n_rows, _PARTNERS), excess, slopes, caps
            )
        codes[order] = shuffled


@numba.njit(cache=True, nogil=True)
def _swap(cells: Any, by_cell: Any, by_row: Any, distances: Any, excess: Any, slopes: Any, caps: Any) -> None:
    """In each link, a row lies at `by_cell[its cell] + by_row[row]` of the last three arrays."""

    def cost(cell: int, step: int) -> float:
        return step * min(max((excess[cell] + step / 2) * slopes[cell], -caps[cell]), caps[cell])

    for distance in distances:
        for row in range(len(cells)):
            other = (row + distance) % len(cells)
            if cells[row] == cells[other]:
                continue
            change = 0.0
            for link in range(by_row.shape[1]):
                a, b = by_cell[cells[row], link], by_cell[cells[other], link]
                i, j = by_row[row, link], by_row[other, link]
                if a != b and i != j:
                    change += cost(a + i, -1) + cost(b + i, 1) + cost(b + j, -1) + cost(a + j, 1)
            if change < 0:
                for link in range(by_row.shape[1]):
                    a, b = by_cell[cells[row], link], by_cell[cells[other], link]
                    i, j = by_row[row, link], by_row[other, link]
                    excess[a + i] -= 1
                    excess[b + i] += 1
                    excess[b + j] -= 1
                    excess[a + j] += 1
                cells[row], cells[other] = cells[other], cells[row]
