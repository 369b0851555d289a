"""Progress of long work. The library reports it; only the command line draws it."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def showing(display: Display | None) -> Iterator[None]:
    """Send the progress of the enclosed work to `display`, or hide it."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Open a task of `total` steps. The context gives a function that takes the steps just done."""
    display = _display.get()
    return nullcontext(lambda _: None) if display is None else display(description, total)


def track(items: Iterable[T], description: str) -> Iterator[T]:
    """Yield the items as the steps of one task."""
    with task(description, len(items) if isinstance(items, Sized) else None) as advance:
        for item in items:
            yield item
            advance(1)
