"""The releases of new rows: what `train` learns from them, and how faithful they are.

    python benchmarks/synthetic.py [--method pca] [--epsilon E] [--runs N] [TABLE ...]

Each run holds out another quarter of the rows, or of the people. Files are bare, except that nafld has declared
bounds. `census` and `census_ten` have their codebook, and are released whole. aim.py runs the peer.
"""

import argparse
import warnings

import census
import numpy as np
import pandas as pd
from harness import adult, cpu_timed, data_path
from sklearn.linear_model import LogisticRegression

import veilfit
from veilfit.study.fidelity import distances

FILES = {
    "nafld": "clinical/nafld.csv.gz",
    "nhanes": "clinical/nhanes.csv.gz",
    "visits": "clinical/visits.csv.gz",
    "magic": "numeric/magic.csv.gz",
    "pendigits": "numeric/pendigits_all.csv.gz",
    "optdigits": "numeric/optdigits.csv.gz",
    "shuttle": "scale/shuttle.csv.gz",
    "breast_cancer": "meb/breast_cancer.csv",
    "landsat": "meb/landsat.csv",
    # These three took no part in the tuning.
    "flights": "marginals/flights.csv.gz",
    "skin": "scale/skin.csv.gz",
    "waveform": "meb/waveform.csv",
}
DIAGNOSES = ["stroke", "mi", "afib", "hf"]
FLAGS = ["male", "nafld", "diabetes", "htn", "dyslip", *DIAGNOSES]
NAFLD_SCHEMA = {
    "columns": {name: {"type": "integer", "bounds": [0, 1]} for name in FLAGS}
    | {"age": {"type": "integer", "bounds": [18, 100]}, "height": {"type": "integer", "bounds": [120, 220]}}
    | {"weight": {"bounds": [30, 200]}, "bmi": {"bounds": [9, 90]}, "died": {"categories": ["no", "yes"]}}
}


def effects(train, released, test):
    """Return each diagnosis's adjusted odds ratio, and the risk after a stroke, over those from the real rows."""
    names, figures = ["age", *FLAGS], []
    for rows in (released, train):
        fitted = LogisticRegression(C=np.inf, solver="newton-cholesky")
        fitted.fit(rows[names].astype(float).fillna(0), rows["died"] == "yes")
        risk = fitted.predict_proba(test.loc[test["stroke"] == 1, names].astype(float))[:, 1].mean()
        figures.append(np.append(np.exp(fitted.coef_[0][-len(DIAGNOSES) :]), risk))
    return dict(zip([*DIAGNOSES, "risk after a stroke"], figures[0] / figures[1], strict=True))


def census_trial(name, options):
    table = census.rows()[census.TEN] if name == "census_ten" else census.rows()
    options = options | {"label": census.LABEL, "delta": census.DELTA, "schema": census.codebook(table)}
    seconds, release = cpu_timed(lambda: veilfit.protect(table, **options))
    figures = {"pair distance": census.pair_distance(table, release.table), "seconds": seconds}
    return figures | (
        {"impossible": census.impossible(release.table).any(axis=1).mean()} if name == "census" else {}
    )


def trial(name, run, options):
    if name.startswith("census"):
        return census_trial(name, options)
    table = adult()[0] if name == "adult" else pd.read_csv(data_path(FILES[name]))
    people, label = table["id"] if name == "visits" else table.index.to_series(), table.columns[-1]
    held = people.isin(np.random.default_rng(run).permutation(people.unique())[: people.nunique() // 4])
    train, test = table[~held], table[held]
    options = options | {"visits": {"person": "id"}, "nafld": {"schema": NAFLD_SCHEMA}}.get(name, {})
    # A plane's tail number is no person's.
    options |= {"keep": "tailnum"} if name == "flights" else {}
    seconds, release = cpu_timed(lambda: veilfit.protect(train, label=label, **options))
    model = veilfit.train(release)
    found = model.evaluate(test, release.key)
    figures = {
        "accuracy": found.accuracy,
        "AUC": found.auc,
        "classes": len(model.classes),
        "seconds": seconds,
    }
    if options["method"] == "synthetic":
        real = veilfit.read_table(train.drop(columns=options.get("person", [])))
        figures["pair distance"] = distances(real, release.table).pair
    if len(model.classes) == 2:
        rare = train[label].value_counts().index[-1]
        risks = np.asarray(model.predict_proba(test, release.key))[:, list(model.classes).index(rare)]
        figures["mean risk over true"] = risks.mean() / (train[label] == rare).mean()
    return figures | (
        effects(train, release.table, test) if name == "nafld" and "pair distance" in figures else {}
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tables", nargs="*", default=["adult", "census", "census_ten", *FILES])
    parser.add_argument("--method", default="synthetic")
    parser.add_argument("--epsilon", type=float, default=1.0)
    parser.add_argument("--runs", type=int, default=10)
    given = parser.parse_args()
    for name in given.tables:
        runs = [
            trial(name, run, {"method": given.method, "epsilon": given.epsilon}) for run in range(given.runs)
        ]
        summary = pd.DataFrame(runs).agg(["mean", "median", "min", "max"]).T.round(4)
        print(f"\n{name}, epsilon {given.epsilon:g}, {given.runs} runs\n{summary}", flush=True)
