"""REDCap's branching logic, as far as the rule `only_if` can say it.

What cannot be said is left out, so the rule that remains is weaker than the logic, and still true.
"""

import operator
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce

Conditions = dict[str, list[str]]
"""Columns, each with the values of which it must hold one."""

_COMPARISON = re.compile(
    r"""\[(\w+)(?:\(([^()]+)\))?\]\s*(==?|[<>]=?)\s*(?:"([^"]*)"|'([^']*)'|(-?[\d.]+))"""
)
_PIECE = re.compile(r"""(?i)"[^"]*"|'[^']*'|\[[^\]]*\]|[()]|\b(?:and|or)\b""")
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DEEPEST = 20


def checkbox_column(field: str, code: str) -> str:
    """Name the column in which an export holds one box of a checkbox field."""
    return f"{field}___{re.sub(r'[^a-z0-9_]', '_', code.lower())}"


def conditions(logic: str, codes: Mapping[str, Sequence[str]], depth: int = 0) -> Conditions:
    """Return what must hold for a field to be shown. `codes` has the choices of each column that may be named.

    >>> conditions("([sex] = '0' or [sex] = 2) and [age] > 12", {"sex": ["0", "1", "2"]})
    {'sex': ['0', '2']}
    """
    logic = logic.strip()
    if depth > _DEEPEST:
        return {}
    for word, join in (("or", _either), ("and", _both)):
        if len(terms := _split(logic, word)) > 1:
            return reduce(join, (conditions(term, codes, depth + 1) for term in terms))
    if logic.startswith("(") and logic.endswith(")"):
        return conditions(logic[1:-1], codes, depth + 1)
    if not (found := _COMPARISON.fullmatch(logic)):
        return {}
    field, box, sign, *values = found.groups()
    name, value = field if box is None else checkbox_column(field, box), "".join(filter(None, values))
    allowed = [code for code in codes.get(name, ()) if _holds(code, sign, value)]
    return {name: allowed} if allowed else {}


def _split(logic: str, word: str) -> list[str]:
    """Cut at each `word` that stands outside all brackets and quotes."""
    terms, start, depth = [], 0, 0
    for piece in _PIECE.finditer(logic):
        depth += {"(": 1, ")": -1}.get(piece[0], 0)
        if not depth and piece[0].lower() == word:
            terms.append(logic[start : piece.start()])
            start = piece.end()
    return [*terms, logic[start:]]


def _holds(code: str, sign: str, value: str) -> bool:
    with suppress(ValueError):
        return _ORDER.get(sign, operator.eq)(float(code), float(value))
    return sign not in _ORDER and code == value


def _both(one: Conditions, other: Conditions) -> Conditions:
    shared = {name: [code for code in one[name] if code in other[name]] for name in one.keys() & other.keys()}
    return {name: values for name, values in (one | other | shared).items() if values}


def _either(one: Conditions, other: Conditions) -> Conditions:
    return {name: list(dict.fromkeys([*one[name], *other[name]])) for name in one if name in other}
