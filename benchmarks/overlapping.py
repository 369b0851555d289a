"""How well, and how fast, `train` learns from overlapping tables of counts.

    python benchmarks/overlapping.py [adult|awkward|flights|large] [--runs N]

The default is adult. The peer is a logistic regression on the tables' cells that sees every row's label.
"""

import argparse
import itertools
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import adult, data_path, header, measured, row, timed
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder

import veilfit

BANDS = 16


def banded(rows, like):
    """Return the rows as text, with each number that has over 31 values in `like` cut at its quantiles."""
    columns = {}
    for name, values in rows.items():
        if pd.api.types.is_numeric_dtype(values) and like[name].nunique() > 31:
            inner = np.unique(np.quantile(like[name], np.arange(1, BANDS) / BANDS, method="lower"))
            values = pd.cut(values, [-np.inf, *inner, np.inf])
        columns[name] = values.astype(object).fillna("?").map(str)
    return pd.DataFrame(columns)


def publish(rows, labels, order):
    """Return a table of counts for each set of `order` columns."""
    text, classes = banded(rows, rows), pd.get_dummies(labels, dtype=int)
    return [
        classes.groupby([text[name] for name in key]).sum() for key in itertools.combinations(rows, order)
    ]


def with_noise(tables, deviation, seed):
    rng = np.random.default_rng(seed)
    return [table + rng.normal(0, deviation, table.shape).round() for table in tables]


def auc(rows, tables, test, truth, seed, **options):
    model = veilfit.train(rows, counts=tables, seed=seed, **options)
    return roc_auc_score(truth == model.classes[1], model.predict_proba(test)[:, 1])


def peer(rows, labels, test, truth, order):
    def cells(table):
        text = banded(table, rows)
        keys = itertools.combinations(text, order)
        return np.column_stack([pd.util.hash_pandas_object(text[list(key)], index=False) for key in keys])

    encoder = OneHotEncoder(handle_unknown="ignore")
    model = LogisticRegression(C=1 if order == 1 else 0.03, max_iter=500)
    model.fit(encoder.fit_transform(cells(rows)), labels)
    return roc_auc_score(truth, model.decision_function(encoder.transform(cells(test))))


def report(name, scores):
    scores = list(scores)
    row(name, f"{np.mean(scores):.4f}", f"{min(scores):.4f}")


def split(train, test, label):
    return train.drop(columns=label), train[label], test.drop(columns=label), test[label]


def on_adult(seeds):
    rows, labels, *test = split(*adult(), "income")
    tables = publish(rows, labels, 1)
    header("Adult, a table for each column", "mean AUC", "worst")
    report("the peer, with every label", [peer(rows, labels, *test, 1)])
    for deviation in (0, 17, 53):
        scores = (auc(rows, with_noise(tables, deviation, s), *test, s, noise_sd=deviation) for s in seeds)
        report(f"noise of standard deviation {deviation}" if deviation else "exact", scores)


def awkward(seeds):
    rows, labels, *test = split(*adult(), "income")

    def scores(choose, *, counted_too, hide=0):
        for seed in seeds:
            kept = choose(np.random.default_rng(seed).random(len(rows)))
            tables = publish(rows[kept], labels[kept], 1) if counted_too else publish(rows, labels, 1)
            tables = [t.astype(object).mask(t < hide, f"<{hide}") for t in tables]
            yield auc(rows[kept], tables, *test, seed)

    header("Adult, a table for each column", "mean AUC", "worst")
    report("the rows are a tenth of those counted", scores(lambda u: u < 0.1, counted_too=False))
    report("1,000 people", scores(lambda u: u.argsort() < 1000, counted_too=True))
    report(
        "1,000 people, counts under 5 suppressed",
        scores(lambda u: u.argsort() < 1000, counted_too=True, hide=5),
    )
    report("3% in the rare class", scores(lambda u: (labels == "<=50K") | (u < 0.1), counted_too=True))


def on_flights(seeds):
    flights = pd.read_csv(data_path("marginals/flights.csv.gz"))
    rows, labels, *test = split(flights[:90_000], flights[90_000:], "late")
    header("flights, a table for each pair of columns", "mean AUC", "worst")
    report("the peer, with every label", [peer(rows, labels, *test, 2)])
    tables = publish(rows, labels, 2)
    report(f"exact, {sum(map(len, tables)):,} cells", (auc(rows, tables, *test, seed) for seed in seeds))


def write_large(folder, n_rows=1_000_000, n_test=50_000):
    """Write rows of 12 correlated columns, and 50 tables of 4,096 cells. Return test rows and their chances."""
    rng = np.random.default_rng(0)
    shared = rng.integers(64, size=(n_rows + n_test, 1))
    codes = np.where(rng.random((len(shared), 12)) < 0.2, shared, rng.integers(64, size=(len(shared), 12)))
    pairs = list(itertools.combinations(range(12), 2))[:50]
    logits = sum(rng.normal(0, 0.3, 64)[column] for column in codes.T) - 1.5
    logits += sum(rng.normal(0, 0.4, (64, 64))[codes[:, a], codes[:, b]] for a, b in pairs[::5])
    labels, names = rng.random(len(codes)) < expit(logits), np.array([f"v{level}" for level in range(64)])
    rows = pd.DataFrame(
        {f"c{j}": pd.Categorical.from_codes(column, names) for j, column in enumerate(codes.T)}
    )
    rows[:n_rows].to_parquet(folder / "rows.parquet")
    for a, b in pairs:
        cells = (codes[:n_rows, a] * 64 + codes[:n_rows, b]) * 2 + labels[:n_rows]
        index = pd.MultiIndex.from_product([names, names], names=[f"c{a}", f"c{b}"])
        counts = np.bincount(cells, minlength=2 * 64**2).reshape(-1, 2)
        pd.DataFrame(counts, index, ["no", "yes"]).to_csv(folder / f"c{a}-c{b}.csv")
    return rows[n_rows:], labels[n_rows:], logits[n_rows:]


def large(seeds):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        test, truth, logits = write_large(folder)
        flags = [word for path in sorted(folder.glob("*.csv")) for word in ("--counts", path)]
        command = [sys.executable, "-m", "veilfit", "train", folder / "rows.parquet", *flags]
        seconds, megabytes = measured([*command, "--seed", "0", "-o", folder / "model"])
        scores = veilfit.load(folder / "model").predict_proba(test)[:, 1]
        rows = pd.read_parquet(folder / "rows.parquet")
    pairs = list(itertools.combinations(rows, 2))[:50]
    counting, _ = timed(lambda: [rows.groupby(list(pair), observed=True).size() for pair in pairs])
    header(
        "rows",
        "tables",
        "cells",
        "seconds",
        "÷ pandas counting the tables",
        "peak MB",
        "AUC",
        "the truth's AUC",
    )
    figures = f"{seconds:.0f}", f"{seconds / counting:.0f}", f"{megabytes:,.0f}"
    aucs = (f"{roc_auc_score(truth, each):.4f}" for each in (scores, logits))
    row(f"{len(rows):,}", len(pairs), f"{len(pairs) * 64**2:,}", *figures, *aucs)


SECTIONS = {"adult": on_adult, "awkward": awkward, "flights": on_flights, "large": large}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("section", nargs="?", choices=SECTIONS, default="adult")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", veilfit.VeilfitWarning)
    SECTIONS[arguments.section](range(arguments.runs))
