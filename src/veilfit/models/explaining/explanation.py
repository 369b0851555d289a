"""What `explain` returns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from veilfit.models.odds import OddsRatio, comparison, ratio, readable_step
from veilfit.pages.charts import interval_text, ratio_text
from veilfit.storage.atomic import PathName
from veilfit.storage.outputs import Output, write_text

_PRINTED_COLUMNS = 20
_UNDETERMINED = 1e12
"""An interval whose ends differ by this factor says nothing."""


@dataclass(frozen=True)
class Point:
    """One typical value of a column."""

    name: str
    number: float | None
    """Its place on a number line. None for a category, or a missing value."""
    share: float
    """Of the training rows."""
    odds_ratio: float
    """The odds of the class at this value, over their geometric mean across the column's values."""


@dataclass(frozen=True)
class Line:
    """An odds ratio as it is printed and drawn."""

    column: str
    term: str
    ratio: float
    interval: tuple[float, float] | None

    @property
    def is_determined(self) -> bool:
        return self.interval is None or self.interval[1] / _UNDETERMINED < self.interval[0]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """What a model has learnt, and what it is. It is made from the model alone, so it may go wherever that may.

    Attributes
    ----------
    positive : str
        The class whose odds are described.
    importance : mapping
        Each column's share of the movement in the log odds, the largest first.
    odds_ratios : list or None
        For `logistic`: each term's ``column``, ``level``, ``reference``, ``odds_ratio`` and 95% ``interval``.
    """

    classifier: str
    label: str
    positive: str
    against: str | None
    """The class that the odds ratios compare `positive` with."""
    importance: Mapping[str, float]
    effects: Mapping[str, Sequence[Point]]
    """Of the columns that the model uses, in the order of `importance`."""
    odds_ratios: Sequence[OddsRatio] | None
    caveat: str
    """What the intervals allow for, or why there are none."""
    guarantee: str
    epsilon: float | None
    facts: Mapping[str, str]
    """The model's card: its privacy, its training and its outcome, as sentences under their headings."""
    columns: Mapping[str, str]
    """What each column must hold."""

    def lines(self) -> Iterator[Line]:
        """Yield the odds ratios. A number's for one unit may be hard to read, so that of a round step follows it."""
        for each in self.odds_ratios or ():
            numbers = [p.number for p in self.effects.get(each.column, ()) if p.number is not None]
            term = comparison(each.level, each.reference, 1, is_flag=numbers == [0, 1])
            yield Line(each.column, term, each.odds_ratio, each.interval)
            step = readable_step(numbers[-1] - numbers[0]) if each.level is None and numbers else 1
            if step != 1 and all(1e-250 < end < 1e250 for end in each.interval or [each.odds_ratio]):
                stepped, *ends = (
                    ratio(step * math.log(r)) for r in (each.odds_ratio, *(each.interval or ()))
                )
                yield Line(
                    each.column, comparison(None, None, step), stepped, (ends[0], ends[1]) if ends else None
                )

    def to_dict(self) -> dict[str, Any]:
        """Return what ``veilfit explain --json`` prints."""
        found: dict[str, Any] = {
            "classifier": self.classifier,
            "label": self.label,
            "positive": self.positive,
            "guarantee": self.guarantee,
            "statement": self.facts["Privacy"],
            "importance": dict(self.importance),
            "effects": {
                column: [{"value": p.name, "share": p.share, "odds_ratio": p.odds_ratio} for p in points]
                for column, points in self.effects.items()
            },
        }
        if self.odds_ratios is not None:
            ratios = [asdict(r) | {"interval": r.interval and list(r.interval)} for r in self.odds_ratios]
            found |= {"odds_ratios": ratios, "against": self.against, "caveat": self.caveat}
        return found

    def to_html(self) -> str:
        """Return the model's card: one page, which needs no other file and no network."""
        from veilfit.models.explaining.card import to_card

        return to_card(self)

    def save(self, path: PathName, *, force: bool = False) -> None:
        """Write the page."""
        write_text(Output(path, "explanation", force), self.to_html(), private=False)

    def _repr_html_(self) -> str:
        from veilfit.pages.rendering import in_frame

        return in_frame(self.to_html(), "veilfit model")

    def __str__(self) -> str:
        lines = [
            f'A {self.classifier} model of "{self.positive}" in "{self.label}".',
            "",
            "importance  column",
        ]
        used = list(self.effects)
        lines += [f"{self.importance[name]:10.1%}  {name}" for name in used[:_PRINTED_COLUMNS]]
        if rest := used[_PRINTED_COLUMNS:]:
            lines.append(f"{sum(self.importance[name] for name in rest):10.1%}  ({len(rest):,} more)")
        if self.odds_ratios is not None:
            lines += ["", f'The odds of "{self.positive}" against "{self.against}":']
            lines.append(f"odds ratio  {'95% interval':>22}  term")
            for each in self.lines():
                interval = interval_text(each.interval) if each.interval else "none"
                shown = ratio_text(each.ratio, each.interval)
                lines.append(f"{shown:>10}  {interval:>22}  {each.column}: {each.term}")
            lines.append(self.caveat)
        # A name must not start a line of its own.
        return "\n".join(" ".join(line.splitlines()) for line in [*lines, "", self.facts["Privacy"]])

    __repr__ = __str__
