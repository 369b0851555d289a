"""What the user sees: results on standard output; progress, warnings and errors on standard error."""

import os
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from veilfit import progress
from veilfit.errors import InputError, VeilfitWarning

_CONTROL = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\ufff9-\ufffb"
    r"\U000e0000-\U000e007f]"
)
"""Control characters, and those that reverse or hide the text around them. Some scripts need the two joiners."""
_CHARGE = "veilfit_charge"


def say(text: object = "", *, err: bool = False) -> None:
    """Print text that may hold other people's column names, which must not steer the terminal."""
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"
    shown = _CONTROL.sub("?", str(text)).encode(encoding, "backslashreplace").decode(encoding)
    with progress.cleared():
        print(shown, file=stream, flush=True)


@contextmanager
def _plain_warnings() -> Iterator[None]:
    shown = set()

    def show(message: Any, *_: Any, **__: Any) -> None:
        # A file is read several times, and says the same things each time.
        if str(message) not in shown:
            shown.add(str(message))
            say(f"warning: {message}", err=True)

    with warnings.catch_warnings():
        warnings.simplefilter("always", VeilfitWarning)
        warnings.showwarning = show
        yield


@contextmanager
def reporting() -> Iterator[None]:
    """Run a command with its warnings shown, and turn its failure into a message and a status."""
    try:
        with _plain_warnings():
            yield
    except typer.Exit:
        raise
    except InputError as error:
        say(_message(str(error), error), err=True)
        raise typer.Exit(2) from None
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("VEILFIT_DEBUG"):
            raise
        say(_message(_failure(error), error), err=True)
        raise typer.Exit(1) from None


@contextmanager
def after_charging(budget: Path | None) -> Iterator[None]:
    """Save what a budget has just paid for. If that fails, the message says that the charge stands."""
    try:
        yield
    except BaseException as error:
        if budget is not None:
            vars(error)[_CHARGE] = (
                f"The budget {budget} was charged before this failure, and a charge is never taken back. Running "
                f"again spends as much once more; `veilfit budget {budget}` shows the account."
            )
        raise


def _message(cause: str, error: BaseException) -> str:
    return f"error: {cause} {vars(error).get(_CHARGE, '')}".rstrip()


def _failure(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted. Earlier output is unchanged."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows or columns."
    if isinstance(error, OSError) and error.errno:
        return f"{os.strerror(error.errno)}. Earlier output is unchanged."
    # Another library's message could quote a person's value, so it is shown only on request.
    return (
        f"veilfit failed with {type(error).__name__}, which is a bug. Set VEILFIT_DEBUG=1 to see its message, "
        f"which may quote your data.\n{''.join(traceback.format_tb(error.__traceback__)).rstrip()}"
    )
