"""What a column's cells could be. Surveys of batches merge, so a type rests on the whole column."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veilfit.errors import InputError
from veilfit.tables import limits
from veilfit.tables.cells import Cells, is_text, mask
from veilfit.tables.schema import Declared
from veilfit.tables.spelling import fold
from veilfit.tables.types.conversion import Spellings, is_sparse, native_numbers, parse_booleans, stored_kind
from veilfit.tables.types.dates import (
    IN_EITHER_ORDER,
    SHORT_YEAR,
    ZONE,
    is_compact_date,
    parse_dates,
    parse_times,
)
from veilfit.tables.types.numbers import CODE, PADDED, UNIT, is_rounded, parse_numbers, parse_plain
from veilfit.tables.types.plain import PlainNumbers, plain_numbers

NUMBERS, DATES, BOOLEAN = (".", ","), ("day first", "month first"), "boolean"
"""The ways to read a cell: a number under either decimal mark, a date in either order, or a boolean."""
ANY_NUMBER, ANY_DATE, TIME = "number", "date", "time"
_WAYS = (*NUMBERS, ANY_NUMBER, *DATES, ANY_DATE, BOOLEAN, TIME)
_EARLY = 4_096
"""Most texts first occur within so many rows."""


@dataclass(frozen=True)
class Reading:
    """How a column's cells fare under one way of reading them."""

    fits: int = 0
    whole: bool = True
    low: float = np.inf
    high: float = -np.inf
    misfit: str | None = None
    """Where the first cell that does not fit stands."""

    def merge(self, other: "Reading") -> "Reading":
        return Reading(
            self.fits + other.fits,
            self.whole and other.whole,
            min(self.low, other.low),
            max(self.high, other.high),
            self.misfit or other.misfit,
        )


@dataclass(frozen=True)
class Survey:
    """The evidence about one column."""

    rows: int = 0
    present: int = 0
    """The cells that hold no spelling of a missing value."""
    readings: Mapping[str, Reading] = field(default_factory=dict)
    signs: Mapping[str, str] = field(default_factory=dict)
    """Telling features of the cells, such as "leading zero", each with where it was first seen."""
    spellings: Counter[str] | None = field(default_factory=Counter)
    """How often each text occurs, or None if they were not counted or are too many."""
    zone: str | None = None
    """The zone of the times: the one that the format stores, or UTC for text that gives its own offsets."""
    gaps: frozenset[str] = frozenset()
    """The texts that stand for a missing value, in lower case."""
    hasty: bool = False
    """Whether some cells were taken for `PlainNumbers`, so that their texts were not counted."""

    @property
    def needs_second_look(self) -> bool:
        """Whether other cells show that such a column is not one of plain numbers after all."""
        return self.hasty and (self.reading(".").misfit is not None or "code" in self.signs)

    def reading(self, way: str) -> Reading:
        return self.readings.get(way, Reading())

    def merge(self, other: "Survey") -> "Survey":
        spellings = None
        if self.spellings is not None and other.spellings is not None:
            spellings = self.spellings.copy()
            spellings.update(other.spellings)
        ways = self.readings.keys() | other.readings.keys()
        return Survey(
            self.rows + other.rows,
            self.present + other.present,
            {way: self.reading(way).merge(other.reading(way)) for way in ways},
            {**other.signs, **self.signs},
            spellings if spellings is None or len(spellings) <= limits.CATEGORIES else None,
            self.zone or other.zone,
            self.gaps | other.gaps,
            self.hasty or other.hasty,
        )


def survey(cells: Cells, declared: Mapping[str, Declared], counted: frozenset[str]) -> dict[str, Survey]:
    """Survey the declared columns of a batch. The values of those in `counted` are counted even if numbers."""
    surveys = {}
    for name, known in declared.items():
        values = cells.column(name)
        if name not in counted and may_be_plain(known):
            values = plain_numbers(values) or values
        if isinstance(values, PlainNumbers):
            surveys[name] = _of_plain(cells, values)
        elif (
            is_text(values)
            or known.missing
            or known.kind == "category"
            or name in counted
            or _may_be_code(values, known)
        ):
            surveys[name] = _of_text(cells, name, values, known)
        else:
            surveys[name] = _of_native(cells, values)
    return surveys


