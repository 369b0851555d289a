"""`train --epsilon` beside `train` on the real rows and DP-EBM, and the coverage of its intervals.

python benchmarks/private.py accuracy [--runs 10] [--peer] TABLE[:EPSILON,...] ...
python benchmarks/private.py intervals [--runs 200] TABLE[:EPSILON,...] ...
python benchmarks/private.py scale

The peer needs `pip install interpret-core`.
"""

import argparse
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import adult, cpu_timed, data_path, measured
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import veilfit

FILES = {
    "magic": "numeric/magic.csv.gz",
    "nhanes": "clinical/nhanes.csv.gz",
    "nafld": "clinical/nafld.csv.gz",
    "visits": "clinical/visits.csv.gz",
    "pendigits": "numeric/pendigits_all.csv.gz",
    "optdigits": "numeric/optdigits.csv.gz",
    "sms_spam": "sparse/sms_spam.svm.gz",
    "w8a": "sparse/w8a.svm.gz",
    # These three had no part in choosing any setting.
    "flights": "marginals/flights.csv.gz",
    "skin": "scale/skin.csv.gz",
    "waveform": "meb/waveform.csv",
}


def load(name: str) -> tuple[Any, Any]:
    """Return a table's attributes, and its classes as 0, 1 and so on."""
    if ".svm" in FILES.get(name, ""):
        X, y = load_svmlight_file(data_path(FILES[name]))
    else:
        X = pd.concat(adult(), ignore_index=True) if name == "adult" else pd.read_csv(data_path(FILES[name]))
        y = X.pop(X.columns[-1])
    return X, pd.factorize(y, sort=True)[0]


def private(X: Any, y: Any, epsilon: float, **options: Any) -> veilfit.Model:
    """Only the classes are declared."""
    schema = {"columns": {"label": {"categories": list(range(y.max() + 1))}}}
    return veilfit.train(X, label=y, epsilon=epsilon, schema=schema, **options)


def dp_ebm(X: pd.DataFrame, y: Any, epsilon: float) -> Any:
    """The peer is given each number's true bounds. It takes no missing values, so those are filled in."""
    from interpret.privacy import DPExplainableBoostingClassifier

    numbers = X.select_dtypes("number")
    filling = {name: numbers[name].median() if name in numbers else "missing" for name in X}
    peer = DPExplainableBoostingClassifier(
        epsilon=epsilon,
        delta=1e-6,
        feature_types=["continuous" if name in numbers else "nominal" for name in X],
        privacy_bounds={name: (column.min(), column.max()) for name, column in numbers.items()},
        n_jobs=1,
    ).fit(X.fillna(filling), y)
    return argparse.Namespace(predict_proba=lambda rows: peer.predict_proba(rows.fillna(filling)))


def score(model: Any, X: Any, y: Any) -> float:
    chances = model.predict_proba(X)
    return roc_auc_score(y, chances[:, 1]) if chances.shape[1] == 2 else (chances.argmax(axis=1) == y).mean()


def accuracy(name: str, epsilons: list[float], options: argparse.Namespace) -> None:
    """Each run holds out another quarter. The score is the AUC of two classes, or the accuracy of more."""
    X, y = load(name)
    fits = {f"ε = {epsilon:g}": partial(private, epsilon=epsilon) for epsilon in epsilons if epsilon}
    if options.peer:
        fits |= {
            f"DP-EBM, ε = {epsilon:g}": partial(dp_ebm, epsilon=epsilon) for epsilon in epsilons if epsilon
        }
    if 0 in epsilons:
        fits["real rows"] = lambda X, y: veilfit.train(X, label=y, seed=0)
    for title, fit in fits.items():
        scores, seconds = [], []
        for run in range(options.runs):
            rows, new, labels, truth = train_test_split(X, y, test_size=0.25, random_state=run, stratify=y)
            took, model = cpu_timed(partial(fit, rows, labels))
            scores, seconds = [*scores, score(model, new, truth)], [*seconds, took]
        print(
            f"{name}, {title}: {np.mean(scores):.4f} ({min(scores):.4f}), {np.median(seconds):.1f} s",
            flush=True,
        )


def effects(model: veilfit.Model) -> pd.DataFrame:
    """Return each number's log odds ratio and its standard error."""
    ratios = [each for each in model.explain(1).to_dict()["odds_ratios"] if each["level"] is None]
    logs = np.log([[each["odds_ratio"], *each["interval"]] for each in ratios]).reshape(-1, 3)
    found = {"effect": logs[:, 0], "error": (logs[:, 2] - logs[:, 1]) / (2 * 1.96)}
    return pd.DataFrame(found, [each["column"] for each in ratios])


def intervals(name: str, epsilons: list[float], options: argparse.Namespace) -> None:
    """Resample people, and ask how often an interval holds the coefficient of the whole table."""
    X, y = load(name)
    X = X.drop(columns=options.drop)
    by_person = {"person": "id"} if "id" in X else {}
    people = list(X.groupby("id").indices.values()) if by_person else np.arange(len(X))[:, None]
    truth = effects(veilfit.train(X, label=y, classifier="logistic", **by_person))
    size = options.rows or len(people)
    for epsilon in epsilons:
        fits = []
        for run in range(options.runs):
            drawn = [people[each] for each in np.random.default_rng(run).integers(len(people), size=size)]
            rows = X.iloc[places := np.concatenate(drawn)]
            if by_person:
                rows = rows.assign(id=np.repeat(np.arange(size), list(map(len, drawn))))
            model = private(rows, y[places], epsilon, classifier="logistic", **by_person)
            fits.append(effects(model).reindex(truth.index))
        found, errors = np.array(fits).transpose(2, 0, 1)
        # A column with no coefficient makes no claim, and so no wrong one.
        covered = 1 - (np.abs(found - truth["effect"].to_numpy()) > 1.96 * errors).mean(axis=0)
        wider = (
            np.median(np.nan_to_num(errors, nan=np.inf), axis=0)
            / truth["error"]
            * np.sqrt(size / len(people))
        )
        print(f"{name}, {size:,} people, ε = {epsilon:g}")
        print(pd.DataFrame({"covered": covered, "wider": wider}).T.round(2).to_string(), flush=True)


def scale() -> None:
    """Time the command and take its peak memory, on Adult's rows repeated."""
    table = pd.concat(adult())
    with tempfile.TemporaryDirectory() as folder:
        for copies in (1, 10, 20):
            pd.concat([table] * copies).to_csv(path := Path(folder) / "table.csv", index=False)
            words = ["train", path, "--label", "income", "--epsilon", "1", "-o", f"{folder}/{copies}"]
            seconds, megabytes = measured([sys.executable, "-m", "veilfit", *words])
            print(f"{copies * len(table):,} rows: {seconds:.0f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["accuracy", "intervals", "scale"])
    parser.add_argument("tables", nargs="*", help="An epsilon of 0 stands for the real rows.")
    parser.add_argument("--runs", type=int)
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--rows", type=int, help="The people in each resample.")
    parser.add_argument("--drop", action="append", default=[])
    given = parser.parse_intermixed_args()
    given.runs = given.runs or (200 if given.part == "intervals" else 10)
    warnings.simplefilter("ignore")
    if given.part == "scale":
        scale()
    for name, _, listed in (table.partition(":") for table in given.tables):
        run = accuracy if given.part == "accuracy" else intervals
        run(name, [float(each) for each in (listed or "1").split(",")], given)
