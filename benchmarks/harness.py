"""What the benchmarks share: the public data sets, timing, and peak memory."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import pandas as pd

T = TypeVar("T")

ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week"),
    *("native-country", "income"),
]


def data_path(name: str) -> Path:
    """Return a file in the folder that VEILFIT_DATA names."""
    if "VEILFIT_DATA" not in os.environ:
        sys.exit("Set VEILFIT_DATA to the folder of public data sets.")
    return Path(os.environ["VEILFIT_DATA"]) / name


def baseline_python() -> str:
    """Return the Python that VEILFIT_BASELINE names, in which an earlier veilfit is installed as the peer."""
    if "VEILFIT_BASELINE" not in os.environ:
        sys.exit("Set VEILFIT_BASELINE to the python of an environment that holds veilfit at commit df52c56.")
    return os.environ["VEILFIT_BASELINE"]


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


def measured(command: Sequence[str | Path]) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak resident megabytes (Linux)."""
    # A child's peak starts at its parent's size, so a small process in between does the measuring.
    meter = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    seconds, kibibytes = timed(lambda: subprocess.check_output([sys.executable, "-c", meter, *command]))
    return seconds, int(kibibytes) * 1024 / 1e6
