"""onnxruntime must give the probabilities of `predict_proba`."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import veilfit
from veilfit.learners.additive.curves import Curves
from veilfit.learners.fourier import FourierModel

SCHEMA = {"columns": {"age": {"missing": [999], "bounds": [20.5, 85]}}}


def people(n_rows, seed, n_classes=2):
    rng = np.random.default_rng(seed)
    moments = pd.Timestamp("1999-06-01") + pd.to_timedelta(rng.integers(0, 10**8, n_rows), "s")
    rows = pd.DataFrame(
        {
            "age": rng.choice([*range(10, 95), 999], n_rows),
            "dose": rng.normal(size=n_rows).round(2),
            "_ward": rng.choice([f"Ward {n}" for n in range(40)], n_rows),
            "sex": rng.choice(["F", "M"], n_rows),
            "smokes": rng.random(n_rows) < 0.3,
            "seen": moments.strftime("%Y-%m-%d"),
            "left": moments.strftime("%Y-%m-%d %H:%M:%S"),
            "bedtime": moments.strftime("%H:%M"),
        }
    )
    risk = (
        rows.age % 999 / 30 + rows.dose * rows.smokes + rows._ward.str[5:].astype(int) % 3 + (rows.sex == "F")
    )
    risk += moments.hour / 8 + moments.year % 2 + rng.logistic(size=n_rows) / 2
    for name in ("dose", "_ward", "seen", "bedtime"):
        rows[name] = rows[name].mask(rng.random(n_rows) < 0.1)
    return rows.assign(y=pd.qcut(risk, n_classes, labels=list("abcd")[:n_classes]))


def strangers():
    rows = people(400, 1).drop(columns="y").astype({"age": float})
    rows.loc[:5, ["age", "dose"]] = [[np.nan, 0], [-4, 1e9], [20.2, -1e9], [999, np.nan], [44.5, 0], [85, 0]]
    rows.loc[3:8, ["_ward", "sex"]] = [
        ["Mars", None],
        ["WARD 3", "f"],
        [" Ward 7", "X"],
        ["?", "m"],
        [None] * 2,
        ["ward 1", "M "],
    ]
    rows.loc[5:7, ["seen", "left", "bedtime"]] = [
        ["2000-02-29", "1900-03-01T07:05:00", "7:05"],
        ["2100-03-01", "2000-01-01 00:00:00", "23:59:30"],
        [None] * 3,
    ]
    return rows


def run(path, rows):
    session = onnxruntime.InferenceSession(path)
    feeds = {
        each.name: rows[[each.name]].astype(object).fillna("").astype(str).to_numpy(object)
        if each.type == "tensor(string)"
        else rows[[each.name]].to_numpy(float)
        for each in session.get_inputs()
    }
    return session.run(["probabilities"], feeds)[0]


@pytest.fixture
def agrees(tmp_path):
    def agrees(model, rows, key=None):
        model.export(path := tmp_path / "m.onnx", key, force=True)
        onnx.checker.check_model(path, full_check=True)
        np.testing.assert_allclose(run(path, rows), model.predict_proba(rows, key), atol=1e-9, rtol=0)
        np.testing.assert_allclose(run(path, rows[:1]), model.predict_proba(rows[:1], key), atol=1e-9, rtol=0)
        return path

    return agrees


@pytest.mark.parametrize(("classifier", "n_classes"), [("linear", 2), ("logistic", 3), ("boost", 3)])
def test_every_type_of_column(agrees, classifier, n_classes):
    model = veilfit.train(people(1200, 0, n_classes), label="y", classifier=classifier, schema=SCHEMA, seed=0)
    about = {each.key: each.value for each in onnx.load(agrees(model, strangers())).metadata_props}
    assert json.loads(about["classes"]) == model.classes.tolist()


def test_cells_of_overlapping_tables(agrees):
    rows = people(3000, 0)[["age", "sex", "dose", "y"]]
    bands = pd.cut(rows.age, [20, 40, 60, 2000]).astype(object).rename("age")
    labels = np.where((rows.age > 40) ^ (rows.sex == "F") ^ (rows.y == "a") & (rows.dose > 0), "ill", "well")
    table = pd.crosstab([bands.map(str, "ignore"), rows.sex], labels)[1:]
    model = veilfit.train(rows.drop(columns="y"), counts=table, seed=0)
    assert any(cells.values.any() for cells in model.predictor.cells)
    agrees(model, strangers())


@pytest.mark.parametrize("n_logits", [1, 3])
def test_every_part_of_a_private_model(agrees, n_logits):
    rng, rows = np.random.default_rng(0), people(200, 0, max(n_logits, 2))
    curves = Curves.of([np.array([30.0, 50, 80]), np.arange(2.0)])
    effects, angles, amplitudes, slopes = (
        rng.normal(size=s) for s in ((7, n_logits), (7, 4), (8, n_logits), (2, n_logits))
    )
    predictor = FourierModel(
        np.ones(n_logits), np.array([0, 3]), curves, effects, angles, amplitudes, np.array([1, 4]), slopes
    )
    agrees(replace(veilfit.train(rows, label="y", classifier="logistic"), predictor=predictor), strangers())


def test_a_private_key_is_folded_in(agrees):
    release = veilfit.protect(people(3000, 0), label="y", method="pca", epsilon=100, schema=SCHEMA, rows=500)
    model = veilfit.train(release, classifier="linear", drop="pc2", seed=0)
    agrees(model, strangers(), release.key)
    agrees(model, release.table)


@pytest.mark.parametrize("name", ["labels", "boost", "linear", "overlapping", "groups", "proportion"])
def test_stored_models(agrees, name):
    folder = Path(__file__).parents[1] / "formats" / "2"
    agrees(veilfit.load(folder / f"{name}.veilfit"), pd.read_csv(folder / "rows.csv"))


def test_a_date_in_another_notation_stops_the_run(agrees):
    path = agrees(veilfit.train(people(200, 0), label="y", classifier="logistic"), strangers())
    with pytest.raises(Exception, match="Write seen as YYYY-MM-DD"):
        run(path, strangers().assign(seen="01/02/2024"))


def test_what_cannot_be_exported_is_refused_by_name(cli):
    (rows := people(200, 0)[["age", "dose", "y"]]).to_csv("rows.csv", index=False)
    assert "veilfit export" in cli("train", "rows.csv", "--label", "y", "-o", "m.ONNX", status=2).stderr
    for name in ("svm", "c45", "linear"):
        veilfit.train(rows, label="y", classifier=name).save(name)
    for method in ("anonymize", "noise"):
        (release := veilfit.protect(rows, label="y", method=method)).key.save(f"{method}.key")
        veilfit.train(release, classifier="linear").save(method)
    for words, cause in {
        "svm -o m.onnx": "svm model cannot",
        "c45 -o m.onnx": "c45 model cannot",
        "anonymize -o m.onnx": "anonymize release cannot",
        "noise --key noise.key -o m.onnx": "would undo it",
        "noise --key anonymize.key -o m.onnx": "does not belong",
        "linear -o m.json": r".onnx",
    }.items():
        assert cause in cli("export", *words.split(), status=2).stderr
    assert not list(Path().glob("m.*"))
    assert '"a", "b"' in cli("export", "linear", "-o", "m.onnx").output
    cli("export", "linear", "-o", "m.onnx", status=2)
    cli("export", "linear", "-o", "m.onnx", "--force")


@pytest.mark.skipif("VEILFIT_DATA" not in os.environ, reason="needs the public data in VEILFIT_DATA")
def test_nhanes(agrees):
    rows = pd.read_csv(Path(os.environ["VEILFIT_DATA"], "clinical", "nhanes.csv.gz"))
    agrees(veilfit.train(rows[::2], label="stroke", classifier="boost", seed=0), rows)


def test_an_alias_stands_for_its_category(agrees):
    rows = pd.DataFrame({"sex": ["0", "1", "F", "M", "x"] * 20})
    schema = {"columns": {"sex": {"categories": ["F", "M"], "aliases": {"0": "F", "1": "M"}}}}
    agrees(
        veilfit.train(
            rows.assign(y=rows.sex.isin(["0", "F"])), label="y", schema=schema, classifier="linear"
        ),
        rows,
    )
