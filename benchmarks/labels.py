"""What label privacy costs in accuracy: `labels` beside `groups --epsilon` and the raw rows.

python benchmarks/labels.py [TABLE ...] [--runs N] [--groups] [--declared]

The tables are read bare, so each release also pays for finding its classes, unless --declared is given.
"""

import argparse
import time
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from harness import adult, data_path
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import GroupShuffleSplit, train_test_split

import veilfit


@dataclass(frozen=True)
class Task:
    train: pd.DataFrame
    test: pd.DataFrame
    label: str
    epsilons: tuple[float, ...]
    person: str | None = None


def split(table: pd.DataFrame, label: str) -> list[pd.DataFrame]:
    return train_test_split(table, test_size=0.25, stratify=table[label], random_state=0)


def visits() -> Task:
    table = pd.read_csv(data_path("clinical/visits.csv.gz"))
    train, test = next(GroupShuffleSplit(1, test_size=0.25, random_state=0).split(table, groups=table["id"]))
    return Task(table.iloc[train], table.iloc[test], "admitted", (1, 3), "id")


TASKS = {
    "adult": lambda: Task(*adult(), "income", (1, 0.3)),
    "nhanes": lambda: Task(
        *split(pd.read_csv(data_path("clinical/nhanes.csv.gz")), "stroke"), "stroke", (1, 3)
    ),
    "visits": visits,
    "cancer": lambda: Task(*split(load_breast_cancer(as_frame=True).frame, "target"), "target", (1, 3)),
    "digits": lambda: Task(*split(load_digits(as_frame=True).frame, "target"), "target", (3,)),
}


def report(name: str, release: str, results: list, seconds: float) -> None:
    found = np.array([(100 * result.accuracy, result.auc) for result in results])
    cells = [f"{accuracy:.1f} / {auc:.3f}" for accuracy, auc in (found.mean(axis=0), found.min(axis=0))]
    print(f"| {name} | {release} | {' | '.join(cells)} | {seconds / len(results):.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TASKS))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--groups", action="store_true", help="measure groups --epsilon in place of labels")
    parser.add_argument("--declared", action="store_true", help="list the classes in a schema")
    options = parser.parse_args()
    method = "groups" if options.groups else "labels"
    warnings.simplefilter("ignore", veilfit.VeilfitWarning)
    print("| Table | Release | Mean accuracy % / AUC | Worst | CPU seconds a run |\n|" + " --- |" * 5)
    for name in options.tables:
        task, start = TASKS[name](), time.process_time()
        raw = veilfit.train(task.train, label=task.label, drop=task.person or (), seed=0)
        report(name, "raw rows", [raw.evaluate(task.test)], time.process_time() - start)
        classes = {"columns": {task.label: {"categories": np.unique(task.train[task.label]).tolist()}}}
        given = {"label": task.label, "person": task.person, "schema": classes if options.declared else None}
        for epsilon in task.epsilons:
            results, start = [], time.process_time()
            for seed in range(options.runs):
                release = veilfit.protect(task.train, method=method, epsilon=epsilon, **given)
                results.append(veilfit.train(release, seed=seed).evaluate(task.test))
            report(name, f"`{method}`, ε = {epsilon:g}", results, time.process_time() - start)


if __name__ == "__main__":
    main()
