"""The ball's and PCA's solvers beside those of veilfit at commit df52c56, in processor time on one thread.

The two versions take turns, so that a slow spell of the machine falls on both.
"""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from ball import PREDICTED_ROWS, TABLES, cpu_timed
from harness import baseline_python
from pca import ROWS
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from veilfit import CorrelationPCA, EnclosingBall

TURNS, REPEATS = 2, 3


def measure() -> dict[str, float]:
    tables, seconds = {name: read().to_numpy(float) for name, read in TABLES.items()}, {}
    for name, table in tables.items():
        X = np.ascontiguousarray(scale(table))
        for nu, kind in ((None, "hard ball"), (0.02, "nu = 0.02"), (0.1, "nu = 0.1")):
            fit = partial(EnclosingBall(1 / X.shape[1], nu).fit, X)
            seconds[f"{name}: fit, {kind}"], ball = cpu_timed(fit, REPEATS)
        predict = partial(ball.decision_function, X[:PREDICTED_ROWS])
        seconds[f"{name}: predict {PREDICTED_ROWS:,} rows"], _ = cpu_timed(predict, REPEATS)
    tall = tables["adult"][np.random.default_rng(0).integers(len(tables["adult"]), size=ROWS)]
    seconds[f"adult: PCA of {ROWS:,} rows"], _ = cpu_timed(partial(CorrelationPCA().fit, tall), REPEATS)
    return seconds


def main() -> None:
    # -E keeps PYTHONPATH from handing the peer these sources.
    pythons = [[sys.executable], [baseline_python(), "-E"]] * TURNS
    runs = pd.DataFrame(
        json.loads(subprocess.check_output([*python, __file__, "--one"])) for python in pythons
    )
    ours, theirs = runs[::2].min(), runs[1::2].min()
    print("| Task | veilfit, s | df52c56, s | Times as fast |\n" + "| --- " * 4 + "|")
    for task in runs:
        print(f"| {task} | {ours[task]:.3f} | {theirs[task]:.3f} | {theirs[task] / ours[task]:.2f} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        print(json.dumps(measure())) if sys.argv[1:] else main()
