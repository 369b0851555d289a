"""Jobs, each in a process of its own.

All that is known of a job is in its folder, so a reload or a restart loses nothing. The process holds a lock there
for as long as it lives.
"""

import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import filelock

from veilfit.app.folder import Folder
from veilfit.errors import flag

State = Literal["running", "done", "refused", "cancelled", "failed"]

_PATH_OPTIONS = ("output", "schema", "budget", "key", "original", "control", "codebook")
_GRACE_SECONDS = 3
"""How long a cancelled job has to tidy up. Compiled code does not notice the request."""

_started: dict[Path, subprocess.Popen[bytes]] = {}
_probing = threading.Lock()


@dataclass(frozen=True)
class Command:
    """A verb with its arguments, as the command line and Python both take them."""

    verb: str
    arguments: list[str]
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, verb: str, *arguments: str, **options: Any) -> "Command":
        """Leave out the options that are not given."""
        given = {k: v for k, v in options.items() if v is not None and v is not False and v not in ("", [])}
        return cls(verb, list(arguments), given)

    @property
    def paths(self) -> list[str]:
        return [*self.arguments, *(self.options[name] for name in _PATH_OPTIONS if name in self.options)]

    def __str__(self) -> str:
        """Spell it for a shell in the working folder.

        >>> print(Command.of("split", "-my data.csv", drop=["a", "$b"], test=0.25, label=None, force=True))
        veilfit split './-my data.csv' --drop a --drop '$b' --test 0.25 --force
        """
        words = ["veilfit", self.verb, *(f"./{a}" if a.startswith("-") else a for a in self.arguments)]
        for name, value in self.options.items():
            for each in value if isinstance(value, list) else [value]:
                text = str(each).removesuffix(".0") if isinstance(each, float) else str(each)
                words += [flag(name)] if each is True else ["-o" if name == "output" else flag(name), text]
        return shlex.join(words)


@dataclass(frozen=True)
class Request:
    """What a form asked for."""

    table: str
    title: str
    command: Command
    form: dict[str, list[str]]
    basis: str
    """A digest of the owner's choices at the time."""
    page: str
    """Where the form is."""
    then: str
    """Where to go when the job is done. Both pages are addresses below the table's."""


@dataclass(frozen=True)
class Job:
    """A job as it stood when it was first looked at."""

    folder: Folder
    name: str
    """Its own folder: the step's, and then its turn at that step."""

    @classmethod
    def start(cls, folder: Folder, name: str, request: Request) -> "Job":
        """Start a job. Its folder is made in one step, so of two requests for a turn, one raises FileExistsError."""
        for path in request.command.paths:
            folder.path(path)
        place = folder.path(name)
        place.parent.mkdir(parents=True, exist_ok=True)
        place.mkdir()
        with _probing:
            folder.write(f"{name}/request.json", asdict(request))
            # -P keeps a .py file among the tables from being imported. Libraries may print values, so all is muted.
            _started[place] = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "veilfit.app.worker", name],
                cwd=folder.root,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            folder.write(f"{name}/process.json", {"id": process.pid, "started": time.time()})
        return cls(folder, name)

    @property
    def id(self) -> str:
        return self.name.rpartition("/.jobs/")[2]

    @property
    def turn(self) -> int:
        return int(self.name.rpartition("/")[2])

    @cached_property
    def request(self) -> Request:
        stored = self.folder.read(f"{self.name}/request.json")
        return Request(command=Command(**stored.pop("command")), **stored)

    @cached_property
    def outcome(self) -> dict[str, Any]:
        """The ``state``, ``warnings``, and a ``result`` or a ``message``."""
        file = f"{self.name}/outcome.json"
        if found := self.folder.read(file):
            return found
        if self._is_alive():
            return {"state": "running"}
        # It may have ended since the first look.
        if found := self.folder.read(file):
            return found
        doubt = " Look at --budget to see whether it was charged." if self.spends else ""
        if self.folder.has(f"{self.name}/cancelled"):
            return {"state": "cancelled", "message": f"Cancelled.{doubt}"}
        message = "The job was stopped before it ended, perhaps because the computer ran out of memory."
        return {"state": "failed", "message": message + doubt}

    @property
    def state(self) -> State:
        return self.outcome["state"]

    @property
    def result(self) -> dict[str, Any]:
        return self.outcome.get("result", {})

    @property
    def progress(self) -> dict[str, Any]:
        """The ``task`` in hand, the ``share`` of it that is done if that is known, and the time so far."""
        started = self.folder.read(f"{self.name}/process.json").get("started", time.time())
        minutes, seconds = divmod(int(time.time() - started), 60)
        found = self.folder.read(f"{self.name}/progress.json")
        return {"task": "", "share": None, **found, "clock": f"{minutes}:{seconds:02}"}

    @property
    def spends(self) -> bool:
        """Whether it may charge a budget. Killing it could then lose what was paid for."""
        return "budget" in self.request.command.options and self.request.command.verb != "compare"

    def lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self.folder.path(f"{self.name}/lock"))

    def _is_alive(self) -> bool:
        with _probing:
            if process := _started.get(self.folder.root / self.name):
                return process.poll() is None
            try:
                with self.lock().acquire(blocking=False):
                    return False
            except filelock.Timeout:
                return True

    def cancel(self) -> None:
        """Ask the process to stop, and end it if it has not soon after."""
        self.folder.write(f"{self.name}/cancelled", "")
        self._signal(signal.SIGTERM)
        if not self.spends and hasattr(signal, "SIGKILL"):
            threading.Timer(_GRACE_SECONDS, self._signal, [signal.SIGKILL]).start()

    def _signal(self, number: int) -> None:
        # While the process lives, its id cannot be another's.
        with suppress(ProcessLookupError, KeyError):
            if self._is_alive():
                getattr(os, "killpg", os.kill)(self.folder.read(f"{self.name}/process.json")["id"], number)


def stop_jobs(folder: Folder) -> None:
    """Cancel the jobs that this process started, except those that spend ε, which finish by themselves."""
    for place, process in list(_started.items()):
        if place.is_relative_to(folder.root) and process.poll() is None:
            job = Job(folder, place.relative_to(folder.root).as_posix())
            if not job.spends:
                job.cancel()
