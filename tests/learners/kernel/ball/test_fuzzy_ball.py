import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs

from veilfit import EnclosingBall, FuzzyBallClassifier, InputError, VeilfitWarning
from veilfit.learners.kernel.ball.fuzzy_rule import BallPredictor
from veilfit.storage.state import Stored

CENTRES = [[0, 0], [6, 0], [0, 6]]


def blobs(n_rows=180, n_classes=3, seed=0):
    return make_blobs(n_rows, centers=CENTRES[:n_classes], random_state=seed)


def nearly_pure_groups(y):
    """Two groups per class, in which every tenth row is a stranger."""
    numbers = np.arange(len(y))
    leaders = np.where(numbers % 10 == 0, (y + 1) % (y.max() + 1), y)
    return np.array(
        [f"{leader}{min(number % 3, 1)}" for leader, number in zip(leaders, numbers, strict=True)]
    )


def test_membership_is_equation_23_on_each_classs_pooled_cloud():
    (X, y), new = blobs(), blobs(seed=1)[0]
    groups, labelled = nearly_pure_groups(y), np.arange(len(y)) % 7 == 1
    model = FuzzyBallClassifier([0.05, 0.1, 0.02])
    model.fit(X, np.where(labelled, y, None), groups=groups, counts=pd.crosstab(groups, y))

    inside = []
    for code, gamma in enumerate(model.gamma):
        cloud = ~labelled & np.char.startswith(groups, str(code))
        rows, purity = cloud | (labelled & (y == code)), np.mean(y[cloud] == code)
        ball = EnclosingBall(gamma).fit(X[rows], cloud=cloud[rows], proportion=purity)
        d, r = np.sqrt(-ball.score_samples(new)), ball.radius_
        np.testing.assert_allclose(
            model.membership(new)[:, code], np.where(d > r, r / (2 * d), 1 - d / (2 * r))
        )
        assert model.purity_[code] == pytest.approx(purity)
        inside.append(d <= r)
    assert set(np.sum(inside, axis=0)) >= {1, 2}
    np.testing.assert_array_equal(model.is_fuzzy(new), np.sum(inside, axis=0) != 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("given", ["labels", "counts", "proportions"])
def test_the_defaults_learn_three_classes(given):
    (X, y), (new, truth) = blobs(), blobs(seed=1)
    groups = nearly_pure_groups(y)
    totals = pd.crosstab(groups, y, normalize="index" if given == "proportions" else False)
    arguments = {"y": y} if given == "labels" else {"groups": groups, given: totals}
    model = FuzzyBallClassifier().fit(X, **arguments)
    assert model.score(new, truth) > 0.95
    doublings = np.log2(1 / model.gamma_ / np.linalg.norm(X, axis=1).mean() ** 2)
    np.testing.assert_allclose(doublings, doublings.round(), atol=1e-9)


def test_each_class_gets_its_own_bandwidth_when_one_lies_within_the_other():
    rng = np.random.default_rng(0)
    y = np.arange(1200) % 2
    X = rng.normal(size=(1200, 10)) * np.where(y, 1, 2.5)[:, None]
    model = FuzzyBallClassifier().fit(X[:300], y[:300])
    assert model.gamma_[0] != model.gamma_[1]
    assert model.score(X[300:], y[300:]) > 0.9


def test_the_search_works_far_from_the_origin():
    X, y = blobs(n_classes=2)
    assert FuzzyBallClassifier().fit(X + 1e8, y).score(X + 1e8, y) > 0.95


def test_a_class_of_one_row_or_of_identical_rows_has_finite_memberships():
    model = FuzzyBallClassifier().fit([[0.0], [5.0], [5.0], [5.0]], ["a", "b", "b", "b"])
    new = [[0.0], [1.0], [4.0], [5.0]]
    assert model.radius_.tolist() == [0, 0]
    assert ((model.membership(new) >= 0) & (model.membership(new) <= 1)).all()
    assert model.predict(new).tolist() == ["a", "a", "b", "b"]
    assert model.is_fuzzy(new).tolist() == [False, True, True, False]


def test_mixed_groups_warn_and_a_class_that_leads_none_is_an_error():
    X, groups = blobs(20)[0], np.repeat(["a", "b"], 10)
    model = FuzzyBallClassifier(0.1)
    with pytest.warns(VeilfitWarning, match='too mixed for balls.*"yes".*60.0%.*ProportionClassifier'):
        model.fit(X, groups=groups, counts={"a": {"no": 9, "yes": 1}, "b": {"no": 4, "yes": 6}})
    with pytest.raises(
        InputError, match=r'"yes" leads no group.*no rows to enclose.*--classifier proportion'
    ):
        model.fit(X, groups=groups, counts={"a": {"no": 9, "yes": 1}, "b": {"no": 6, "yes": 4}})


def test_rows_with_neither_label_nor_group_are_left_out():
    X, y = blobs(60)
    some = FuzzyBallClassifier(0.1).fit(X, np.where(np.arange(60) < 40, y, np.nan))
    np.testing.assert_array_equal(
        some.membership(X), FuzzyBallClassifier(0.1).fit(X[:40], y[:40]).membership(X)
    )


def test_a_table_of_numbers_is_not_scaled():
    X, y = blobs()
    table = pd.DataFrame(X * [1, 50], columns=["a", "b"])
    named, plain = FuzzyBallClassifier(0.01).fit(table, y), FuzzyBallClassifier(0.01).fit(table.to_numpy(), y)
    np.testing.assert_allclose(named.membership(table[["b", "a"]]), plain.membership(table.to_numpy()))


def test_a_mixed_table_is_encoded_so_that_units_do_not_matter():
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    table = pd.DataFrame({"ward": np.where(y, "east", "west"), "income": rng.normal(5e4, 1e4, 80)})
    table.loc[3, "income"] = np.nan
    model = FuzzyBallClassifier().fit(table, y)
    assert model.feature_names_in_.tolist() == ["ward", "income"]
    assert model.score(table, y) == 1
    in_cents = table.assign(income=100 * table["income"])
    np.testing.assert_allclose(
        FuzzyBallClassifier().fit(in_cents, y).membership(in_cents), model.membership(table), atol=1e-5
    )


def test_a_large_class_is_searched_on_a_held_out_sample():
    (X, y), (new, truth) = blobs(7000, n_classes=2), blobs(n_classes=2, seed=1)
    kept = (y == 0) | (np.arange(7000) < 400)
    assert FuzzyBallClassifier().fit(X[kept], y[kept]).score(new, truth) > 0.97


@pytest.mark.parametrize("gamma", [0, "wide", [0.1, 0.1], [0.1, 0.1, np.nan], None])
def test_a_bad_gamma_is_named(gamma):
    with pytest.raises(InputError, match=r"gamma is .* each of the 3 classes"):
        FuzzyBallClassifier(gamma).fit(*blobs(30))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_stored_state_predicts_the_same(form):
    X, y = blobs()
    groups = nearly_pure_groups(y)
    model = FuzzyBallClassifier(0.1).fit(form(X), groups=groups, counts=pd.crosstab(groups, y))
    loaded = BallPredictor.from_state(Stored(model.predictor_.to_state()), n_features=2, n_classes=3)
    np.testing.assert_array_equal(loaded.scores(form(X)), model.membership(form(X)))


@pytest.mark.parametrize(
    ("damage", "n_classes"),
    [
        ({}, 2),
        ({"gamma": 0.0}, 3),
        ({"squared_radius": -1.0}, 3),
        ({"centre_norm": None}, 3),
        ({"weights": np.ones(999)}, 3),
        ({"rows": np.ones((1, 5)), "weights": np.ones(1)}, 3),
        ({"rows": np.ones((0, 2)), "weights": np.ones(0)}, 3),
        ({"rows": np.ones((1, 2)), "weights": np.array([1e308])}, 3),
    ],
)
def test_an_inconsistent_state_is_refused(damage, n_classes):
    state = FuzzyBallClassifier(0.1).fit(*blobs(30)).predictor_.to_state()
    state["balls"][1] |= damage
    with pytest.raises(InputError, match="damaged"):
        BallPredictor.from_state(Stored(state), n_features=2, n_classes=n_classes)
