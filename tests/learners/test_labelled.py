"""What holds for the estimators that learn from labelled rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs

from veilfit import C45Classifier, InputError, TunedSVC
from veilfit.learners.network import NetworkClassifier
from veilfit.storage.state import Stored

pytestmark = pytest.mark.parametrize(
    "estimator",
    [
        C45Classifier(),
        TunedSVC([1, 10], [0.05, 0.2], cv=3, random_state=0),
        NetworkClassifier(random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)


def blobs(sizes, seed=0):
    return make_blobs(list(sizes), centers=4 * np.eye(4)[: len(sizes)], cluster_std=0.7, random_state=seed)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("sizes", [(15, 15), (40, 40, 20), (1000, 200, 12, 1)])
def test_small_tables_and_rare_classes_are_learnt_and_stored(estimator, form, sizes):
    X, y = blobs(sizes)
    model = clone(estimator).fit(form(X), y)
    new, truth = blobs([100] * min(len(sizes), 3), seed=1)
    assert model.score(form(new), truth) > 0.9
    predictor = model.predictor_
    stored = type(predictor).from_state(Stored(predictor.to_state()), 4, len(sizes))
    assert_array_equal(stored.scores(form(new)), predictor.scores(form(new)))
    assert_array_equal(
        clone(estimator).fit(form(X), y).predictor_.scores(form(new)), stored.scores(form(new))
    )


@pytest.mark.parametrize(("n_features", "n_classes"), [(1, 3), (4, 2), (4, 4)])
def test_a_state_for_another_table_is_refused(estimator, n_features, n_classes):
    predictor = clone(estimator).fit(*blobs((20, 20, 20))).predictor_
    with pytest.raises(InputError, match="damaged"):
        type(predictor).from_state(Stored(predictor.to_state()), n_features, n_classes)


def test_constant_columns_give_the_commonest_class(estimator):
    assert set(clone(estimator).fit(np.ones((30, 2)), ["a"] * 10 + ["b"] * 20).predict(np.ones((3, 2)))) == {
        "b"
    }


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * 4, "one class"),
        (["a", "b", None, "a"], "no label .* in 1 row"),
        (["a", "b"], "length 2"),
        (np.array(["a", 1, "a", 1], dtype=object), "mixes text and numbers"),
    ],
)
def test_unusable_labels_are_refused(estimator, y, message):
    with pytest.raises(InputError, match=message):
        clone(estimator).fit(np.eye(4), y)
