import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs

import veilfit


def boost(X, y):
    return veilfit.train(X, label=y, classifier="boost", seed=0)


def test_categories_and_missing_values_are_used_as_such():
    rng = np.random.default_rng(0)
    code, dose = rng.integers(0, 12, 1600), np.where(rng.random(1600) < 0.2, np.nan, rng.random(1600))
    table, y = pd.DataFrame({"ward": [f"w{c}" for c in code], "dose": dose}), (code % 2 == 0) | np.isnan(dose)
    assert (boost(table[:1200], y[:1200]).predict(table[1200:]) == y[1200:]).all()


def test_it_stops_before_learning_noise():
    rng = np.random.default_rng(0)
    model = boost(rng.normal(size=(3000, 8)), rng.random(3000) < 0.3)
    assert np.abs(model.predict_proba(rng.normal(size=(500, 8)))[:, 1] - 0.3).mean() < 0.04


@pytest.mark.parametrize("values", [(1, 2), (0, 1), (-1, 1), (-2, -1), (1, 2, 3)])
def test_a_small_table_can_split_off_any_value_of_a_coded_column(values):
    coded = np.resize(np.array(values, float), (300, 1))
    for value in values:
        assert (boost(coded, coded[:, 0] == value).predict(coded) == (coded[:, 0] == value)).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("sizes", [(15, 15), (40, 40, 20), (1000, 200, 12, 1)])
def test_small_tables_and_rare_classes_are_learnt(form, sizes):
    def blobs(sizes, seed):
        return make_blobs(
            list(sizes), centers=4 * np.eye(4)[: len(sizes)], cluster_std=0.7, random_state=seed
        )

    (X, y), (new, truth) = blobs(sizes, 0), blobs([100] * min(len(sizes), 3), 1)
    assert (boost(form(X), y).predict(form(new)) == truth).mean() > 0.9


def test_constant_columns_give_the_commonest_class():
    assert set(boost(np.ones((30, 2)), ["a"] * 10 + ["b"] * 20).predict(np.ones((3, 2)))) == {"b"}
