"""Hierarchies that need no file: a code's prefixes, bands of a fixed width, and the calendar."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from veilfit.errors import InputError
from veilfit.releases.methods.anonymize.tree import MOST_LEVELS, ROOT, Node
from veilfit.tables.schema import Column, Kind

_RULE = re.compile(r"(prefix|band|date)(?:e?s)?(?::(.*))?", re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,15}(\.\d{1,9})?", re.ASCII)
_PUNCTUATION = re.compile(r"[\W_]+$")
_LONGEST_PREFIX = 12
_DOUBLINGS = 6
_PERIODS = ("year", "quarter", "month", "day")


@dataclass(frozen=True)
class Prefixes:
    """
    >>> [node.name for node in Prefixes((1, 3), whole=False).path("E11.9", Column("icd", "category"))]
    ['E*', 'E11*']
    """

    kinds: ClassVar[tuple[Kind, ...]] = ("category",)
    lengths: tuple[int, ...]
    whole: bool
    """Whether a cell may show the whole code."""

    def path(self, code: Any, column: Column) -> list[Node]:
        # "E11." says no more than "E11".
        prefixes = (_PUNCTUATION.sub("", prefix) for prefix in dict.fromkeys(code[:n] for n in self.lengths))
        names = [prefix + ROOT for prefix in prefixes] + [code] * self.whole
        return [Node(name) for name in dict.fromkeys(names) if name != ROOT]


@dataclass(frozen=True)
class Bands:
    """
    >>> [node.name for node in Bands((Decimal(10), Decimal(5))).path(27.0, Column("age", "integer"))]
    ['[20, 29]', '[25, 29]']
    """

    kinds: ClassVar[tuple[Kind, ...]] = ("integer", "number")
    widths: tuple[Decimal, ...]

    def path(self, value: Any, column: Column) -> list[Node]:
        closed = column.kind == "integer" and self.widths[-1] % 1 == 0
        # In decimal, 0.3 lies in the band that starts at 0.3. In binary, it falls just short of it.
        exact, nodes = Decimal(repr(value + 0.0)), []
        for width in self.widths:
            low = math.floor(exact / width) * width
            high = low + width - closed
            name = f"[{low.normalize():f}, {high.normalize():f}{']' if closed else ')'}"
            nodes.append(Node(name, float(low), float(high)))
        return list({node.name: node for node in nodes}.values())


@dataclass(frozen=True)
class Calendar:
    """
    >>> [node.name for node in Calendar(_PERIODS).path(100.5, Column("seen", "datetime"))]
    ['1970', '1970-Q2', '1970-04', '1970-04-11']
    """

    kinds: ClassVar[tuple[Kind, ...]] = ("date", "datetime")
    periods: tuple[str, ...]

    def path(self, days: Any, column: Column) -> list[Node]:
        day, nodes = np.datetime64(math.floor(days), "D"), []
        for period in self.periods:
            unit = {"year": "Y", "quarter": "3M", "month": "M", "day": "D"}[period]
            start = day.astype(f"datetime64[{unit}]")
            low, stop = (
                (start + np.arange(2).astype(f"timedelta64[{unit}]")).astype("datetime64[D]").astype(float)
            )
            name = f"{str(start)[:-3]}-Q{start.astype(int) % 4 + 1}" if period == "quarter" else str(start)
            nodes.append(Node(name, low, stop - (1 if column.kind == "date" else 1e-8)))
        return nodes


Rule = Prefixes | Bands | Calendar


def parse_rule(text: str) -> Rule | None:
    """Return the rule that a value of --hierarchy names, or None if it names none."""
    if not (match := _RULE.fullmatch(text.strip())):
        return None
    words = [] if match[2] is None else [word.strip().lower() for word in match[2].split(",")]
    if match[1].lower() == "date":
        if not set(words) <= set(_PERIODS):
            raise InputError(
                f"--hierarchy {text}: the periods are day, month, quarter and year, as in date:year."
            )
        if len(words) < 2:
            words = list(_PERIODS[: _PERIODS.index(words[0] if words else "month") + 1])
        return Calendar(tuple(period for period in _PERIODS if period in words))
    sizes = sorted({Decimal(word) if _NUMBER.fullmatch(word) else Decimal(0) for word in words})
    valid = 0 not in sizes and len(sizes) < MOST_LEVELS
    if match[1].lower() == "prefix":
        if not valid or any(size % 1 or size >= MOST_LEVELS for size in sizes):
            raise InputError(
                f"--hierarchy {text}: give lengths from 1 to {MOST_LEVELS - 1}, as in prefix:3,1."
            )
        longest = int(sizes[0]) if sizes else _LONGEST_PREFIX
        return Prefixes(tuple(map(int, sizes) if sizes[1:] else range(1, longest + 1)), whole=not sizes)
    if not (valid and sizes) or any(wide % narrow for narrow, wide in pairwise(sizes)):
        raise InputError(
            f"--hierarchy {text}: give a width (bands:5), or widths that each divide the next (bands:5,10,20)."
        )
    widths = sizes if sizes[1:] else [sizes[0] * 2**times for times in range(_DOUBLINGS)]
    return Bands(tuple(reversed(widths)))
