"""Write a small file of every kind in the current format: python tests/formats/write.py

Run it once, when the format's version rises. The folders of earlier versions never change.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import veilfit
from veilfit.models.choice import LEARNERS
from veilfit.releases.registry import METHODS
from veilfit.storage.archive import FORMAT

SCHEMA = {"columns": {"outcome": {"categories": ["low", "middle", "high"], "ordered": True}}}
OPTIONS = {
    "groups": {"group_size": 4, "epsilon": 8, "schema": SCHEMA},
    "labels": {"epsilon": 2, "schema": SCHEMA},
    "synthetic": {"epsilon": 200, "rows": 60},
}
CUT_AGES = {"columns": {"age": {"cuts": [50]}, "dose": {"bounds": [0, 1], "missing": [9]}}}
CLASSIFIERS = {"groups": "auto", "labels": "boost"}
WARDS = "North;Upstairs;*\nSouth;Upstairs;*\n=East;Downstairs;*\n"


def invented_rows(n_rows=60):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, n_rows)
    return pd.DataFrame(
        {
            "age": age,
            "dose": np.where(np.arange(n_rows) % 9, rng.random(n_rows).round(2), np.nan),
            "ward": rng.choice(["North", "South", "=East"], n_rows),
            "smoker": rng.random(n_rows) < 0.4,
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, n_rows), "D"),
            "outcome": np.select([age < 45, age < 65], ["low", "middle"], "high"),
        }
    )


def main():
    folder = Path(__file__).parent / str(FORMAT)
    folder.mkdir()
    invented_rows().to_csv(rows := folder / "rows.csv", index=False)
    expected = {}

    def keep(name, model, data=rows, key=None):
        model.save(folder / f"{name}.veilfit")
        expected[name] = {"rows": data.name, "predictions": model.predict(data, key).tolist()}
        if model.predictor.probabilistic:
            expected[name]["first_probabilities"] = model.predict_proba(data, key)[:3].tolist()

    def release(name, method, label="outcome", **options):
        made = veilfit.protect(rows, label=label, method=method, seed=0, **options)
        made.save(folder / name, format="parquet" if name == "noise" else "csv")
        chosen = {} if label else {"label": "outcome"}
        keep(
            name, veilfit.train(made, classifier=CLASSIFIERS.get(name, "c45"), seed=0, **chosen), key=made.key
        )
        return made

    for name in METHODS:
        release(name, name, **OPTIONS.get(name, {}))
    (wards := folder / "wards.csv").write_text(WARDS)
    release(
        "anonymize-hierarchy", "anonymize", k=5, hierarchy={"ward": wards, "age": "bands:5", "seen": "date"}
    )
    release("synthetic-unlabelled", "synthetic", label=None, **OPTIONS["synthetic"])
    release("anonymize-unlabelled", "anonymize", label=None, quasi=["age", "ward"], k=5)
    sites = [veilfit.protect(rows, label="outcome", method="labels", **OPTIONS["labels"]) for _ in range(2)]
    keep("pooled", veilfit.train(sites, seed=0))
    keep("private", veilfit.train(rows, label="outcome", epsilon=200, schema=SCHEMA))
    keep("private-logistic", veilfit.train(rows, label="outcome", epsilon=200, classifier="logistic"))
    keep("cuts", veilfit.train(rows, label="age", schema=CUT_AGES, seed=0))

    veilfit.budget(budget := folder / "budget.sqlite", epsilon=500, delta=1e-5)
    release("pca-epsilon", "pca", epsilon=200, rows=60, budget=budget, schema=SCHEMA)
    veilfit.protect(rows, label="outcome", method="synthetic", epsilon=100, budget=budget, schema=SCHEMA)
    expected["budget"] = veilfit.budget(budget).to_dict()
    veilfit.budget(budget := folder / "people.sqlite", epsilon=500, delta=1e-5)
    visits = invented_rows().assign(id=np.arange(60) // 2)
    veilfit.train(visits, label="outcome", person="id", epsilon=100, budget=budget, schema=SCHEMA)
    expected["people"] = veilfit.budget(budget).to_dict()

    table = pd.read_csv(rows)
    keys = (["age"], ["ward", "smoker"])
    tables = [pd.crosstab([table[name] for name in key], table["outcome"]).reset_index() for key in keys]
    keep("overlapping", veilfit.train(rows, drop="outcome", counts=tables, seed=0))
    for name in LEARNERS:
        keep(name, veilfit.train(rows, label="outcome", classifier=name, seed=0))
    matrix = sparse.random_array((20, 6), density=0.5, random_state=0).toarray().round(2)
    lines = (
        " ".join([str(int(row[0] > 0)), *(f"{i + 1}:{v}" for i, v in enumerate(row) if v)]) for row in matrix
    )
    (svmlight := folder / "rows.svm").write_text("\n".join(lines) + "\n")
    keep("sparse", veilfit.train(svmlight, label="label", classifier="svm", seed=0), svmlight)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
