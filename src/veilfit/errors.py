"""What veilfit raises and warns, and the phrases that its messages share.

A message says what is wrong, where, and what to do. It never quotes a person's attribute value.
"""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """A table, file or option that veilfit cannot use. The command line exits with status 2."""


class VeilfitWarning(UserWarning):
    """Something that the user should know about a result that was still produced."""


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather this thread's warnings instead of issuing them. `warnings.catch_warnings` is not safe in threads."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def warn(message: str) -> None:
    """Issue a `VeilfitWarning`, attributed to the first caller outside this package."""
    import inspect

    if (messages := _collected.get()) is not None:
        messages.append(message)
        return
    package, frame, level = str(Path(__file__).parent), inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, VeilfitWarning, stacklevel=level)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few of some names.

    >>> listing(["a", "b", "c"], most=2)
    '"a", "b" and 1 more'
    """
    quoted = [f'"{name}"' for name in names]
    shown = ", ".join(quoted[:most])
    return shown if len(quoted) <= most else f"{shown} and {len(quoted) - most:,} more"


def flag(option: str) -> str:
    """Spell a keyword as the command line does."""
    return "--" + option.replace("_", "-")


def counted(number: int, noun: str) -> str:
    """Put a number before a regular noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(name: str, choices: Iterable[str], otherwise: str | None = None) -> str:
    """Offer the choices nearest to a misspelt name, or else `otherwise` or the first few.

    >>> suggestion("incom", ["age", "income"])
    'Did you mean "income"?'
    """
    by_lower_case = {choice.lower(): choice for choice in choices}
    near = [by_lower_case[match] for match in difflib.get_close_matches(name.lower(), by_lower_case)]
    if near:
        return f"Did you mean {listing(near)}?"
    return otherwise or f"The choices are {listing(by_lower_case.values())}."


def one_or_more(value: Any) -> list[Any]:
    """Return the values of an option that takes one or several. A column's name may be a number.

    >>> one_or_more("age"), one_or_more(20), one_or_more((1, 2)), one_or_more(None)
    (['age'], [20], [1, 2], [])
    """
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def check_seed(seed: Any) -> None:
    if seed is not None and not (hasattr(seed, "__index__") and 0 <= seed < 2**32):
        raise InputError(f"--seed must be a whole number from 0 to {2**32 - 1}.")
