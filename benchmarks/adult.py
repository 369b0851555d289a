"""What the pca and anonymize releases cost in accuracy on Adult, against LightGBM on the raw rows."""

import warnings
from collections import Counter

import numpy as np
from harness import adult, timed
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

import veilfit

QUASI = ["age", "workclass", "education", "marital-status", "occupation", "race", "sex"]
RUNS = [
    ("pca", {}, "svm", 1),
    ("pca", {}, "bp", 3),
    ("pca", {}, "boost", 3),
    ("anonymize", {"k": 10, "quasi": QUASI}, "boost", 5),
]


def main() -> None:
    warnings.simplefilter("ignore", veilfit.VeilfitWarning)
    train, test = adult()
    encoder = veilfit.TableEncoder().fit(train.drop(columns="income"))
    rows = encoder.transform(train)
    base, peer = timed(lambda: LGBMClassifier(verbose=-1).fit(rows, train["income"]), 3)
    truth, scores = test["income"] == ">50K", peer.predict_proba(encoder.transform(test))[:, 1]
    print(
        "| Release | Classifier | Runs | Accuracy % | AUC | Training seconds | Time ratio |\n|" + " --- |" * 7
    )
    accuracy, auc = 100 * ((scores > 0.5) == truth).mean(), roc_auc_score(truth, scores)
    print(f"| none | LightGBM's defaults | 1 | {accuracy:.1f} | {auc:.3f} | {base:.1f} | 1 |")
    for method, options, classifier, n_runs in RUNS:
        found = []
        for seed in range(n_runs):
            release = veilfit.protect(train, label="income", method=method, seed=seed, **options)
            seconds, model = timed(lambda: veilfit.train(release, classifier=classifier, seed=seed))  # noqa: B023
            result = model.evaluate(test, release.key)
            found.append((100 * result.accuracy, result.auc, seconds))
        accuracy, auc, seconds = np.mean(found, axis=0)
        cells = f"{n_runs} | {accuracy:.1f} | {auc:.3f} | {seconds:.1f} | {seconds / base:.0f}"
        print(f"| `{method}` | `{classifier}` | {cells} |", flush=True)
    sizes = Counter(release.table[QUASI].astype(str).itertuples(index=False))
    print(
        f"\nanonymize kept {sizes.total():,} of {len(train):,} rows; its smallest cell has {min(sizes.values())}."
    )


if __name__ == "__main__":
    main()
