"""Telling which rows are one person's, however their id is written."""

from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from veilfit.tables.cells import mask
from veilfit.tables.spelling import fold
from veilfit.tables.types.conversion import Spellings

_SCIENTIFIC = r"^\d(\.\d{1,30})?e[+-]?\d\d?$"
_KEPT_MARK = "ǀ"
"""Stands for punctuation that matters. Unicode counts it as a letter, so it survives the later rewrites."""
_REWRITES = (
    (
        r"^['\"=#+]+|['\"]+$|\pM|\p{Cf}",
        "",
    ),  # A spreadsheet's marks for text, accents and invisible characters.
    (r"^(\d{1,3}),(\d{3})$", r"\1\2"),
    (r"^(-?[\d ,]+)\.0*$|^(-?[\d .]+),0{1,2}$", r"\1\2"),
    (r"\s", ""),
    # -7 is not 7, and household 1, member 12 is not 11, member 2. Any other punctuation only groups digits.
    (r"^-(\d+)$", _KEPT_MARK + r"\1"),
    (r"^(\d{1,4})[^\pL\pN]+(\d{1,2})$", rf"\1{_KEPT_MARK}\2"),
    (r"[^\pL\pN]", ""),
    (r"(^|\D)0+(\d)", r"\1\2"),
)
"""In order. Each turns more spellings into one."""


def person_ids(values: Any, missing: tuple[str, ...] = ()) -> pa.Array:
    """Spell each cell's id in one way, from that cell alone. A cell with no id gives null.

    Someone who counts as two people would spend the whole epsilon twice, so doubtful spellings are merged.

    >>> person_ids(pa.array(["7", "7.0", "007", "9 000-015", "9.000015E+06", "P-007", "p7", "1-12", ""])).to_pylist()
    ['7', '7', '7', '9000015', '9000015', 'p7', 'p7', '1ǀ12', None]
    """
    spellings = Spellings.of(values)
    text = spellings.text
    if (odd := ~mask(pc.match_substring_regex(text, r"^[1-9]\d*$"))).any():
        text = pc.replace_with_mask(text, odd, _respelled(text.filter(odd)))
    absent = spellings.missing(missing, category=False) | mask(pc.equal(text, ""))
    return pc.if_else(absent, None, text).take(spellings.of_row)


def _respelled(text: pa.Array) -> pa.Array:
    if pc.all(pc.string_is_ascii(text)).as_py():
        # Exactly what `fold` does, or one id with an accent would change how the others are read.
        text = pc.ascii_trim(pc.replace_substring_regex(pc.ascii_lower(text), r"[\t-\r\x1c- ]+", " "), " ")
    else:
        text = pc.utf8_normalize(pa.array(map(fold, text.to_pylist()), pa.string()), "NFD")
    if (scientific := mask(pc.match_substring_regex(text, _SCIENTIFIC))).any():
        written_out = [f"{Decimal(cell):f}" for cell in text.filter(scientific).to_pylist()]
        text = pc.replace_with_mask(text, scientific, pa.array(written_out, pa.string()))
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text
