"""Label differential privacy: the only code of `labels` and `groups --epsilon` that reads a private label.

Neighbouring tables have the same rows, attributes and people. They differ in the labels of one row, or of one
person. So whatever rests on the attributes alone, such as who has how many rows, is public and costs nothing.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, listing, warn
from veilfit.privacy.accountant import LabelAccountant, Noisy
from veilfit.privacy.guarantee import Guarantee, Unit
from veilfit.privacy.mechanisms import laplace_scale
from veilfit.privacy.units import ranks
from veilfit.tables.dataset import Dataset, concatenate
from veilfit.tables.label import with_declared_classes
from veilfit.tables.spelling import category_positions

DELTA = 1e-6
_MOST_ROWS_EACH = 100
_UNLABELLED_SHARE, _SURE, _MOST_UNLABELLED = 0.01, 4.0, 0.95
"""Of epsilon; the standard deviations by which that count must pass 0; and the most that it is taken to be."""


def label_guarantee(epsilon: float, delta: float | None, unit: Unit) -> Guarantee:
    """Return the most that a release may cost. With declared classes, it needs no delta."""
    return Guarantee(
        "label differential privacy", float(epsilon), DELTA if delta is None else float(delta), unit
    )


class PrivateLabels:
    """Answers one question about a table's labels, with `randomised` or `counts`, after `limit_rows`.

    Undeclared classes are first found with `frequent` and `unnamed`, and put in `column`.
    The table's label is text, as each cell spells it. `rng` must not be seeded.

    Attributes
    ----------
    column : Column
        The label as it is published, with its classes.
    """

    def __init__(
        self, dataset: Dataset, epsilon: float, delta: float | None, rng: np.random.Generator
    ) -> None:
        name, self._rng, people = dataset.target.name, rng, dataset.known_people()
        if people.max() < 0:
            raise InputError(f'Column "{dataset.source.person}" (--person) is empty in every row.')
        labels = concatenate(dataset.select([]).map(itemgetter([name]), "Reading the labels"))[name]
        # Each person's rows are numbered in a random order, so that those kept are a fair sample of theirs.
        order, self._ranks = rng.permutation(len(people)), np.empty_like(people)
        self._ranks[order] = ranks(people[order])
        self.rows_each = int(self._ranks.max()) + 1

        one_each, self.column = labels[self._ranks == 0], with_declared_classes(dataset.target)
        self.declared = self.column.categories is not None
        if delta is None:
            delta = min(DELTA, 10.0 ** -math.ceil(math.log10(10 * len(one_each))))
        unit: Unit = "row" if dataset.source.person is None else "person"
        self._accountant = LabelAccountant(label_guarantee(epsilon, 0 if self.declared else delta, unit))
        self._accountant.guarantee.warn_of_large_delta(len(one_each))
        known = dataset.source.declared.get(name)
        self.as_text, self.n_units = known is not None and known.kind == "category", len(one_each)
        self.delta, self._spellings = self._accountant.delta, labels.astype("category").array
        self._tally = Counter(one_each.dropna().astype(object))
        """One label of each person. A neighbour moves 1 between two of its counts."""

    @property
    def left(self) -> float:
        return self._accountant.left

    def frequent(self, epsilon: float, delta: float) -> dict[str, int]:
        """Return the labels that enough people have, with noisy counts."""
        return self._accountant.frequent("classes", self._tally, epsilon, delta)

    def unnamed(self, classes: Sequence[str], epsilon: float) -> Noisy:
        """Count the people in none of some classes. A neighbour changes that by at most 1."""
        places = category_positions(list(self._tally), classes)
        exact = sum(count for count, place in zip(self._tally.values(), places, strict=True) if place < 0)
        return self._accountant.laplace("rows in no class", np.array([exact]), 1, epsilon)

    def unlabelled_share(self) -> float:
        """Estimate the share of the people in no class, whose labels go out as pure noise, or return 0 if in doubt.

        A neighbour changes their number by at most 1. A schema that lists the classes and no missing words is
        taken to say that there are none, which saves the epsilon.
        """
        if self.declared and not self.column.missing:
            return 0.0
        places = category_positions(list(self._tally), self.column.categories or ())
        exact = self.n_units - sum(
            n for n, place in zip(self._tally.values(), places, strict=True) if place >= 0
        )
        epsilon = _UNLABELLED_SHARE * self._accountant.epsilon
        noisy = self._accountant.laplace("rows with no label", np.array([exact]), 1, epsilon)
        is_sure = noisy.values[0] > _SURE * noisy.deviation
        return min(float(noisy.values[0]) / self.n_units, _MOST_UNLABELLED) if is_sure else 0.0

    def limit_rows(self, information: Callable[[float, int], float]) -> NDArray[np.bool_]:
        """Keep the same number of rows of each person, or all that they have, and mark those kept.

        A person's epsilon is shared among their rows, so more rows mean more noise in each. The number is the
        one that tells most, given the `information` in one row as a function of its epsilon and the classes.
        """
        classes, spellings = self.column.categories or (), self._spellings
        self._codes = np.array([*category_positions(list(spellings.categories), classes), -1])[
            spellings.codes
        ]
        self._n_classes = len(classes)
        self._warn_of_rows_in_no_class()
        n_rows = np.bincount(self._ranks + 1)[1:][:_MOST_ROWS_EACH].cumsum()
        epsilon = self._accountant.left
        told = [n * information(epsilon / each, self._n_classes) for each, n in enumerate(n_rows, 1)]
        self.rows_each = int(np.argmax(told)) + 1
        return self._kept

    def randomised(self) -> tuple[NDArray[np.int64], float]:
        """Return the kept rows' classes by randomised response, and the chance that one is true.

        A neighbour differs in at most `rows_each` of them. A row in no class is first given one at random.
        """
        codes = self._codes[self._kept]
        codes = np.where(codes < 0, self._rng.integers(self._n_classes, size=len(codes)), codes)
        return self._accountant.randomise(
            "labels", codes, self._n_classes, self.rows_each, self._accountant.left
        )

    def counts(self, groups: NDArray[np.int32], n_groups: int) -> tuple[Noisy, float]:
        """Count each class in each group of the kept rows, and return the scale of the Laplace noise too.

        The groups must not depend on the labels. Then each changed label takes 1 from one count and adds 1 to
        another. A row in no class is not counted.
        """
        codes, exact = self._codes[self._kept], np.zeros((n_groups, self._n_classes), dtype=np.int64)
        np.add.at(exact, (groups[codes >= 0], codes[codes >= 0]), 1)
        sensitivity, epsilon = 2 * self.rows_each, self._accountant.left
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
                "Rows with no id are left out. "
            )
            + "Treated as public too are the header, the types that the file's format stores, the schema, the options, "
            + "and that the file is well formed. "
            + (
                "The classes were declared. "
                if self.declared
                else "The classes were found within this budget. "
            )
            + "A label can still be guessed from the attributes, and repeated releases add up.",
        )

    def details(self) -> dict[str, Any]:
        """Return the account, for release.json."""
        by_person = self._accountant.guarantee.unit == "person"
        return ({"most_rows_of_a_person": self.rows_each} if by_person else {}) | self._accountant.details()

    @property
    def _kept(self) -> NDArray[np.bool_]:
        return (self._ranks >= 0) & (self._ranks < self.rows_each)

    def _warn_of_rows_in_no_class(self) -> None:
        if strays := int((self._codes < 0).sum()):
            warn(
                f'In {counted(strays, "row")}, the label "{self.column.name}" is empty or none of '
                f"{listing(self.column.categories or ())}. Leaving them out would show that, so they go out like "
                'the rest, with a label that is only noise. List every class in --schema, and add missing = [""] '
                "to let models allow for those rows; or if it is no secret which they are, remove them first."
            )
