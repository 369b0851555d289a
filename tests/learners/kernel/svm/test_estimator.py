import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from veilfit import InputError, TunedSVC
from veilfit.learners.kernel.svm.grid import Grid, cross_validate

CS, GAMMAS = [0.5, 4, 30], [0.02, 0.2, 2]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("classes", "cv"), [(2, 4), (3, KFold(3, shuffle=True, random_state=0))])
def test_scores_choice_and_decisions_equal_a_grid_search(form, classes, cv):
    X, y = make_classification(240, 6, n_informative=4, n_classes=classes, flip_y=0.1, random_state=0)
    grid = {"estimator__C": CS, "estimator__gamma": GAMMAS}
    search = GridSearchCV(OneVsRestClassifier(SVC(tol=1e-5)), grid, cv=cv).fit(X, y)
    model = TunedSVC(CS[::-1], GAMMAS, cv).fit(form(X), y)
    assert_allclose(model.cv_scores_.ravel(), search.cv_results_["mean_test_score"], atol=1.01 / 240)
    assert [model.C_, model.gamma_] == list(search.best_params_.values())
    assert_allclose(model.decision_function(form(X + 0.1)), search.decision_function(X + 0.1), atol=0.01)


def test_the_default_grid_follows_the_scale_of_the_rows():
    X, y = make_moons(100, noise=0.2, random_state=0)
    plain, scaled = TunedSVC().fit(X, y), TunedSVC().fit(X * 2.0**40, y)
    assert_allclose(scaled.decision_function(X * 2.0**40), plain.decision_function(X), atol=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sizes", [(1, 1), (3, 2), (30, 30, 1), (30, 4, 30)])
def test_classes_may_have_fewer_rows_than_there_are_folds(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = 5.0 * y[:, None] + np.random.default_rng(0).normal(size=(len(y), 2))
    assert TunedSVC().fit(X, y).score(X, y) > 0.95


def test_a_large_table_is_tuned_on_a_sample_and_trained_on_every_row():
    X, y = make_moons(9500, noise=0.15, random_state=0)
    model = TunedSVC([1], [0.01, 2], cv=2, random_state=0).fit(X, y)
    assert_allclose(model.decision_function(X), SVC(C=1, gamma=2).fit(X, y).decision_function(X), atol=0.02)
    assert_array_equal(TunedSVC([1], [0.01, 2], cv=2, random_state=0).fit(X, y).cv_scores_, model.cv_scores_)
    with pytest.raises(InputError, match="tuned on a sample"):
        TunedSVC(cv=list(KFold(2).split(X))).fit(X, y)


def test_stopping_short_is_reported(monkeypatch):
    monkeypatch.setattr("veilfit.learners.kernel.svm.solver._STEPS_PER_ROW", 0)
    with pytest.warns(ConvergenceWarning):
        TunedSVC([1], [1]).fit(*make_moons(20, random_state=0))


@pytest.mark.parametrize(
    "options", [{"Cs": []}, {"Cs": [0, 1]}, {"gammas": "scale"}, {"gammas": [np.nan]}, {"cv": 1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        TunedSVC(**options).fit(*make_moons(20, random_state=0))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_distances_that_cannot_be_squared_are_refused(scale):
    X, y = make_moons(20, random_state=0)
    with pytest.raises(InputError, match="Standardise"):
        TunedSVC().fit(X * scale, y)


def test_too_many_rows_are_refused():
    with pytest.raises(InputError, match="boost"):
        TunedSVC().fit(np.zeros((250_002, 1)), np.arange(250_002) % 2)


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.93, 0.07), (0.6, 0.3, 0.1)])
def test_probabilities_are_near_the_true_ones_and_agree_with_the_predictions(shares):
    rng = np.random.default_rng(0)
    centres, y = 1.5 * np.eye(3)[: len(shares)], rng.choice(len(shares), 3000, p=shares)
    X = centres[y] + rng.normal(size=(3000, 3))
    model = TunedSVC([1], [0.05], cv=3).fit(X[:1000], y[:1000])
    found, true = (
        model.predict_proba(X[1000:]),
        special.softmax(X[1000:] @ centres.T + np.log(shares), axis=1),
    )
    assert np.abs(found - true).mean() < 0.05
    assert_allclose(found.mean(axis=0), shares, atol=0.03)
    assert_array_equal(found.argmax(axis=1), model.predict(X[1000:]))


def test_labels_that_are_noise_get_no_confidence_however_well_they_are_memorised():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 5)), rng.integers(0, 2, 400)
    model = TunedSVC([100], [1.0]).fit(X, y)
    assert model.score(X, y) > 0.99
    assert model.predict_proba(X).max() < 0.7


def test_a_sample_scores_clear_losers_on_fewer_folds_and_finds_the_same_winner():
    X, y = make_moons(400, noise=0.2, random_state=0)
    folds, grid = list(KFold(4).split(X)), Grid(np.array([0.01, 3]), np.array([0.001, 2]))
    (*_, whole), (scores, _, raced) = (
        cross_validate(cdist(X, X, "sqeuclidean"), y, folds, grid, sampled=flag) for flag in (False, True)
    )
    assert raced.cell == whole.cell == (1, 1)
    loser = SVC(C=3, gamma=0.001).fit(X[100:], y[100:])
    assert scores[1, 0] == pytest.approx(loser.score(X[:100], y[:100]), abs=0.021)


def test_wide_rows_get_the_machine_that_narrow_ones_do():
    rng = np.random.default_rng(0)
    X = 1e4 + rng.normal(size=(300, 5))
    y, wide = X[:, 0] + rng.normal(size=300) > X[:, 1], np.pad(X, ((0, 0), (0, 250)))
    narrow, tabulated = (TunedSVC([1, 4], [0.1], cv=3).fit(rows, y) for rows in (X, wide))
    np.testing.assert_allclose(tabulated.decision_function(wide), narrow.decision_function(X), atol=0.01)
