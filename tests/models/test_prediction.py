import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import veilfit
from veilfit import InputError, VeilfitWarning
from veilfit.models.decision import Decision


@pytest.fixture(scope="module")
def model(make_people):
    return veilfit.train(make_people(), label="outcome", classifier="linear", seed=0)


def test_below_the_threshold_the_best_other_class_wins():
    scores = np.array([[0.7, 0.1, 0.2], [0.8, 0.1, 0.1], [0.7, 0.2, 0.1]])
    assert Decision(0, 0.8).codes(scores).tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.2}, "go together"),
        ({"positive": "ill"}, "go together"),
        ({"positive": "ill", "threshold": 20}, "from 0 to 1"),
        ({"positive": "ill", "threshold": float("nan")}, "from 0 to 1"),
        ({"positive": "il", "threshold": 0.2}, 'Did you mean "ill"'),
        ({"id": "patient"}, "--id"),
        ({"group_by": "ward"}, "go together"),
    ],
)
def test_bad_options(model, people, options, message):
    with pytest.raises(InputError, match=message):
        model.predict(people, **options)


@pytest.mark.parametrize("positive", [1, np.int64(1), "1", True])
def test_the_positive_class_is_given_in_its_own_type(positive):
    classes = ["false", "true"] if positive is True else ["0", "1"]
    assert Decision.of(classes, positive, 0.1) == Decision(1, 0.1)


def test_a_threshold_needs_probabilities(people):
    balls = veilfit.train(people[:100], label="outcome", classifier="ball", seed=0)
    assert balls.evaluate(people).classes["ill"].brier is None
    with pytest.raises(InputError, match="no probabilities"):
        balls.predict(people, positive="ill", threshold=0.1)


def test_a_class_that_is_never_predicted_is_named(model, people):
    young = people.assign(age=18)
    for use in (model.predict, model.evaluate):
        with pytest.warns(VeilfitWarning, match='never predicts "ill".*--threshold'):
            use(young)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.predict(young[:3])
        model.evaluate(people)


def test_the_command_line_copies_ids_and_applies_the_threshold(model, people, cli, monkeypatch):
    monkeypatch.setattr("veilfit.tables.dataset.batch_rows", lambda width: 64)
    ids = ["007", "NA", "null", "1e5", *(f"P{n}" for n in range(396))]
    people.assign(patient=ids).to_csv("new.csv", index=False)
    model.save("model")
    rule = ("--positive", "ill", "--threshold", "0.05")
    cli("predict", "model", "new.csv", "--id", "Patient", *rule, "-o", "out.csv")
    out = pd.read_csv("out.csv", dtype={"patient": str}, keep_default_na=False)
    assert list(out) == ["patient", "prediction", "p_ill", "p_well"]
    assert out["patient"].tolist() == ids
    assert (out["prediction"] == "ill").equals(out["p_ill"] >= 0.05)
    series = model.predict("new.csv", id="patient", positive="ill", threshold=0.05)
    assert series.to_dict() == dict(zip(ids, out["prediction"], strict=True))
    found = json.loads(cli("evaluate", "model", "new.csv", *rule, "--by", "ward", "--json").stdout)
    precision = metrics.precision_score(people["outcome"], out["prediction"], pos_label="ill")
    assert found["classes"]["ill"]["precision"] == pytest.approx(precision)
    assert sum(part["classes"]["ill"]["support"] for part in found["by"]["ward"].values()) == (
        (people["outcome"] == "ill").sum()
    )


def test_probabilities_add_up_to_known_counts(model, people, cli):
    counts = pd.crosstab(people["ward"], people["outcome"][::-1].to_numpy())
    counts.to_csv("counts.csv")
    people.to_csv("new.csv", index=False)
    model.save("model")
    cli("predict", "model", "new.csv", "--group-by", "ward", "--counts", "counts.csv", "-o", "out.csv")
    found = pd.read_csv("out.csv")[["p_ill", "p_well"]]
    np.testing.assert_allclose(found.groupby(people["ward"]).sum(), counts, atol=1e-3)
    np.testing.assert_allclose(model.predict_proba(people, group_by="ward", counts="counts.csv"), found)


def test_the_command_predicts_without_the_libraries_that_train(people, tmp_path):
    people.to_csv(tmp_path / "rows.csv", index=False)
    veilfit.train(people, label="outcome", classifier="boost", seed=0).save(tmp_path / "model")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "veilfit",
        "predict",
        "model",
        "rows.csv",
        "-o",
        "out.csv",
    ]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "pandas" in loaded
    assert not loaded & {"scipy.sparse", "scipy.special", "sklearn", "numba", "lightgbm", "opendp", "jinja2"}
