"""nafld, divided by age into three sites: each site's model and the pooled one, on people of every age."""

import warnings

import numpy as np
import pandas as pd
from harness import data_path
from sklearn.metrics import log_loss, roc_auc_score

import veilfit

RUNS = 3
SCHEMA = {"columns": {"died": {"categories": ["no", "yes"]}}}
SETTINGS = [
    ("synthetic", (1, 1, 1)),
    ("synthetic", (0.3, 1, 3)),
    ("labels", (1, 1, 1)),
    ("labels", (0.5, 1, 3)),
]


def main() -> None:
    warnings.simplefilter("ignore", veilfit.VeilfitWarning)
    table = pd.read_csv(data_path("clinical/nafld.csv.gz")).sample(frac=1, random_state=0)
    test, train = table[:4400], table[4400:]
    sites = [rows for _, rows in train.groupby(np.digitize(train["age"], [45, 62]))]

    def judged(data: object) -> tuple[float, float]:
        risks = veilfit.train(data, seed=0).predict_proba(test)[:, 1]
        return roc_auc_score(test["died"], risks), log_loss(test["died"], risks)

    for method, epsilons in SETTINGS:
        for _ in range(RUNS):
            releases = [
                veilfit.protect(rows, label="died", method=method, epsilon=epsilon, schema=SCHEMA)
                for rows, epsilon in zip(sites, epsilons, strict=True)
            ]
            figures = [f"{auc:.3f} / {loss:.3f}" for auc, loss in map(judged, [*releases, releases])]
            print(
                method, epsilons, "AUC / log loss of each site, then pooled:", *figures, sep="   ", flush=True
            )


if __name__ == "__main__":
    main()
