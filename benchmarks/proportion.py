"""How well, and how fast, `ProportionClassifier` learns from counts.

    python benchmarks/proportion.py [adult|others|epsilon|classes]

The default is adult. Groups are random, and the settings are the defaults.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from harness import adult, cpu_timed, data_path, header, row
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import veilfit

SEEDS, SIZES = range(3), (8, 32, 128, 512)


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


def summary(results):
    """Return the mean accuracy, with its standard deviation if there are several, and the mean AUC."""
    accuracies, aucs = np.transpose(results)
    spread = f" ± {accuracies.std(ddof=1):.2f}" if len(results) > 1 else ""
    return f"{accuracies.mean():.2f}{spread}", f"{aucs.mean():.4f}"


def adult_arrays():
    """Return rows and labels for training and for testing, with text as categories for LightGBM's sake."""
    train, test = adult()
    rows = pd.concat([train, test], ignore_index=True)
    labels = rows.pop("income").to_numpy()
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    return rows[: len(train)], labels[: len(train)], rows[len(train) :], labels[len(train) :]


def accuracy_on_adult():
    X, labels, *test = adult_arrays()
    header("Adult", "accuracy, %", "AUC")
    row("every label (LightGBM)", *summary([quality(from_labels(X, labels), *test)]))
    for size in SIZES:
        models = (from_counts(X, random_groups(labels, size, seed), seed) for seed in SEEDS)
        row(f"groups of {size}", *summary([quality(model, *test) for model in models]))
    samples = (np.random.default_rng(seed).choice(len(X), len(X) // 32, replace=False) for seed in SEEDS)
    models = (from_counts(X.iloc[rows], {"y": labels[rows]}) for rows in samples)
    row("the labels of one row in 32, and no counts", *summary([quality(model, *test) for model in models]))


def other_data():
    shuttle = pd.read_csv(data_path("scale/shuttle.csv.gz"))
    words, is_spam = load_svmlight_file(str(data_path("sparse/sms_spam.svm.gz")))
    header("data", "learner", "accuracy, %", "AUC")
    # LightGBM's defaults diverge on shuttle's rarest classes, so its leaves are given a small penalty.
    for name, X, labels, options in (
        ("shuttle", shuttle.iloc[:, :-1].to_numpy(float), shuttle.iloc[:, -1].to_numpy(), {"reg_lambda": 1}),
        ("sms_spam", sparse.csr_matrix(words), is_spam, {}),
    ):
        X, test_X, labels, test_labels = train_test_split(X, labels, stratify=labels, random_state=0)
        models = {"every label (LightGBM)": from_labels(X, labels, **options)}
        for size in (8, 32):
            known = random_groups(labels, size, 0)
            models[f"groups of {size}"] = from_counts(X, known)
            models[f"groups of {size}, rows given their shares (LightGBM)"] = from_shares(X, known, **options)
        for learner, model in models.items():
            row(name, learner, *summary([quality(model, test_X, test_labels)]))


def accuracy_by_epsilon():
    train, test = adult()
    header("ε, for Adult in groups of 32", "accuracy, %", "AUC")
    for epsilon in (0.3, 1, 3):
        results = []
        for seed in SEEDS:  # The noise is never seeded, so these figures vary from run to run.
            options = {"group_size": 32, "epsilon": epsilon, "seed": seed}
            release = veilfit.protect(train, label="income", method="groups", **options)
            evaluation = veilfit.train(release, seed=seed).evaluate(test)
            results.append((100 * evaluation.accuracy, evaluation.auc))
        row(epsilon, *summary(results))


def many_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 10))
    labels = (X @ rng.normal(size=(10, 50)) + rng.gumbel(size=(len(X), 50))).argmax(axis=1)
    X, test_X, labels, test_labels = train_test_split(X, labels, test_size=0.5, random_state=0)
    from_counts(X[:200], random_groups(labels[:200] % 3, 20, 0))  # Loads the compiled loops.
    header("50 classes, 5,000 rows", "accuracy, %", "seconds")
    for name, fit in (
        ("every label (LightGBM)", lambda: from_labels(X, labels, reg_lambda=1)),
        ("groups of 20", lambda: from_counts(X, random_groups(labels, 20, 0))),
    ):
        spent, model = cpu_timed(fit)
        row(name, f"{100 * model.score(test_X, test_labels):.1f}", f"{spent:.1f}")


SECTIONS = {
    "classes": many_classes,
    "adult": accuracy_on_adult,
    "others": other_data,
    "epsilon": accuracy_by_epsilon,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("section", nargs="?", choices=SECTIONS, default="adult")
    warnings.simplefilter("ignore", veilfit.VeilfitWarning)
    with threadpool_limits(1):
        SECTIONS[parser.parse_args().section]()
