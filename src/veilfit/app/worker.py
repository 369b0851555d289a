"""The process that runs one job, and leaves its progress and its outcome in the job's folder."""

import gc
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from veilfit import progress
from veilfit.app.folder import Folder
from veilfit.app.running import Job
from veilfit.errors import InputError, VeilfitWarning

_NICENESS = 3
"""Pages then answer promptly while a job has every core."""
_REPORT_SECONDS = 0.4
_MOST_STEPS = 99
"""A longer task counts rows, and shows only its bar."""


class _Progress:
    """Writes down the outermost task that has a known length, from a thread, so that the work never waits."""

    def __init__(self, job: Job) -> None:
        self._job, self._tasks = job, list[list[Any]]()
        threading.Thread(target=self._report, daemon=True).start()

    @contextmanager
    def __call__(self, description: str, total: int | None) -> Iterator[progress.Advance]:
        task: list[Any] = [description, total, 0]
        self._tasks.append(task)

        def advance(steps: int) -> None:
            task[2] += steps

        try:
            yield advance
        finally:
            self._tasks = [other for other in self._tasks if other is not task]

    def _report(self) -> None:
        written = None
        while True:
            time.sleep(_REPORT_SECONDS)
            tasks = [*self._tasks, [self._job.request.title, None, 0]]
            description, total, done = next((task for task in tasks if task[1]), tasks[0])
            words = [] if description == self._job.request.title else [description]
            words += [f"step {min(done + 1, total)} of {total}"] if 1 < (total or 0) <= _MOST_STEPS else []
            now = {"task": ", ".join(words), "share": min(done / total, 1) if done and total else None}
            if now != written:
                with suppress(OSError):
                    self._job.folder.write(f"{self._job.name}/progress.json", written := now)


def _charges(job: Job) -> int:
    """Count the entries of the budget that a job spends from."""
    if not job.spends:
        return 0
    from veilfit.jobs.budget import budget

    with suppress(InputError):
        return len(budget(job.request.command.options["budget"]).releases)
    return 0


def _ending(error: BaseException) -> dict[str, Any]:
    if isinstance(error, InputError):
        findings = [asdict(finding) for finding in getattr(error, "findings", ())]
        return {"state": "refused", "message": str(error), "findings": findings}
    if isinstance(error, KeyboardInterrupt):
        return {"state": "cancelled", "message": "Cancelled. Earlier work is unchanged."}
    if isinstance(error, MemoryError):
        return {"state": "failed", "message": "Out of memory. Use fewer rows or columns."}
    if isinstance(error, OSError) and error.errno:
        return {"state": "failed", "message": f"{os.strerror(error.errno)}. Earlier work is unchanged."}
    # Another library's message could quote a person's value.
    return {
        "state": "failed",
        "message": f"veilfit failed with {type(error).__name__}, which is a bug.",
        "trace": "".join(traceback.format_tb(error.__traceback__)),
    }


def _run(job: Job) -> dict[str, Any]:
    from veilfit.app import verbs

    charges, notes = _charges(job), dict[str, None]()

    def note(message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, VeilfitWarning):
            notes[str(message)] = None

    warnings.simplefilter("always", VeilfitWarning)
    warnings.showwarning = note
    try:
        try:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with progress.showing(_Progress(job)):
                outcome = {"state": "done", "result": verbs.run(job)}
        finally:
            verbs.finish_regardless()
    except BaseException as error:
        outcome = _ending(error)
        if job.spends:
            charged = "was charged all the same" if _charges(job) > charges else "was not charged"
            outcome["aftermath"] = f"The budget {charged}."
    return {**outcome, "warnings": list(notes)}


def main(name: str) -> None:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    gc.set_threshold(50_000)  # Importing the libraries makes a great many objects.
    job = Job(Folder(Path.cwd().resolve()), name)
    with job.lock():
        job.folder.write(f"{name}/outcome.json", _run(job))
    gc.freeze()


if __name__ == "__main__":
    main(sys.argv[1])
