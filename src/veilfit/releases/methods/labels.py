"""The `labels` release: attributes as they are, and each label by randomised response."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.errors import listing
from veilfit.privacy.guarantee import Guarantee, Unit
from veilfit.privacy.labels import PrivateLabels, label_guarantee
from veilfit.privacy.reading import read_with_private_labels
from veilfit.releases import forms
from veilfit.releases.method import Method, Protected, check_option
from veilfit.releases.methods.proxies import estimated_labels, refuse_proxies
from veilfit.synthesis.classes import name_classes
from veilfit.tables.dataset import Dataset
from veilfit.tables.source import Source
from veilfit.tables.verbatim import passed_through


@dataclass(frozen=True)
class Labels(Method):
    name = "labels"
    form = forms.RANDOMISED_ROWS
    trials = ({"epsilon": 1.0}, {"epsilon": 3.0}, {"epsilon": 0.3})

    epsilon: float = 1.0
    delta: float | None = None

    def __post_init__(self) -> None:
        check_budget(self.epsilon, self.delta)

    @property
    def takes_seed(self) -> bool:
        # The noise differs on each run, so there is nothing that a seed could repeat.
        return False

    def promise(self, unit: Unit) -> Guarantee:
        return label_guarantee(self.epsilon, self.delta, unit)

    def read(self, source: Source, label: str | None) -> Dataset:
        return read_with_private_labels(source, label)

    def protect(self, dataset: Dataset, rng: np.random.Generator) -> Protected:
        labels = PrivateLabels(dataset, self.epsilon, self.delta, rng)
        name_classes(labels)
        unlabelled = labels.unlabelled_share()
        kept = labels.limit_rows(response_information)
        codes, keep = labels.randomised()
        n_classes = len(labels.column.categories or ())
        estimates = partial(estimated_labels, codes, n_classes, keep + unlabelled * (1 / n_classes - keep))
        refuse_proxies(dataset, labels.column, kept, np.arange(len(codes)), estimates)
        released = pd.Series(labels.column.from_numbers(codes), name=labels.column.name)
        order = dataset.columns.names
        attributes = passed_through(replace(dataset, label=None), dataset.schema.names)
        return Protected(
            rows=(frame[order] for frame in copied_rows(attributes, kept, released)),
            n_rows=len(codes),
            schema=attributes.schema,
            label=labels.column,
            guarantee=labels.guarantee,
            key_schema=dataset.schema,
            details={"flip_rate": 1 - keep, "unlabelled_share": unlabelled} | labels.details(),
            notes=(
                f"Each label was changed to another class with a chance of {1 - keep:.1%}.",
                *spending_notes(labels, dataset, kept),
            ),
        )


def response_information(epsilon: float, n_classes: int) -> float:
    """Return how much a randomised label tells, as a share of what a true one does, for even classes."""
    return (-math.expm1(-epsilon) / (1 + (n_classes - 1) * math.exp(-epsilon))) ** 2


def spending_notes(labels: PrivateLabels, dataset: Dataset, kept: NDArray[np.bool_]) -> tuple[str, ...]:
    """Return what the owner should know of the rows and the epsilon that the labels did not get."""
    notes = []
    if not kept.all() and kept.sum() < (dataset.known_people() >= 0).sum():
        notes.append(
            f"The release holds {kept.sum():,} of {len(kept):,} rows: at most {labels.rows_each} of each person, "
            "chosen at random. At this epsilon, more rows would each need so much noise that they would tell less."
        )
    if not labels.declared:
        costs = [charge["epsilon"] for charge in labels.details()["charges"]]
        notes.append(
            f"Finding the classes {listing(labels.column.categories or ())} took {sum(costs[:-1]) / sum(costs):.0%} "
            "of epsilon. List them in --schema to save that, and delta."
        )
    return tuple(notes)


def check_budget(epsilon: float, delta: float | None) -> None:
    check_option("epsilon", epsilon, 1e-6, 1e6)
    if delta is not None:
        check_option("delta", delta, 1e-12, 0.01)


def copied_rows(attributes: Dataset, kept: NDArray[np.bool_], added: pd.Series) -> Iterator[pd.DataFrame]:
    """Yield the rows that are kept, as they are, with a column that has one value for each of them."""
    read = written = 0
    for frame in attributes.map(pd.DataFrame, "Copying the attributes"):
        own = kept[read : (read := read + len(frame))]
        if own.any():
            parts = frame if own.all() else frame[own], added[written : (written := written + own.sum())]
            yield pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
