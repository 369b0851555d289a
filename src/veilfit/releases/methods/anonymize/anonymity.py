"""Measuring k-anonymity, l-diversity, t-closeness and the risk of re-identification."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from veilfit.errors import counted, listing, warn
from veilfit.privacy.guarantee import Unit
from veilfit.releases.methods.anonymize.histogram import Floats, Histogram, Integers, Mask
from veilfit.tables.schema import Column
from veilfit.tables.spelling import MISSING_UNLESS_CATEGORY, fold


@dataclass(frozen=True)
class Risk:
    """The chance of picking a person's row for someone who knows their quasi-identifiers, and that they are there.

    It is one over the number of people in the person's class, or in the smallest of their classes.

    Attributes
    ----------
    unique : float
        The share of people who are alone in a class.
    highest, mean : float
        Over the people.
    """

    unique: float
    highest: float
    mean: float


@dataclass(frozen=True)
class Anonymity:
    """How well a table hides each row among those with the same quasi-identifiers (its class).

    Attributes
    ----------
    k : int
        The rows in the smallest class, or its people if a column tells them.
    l : int or None
        The fewest distinct sensitive values in a class. Missing ones do not count.
    classes : int
        The number of classes.
    largest_share : float or None
        The largest share that one sensitive value has of the known ones in a class.
    t : float or None
        The largest earth mover's distance between the sensitive values of a class and those of the table.
    suppressed : int
        The rows that are in no class: starred out, or left out of a release.
    risk : Risk
    """

    k: int
    l: int | None  # noqa: E741 - the field's own name for it
    classes: int
    largest_share: float | None
    t: float | None
    suppressed: int
    risk: Risk
    unit: Unit = "row"

    def to_dict(self) -> dict[str, Any]:
        return {name: asdict(self)[name] for name in ("k", "l", "classes", "t", "suppressed", "risk")}

    def __str__(self) -> str:
        units = "rows" if self.unit == "row" else "people"
        lines = [f"k = {self.k:,}: the fewest {units} in a class, over {self.classes:,} of them."]
        if self.l is not None:
            lines += [
                f"l = {self.l:,}: the fewest different sensitive values in a class, not counting missing ones. "
                f"One value has at most {self.largest_share:.1%} of a class.",
                f"t = {self.t:.3g}: the farthest that a class's sensitive values are from the whole table's.",
            ]
        if self.suppressed:
            lines.append(f"Suppressed: {counted(self.suppressed, 'row')}, in no class.")
        lines.append(
            f"Risk of re-identification: {self.risk.highest:.1%} at the highest, and {self.risk.mean:.1%} on "
            f"average. {100 * self.risk.unique:.3g}% of the {units} are unique."
        )
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class Sensitive:
    """The column that l and t protect."""

    codes: Integers
    """Each row's rank among the values, or -1 if it is missing."""
    ordered: bool

    @classmethod
    def of(cls, column: Column, frame: pd.DataFrame) -> "Sensitive":
        """Spellings that differ only in letter case or spacing are one value."""
        if not column.is_category:
            return cls(pd.factorize(column.numbers(frame), sort=True)[0], ordered=True)
        if column.ordered:
            return cls(column.codes(frame), ordered=True)
        values = frame[column.name].astype("category").array
        numeric = column.coded_as in ("integer", "number")
        names = [float(name) if numeric else fold(name) for name in values.categories]
        doubtful = MISSING_UNLESS_CATEGORY.intersection(names) - {"none", "nil"}
        # A cell of "ill" and "unknown" discloses its known values. But beside only "+", "-" is a value.
        if doubtful and len(set(names) - doubtful) > 1:
            warn(f'In "{column.name}", {listing(sorted(doubtful))} does not count as a value for l and t.')
            names = [np.nan if name in doubtful else name for name in names]
        return cls(np.append(pd.factorize(pd.Index(names), sort=True)[0], -1)[values.codes], ordered=numeric)

    def distribution(self, rows: Any = slice(None)) -> Floats:
        """Return each value's share of the known values in some rows."""
        counts = np.bincount(self.codes[rows] + 1, minlength=self.codes.max() + 2)[1:]
        return counts / max(counts.sum(), 1)

    def figures(self, rows: Integers, classes: Integers, whole: Floats) -> tuple[Integers, Floats, Floats]:
        """Return each class's distinct values, largest share, and distance from the distribution `whole`.

        All three are 0 for a class with no known value.
        """
        distinct = np.zeros(classes.max() + 1, dtype=np.int64)
        share, distance = np.zeros((2, len(distinct)))
        if (known := self.codes[rows] >= 0).any():
            found = Histogram.of(classes[known], self.codes[rows[known]])
            shares = found.counts / found.sizes[found.owner]
            distinct[found.cells] = found.last - found.first + 1
            share[found.cells] = shares[found.argmax(shares)]
            if self.ordered:
                distance[found.cells] = _ordered_distances(found, whole)
            else:
                distance[found.cells] = found.total(np.maximum(shares - whole[found.codes], 0))
        return distinct, share, distance


