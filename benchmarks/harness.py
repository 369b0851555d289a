"""What the benchmarks share: the public data sets, timing, and peak memory."""

import ctypes
import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import pandas as pd
import pyarrow as pa

T = TypeVar("T")

_START = Path.cwd()
"""A benchmark may change its folder."""

ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week"),
    *("native-country", "income"),
]


def data_path(name: str) -> Path:
    """Return a file in the folder that VEILFIT_DATA names."""
    if "VEILFIT_DATA" not in os.environ:
        sys.exit("Set VEILFIT_DATA to the folder of public data sets.")
    return _START / os.environ["VEILFIT_DATA"] / name


def adult() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return Adult's training and test tables, with the same labels in both."""
    options = {"names": ADULT_COLUMNS, "skipinitialspace": True, "na_values": "?"}
    train = pd.read_csv(data_path("adult/adult.data.gz"), **options)
    test = pd.read_csv(data_path("adult/adult.test.gz"), skiprows=1, **options)
    return train, test.assign(income=test["income"].str.rstrip("."))


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """Return the shortest wall-clock time of some runs, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def cpu_timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """Return the least processor time of some runs, which other programs disturb less than the clock's."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def _metered(command: Sequence[str | Path], stream: int | None) -> tuple[float, float]:
    # A child's peak starts at its parent's size, so a small process in between does the measuring.
    meter = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        "print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])"
    )
    report = subprocess.check_output([sys.executable, "-c", meter, *command], stderr=stream)
    user, system, kibibytes = map(float, report.split())
    return user + system, kibibytes * 1024 / 1e6


def measured(command: Sequence[str | Path]) -> tuple[float, float]:
    """Run a command, and return its seconds on the clock and its peak resident megabytes (Linux)."""
    seconds, (_, megabytes) = timed(lambda: _metered(command, None))
    return seconds, megabytes


def command_cost(command: Sequence[str | Path]) -> tuple[float, float]:
    """Run a command silently, and return its processor time and its peak resident megabytes (Linux)."""
    return _metered(command, subprocess.DEVNULL)


def python_cost(work: Callable[[], object]) -> tuple[float, float]:
    """Return a call's processor time, and the megabytes that it adds to this process at its peak (Linux)."""

    def megabytes(field: str) -> float:
        return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) * 1024 / 1e6

    # Memory that earlier calls have freed would be used again, and not counted.
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, (seconds, _) = megabytes("VmRSS:"), cpu_timed(work)
    return seconds, max(megabytes("VmHWM:") - before, 0)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
