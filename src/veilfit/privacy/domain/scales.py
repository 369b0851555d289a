"""Finding where a column's numbers lie, with no bounds to start from.

A median is the cheapest thing to ask of an unknown column: every wrong answer is half the rows behind.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veilfit.privacy.axes import Floats, Grid, Intervals, Levels
from veilfit.privacy.queries import Ledger
from veilfit.tables.schema import Column

_DAYS = (-719_162.0, 2_932_896.0)
"""The years 1 to 9999."""
_LARGEST = 2.0**1000
_ABOVE_ZERO = 1 / _LARGEST
_ZOOMS, _ZOOM_CELLS = 3, 2048


@dataclass(frozen=True)
class Scale:
    centre: float
    spread: float
    """About half of the values are this near the centre."""


def limits(column: Column) -> tuple[float, float]:
    """Return the least and the greatest value that a release may hold."""
    low, high = column.bounds or (_DAYS if column.kind in ("date", "datetime") else (-_LARGEST, _LARGEST))
    return max(low, -_LARGEST), min(high, _LARGEST)


def rho_for_median(rows: float, odds: float) -> float:
    """Return the cost at which a median is exp(`odds`) times as likely as a value outside the rows' range."""
    return (2 * odds / max(rows, 1)) ** 2 / 8


def magnitudes(steps: int, octaves: int = 1000) -> Floats:
    """Return cuts at 0 and either side of it, with `steps` to an octave over the everyday magnitudes."""
    fine = np.outer(2.0 ** np.arange(-32, 48), 1 + np.arange(steps) / steps).ravel()
    positive = np.union1d(fine, 2.0 ** np.arange(-octaves, octaves + 1))
    return np.unique(np.concatenate([-positive, [0.0, _ABOVE_ZERO], positive]))


def _plausible(values: Floats, low: float, high: float) -> Floats:
    """Weigh an octave by 1 between two powers of two, and less the farther it is outside them."""
    octave = np.log2(np.abs(values).clip(_ABOVE_ZERO))
    return 1 / (1 + np.maximum(low - octave, octave - high).clip(0)) ** 2


def _search(column: Column, points: Floats) -> tuple[Intervals, Floats]:
    """Return a fine axis over all the column's possible values, and a prior on the cell of its median."""
    low, high = limits(column)
    cuts = magnitudes(16)
    if column.bounds:
        cuts = np.union1d(cuts, np.linspace(low, high, 257))
    cuts = np.union1d(cuts[(cuts > low) & (cuts < high)], [low, np.nextafter(high, np.inf)])
    starts, widths = cuts[:-1], np.diff(cuts)
    usual = (12, 15) if column.kind in ("date", "datetime") else (-7, 16)
    weights = _plausible(starts, *usual) * (widths / np.abs(starts).clip(_ABOVE_ZERO)).clip(max=1)
    weights = np.where(starts < 0, 0.1, 1) * weights + 2.0 * (starts == 0)
    if column.bounds:
        weights = weights / weights.sum() + widths / widths.sum()
    return _with_prior(Intervals(column, cuts, points), np.concatenate([[0], weights + 1e-12, [0]]))


def _with_prior(axis: Intervals, weights: Floats) -> tuple[Intervals, Floats]:
    with np.errstate(divide="ignore"):
        return axis, np.log(np.pad(weights, (0, axis.size - len(weights))))


def _middles(
    ledger: Ledger, purpose: str, searches: Sequence[tuple[Intervals, Floats]], label: Levels, costs: Floats
) -> list[tuple[float, float]]:
    axes, priors = zip(*searches, strict=True)
    cells = ledger.middles(purpose, Grid(axes, label), priors, costs)
    ends = [
        np.concatenate([[axis.cuts[0] if axis.origin is None else 0], axis.cuts, axis.cuts[-1:]])
        for axis in axes
    ]
    return [(own[cell], own[cell + 1]) for own, cell in zip(ends, cells, strict=True)]


def typical_values(ledger: Ledger, columns: Sequence[Column], label: Levels, rho: float) -> list[float]:
    """Return a value near each column's median."""
    searches = [_search(column, np.empty(0)) for column in columns]
    return [
        float(start)
        for start, _ in _middles(
            ledger, "medians", searches, label, np.full(len(columns), rho / len(columns))
        )
    ]


def find_scales(
    ledger: Ledger,
    columns: Sequence[Column],
    points: Sequence[Floats],
    label: Levels,
    costs: Floats,
    spare: float,
) -> list[Scale]:
    """Find each column's scale, leaving out its frequent `points`.

    A column costs about twice its entry in `costs`. Up to `spare` more goes to closer looks at those whose
    values lie far from 0 and close together, as years and timestamps do.
    """
    searches = [_search(column, own) for column, own in zip(columns, points, strict=True)]
    scales: dict[int, Scale] = {}
    places = list(range(len(columns)))
    for _ in range(_ZOOMS + 1):
        cells = _middles(ledger, "medians", searches, label, costs[places])
        searches = [_distances(columns[p], points[p], cell[0]) for p, cell in zip(places, cells, strict=True)]
        spreads = _middles(ledger, "spreads", searches, label, costs[places] * 0.6)
        closer, searches = [], []
        for place, (start, end), (near, far) in zip(places, cells, spreads, strict=True):
            scales[place] = Scale(float(start), float(far if near else 0))
            if 0 < near < end - start and spare >= 1.6 * costs[place]:
                spare -= 1.6 * costs[place]
                cuts = np.unique(np.linspace(start, end, _ZOOM_CELLS + 1))
                closer.append(place)
                searches.append(
                    _with_prior(Intervals(columns[place], cuts, points[place]), np.ones(len(cuts) + 1))
                )
        if not (places := closer):
            break
    return [scales[place] for place in range(len(columns))]


def _distances(column: Column, points: Floats, centre: float) -> tuple[Intervals, Floats]:
    low, high = limits(column)
    cuts = magnitudes(2)
    cuts = cuts[(cuts > 0) & (cuts <= max(2 * (high - low), 1 / _LARGEST))]
    octave = np.log2(abs(centre)) if centre else None
    weights = _plausible(cuts[:-1], *((-7, 12) if octave is None else (octave - 4, octave)))
    return _with_prior(Intervals(column, cuts, points, centre), np.concatenate([[1], weights]))
