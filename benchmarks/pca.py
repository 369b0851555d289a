"""CorrelationPCA against scikit-learn's scaler plus PCA, in processor time on one thread.

    python benchmarks/pca.py [tall] [sparse] [threshold]

"threshold" takes a minute or more. scikit-learn has no threshold for sparse rows, so its peer is NumPy's
decomposition of the products of the rows, which is the quickest way that a user has.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from harness import adult, cpu_timed, data_path
from sklearn.datasets import load_svmlight_file
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer, StandardScaler
from threadpoolctl import threadpool_limits

from veilfit import CorrelationPCA

ROWS = 1_000_000


def race(title: str, ours: Callable[[], Any], theirs: Callable[[], Any], repeats: int) -> None:
    """Both give their variances, which must agree up to the divisor n or n - 1."""
    (own, found), (peer, expected) = cpu_timed(ours, repeats), cpu_timed(theirs, repeats)
    gap = np.abs(found / found[0] - expected[: len(found)] / expected[0]).max()
    print(f"| {title} | {len(found):,} | {own:.2f} | {peer:.2f} | {peer / own:.1f} | {gap:.0e} |", flush=True)


def tall() -> None:
    one_hot = pd.get_dummies(adult()[0].drop(columns="income").fillna("?")).to_numpy(np.float64)
    X = one_hot[np.random.default_rng(0).integers(len(one_hot), size=ROWS)]
    # For tall input this is scikit-learn's fastest solver: the others decompose the rows themselves.
    peer = make_pipeline(StandardScaler(), PCA(0.85, svd_solver="covariance_eigh"))
    title = f"Adult, {ROWS:,} × {X.shape[1]}"
    race(title, lambda: CorrelationPCA().fit(X).eigenvalues_, lambda: peer.fit(X)[-1].explained_variance_, 2)


def sparse() -> None:
    X = load_svmlight_file(data_path("sparse/sms_spam.svm.gz"))[0]
    pca, peer = CorrelationPCA(max_components=100), make_pipeline(StandardScaler(with_mean=False), PCA(100))
    race("sms_spam", lambda: pca.fit(X).eigenvalues_, lambda: peer.fit(X)[-1].explained_variance_, 5)


def threshold() -> None:
    X = load_svmlight_file(data_path("sparse/sms_spam.svm.gz"))[0]

    def by_numpy() -> Any:
        scaled = StandardScaler(with_mean=False).fit_transform(X)
        return np.linalg.eigh(KernelCenterer().fit_transform((scaled @ scaled.T).toarray()))[0][::-1]

    race("sms_spam, threshold 0.85", lambda: CorrelationPCA().fit(X).eigenvalues_, by_numpy, 1)


if __name__ == "__main__":
    print(
        "| Fit | Components | veilfit, s | Peer, s | Ratio | Largest gap in variance |"
        + "\n"
        + "| --- " * 6
        + "|"
    )
    with threadpool_limits(1):
        for task in (tall, sparse, threshold):
            if task.__name__ in sys.argv or len(sys.argv) == 1:
                task()
