"""TunedSVC against GridSearchCV around LIBSVM, on one thread each."""

from typing import Any

import numpy as np
import pandas as pd
from harness import adult, timed
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from veilfit import TunedSVC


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


def main() -> None:
    table = adult()[0][:3000]  # The most rows that TunedSVC cross-validates without sampling.
    X, digits = scale(pd.get_dummies(table.drop(columns="income")).to_numpy(float)), load_digits()
    TunedSVC(cv=2).fit(X[:1000], table["income"][:1000])  # Compile.
    print("| Data | veilfit, s | GridSearchCV, s | Ratio | Largest gap in accuracy, points | Same choice |")
    print("| --- | --- | --- | --- | --- | --- |")
    with threadpool_limits(1):
        race_libsvm("Adult", X, table["income"].to_numpy())
        race_libsvm("digits", scale(digits.data), digits.target)


if __name__ == "__main__":
    main()
