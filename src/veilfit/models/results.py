"""What `evaluate` returns, and how it is printed."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from veilfit.models.metrics import CalibrationBin


@dataclass(frozen=True)
class ClassResult:
    """One class against the rest. A figure is None where the rows or the model cannot give it.

    Attributes
    ----------
    precision, recall : float
    support : int
        The rows that have the class.
    average_precision : float or None
        The area under the precision-recall curve. Guessing scores the class's share of the rows.
    brier : float or None
        The mean squared error of the class's probability.
    mean_probability : float or None
        For a calibrated model, this is near the class's share of the rows.
    calibration : tuple or None
        For each tenth of the rows by probability: ``predicted``, ``observed`` and ``rows``.
    """

    precision: float
    recall: float
    support: int
    average_precision: float | None = None
    brier: float | None = None
    mean_probability: float | None = None
    calibration: tuple[CalibrationBin, ...] | None = field(default=None, repr=False)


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
        Each class's `ClassResult`, by its name.
    by : mapping
        For each column given as `by`, an `Evaluation` of the rows with each of its values.
    """

    accuracy: float
    auc: float | None
    g_mean: float
    classes: Mapping[str, ClassResult]
    by: Mapping[str, Mapping[str, "Evaluation"]] = field(default_factory=dict)
    _focus: str | None = field(default=None, repr=False, compare=False)
    """The class whose calibration and subgroups are printed. None is the rarest."""

    def to_dict(self) -> dict[str, Any]:
        classes = {name: asdict(result) for name, result in self.classes.items()}
        for result in classes.values():
            result["calibration"] = result["calibration"] and list(result["calibration"])
        by = {
            name: {value: part.to_dict() for value, part in parts.items()} for name, parts in self.by.items()
        }
        figures = {"accuracy": self.accuracy, "auc": self.auc, "g_mean": self.g_mean, "classes": classes}
        return figures | ({"by": by} if by else {})

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"accuracy {self.accuracy:.1%}, AUC {_shown(self.auc, '.3f')}, G-mean {self.g_mean:.1%}"
        yield f"{_CLASS_HEADING}  class"
        yield from (f"{_class_cells(result)}  {name}" for name, result in self.classes.items())
        focus = self._focus or min(self.classes, key=lambda name: self.classes[name].support or float("inf"))
        if bins := self.classes[focus].calibration:
            yield f'\nCalibration of "{focus}", from the lowest probabilities to the highest:'
            yield "predicted  observed       rows"
            yield from (f"{each.predicted:9.1%} {each.observed:9.1%} {each.rows:10,}" for each in bins)
        for column, parts in self.by.items():
            yield f'\nBy {column}. The figures from precision on are for "{focus}":'
            yield f"  all rows  accuracy    AUC  {_CLASS_HEADING}  {column}"
            for value, part in parts.items():
                rows = sum(result.support for result in part.classes.values())
                overall = f"{rows:10,} {part.accuracy:9.1%} {_shown(part.auc, '.3f'):>6}"
                yield f"{overall}  {_class_cells(part.classes[focus])}  {value}"


_CLASS_HEADING = "precision  recall       rows  avg prec.   Brier  mean prob."


def _class_cells(result: ClassResult) -> str:
    recall = _shown(result.recall if result.support else None, ".1%")
    return (
        f"{result.precision:9.1%} {recall:>7} {result.support:10,} {_shown(result.average_precision, '.3f'):>10} "
        f"{_shown(result.brier, '.4f'):>7} {_shown(result.mean_probability, '.1%'):>11}"
    )


def _shown(figure: float | None, format: str) -> str:
    return "none" if figure is None else f"{figure:{format}}"
