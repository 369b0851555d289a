"""The `synthetic` release: the accuracy of `boost` trained on it, and its speed.

    python benchmarks/synthetic.py [adult|schema|others]
    python benchmarks/synthetic.py speed [PYTHON]

`speed` runs OpenDP's MST synthesiser under PYTHON, which needs `pip install "opendp[mbi]" pandas`.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import adult, data_path, timed

RUNS = 5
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


def row(name, train, test, label, epsilon, schema=None, runs=RUNS):
    import veilfit

    options = {"label": label, "method": "synthetic", "epsilon": epsilon, "schema": schema}
    accuracy, auc = np.array([scores(veilfit.protect(train, **options), test) for _ in range(runs)]).T
    print(
        f"| {name} | {epsilon:g} | {accuracy.mean():.1f} ± {accuracy.std(ddof=1):.1f} "
        f"| {auc.mean():.3f} ± {auc.std(ddof=1):.3f} |",
        flush=True,
    )


def baseline(name, train, test, label):
    accuracy, auc = scores(train, test, label=label, seed=0)
    print(f"| {name} | no privacy | {accuracy:.1f} | {auc:.3f} |", flush=True)


def split(table, n_train):
    shuffled = table.sample(frac=1, random_state=2024)
    return shuffled[:n_train], shuffled[n_train:]


def accuracy(part):
    from sklearn.datasets import load_breast_cancer

    print("| table | ε | accuracy, % | AUC |\n| --- | --- | --- | --- |")
    if part in ("adult", "schema"):
        train, test = adult()
        schema = adult_schema(train) if part == "schema" else None
        for epsilon in (0.3, 1, 3):
            row(f"Adult, {'with a' if schema else 'no'} schema", train, test, "income", epsilon, schema)
        baseline("Adult", train, test, "income")
        return
    shuttle = pd.read_csv(data_path("scale/shuttle.csv.gz"))
    label, parts = shuttle.columns[-1], split(shuttle, 43_500)
    row("shuttle, no schema", *parts, label, 1)
    row(
        "shuttle, classes declared",
        *parts,
        label,
        1,
        {"columns": {label: {"categories": sorted(set(shuttle[label]))}}},
    )
    baseline("shuttle", *parts, label)
    cancer = load_breast_cancer(as_frame=True).frame
    for n_train in (469, 200):
        row(f"breast cancer, {n_train} rows, no schema", *split(cancer, n_train), "target", 1, runs=4 * RUNS)
        baseline(f"breast cancer, {n_train} rows", *split(cancer, n_train), "target")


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
        theirs = float(subprocess.check_output([python, __file__, "mst", output]).split()[-1])
        peer = scores(pd.read_csv(output).dropna(subset="income"), test, label="income")
    print("| synthesiser | seconds | time ÷ ours | accuracy, % | AUC |\n| --- | --- | --- | --- | --- |")
    for name, seconds, found in (("veilfit", ours, scores(release, test)), ("OpenDP MST", theirs, peer)):
        print(f"| {name} | {seconds:.1f} | {seconds / ours:.0f} | {found[0]:.1f} | {found[1]:.3f} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    part, *rest = sys.argv[1:] or ["adult"]
    if part == "mst":
        mst(*rest)
    elif part == "speed":
        speed(*rest or [sys.executable])
    elif part in ("adult", "schema", "others"):
        accuracy(part)
    else:
        sys.exit(__doc__)
