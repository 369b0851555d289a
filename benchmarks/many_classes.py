"""Training on the counts of 50 classes, against veilfit at commit df52c56.

    python benchmarks/many_classes.py [--rows N] [--group-size N]

Both run in turn on one thread, after a small fit that compiles their loops. Times are processor seconds.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
from harness import baseline_python

import veilfit

N_CLASSES, N_COLUMNS, N_TEST = 50, 10, 5_000


def fit(n_rows, group_size, n_classes=N_CLASSES):
    """Return the seconds of one fit, and its accuracy and log loss on new rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + N_TEST, N_COLUMNS))
    logits = X @ rng.normal(size=(N_COLUMNS, n_classes))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    groups = np.arange(n_rows) // group_size
    counts = pd.crosstab(groups, labels[:n_rows]).reindex(columns=range(n_classes), fill_value=0)
    start = time.process_time()
    model = veilfit.ProportionClassifier(random_state=0).fit(X[:n_rows], groups=groups, counts=counts)
    seconds = time.process_time() - start
    shares, truth = model.predict_proba(X[n_rows:]), labels[n_rows:]
    return seconds, np.mean(shares.argmax(axis=1) == truth), -np.log(shares[np.arange(N_TEST), truth]).mean()


def fit_with(python, environment):
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output([python, *sys.argv, "--here"], env=environment | threads))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000)
    parser.add_argument("--group-size", type=int, default=20)
    parser.add_argument("--here", action="store_true", help="fit in this process alone, and print JSON")
    arguments = parser.parse_args()
    if arguments.here:
        warnings.simplefilter("ignore", veilfit.VeilfitWarning)
        fit(200, 20, 3)
        print(json.dumps(fit(arguments.rows, arguments.group_size)))
        sys.exit()
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    results = {
        "df52c56": fit_with(baseline_python(), own),
        "this": fit_with(sys.executable, dict(os.environ)),
    }
    print("| veilfit | seconds | speed ÷ df52c56's | accuracy, % | log loss |\n" + "| --- " * 5 + "|")
    for name, (seconds, accuracy, loss) in results.items():
        print(
            f"| {name} | {seconds:.1f} | {results['df52c56'][0] / seconds:.1f} | {100 * accuracy:.1f} | {loss:.3f} |"
        )
