"""The compiled kernel loop against scikit-learn's rbf_kernel on BLAS, and against veilfit's own plain path.

Each sums a Gaussian kernel over 1,000 centres for 10,000 rows, on one thread. Times are nanoseconds for a pair.
"""

from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from harness import adult, data_path, timed
from sklearn.datasets import load_svmlight_file
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from veilfit.learners.kernel import kernels

ROWS, CENTRES, BLOCK = 10_000, 1_000, 500


def tables() -> Iterator[tuple[str, Any]]:
    yield "shuttle", scale(pd.read_csv(data_path("scale/shuttle.csv.gz")).iloc[:, :-1].to_numpy(float))
    yield "Adult, one-hot", scale(pd.get_dummies(adult()[0].drop(columns="income")).to_numpy(float))
    yield "w8a, sparse", load_svmlight_file(str(data_path("sparse/w8a.svm.gz")))[0]
    for width in (20, 80, 300):
        yield "generated, dense", np.random.default_rng(0).normal(size=(ROWS, width))


def race(name: str, X: Any) -> None:
    kernel, centres, weights = kernels.Kernel("rbf", 1 / X.shape[1]), X[:CENTRES], np.ones(CENTRES)
    blocks = [X[start : start + BLOCK] for start in range(0, ROWS, BLOCK)]
    ours, found = timed(lambda: kernel.sums(X, centres, weights), 5)
    peer, expected = timed(lambda: [rbf_kernel(rows, centres, kernel.gamma) @ weights for rows in blocks], 3)
    with mock.patch.object(kernels, "_evaluator", return_value=kernels._evaluate_plainly):
        plain, _ = timed(lambda: kernel.sums(X, centres, weights))
    np.testing.assert_allclose(found, np.concatenate(expected))
    times = " | ".join(f"{seconds * 1e9 / ROWS / CENTRES:.1f}" for seconds in (ours, peer, plain))
    print(
        f"| {name}, {X.shape[1]} columns | {times} | {peer / ours:.1f}× | {plain / ours:.1f}× |", flush=True
    )


def main() -> None:
    print("| Data | compiled, ns | scikit-learn, ns | plain, ns | Against scikit-learn | Against plain |")
    print("| --- " * 6 + "|")
    with threadpool_limits(1):
        for name, X in tables():
            race(name, kernels.as_rows(X[:ROWS]))


if __name__ == "__main__":
    main()
