"""Numbers as people write them: either decimal mark, thousands separators, signs and currencies."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit.tables.cells import mask

UNIT = r"[%\p{Sc}]"
"""A percent or currency sign. It is dropped, so "12%" is 12."""

PADDED = r"^0\d+([.,]\d+)?$"
CODE = PADDED + r"|^[+-]?\d{16,}$"
"""Digits that a number would not keep: a leading zero, or more than a float is sure to hold."""
EXACT = 2**53
"""Floats hold every integer below this."""

_BODIES = {
    ".": r"\d+\.?\d*|\.\d+|[1-9]\d{0,2}((,\d{3})+|(,\d\d)+,\d{3}|([ '’]\d{3})+)(\.\d*)?",
    ",": r"\d+,?\d*|,\d+|[1-9]\d{0,2}((\.\d{3})+|([ '’]\d{3})+)(,\d*)?",
}
_DECORATIONS = (
    ("[−–]", "[−–]", "-"),
    (r"[^ -~]|[%$]", rf"^([(+-]?) ?{UNIT} ?", r"\1"),
    (r"[^ -~]|[%$]", rf" ?{UNIT}([)-]?)$", r"\1"),
    (r"^\(", r"^\((.*)\)$", r"-\1"),
    ("-$", r"^([\d.,' ’]+)-$", r"-\1"),
)
"""Signs and units, each as a quick test for it, its pattern, and its plain form."""


def parse_plain(text: pa.Array) -> NDArray[np.float64] | None:
    """Read numbers as programs write them, or return None if any is written another way."""
    try:
        # A failing cast is slow to fail, so try a few cells first.
        pc.cast(text[:8], pa.float64())
        return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def is_rounded(text: pa.Array) -> NDArray[np.bool_]:
    """Tell the integers that a float does not hold.

    >>> is_rounded(pa.array(["9007199254740992", "-9,007,199,254,740,993", "1e30"])).tolist()
    [False, True, False]
    """
    long = pc.utf8_length(text).to_numpy() >= 16
    if not long.any():
        return long
    long &= mask(pc.match_substring_regex(text, r"^[+-]?(\d+|\d{1,3}([,. '’]\d{3}){2,})([.,]0{1,2})?$"))
    digits = pc.replace_substring_regex(text.filter(long), r"[.,]0{1,2}$|\D", "")
    rounded = np.zeros(len(text), dtype=bool)
    rounded[long] = [float(cell) != Decimal(cell) for cell in digits.to_pylist()]
    return rounded


def parse_numbers(text: pa.Array, decimal: str) -> NDArray[np.float64]:
    """Read trimmed text under one decimal mark, giving NaN for what is not a number.

    >>> parse_numbers(pa.array(["1.234,5 €", "(12)", "7%", "1.5"]), ",").tolist()
    [1234.5, -12.0, 7.0, nan]
    """
    if decimal == "." and (plain := parse_plain(text)) is not None:
        return plain
    if not pc.any(pc.match_substring_regex(text, r"(?i)\d|inf")).as_py():
        return np.full(len(text), np.nan)
    for needed, pattern, replacement in _DECORATIONS:
        if pc.any(pc.match_substring_regex(text, needed)).as_py():
            text = pc.replace_substring_regex(text, pattern, replacement)
    valid = pc.match_substring_regex(text, rf"(?i)^[+-]?(({_BODIES[decimal]})(e[+-]?\d+)?|inf|infinity)$")
    text = pc.replace_substring_regex(text, "[, '’]" if decimal == "." else "[. '’]", "")
    text = pc.if_else(valid, pc.replace_substring(text, decimal, "."), None)
    return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
