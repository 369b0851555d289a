"""Columns that give the label away, beside which randomising or counting the labels hides nothing.

For each column, a rule that predicts the class from it is fitted and tested on different rows. A class's
*contrast* is its rate where the rule predicts it, less its rate elsewhere: 1 for a copy of the label, and 0 for
an unrelated column. It is the slope of a group's count on the number of its rows so predicted, so it can be
estimated from noisy counts, and from randomised labels as groups of one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special

from veilfit.arrays import Floats, Integers, Mask
from veilfit.errors import listing, warn
from veilfit.tables.dataset import Dataset
from veilfit.tables.identifiers.evidence import sample_size
from veilfit.tables.identifiers.findings import Finding, UnsafeColumnsError
from veilfit.tables.schema import Column
from veilfit.tables.spelling import category_positions


@dataclass(frozen=True)
class _Limits:
    """Set so that strong measurements pass: a cell's size has a contrast of 0.84 for breast cancer."""

    strong: float = 0.78
    """Some class's contrast must be surely above this."""
    sure: float = 3.0
    """In standard errors."""
    perfect: float = 0.97
    """No class's contrast may be clearly below this."""
    misses: float = 0.005
    """How often noise may make one seem so."""
    near: float = 0.125
    """The share of the rows, on each side of a cut, that must pass that test by themselves."""
    fewest_rows: int = 20
    """For a class that the rule predicts."""
    fewest_groups: int = 20
    bins: int = 256
    folds: int = 5


_LIMITS = _Limits()
Estimate = tuple[float, float]
"""A value and its standard error."""
_REASON = "gives the label away, and would be published as it is"


def refuse_proxies(
    dataset: Dataset, label: Column, kept: Mask, groups: NDArray[Any], counts: Callable[[Mask], Floats]
) -> None:
    """Refuse a release under label privacy if a column gives the label away.

    `groups` has the group of each row that is `kept`, and `counts` estimates some groups' classes, without bias,
    from the noisy labels. Only what would be published decides, so a refusal tells no more than the release. Where
    the noise hides such a column, the true labels show it to the owner.
    """
    width = sum(not column.sparse for column in dataset.schema) + len(label.categories or ())
    chosen = np.random.default_rng().random(groups.max() + 1) < sample_size(width) / len(groups)
    rows = kept.copy()
    rows[kept] = chosen[groups]
    if not rows.any():
        return
    frame, places = (
        dataset.take(rows, "Looking for copies of the label"),
        (chosen.cumsum() - 1)[groups[chosen[groups]]],
    )
    if names := _proxies(dataset, frame, places, counts(chosen)):
        raise proxy_error(names)
    spellings = frame[label.name].array
    codes = np.array([*category_positions(list(spellings.categories), label.categories or ()), -1])
    if names := true_proxies(dataset, frame, codes[spellings.codes]):
        warn(
            f"The label can be read from {listing(names)}, which the release publishes. Too few noisy labels "
            "show that for a refusal. Do not hand this release over; make another with --drop."
        )


def estimated_labels(codes: Integers, n_classes: int, keep: float, rows: Mask) -> Floats:
    """Undo randomised response in expectation. `keep` is the chance that a label is true."""
    other = (1 - keep) / (n_classes - 1)
    return (np.eye(n_classes)[codes[rows]] - other) / (keep - other)


def true_proxies(dataset: Dataset, frame: pd.DataFrame, codes: Integers) -> list[str]:
    """Name the columns that give away these rows' true classes. This is for the owner alone."""
    frame, codes = frame[codes >= 0], codes[codes >= 0]
    return _proxies(dataset, frame, np.arange(len(codes)), np.eye(codes.max(initial=0) + 1)[codes])


def proxy_error(names: list[str]) -> UnsafeColumnsError:
    return UnsafeColumnsError(Finding(name, _REASON, ("drop", "keep")) for name in names)


def _proxies(dataset: Dataset, frame: pd.DataFrame, groups: Integers, counts: Floats) -> list[str]:
    if len(counts) < _LIMITS.fewest_groups:
        return []
    sizes = np.bincount(groups, minlength=len(counts))
    counts = counts + ((sizes - counts.sum(axis=1)) / counts.shape[1])[:, None]
    # A group's count, less what its other rows are expected to add, stands for each of its rows' labels.
    labels = counts - np.outer(sizes - 1, counts.sum(axis=0) / sizes.sum())
    folds = np.random.default_rng(0).permutation(len(counts))[groups] % _LIMITS.folds
    variance, names = float(labels.var(axis=0).sum()), []
    for column, bins in _binned(dataset, frame):
        shape = _LIMITS.folds, int(bins.max()) + 1
        cells = folds * shape[1] + bins
        members = sparse.coo_array((np.ones(len(cells)), (cells, groups)), (np.prod(shape), len(counts)))
        sums, n_rows = (members @ labels).reshape(*shape, -1), members.sum(axis=1).reshape(shape)
        ordered = not column.is_category
        rules = [
            _rule(own_sums, own_rows, variance if ordered else None)
            for own_sums, own_rows in zip(sums.sum(axis=0) - sums, n_rows.sum(axis=0) - n_rows, strict=True)
        ]
        predicted = np.concatenate(rules)[cells]
        if not _gives_away(_contrasts(predicted, groups, sizes, counts)):
            continue
        if ordered and sizes.max() == 1:
            near = _near_cuts(sums.sum(axis=0), n_rows.sum(axis=0), variance)[bins]
            own = np.arange(near.sum())
            if not _may_be_perfect(_contrasts(predicted[near], own, np.ones_like(own), counts[groups[near]])):
                continue
        names.append(column.name)
    return names


