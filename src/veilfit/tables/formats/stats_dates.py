"""The numbers that Stata, SPSS and SAS show as dates and times. A column's display format tells which they are."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit.tables.schema import SECONDS_A_DAY, Kind

_FIRST, _END = np.datetime64("0001-01-01", "us"), np.datetime64("10000-01-01", "us")
_MICROSECONDS = {"millisecond": 1e3, "second": 1e6, "day": 1e6 * SECONDS_A_DAY}
_PERIODS_A_YEAR = {"week": 52, "month": 12, "quarter": 4, "half": 2, "year": 1}


@dataclass(frozen=True)
class Clock:
    """What a column's numbers count, and from when."""

    unit: Literal["millisecond", "second", "day", "week", "month", "quarter", "half", "year"]
    epoch: str | None
    """None for a time of day."""
    whole_days: bool = False

    @property
    def kind(self) -> Kind:
        if self.epoch is None:
            return "time"
        return "datetime" if self.unit.endswith("second") and not self.whole_days else "date"

    def read(self, numbers: NDArray[np.float64]) -> pa.Array:
        """Return the moment at which each period starts, with null for one outside the years 1 to 9999.

        >>> Clock("quarter", "1960-01-01").read(np.array([241.0, 1e9])).to_pylist()
        [datetime.datetime(2020, 4, 1, 0, 0), None]
        """
        start = np.datetime64(self.epoch or "1970-01-01", "us")
        if self.unit in _MICROSECONDS:
            # Past 2^53 microseconds a product in floats would lose a fraction of a second.
            whole, fraction = np.divmod(_within(numbers, 1e18 / _MICROSECONDS[self.unit]), 1)
            unit = int(_MICROSECONDS[self.unit])
            elapsed = whole.astype(np.int64) * unit + np.rint(fraction * unit / 1000).astype(np.int64) * 1000
            moments = start + elapsed.astype("timedelta64[us]")
        else:
            periods = _PERIODS_A_YEAR[self.unit]
            years, period = np.divmod(np.floor(_within(numbers, 20_000 * periods)).astype(np.int64), periods)
            first = start.astype("datetime64[Y]") + years.astype("timedelta64[Y]")
            into = (7 * period).astype("m8[D]") if periods == 52 else (12 // periods * period).astype("m8[M]")
            moments = (first + into).astype("datetime64[us]")
        low, end = (_FIRST, _END) if self.epoch else (start, start + np.timedelta64(1, "D"))
        found = pa.array(moments, mask=np.isnan(numbers) | (moments < low) | (moments >= end))
        if self.epoch:
            return found
        return pc.replace_substring_regex(found.cast(pa.time64("us")).cast(pa.string()), r"\.0+$", "")


def _within(numbers: NDArray[np.float64], most: float) -> NDArray[np.float64]:
    return np.nan_to_num(numbers).clip(-most, most)


_1960, _GREGORIAN = "1960-01-01", "1582-10-14"
_SEPARATED = "[BCDNPS]?"
_FORMATS = {
    "Stata": {
        r"%-?t[cC](?i:[hms:._+ap])*(?i:hh)(?i:[hms:._+ap])*": Clock("millisecond", None),
        r"%-?t[cC].*": Clock("millisecond", _1960),
        r"%-?t?d.*": Clock("day", _1960),
        r"%-?tw.*": Clock("week", _1960),
        r"%-?tm.*": Clock("month", _1960),
        r"%-?tq.*": Clock("quarter", _1960),
        r"%-?th.*": Clock("half", _1960),
        r"%-?ty.*": Clock("year", "0000-01-01"),
    },
    "SPSS": {
        r"([AEJS]?DATE|QYR|MOYR|WKYR)[\d.]*": Clock("second", _GREGORIAN, whole_days=True),
        r"(DATETIME|YMDHMS)[\d.]*": Clock("second", _GREGORIAN),
        r"D?TIME[\d.]*": Clock("second", None),
    },
    "SAS": {
        r"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM\w*|EURDFDT"
        r"|(B|E|IS)8601(D[NTXZ]|LX))[\d.]*": Clock("second", _1960),
        r"(TIME|TIMEAMPM|TOD|HHMM|NLTIME|NLTIMAP|(B|E|IS)8601(T[MXZ]|LZ))[\d.]*": Clock("second", None),
        rf"(DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEKDAT[EX]|WEEKDAY|WEEK[UVW]|WORDDAT[EX]"
        rf"|YEAR|YYMON|YYWEEK[UVW]|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?){_SEPARATED}|NLDATE\w*|MINGUO|NENGO"
        r"|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|(B|E|IS)8601DA)[\d.]*": Clock("day", _1960),
    },
}


def clock_of(program: str, display: str | None) -> Clock | None:
    """Return what a display format counts, or None for plain numbers.

    >>> clock_of("Stata", "%tm").unit, clock_of("SAS", "BEST12.")
    ('month', None)
    """
    text = (display or "") if program == "Stata" else (display or "").upper()
    return next((clock for pattern, clock in _FORMATS[program].items() if re.fullmatch(pattern, text)), None)
