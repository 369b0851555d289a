"""Label privacy as owners and analysts meet it. tests/privacy holds the tests of its proof."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import special

import veilfit
from veilfit import InputError, VeilfitWarning

both_methods = pytest.mark.parametrize("method", ["labels", "groups"])


def declared(*classes):
    return {"columns": {"y": {"categories": list(classes)}}}


def numbered(labels):
    return pd.DataFrame({"x": np.arange(len(labels)) + 0.5, "y": labels})


def protect(table, method="labels", epsilon=1, **options):
    return veilfit.protect(table, label="y", method=method, epsilon=epsilon, **options)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_attributes_stay_and_labels_change_at_the_stated_rate(n_classes):
    table = numbered(np.arange(2_000) % n_classes)
    release = protect(table, schema=declared(*range(n_classes)))
    rows, rate = release.table.sort_values("x", ignore_index=True), (n_classes - 1) / (math.e + n_classes - 1)
    pd.testing.assert_series_equal(rows["x"], table["x"])
    assert release.manifest.details["flip_rate"] == pytest.approx(rate)
    assert (rows["y"] != table["y"]).mean() == pytest.approx(rate, abs=0.06)
    assert release.manifest.guarantee.delta == 0


@both_methods
@pytest.mark.parametrize(("epsilon", "each"), [(1, 1), (200, 4)])
def test_a_person_shares_epsilon_among_the_rows_that_are_kept(method, epsilon, each):
    table = numbered(["no", "yes"] * 400).assign(who=np.arange(800) // 4)
    release = protect(table, method, epsilon, person="who", schema=declared("no", "yes"))
    details, x = release.manifest.details, release.table["x"].astype(int)
    assert "who" not in release.table
    assert np.bincount(x // 4).tolist() == [each] * 200 == [details["most_rows_of_a_person"]] * 200
    assert set(x % 4) == {0, 1, 2, 3}
    assert "all of one person's labels" in release.statement
    if method == "groups":
        assert details["laplace_scale"] == pytest.approx(2 * each / epsilon)


@both_methods
@pytest.mark.parametrize("schema", [declared("no", "yes"), None])
def test_every_row_goes_out_whatever_its_label(method, schema):
    with pytest.warns(VeilfitWarning, match='In 2 rows, the label "y" is empty or none of "no", "yes"'):
        release = protect(numbered(["no"] * 400 + ["unsure", None]), method, schema=schema)
    assert sorted(release.table["x"]) == [n + 0.5 for n in range(402)]
    assert release.manifest.label.categories == ("no", "yes")


@pytest.mark.parametrize(
    ("counts", "classes"),
    [
        ({"No": 990, "Yes": 10}, ["No", "Yes"]),
        ({"1.0": 600, "0.0": 400}, [0, 1]),
        ({"10": 500, "9": 500}, [9, 10]),
        ({"1.5": 500, "2": 500}, [1.5, 2.0]),
        ({"TRUE": 995, "FALSE": 5}, [False, True]),
        ({"ill": 500, "ILL ": 300, "well": 500}, ["ill", "well"]),
        ({"well": 20_000, "flu": 9_000, "gout": 600, "kuru": 1}, ["flu", "gout", "well"]),
        ({"0": 20_000, "1": 900, "2": 900}, [0, 1, 2]),
    ],
)
def test_classes_are_found_privately(counts, classes):
    release = protect(numbered(np.repeat(list(counts), list(counts.values()))), "groups", epsilon=3, keep="x")
    assert [(name, type(name)) for name in release.groups.columns.tolist()] == [(c, type(c)) for c in classes]
    assert "plus 1e-06" in release.statement


def test_classes_that_cannot_be_found_must_be_declared():
    with pytest.raises(InputError, match="list the classes in --schema"):
        protect(numbered(["ill", "well"] * 10))
    assert len(protect(numbered(["ill", "well"] * 10), schema=declared("ill", "well")).table) == 20


@pytest.fixture(scope="module")
def rare():
    """A release of an outcome that one in eight has, with new rows and their true probabilities."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=8_000), "b": rng.choice(["u", "v"], 8_000)})
    chances = special.expit(1.5 * table["a"] + (table["b"] == "u") - 3.2)
    table["y"] = np.where(rng.random(8_000) < chances, "yes", "no")
    return protect(table, epsilon=1.5, schema=declared("no", "yes")), table, chances


