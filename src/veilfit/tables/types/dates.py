"""Dates as people write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit.tables.cells import mask

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    **{name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)},
    **{format(number, width): number for number in range(1, 13) for width in ("d", "02d")},
}

_YEAR, _DAY, _MONTH, _NAME = r"(?P<y>\d{4})", r"(?P<d>\d\d?)", r"(?P<m>\d\d?)", r"(?P<m>[a-z]{3,9})\.?"
_ORDINAL = r"(?:st|nd|rd|th|\.)?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_UNAMBIGUOUS = (
    rf"{_YEAR}[-/.年] ?{_MONTH}[-/.月] ?{_DAY}日?",
    rf"{_DAY}{_ORDINAL}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
    rf"{_NAME}[-/ ]{_DAY}{_ORDINAL},?[-/ ]{_YEAR}",
    rf"{_DAY}\. ?{_MONTH}\. ?{_YEAR}",  # No country puts the month first with dots.
)
_BY_ORDER = {True: rf"{_DAY}[-/]{_MONTH}[-/]{_YEAR}", False: rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}"}

IN_EITHER_ORDER = r"^\d\d?[-/]\d\d?[-/]\d{4}"
"""The dates whose reading depends on the order of day and month."""
SHORT_YEAR = rf"(?i)^(\d\d?/\d\d?/|\d\d\.\d\d\.|\d\d?[- ][a-z]{{3}}[- ])\d\d{_TIME}$"
"""A date whose century cannot be told."""
ZONE = r"(?i):\d\d(\.\d+)? ?([ap]m)? ?(z|utc|gmt|(utc|gmt)?[+-][\d:]+)$"
"""A time that gives its zone."""
_COMPACT = r"^(\d{4})(\d\d)(\d\d)"


def parse_dates(text: pa.Array, day_first: bool, *, compact: bool = False) -> NDArray[np.float64]:
    """Read trimmed text as days since 1970 in UTC, giving NaN for what is not a date.

    With `compact`, 20240131 and 20240131T0930 are dates too.

    >>> parse_dates(pa.array(["1970-01-02", "3 Jan 1970 12:00", "02/01/1970", "soon"]), True).tolist()
    [1.0, 2.5, 1.0, nan]
    """
    days = np.full(len(text), np.nan)
    left = np.flatnonzero(mask(pc.match_substring_regex(text, r"\d{4}")))
    text = pc.utf8_lower(text.take(left))
    if compact and pc.any(pc.match_substring_regex(text, _COMPACT)).as_py():
        text = pc.replace_substring_regex(text, _COMPACT + r"t(\d\d)(\d\d)(\d\d)", r"\1\2\3t\4:\5:\6")
        text = pc.replace_substring_regex(text, _COMPACT + r"t(\d\d)(\d\d)", r"\1\2\3t\4:\5")
        text = pc.replace_substring_regex(text, _COMPACT + r"(?:\.0$|$|([t ]))", r"\1-\2-\3\4")
    # Matching is far cheaper than extracting, and no text matches two of the patterns.
    for pattern in (*_UNAMBIGUOUS, _BY_ORDER[day_first]) if len(left) else ():
        if (matched := mask(pc.match_substring_regex(text, f"^{pattern}"))).any():
            fields = pc.extract_regex(text.filter(matched), f"^{pattern}{_TIME}$")
            days[left[matched][mask(fields.is_valid())]] = _days(fields.drop_null())
    return days


def is_compact_date(text: pa.Array) -> NDArray[np.bool_]:
    """Tell the texts such as 20240131 that are more likely dates than numbers: valid days from 1900 to 2099."""
    found = mask(pc.match_substring_regex(text, r"(?i)^(19|20)\d{6}(\.0$|$|[t ]\d)")).copy()
    found[found] = ~np.isnan(parse_dates(text.filter(found), True, compact=True))
    return found


def parse_times(text: pa.Array) -> NDArray[np.float64]:
    """Read trimmed text as whole seconds since midnight, giving NaN for what is not a time of day.

    >>> parse_times(pa.array(["0:01", "23:59:59", "12:30 AM", "25:00"])).tolist()
    [60.0, 86399.0, 1800.0, nan]
    """
    clock = pc.match_substring_regex(text, r"(?i)^\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m)?$")
    if not pc.any(clock).as_py():
        return np.full(len(text), np.nan)
    moments = pc.if_else(clock, pc.binary_join_element_wise("1970-01-01", text, " "), "")
    return np.floor(np.round(parse_dates(moments, False) * 86_400, 6)).clip(max=86_399)


def _days(fields: pa.StructArray) -> NDArray[np.float64]:
    def number(name: str) -> NDArray[np.float64]:
        cells = fields.field(name)
        return pc.cast(pc.if_else(pc.equal(cells, ""), "0", cells), pa.float64()).to_numpy()

    def equals(name: str, value: str) -> NDArray[np.bool_]:
        return pc.equal(fields.field(name), value).to_numpy(zero_copy_only=False)

    places = pc.index_in(fields.field("m"), pa.array(list(_MONTH_NUMBERS)))
    month = pa.array(list(_MONTH_NUMBERS.values()), pa.float64()).take(places).to_numpy(zero_copy_only=False)
    months = ((number("y") - 1970) * 12 + np.nan_to_num(month) - 1).astype(np.int64).astype("datetime64[M]")
    starts = (months, months + np.timedelta64(1, "M"))
    first, following = (start.astype("datetime64[D]").astype(np.int64) for start in starts)
    day, hour, minute, second = first + number("d") - 1, number("hour"), number("minute"), number("second")
    valid = (
        ~np.isnan(month) & (first <= day) & (day < following) & (hour < 24) & (minute < 60) & (second < 61)
    )
    hour = np.where(equals("half", ""), hour, hour % 12 + 12 * equals("half", "pm"))
    zone = np.where(equals("sign", "-"), -1, 1) * (number("zone_hour") * 60 + number("zone_minute"))
    return np.where(valid, (day * 86_400 + (hour * 60 + minute - zone) * 60 + second) / 86_400, np.nan)
