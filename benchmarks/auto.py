"""What `train` chooses by default, beside each classifier that it chooses among, on small and imbalanced tables.

    python benchmarks/auto.py [--splits N] [--method M [--epsilon E]] [TABLE ...]

Each split holds out a quarter of the rows, by person where people repeat. With --method, the models learn from a
release of the other rows.
"""

import argparse
import warnings
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd
from harness import data_path
from sklearn.model_selection import StratifiedGroupKFold

import veilfit

TABLES = {
    "nhanes": ("clinical/nhanes.csv.gz", "stroke", None),
    "nhanes800": ("clinical/nhanes.csv.gz", "stroke", 800),
    "visits": ("clinical/visits.csv.gz", "admitted", None),
    **{name: (f"meb/{name}.csv", "label", None) for name in ("arrhythmia", "biomed", "sonar", "spectf")},
}


def compare(name: str, n_splits: int, protection: dict[str, Any]) -> None:
    path, label, n_rows = TABLES[name]
    table = pd.read_csv(data_path(path)).sample(frac=1, random_state=0)[:n_rows].astype({label: str})
    people = table.pop("id") if "id" in table else np.arange(len(table))
    rare, schema = table[label].value_counts().idxmin(), {label: {"categories": sorted(set(table[label]))}}
    rival = "svm" if protection.get("method") == "pca" else "boost"
    aucs, risks, chosen = defaultdict(list), [], Counter[str]()
    splits = list(StratifiedGroupKFold(4).split(table, table[label], people))
    for seed in range(n_splits):
        train, test = (table.iloc[rows] for rows in splits[seed % 4])
        data, key = train, None
        if protection:
            data = veilfit.protect(train, label=label, schema={"columns": schema}, **protection)
            key = data.key
        for classifier in ("linear", rival, "auto"):
            model = veilfit.train(data, label=label, classifier=classifier, seed=seed)
            result = model.evaluate(test, key)
            aucs[classifier].append(result.auc)
        chosen[model.classifier] += 1
        risks.append(result.classes[rare].mean_probability * len(test) / result.classes[rare].support)
    means = " | ".join(f"{np.mean(found):.3f}" for found in aucs.values())
    choices = ", ".join(f"{classifier} {count}" for classifier, count in chosen.most_common())
    print(
        f"| {name} | {len(train):,} | {(train[label] == rare).sum():,} | {means} | {min(aucs['auto']):.3f} "
        f"| {choices} | {min(risks):.2f} to {max(risks):.2f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--splits", type=int, default=4)
    parser.add_argument("--method")
    parser.add_argument("--epsilon", type=float)
    options = parser.parse_args()
    protection = {name: value for name in ("method", "epsilon") if (value := getattr(options, name))}
    rival = "svm" if options.method == "pca" else "boost"
    warnings.simplefilter("ignore", veilfit.VeilfitWarning)
    print(
        f"| Table | Rows | Cases | linear | {rival} | auto | auto's worst | Chosen | Predicted ÷ true rate |"
    )
    print("| --- " * 9 + "|")
    for name in options.tables:
        compare(name, options.splits, protection)


if __name__ == "__main__":
    main()
