"""Rows as vectors of bounded length, on a scale that rests on noisy histograms alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from veilfit.privacy.axes import Axis, Codes, Floats, Intervals
from veilfit.synthesis import tuning
from veilfit.synthesis.domain.cells import Domain

_LEVELS = 48
"""A number is placed on this many levels, beside those that its cells' edges give."""
_LEAST_SPREAD = 0.15
"""Of a column's range. It keeps a nearly constant column from being blown up."""
_MOST_INDICATORS, _LEAST_SHARE = 24, 0.02
_LEAST_RANGE = 1e-280
"""A search around a column of zeros can end narrower than this, where a slope between two ends overflows."""


@dataclass(frozen=True, eq=False)
class Embedding:
    """Each column adds its own coordinates, with a mean of 0: its place in its range, and indicators."""

    axes: tuple[Axis, ...]
    table: Floats
    """A row for each cell of each axis, and a column for each coordinate."""
    variances: Floats
    owners: list[int]
    """Each coordinate's axis."""

    @classmethod
    def of(cls, domains: Sequence[Domain]) -> "Embedding":
        parts = [(_of_categories if d.column.is_category else _of_numbers)(d) for d in domains]
        axes, tables, variances = zip(*parts, strict=True)
        if not any(map(len, variances)):
            # No column varies, and a release still needs one score.
            return cls(axes, np.zeros((sum(axis.size for axis in axes), 1)), np.ones(1), [0])
        owners = [place for place, own in enumerate(variances) for _ in own]
        return cls(axes, linalg.block_diag(*tables), np.concatenate(variances), owners)

    def vectors(self, codes: Codes) -> Floats:
        return embed(self.axes, self.table, codes)


def embed(axes: Sequence[Axis], table: Floats, codes: Codes) -> Floats:
    """Sum each row's cells' rows of `table`."""
    cells = codes[:, : len(axes)] + np.cumsum([0, *(axis.size for axis in axes[:-1])])
    ends = np.arange(len(codes) + 1) * len(axes)
    return sparse.csr_array((np.ones(cells.size), cells.ravel(), ends), (len(codes), len(table))) @ table


def _indicators(shares: Floats, among: Sequence[int]) -> tuple[Floats, Floats]:
    """Return centred indicators of the commonest of some cells, and their variances."""
    kept = [
        cell
        for cell in sorted(among, key=lambda cell: -shares[cell])
        if _LEAST_SHARE < shares[cell] < 1 - _LEAST_SHARE
    ]
    kept = kept[: 1 if len(shares[shares > 0]) == 2 else _MOST_INDICATORS]
    scale = 2 if len(kept) == 1 else np.sqrt(2)
    return scale * (np.eye(len(shares))[:, kept] - shares[kept]), scale**2 * shares[kept] * (1 - shares[kept])


def _of_categories(domain: Domain) -> tuple[Axis, Floats, Floats]:
    axis = domain.axis.axis
    shares = np.zeros(axis.size)
    shares[np.nan_to_num(domain.low, nan=-1).astype(np.int64)] = domain.shares
    return axis, *_indicators(shares, range(axis.size))


def _of_numbers(domain: Domain) -> tuple[Axis, Floats, Floats]:
    """Place a number halfway between its value and its rank, so that a long tail does not take all the room."""
    n, quantity = domain.n_values, domain.quantity
    if domain.is_constant or domain.high[n - 1] / 2 - domain.low[0] / 2 < _LEAST_RANGE:
        cuts, places, shares = np.empty(0), np.zeros(1), domain.shares[:n].sum(keepdims=True)
    else:
        low, mass = domain.low[:n], domain.shares[:n]
        high = np.maximum(domain.high[:n], low + 1e-9 * (domain.high[n - 1] / 2 - low[0] / 2))
        spans = (high / 2 - low / 2) / (high[-1] / 2 - low[0] / 2)
        widths = mass**tuning.RANK_WEIGHT * spans.clip(0.01) ** (1 - tuning.RANK_WEIGHT)
        ends = np.append(0, widths.cumsum()) / widths.sum()
        edges = np.interp(np.linspace(0, 1, _LEVELS + 1), ends, np.append(low, high[-1]))
        edges = np.unique(np.concatenate([domain.step.rounded(edges), low, high[-1:]]))
        cuts = domain.step.cuts(edges[1:-1])
        knots = np.column_stack([low, high]).ravel()
        levels = np.interp(edges, knots, np.repeat(ends, 2)[1:-1])
        places = (levels[1:] + levels[:-1]) / 2
        shares = np.diff(np.interp(edges, knots, np.repeat(np.append(0, mass.cumsum()), 2)[1:-1]))
    places = places - shares @ places / max(shares.sum(), 1e-9)
    variance = shares @ places**2
    scale = 1 / np.sqrt(variance + _LEAST_SPREAD**2)
    missing, spread = _indicators(np.array([shares.sum(), 1 - shares.sum()]), [1])
    table = np.column_stack([np.append(places * scale, 0), missing[[0] * len(places) + [1]]])
    return Intervals(quantity, cuts), table, np.append(variance * scale**2, spread)
