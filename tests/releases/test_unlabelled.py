"""Releases made with no label, and an analyst who chooses one."""

import numpy as np
import pandas as pd
import pytest

import veilfit
from veilfit import InputError, VeilfitWarning

OPTIONS = {"anonymize": {"quasi": ["age", "town"]}, "synthetic": {"epsilon": 5}}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    age, smoker = rng.integers(20, 80, 3_000), rng.random(3_000) < 0.3
    ill = np.where(rng.random(3_000) < 0.1, np.nan, age + 25 * smoker + rng.normal(0, 5, 3_000) > 65)
    return pd.DataFrame(
        {"age": age, "town": rng.choice(["Ayr", "Bath"], 3_000), "smoker": smoker, "ill": ill}
    )


@pytest.mark.parametrize("method", OPTIONS)
def test_the_analyst_chooses_the_label(table, method, tmp_path):
    veilfit.protect(table, method=method, **OPTIONS[method]).save(tmp_path / "r")
    release, known = veilfit.load(tmp_path / "r"), table.dropna()
    assert list(release.table) == list(table)
    assert "train RELEASE --label" in (tmp_path / "r/README.md").read_text()
    with pytest.raises(InputError, match="Name the column to predict with --label"):
        veilfit.train(release)
    model = veilfit.train(tmp_path / "r", label="ill", classifier="linear")
    assert list(model.classes) == [0, 1]
    assert model.evaluate(known, tmp_path / "r.key").auc > 0.9
    assert len(model.predict(table.drop(columns="ill"), tmp_path / "r.key")) == len(table)
    with pytest.raises(InputError, match="leave out"):
        veilfit.train(veilfit.protect(known, label="ill", method=method, **OPTIONS[method]), label="smoker")


def test_a_number_is_cut_into_classes_by_the_analyst(table):
    release = veilfit.protect(table, method="anonymize", quasi=["town"])
    with pytest.raises(InputError, match="cuts"):
        veilfit.train(release, label="age")
    model = veilfit.train(
        release, label="age", schema={"columns": {"age": {"cuts": [60]}}}, classifier="linear"
    )
    assert model.evaluate(table, release.key).auc > 0.75
    with pytest.raises(InputError, match="generalised"):
        veilfit.train(release, label="town")


def test_with_no_secret_column_only_k_is_claimed(table):
    with pytest.warns(VeilfitWarning, match="only --k holds"):
        release = veilfit.protect(table, method="anonymize", k=7)
    assert release.table.value_counts(dropna=False).loc[lambda n: n > 0].min() >= 7
    assert release.manifest.details["sensitive"] is None
    assert "different values" not in release.statement
    with pytest.raises(InputError, match="--sensitive"):
        veilfit.protect(table, method="anonymize", t=0.2)
    rows = veilfit.protect(table, method="anonymize", sensitive="ill").table
    assert rows.groupby(["age", "town", "smoker"], observed=True)["ill"].nunique().min() == 2


@pytest.mark.parametrize("method", ["pca", "noise", "wavelet", "labels", "groups"])
def test_the_other_methods_need_a_label(table, method):
    with pytest.raises(InputError, match="--label"):
        veilfit.protect(table, method=method)
