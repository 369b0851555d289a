"""Bands of a number as published tables write them: "20-29", "65+", "under 18", "(0, 5]"."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import pyarrow as pa

from veilfit.tables.spelling import fold
from veilfit.tables.types.numbers import parse_numbers

_NUMBER = r"([-+]?[$€£¥]? ?(?:inf|[.,]?\d(?:[\d.,'’ ]*\d)?(?:e[-+]?\d+)?) ?[%€]?)"
_UNITS = re.compile(r"(?<![a-z])(years?|yrs?|old|aged?|of|days?|hours?|from)(?![a-z])|岁|^y(_|(?=\d))")
"""Words to pass over, and the Y with which Eurostat's and the OECD's codes of ages start: Y_LT30, Y30-49, Y30T49."""
_FORMS = [
    (re.compile(pattern.replace("N", _NUMBER).replace("_", " ?")), ends)
    for pattern, ends in (
        ("N", "="),
        ("N_(?:-|to?|\\.\\.|~)_N", "[~"),
        ("N_(?:-|to)_(?:<|under|less than)_N", "[)"),
        ("(?:<|lt|under|below|less than|fewer than)_N", " )"),
        ("(?:<=|≤|le|up to|at most)_N", " ]"),
        ("N_(?:and|or|&) (?:under|below|less|fewer|younger)", " ]"),
        ("(?:>|gt|over|above|more than)_N", "( "),
        ("(?:>=|≥|ge|at least)_N", "[ "),
        ("N_(?:\\+|plus|(?:and|or|&) (?:over|above|more|older|up)|及?以上)", "[ "),
        ("\\[_N_[,;]_N_\\]", "[]"),
        ("\\[_N_[,;]_N_[)[]", "[)"),
        ("[(\\]]_N_[,;]_N_\\]", "(]"),
        ("[(\\]]_N_[,;]_N_[)[]", "()"),
    )
]


@dataclass(frozen=True)
class Band:
    """A closed interval. An end that is left out lies one float inside the number that was written."""

    low: float
    high: float
    is_loose: bool = False
    """Whether it was written "a-b", which leaves the fate of b, and of the values just above it, open."""


def parse_bands(texts: Sequence[str], decimal: str = ".") -> list[Band | None]:
    """Read each text as a band or a single number, or give None.

    >>> [(band.low, band.high) for band in parse_bands(["20–29 years", "65+", "$1,000 to $1,999", "7"])]
    [(20.0, 29.0), (65.0, inf), (1000.0, 1999.0), (7.0, 7.0)]
    """
    forms = [_form(text) for text in texts]
    written = pa.array([number.strip() for _, numbers in forms for number in numbers], pa.string())
    values = iter(parse_numbers(written, decimal).tolist())
    return [_band(ends, [next(values) for _ in numbers]) for ends, numbers in forms]


def _form(text: str) -> tuple[str, tuple[str, ...]]:
    plain = " ".join(_UNITS.sub(" ", re.sub("[‐‑‒–—−]", "-", fold(text))).split())
    for pattern, ends in _FORMS:
        if match := pattern.fullmatch(plain):
            return ends, match.groups()
    return "", ()


def _band(ends: str, numbers: list[float]) -> Band | None:
    if not numbers or any(map(math.isnan, numbers)):
        return None
    low = -math.inf if ends[0] == " " else numbers[0]
    high = math.inf if ends[-1] == " " else numbers[-1]
    low = math.nextafter(low, math.inf) if ends[0] == "(" else low
    high = math.nextafter(high, -math.inf) if ends[-1] == ")" else high
    return Band(low, high, ends[-1] == "~" and low < high) if low <= high else None


def without_subtotals(bands: Sequence[Band]) -> list[Band]:
    """Sort bands, and leave out each that starts where a narrower one starts and ends where another ends."""
    narrowest_from = {band.low: band.high for band in sorted(bands, key=lambda band: -band.high)}
    narrowest_to = {band.high: band.low for band in sorted(bands, key=lambda band: band.low)}
    kept = (
        band for band in bands if narrowest_from[band.low] == band.high or narrowest_to[band.high] == band.low
    )
    return sorted(kept, key=lambda band: (band.low, band.high))


def fit_together(bands: Sequence[Band]) -> tuple[list[Band], list[float]]:
    """Make sorted, loosely written bands meet, and return the edges that two of them both claimed.

    "20-29" before "30-39" takes 29.5, as ages do. "20-30" before "30-40" gives up 30.
    """
    fitted, contested = list(bands), []
    for index, after in enumerate(bands[1:]):
        band = fitted[index]
        if band.is_loose and band.high == after.low:
            contested.append(band.high)
        if band.is_loose and 0 <= after.low - band.high <= 1.000001 * _last_place(band.high):
            fitted[index] = replace(band, high=math.nextafter(after.low, -math.inf))
        elif after.is_loose and band.high == after.low:
            fitted[index + 1] = replace(after, low=math.nextafter(after.low, math.inf))
    return fitted, contested


def _last_place(number: float) -> float:
    if not math.isfinite(number) or number.is_integer():
        return 1.0
    return 10.0 ** int(Decimal(repr(number)).as_tuple().exponent)
