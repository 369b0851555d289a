"""Finding a label's classes privately, for every method with an epsilon and for the private learner.

A class is named only if enough units have it. A first cheap search finds the commonest, and deeper ones follow
while a noisy count shows units in none of them, since a rare class is often the one that matters.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from veilfit.errors import InputError
from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Floats, Grid, Integers, Levels, Quantity
from veilfit.privacy.labels import PrivateLabels
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis import tuning
from veilfit.synthesis.estimates import pooled
from veilfit.tables import limits
from veilfit.tables.label import is_quantity, quantity_as_label
from veilfit.tables.schema import Column, class_column
from veilfit.tables.spelling import category_positions, fold, spell

_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_OPPOSITES = (
    ("0", "1"),
    ("false", "true"),
    ("no", "yes"),
    ("n", "y"),
    ("negative", "positive"),
    ("female", "male"),
)
"""If only one of a pair is found, the other is taken to be the second class, however rare it is."""


@dataclass(frozen=True)
class _Search:
    """What a search may cost, in shares of the budget."""

    rounds: int
    least: float
    """For the first round."""
    most: float
    """For all rounds together, once there are two classes."""
    most_for_two: float
    """For all rounds together, while there is no release without them."""
    aims: tuple[float, float]
    """The first round, and each later one, sets its threshold at this share of the units that are in no class."""
    clear: float
    """The standard deviations of noise by which those must show."""
    certain: float
    """And those by which they must show for a label of numbers to be refused: noise alone does that once in 2,000."""


_IN_RHO = _Search(
    rounds=4, least=0.004, most=0.12, most_for_two=0.6, aims=(0.2, 0.45), clear=2.2, certain=4.0
)
_IN_EPSILON = _Search(
    rounds=3, least=0.02, most=0.25, most_for_two=0.75, aims=(0.25, 0.25), clear=3.0, certain=5.0
)
_DEEPER = 3.0
"""Each round costs at least so many times as much as the one before."""
_SHARE_OF_DELTA = 0.2
_MOST_LOST = 0.01
"""The share of the units that a label of numbers may leave in no class."""


class _OneClass(Levels):
    def cells(self, frame: pd.DataFrame) -> Integers:
        return np.zeros(len(frame), dtype=np.int64)


ONE_CLASS = _OneClass(Column("", "category"), ("",))
"""Where there is no label, all the rows are of one class."""


@dataclass(frozen=True, eq=False)
class Classes:
    levels: Levels
    counts: Floats
    """Noisy and positive."""
    noise: float

    @property
    def column(self) -> Column:
        """The label as it is published. Whether its numbers are whole rests on the classes found."""
        label = replace(self.levels.column, categories=self.levels.names, has_missing=False)
        whole = label.coded_as == "number" and class_column("", self.levels.names).coded_as == "integer"
        return replace(label, coded_as="integer") if whole else label

    @property
    def n_rows(self) -> float:
        return float(self.counts.sum())

    @property
    def is_lopsided(self) -> bool:
        """Whether every class but the largest is rare."""
        return bool(np.sort(self.counts)[-2:][0] < tuning.RARE * self.counts.max())

    @property
    def shares(self) -> Floats:
        return self.counts / self.n_rows


def find_classes(table: PrivateTable) -> Classes:
    """Count the declared classes, or else those that enough units have."""
    rho, n_units = table.left, max(table.size.values[0], table.size.deviation)
    if table.label is None:
        cost = tuning.CLASS_COUNTS.cost(n_units, rho)
        (answer,) = table.histograms("number of rows", Grid((ONE_CLASS,), None), cost)
        size = pooled(table.size, Noisy(answer.values[:1], answer.deviation))
        return Classes(ONE_CLASS, size.values.clip(size.deviation), size.deviation)
    label, table = table.label, table.select([])
    counting, counted = tuning.CLASS_COUNTS.cost(n_units, rho), dict[tuple[str, ...], Noisy]()

    def count(names: tuple[str, ...], cost: float) -> Noisy:
        (answer,) = table.histograms("counts of classes", Grid((Levels(label, names),), None), cost)
        counted[names] = pooled(counted[names], answer) if names in counted else answer
        return Noisy(counted[names].values[-2:-1], counted[names].deviation)

    if (names := _declared(label)) is None:
        delta = _SHARE_OF_DELTA * table.delta / _IN_RHO.rounds
        names, lacking = _Searcher(
            _IN_RHO,
            spent=lambda: 1 - table.left / rho,
            price=lambda threshold: (special.ndtri(delta) / threshold) ** 2 / (2 * rho),
            frequent=lambda share: table.frequent("classes", [Quantity(label)], share * rho, delta)[0],
            unnamed=lambda names: count(names, counting),
        ).classes(label, label.coded_as == "category", n_units)
        label = replace(label, lacks_classes=lacking)
        table.warn_of_unnamed_classes(Levels(label, names))
    if names not in counted:
        count(names, counting)
    # A rare class is counted again, so that it keeps its size.
    for _ in range(2):
        smallest, noise = counted[names].values[:-2].min(), counted[names].deviation
        paid = 1 / (2 * noise**2)
        if (
            wanted := tuning.RARE_CLASS_COUNT.cost(smallest + noise / 2, rho)
        ) > tuning.WORTH_RECOUNTING * paid:
            count(names, wanted - paid)
    noise = counted[names].deviation
    return Classes(Levels(label, names), counted[names].values[:-2].clip(max(noise / 4, 1)), noise)


def name_classes(labels: PrivateLabels) -> None:
    """Do the same under label privacy, whose costs are in epsilon."""
    if labels.column.categories is not None:
        return
    epsilon, delta = labels.left, labels.delta / _IN_EPSILON.rounds
    names, lacking = _Searcher(
        _IN_EPSILON,
        spent=lambda: 1 - labels.left / epsilon,
        price=lambda threshold: -2 * math.log(delta) / (threshold * epsilon),
        frequent=lambda share: labels.frequent(share * epsilon, delta),
        unnamed=lambda names: labels.unnamed(names, _IN_EPSILON.least * epsilon),
    ).classes(labels.column, labels.as_text, labels.n_units)
    coded_as = "category" if labels.as_text else class_column("", names).coded_as
    if coded_as == "category" and not labels.as_text and all(map(_NUMBER.fullmatch, names)):
        coded_as = "number"
    labels.column = replace(labels.column, categories=names, coded_as=coded_as, lacks_classes=lacking)


def _declared(label: Column) -> tuple[str, ...] | None:
    return label.categories or (("false", "true") if label.coded_as == "boolean" else None)


@dataclass(frozen=True)
class _Searcher:
    """A search, and how it asks under one kind of privacy. Costs are shares of the budget."""

    limits: _Search
    spent: Callable[[], float]
    price: Callable[[float], float]
    """Of a threshold."""
    frequent: Callable[[float], Mapping[str, int]]
    unnamed: Callable[[tuple[str, ...]], Noisy]
    """Counts the units in none of some classes."""

    def classes(self, label: Column, as_text: bool, n_units: float) -> tuple[tuple[str, ...], bool]:
        """Return the classes' names, and whether a noisy count shows units in none of them."""
        count_unnamed = cache(self.unnamed)
        search, found, names = self.limits, dict[str, int](), tuple[str, ...]()
        cost, unnamed = search.least / _DEEPER, float(n_units)
        for turn in range(search.rounds):
            allowed = (search.most_for_two if len(names) < 2 else search.most) - self.spent()
            if allowed <= cost:
                break
            if len(names) >= 2:
                noisy = count_unnamed(names)
                if (unnamed := noisy.values[0]) < search.clear * noisy.deviation:
                    break
            elif turn:
                unnamed = max(n_units - sum(found.values()), 1)
            cost = min(max(self.price(search.aims[turn > 0] * unnamed), _DEEPER * cost), allowed)
            found |= self.frequent(cost)
            names = _names(found, as_text)
        if not 2 <= len(names) <= limits.CLASSES:
            raise InputError(
                f'Cannot find two classes of "{label.name}" privately: at this epsilon, too few rows share a label, '
                "or there are too many labels. Check --label, and list the classes in --schema, as in "
                'categories = ["no", "yes"]. If it is a count or a measurement, give it cuts there, as in cuts = [7].'
            )
        noisy = count_unnamed(names)
        lost, noise = noisy.values[0], noisy.deviation
        if not as_text and all(map(_NUMBER.fullmatch, names)):
            if lost > max(search.certain * noise, _MOST_LOST * n_units):
                share = min(lost / n_units, 1)
                raise quantity_as_label(label.name, f"about {share:.0%} of the rows would be in no class")
            sizes = {float(text): count for text, count in found.items() if _NUMBER.fullmatch(text)}
            if is_quantity(names, [sizes.get(float(name), 0) for name in names]):
                raise quantity_as_label(label.name)
        return names, bool(lost > search.clear * noise)


def _names(found: Mapping[str, int], as_text: bool) -> tuple[str, ...]:
    """Name the classes from noisy counts: the commonest spelling of each, in order."""
    spellings = [spelling for spelling, _ in Counter(found).most_common()]
    numeric = not as_text and all(map(_NUMBER.fullmatch, spellings))
    if numeric:
        spellings = [spell(float(spelling)) for spelling in spellings]
    elif not as_text and {*map(fold, spellings)} <= {"false", "true"}:
        spellings = [*map(fold, spellings)]
    names: list[str] = []
    for spelling in spellings:
        if fold(spelling) not in map(fold, names) and (
            as_text or category_positions([spelling], names) == [-1]
        ):
            names.append(spelling)
    for pair in _OPPOSITES:
        if len(names) == 1 and (word := fold(names[0])) in pair:
            case = str.lower if names[0].islower() else str.upper if names[0].isupper() else str.title
            names.append(case(pair[word == pair[0]]))
    return tuple(sorted(names, key=float) if numeric else sorted(names, key=fold))
