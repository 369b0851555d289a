"""Sharing an experiment's small, independent jobs among processes."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

from veilfit import progress

T = TypeVar("T")


def run_jobs(jobs: Sequence[Callable[[], T]], title: str, *, parallel: bool) -> list[T]:
    """Return the jobs' results in order. Each job gets one thread, so that its times are comparable."""
    results = []
    with progress.task(title, len(jobs)) as advance:
        pool = Parallel(n_jobs=-1 if parallel else 1, return_as="generator")
        for result in pool(map(delayed(_quietly), jobs)):
            results.append(result)
            advance(1)
    return results


def _quietly(job: Callable[[], T]) -> T:
    with threadpool_limits(1), progress.showing(None):
        return job()
