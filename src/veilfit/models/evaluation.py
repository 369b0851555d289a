"""How well predictions match labels, tallied batch by batch."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, listing, warn
from veilfit.tables.schema import Column
from veilfit.tables.source import Source
from veilfit.tables.spelling import category_positions, find_name
from veilfit.tables.types.conversion import Spellings, category_names

Floats = NDArray[np.float64]
_EXACT_SCORES = 4_000_000
"""Past this many scores they are thinned to quantiles, which keeps memory flat and the AUC to about 1e-4."""


@dataclass(frozen=True)
class ClassResult:
    precision: float
    recall: float
    support: int


@dataclass(frozen=True)
class Evaluation:
    """A model's results on labelled rows. Rates run from 0 to 1.

    Attributes
    ----------
    accuracy : float
    auc : float or None
        The mean, over the classes that the rows have, of each one's AUC against the rest.
    g_mean : float
        The geometric mean of those classes' recalls.
    classes : mapping
        Each class's ``precision``, ``recall`` and ``support``, by its name.
    """

    accuracy: float
    auc: float | None
    g_mean: float
    classes: Mapping[str, ClassResult]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        auc = "none" if self.auc is None else f"{self.auc:.3f}"
        lines = [
            f"accuracy {self.accuracy:.1%}, AUC {auc}, G-mean {self.g_mean:.1%}",
            "precision  recall       rows  class",
        ]
        lines += [
            f"{c.precision:9.1%} {c.recall:7.1%} {c.support:10,}  {name}" for name, c in self.classes.items()
        ]
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class _Sample:
    """Weighted scores."""

    scores: Floats
    weights: Floats

    def merge(self, other: "_Sample", most: int) -> "_Sample":
        scores, weights = np.append(self.scores, other.scores), np.append(self.weights, other.weights)
        if len(scores) <= most:
            return _Sample(scores, weights)
        kept = max(most // 4, 1)
        quantiles = np.quantile(
            scores, (np.arange(kept) + 0.5) / kept, weights=weights, method="inverted_cdf"
        )
        return _Sample(quantiles, np.full(kept, weights.sum() / kept))


def _auc(members: _Sample, others: _Sample) -> float:
    order = np.argsort(others.scores)
    below = np.append(0, np.cumsum(others.weights[order]))
    ranked = others.scores[order]
    # A tie counts as half a win.
    beaten = (
        below[ranked.searchsorted(members.scores, "left")]
        + below[ranked.searchsorted(members.scores, "right")]
    )
    return float(np.average(beaten, weights=members.weights) / (2 * below[-1]))


@dataclass(frozen=True, eq=False)
class Tally:
    confusion: NDArray[np.int64]
    """True class by predicted class. The last row is for labels that the model does not know."""
    unlabelled: int
    dotted: int
    """Unknown labels that would be known without a final dot."""
    samples: Sequence[_Sample]
    """For each class, its members' scores and then the others'."""

    @classmethod
    def of(cls, label: Column, scores: Floats, frame: pd.DataFrame) -> "Tally":
        classes, values = label.categories or (), frame[label.name].array
        texts = list(values.categories)
        # Where the classes are numbers, "NA" cannot be one.
        missing = Spellings(pa.array(texts, pa.string()), values.codes).missing(
            (), category=label.coded_as == "category"
        )
        labelled = np.append(~missing, False)[values.codes]
        truth = np.array([*category_positions(texts, classes), -1])[values.codes][labelled]
        undotted = np.array([*category_positions([text.rstrip(".") for text in texts], classes), -1])[
            values.codes
        ]
        scores = scores[labelled]
        confusion = np.zeros((len(classes) + 1, len(classes)), dtype=np.int64)
        np.add.at(confusion, (truth, scores.argmax(axis=1)), 1)
        sides = (
            scores[(truth == code) == side, code] for code in range(len(classes)) for side in (True, False)
        )
        dotted = int(((undotted[labelled] >= 0) & (truth < 0)).sum())
        return cls(
            confusion, int((~labelled).sum()), dotted, [_Sample(side, np.ones(len(side))) for side in sides]
        )

    def merge(self, other: "Tally") -> "Tally":
        most = _EXACT_SCORES // len(self.confusion[0])
        samples = [mine.merge(theirs, most) for mine, theirs in zip(self.samples, other.samples, strict=True)]
        return Tally(
            self.confusion + other.confusion,
            self.unlabelled + other.unlabelled,
            self.dotted + other.dotted,
            samples,
        )

    def evaluation(self, label: Column) -> Evaluation:
        classes, total, unknown = (
            label.categories or (),
            int(self.confusion.sum()),
            int(self.confusion[-1].sum()),
        )
        if not total:
            raise InputError(f'No row has a label in column "{label.name}", so there is nothing to evaluate.')
        if self.dotted or 2 * unknown > total:
            how = (
                "they end in a dot. Remove the dots"
                if self.dotted
                else "they are other values. Check the column"
            )
            raise InputError(
                f'In {counted(unknown, "row")}, the labels in column "{label.name}" differ from the model\'s classes '
                f"({listing(classes)}): {how}, and evaluate again."
            )
        if unknown:
            warn(
                f"The label is not one of the model's classes in {counted(unknown, 'row')}, which count as wrong."
            )
        if self.unlabelled:
            warn(f'Left out {counted(self.unlabelled, "row")} with no label in column "{label.name}".')
        right, support = np.diag(self.confusion), self.confusion[:-1].sum(axis=1)
        precision, recall = right / np.maximum(self.confusion.sum(axis=0), 1), right / np.maximum(support, 1)
        pairs = zip(self.samples[::2], self.samples[1::2], strict=True)
        aucs = [
            _auc(members, others) for members, others in pairs if len(members.scores) and len(others.scores)
        ]
        results = map(ClassResult, precision.tolist(), recall.tolist(), support.tolist())
        return Evaluation(
            accuracy=float(right.sum() / total),
            auc=float(np.mean(aucs)) if aucs else None,
            g_mean=float(np.prod(recall[support > 0] ** (1 / np.count_nonzero(support)))),
            classes=dict(zip(classes, results, strict=True)),
        )


def find_label(source: Source, label: Column, given: str | None, attributes: Sequence[str]) -> Column:
    """Return the model's label under the name that it has in these rows.

    A model trained from counts alone has no name for it, and takes the one spare column that holds its classes.
    """
    if given is not None:
        name = find_name(given, source.names, "--label")
        if name in attributes:
            raise InputError(f'"{name}" is one of the model\'s attributes, so it cannot be the label.')
        return replace(label, name=name)
    if label.name:
        return label
    cells = next((cells for part in source.parts for cells in part.batches()), None)
    if cells is None:
        raise InputError(f"{source.origin} has no rows.")
    candidates = []
    for name in set(source.names) - set(attributes):
        found = category_names(Spellings.of(cells.column(name)), Column(name, "category"))
        texts = [text for text in found if text is not None]
        if texts and -1 not in category_positions(texts, label.categories or ()):
            candidates.append(name)
    if len(candidates) != 1:
        raise InputError(
            "This model was trained from counts, so name the column of true labels with --label."
        )
    return replace(label, name=candidates[0])
