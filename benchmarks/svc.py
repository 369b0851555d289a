"""TunedSVC against two peers, on one thread each.

    python benchmarks/svc.py [adult|adult12000|pendigits|shuttle|clusters ...] [--seed N]
    python benchmarks/svc.py grid

A table's name trains the default TunedSVC beside that of the veilfit in VEILFIT_BASELINE, at the same time in
two processes, and compares their processor times. "grid" races GridSearchCV around LIBSVM.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import adult, baseline_python, data_path, timed
from sklearn.datasets import load_digits, make_classification
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import veilfit
from veilfit import TunedSVC

FIT = """
import json, sys, time
import numpy as np
from threadpoolctl import threadpool_limits
from veilfit import TunedSVC

X, y, new, truth = np.load(sys.argv[1]).values()
with threadpool_limits(1):
    TunedSVC([1, 2], [0.1], cv=2).fit(X[:1500], y[:1500])  # Compile.
    start = time.process_time()
    model = TunedSVC(random_state=int(sys.argv[2])).fit(X, y)
    seconds = time.process_time() - start
print(json.dumps([seconds, 100 * model.score(new, truth)]))
"""


def adult_scores(n_rows: int | None = None) -> tuple[Any, ...]:
    train, test = adult()
    release = veilfit.protect(train[:n_rows], label="income", method="pca", seed=0)
    scores, new = release.table, release.key.transform(test)
    labels = (scores.pop("income") == ">50K").to_numpy()
    return scores.to_numpy(), labels, new[scores.columns].to_numpy(), (test["income"] == ">50K").to_numpy()


def split(X: Any, y: Any, n_rows: int) -> tuple[Any, ...]:
    order = np.random.default_rng(0).permutation(len(y))
    X, y = scale(X)[order], pd.factorize(y)[0][order]
    return X[:n_rows], y[:n_rows], X[n_rows : 2 * n_rows], y[n_rows : 2 * n_rows]


def public(name: str, n_rows: int) -> tuple[Any, ...]:
    table = pd.read_csv(data_path(name))
    return split(table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1], n_rows)


def clusters() -> tuple[Any, ...]:
    shape = {"n_informative": 8, "n_clusters_per_class": 6, "flip_y": 0.06, "weights": [0.7]}
    return split(*make_classification(24_000, 20, **shape, random_state=1), 12_000)


TABLES = {
    "adult": adult_scores,
    "adult12000": lambda: adult_scores(12_000),
    "pendigits": lambda: public("numeric/pendigits_all.csv.gz", 10_000),
    "shuttle": lambda: public("scale/shuttle.csv.gz", 15_000),
    "clusters": clusters,
}


def race_baseline(name: str, seed: int) -> None:
    arrays = TABLES[name]()
    without_ours = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "rows.npz"), *arrays)
        runs = [
            subprocess.Popen([python, "-c", FIT, path, str(seed)], stdout=subprocess.PIPE, env=environment)
            for python, environment in ((sys.executable, None), (baseline_python(), without_ours))
        ]
        (ours, accuracy), (theirs, expected) = (json.loads(run.communicate()[0]) for run in runs)
    n_rows, width = arrays[0].shape
    times = f"{ours:.1f} | {theirs:.1f} | {theirs / ours:.1f}"
    print(f"| {name}, {n_rows:,} × {width} | {times} | {accuracy:.2f} | {expected:.2f} |", flush=True)


def race_libsvm(name: str, X: Any, y: Any) -> None:
    Cs, gammas, folds = [1, 4, 16, 64], np.array([1 / 16, 1 / 4, 1]) / X.shape[1], StratifiedKFold(10)
    peer = GridSearchCV(
        OneVsRestClassifier(SVC()), {"estimator__C": Cs, "estimator__gamma": gammas}, cv=folds
    )
    ours, model = timed(lambda: TunedSVC(Cs, gammas, folds).fit(X, y))
    theirs, _ = timed(lambda: peer.fit(X, y))
    gap = np.abs(model.cv_scores_.ravel() - peer.cv_results_["mean_test_score"]).max()
    same = [model.C_, model.gamma_] == list(peer.best_params_.values())
    print(
        f"| {name}, {X.shape[0]:,} × {X.shape[1]} | {ours:.2f} | {theirs:.1f} | {theirs / ours:.0f} "
        f"| {100 * gap:.2f} | {'yes' if same else 'no'} |"
    )


def grid() -> None:
    table = adult()[0][:3000]  # The most rows that TunedSVC cross-validates without sampling.
    X, digits = scale(pd.get_dummies(table.drop(columns="income")).to_numpy(float)), load_digits()
    TunedSVC(cv=2).fit(X[:1000], table["income"][:1000])  # Compile.
    print("| Data | veilfit, s | GridSearchCV, s | Ratio | Largest gap in accuracy, points | Same choice |")
    print("| --- | --- | --- | --- | --- | --- |")
    with threadpool_limits(1):
        race_libsvm("Adult", X, table["income"].to_numpy())
        race_libsvm("digits", scale(digits.data), digits.target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["adult12000", "pendigits", "shuttle", "clusters"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.tables == ["grid"]:
        grid()
        return
    print("| Data | veilfit, s | df52c56, s | Ratio | Accuracy, % | df52c56's, % |")
    print("| --- " * 6 + "|")
    for name in options.tables:
        race_baseline(name, options.seed)


if __name__ == "__main__":
    main()