def may_be_plain(known: Declared) -> bool:
    """Whether what is declared of a column leaves its cells to be read as plain numbers."""
    is_numeric = (known.kind or known.implied) in (None, "number", "integer")
    return is_numeric and known.decimal != "," and not known.missing


def _of_plain(cells: Cells, plain: PlainNumbers) -> Survey:
    present = len(plain.numbers) - (int(np.isnan(plain.numbers).sum()) if plain.gaps else 0)
    point, failing = _reading(plain.numbers, present), Reading(misfit=cells.place)
    comma = (
        Reading(present - plain.n_points + len(plain.either), misfit=cells.place) if plain.n_points else point
    )
    readings = dict.fromkeys(_WAYS, failing) | {".": point, ANY_NUMBER: point, ",": comma}
    signs = {"no percent sign": cells.place} | ({"point": cells.place} if plain.n_points else {})
    if len(plain.either):
        signs |= dict.fromkeys(("either mark", "either ."), cells.where(plain.either[0]))
    return Survey(len(plain.numbers), present, readings, signs, None, gaps=plain.gaps, hasty=True)


def _may_be_code(values: Any, known: Declared) -> bool:
    """Tell stored numbers that are better known by their text: dates such as 20240131, and very long integers."""
    if is_sparse(values) or stored_kind(values) != "number":
        return False
    low, high = (end.as_py() or 0 for end in pc.min_max(values).values())
    is_long = pa.types.is_integer(values.type) and max(-low, high) >= 10**15
    return is_long or _is_dated(known) or 19_000_101 <= low <= high <= 20_991_231


def _is_dated(known: Declared) -> bool:
    return (known.kind or known.implied) in ("date", "datetime")


def _reading(numbers: NDArray[np.float64], fits: int, misfit: str | None = None) -> Reading:
    # The first few cells nearly always settle it.
    whole = not any((np.floor(some) < some).any() for some in (numbers[:64], numbers))
    low, high = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)
    return Reading(fits, whole, float(low), float(high), misfit)


def _of_native(cells: Cells, values: Any) -> Survey:
    numbers = values.sp_values if is_sparse(values) else native_numbers(values)
    rows = len(cells.lines)
    present = rows - int(np.isnan(numbers).sum())
    signs = {"sparse": cells.place} if is_sparse(values) else {}
    if np.isinf(numbers).any():
        signs["infinity"] = cells.where(int(np.isinf(native_numbers(values)).argmax()))
    stored = stored_kind(values)
    ways = (
        (*DATES, ANY_DATE)
        if stored == "datetime"
        else (BOOLEAN,)
        if stored == "boolean"
        else (*NUMBERS, ANY_NUMBER)
    )
    fitting, failing = _reading(numbers, present), Reading(misfit=cells.where(0) if present else None)
    readings = {way: fitting if way in ways else failing for way in _WAYS}
    return Survey(
        rows, present, readings, signs, None if present else Counter({"": rows}), _stored_zone(values)
    )


def _stored_zone(values: Any) -> str | None:
    return values.type.tz if stored_kind(values) == "datetime" else None


