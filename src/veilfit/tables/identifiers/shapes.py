"""What one cell looks like as an identifier, judged from that cell alone."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit.tables.cells import mask
from veilfit.tables.identifiers.given_names import GIVEN_NAMES
from veilfit.tables.types.conversion import Spellings, native_numbers, stored_kind
from veilfit.tables.types.looks import Look, looks_of
from veilfit.tables.types.numbers import parse_plain

Shapes = NDArray[np.uint8]
Keys = NDArray[np.float64]
"""A number's own value, or a hash of a text. Cells with equal values have equal keys."""


class Shape(IntEnum):
    MISSING = 0
    MEASUREMENT = 1
    """A fraction, a negative number, a date, a time or a boolean."""
    INTEGER = 2
    PADDED = 3
    """An integer with a leading zero."""
    LONG_NUMBER = 4
    """An integer with as many digits as an official number has."""
    TEXT = 5
    PROSE = 6
    SERIAL = 7
    """Letters and then digits, which could number anything."""
    PERSONAL_CODE = 8
    NAME = 9
    CONTACT = 10


_SMALLEST_LONG_NUMBER = 10**7
_TIMES_AS_NUMBERS = ((19e6, 21e6), (19e10, 21e10), (19e12, 21e12), (1.2e9, 2e9), (1.2e12, 2e12))
"""20240131, with or without a time of day; and recent seconds or milliseconds since 1970."""
_NO_KEY = -1e300
_TELEPHONE = (
    r"\+\d{1,3}[ .-]?\(?\d{1,4}\)?([ .-]?\d){6,9}|\(\d{2,5}\) ?\d{3,4}[ -]?\d{3,4}|\b\d{3}[ .-]\d{3}[ .-]\d{4}"
    r"|^0\d{2,4}[ /]\d{3,4} ?\d{3,4}|^0\d{1,2}[ -]\d{4}[ -]\d{4}|\b0\d([ .]\d\d){4}|\b1\d\d[ -]\d{4}[ -]\d{4}"
)
_CAPITALISED = r"\p{Lu}[\p{L}'’.-]*"
_PATTERNS = {
    Shape.CONTACT: rf"[\w.+-]@[\w-]+(\.[\w-]+)*\.\pL{{2,}}|({_TELEPHONE}|\b\d{{3}}-\d\d-\d{{4}})\b",
    Shape.NAME: rf"^(Mrs?|Ms|Miss|Dr|Herr|Frau|Mme)\.? {_CAPITALISED}( {_CAPITALISED}){{0,3}}$",
    Shape.PERSONAL_CODE: (
        r"(?i)^((p|pt|pat|patient|subj|subject|person|id|mrn|cust|emp|user)[-_ #]?\d{3,}"
        r"|(patient|subject|person|participant|user)[-_ #]?\d+|\{?[0-9a-f-]{32,128}\}?|\d{8,17}[a-z])$"
    ),
    Shape.SERIAL: r"^[A-Za-z]{1,5}[-_/]?\d{4,}[A-Za-z]?$",
    Shape.MEASUREMENT: r"^([<>≤≥~]=? ?)?[+-]?\d[\d.,]* ?[\pL°%]{0,8}(/\w{1,3})?$|^\d\d?[-/.]\w{1,3}[-/.]\d\d$",
    Shape.PROSE: r"(?s).{40}|\S+\s+\S+\s+\S+\s+\S",
}
"""For text that is no number, date or time. The first that matches decides."""
_FULL_NAME = r"^(?:[\pL'’ -]+, ?(?P<after>\pL+)(?: \pL+\.?)?|(?P<before>\pL+)(?:[ ._][\pL'’.-]+){0,2})$"


def read_shapes(columns: Sequence[tuple[Any, Sequence[str]]], n_rows: int) -> tuple[Shapes, Keys]:
    """Return each cell's shape and key. Each column comes with its declared words for a missing value."""
    shapes, keys = (np.empty((n_rows, len(columns)), kind, order="F") for kind in (np.uint8, np.float64))
    written = []
    for place, (values, missing) in enumerate(columns):
        if (stored := stored_kind(values)) in (None, "category") or missing:
            spellings = Spellings.of(values)
            text = pc.if_else(spellings.missing(missing, category=False), "", spellings.normal())
            written.append((place, text, spellings.of_row))
            continue
        numbers = native_numbers(values)
        shapes[:, place] = _of_numbers(numbers).clip(
            max=Shape.LONG_NUMBER if stored == "number" else Shape.MEASUREMENT
        )
        keys[:, place] = np.nan_to_num(numbers, nan=_NO_KEY)
    if written:
        # Compiling the patterns takes longer than matching them, so all the columns go at once.
        of_text, start = _of_texts(pa.concat_arrays([text for _, text, _ in written])), 0
        for place, text, of_row in written:
            shapes[:, place], keys[:, place] = (own[start + of_row] for own in of_text)
            start += len(text)
    return shapes, keys


def hashes(text: pa.Array) -> Keys:
    """Return keys for texts, ignoring letter case. They lie below every integer that a cell may hold."""
    hashed = pd.util.hash_array(pc.utf8_lower(text).to_numpy(zero_copy_only=False), categorize=False)
    return -1 - (hashed >> np.uint64(12)).astype(np.float64)


def _of_numbers(numbers: NDArray[np.float64]) -> Shapes:
    shapes = np.where(np.isfinite(numbers), Shape.MEASUREMENT, Shape.MISSING).astype(np.uint8)
    shapes[(shapes > 0) & (numbers >= 0) & (numbers == np.floor(numbers))] = Shape.INTEGER
    long = np.flatnonzero((shapes == Shape.INTEGER) & (numbers >= _SMALLEST_LONG_NUMBER))
    is_time = np.logical_or.reduce(
        [(low <= numbers[long]) & (numbers[long] < high) for low, high in _TIMES_AS_NUMBERS]
    )
    shapes[long[~is_time]] = Shape.LONG_NUMBER
    return shapes


def _of_texts(text: pa.Array) -> tuple[Shapes, Keys]:
    plain = mask(pc.match_substring_regex(text, r"^-?\d{1,30}(\.\d*)?$"))
    shapes, keys = np.empty(len(text), np.uint8), np.empty(len(text))
    numbers, words = text.filter(plain), text.filter(~plain)
    keys[plain], keys[~plain] = parse_plain(numbers), hashes(words)
    shapes[plain], shapes[~plain] = _of_numbers(keys[plain]), _of_words(words)
    padded = (shapes == Shape.INTEGER) & (keys > 0) & mask(pc.starts_with(text, "0"))
    shapes[padded], shapes[mask(pc.equal(text, ""))] = Shape.PADDED, Shape.MISSING
    return shapes, keys


def _of_words(text: pa.Array) -> Shapes:
    if not pc.any(pc.not_equal(text, "")).as_py():
        return np.zeros(len(text), np.uint8)
    found = {shape: mask(pc.match_substring_regex(text, pattern)) for shape, pattern in _PATTERNS.items()}
    parts = pc.extract_regex(pc.utf8_lower(text), _FULL_NAME)
    for given in parts.flatten():
        found[Shape.NAME] = found[Shape.NAME] | mask(pc.is_in(given, pa.array(GIVEN_NAMES)))
    # "+4915112345678" would pass for a number.
    is_value = (looks_of(text) != Look.TEXT) & ~found[Shape.CONTACT]
    return np.select([is_value, *found.values()], [Shape.MEASUREMENT, *found], Shape.TEXT).astype(np.uint8)
