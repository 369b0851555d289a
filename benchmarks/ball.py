"""EnclosingBall against scikit-learn's OneClassSVM (LIBSVM), which solves the same problem.

    python benchmarks/ball.py [adult|shuttle] [hard]

Both get standardised rows and gamma = 1 / columns. LIBSVM has a 2 GB cache, and only ever one thread.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from harness import adult, cpu_timed, data_path, timed
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import OneClassSVM
from threadpoolctl import threadpool_limits

from veilfit import EnclosingBall

TABLES = {
    "adult": lambda: pd.get_dummies(adult()[0].drop(columns="income").fillna("?")),
    "shuttle": lambda: pd.read_csv(data_path("scale/shuttle.csv.gz")).iloc[:, :-1],
}
PREDICTED_ROWS = 20_000


def objective(support: Any, weights: Any, gamma: float) -> float:
    """Return αᵀKα, by neither side's code."""
    weights = weights / weights.sum()
    return float(weights @ rbf_kernel(support, gamma=gamma) @ weights)


def race(task: str, ours: Callable[[], Any], theirs: Callable[[], Any], repeats: int) -> tuple[Any, Any]:
    """Print a line of the table but for its last cell, and return both results."""
    with threadpool_limits(1):
        peer, expected = cpu_timed(theirs, repeats)
        one, found = cpu_timed(ours, 5)
    with threadpool_limits(2):
        two, _ = timed(ours, 5)
    print(f"| {task} | {peer:.2f} | {one:.3f} | {peer / one:.1f}× | {two:.3f} | {peer / two:.1f}× |", end="")
    return found, expected


def compare(name: str, X: Any, nu: float | None) -> None:
    gamma = 1 / X.shape[1]
    # LIBSVM's weights sum to nu × rows, so its default tolerance is too loose for a hard ball.
    peer = OneClassSVM(gamma=gamma, nu=nu or 1 / len(X), tol=1e-3 if nu else 1e-6, cache_size=2000)
    ball, task = EnclosingBall(gamma, nu), f"fit, nu = {nu}" if nu else "fit, hard ball"
    race(f"{name} | {task}", lambda: ball.fit(X), lambda: peer.fit(X), 1 if nu else 2)
    ours = objective(ball.support_vectors_, ball.dual_coef_, gamma)
    theirs = objective(peer.support_vectors_, peer.dual_coef_[0], gamma)
    print(f" objective {abs(ours / theirs - 1):.0e} |", flush=True)
    if nu == 0.1:
        new = X[:PREDICTED_ROWS]
        task = f"{name} | predict {len(new):,} rows"
        found, expected = race(
            task, lambda: ball.decision_function(new), lambda: peer.decision_function(new), 1
        )
        print(f" r² − d² {np.abs(found - 2 * expected / (nu * len(X))).max():.0e} |", flush=True)


def main() -> None:
    print("| data | task | LIBSVM, s | one thread, s | ratio | two threads, s | ratio | difference |")
    print("| --- " * 8 + "|")
    names = [name for name in TABLES if name in sys.argv] or TABLES
    for name in names:
        X = np.ascontiguousarray(scale(TABLES[name]().to_numpy(float)))
        EnclosingBall().fit(X[:500])  # Compile.
        for nu in [None] if "hard" in sys.argv else (0.1, 0.02, None):
            compare(f"{name}, {X.shape[0]:,} × {X.shape[1]}", X, nu)


if __name__ == "__main__":
    main()