def _of_text(cells: Cells, name: str, values: Any, known: Declared) -> Survey:
    spellings = Spellings.of(values)
    counts = np.bincount(spellings.of_row, minlength=len(spellings.text))
    absent = spellings.missing(known.missing, category=False)
    kept = np.flatnonzero(~absent)
    text, weights = spellings.normal().take(kept), counts[kept]

    @cache
    def first_place(spelling: int) -> str:
        early = spellings.of_row[:_EARLY] == spelling
        return cells.where(int((early if early.any() else spellings.of_row == spelling).argmax()))

    def where(flags: NDArray[np.bool_]) -> str | None:
        # Arrow numbers the distinct texts in order of first appearance.
        return first_place(kept[flags.argmax()]) if flags.any() else None

    def matching(pattern: str) -> NDArray[np.bool_]:
        return mask(pc.match_substring_regex(text, pattern))

    if (too_long := spellings.too_long()).any():
        cell = first_place(too_long.argmax())
        raise InputError(
            f'{cell}: a cell in column "{name}" is longer than {limits.CELL_LENGTH:,} characters.'
        )
    plain = parse_plain(text)
    nothing = np.full(len(text), np.nan)
    parsed = dict.fromkeys(_WAYS, nothing)
    flags = {"code": matching(CODE), "padded": matching(PADDED), "rounded": is_rounded(text)}
    compact = np.full(len(text), True) if _is_dated(known) else is_compact_date(text)
    if plain is None or compact.any():
        dates = pc.if_else(compact | ~matching(r"^\d{8}"), text, "")
        parsed[DATES[0]] = parsed[DATES[1]] = parse_dates(dates, True, compact=True)
        if matching(IN_EITHER_ORDER).any():
            parsed[DATES[1]] = parse_dates(dates, False, compact=True)
    if plain is None:
        parsed.update({mark: parse_numbers(text, mark) for mark in NUMBERS})
        parsed[BOOLEAN], parsed[TIME] = parse_booleans(text), parse_times(text)
        flags.update({"short year": matching(SHORT_YEAR), "comma": matching(","), "zone": matching(ZONE)})
        signs_used = pc.extract_regex(text, f"(?P<sign>{UNIT})").drop_null().field("sign").unique()
        flags.update(
            {f"unit {sign}": mask(pc.match_substring(text, sign)) for sign in signs_used.to_pylist()}
        )
    else:
        # Of plain numbers, only those with a point can read otherwise under a decimal comma.
        parsed["."], parsed[","] = plain, np.where(mask(pc.match_substring(text, ".")), np.nan, plain)
        if (either := matching(r"^[+-]?[1-9]\d{0,2}\.\d{3}$")).any():
            parsed[","][either] = np.rint(plain[either] * 1000) if is_text(values) else np.nan
    point, comma = parsed["."], parsed[","]
    parsed[ANY_NUMBER], parsed[ANY_DATE] = np.fmax(point, comma), np.fmax(*(parsed[order] for order in DATES))
    flags["either mark"] = (point < comma) | (point > comma)
    flags["point"] = mask(pc.match_substring(text, "."))
    flags["either ."], flags["either ,"] = (
        flags["either mark"] & flags["point"],
        flags["either mark"] & ~flags["point"],
    )
    flags["either order"] = np.abs(parsed[DATES[0]] - parsed[DATES[1]]) > 0
    flags["infinity"] = np.isinf(point) | np.isinf(comma)
    flags["no percent sign"] = ~flags.get("unit %", np.zeros(len(text), bool)) & (parsed[ANY_NUMBER] != 0)
    signs = {sign: place for sign, found in flags.items() if (place := where(found))}
    if stored_kind(values) == "category":
        signs["typed as category"] = cells.place
    if spellings.from_floats:
        signs["from floats"] = cells.place
    readings = {
        way: _reading(numbers, int(weights[~np.isnan(numbers)].sum()), where(np.isnan(numbers)))
        for way, numbers in parsed.items()
    }
    seen: Counter[str] | None = None
    if len(counts) <= limits.CATEGORIES:
        seen = Counter()
        for spelling, count in zip(spellings.text.to_pylist(), counts.tolist(), strict=True):
            seen[spelling] += count
    return Survey(
        len(cells.lines),
        int(weights.sum()),
        readings,
        signs,
        seen,
        "UTC" if "zone" in signs else _stored_zone(values),
        frozenset(map(fold, spellings.text.filter(absent).to_pylist())),
    )
