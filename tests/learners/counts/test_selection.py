import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from veilfit import CountKFold, InputError, ProportionClassifier, count_score, count_target


def draw(n_rows=300, size=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 2))
    labels, groups = (
        np.where(3 * X[:, 1] > rng.logistic(size=n_rows), "yes", "no"),
        rng.permutation(n_rows) // size,
    )
    return X, labels, groups, pd.crosstab(groups, labels)


@given(st.integers(0, 2**32 - 1), st.integers(2, 6))
def test_folds_share_out_whole_groups_and_labelled_rows_evenly(seed, n_splits):
    rng = np.random.default_rng(seed)
    labels, groups = rng.choice(["a", "b"], size=120), rng.integers(20, size=120).astype(float)
    groups[:40] = np.nan
    y = np.where(np.arange(120) < 25, labels, None)
    target = count_target(groups, counts=pd.crosstab(groups, labels), y=y)
    fold_of_row = np.full(120, -1)
    for fold, (train, test) in enumerate(CountKFold(n_splits, random_state=seed).split(None, target)):
        assert sorted([*train, *test]) == list(range(120))
        assert (fold_of_row[test] == -1).all()
        fold_of_row[test] = fold
    assert (fold_of_row >= 0).all()
    by_group = pd.Series(fold_of_row).groupby(groups)
    assert (by_group.nunique() == 1).all()
    for folds in (by_group.first(), fold_of_row[y == "a"], fold_of_row[y == "b"]):
        assert np.ptp(np.bincount(folds, minlength=n_splits)) <= 1


def test_the_seed_decides_the_folds():
    *_, groups, counts = draw()
    target = count_target(groups, counts=counts)
    tests = [next(CountKFold(random_state=seed).split(None, target))[1].tolist() for seed in (0, 0, 1)]
    assert tests[0] == tests[1] != tests[2]


@pytest.mark.parametrize("model", [LogisticRegression(), RidgeClassifier()])
def test_the_score_of_equal_groups_is_minus_their_root_mean_square_error(model):
    X, labels, groups, counts = draw()
    model.fit(X, labels)
    yes = model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else model.predict(X) == "yes"
    errors = pd.Series(yes).groupby(groups).sum() - counts["yes"]
    score = count_score(model, X, count_target(groups, counts=counts))
    assert score == pytest.approx(-np.sqrt((errors**2).mean()))


def test_the_score_of_labelled_rows_is_minus_the_root_of_the_brier_score():
    X, labels, groups, counts = draw()
    model = LogisticRegression().fit(X, labels)
    brier = brier_score_loss(labels == "yes", model.predict_proba(X)[:, 1])
    assert count_score(model, X, count_target(groups, counts=counts, y=labels)) == pytest.approx(
        -(brier**0.5)
    )


def test_a_search_through_a_pipeline_finds_the_useful_column():
    X, labels, groups, counts = draw()
    pipeline = make_pipeline(FunctionTransformer(np.take), ProportionClassifier(max_rounds=0, random_state=0))
    grid = {"functiontransformer__kw_args": [{"indices": [column], "axis": 1} for column in (0, 1)]}
    search = GridSearchCV(
        pipeline, grid, cv=CountKFold(3, random_state=0), scoring=count_score, error_score="raise"
    )
    with pytest.warns(UserWarning, match="no better than the overall rate"):
        search.fit(X, count_target(groups, counts=counts))
    assert search.best_index_ == 1
    assert (search.predict(X) == labels).mean() > 0.8


def test_noisy_counts_pass_through_cross_validation():
    X, _, groups, counts = draw(1200)
    noisy = counts + np.random.default_rng(1).normal(size=counts.shape).round()
    model = ProportionClassifier(noise_scale=1, max_rounds=0, random_state=0)
    target = count_target(groups, counts=noisy, noise_scale=1)
    scores = cross_val_score(model, X, target, cv=CountKFold(random_state=0), scoring=count_score)
    assert -scores.mean() == pytest.approx(model.fit(X, target).validation_.error, rel=0.05)
    with pytest.raises(InputError, match="give its scale"):
        ProportionClassifier().fit(X, target)


def test_mistakes():
    X, labels, groups, counts = draw()
    target, fitted = count_target(groups, counts=counts), DummyClassifier().fit(X, labels)
    for mistake, message in [
        (lambda: CountKFold(1), "2 or more"),
        (lambda: next(CountKFold(51).split(X, target)), "50 groups cannot fill 51 folds"),
        (lambda: next(CountKFold().split(X, labels)), "count_target"),
        (lambda: next(CountKFold().split(X[:10], target)), "X has 10 rows"),
        (lambda: count_score(fitted, X, labels), "count_target"),
        (lambda: count_score(fitted, X[:10], target), "X has 10 rows"),
        (lambda: count_score(DummyClassifier().fit(X, labels == "no"), X, target), "classes differ"),
        (lambda: count_target(None, counts=counts), "one id for each row"),
        (
            lambda: cross_val_score(ProportionClassifier(), X, target, cv=KFold(), error_score="raise"),
            "CountKFold",
        ),
        (lambda: cross_val_score(ProportionClassifier(), X, target, error_score="raise"), "CountKFold"),
    ]:
        with pytest.raises(InputError, match=message):
            mistake()
