"""Running the per-batch functions on a Dask cluster, or in processes on this machine."""

import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from veilfit.errors import InputError, collected_warnings, warn
from veilfit.tables.cells import Cells, Part
from veilfit.tables.formats.memory import LoadedPart
from veilfit.tables.source import Source

PART_BYTES = 256_000_000
"""A worker returns a part's results all at once, so a larger part is read here and sent in batches."""
_CONNECT_SECONDS = 10
_UNSEEN = (
    "A worker cannot see {}. Each worker opens the parts of a folder itself, so share the folder with them "
    "under the same path, or leave out --scheduler."
)


@dataclass(frozen=True)
class _Workers:
    submit: Callable[[Callable[[], Any]], Any]
    """Starts a task, and returns its future."""
    count: Callable[[], int]


@contextmanager
def connected(source: Source, scheduler: str | None) -> Iterator[Source]:
    """Give the same table with its batches processed by workers, or here if `scheduler` is None."""
    if scheduler is None:
        yield source
        return
    with _local_workers() if scheduler == "local" else _dask_workers(scheduler) as workers:
        yield replace(source, runner=partial(_run, workers))


@contextmanager
def _local_workers() -> Iterator[_Workers]:
    """Start a process for each core. They talk over pipes.

    A local Dask cluster would listen on ports, where any user of the machine could run code as the owner.
    """
    from joblib.externals import loky

    count = loky.cpu_count()
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    pool = loky.ProcessPoolExecutor(count, env=one_thread)
    try:
        yield _Workers(pool.submit, lambda: count)
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def _dask_workers(address: str) -> Iterator[_Workers]:
    try:
        import distributed
    except ImportError:
        raise InputError('--scheduler needs Dask. In veilfit\'s folder, run: pip install ".[dask]"') from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f'No Dask scheduler answers at "{address}". Give its address, or "local".') from None

    def submit(task: Callable[[], Any]) -> Any:
        # The rows travel inside the task, so the scheduler can rerun it if its worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(task, key=f"veilfit-{uuid.uuid4().hex}")

    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(f'The Dask scheduler at "{address}" has no workers.') from None
        yield _Workers(submit, lambda: sum(client.nthreads().values()))


def _tasks(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        if len(parts) > 1 and part.size <= PART_BYTES:
            yield part
        else:
            yield from (LoadedPart(part.names, (cells,)) for cells in part.batches())


def _work(function: Callable[[Cells], Any], part: Part) -> tuple[list[Any], list[str], str | None]:
    """Return the results, the warnings and any refusal, which belong to the user and not in a worker's log."""
    with collected_warnings() as messages:
        try:
            results = [function(cells) for cells in part.batches()]
        except (InputError, OSError) as error:
            # A reader may have reworded the system's error.
            for cause in (error, error.__context__):
                if isinstance(cause, FileNotFoundError | PermissionError | NotADirectoryError):
                    return [], [], _UNSEEN.format(cause.filename or "one of the table's parts")
            if isinstance(error, OSError):
                raise
            return [], [], str(error)
    return results, messages, None


def _run(workers: _Workers, function: Callable[[Cells], Any], parts: Sequence[Part]) -> Iterator[Any]:
    """Yield results in the order of the batches, so that merging them repeats one process's arithmetic."""
    window = 2 * workers.count() + 1
    pending: deque[Any] = deque()

    def finished() -> list[Any]:
        results, messages, refusal = pending.popleft().result()
        if refusal is not None:
            raise InputError(refusal)
        for message in messages:
            warn(message)
        return results

    for part in _tasks(parts):
        pending.append(workers.submit(partial(_work, function, part)))
        if len(pending) >= window:
            yield from finished()
    while pending:
        yield from finished()
