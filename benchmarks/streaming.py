"""`veilfit protect --method pca` from file to release, against veilfit at commit df52c56.

With --scale, the same table and one of ten times the rows, to show that memory stays flat.
"""

import argparse
import gzip
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import baseline_python, data_path, measured

ROUNDS = 5
"""The two programs take turns, so that a busy spell slows both."""


def write_kdd(path: Path, copies: int) -> int:
    """Write KDD Cup 99 as a CSV file with a header, and return its number of rows."""
    header = ",".join([*pd.read_csv(data_path("kdd99/columns.csv")).iloc[:-1, 0], "label"]).encode() + b"\n"
    rows = gzip.decompress(data_path("kdd99/kddcup.data_10_percent.gz").read_bytes())
    with path.open("wb") as stream:
        stream.writelines([header, *[rows] * copies])
    return copies * rows.count(b"\n")


def protect(python: list[str], table: Path, format: str) -> tuple[float, float, float]:
    """Return the seconds, the peak megabytes of memory, and the megabytes written."""
    with tempfile.TemporaryDirectory() as folder:
        release = Path(folder) / "release"
        words = ["protect", table, "--label", "label", "--method", "pca", "--format", format, "-o", release]
        seconds, memory = measured([*python, "-m", "veilfit", *words])
        return seconds, memory, (release / f"data.{format}").stat().st_size / 1e6


def heading(*names: str) -> None:
    print(f"| {' | '.join(names)} |\n|{' --- |' * len(names)}")


def beside_baseline(table: Path) -> None:
    # -E keeps PYTHONPATH from handing the peer these sources.
    peer = [baseline_python(), "-E"]
    write_kdd(table, 1)
    heading("Format", "Program", "Seconds", "Peak MB", "Written MB", "Times as fast (least)", "Memory ratio")
    for format in ("csv", "parquet"):
        rounds = [
            [protect(python, table, format) for python in (peer, [sys.executable])] for _ in range(ROUNDS)
        ]
        theirs, ours = np.array(rounds).swapaxes(0, 1)
        for program, runs in {"df52c56": theirs, "veilfit": ours}.items():
            seconds, memory, written = np.median(runs, axis=0)
            speed = theirs[:, 0] / runs[:, 0]
            ratios = f"{np.median(speed):.2f} ({speed.min():.2f}) | {memory / np.median(theirs[:, 1]):.2f}"
            print(
                f"| {format} | {program} | {seconds:.1f} | {memory:.0f} | {written:.0f} | {ratios} |",
                flush=True,
            )


def at_scale(table: Path) -> None:
    heading("Rows", "Seconds", "Peak MB", "Time ratio", "Memory ratio")
    runs = [(write_kdd(table, copies), *protect([sys.executable], table, "csv")) for copies in (1, 10)]
    for n_rows, seconds, memory, _ in runs:
        ratios = f"{seconds / runs[0][1]:.2f} | {memory / runs[0][2]:.2f}"
        print(f"| {n_rows:,} | {seconds:.1f} | {memory:.0f} | {ratios} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", action="store_true")
    run = at_scale if parser.parse_args().scale else beside_baseline
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder) / "table.csv")


if __name__ == "__main__":
    main()
