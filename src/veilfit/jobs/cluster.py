"""Running the per-batch functions on a Dask cluster."""

import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from veilfit.errors import InputError, VeilfitWarning, warn
from veilfit.tables.cells import Cells, Part
from veilfit.tables.formats.memory import LoadedPart
from veilfit.tables.source import Source

PART_BYTES = 256_000_000
"""A worker returns a part's results all at once, so a larger part is read here and sent in batches."""
_CONNECT_SECONDS = 10


@contextmanager
def connected(source: Source, scheduler: str | None) -> Iterator[Source]:
    """Give the same table with its batches processed on a cluster, or here if `scheduler` is None."""
    if scheduler is None:
        yield source
        return
    try:
        import distributed
    except ImportError:
        raise InputError('--scheduler needs Dask. In veilfit\'s folder, run: pip install ".[dask]"') from None
    with ExitStack() as stack:
        cluster: Any = scheduler
        if scheduler == "local":
            local = distributed.LocalCluster(
                host="127.0.0.1", threads_per_worker=1, dashboard_address=None, memory_limit=None
            )
            cluster = stack.enter_context(local)
        try:
            client = stack.enter_context(
                distributed.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, ValueError):
            raise InputError(
                f'No Dask scheduler answers at "{scheduler}". Give its address, or "local".'
            ) from None
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(f'The Dask scheduler at "{scheduler}" has no workers.') from None
        yield replace(source, runner=partial(_run, client))


def _tasks(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        if len(parts) > 1 and part.size <= PART_BYTES:
            yield part
        else:
            yield from (LoadedPart(part.names, (cells,)) for cells in part.batches())


def _work(function: Callable[[Cells], Any], part: Part) -> tuple[list[Any], list[str], str | None]:
    """Return the results, the warnings and any refusal, which belong to the user and not in a worker's log."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", VeilfitWarning)
        try:
            results = [function(cells) for cells in part.batches()]
        except InputError as error:
            return [], [], str(error)
    return results, [str(found.message) for found in caught if found.category is VeilfitWarning], None


def _run(client: Any, function: Callable[[Cells], Any], parts: Sequence[Part]) -> Iterator[Any]:
    """Yield results in the order of the batches, so that merging them repeats one process's arithmetic."""
    window = 2 * sum(client.nthreads().values()) + 1
    pending: deque[Any] = deque()

    def finished() -> list[Any]:
        results, messages, refusal = pending.popleft().result()
        if refusal is not None:
            raise InputError(refusal)
        for message in messages:
            warn(message)
        return results

    for part in _tasks(parts):
        # The rows travel inside the task, so the scheduler can rerun it if its worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            pending.append(client.submit(partial(_work, function, part), key=f"veilfit-{uuid.uuid4().hex}"))
        if len(pending) >= window:
            yield from finished()
    while pending:
        yield from finished()
