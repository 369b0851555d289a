"""Which spellings of a name, a category or a missing value mean the same thing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

from veilfit.errors import InputError, suggestion

ALWAYS_MISSING = frozenset({"", "?", "n/a", "#n/a", "nan", "null", "<na>", "\\n"})
MISSING_UNLESS_CATEGORY = frozenset(
    {"na", "n.a.", "none", "nil", "nat", "missing", "unknown", "-", "--", "–", "—", ".", "..", "..."}
)
"""These can be real categories: Namibia's code, or an allergy of "None"."""

_NO_ANSWER = re.compile(
    r"refus(ed|al)\b.*|declined.*|(don['’]?t|do not|does not) know.*|dk|unknown|not (known|applicable|asked|stated"
    r"|answered|recorded|ascertained|available)|no (answer|response)|missing.*|n/?a|inapplicable"
)
_PLAIN_NUMBER = re.compile(r"[+-]?\d{1,30}(\.\d{1,30})?", re.ASCII)
_DECIMAL_CODE = re.compile(r"0\d+\.\d+|\d+\.\d+0", re.ASCII)


def fold(text: str) -> str:
    """Reduce text to what is left when letter case, spacing and character width are ignored.

    >>> fold("  Never\\u00a0 MARRIED ")
    'never married'
    """
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_no_answer(label: str) -> bool:
    """Tell a code's label that says why there is no value, such as "Refused" or "Don't know"."""
    return _NO_ANSWER.fullmatch(fold(label)) is not None


def spell(value: object) -> str:
    """Write a value as a cell would hold it.

    >>> spell(3.0), spell(True), spell(0.5)
    ('3', 'true', '0.5')
    """
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def as_words(text: str) -> str:
    return fold(re.sub(r"[_-]", " ", text))


def _as_number(text: str) -> object:
    folded = fold(text)
    return Decimal(folded) if _PLAIN_NUMBER.fullmatch(folded) else folded


def _as_code(text: str) -> object:
    """Ignore only the zeros that programs take from a code or add to it: 02134, 2134 and 2134.0 are one."""
    folded = fold(text)
    if not _PLAIN_NUMBER.fullmatch(folded):
        return folded
    return Decimal(folded), len(folded.removesuffix(".0").partition(".")[2])


def _positions(
    wanted: Sequence[str], known: Sequence[str], keys: Iterable[Callable[[str], object]]
) -> list[int]:
    """Find each wanted text among the known by ever looser keys, where the match is unique."""
    found = [-1] * len(wanted)
    for key in keys:
        if -1 not in found:
            break
        places = defaultdict(list)
        for position, text in enumerate(known):
            places[key(text)].append(position)
        for index, text in enumerate(wanted):
            if found[index] < 0 and len(matches := places.get(key(text), [])) == 1:
                found[index] = matches[0]
    return found


def category_positions(
    values: Sequence[str], categories: Sequence[str], *, by_value: bool = False
) -> list[int]:
    """Return each value's place among the categories, or -1.

    A code still matches after a spreadsheet has taken its leading zeros. Among codes such as 250.10, a last zero
    has a meaning, unless the values were stored as numbers and so match `by_value`.

    >>> category_positions([" MALE", "2134", "x", "250.1"], ["02134", "male", "250.10"])
    [1, 0, -1, -1]
    """
    by_value = by_value or not any(map(_DECIMAL_CODE.fullmatch, categories))
    return _positions(values, categories, (str, fold, _as_number if by_value else _as_code))


def name_positions(names: Sequence[str], available: Sequence[str]) -> list[int]:
    """Return each name's place among a table's columns, or -1. No column answers to two names."""
    found = _positions(names, available, (str, fold, as_words))
    owners: dict[int, str] = {}
    for name, position in zip(names, found, strict=True):
        if position >= 0 and (position not in owners or name == available[position]):
            owners[position] = name
    return [
        position if owners.get(position) == name else -1 for name, position in zip(names, found, strict=True)
    ]


def nearest_names(name: str, available: Iterable[str]) -> str:
    """Quote only near matches: in a file with no header, the "names" are someone's values."""
    return suggestion(name, available, otherwise="If the file has no header, pass --columns.")


def find_name(name: object, available: Sequence[str], role: str) -> str:
    """Return the column that a user means by `name`. `role` says which option named it."""
    (position,) = name_positions([str(name)], available)
    if position < 0:
        raise InputError(f'There is no column "{name}" ({role}). {nearest_names(str(name), available)}')
    return available[position]