def _ordered_distances(found: Histogram, whole: Floats) -> Floats:
    """Return the mean gap between each class's cumulative distribution and the table's (Li et al., 2007).

    A class's is flat between its own values, so each flat stretch is summed at once, in two parts: where the
    table's is below it, and where it is above.
    """
    present = whole > 0
    table = np.cumsum(whole[present])
    area = np.append(0, np.cumsum(table))
    start = (np.cumsum(present) - 1)[found.codes]
    stop = np.roll(start, -1)
    stop[found.last] = len(table)
    level = found.running(found.counts) / found.sizes[found.owner]
    crossing = np.searchsorted(table, level).clip(start, stop)
    gaps = level * (2 * crossing - start - stop) + area[start] + area[stop] - 2 * area[crossing]
    return np.maximum(found.total(gaps) + area[start[found.first]], 0) / max(len(table) - 1, 1)


def count_people(classes: Integers, people: Integers | None) -> Integers:
    """Count each class's people. With no `people`, each row is one."""
    if people is None:
        return np.bincount(classes)
    found = Histogram.of(classes, people)
    return np.bincount(found.cells[found.owner])


def classes_of(columns: Iterable[pd.Series]) -> Integers:
    """Number the sets of rows that are equal in some columns. A missing value equals another."""
    classes: Any = 0
    for values in columns:
        codes, distinct = pd.factorize(values)
        classes = pd.factorize(classes * (len(distinct) + 1) + codes + 1)[0]
    return classes


def measure(
    classes: Integers,
    sensitive: Sensitive | None = None,
    people: Integers | None = None,
    suppressed: Mask | None = None,
) -> Anonymity:
    """Measure the rows that are not `suppressed`. If all of them are, they are measured as one class."""
    n_suppressed = 0 if suppressed is None else int(suppressed.sum())
    rows = np.arange(len(classes)) if suppressed is None or suppressed.all() else np.flatnonzero(~suppressed)
    classes, own = pd.factorize(classes[rows])[0], None if people is None else people[rows]
    sizes = count_people(classes, own)
    risks = 1 / sizes[classes]
    if own is not None:
        risks = pd.Series(risks).groupby(own).max().to_numpy()
    risk = Risk(float(np.mean(risks == 1)), float(risks.max()), float(risks.mean()))
    diversity = largest = farthest = None
    if sensitive is not None:
        distinct, share, distance = sensitive.figures(rows, classes, sensitive.distribution())
        # Rounding errors of the sums would otherwise show a t of 0.2 as just above it.
        diversity, largest, farthest = (
            int(distinct.min()),
            float(share.max()),
            round(float(distance.max()), 12),
        )
    unit: Unit = "row" if people is None else "person"
    return Anonymity(int(sizes.min()), diversity, len(sizes), largest, farthest, n_suppressed, risk, unit)


@dataclass(frozen=True, eq=False)
class Requirement:
    """What every cell of a release must meet."""

    k: int
    people: Integers | None
    sensitive: Sensitive
    whole: Floats
    """The distribution that cells must be close to."""
    l: int = 0  # noqa: E741 - the field's own name for it
    largest_share: float = 1.0
    t: float | None = None

    @property
    def is_only_k(self) -> bool:
        return self.l == 0 and self.t is None

    def met(self, rows: Integers, cells: Integers) -> Mask:
        """Tell for each cell, by its number, whether those of `rows` that are in it would do."""
        met = count_people(cells, None if self.people is None else self.people[rows]) >= self.k
        if self.is_only_k:
            return met
        distinct, share, distance = self.sensitive.figures(rows, cells, self.whole)
        close = self.t is None or distance.round(12) <= self.t
        return met & (distinct >= self.l) & (share <= self.largest_share) & close
