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
    print(f"Adult, one-hot, resampled to {X.shape[0]:,} x {X.shape[1]}")
    # For tall input this is scikit-learn's fastest solver: the others decompose the rows themselves.
    peer = make_pipeline(StandardScaler(), PCA(0.85, svd_solver="covariance_eigh"))
    for threads in (1, 2):
        with threadpool_limits(threads):
            ours, pca = timed(lambda: CorrelationPCA().fit(X), repeats=3)
            theirs, _ = timed(lambda: peer.fit(X), repeats=3)
        print(f"  threads {threads}: {ours:.2f} s, scikit-learn {theirs:.2f} s, ratio {theirs / ours:.1f}")
    gap = np.abs(pca.explained_variance_ratio_ - peer[-1].explained_variance_ratio_).max()
    print(f"  {pca.n_components_} components; their shares of the variance differ by at most {gap:.0e}")

    seconds, megabytes = measured([sys.executable, "-c", FIT_TEXT, data_path("sparse/sms_spam.svm.gz")])
    print(f"sms_spam, 100 components, whole process: {seconds:.1f} s, peak {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
