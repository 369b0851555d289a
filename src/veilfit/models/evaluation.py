"""How well predictions match labels, tallied batch by batch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, listing, warn
from veilfit.models.decision import Decision
from veilfit.models.metrics import ClassScores, Floats
from veilfit.models.results import ClassResult, Evaluation
from veilfit.tables.schema import Column
from veilfit.tables.source import Source
from veilfit.tables.spelling import category_positions, find_name, fold
from veilfit.tables.types.conversion import Spellings, category_names

MOST_SUBGROUPS = 200
_EXACT_SCORES = 8_000_000
"""Past this many scores they are thinned to quantiles, which keeps memory flat and the AUC to about 1e-4."""
_NO_VALUE = "(missing)"
_NEEDLESS_TIME = re.compile(r"^(\d{4}-\d\d-\d\d) 00:00:00\.0+$")
"""How a date is spelled when its file holds it as a timestamp."""
_MOST_LIKELY = Decision()


@dataclass(frozen=True, eq=False)
class _Outcomes:
    """What became of some labelled rows."""

    confusion: NDArray[np.int64]
    """True class by predicted class. The last row is for labels that the model does not know."""
    classes: Sequence[ClassScores]

    @classmethod
    def of(cls, truth: NDArray[np.int64], predicted: NDArray[np.int64], scores: Floats) -> "_Outcomes":
        confusion = np.zeros((scores.shape[1] + 1, scores.shape[1]), dtype=np.int64)
        np.add.at(confusion, (truth, predicted), 1)
        return cls(confusion, [ClassScores.of(own, truth == code) for code, own in enumerate(scores.T)])

    def merge(self, other: "_Outcomes", most_scores: int) -> "_Outcomes":
        pairs = zip(self.classes, other.classes, strict=True)
        merged = [mine.merge(theirs, most_scores // len(self.classes)) for mine, theirs in pairs]
        return _Outcomes(self.confusion + other.confusion, merged)

    def evaluation(self, names: Sequence[str], probabilistic: bool) -> Evaluation:
        right, support = np.diag(self.confusion), self.confusion[:-1].sum(axis=1)
        precision, recall = right / np.maximum(self.confusion.sum(axis=0), 1), right / np.maximum(support, 1)
        results = {}
        for code, scores in enumerate(self.classes):
            counts = float(precision[code]), float(recall[code]), int(support[code])
            fit = (scores.brier(), scores.mean(), scores.calibration()) if probabilistic else (None,) * 3
            auc = scores.auc() or (None, None)
            slope = (scores.calibration_slope() if probabilistic else None) or (None, None)
            results[names[code]] = ClassResult(*counts, scores.average_precision(), *fit, *auc, *slope)
        aucs = [result.auc for result in results.values() if result.auc is not None]
        present = recall[support > 0]
        return Evaluation(
            accuracy=float(right.sum() / self.confusion.sum()),
            auc=float(np.mean(aucs)) if aucs else None,
            g_mean=float(np.prod(present ** (1 / len(present)))) if len(present) else 0.0,
            classes=results,
        )


@dataclass(frozen=True, eq=False)
class Tally:
    """The outcomes of all the rows so far, and of each subgroup."""

    whole: _Outcomes
    unlabelled: int
    punctuated: int
    """Labels that match a class only without the punctuation around them."""
    subgroups: Mapping[str, Mapping[str, _Outcomes]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        label: Column,
        scores: Floats,
        frame: pd.DataFrame,
        *,
        decision: Decision = _MOST_LIKELY,
        by: Mapping[str, str] | None = None,
    ) -> "Tally":
        """Tally a batch. `by` maps each name in the result to the category column of `frame` that it stands for."""
        classes, values = label.categories or (), frame[label.name].array
        texts = list(values.categories)
        # Where the classes are numbers, "NA" cannot be one.
        missing = Spellings(pa.array(texts, pa.string()), values.codes).missing(
            (), category=label.coded_as == "category"
        )
        labelled = np.append(~missing, False)[values.codes]
        exact, loose = (
            np.array([*places, -1])[values.codes[labelled]]
            for places in (category_positions(texts, classes), _without_punctuation(texts, classes))
        )
        truth, scores = np.where(exact < 0, loose, exact), scores[labelled]
        predicted, subgroups = decision.codes(scores), {}
        for name, column in (by or {}).items():
            members = _rows_by_value(name, frame[column].array[labelled])
            subgroups[name] = {
                value: _Outcomes.of(truth[rows], predicted[rows], scores[rows])
                for value, rows in members.items()
            }
        whole = _Outcomes.of(truth, predicted, scores)
        return cls(whole, int((~labelled).sum()), int((truth != exact).sum()), subgroups)

    def merge(self, other: "Tally") -> "Tally":
        subgroups = {}
        for name, mine in self.subgroups.items():
            subgroups[name] = joined = dict(mine)
            known = {fold(value): value for value in mine}
            for spelling, theirs in other.subgroups[name].items():
                value = known.get(fold(spelling), spelling)
                joined[value] = (
                    mine[value].merge(theirs, _EXACT_SCORES // len(mine)) if value in mine else theirs
                )
            _check_subgroups(name, len(joined))
        whole = self.whole.merge(other.whole, _EXACT_SCORES)
        return Tally(whole, self.unlabelled + other.unlabelled, self.punctuated + other.punctuated, subgroups)

    def evaluation(self, label: Column, *, probabilistic: bool = False) -> Evaluation:
        """Compute the figures. Those that need probabilities are None unless the scores are `probabilistic`."""
        classes, confusion = label.categories or (), self.whole.confusion
        total, unknown = int(confusion.sum()), int(confusion[-1].sum())
        if not total:
            raise InputError(f'No row has a label in column "{label.name}", so there is nothing to evaluate.')
        if 2 * unknown > total:
            raise InputError(
                f'In {counted(unknown, "row")}, the labels in column "{label.name}" differ from the model\'s classes '
                f"({listing(classes)}). Check the column, and spell its values as the classes are spelled."
            )
        if self.punctuated:
            warn(
                f'In {counted(self.punctuated, "row")}, the label in column "{label.name}" is one of the model\'s '
                "classes with punctuation around it, and counts as that class."
            )
        if unknown:
            warn(
                f"The label is not one of the model's classes in {counted(unknown, 'row')}, which count as wrong."
            )
        if self.unlabelled:
            warn(f'Left out {counted(self.unlabelled, "row")} with no label in column "{label.name}".')
        by = {
            name: {value: parts[value].evaluation(classes, probabilistic) for value in _in_order(list(parts))}
            for name, parts in self.subgroups.items()
        }
        return replace(self.whole.evaluation(classes, probabilistic), by=by)


def _without_punctuation(labels: Sequence[str], classes: Sequence[str]) -> list[int]:
    """Match labels to classes, ignoring the quotes around either and the punctuation that ends a sentence.

    Signs stay, since "A+" and "A-" are different grades.

    >>> _without_punctuation(["yes.", "'no'", "no+"], ["no", "yes"])
    [1, 0, -1]
    """
    bare = ([text.lstrip("\"' ").rstrip("\"' .,;:!") for text in texts] for texts in (labels, classes))
    return category_positions(*bare)


def _rows_by_value(name: str, values: pd.Categorical) -> dict[str, NDArray[np.int64]]:
    """Spellings that differ only in letter case or spacing are one value, under the first of them."""
    first: dict[str, str] = {}
    texts = [*(_NEEDLESS_TIME.sub(r"\1", text) for text in values.categories), _NO_VALUE]
    places, seen = pd.factorize(values.codes)
    spelled = [first.setdefault(fold(texts[code]), texts[code]) for code in seen]
    codes, found = pd.factorize(np.array(spelled, dtype=object)[places])
    _check_subgroups(name, len(found))
    return {value: np.flatnonzero(codes == code) for code, value in enumerate(found)}


def _check_subgroups(name: str, n_values: int) -> None:
    if n_values > MOST_SUBGROUPS:
        raise InputError(
            f'Column "{name}" (--by) has more than {MOST_SUBGROUPS} different values. Band them first.'
        )


def _in_order(values: list[str]) -> list[str]:
    """Sort numbers by size, then text, and put the missing value last."""
    numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").fillna(np.inf)
    return [
        key[-1]
        for key in sorted((v == _NO_VALUE, n, fold(v), v) for v, n in zip(values, numbers, strict=True))
    ]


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
