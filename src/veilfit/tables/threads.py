"""Working on a few batches at once. Arrow and NumPy release the interpreter's lock for most of that work."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 3
"""Each holds a batch in memory, and the one thread that feeds them cannot keep more busy."""


def map_in_threads(function: Callable[[T], R], items: Iterable[T], most: int = _MOST_THREADS) -> Iterator[R]:
    """Do as `map`, while this thread makes the next items and uses the last results.

    With `most` = 1 the calls follow one another. OMP_NUM_THREADS limits the threads, as it does Arrow's.
    """
    rest = iter(items)
    first = deque(islice(rest, 2 if pa.cpu_count() > 1 else 0))
    if len(first) < 2:
        yield from map(function, chain(first, rest))
        return
    threads = min(pa.cpu_count(), most)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        while first:
            pending.append(pool.submit(function, first.popleft()))
        for item in rest:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