def _binned(dataset: Dataset, frame: pd.DataFrame) -> Iterator[tuple[Column, Integers]]:
    """Yield each column's bins: 0 for a missing value, and then its categories or quantiles."""
    for column in dataset.schema:
        if column.name in dataset.source.kept:
            continue
        if column.is_category:
            yield column, column.codes(frame) + 1
        elif not column.sparse or frame[column.name].array.npoints >= _LIMITS.fewest_rows:
            numbers = column.numbers(frame)
            ranked = np.sort(numbers[~np.isnan(numbers)])
            edges = np.unique(ranked[:: len(ranked) // _LIMITS.bins + 1])
            # A value at an edge has a bin of its own, since a placeholder such as 0 or 999 may be what tells.
            bins = np.searchsorted(edges, numbers, "left") + np.searchsorted(edges, numbers, "right") + 1
            yield column, np.where(np.isnan(numbers), 0, bins)


def _rule(sums: Floats, n_rows: Floats, variance: float | None) -> Integers:
    """Predict each bin's class. Given the labels' variance, first pool neighbouring bins that differ only by noise."""
    classes = np.where(n_rows > 0, sums.argmax(axis=1), sums.sum(axis=0).argmax())
    if variance is None:
        return classes
    # The rows and sums below each bin. Bin 0, of missing values, has no neighbours.
    rows_below, sums_below = n_rows.cumsum(), sums.cumsum(axis=0)
    pending, penalty = [(0, len(sums) - 1)], 2 * variance * np.log(len(sums) + 1)
    while pending:
        start, stop = pending.pop()
        left, left_sums = (
            rows_below[start : stop + 1] - rows_below[start],
            sums_below[start : stop + 1] - sums_below[start],
        )
        total, total_sums = left[-1], left_sums[-1]
        excess = left_sums - np.outer(left / max(total, 1), total_sums)
        gains = (excess**2).sum(axis=1) * total / (left * (total - left)).clip(1)
        if gains.max() > penalty + 1e-9:
            cut = start + int(gains.argmax())
            pending += [(start, cut), (cut, stop)]
        else:
            classes[start + 1 : stop + 1] = total_sums.argmax()
    return classes


def _near_cuts(sums: Floats, n_rows: Floats, variance: float) -> Mask:
    """Mark the bins around each cut of a rule. A measurement makes its errors there, and a copy makes none."""
    held = np.flatnonzero(n_rows[1:]) + 1
    ends = n_rows[held].cumsum()
    cuts = ends[:-1][np.diff(_rule(sums, n_rows, variance)[held]) != 0]
    distances = np.maximum((ends - n_rows[held])[:, None] - cuts, cuts - ends[:, None])
    near = np.zeros(len(n_rows), bool)
    near[held] = (distances < _LIMITS.near * n_rows.sum()).any(axis=1)
    return near


def _contrasts(predicted: Integers, groups: Integers, sizes: Integers, counts: Floats) -> list[Estimate]:
    """Return the contrast of each class that is predicted often enough, if two are."""
    classes = np.flatnonzero(np.bincount(predicted) >= _LIMITS.fewest_rows)
    rows = (np.bincount(groups, predicted == own, len(sizes)) for own in classes)
    found = [_slope(x, counts[:, own], sizes) for x, own in zip(rows, classes, strict=True)]
    return found if len(found) > 1 else []


def _gives_away(contrasts: list[Estimate]) -> bool:
    is_strong = any(value - _LIMITS.sure * error >= _LIMITS.strong for value, error in contrasts)
    return is_strong and _may_be_perfect(contrasts)


def _may_be_perfect(contrasts: list[Estimate]) -> bool:
    slack = -special.ndtri(_LIMITS.misses / max(len(contrasts) - 1, 1))
    return all(value + slack * error >= _LIMITS.perfect for value, error in contrasts)


def _slope(x: NDArray[Any], y: Floats, sizes: Integers) -> Estimate:
    """Regress y on x and the groups' sizes. The standard error is the larger of the usual and the robust one."""
    x, y = (values - sizes * (values @ sizes) / (sizes @ sizes) for values in (x, y))
    if (spread := x @ x) < 1:
        return 0.0, np.inf
    slope = x @ y / spread
    squares = (y - slope * x) ** 2
    return float(slope), float(np.sqrt(max(squares.mean() / spread, squares @ x**2 / spread**2)))
