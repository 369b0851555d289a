"""Writing numbers of at most nine decimals as text, several times faster than a search for the shortest digits.

A number takes four words of four bytes, each looked up in a table: its sign and whole part, the point and three
decimals, four more, and the last two with the separator. Unused bytes hold `PAD`, and are deleted at the end.
"""

from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

DECIMALS = 9
PAD = b"\xff"
"""No UTF-8 text holds this byte."""
_WHOLE = 1000
"""The whole part stays below this."""


def rounded(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round in place to `DECIMALS` places.

    >>> rounded(np.array([1 / 3, -1e-12, 1e300])).tolist()
    [0.333333333, 0.0, 1e+300]
    """
    # A float past 1e7 has no ninth decimal, and one near the largest would overflow.
    if numbers.min(initial=0) > -1e7 and numbers.max(initial=0) < 1e7:
        numbers.round(DECIMALS, out=numbers)
    else:
        small = np.abs(numbers) < 1e7
        numbers[small] = numbers[small].round(DECIMALS)
    numbers += 0.0
    return numbers


@cache
def _tables(separator: str) -> list[NDArray[np.uint32]]:
    """Return each word's table. For decimals, its second half is for a number that ends with them."""

    def decimals(width: int, before: str = "") -> list[str]:
        full = [f"{before}{number:0{width}}" for number in range(10**width)]
        return full + [text.rstrip("0").rstrip(".") for text in full]

    whole = [f"{sign}{number}" for sign in ("", "-") for number in range(_WHOLE)]
    last = [text + separator for text in decimals(2)[100:]]
    # The whole part is padded in front, so that a number's text is one run of bytes.
    words = [[text.encode().rjust(4, PAD) for text in whole]]
    words += [
        [text.encode().ljust(4, PAD) for text in texts] for texts in (decimals(3, "."), decimals(4), last)
    ]
    return [np.frombuffer(b"".join(table), np.uint32) for table in words]


def decimal_words(numbers: NDArray[np.float64], separator: str, out: NDArray[np.uint32]) -> bool:
    """Fill `out`, which has one more axis, of length 4. Return False if some number would not be exact."""
    size = np.abs(numbers)
    if not size.max() < _WHOLE:
        return False
    scaled = np.rint(size * 10.0**DECIMALS)
    if not np.array_equal(scaled / 10.0**DECIMALS, size):
        return False
    whole = size.astype(np.int32)
    fraction = (scaled - whole * 10.0**DECIMALS).astype(np.int32)
    first = fraction // 1_000_000
    fraction -= first * 1_000_000
    second = fraction // 100
    third = fraction - second * 100
    whole += np.signbit(numbers) * np.int32(_WHOLE)
    first += (fraction == 0) * np.int32(1000)
    second += (third == 0) * np.int32(10_000)
    for place, (table, index) in enumerate(
        zip(_tables(separator), (whole, first, second, third), strict=True)
    ):
        out[..., place] = table.take(index, mode="clip")
    return True


def without_padding(words: NDArray[np.uint32]) -> pa.Buffer:
    """Return the text that some words spell."""
    text = words.view(np.uint8).ravel()
    kept = pa.py_buffer(np.packbits(text != PAD[0], bitorder="little"))
    found = pa.array(text).filter(pa.Array.from_buffers(pa.bool_(), len(text), [None, kept]))
    return found.buffers()[1][: len(found)]
