"""CorrelationPCA against scikit-learn's scaler plus PCA, and its memory on wide sparse text."""

import sys

import numpy as np
import pandas as pd
from harness import adult, data_path, measured, timed
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from veilfit import CorrelationPCA

ROWS = 1_000_000
FIT_TEXT = """
import sys
from sklearn.datasets import load_svmlight_file
from veilfit import CorrelationPCA
CorrelationPCA(max_components=100).fit_transform(load_svmlight_file(sys.argv[1])[0])
"""


def main() -> None:
    one_hot = pd.get_dummies(adult()[0].drop(columns="income").fillna("?")).to_numpy(np.float64)
    X = one_hot[np.random.default_rng(0).integers(len(one_hot), size=ROWS)]
    # For tall input this is scikit-learn's fastest solver: the others decompose the rows themselves.
    peer = make_pipeline(StandardScaler(), PCA(0.85, svd_solver="covariance_eigh"))
    print("| Fit | Threads | veilfit, s | scikit-learn, s | Ratio | Largest gap between scores |")
    print("| --- | --- | --- | --- | --- | --- |")
    for threads in (1, 2):
        with threadpool_limits(threads):
            ours, pca = timed(lambda: CorrelationPCA().fit(X), repeats=3)
            theirs, _ = timed(lambda: peer.fit(X), repeats=3)
        scores, expected = pca.transform(one_hot), peer.transform(one_hot) * np.sqrt((ROWS - 1) / ROWS)
        gap = np.abs(scores - expected * np.sign((scores * expected).sum(axis=0))).max()
        print(
            f"| Adult, {ROWS:,} × {X.shape[1]} | {threads} | {ours:.2f} | {theirs:.2f} "
            f"| {theirs / ours:.1f} | {gap:.0e} |"
        )

    seconds, megabytes = measured([sys.executable, "-c", FIT_TEXT, data_path("sparse/sms_spam.svm.gz")])
    print("\n| Whole process | Seconds | Peak MB |\n| --- | --- | --- |")
    print(f"| sms_spam, 5,574 × 8,713, 100 components | {seconds:.1f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
