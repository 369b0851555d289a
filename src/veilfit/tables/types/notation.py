"""How to read a cell that has two readings: `1,250`, or `02/06/2024`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from veilfit.errors import InputError, warn
from veilfit.tables.schema import Column, Declared
from veilfit.tables.types.survey import DATES, NUMBERS, Survey

_OTHER_MARK = {".": ",", ",": "."}
_MARK_OF_SEPARATOR: dict[str | None, str] = {",": ".", ";": ","}
"""The decimal mark that a spreadsheet writes with each separator."""


@dataclass(frozen=True)
class Habits:
    """The notation that a file's columns show, where they agree."""

    decimal: str | None
    day_first: bool | None
    separator: str | None

    @classmethod
    def of(cls, surveys: Iterable[Survey], separator: str | None) -> "Habits":
        return cls.unlike(((Column("", "number"), found) for found in surveys), separator)

    @classmethod
    def unlike(cls, columns: Iterable[tuple[Column, Survey]], separator: str | None) -> "Habits":
        """Count only the columns that show another notation than their stored one."""
        marks, orders = set(), set()
        for column, found in columns:
            if (mark := _shown_mark(found)) not in (None, column.decimal) and _fits(found, NUMBERS):
                marks.add(mark)
            if (order := _shown_order(found)) not in (None, column.day_first) and _fits(found, DATES):
                orders.add(order)
        return cls(
            marks.pop() if len(marks) == 1 else None, orders.pop() if len(orders) == 1 else None, separator
        )


def _fits(found: Survey, ways: tuple[str, str]) -> bool:
    return any(found.reading(way).fits == found.present for way in ways)


def _shown_mark(found: Survey) -> str | None:
    point, comma = (found.reading(way).fits for way in NUMBERS)
    return None if point == comma else NUMBERS[comma > point]


def _shown_order(found: Survey) -> bool | None:
    day_first, month_first = (found.reading(way).fits for way in DATES)
    return None if day_first == month_first else day_first > month_first


def _first_known(*orders: bool | None) -> bool | None:
    return next((order for order in orders if order is not None), None)


def first_notation(column: Column, found: Survey, known: Declared, habits: Habits) -> Column:
    """Settle a column's notation from the schema, its own cells, or the file's other columns, in that order."""
    if column.kind in ("date", "datetime"):
        day_first = _first_known(known.day_first, _shown_order(found), habits.day_first)
        if day_first is None and "either order" in found.signs:
            raise _order_in_doubt(column, found)
        return replace(column, day_first=day_first)
    if column.kind == "time":
        return column
    mark = known.decimal or _shown_mark(found) or habits.decimal
    if mark is None and "either mark" in found.signs:
        written = "," if "either ," in found.signs else "."
        if habits.separator == ";" or (written == "," and habits.separator != ","):
            raise _mark_in_doubt(column, found, written)
        if written == ",":
            _warn_of_thousands(column)
        mark = "."
    return replace(column, decimal=mark, grouped=("point" if mark == "," else "comma") in found.signs)


def stored_notation(column: Column, found: Survey, known: Declared, habits: Habits) -> Column:
    """Settle the notation of new rows, so that a row's value never depends on the other rows.

    A cell with one reading has it. For a cell with two, the schema, the stored column and the file's separator
    choose one. The other cells can only get the file refused, by speaking against that choice.
    """
    if column.kind in ("date", "datetime"):
        shown = _shown_order(found)
        if known.day_first is not None or "either order" not in found.signs:
            return replace(column, day_first=_first_known(known.day_first, shown, column.day_first))
        if column.day_first is None or _first_known(shown, habits.day_first) not in (None, column.day_first):
            raise _order_in_doubt(column, found)
        return column
    if known.decimal or "either mark" not in found.signs:
        return replace(column, decimal=known.decimal or _shown_mark(found) or column.decimal)
    seen = _shown_mark(found) or habits.decimal
    written = [mark for mark in NUMBERS if f"either {mark}" in found.signs]
    (mark, sure), *others = (_choice(column, each, habits.separator) for each in written)
    if any(other != mark for other, _ in others) or seen == _OTHER_MARK[mark] or not (sure or seen):
        raise _mark_in_doubt(column, found, written[0])
    if mark == "." and "," in written and not (column.grouped or seen):
        _warn_of_thousands(column)
    return replace(column, decimal=mark)


def _choice(stored: Column, written: str, separator: str | None) -> tuple[str, bool]:
    """Return the decimal mark for a cell such as 1,250, and whether it holds with no other cell to confirm it."""
    customary = _MARK_OF_SEPARATOR.get(separator)
    if stored.decimal is None:
        mark = "." if customary == "." else written
        return mark, mark == (customary or ".")
    if written == customary != stored.decimal and not stored.grouped:
        return written, False
    return stored.decimal, True


def _warn_of_thousands(column: Column) -> None:
    warn(
        f'The commas in column "{column.name}" are read as thousands separators. If they are decimal commas, '
        'give the column decimal = "," in --schema.'
    )


def _mark_in_doubt(column: Column, found: Survey, written: str) -> InputError:
    return InputError(
        f'{found.signs[f"either {written}"]}: in column "{column.name}", "{written}" could be a decimal mark or a '
        'thousands separator. Give the column decimal = "." or "," in --schema.'
    )


def _order_in_doubt(column: Column, found: Survey) -> InputError:
    trained = "" if column.day_first is None else " Other dates here have another order than in training."
    return InputError(
        f'{found.signs["either order"]}: the dates in column "{column.name}" could have the day or the month '
        f"first.{trained} Save them as 2024-01-31, or give the column day_first = true or false in --schema."
    )
