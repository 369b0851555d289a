"""What `evaluate` returns, and how it is printed."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from scipy import special

from veilfit.models.metrics import CalibrationBin, Interval

_WORST_RATIO = 1.25
"""Risks are clearly off if their mean, or the calibration slope, is wrong by this factor and beyond chance."""
_FALSE_ALARMS = 0.01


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
    auc, auc_interval : float and (float, float), or None
        The chance that a member of the class scores above a non-member, with its 95% interval.
    calibration_slope, slope_interval : float and (float, float), or None
        1 is right. Below 1, high risks are too high and low ones too low; above 1, they are too alike.
    """

    precision: float
    recall: float
    support: int
    average_precision: float | None = None
    brier: float | None = None
    mean_probability: float | None = None
    calibration: tuple[CalibrationBin, ...] | None = field(default=None, repr=False)
    auc: float | None = None
    auc_interval: Interval | None = None
    calibration_slope: float | None = None
    slope_interval: Interval | None = None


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
    _positive: str | None = field(default=None, repr=False, compare=False)

    @property
    def _focus(self) -> str:
        """The class whose calibration and subgroups are printed."""
        return self._positive or min(
            self.classes, key=lambda name: self.classes[name].support or float("inf")
        )

    def miscalibration(self) -> str | None:
        """Say how the risks are clearly off, for the class named as positive or else the rarest."""
        result = self.classes[self._focus]
        if not result.calibration or result.mean_probability is None:
            return None
        n_rows, risk, faults = sum(each.rows for each in result.calibration), result.mean_probability, []
        rate = result.support / n_rows
        luck = min(
            special.bdtr(result.support, n_rows, risk), special.bdtrc(result.support - 1, n_rows, risk)
        )
        if luck < _FALSE_ALARMS / 2 and max(rate, risk) > _WORST_RATIO * min(rate, risk):
            faults.append(f"they average {risk:.1%}, and {rate:.1%} of these rows have the class")
        if (slope := result.calibration_slope) is not None and result.slope_interval:
            error = (result.slope_interval[1] - slope) / special.ndtri(0.975)
            if (
                abs(slope - 1) > -special.ndtri(_FALSE_ALARMS / 2) * error
                and not 1 / _WORST_RATIO <= slope <= _WORST_RATIO
            ):
                how = "too extreme" if slope < 1 else "too alike"
                faults.append(f"they are {how}, with a calibration slope of {slope:.2f} where 1 is right")
        if not faults:
            return None
        return (
            f'The risks of "{self._focus}" are clearly off: {"; ".join(faults)}. Do not quote them as '
            "probabilities for people like these."
        )

    def to_dict(self) -> dict[str, Any]:
        classes = {name: asdict(result) for name, result in self.classes.items()}
        for result in classes.values():
            result |= {name: list(value) for name, value in result.items() if isinstance(value, tuple)}
        by = {
            name: {value: part.to_dict() for value, part in parts.items()} for name, parts in self.by.items()
        }
        figures = {"accuracy": self.accuracy, "auc": self.auc, "g_mean": self.g_mean, "classes": classes}
        return figures | ({"by": by} if by else {})

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        focus, chosen = self._focus, self.classes[self._focus]
        auc = f"AUC {_shown(self.auc, '.3f')}"
        if self._positive is not None:
            auc = f'AUC {_shown(chosen.auc, ".3f")} for "{focus}"'
        yield f"accuracy {self.accuracy:.1%}, {auc}, G-mean {self.g_mean:.1%}"
        yield f"{_CLASS_HEADING}  class"
        yield from (f"{_class_cells(result)}  {name}" for name, result in self.classes.items())
        if bins := chosen.calibration:
            yield f'\nCalibration of "{focus}", from the lowest probabilities to the highest:'
            yield "predicted  observed       rows"
            yield from (f"{each.predicted:9.1%} {each.observed:9.1%} {each.rows:10,}" for each in bins)
        if chosen.slope_interval:
            low, high = chosen.slope_interval
            yield f"Calibration slope {chosen.calibration_slope:.2f} ({low:.2f} to {high:.2f}), where 1 is right."
        for column, parts in self.by.items():
            yield f'\nBy {column}. The figures from the AUC on are for "{focus}":'
            yield f"  all rows  accuracy  {_CLASS_HEADING}  {column}"
            for value, part in parts.items():
                rows = sum(result.support for result in part.classes.values())
                overall = f"{rows:10,} {part.accuracy:9.1%}"
                yield f"{overall}  {_class_cells(part.classes[focus])}  {value}"


_CLASS_HEADING = "  AUC    95% interval  precision  recall       rows  avg prec.   Brier  mean prob."


def _class_cells(result: ClassResult) -> str:
    recall = _shown(result.recall if result.support else None, ".1%")
    interval = " to ".join(f"{end:.3f}" for end in result.auc_interval or ())
    return (
        f"{_shown(result.auc, '.3f'):>5}  {interval:>14}  "
        f"{result.precision:9.1%} {recall:>7} {result.support:10,} {_shown(result.average_precision, '.3f'):>10} "
        f"{_shown(result.brier, '.4f'):>7} {_shown(result.mean_probability, '.1%'):>11}"
    )


def _shown(figure: float | None, format: str) -> str:
    return "none" if figure is None else f"{figure:{format}}"
