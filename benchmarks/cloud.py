"""The calibrated ball on large clouds: time and memory as rows grow, and the reduced cloud against the exact.

    python benchmarks/cloud.py [scale|error]

70% of the rows form the cloud, whose purity is 0.85. Everything runs on one thread, in processor time.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import adult, data_path, measured
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from veilfit import EnclosingBall, VeilfitWarning

CLOUD_SHARE, PURITY = 0.7, 0.85
ROWS, NEW_ROWS = 20_000, 10_000


def generate(n_rows: int) -> Any:
    """Return 20 normal columns, shifted by 1 in the cloud's outsiders."""
    X = np.random.default_rng(0).normal(size=(n_rows, 20))
    X[: round(n_rows * CLOUD_SHARE * (1 - PURITY))] += 1
    return X


def fit(ball: EnclosingBall, X: Any) -> float:
    """Fit with the first rows as the cloud, and return the seconds."""
    start = time.process_time()
    ball.fit(X, cloud=np.arange(len(X)) < CLOUD_SHARE * len(X), proportion=PURITY)
    return time.process_time() - start


def fit_alone(n_rows: int, report: Path) -> None:
    """Run in a process of its own, so that the peak memory is that of one size."""
    X, ball = generate(n_rows), EnclosingBall()
    fit(ball, X[:5000])  # Load the compiled code.
    fitting, start = fit(ball, X), time.process_time()
    ball.predict(X[:100_000])
    np.savetxt(report, [fitting, time.process_time() - start, ball.cloud_error_])


def scaling() -> None:
    print("| rows × 20 | fit, s | against 100,000 | predict 100,000 rows, s | peak MB | `cloud_error_` |")
    print("| --- " * 6 + "|")
    first = None
    for n_rows in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder) / "report.txt"
            _, megabytes = measured([sys.executable, __file__, "fit", str(n_rows), report])
            fitting, predicting, error = np.loadtxt(report)
        first = first or fitting
        cells = f"{fitting:.1f} | {fitting / first:.1f}× | {predicting:.2f} | {megabytes:.0f} | {error:.0e}"
        print(f"| {n_rows:,} | {cells} |", flush=True)


def compare(name: str, rows: Any, narrowing: int) -> None:
    rows = np.random.default_rng(0).permutation(rows)
    X, new, gamma = rows[:ROWS], rows[ROWS : ROWS + NEW_ROWS], narrowing / rows.shape[1]
    for nu in (None, 0.1):
        exact, reduced = EnclosingBall(gamma, nu, max_cloud_rows=None), EnclosingBall(gamma, nu)
        fit(exact, X)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", VeilfitWarning)  # The table shows the error that it warns of.
            fit(reduced, X)
        expected, found = exact.decision_function(new), reduced.decision_function(new)
        cells = [
            name,
            f"{narrowing} / {rows.shape[1]}",
            nu or "hard",
            f"{np.mean(expected >= 0):.1%}",
            f"{np.mean((found >= 0) == (expected >= 0)):.2%}",
            f"{np.sqrt(np.mean((found - expected) ** 2)) / expected.std():.0e}",
            f"{reduced.cloud_error_:.0e}",
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def errors() -> None:
    print("| data | gamma | nu | new rows inside | same prediction | error of r² − d² | `cloud_error_` |")
    print("| --- " * 7 + "|")
    tables = {
        "generated": generate(ROWS + NEW_ROWS),
        "adult": pd.get_dummies(adult()[0].drop(columns="income").fillna("?")),
        "shuttle": pd.read_csv(data_path("scale/shuttle.csv.gz")).iloc[:, :-1],
    }
    for name, table in tables.items():
        for narrowing in (1, 4):
            compare(name, scale(np.asarray(table, dtype=float)), narrowing)


def main() -> None:
    with threadpool_limits(1):
        if sys.argv[1:2] == ["fit"]:
            fit_alone(int(sys.argv[2]), Path(sys.argv[3]))
            return
        for part in sys.argv[1:] or ("scale", "error"):
            {"scale": scaling, "error": errors}[part]()
            print()


if __name__ == "__main__":
    main()
