"""Judging columns from their names and a few counts. The same rules take exact counts and noisy ones."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from veilfit.tables.identifiers import evidence
from veilfit.tables.identifiers.evidence import Statistic
from veilfit.tables.identifiers.findings import Finding
from veilfit.tables.identifiers.header import Header, read_header
from veilfit.tables.identifiers.shapes import Shape
from veilfit.tables.schema import Column


@dataclass(frozen=True)
class Thresholds:
    """Shares of a column's cells, and least counts. They are policy, checked against public tables."""

    names: float = 0.25
    """Cells with a common given name. The list knows about half of those of an English-speaking country."""
    codes: float = 0.8
    contacts: float = 0.05
    spread: float = 0.1
    near_unique: float = 0.5
    id_values: float = 0.05
    """Different values, in a column that numbers something. With fewer it is a ward or a doctor."""
    many_values: int = 20
    all_different: int = 10
    running: float = 0.4
    """Numbers drawn at random reach 0.18 at most, and a random 70% of a running number reaches 0.7."""
    fewest_running: int = 100
    repeating: float = 0.03
    """Of the different numbers. A sex that is even, with three rows each, gives 0.25."""
    fewest_repeating: int = 10
    fewest_notes: int = 3


THRESHOLDS = Thresholds()
CONTACTS = "holds e-mail addresses, or telephone or social security numbers"


@dataclass(frozen=True)
class Count:
    value: float = 0.0
    margin: float = 0.0
    """What noise may have added, with all but certainty."""

    @property
    def least(self) -> float:
        return self.value - self.margin


Question = tuple[str, Statistic]
Measure = Callable[[Sequence[Question]], Sequence[Count]]


@dataclass(frozen=True)
class Suspect:
    """What a first look at a column shows."""

    name: str
    header: Header
    is_text: bool
    distinct: Count
    shapes: Collection[int]
    """The telling shapes that surely occur."""
    is_code: bool = False
    """Whether an option names it as codes, such as a group's, of which there may be one for each row."""

    def questions(self) -> list[Statistic]:
        """Return the counts that could show it to be an identifier. Most columns need none."""
        if self.header is Header.IDENTIFIER:
            return []
        asked = [evidence.SHAPED[shape] for shape in self._telling()]
        if asked or self.header is Header.PERSON:
            asked.append(evidence.SPREAD)
        if self.header is Header.PERSONAL_TEXT:
            asked.append(evidence.SPREAD_OF_TEXT)
        may_be_unique = self.distinct.least > 0 and (self.is_text or self.header is Header.ID)
        if self._may_number_rows():
            asked += [evidence.RUNNING, evidence.REPEATING]
        return [evidence.PRESENT, *asked] if asked or may_be_unique else []

    def reason(self, counts: Mapping[Statistic, Count]) -> str | None:
        """Say why it looks like an identifier, given the answers to `questions`."""
        if self.header is Header.IDENTIFIER:
            return "is named like an identifier"
        limits, present = THRESHOLDS, counts[evidence.PRESENT].value

        def fills(statistic: Statistic, share: float, fewest: float = 1) -> bool:
            return counts[statistic].least >= fewest and counts[statistic].value >= share * present

        def has_values(share: float) -> bool:
            all_differ = self.distinct.least >= max(present, limits.all_different)
            return all_differ or self.distinct.least >= max(limits.many_values, share * present)

        varied = fills(evidence.SPREAD, limits.spread)
        numbered = self.header is Header.ID or fills(evidence.SHAPED[Shape.SERIAL], limits.codes)
        personal = {
            CONTACTS: fills(evidence.SHAPED[Shape.CONTACT], limits.contacts),
            "holds people's names": varied and fills(evidence.SHAPED[Shape.NAME], limits.names),
            "is named for people, and has many values": varied and self.header is Header.PERSON,
            "is named for contact details or notes": fills(evidence.SPREAD_OF_TEXT, 0, limits.fewest_notes),
        }
        repeats = max(limits.fewest_repeating, limits.repeating * self.distinct.value)
        numbering = {
            "holds codes like people's ids": varied
            and fills(evidence.SHAPED[Shape.PERSONAL_CODE], limits.codes),
            "holds long numbers of one length, as ids are": (
                varied and fills(evidence.SHAPED[Shape.LONG_NUMBER], limits.codes)
            ),
            "is a running number": fills(evidence.RUNNING, limits.running, limits.fewest_running),
            "repeats like a person's id": fills(evidence.REPEATING, 0, repeats),
            "looks like an id with many values": numbered and has_values(limits.id_values),
            "has a different text in most rows": self.is_text and has_values(limits.near_unique),
        }
        reasons = personal if self.is_code or self.header is Header.AREA else personal | numbering
        return next((reason for reason, holds in reasons.items() if holds), None)

    def _telling(self) -> list[Shape]:
        explained = {
            Header.AREA: (Shape.NAME, Shape.PERSONAL_CODE, Shape.LONG_NUMBER, Shape.SERIAL),
            Header.THING: (Shape.NAME, Shape.PERSONAL_CODE, Shape.LONG_NUMBER, Shape.SERIAL),
            Header.QUANTITY: (Shape.LONG_NUMBER,),
        }.get(self.header, ())
        return [shape for shape in evidence.SHAPED if shape in self.shapes and shape not in explained]

    def _may_number_rows(self) -> bool:
        explained = self.is_code or self.header in (Header.AREA, Header.QUANTITY)
        return not (explained or self.is_text) and self.distinct.least >= THRESHOLDS.many_values


def may_have_many_values(column: Column) -> bool:
    """Tell, from what is public, whether a column's number of values could make it an identifier."""
    header = read_header(column.name)
    if column.kind not in ("category", "number", "integer") or header in (Header.IDENTIFIER, Header.AREA):
        return False
    if column.is_category:
        return column.categories is None or len(column.categories) >= THRESHOLDS.all_different
    low, high = column.bounds or (-math.inf, math.inf)
    return header is not Header.QUANTITY and high - low >= THRESHOLDS.many_values


def judge(suspects: Sequence[Suspect], measure: Measure, *, has_person: bool) -> list[Finding]:
    """Ask all the questions about some columns at once, and return those that look like identifiers."""
    questions = [(suspect.name, statistic) for suspect in suspects for statistic in suspect.questions()]
    counts: dict[str, dict[Statistic, Count]] = defaultdict(lambda: defaultdict(Count))
    for (name, statistic), count in zip(questions, measure(questions) if questions else (), strict=True):
        counts[name][statistic] = count
    return [
        Finding(suspect.name, reason, ("drop", "keep") if has_person else ("person", "drop", "keep"))
        for suspect in suspects
        if (reason := suspect.reason(counts[suspect.name]))
    ]
