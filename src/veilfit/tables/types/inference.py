"""From a survey to a column's type, or to a message where the cells leave it open."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from veilfit.errors import InputError, counted, warn
from veilfit.tables.schema import WIDER, Column, Declared, Kind
from veilfit.tables.spelling import MISSING_UNLESS_CATEGORY, category_positions, fold
from veilfit.tables.types.conversion import Spellings, category_names
from veilfit.tables.types.notation import Habits, first_notation, stored_notation
from veilfit.tables.types.numbers import EXACT
from veilfit.tables.types.survey import ANY_DATE, ANY_NUMBER, BOOLEAN, DATES, TIME, Survey

_FEW = 10
"""A column with no more distinct values than this is at home as a category."""
_ENOUGH = 20
"""If none of so many values agrees with the schema, the schema is about something else."""
_WITH_UNIT = re.compile(r"[+-]?\d[\d.,]* ?[^\W\d_]{1,8}(/\w{1,3})?")


def infer_column(name: str, found: Survey, known: Declared, habits: Habits) -> Column:
    """Type a column of a table that is read for the first time."""
    kind = known.kind or _kind(name, found, known)
    if kind == "category":
        listed = Column(
            name, kind, known.categories, missing=known.missing, ordered=known.ordered, aliases=known.aliases
        )
        return with_categories(listed, found, known)
    start = Column(name, kind, bounds=known.bounds, missing=known.missing, sparse="sparse" in found.signs)
    remedy = "Correct the cell, or declare the column a category in --schema."
    column = first_notation(start, found, known, habits)
    column, way = _leniently(column, found) if known.lenient else _readable(column, found, remedy)
    reading = found.reading(way)
    whole = reading.whole and max(-reading.low, reading.high) < EXACT
    if known.kind == "integer" and reading.whole and not whole:
        raise InputError(
            f'Column "{name}" is declared integer, but holds integers past 2^53, which would be rounded. Declare it '
            "a category to keep every digit, or a number."
        )
    if known.kind in ("integer", "date") and not whole:
        raise InputError(
            f'Column "{name}" is declared {kind}, but not all its values are whole. Declare it {WIDER[kind]}.'
        )
    if known.kind is None and whole and found.present and not column.sparse:
        narrower: dict[Kind, Kind] = {"number": "integer", "datetime": "date"}
        column = replace(column, kind=narrower.get(kind, kind))
    if (
        known.bounds
        and reading.fits >= _ENOUGH
        and not (known.bounds[0] <= reading.high and reading.low <= known.bounds[1])
    ):
        raise InputError(
            f'Column "{name}" has no value within its declared bounds, so all would be clipped to one. Check their '
            "unit in --schema."
        )
    if known.bounds and (reading.low < known.bounds[0] or reading.high > known.bounds[1]):
        warn(f'Column "{name}" has values outside its declared bounds. They are clipped to the bounds.')
    return replace(
        column,
        has_missing=reading.fits < found.rows,
        lenient=known.lenient,
        zone=found.zone if kind in ("date", "datetime") else None,
    )


def conform_column(stored: Column, found: Survey, known: Declared, habits: Habits) -> Column:
    """Check that new cells fit a column typed at training, and return how to read them."""
    if stored.is_category:
        if stored.categories is not None and (
            unseen := _outside(category_counts(stored, found), stored.categories, found)
        ):
            warn(
                f'In {counted(unseen, "row")}, column "{stored.name}" has a category that training did not see, or '
                "saw too seldom to keep. It counts as missing."
            )
        return stored
    widened = replace(stored, kind=WIDER.get(stored.kind, stored.kind))
    column = stored_notation(widened, found, known, habits)
    if stored.lenient:
        return _leniently(column, found)[0]
    column, way = _readable(column, found, "Correct the cell, or list its text under missing in --schema.")
    # 12% is read as 12, where a spreadsheet stores 0.12.
    reading = found.reading(way)
    may_be_fractions = (
        "no percent sign" in found.signs and max(-reading.low, reading.high) <= 1 and not reading.whole
    )
    if may_be_fractions if stored.percent else column.percent:
        raise InputError(
            f'Column "{stored.name}" has percent signs here or in training, but not in both, so 12% could be 12 or '
            "0.12. Write its values as the training table did."
        )
    return column


def _leniently(column: Column, found: Survey) -> tuple[Column, str]:
    """Do as `_readable` for a column that was first read under a guarantee, where no cell is refused."""
    way, noun = _way(column, found)
    if (reading := found.reading(way)).misfit:
        cells = counted(found.present - reading.fits, "cell")
        warn(
            f'Column "{column.name}" is read as {noun}. What does not fit counts as missing, as it does under a '
            f"guarantee ({cells}, from {reading.misfit})."
        )
    return column, way


def dates_as_numbers(name: str) -> InputError:
    return InputError(
        f'Column "{name}" holds dates, but the schema gives it numbers. Write them as 2024-12-31, or if they are '
        'years, add type = "date".'
    )


def _kind(name: str, found: Survey, known: Declared) -> Kind:
    """Choose the widest kind of the family that the cells belong to."""
    numbers, dates = found.reading(ANY_NUMBER).fits, found.reading(ANY_DATE).fits
    if known.bounds is not None or known.cuts or known.step:
        if dates > numbers and known.implied == "number":
            raise dates_as_numbers(name)
        return known.implied or "number"
    if "typed as category" in found.signs:
        return "category"
    if not found.present:
        return "category" if len(category_counts(Column(name, "category"), found)) else "number"
    if found.reading(BOOLEAN).fits == found.present:
        return "boolean"
    if found.reading(TIME).fits == found.present:
        return "time"
    if dates == found.present and known.implied != "number":
        return "datetime"
    if "padded" in found.signs or ("code" in found.signs and found.reading(".").whole):
        return "category"
    if "short year" in found.signs and not numbers:
        raise InputError(
            f'{found.signs["short year"]}: column "{name}" holds a date with a two-digit year, whose century is '
            "unknown. Save dates as 2024-01-31, or declare the column a category in --schema."
        )
    varied = found.spellings is None or len(found.spellings) > _FEW
    strays = found.present - max(numbers, dates)
    # A few strays are mistakes; many among few values are categories such as 1, 2, 3 and "4+".
    if 2 * strays < found.present and (varied or strays <= max(2, found.present // 20)):
        return "number" if numbers >= dates else "datetime"
    texts = category_counts(Column(name, "category"), found)
    if varied and texts and all(_WITH_UNIT.fullmatch(text) for text in texts):
        raise InputError(
            f'Column "{name}" holds numbers with a unit in the cell. Move the unit to the header, '
            "or declare the column a category in --schema."
        )
    return "category"


def _way(column: Column, found: Survey) -> tuple[str, str]:
    """Return the way in which a column that is not a category is read, and a noun for its values."""
    if column.kind in ("date", "datetime"):
        return DATES[not column.day_first], "dates"
    if column.kind == "time":
        return TIME, "times of day"
    if found.present and found.reading(BOOLEAN).fits * 2 > found.present:
        return BOOLEAN, "true or false"
    return column.decimal or ".", "numbers"


def _readable(column: Column, found: Survey, remedy: str) -> tuple[Column, str]:
    """Refuse a column that is not a category if a cell does not fit. Return it with the way that it is read."""
    way, noun = _way(column, found)
    if noun == "numbers":
        column = replace(column, percent="unit %" in found.signs)
    reading = found.reading(way)
    if reading.misfit:
        others = f"its other {reading.fits:,} values are" if reading.fits else "it should hold"
        family = found.reading({"numbers": ANY_NUMBER, "dates": ANY_DATE}.get(noun, way))
        what = "text" if family.misfit == reading.misfit else "a value written another way"
        raise InputError(
            f'{reading.misfit}: column "{column.name}" holds {what}, but {others} {noun}. {remedy}'
        )
    if "infinity" in found.signs:
        raise InputError(
            f'{found.signs["infinity"]}: column "{column.name}" holds infinity. Give a finite number, '
            "or leave the cell empty."
        )
    if column.kind == "number" and "rounded" in found.signs:
        warn(
            f'{found.signs["rounded"]}: column "{column.name}" holds an integer past 2^53, which is rounded as a '
            "number. To keep every digit, declare the column a category in --schema."
        )
    if column.kind == "boolean" and not (reading.whole and reading.low >= 0 and reading.high <= 1):
        raise InputError(
            f'Column "{column.name}" should hold true and false, or 1 and 0, but holds other numbers.'
        )
    units = [place for sign, place in found.signs.items() if sign.startswith("unit ")]
    if len(units) > 1 or (column.percent and "no percent sign" in found.signs):
        raise InputError(
            f'Column "{column.name}" mixes currencies, or numbers with and without a percent sign '
            f"({units[-1]}). Write all its values in one unit."
        )
    return column, way


def category_counts(column: Column, found: Survey) -> Counter[str]:
    """Count the rows of each category as it is spelled, leaving out missing values."""
    counts: Counter[str] = Counter()
    if found.spellings:
        spellings = Spellings(pa.array(list(found.spellings), pa.string()), np.arange(len(found.spellings)))
        for name, count in zip(category_names(spellings, column), found.spellings.values(), strict=True):
            if name is not None:
                counts[name] += count
    return counts


def _outside(counts: Counter[str], categories: tuple[str, ...], found: Survey) -> int:
    places = category_positions(list(counts), categories, by_value="from floats" in found.signs)
    return sum(count for count, place in zip(counts.values(), places, strict=True) if place < 0)


def with_categories(column: Column, found: Survey, known: Declared) -> Column:
    """Give a category column its values. With too many to list, the set stays open."""
    if found.spellings is None:
        return replace(column, has_missing=True)
    counts = category_counts(column, found)
    has_missing = counts.total() < found.rows
    if column.categories is not None:
        if (outside := _outside(counts, column.categories, found)) == counts.total() >= _ENOUGH:
            raise InputError(
                f'Column "{column.name}" holds none of its declared categories. List them in --schema as the table '
                "writes them, or give those spellings as aliases."
            )
        if outside:
            warn(
                f'Column "{column.name}" has a value outside its declared categories in '
                f"{counted(outside, 'row')}. It counts as missing."
            )
        return replace(column, has_missing=has_missing or outside > 0)
    if column.coded_as in ("integer", "number"):
        return replace(column, categories=tuple(sorted(counts, key=float)), has_missing=has_missing)
    variants = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        variants[fold(name), name if known.as_spelled else ""].append(name)
    if len(variants) < len(counts):
        warn(
            f'Column "{column.name}" has values that differ only in letter case or spacing, and they count as one. '
            "To keep them apart, list the categories in --schema."
        )
    folded = {name for name, _ in variants}
    if any(name.endswith(".") and name[:-1] in folded for name in folded):
        warn(
            f'Column "{column.name}" has values that differ only in a final dot, and they count as different.'
        )
    return replace(
        column, categories=tuple(variants[key][0] for key in sorted(variants)), has_missing=has_missing
    )


def warn_of_doubtful_categories(columns: Iterable[Column], surveys: Mapping[str, Survey]) -> None:
    """Point out a category such as "NA" that the table's numbers use for a missing value."""
    listed = [(column, {fold(text) for text in column.categories or ()}) for column in columns]
    doubtful = [(column, words & MISSING_UNLESS_CATEGORY) for column, words in listed]
    if not any(words for _, words in doubtful):
        return
    gappy = (surveys[column.name] for column, _ in listed if column.has_missing and not column.is_category)
    used = {text for found in gappy for text in found.gaps}
    for column, words in doubtful:
        if words & used:
            warn(
                f'In column "{column.name}", a word that marks missing numbers elsewhere in the table counts as '
                "a category. If it means a missing value here too, list it under missing in --schema."
            )
