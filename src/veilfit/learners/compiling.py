"""Compiling with Numba, and keeping the result for as long as it is right."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[F], F]:
    """Do as ``numba.njit`` with a cache, for a function that uses code from other files of its folder.

    Numba notices a change only in the function's own file, though its cache holds all that the function calls.
    So the cache is emptied if any file in the folder is newer.
    """

    def compile_lazily(function: F) -> F:
        dispatcher = numba.njit(cache=True, nogil=True, **options)(function)
        if hasattr(dispatcher, "stats"):  # NUMBA_DISABLE_JIT leaves a plain function.
            source = Path(function.__code__.co_filename)
            changed = max(path.stat().st_mtime for path in source.parent.glob("*.py"))
            indexes = Path(dispatcher.stats.cache_path).glob(f"{source.stem}.{function.__qualname__}-*.nbi")
            if any(index.stat().st_mtime < changed for index in indexes):
                dispatcher.recompile()
        return cast(F, dispatcher)

    return compile_lazily
