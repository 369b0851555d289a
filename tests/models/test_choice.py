from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import veilfit
from veilfit import InputError, VeilfitWarning
from veilfit.models.training import train_on_table
from veilfit.tables.reading import training_rows
from veilfit.tables.source import open_labelled


@pytest.mark.parametrize(
    ("logit", "expected"),
    [(lambda X: X[:, 0] - X[:, 1] - 3.5, "linear"), (lambda X: 5 * X[:, 0] * X[:, 1], "boost")],
    ids=["rare and additive", "an interaction"],
)
def test_auto_follows_the_held_out_loss(logit, expected):
    random = np.random.default_rng(0)
    X = random.normal(size=(1_200, 6))
    y = random.random(len(X)) < special.expit(logit(X))
    assert veilfit.train(X, label=y, seed=0).classifier == expected


@pytest.mark.parametrize(
    ("logit", "expected"),
    [(lambda X: X[:, 0] - X[:, 1] - 3.5, "linear"), (lambda X: 8 * X[:, 0] * X[:, 1] - 9, "svm")],
    ids=["additive", "an interaction"],
)
def test_a_rare_outcome_in_scores_gets_the_svm_only_if_it_needs_one(logit, expected, tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 3))
    y = random.random(len(X)) < special.expit(logit(X))
    release = veilfit.protect(X, label=y, method="pca", threshold=1.0, seed=0)
    veilfit.train(release, seed=0).save(tmp_path / "model")
    model = veilfit.load(tmp_path / "model")
    assert model.classifier == expected
    assert model.predict_proba(X, release.key)[:, 1].mean() == pytest.approx(y.mean(), rel=0.25)


def test_a_release_may_name_its_classifier(people):
    release = veilfit.protect(people, label="outcome", method="pca", seed=0)
    release.manifest.details["classifier"] = "c45"
    assert veilfit.train(release).classifier == "c45"
    release.manifest.details["classifier"] = "oracle"
    with pytest.raises(InputError, match='"classifier" has an unknown value'):
        veilfit.train(release)


def test_rows_of_one_declared_class_give_a_constant_model(tmp_path):
    table = pd.DataFrame({"age": np.arange(20), "ill": ["no"] * 19 + ["yes"]})
    dataset = training_rows(*open_labelled(table, "ill"))
    dataset = replace(dataset, source=open_labelled(table[:19], "ill")[0], n_rows=19)
    with pytest.warns(VeilfitWarning, match="always predicts"):
        train_on_table(dataset, "auto", 0).save(tmp_path / "model")
    np.testing.assert_allclose(veilfit.load(tmp_path / "model").predict_proba(table), [[0.975, 0.025]] * 20)


def test_a_release_with_many_categories_trains_on_the_same_values_when_sparse(monkeypatch):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"code": [f"c{n}" for n in random.integers(40, size=600)], "age": random.integers(60, size=600)}
    )
    table = table.assign(ward=random.choice(["a", "b", None], 600), ill=table["code"] < "c2")
    release = veilfit.protect(table, label="ill", method="anonymize", quasi=["code", "age"], k=5, l=1)
    monkeypatch.setattr("veilfit.releases.methods.anonymize.cell_decoder._MOST_DENSE", 0)
    model, rows = veilfit.train(release, classifier="boost", seed=0), release.table
    dense = model.input.matrix(model.decoder.apply(rows))
    np.testing.assert_array_equal(model.decoder.matrix(rows).toarray(), dense)
    assert model.evaluate(table, release.key).auc > 0.9