@pytest.mark.parametrize("classifier", ["auto", "boost", "c45"])
def test_probabilities_are_of_the_true_label(rare, classifier, tmp_path):
    release, table, chances = rare
    veilfit.train(release, classifier=classifier, seed=0).save(tmp_path / "model")
    predicted = veilfit.load(tmp_path / "model").predict_proba(table)[:, 1]
    # Those of the released label would be 0.14 too high.
    assert predicted.mean() == pytest.approx(chances.mean(), abs=0.04)
    assert np.abs(predicted - chances).mean() < 0.08


@pytest.mark.parametrize("n_classes", [2, 3])
def test_trees_find_what_no_additive_model_can(n_classes):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.random(1_500), "b": rng.choice(["u", "v", "w"], 1_500)})
    table["y"] = np.where(table["b"] == "w", n_classes - 1, (table["b"] == "u") ^ (table["a"] > 0.4))
    model = veilfit.train(protect(table, epsilon=3, schema=declared(*range(n_classes))), seed=0)
    assert model.classifier == "boost"
    assert model.evaluate(table).accuracy > 0.95


def test_balls_take_each_released_label_for_a_cloud():
    rng = np.random.default_rng(0)
    y = (np.arange(200) < 50).astype(int)
    table = pd.DataFrame(rng.normal(size=(200, 2)) + 8 * y[:, None], columns=["a", "b"]).assign(y=y)
    assert (
        veilfit.train(protect(table, epsilon=6, keep=["a", "b"]), classifier="ball").evaluate(table).accuracy
        > 0.8
    )
    with pytest.warns(VeilfitWarning, match="balls need 80%"):
        veilfit.train(protect(table, epsilon=0.5, schema=declared(0, 1), keep=["a", "b"]), classifier="ball")


@pytest.mark.parametrize("n_rows", [3, 60])
def test_the_analyst_is_told_when_there_is_nothing_to_learn(n_rows):
    release = protect({"x": [1] * n_rows, "y": np.arange(n_rows) % 2}, epsilon=99, schema=declared(0, 1))
    with pytest.warns(VeilfitWarning, match="no better than the classes' shares"):
        assert np.isfinite(veilfit.train(release).predict_proba({"x": [1]})).all()


@pytest.mark.parametrize("rate", [None, 0.5, -1, "0.2"])
def test_a_manifest_with_no_usable_flip_rate_is_refused(tmp_path, rate):
    protect(numbered([0, 1] * 20), schema=declared(0, 1)).save(tmp_path / "r")
    manifest = json.loads((tmp_path / "r/release.json").read_text())
    manifest["details"]["flip_rate"] = rate
    (tmp_path / "r/release.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"flip.rate"):
        veilfit.train(tmp_path / "r")


@pytest.mark.parametrize("schema", [None, {"columns": {"y": {"categories": ["no", "yes"], "missing": [""]}}}])
def test_rows_with_no_label_do_not_pull_the_risks_towards_even(schema):
    rng = np.random.default_rng(0)
    y = rng.choice(["no", "yes", ""], 6000, p=[0.54, 0.06, 0.4])
    table = pd.DataFrame({"x": rng.normal(size=6000), "y": y})
    release = protect(table, epsilon=4, schema=schema)
    assert release.manifest.details["unlabelled_share"] == pytest.approx(0.4, abs=0.03)
    risks = veilfit.train(release, classifier="linear").predict_proba(table)[:, 1]
    assert risks.mean() == pytest.approx(0.1, abs=0.04)  # Taken for labels, they would give 0.26.
