"""How well, and how fast, `ProportionClassifier` learns from counts.

    python benchmarks/proportion.py [adult] [speed] [others] [epsilon]

With no argument, every section runs. Groups are random, and the settings are the defaults.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from harness import adult, data_path
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import veilfit

SEEDS = range(5)


def random_groups(labels, size, seed):
    """Return the arguments of ``fit``: groups of `size` rows, with any remainder spread over them."""
    groups = np.random.default_rng(seed).permutation(len(labels)) % (len(labels) // size)
    return {"groups": groups, "counts": pd.crosstab(groups, np.asarray(labels))}


def from_counts(X, known, seed=0):
    return veilfit.ProportionClassifier(random_state=seed).fit(X, **known)


def from_labels(X, labels, weights=None, **options):
    return LGBMClassifier(n_jobs=1, verbosity=-1, **options).fit(X, labels, sample_weight=weights)


def from_shares(X, known, **options):
    """Fit LightGBM to a copy of each row per class, weighted by that class's share of the row's group."""
    counts = known["counts"]
    shares = counts.div(counts.sum(axis=1), axis=0).loc[known["groups"]].to_numpy()
    rows, classes = np.nonzero(shares)
    return from_labels(X[rows], counts.columns[classes], shares[rows, classes], **options)


def quality(model, X, labels):
    """Return the accuracy in percent, and the mean one-against-rest AUC."""
    shares, is_class = model.predict_proba(X), np.asarray(labels)[:, None] == model.classes_
    return 100 * is_class[np.arange(len(shares)), shares.argmax(axis=1)].mean(), roc_auc_score(
        is_class, shares
    )


def show(name, results):
    (accuracy, auc), (deviation, _) = np.mean(results, axis=0), np.std(results, axis=0)
    spread = f"± {deviation:.2f}" if len(results) > 1 else ""
    print(f"  {name:<28} accuracy {accuracy:6.2f} {spread:<7} AUC {auc:.4f}", flush=True)


def adult_arrays():
    """Return rows and labels for training and for testing, with text as categories for LightGBM's sake."""
    train, test = adult()
    rows = pd.concat([train, test], ignore_index=True)
    labels = rows.pop("income").to_numpy()
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    return rows[: len(train)], labels[: len(train)], rows[len(train) :], labels[len(train) :]


def seconds(work, *arguments):
    """Return the processor time of one call. Everything here runs on one thread."""
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def accuracy_on_adult():
    print(f"Adult, tested on adult.test; mean of {len(SEEDS)} seeds")
    X, labels, *test = adult_arrays()
    show("every label (LightGBM)", [quality(from_labels(X, labels), *test)])
    for size in (8, 32, 128, 512):
        models = (from_counts(X, random_groups(labels, size, seed), seed) for seed in SEEDS)
        show(f"groups of {size}", [quality(model, *test) for model in models])


def speed():
    print("Time of one fit on Adult, beside a default LightGBM fit to the labels")
    X, labels, *_ = adult_arrays()
    from_counts(X[:500], random_groups(labels[:500], 8, 0))  # Loads the compiled loops.
    peer = min(seconds(from_labels, X, labels) for _ in range(3))
    for size in (8, 32, 128, 512):
        ours = seconds(from_counts, X, random_groups(labels, size, 0))
        print(
            f"  groups of {size:<4} {ours:5.2f} s = {ours / peer:4.1f} x LightGBM's {peer:.2f} s", flush=True
        )

    print("Growth with rows: a logistic model of 12 columns with one interaction, groups of 32")
    for n_rows in (16_000, 64_000, 256_000):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n_rows, 12))
        labels = X[:, :4].sum(axis=1) + X[:, 4] * X[:, 5] + rng.logistic(size=n_rows) > 1
        ours, peer = seconds(from_counts, X, random_groups(labels, 32, 0)), seconds(from_labels, X, labels)
        print(
            f"  {n_rows:>7,} rows {ours:6.2f} s = {1e6 * ours / n_rows:4.0f} µs a row = {ours / peer:4.1f} x LightGBM",
            flush=True,
        )


def other_data():
    shuttle = pd.read_csv(data_path("scale/shuttle.csv.gz"))
    words, is_spam = load_svmlight_file(str(data_path("sparse/sms_spam.svm.gz")))
    # LightGBM's defaults diverge on shuttle's rarest classes, so its leaves are given a small penalty.
    for name, X, labels, options in (
        ("shuttle", shuttle.iloc[:, :-1].to_numpy(float), shuttle.iloc[:, -1].to_numpy(), {"reg_lambda": 1}),
        ("sms_spam", sparse.csr_matrix(words), is_spam, {}),
    ):
        X, test_X, labels, test_labels = train_test_split(X, labels, stratify=labels, random_state=0)
        print(f"{name}: {X.shape[0]:,} rows to train, {test_X.shape[0]:,} to test; one seed")
        show("every label (LightGBM)", [quality(from_labels(X, labels, **options), test_X, test_labels)])
        for size in (8, 32):
            known = random_groups(labels, size, 0)
            show(f"groups of {size}", [quality(from_counts(X, known), test_X, test_labels)])
            show(
                "  rows given their shares", [quality(from_shares(X, known, **options), test_X, test_labels)]
            )


def accuracy_by_epsilon():
    print("Adult through the groups release, groups of 32; mean of 3 releases, whose noise is never seeded")
    train, test = adult()
    for epsilon in (0.1, 0.3, 1, 3, None):
        results = []
        for _ in range(3):
            release = veilfit.protect(train, label="income", method="groups", group_size=32, epsilon=epsilon)
            predicted = veilfit.train(release).predict(test.drop(columns="income"))
            accuracy = 100 * (predicted["prediction"] == test["income"]).mean()
            results.append((accuracy, roc_auc_score(test["income"] == ">50K", predicted["p_>50K"])))
        show("exact counts" if epsilon is None else f"epsilon {epsilon}", results)


SECTIONS = {"adult": accuracy_on_adult, "speed": speed, "others": other_data, "epsilon": accuracy_by_epsilon}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    chosen = parser.parse_args().sections or list(SECTIONS)
    if not set(chosen) <= set(SECTIONS):
        parser.error(f"the sections are {', '.join(SECTIONS)}")
    warnings.simplefilter("ignore", veilfit.VeilfitWarning)
    with threadpool_limits(1):
        for section in chosen:
            SECTIONS[section]()
