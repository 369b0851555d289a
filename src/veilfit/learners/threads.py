"""How many threads the solvers use."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


def thread_count() -> int:
    """Return the threads that BLAS may use now, so that whatever limits it limits these loops too."""
    limits = [library.num_threads for library in _blas().lib_controllers]
    return min(filter(None, limits), default=None) or joblib.cpu_count()


def map_instead_of_blas(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Give BLAS's threads an item each, for products too small for it to share out well."""
    if len(items) == 1 or (threads := thread_count()) == 1:
        return [function(item) for item in items]
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep BLAS to one thread, for many small products between which its threads would spin."""
    return _blas().limit(limits=1)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
