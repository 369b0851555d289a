"""What the new rows look like, and what can be learnt from them.

Each test has a generous budget or a wide margin, so that it passes with other seeds of the noise too.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_breast_cancer

import veilfit
from veilfit import InputError, VeilfitWarning

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")


def protect(table, **options):
    return veilfit.protect(table, label="y", method="synthetic", **options)


@pytest.fixture(scope="module")
def awkward():
    rng, n = np.random.default_rng(0), 5_000
    normal = rng.normal(size=n)
    return pd.DataFrame(
        {
            "normal": normal,
            "y": np.where(normal > 0, 10, -3),
            "tiny": rng.lognormal(size=n) * 1e-120,
            "huge": -rng.lognormal(size=n) * 1e200,
            "heavy": rng.standard_cauchy(n),
            "latitude": rng.normal(40.71, 0.002, n),
            "stamp": rng.integers(1_700_000_000, 1_700_003_600, n),
            "amount": np.choose(rng.choice(3, n, p=[0.7, 0.1, 0.2]), [0, 1234, rng.integers(1, 9_000, n)]),
            "third": rng.choice([1 / 3, 2 / 3], n),
            "gappy": np.where(rng.random(n) < 0.3, np.nan, rng.integers(0, 500, n)),
            "constant": 7.25,
            "empty": np.nan,
            "day": pd.Timestamp("2023-03-01") + pd.to_timedelta(rng.integers(0, 200, n), "D"),
            "moment": pd.Timestamp("1961-04-12") + pd.to_timedelta(rng.integers(0, 80_000, n), "s"),
            "flag": rng.random(n) < 0.2,
            "town": rng.choice(["Ayr", "=Bath", "Cork", None], n),
        }
    )


@pytest.fixture(scope="module")
def release(awkward):
    return protect(awkward, epsilon=30)


def test_columns_keep_their_order_and_type(awkward, release):
    original = veilfit.read_table(awkward)
    assert list(release.table) == list(awkward)
    types = [table.drop(columns="empty").dtypes.map(str).to_dict() for table in (original, release.table)]
    assert types[0] == types[1]
    assert (release.table["day"] == release.table["day"].dt.normalize()).all()
    assert abs(len(release.table) - len(awkward)) < 100


@pytest.mark.parametrize(
    "name",
    ["normal", "tiny", "huge", "heavy", "latitude", "stamp", "amount", "gappy", "day", "moment", "flag"],
)
def test_numbers_keep_their_distribution(awkward, release, name):
    old, new = (
        table[name].dropna().astype(awkward[name].dtype).to_numpy().astype(float)
        for table in (awkward, release.table)
    )
    assert stats.ks_2samp(old, new, method="asymp").statistic < 0.1
    assert release.table[name].isna().mean() == pytest.approx(awkward[name].isna().mean(), abs=0.04)


def test_frequent_values_are_exact_and_none_is_invented(release):
    rows = release.table
    assert set(rows["third"]) == {1 / 3, 2 / 3}
    assert set(rows["constant"]) == {7.25}
    assert rows["empty"].isna().all()
    assert (rows["amount"] == 1234).mean() == pytest.approx(0.1, abs=0.03)
    assert rows["amount"].min() == 0
    assert set(rows["town"].dropna()) == {"Ayr", "=Bath", "Cork"}
    assert set(rows["y"]) == {-3, 10}
    assert ((rows["normal"] > 0) == (rows["y"] == 10)).mean() > 0.88


def test_a_schema_bounds_the_values_and_keeps_rare_classes(awkward):
    table = awkward[["normal", "amount", "town"]].assign(y=["rare"] * 3 + ["a", "b"] * 2_498 + ["a"])
    schema = {
        "normal": {"bounds": [-0.5, 0.75]},
        "amount": {"type": "integer", "bounds": [0, 2_000.5]},
        "town": {"categories": ["AYR", "Cork"]},
        "y": {"categories": ["b", "a", "rare"]},
    }
    release = protect(table, schema={"columns": schema}, epsilon=10, rows=40_001)
    rows = release.table
    assert len(rows) == 40_001
    assert (rows["normal"].min(), rows["normal"].max()) == (-0.5, 0.75)
    assert (rows["amount"].min(), rows["amount"].max()) == (0, 2_000)
    assert set(rows["town"].dropna()) == {"AYR", "Cork"}
    assert release.manifest.label.categories == ("b", "a", "rare")


def test_a_label_that_needs_two_columns_at_once():
    u, v, w = np.random.default_rng(0).normal(size=(3, 4_000))
    rows = protect(pd.DataFrame({"u": u, "w": w, "v": v, "y": u * v > 0}), epsilon=5).table
    assert rows["y"].dtype == bool
    assert (rows["y"] == (rows["u"] * rows["v"] > 0)).mean() > 0.68


@pytest.mark.parametrize("n_classes", [5, 40])
def test_many_classes(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes, 6_000)
    rows = protect(pd.DataFrame({"x": 3 * y, "noise": rng.random(len(y)), "y": y}), epsilon=20).table
    assert set(rows["y"]) == set(range(n_classes))
    assert (rows["x"] == 3 * rows["y"]).mean() > 0.8


def test_a_tiny_table_is_useful_and_gets_a_warning():
    table = (
        load_breast_cancer(as_frame=True).frame.rename(columns={"target": "y"}).sample(frac=1, random_state=0)
    )
    aucs = []
    for _ in range(3):
        with pytest.warns(VeilfitWarning, match="rows and 30 attributes is too small or too wide"):
            release = protect(table[:469])
        aucs.append(veilfit.train(release, classifier="boost").evaluate(table[469:], release.key).auc)
    assert list(release.table) == list(table)
    assert (release.table[release.manifest.details["placeholder_columns"]].nunique() <= 1).all()
    assert np.median(aucs) > 0.85


@pytest.mark.parametrize("epsilon", [0.002, 1, 1000])
def test_a_few_rows_with_declared_classes_give_a_release(awkward, epsilon, tmp_path):
    with pytest.warns(VeilfitWarning, match="small"):
        release = protect(awkward[:6], schema={"columns": {"y": {"categories": [-3, 10]}}}, epsilon=epsilon)
    release.save(tmp_path / "release")
    assert list(veilfit.load(tmp_path / "release").table) == list(awkward)
    assert len(release.table) < 10_000


def test_a_class_too_rare_to_name_is_reported(awkward):
    with pytest.warns(VeilfitWarning, match="classes of 1 row are left out"):
        protect(awkward[["normal"]].assign(y=["rare"] + ["a", "b"] * 2_499 + ["a"]))


def test_sparse_input_works_until_it_is_too_wide():
    matrix = sparse.csc_array(np.random.default_rng(0).random((2_000, 1_001)) < 0.001, dtype=float)
    y = np.arange(2_000) % 2
    narrow = sparse.hstack([matrix[:, :3], sparse.csc_array(y[:, None] * 2.5)])
    rows = veilfit.protect(narrow, label=y, method="synthetic", epsilon=10).table
    assert (rows["x4"] == 2.5 * rows["label"]).mean() > 0.9
    with pytest.raises(InputError, match="1,001 attributes, and the limit is 1,000"):
        veilfit.protect(matrix, label=y, method="synthetic")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 0}, "--epsilon must be a number above 0.001"),
        ({"epsilon": float("inf")}, "at most 1,000"),
        ({"delta": 0}, "--delta must be a number above"),
        ({"delta": 0.5}, "at most 0.01"),
        ({"rows": 0}, "--rows must be a whole number of at least 1"),
        ({}, "Cannot find two classes"),
    ],
)
def test_refusals(awkward, options, message):
    with pytest.raises(InputError, match=message):
        protect(awkward[:8], **options)


def test_adult(adult):
    train, test = adult
    found = veilfit.train(veilfit.protect(train, label="income", method="synthetic")).evaluate(test)
    assert found.accuracy > 0.845
    assert found.auc > 0.895
