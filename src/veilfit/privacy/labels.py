"""Label differential privacy: the only code of `labels` and `groups --epsilon` that reads a private label.

Neighbouring tables have the same rows, attributes and people. They differ in the labels of one row, or of one
person. So whatever rests on the attributes alone, such as who has how many rows, is public and costs nothing.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, listing, warn
from veilfit.privacy.accountant import LabelAccountant, Noisy
from veilfit.privacy.guarantee import Guarantee, Unit
from veilfit.privacy.mechanisms import laplace_scale
from veilfit.privacy.units import ranks
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset, concatenate
from veilfit.tables.schema import Column, class_column
from veilfit.tables.spelling import category_positions, fold, spell

DELTA = 1e-6
_MOST_ROWS_EACH = 100
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_OPPOSITES = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("negative", "positive"))
"""If only one of a pair is found, the other is taken to be the second class, however rare it is."""


@dataclass(frozen=True)
class _Search:
    """The cost of finding classes, in shares of epsilon. A large table of two classes pays 4% in all."""

    rounds: int = 3
    least: float = 0.02
    """For the first round, and for each check of how many rows are in no class."""
    most: float = 0.25
    """For all rounds together, once there are two classes."""
    most_for_two: float = 0.75
    """For all rounds together, while there is no release without them."""
    aim: float = 0.25
    """A round sets its threshold at this share of the rows that are in no class."""


_SEARCH = _Search()


def label_guarantee(epsilon: float, delta: float | None, unit: Unit) -> Guarantee:
    """Return the most that a release may cost. With declared classes, it needs no delta."""
    return Guarantee(
        "label differential privacy", float(epsilon), DELTA if delta is None else float(delta), unit
    )


def response_information(epsilon: float, n_classes: int) -> float:
    """Return how much a randomised label tells, as a share of what a true one does, for even classes."""
    return (-math.expm1(-epsilon) / (1 + (n_classes - 1) * math.exp(-epsilon))) ** 2


def count_information(group_size: float, epsilon: float, n_classes: int) -> float:
    """Return how much a noisy count tells, as a share of what an exact one does, for even classes."""
    return 1 / (1 + 8 / epsilon**2 * n_classes / group_size)


class PrivateLabels:
    """Answers one question about a table's labels, with `randomised` or `counts`, after `limit_rows`.

    The table's label is text, as each cell spells it. `rng` must not be seeded.

    Attributes
    ----------
    column : Column
        The label as it is published, with its classes.
    """

    def __init__(
        self, dataset: Dataset, epsilon: float, delta: float | None, rng: np.random.Generator
    ) -> None:
        name, self._rng, people = dataset.target.name, rng, dataset.people()
        labels = concatenate(dataset.select([]).map(itemgetter([name]), "Reading the labels"))[name]
        # Each person's rows are numbered in a random order, so that those kept are a fair sample of theirs.
        order, self._ranks = rng.permutation(len(people)), np.empty_like(people)
        self._ranks[order] = ranks(people[order])
        self._rows_each = int(self._ranks.max()) + 1

        one_each, self.column = labels[self._ranks == 0], _with_declared_classes(dataset.target)
        self._declared = self.column.categories is not None
        if delta is None:
            delta = min(DELTA, 10.0 ** -math.ceil(math.log10(10 * len(one_each))))
        unit: Unit = "row" if dataset.source.person is None else "person"
        self._accountant = LabelAccountant(label_guarantee(epsilon, 0 if self._declared else delta, unit))
        self._accountant.guarantee.warn_of_large_delta(len(one_each))
        if not self._declared:
            tally = Counter(one_each.dropna().astype(object))
            known = dataset.source.declared.get(name)
            as_text = known is not None and known.kind == "category"
            self.column = _find_classes(self._accountant, self.column, as_text, tally, len(one_each))
        classes = self.column.categories or ()
        spellings = labels.astype("category").array
        self._codes = np.array([*category_positions(list(spellings.categories), classes), -1])[
            spellings.codes
        ]
        self._n_classes = len(classes)
        self._warn_of_rows_in_no_class()

    def limit_rows(self, information: Callable[[float, int], float]) -> NDArray[np.bool_]:
        """Keep the same number of rows of each person, or all that they have, and mark those kept.

        A person's epsilon is shared among their rows, so more rows mean more noise in each. The number is the
        one that tells most, given the `information` in one row as a function of its epsilon and the classes.
        """
        n_rows = np.bincount(self._ranks)[:_MOST_ROWS_EACH].cumsum()
        epsilon = self._accountant.left
        told = [n * information(epsilon / each, self._n_classes) for each, n in enumerate(n_rows, 1)]
        self._rows_each = int(np.argmax(told)) + 1
        return self._kept

    def randomised(self) -> tuple[NDArray[np.int64], float]:
        """Return the kept rows' classes by randomised response, and the chance that one is true.

        A neighbour differs in at most `_rows_each` of them. A row in no class is first given one at random.
        """
        codes = self._codes[self._kept]
        codes = np.where(codes < 0, self._rng.integers(self._n_classes, size=len(codes)), codes)
        return self._accountant.randomise(
            "labels", codes, self._n_classes, self._rows_each, self._accountant.left
        )

    def counts(self, groups: NDArray[np.int32], n_groups: int) -> tuple[Noisy, float]:
        """Count each class in each group of the kept rows, and return the scale of the Laplace noise too.

        The groups must not depend on the labels. Then each changed label takes 1 from one count and adds 1 to
        another. A row in no class is not counted.
        """
        codes, exact = self._codes[self._kept], np.zeros((n_groups, self._n_classes), dtype=np.int64)
        np.add.at(exact, (groups[codes >= 0], codes[codes >= 0]), 1)
        sensitivity, epsilon = 2 * self._rows_each, self._accountant.left
        noisy = self._accountant.laplace("counts of classes", exact, sensitivity, epsilon)
        return noisy, laplace_scale(epsilon, sensitivity)

    @property
    def guarantee(self) -> Guarantee:
        promised = self._accountant.guarantee
        return replace(
            promised,
            terms="Every attribute is published as it is, so the release shows who is in the table. "
            + (
                "The unit is a row: a person with several rows is protected less. "
                if promised.unit == "row"
                else "The unit is a person, however many rows they have; whose row each is counts as public. "
                "Rows with no id count as one person together. "
            )
            + "Treated as public too are the header, the types that the file's format stores, the schema, the options, "
            + "and that the file is well formed. "
            + (
                "The classes were declared. "
                if self._declared
                else "The classes were found within this budget. "
            )
            + "A label can still be guessed from the attributes, and repeated releases add up.",
        )

    def details(self) -> dict[str, Any]:
        """Return the account, for release.json."""
        by_person = self._accountant.guarantee.unit == "person"
        return ({"most_rows_of_a_person": self._rows_each} if by_person else {}) | self._accountant.details()

    def notes(self) -> tuple[str, ...]:
        """Return what the owner should know of the rows and the epsilon that the labels did not get."""
        notes = []
        if not (kept := self._kept).all():
            notes.append(
                f"The release holds {kept.sum():,} of {len(kept):,} rows: at most {self._rows_each} of each person, "
                "chosen at random. At this epsilon, more rows would each need so much noise that they would tell less."
            )
        if not self._declared:
            share = sum(charge.loss for charge in self._accountant.charges[:-1]) / self._accountant.epsilon
            notes.append(
                f"Finding the classes {listing(self.column.categories or ())} took {share:.0%} of epsilon. "
                "List them in --schema to save that, and delta."
            )
        return tuple(notes)

    @property
    def _kept(self) -> NDArray[np.bool_]:
        return self._ranks < self._rows_each

    def _warn_of_rows_in_no_class(self) -> None:
        if strays := int((self._codes < 0).sum()):
            warn(
                f'In {counted(strays, "row")}, the label "{self.column.name}" is empty or none of '
                f"{listing(self.column.categories or ())}. Leaving them out would show that, so they go out like "
                "the rest, with a label that is only noise. List every class in --schema; and if it is no secret "
                "which rows have no label, remove those first."
            )


def _with_declared_classes(label: Column) -> Column:
    if label.categories is None:
        return replace(label, categories=("false", "true")) if label.coded_as == "boolean" else label
    if not 2 <= len(label.categories) <= limits.CLASSES:
        raise InputError(f'--schema must list from 2 to {limits.CLASSES:,} classes of "{label.name}".')
    return label


def _find_classes(
    accountant: LabelAccountant, label: Column, as_text: bool, tally: Mapping[str, int], n_units: int
) -> Column:
    """Find the labels that enough people have, looking harder while many have none of those found.

    `tally` counts one label of each person. A neighbour moves 1 between two of its counts, and so changes the
    number of people in no class by at most 1.
    """
    total, delta = accountant.epsilon, accountant.delta / _SEARCH.rounds
    found: dict[str, int] = {}
    classes: tuple[str, ...] = ()
    epsilon, unplaced = _SEARCH.least * total / 3, float(n_units)
    for rounds_left in reversed(range(_SEARCH.rounds)):
        most = (_SEARCH.most_for_two if len(classes) < 2 else _SEARCH.most) * total - (
            total - accountant.left
        )
        wanted = max(-2 * math.log(delta) / (_SEARCH.aim * unplaced), 3 * epsilon)
        if most <= epsilon:
            break
        epsilon = min(wanted, most)
        found |= accountant.frequent("classes", tally, epsilon, delta)
        classes = _classes(found, as_text)
        if len(classes) < 2:
            unplaced = max(n_units - sum(found.values()), 1)
        elif rounds_left and total - accountant.left + epsilon < _SEARCH.most * total:
            places = category_positions(list(tally), classes)
            exact = sum(count for count, place in zip(tally.values(), places, strict=True) if place < 0)
            noisy = accountant.laplace("rows in no class", np.array([exact]), 1, _SEARCH.least * total)
            if (unplaced := noisy.values[0]) < 3 * noisy.deviation:
                break
        else:
            break
    if not 2 <= len(classes) <= limits.CLASSES:
        raise InputError(
            f'Cannot find the classes of "{label.name}" privately: at this epsilon, too few rows share a label, '
            "or there are too many labels. Check --label, and list the classes in --schema, as in "
            'categories = ["no", "yes"].'
        )
    coded_as = "category" if as_text else class_column(label.name, classes).coded_as
    if coded_as == "category" and not as_text and all(map(_NUMBER.fullmatch, classes)):
        coded_as = "number"
    return replace(label, categories=classes, coded_as=coded_as)


def _classes(found: Mapping[str, int], as_text: bool) -> tuple[str, ...]:
    """Name the classes from noisy counts: the commonest spelling of each, in order."""
    spellings = [spelling for spelling, _ in Counter(found).most_common()]
    numeric = not as_text and all(map(_NUMBER.fullmatch, spellings))
    if numeric:
        spellings = [spell(float(spelling)) for spelling in spellings]
    elif not as_text and {*map(fold, spellings)} <= {"false", "true"}:
        spellings = [*map(fold, spellings)]
    names: list[str] = []
    for spelling in spellings:
        if category_positions([spelling], names) == [-1]:
            names.append(spelling)
    for pair in _OPPOSITES:
        if len(names) == 1 and (word := fold(names[0])) in pair:
            case = str.lower if names[0].islower() else str.upper if names[0].isupper() else str.title
            names.append(case(pair[word == pair[0]]))
    return tuple(sorted(names, key=float) if numeric else sorted(names, key=fold))
