"""The speed of `train` and `predict`, beside LightGBM's defaults, in processor time on one thread.

    python benchmarks/models.py [TABLE ...]

A table is a name below, or a CSV file whose last column is the label. Up to 15,000 rows are trained on.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pandas as pd
from harness import adult, cpu_timed, data_path
from lightgbm import LGBMClassifier
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import veilfit

TABLES = {
    "magic": "numeric/magic.csv.gz",
    "pendigits": "numeric/pendigits_all.csv.gz",
    "nhanes": "clinical/nhanes.csv.gz",
}


def split(name):
    table = (
        adult()[0] if name == "adult" else pd.read_csv(data_path(TABLES[name]) if name in TABLES else name)
    )
    labels = table.pop(table.columns[-1]).to_numpy()
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    n_rows = min(15_000, 3 * len(table) // 4)
    return train_test_split(table, labels, train_size=n_rows, stratify=labels, random_state=0)


def command_seconds(*words):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run([sys.executable, *words], check=True, capture_output=True)
    return used() - before


def compare(name):
    X, test, y, truth = split(name)
    seconds, model = cpu_timed(lambda: veilfit.train(X, label=y, seed=0))
    peer_seconds, peer = cpu_timed(lambda: LGBMClassifier(n_jobs=1, verbosity=-1).fit(X, y))
    accuracies = (f"{100 * (each.predict(test) == truth).mean():.1f}" for each in (model, peer))
    ratios = [peer_seconds / seconds]
    for rows, repeats in ((test[:1], 20), (test.sample(20_000, replace=True, random_state=0), 2)):
        ours, theirs = (
            cpu_timed(lambda m=each, r=rows: m.predict_proba(r), repeats)[0] for each in (model, peer)
        )
        ratios.append(theirs / ours)
    with tempfile.TemporaryDirectory() as folder:
        model.save(saved := Path(folder, "model"))
        test[:1000].to_csv(new := Path(folder, "new.csv"), index=False)
        commands = (
            ["-c", "import pandas, pyarrow"],
            ["-m", "veilfit", "predict", saved, new, "-o", new.with_stem("p"), "--force"],
        )
        imports, ours = (min(command_seconds(*words) for _ in range(3)) for words in commands)
    cells = [
        Path(name).stem,
        len(model.classes),
        model.classifier,
        *accuracies,
        *(f"{r:.2f}" for r in (*ratios, imports / ours)),
    ]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=["adult", *TABLES])
    warnings.simplefilter("ignore", veilfit.VeilfitWarning)
    print(
        "| Table | Classes | Chosen | Accuracy, % | LightGBM's | `train` | One row | 20,000 rows | Command |"
    )
    print("| --- " * 9 + "|")
    with threadpool_limits(1):
        warm = pd.DataFrame({"x": [0.5, 1.5] * 20})
        veilfit.train(warm, label=[0, 0, 1, 1] * 10, classifier="boost").predict(
            warm
        )  # Loads the compiled loops.
        for table in parser.parse_args().tables:
            compare(table)
