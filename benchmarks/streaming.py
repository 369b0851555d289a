"""Reading a CSV file, and turning it into a `pca` release, against pandas and scikit-learn.

With --scale, one table and one of ten times the rows, to show that memory stays flat.
"""

import argparse
import gzip
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import adult, data_path, measured
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import veilfit

ROWS, TURNS = 400_000, 3
"""The two programs take turns, so that a busy spell slows both."""


def tables() -> dict[str, tuple[pd.DataFrame, str]]:
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(ROWS, 6)) @ rng.normal(size=(6, 20)) + rng.normal(size=(ROWS, 20))
    measurements = pd.DataFrame(numbers.round(4)).add_prefix("v").assign(y=numbers[:, 0] > 0)
    resampled = partial(pd.DataFrame.sample, n=ROWS, replace=True, random_state=0)
    return {
        "Adult": (resampled(adult()[0]), "income"),
        "nhanes": (resampled(pd.read_csv(data_path("clinical/nhanes.csv.gz"))), "diabetes"),
        "20 measurements": (measurements, "y"),
    }


def release(path: Path, label: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        veilfit.protect(path, label=label, method="pca").save(Path(folder, "release"), format="parquet")


def release_by_hand(path: Path, label: str) -> None:
    table = pd.read_csv(path)
    labels, encoded = table.pop(label), pd.get_dummies(table, dtype=float)
    scores = PCA(0.85).fit_transform(StandardScaler().fit_transform(encoded.fillna(encoded.mean())))
    with tempfile.TemporaryDirectory() as folder:
        rows = pd.DataFrame(scores).add_prefix("pc").assign(label=labels).sample(frac=1)
        rows.to_parquet(Path(folder, "data.parquet"), index=False)


def processor_time(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def row(name: str, ours: Callable[[], object], peer: Callable[[], object]) -> None:
    seconds = np.array([[processor_time(ours), processor_time(peer)] for _ in range(TURNS)])
    ratios, (mine, theirs) = seconds[:, 1] / seconds[:, 0], np.median(seconds, axis=0)
    print(
        f"| {name} | {mine:.2f} | {theirs:.2f} | {np.median(ratios):.2f} ({ratios.min():.2f}) |", flush=True
    )


def beside_peers(path: Path) -> None:
    print("| Work | veilfit, s | Peer, s | Ratio (least) |\n| --- | --- | --- | --- |")
    for name, (table, label) in tables().items():
        table.to_csv(path, index=False)
        row(
            f"`read_table`, {name}",
            partial(veilfit.read_table, path),
            partial(pd.read_csv, path, engine="pyarrow"),
        )
        if name != "nhanes":  # The peer would hold a column for each of its bedtimes, several times over.
            row(f"`pca`, {name}", partial(release, path, label), partial(release_by_hand, path, label))


def at_scale(path: Path) -> None:
    header = ",".join([*pd.read_csv(data_path("kdd99/columns.csv")).iloc[:-1, 0], "label"]).encode() + b"\n"
    rows = gzip.decompress(data_path("kdd99/kddcup.data_10_percent.gz").read_bytes())
    print("| Rows | Seconds | Peak MB |\n| --- | --- | --- |")
    for copies in (1, 10):
        with path.open("wb") as stream:
            stream.writelines([header, *[rows] * copies])
        words = [
            "protect",
            path,
            "--label",
            "label",
            "--method",
            "pca",
            "-o",
            path.with_name(f"release{copies}"),
        ]
        seconds, memory = measured([sys.executable, "-m", "veilfit", *words])
        n_rows = copies * rows.count(b"\n")
        print(f"| {n_rows:,} | {seconds:.1f} | {memory:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", action="store_true")
    run = at_scale if parser.parse_args().scale else beside_peers
    warnings.simplefilter("ignore", veilfit.VeilfitWarning)
    with tempfile.TemporaryDirectory() as folder:
        run(Path(folder) / "table.csv")


if __name__ == "__main__":
    main()
