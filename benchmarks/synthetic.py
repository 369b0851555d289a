"""The releases of new rows: what `train` learns from them, how faithful they are, and their speed.

    python benchmarks/synthetic.py [--method pca] [--epsilon E] [--runs N] [--peer-runs N] [TABLE ...]
    python benchmarks/synthetic.py --mst PYTHON

Each run holds out another quarter of the rows, or of the people. Files are bare, with no schema. The peer is
veilfit at df52c56, on the first splits. `--mst` runs OpenDP's MST synthesiser under PYTHON, which needs
`pip install "opendp[mbi]" pandas`.
"""

import argparse
import json
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import adult, baseline_python, data_path, timed

TABLES = {
    "nhanes": "clinical/nhanes.csv.gz",
    "visits": "clinical/visits.csv.gz",
    "adult": None,
    "adult_published_split": None,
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
MST_RHO = 0.0244
"""Epsilon 1 at delta 1e-6. At some other values, rounding makes OpenDP 0.16 overrun its own budget."""
ADULT_BOUNDS = {
    "age": [0, 100],
    "fnlwgt": [0, 1_500_000],
    "education-num": [1, 16],
    "capital-gain": [0, 100_000],
    "capital-loss": [0, 5_000],
    "hours-per-week": [0, 100],
}


def adult_schema(table):
    """Round bounds, and the categories, which the publisher lists."""
    columns = {name: {"type": "integer", "bounds": bounds} for name, bounds in ADULT_BOUNDS.items()}
    others = [name for name in table if name not in columns]
    return {
        "columns": columns | {name: {"categories": sorted(table[name].dropna().unique())} for name in others}
    }


def scores(data, test, **options):
    import veilfit

    found = veilfit.train(data, classifier="boost", **options).evaluate(test)
    return 100 * found.accuracy, found.auc


def split(name, run):
    """Return the training rows, the held-out rows and the column of people, if any. The label is last."""
    if name == "adult_published_split":
        return *adult(), None
    table = adult()[0] if name == "adult" else pd.read_csv(data_path(TABLES[name]))
    people = table["id"] if name == "visits" else pd.Series(np.arange(len(table)))
    held = people.isin(np.random.default_rng(run).permutation(people.unique())[: people.nunique() // 4])
    return table[~held], table[held], "id" if name == "visits" else None


def trial(name, run, output, options, peer):
    """Make one release, write its rows to `output`, and return its figures."""
    import veilfit

    train, test, person = split(name, run)
    label = train.columns[-1]
    if person and peer:
        train = train.sample(frac=1, random_state=run).drop_duplicates(person).drop(columns=person)
    elif person:
        options = options | {"person": person}
    seconds, release = timed(lambda: veilfit.protect(train, label=label, **options))
    release.table.to_parquet(output)
    try:
        model = veilfit.train(release)
    except veilfit.InputError:
        # A release with one class teaches nothing.
        return {
            "seconds": seconds,
            "accuracy": 100 * test[label].value_counts(normalize=True).max(),
            "auc": 0.5,
        }
    found = model.evaluate(test, release.key)
    figures = {"seconds": seconds, "accuracy": 100 * found.accuracy, "auc": found.auc}
    if train[label].nunique() == 2:
        rare = train[label].value_counts().index[-1]
        risks = np.asarray(model.predict_proba(test, release.key))[:, list(model.classes).index(rare)]
        rate = (train[label] == rare).mean()
        figures |= {"cases": (release.table[label] == rare).mean() / rate, "risk": risks.mean() / rate}
    return figures


def measured(name, runs, options, peer):
    import veilfit
    from veilfit.study.fidelity import distances

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        output = str(Path(folder) / "release.parquet")
        for run in range(runs):
            if peer:
                task = json.dumps([name, run, output, options, True])
                command = [baseline_python(), "-E", __file__, "--trial", task]
                rows.append(json.loads(subprocess.check_output(command).splitlines()[-1]))
            else:
                rows.append(trial(name, run, output, options, False))
            if options["method"] == "synthetic":
                train, _, person = split(name, run)
                real = veilfit.read_table(train.drop(columns=person or []))
                rows[-1]["pair"] = distances(real, pd.read_parquet(output)).pair
    return pd.DataFrame(rows).reindex(columns=["accuracy", "auc", "pair", "cases", "risk", "seconds"])


def table(names, options, runs, peer_runs):
    print(
        "| table | version | runs | accuracy, % | AUC | pair distance | rare class ÷ true | risk ÷ true | seconds |"
    )
    print("| --- " * 9 + "|")
    for name in names:
        for version, count in (("this", runs), ("df52c56", peer_runs)):
            if count:
                found = measured(name, count, options, peer=version != "this")
                mean, low, high = found.mean(), found.min(), found.max()
                cells = [
                    f"{mean.accuracy:.1f} ({low.accuracy:.1f})",
                    f"{mean.auc:.3f} ({low.auc:.3f})",
                    f"{mean.pair:.3f} ({high.pair:.3f})",
                    f"{low.cases:.2f} to {high.cases:.2f}",
                    f"{mean.risk:.2f} ({low.risk:.2f} to {high.risk:.2f})",
                    f"{found.seconds.median():.1f}",
                ]
                cells = ["" if "nan" in cell else cell for cell in cells]
                print(f"| {name} | {version} | {count} | {' | '.join(cells)} |", flush=True)


def mst(output):
    """Run the peer, with the categories and ten bins of each number for free, and print its seconds."""
    import opendp.prelude as dp
    import polars as pl

    dp.enable_features("contrib")
    train = adult()[0].fillna("?")
    cuts = {
        name: np.unique(train[name].quantile(np.arange(1, 10) / 10) + 0.5).tolist() for name in ADULT_BOUNDS
    }
    for name in ("capital-gain", "capital-loss"):
        cuts[name] = [
            0.5,
            *np.unique(train[name][train[name] > 0].quantile(np.arange(1, 9) / 9) + 0.5).tolist(),
        ]
    keys = {name: sorted(set(train[name])) for name in train if name not in cuts}
    frame = pl.DataFrame({name: train[name].tolist() for name in train}).cast(dict.fromkeys(cuts, pl.Float64))
    start = time.perf_counter()
    context = dp.Context.compositor(
        data=frame.lazy(), privacy_unit=dp.unit_of(contributions=1), privacy_loss=dp.loss_of(rho=MST_RHO)
    )
    query = (
        context.query(rho=MST_RHO)
        .select(*train)
        .contingency_table(keys=keys, cuts=cuts, algorithm=dp.mbi.MST())
    )
    # The default, rounding, gave rows from which `boost` learnt much less.
    rows = query.release().synthesize(method="sample")
    print(time.perf_counter() - start)
    rows.write_csv(output)


def speed(python):
    import veilfit

    train, test = adult()
    options = {"label": "income", "method": "synthetic", "schema": adult_schema(train)}
    ours, release = timed(lambda: veilfit.protect(train, **options))
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "mst.csv"
        theirs = float(subprocess.check_output([python, __file__, "--mst-trial", output]).split()[-1])
        peer = scores(pd.read_csv(output).dropna(subset="income"), test, label="income")
    print("| synthesiser | seconds | time ÷ ours | accuracy, % | AUC |\n| --- | --- | --- | --- | --- |")
    for name, seconds, found in (("veilfit", ours, scores(release, test)), ("OpenDP MST", theirs, peer)):
        print(f"| {name} | {seconds:.1f} | {seconds / ours:.0f} | {found[0]:.1f} | {found[1]:.3f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--method", default="synthetic")
    parser.add_argument("--epsilon", type=float, default=1.0)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--peer-runs", type=int, default=0)
    for inner in ("--mst", "--mst-trial", "--trial"):
        parser.add_argument(inner)
    given = parser.parse_args()
    if given.trial:
        print(json.dumps(trial(*json.loads(given.trial))))
    elif given.mst_trial:
        mst(given.mst_trial)
    elif given.mst:
        speed(given.mst)
    else:
        table(given.tables, {"method": given.method, "epsilon": given.epsilon}, given.runs, given.peer_runs)
