import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from veilfit.errors import InputError
from veilfit.learners.trees.forest import Forest
from veilfit.storage.state import Stored


def table(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(600, 3)), rng.integers(0, 70, 600), rng.integers(0, 3, 600)])
    signal = X[:, 0] + X[:, 1] * X[:, 2] + (X[:, 3] % 3 == 0) - (X[:, 4] == 1)
    X[rng.random(X.shape) < 0.2] = 0
    X[rng.random(600) < 0.2, 0] = np.nan
    X[rng.random(600) < 0.1, 3] = np.nan
    return X, signal + np.isnan(X[:, 0])


def booster(classes=2, **options):
    X, signal = table(0)
    y = np.digitize(signal, np.quantile(signal, np.arange(1, classes) / classes))
    objective = {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    small = {"verbose": -1, "num_threads": 1, "min_data_per_group": 3, "cat_smooth": 1, "min_data_in_leaf": 3}
    return lightgbm.train(objective | small | options, lightgbm.Dataset(X, y, categorical_feature=[3, 4]), 8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"use_missing": False}, {"min_gain_to_split": 1e9}])
@pytest.mark.parametrize("way", [Forest._walk, Forest._sweep])
def test_raw_scores_equal_lightgbms_before_and_after_storing(form, classes, options, way, monkeypatch):
    monkeypatch.setattr(Forest, "_walk", way)
    monkeypatch.setattr(Forest, "_sweep", way)
    model = booster(classes, **options)
    X, _ = table(1)
    for row, odd in enumerate([np.nan, -0.5, 1e-40, -1e-36, 2.5, 500, 1e6]):
        X[row * 10 : row * 10 + 5] = odd
        X[row * 10 + 5 : row * 10 + 10, 1:4:2] = odd
    expected = model.predict(form(X), raw_score=True).reshape(600, -1)
    forest = Forest.from_booster(model)
    assert_array_equal(forest.raw_scores(form(X)), expected)
    assert_array_equal(Forest.from_state(Stored(forest.to_state()), 5).raw_scores(form(X)), expected)


@pytest.mark.parametrize(
    ("name", "position", "value"),
    [
        ("children", (0, 0), 0),
        ("children", (3, 1), 1),
        ("children", (0, 0), 10**6),
        ("children", (0, 0), -(10**6)),
        ("roots", 1, 0),
        ("feature", 0, 5),
        ("category_starts", -1, 10**6),
        ("category_starts", -1, 0),
        ("leaf_values", 0, np.nan),
        ("leaf_values", 0, 1e308),
    ],
)
def test_trees_that_loop_or_point_outside_are_refused(name, position, value):
    state = Forest.from_booster(booster()).to_state()
    state[name][position] = value
    with pytest.raises(InputError, match="damaged"):
        Forest.from_state(Stored(state), 5)


def test_the_wrong_number_of_outputs_is_refused():
    with pytest.raises(InputError, match="n_outputs"):
        Forest.from_state(Stored(Forest.from_booster(booster(3)).to_state()), 5, n_outputs=1)
