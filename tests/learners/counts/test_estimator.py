import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from veilfit import InputError, ProportionClassifier, VeilfitWarning
from veilfit.learners.logits import LogitModel
from veilfit.storage.state import Stored

may_be_unsure = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::veilfit.VeilfitWarning")


def logistic(n_rows, n_classes=2, seed=0):
    """Return rows, their labels, and the probabilities that the labels were drawn from."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    logits = 1.5 * X[:, :n_classes] + np.linspace(1, 0, n_classes)
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), special.softmax(logits, axis=1)


def grouped(labels, size):
    groups = np.arange(len(labels)) // size
    return {"groups": groups, "counts": pd.crosstab(groups, np.asarray(labels))}


def fit(X, known, **options):
    return ProportionClassifier(**{"random_state": 0, **options}).fit(X, **known)


def distance(model, X, shares):
    return np.abs(model.predict_proba(X) - shares).mean()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_recovers_the_true_probabilities_from_groups_of_unequal_size(n_classes):
    X, labels, _ = logistic(6000, n_classes)
    groups = np.random.default_rng(1).geometric(0.005, size=6000) * 3 + np.arange(6000) % 3
    counts = pd.crosstab(groups, labels)
    assert counts.sum(axis=1).min() == 1
    model = fit(X, {"groups": groups, "counts": counts})
    assert model.validation_.beats_baseline
    new, _, truth = logistic(2000, n_classes, seed=1)
    assert distance(model, new, truth) < 0.04
    np.testing.assert_allclose(model.predict_proba(new).sum(axis=1), 1)


def test_groups_of_one_are_labels_and_match_logistic_regression():
    X, labels, _ = logistic(1500)
    model = fit(X, grouped(labels, 1))
    np.testing.assert_allclose(model.predict_proba(X), fit(X, {"y": labels}).predict_proba(X))
    assert distance(model, X, LogisticRegression().fit(X, labels).predict_proba(X)) < 0.025


@pytest.fixture(scope="module")
def crossed():
    """A model of a class that no additive model can tell, with its rows and labels."""
    X = np.random.default_rng(0).normal(size=(2400, 2))
    labels = (X[:, 0] > 0.3) != (X[:, 1] > -0.3)
    return fit(X, grouped(labels, 4), max_rounds=40), X, labels


def test_trees_are_added_where_they_help(crossed):
    model, X, labels = crossed
    assert model.score(X, labels) > 0.95
    assert fit(X, grouped(labels, 4), max_rounds=0).score(X, labels) < 0.8


def test_a_table_with_text_and_missing_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ward": rng.choice(["a", "b", "c"], 2000), "dose": rng.uniform(size=2000), "site": 1.0})
    X.loc[rng.random(2000) < 0.2, "dose"] = np.nan
    labels = np.where((X["ward"] == "b") | X["dose"].isna(), "ill", "well")
    before, known = X.copy(), grouped(labels, 8)
    model = fit(X, known, max_rounds=5)
    assert model.score(X[["site", "dose", "ward"]], labels) > 0.99
    pd.testing.assert_frame_equal(X, before)
    pd.testing.assert_frame_equal(known["counts"], grouped(labels, 8)["counts"])


def test_a_wide_sparse_matrix():
    rng = np.random.default_rng(0)
    telling = sparse.random_array((4000, 10), density=0.04, random_state=rng) > 0
    X = sparse.hstack(
        [sparse.random_array((4000, 5000), density=0.001, random_state=rng), telling], format="csr"
    )
    labels = telling.sum(axis=1) > 0
    assert fit(X[:3000], grouped(labels[:3000], 6), max_rounds=5).score(X[3000:], labels[3000:]) > 0.97


def test_order_and_names_of_rows_and_groups_change_nothing():
    X, labels, _ = logistic(600)
    known, order = grouped(labels, 6), np.random.default_rng(0).permutation(600)
    renamed = {
        "groups": [f"{7 * group + 1:05}" for group in known["groups"][order]],
        "counts": known["counts"].rename(index=lambda group: f"{7 * group + 1:05}").iloc[::-1, ::-1],
    }
    np.testing.assert_array_equal(fit(X, known).predict_proba(X), fit(X[order], renamed).predict_proba(X))


@pytest.mark.parametrize("unit", [1, 100])
def test_shares_give_the_model_that_counts_do(unit):
    X, labels, _ = logistic(700)
    known = grouped(labels, 7)
    shares = {"groups": known["groups"], "proportions": known["counts"] / 7 * unit}
    np.testing.assert_allclose(fit(X, shares).predict_proba(X), fit(X, known).predict_proba(X), atol=1e-6)


def test_labelled_rows_make_up_for_having_few_groups():
    X, labels, truth = logistic(2000)
    known = grouped(labels, 1000)
    with pytest.warns(VeilfitWarning, match="only 2 groups, none could be held out"):
        alone = fit(X, known)
    helped = fit(X, {**known, "y": np.where(np.arange(2000) % 10 == 0, labels, np.nan)})
    assert np.isnan(alone.validation_.error)
    assert distance(helped, X, truth) < distance(alone, X, truth) / 2


@pytest.mark.parametrize("n_classes", [2, 3])
def test_noisy_counts_still_give_calibrated_probabilities(n_classes):
    X, labels, truth = logistic(8000, n_classes)
    known = grouped(labels, 8)
    known["counts"] += np.random.default_rng(1).laplace(scale=2, size=(1000, n_classes)).round()
    assert (known["counts"] < 0).any(axis=None)
    with pytest.warns(VeilfitWarning, match="far more than the stated noise"):
        misled = fit(X, known, noise_scale=0.1, max_rounds=0)
    model = fit(X, known, noise_scale=8**0.5, max_rounds=0)
    assert distance(model, X, truth) < min(0.08, distance(misled, X, truth))


def test_held_out_errors_match_the_spread_of_the_counts():
    X, labels, truth = logistic(8000)
    validation, rate = fit(X, grouped(labels, 10)).validation_, labels.mean()
    assert validation.n_groups == 800
    assert validation.error == pytest.approx(np.sqrt(10 * truth.prod(axis=1).mean()), rel=0.06)
    assert validation.baseline_error == pytest.approx(np.sqrt(10 * rate * (1 - rate)), rel=0.06)
    assert f"{validation.error:.2f} rows" in validation.summary()


@pytest.mark.parametrize("seed", range(5))
def test_it_warns_when_the_attributes_say_nothing(seed):
    X, labels, _ = logistic(1000, seed=seed)
    with pytest.warns(VeilfitWarning, match="no better than the overall rate"):
        model = fit(X, grouped(np.random.default_rng(seed).permutation(labels), 10))
    assert not model.validation_.beats_baseline
    assert distance(model, X, np.bincount(labels) / 1000) < 0.12


@may_be_unsure
def test_luck_seldom_passes_the_check_with_few_groups():
    passes = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        model = fit(rng.normal(size=(200, 5)), grouped(rng.random(200) < 0.3, 20), max_rounds=5)
        passes += model.validation_.beats_baseline
    assert passes <= 2


@may_be_unsure
def test_a_class_that_never_occurs_gets_almost_no_probability():
    X, labels, _ = logistic(600)
    known = grouped(labels, 6)
    known["counts"][2] = 0
    assert fit(X, known, max_rounds=5).predict_proba(X)[:, 2].mean() < 0.005


@may_be_unsure
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from([1, 2, 7, 40]),
    st.sampled_from([1, 3, 50]),
    st.integers(2, 4),
    st.sampled_from([0, 1e-9, 1, 1e6]),
    st.sampled_from([np.array, sparse.csr_array]),
)
def test_awkward_tables_give_probabilities(seed, n_rows, size, n_classes, noise, container):
    rng = np.random.default_rng(seed)
    values = rng.choice([0, 0, 1, -1, 1e-300, 1e300, -1e300, np.nan], size=3)
    X, known = (
        container(rng.choice(values, size=(n_rows, 3))),
        grouped(rng.integers(n_classes, size=n_rows), size),
    )
    counts = known["counts"].reindex(columns=range(n_classes), fill_value=0)
    known["counts"] = counts + noise * rng.normal(size=counts.shape)
    shares = fit(X, known, noise_scale=noise, max_rounds=3).predict_proba(X)
    assert (shares >= 0).all()
    np.testing.assert_allclose(shares.sum(axis=1), np.ones(n_rows))


@pytest.mark.parametrize(
    "options",
    [
        {"noise_scale": -1},
        {"noise_scale": np.nan},
        {"noise_scale": "1"},
        {"max_rounds": -1},
        {"max_rounds": 2.5},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        fit(np.eye(2), {"y": [0, 1]}, **options)


def test_a_transposed_table_is_not_taken_for_many_classes():
    with pytest.raises(InputError, match="a row per group and a column per class"):
        fit(np.zeros((101, 1)), grouped(np.arange(101), 101))


def test_stored_state_predicts_the_same(crossed):
    model, X, _ = crossed
    restored = LogitModel.from_state(Stored(model.predictor_.to_state()), 2, 2)
    assert restored.forest
    np.testing.assert_array_equal(restored.scores(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("path", "damage"),
    [
        (["effects"], lambda values: values[1:]),
        (["effects"], lambda values: values * np.nan),
        (["intercepts"], lambda values: values + 1e308),
        (["cells"], lambda _: None),
        (["forest", "leaf_values"], lambda values: values + 1e308),
        (["knots"], lambda knots: knots[::-1]),
        (["starts"], lambda starts: starts[1:]),
    ],
)
def test_damaged_state_is_refused(crossed, path, damage):
    state = holder = copy.deepcopy(crossed[0].predictor_.to_state())
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = damage(holder[path[-1]])
    with pytest.raises(InputError, match="damaged"):
        LogitModel.from_state(Stored(state), 2, 2)


def test_adult_in_groups_of_32(adult):
    X, test = (table.drop(columns="income") for table in adult)
    model, is_rich = fit(X, grouped(adult[0]["income"], 32)), adult[1]["income"] == ">50K"
    chances = model.predict_proba(test)[:, 1]
    assert ((chances > 0.5) == is_rich).mean() > 0.85
    assert roc_auc_score(is_rich, chances) > 0.9
    gaps = (is_rich - chances).groupby(pd.qcut(chances, 10, labels=False)).mean()
    assert gaps.abs().mean() < 0.025
