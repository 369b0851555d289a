"""Progress of long work, as one line on standard error in a terminal or a notebook.

Short work, pipes, logs and worker processes show nothing. VEILFIT_PROGRESS=0 turns it off.
"""

import multiprocessing
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_QUIET_SECONDS = 1.0
"""Work that ends sooner shows nothing: about where a person starts to wonder."""
_REDRAW_SECONDS = 0.25


@dataclass(eq=False)
class _Task:
    description: str
    total: int | None
    done: int = 0

    def advance(self, steps: int) -> None:
        self.done += steps

    def __str__(self) -> str:
        return f"{self.description} {min(self.done / self.total, 1):.0%}" if self.total else self.description


class _StatusLine:
    """Draws the open tasks from a thread, so that the clock moves while a solver runs.

    It uses only carriage returns, which terminals and notebooks both understand.
    """

    def __init__(self) -> None:
        self._tasks: list[_Task] = []
        self._width = 0
        self._drawing = threading.RLock()
        self._finished = threading.Event()

    @contextmanager
    def __call__(self, description: str, total: int | None) -> Iterator[Advance]:
        task = _Task(description, total)
        self._tasks.append(task)
        try:
            if len(self._tasks) == 1:
                self._finished = threading.Event()
                threading.Thread(target=self._draw, args=(self._finished,), daemon=True).start()
            yield task.advance
        finally:
            with self._drawing:
                self._tasks.remove(task)
                if not self._tasks:
                    self._finished.set()
                    self._write("")

    def _draw(self, finished: threading.Event) -> None:
        start, pause = time.monotonic(), _QUIET_SECONDS
        while not finished.wait(pause):
            minutes, seconds = divmod(int(time.monotonic() - start), 60)
            with self._drawing:
                if not finished.is_set():
                    self._write(f"[{minutes}:{seconds:02}] " + " > ".join(map(str, self._tasks)))
            pause = _REDRAW_SECONDS

    def _write(self, text: str) -> None:
        # A line that wrapped could not be drawn over.
        shown = "".join(filter(str.isprintable, text))[: shutil.get_terminal_size().columns - 1]
        if shown or self._width:
            with suppress(OSError, ValueError):
                print(f"\r{shown:<{self._width}}", end="" if shown else "\r", file=sys.stderr, flush=True)
        self._width = len(shown)

    @contextmanager
    def cleared(self) -> Iterator[None]:
        """Keep the line off the screen while something else is printed."""
        with self._drawing:
            self._write("")
            yield


_line = _StatusLine()
cleared = _line.cleared
_display: ContextVar[Display | None] = ContextVar("display", default=_line)


def _is_watched() -> bool:
    """Tell whether a person is likely to be looking at this thread's standard error."""
    if os.environ.get("VEILFIT_PROGRESS") == "0" or multiprocessing.current_process().name != "MainProcess":
        return False
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    in_terminal = getattr(sys.stderr, "isatty", bool)()
    return (in_notebook or in_terminal) and threading.current_thread() is threading.main_thread()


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
    if display is None or (display is _line and not _is_watched()):
        return nullcontext(lambda _: None)
    return display(description, total)


def track(items: Iterable[T], description: str) -> Iterator[T]:
    """Yield the items as the steps of one task."""
    with task(description, len(items) if isinstance(items, Sized) else None) as advance:
        for item in items:
            yield item
            advance(1)
