import sys
from itertools import product

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels
from threadpoolctl import threadpool_limits

from veilfit import VeilfitWarning
from veilfit.learners.kernel import kernels
from veilfit.learners.kernel.kernels import Kernel
from veilfit.learners.threads import thread_count

KERNELS = [Kernel("rbf", 0.3), Kernel("linear"), Kernel("poly", 0.5, 3, 1.0), Kernel("distance")]
FORMATS = [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix]


def reference(kernel, X, Y):
    if kernel.name == "distance":
        return -cdist(X, Y, "sqeuclidean") / 2
    options = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    return pairwise_kernels(X, Y, metric=kernel.name, filter_params=True, **options)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 70), st.integers(1, 40)),
    density=st.sampled_from([0.0, 0.01, 0.5, 1.0]),
    left=st.sampled_from(FORMATS),
    right=st.sampled_from(FORMATS),
)
def test_matches_scikit_learn(kernel, shape, density, left, right):
    rng = np.random.default_rng(shape)
    X, Y = (rng.normal(size=(n, shape[2])) * (rng.random((n, shape[2])) < density) for n in shape[:2])
    weights, expected = rng.normal(size=(len(Y), 3)), reference(kernel, X, Y)
    close = {"rtol": 1e-11, "atol": 1e-11}
    np.testing.assert_allclose(kernel.matrix(left(X), right(Y)), expected, **close)
    np.testing.assert_allclose(kernel.sums(left(X), right(Y), weights), expected @ weights, **close)
    np.testing.assert_allclose(kernel.sums(left(X), Y, weights[:, 0]), expected @ weights[:, 0], **close)
    np.testing.assert_allclose(kernel.diagonal(left(X)), np.diag(reference(kernel, X, X)), **close)


def test_exponential_is_accurate_down_to_underflow():
    x = np.sqrt(np.linspace(0, 700, 5001))[:, None]
    np.testing.assert_allclose(Kernel().matrix(np.zeros((1, 1)), x)[0], np.exp(-(x[:, 0] ** 2)), rtol=1e-12)
    assert Kernel().matrix(np.zeros((1, 1)), np.array([[0.0], [40], [1e200]])).tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_clusters_far_from_the_origin_and_from_each_other(form):
    X = np.random.default_rng(0).normal(size=(60, 3)) + np.repeat([1e8, -3e8], 30)[:, None]
    np.testing.assert_allclose(Kernel().matrix(form(X)), np.exp(-cdist(X, X, "sqeuclidean")), atol=1e-6)


def test_neither_threads_nor_batches_change_a_bit():
    rng = np.random.default_rng(0)
    X, centres, weights = rng.normal(size=(3001, 5)), rng.normal(size=(700, 5)), rng.normal(size=700)
    with threadpool_limits(1):
        assert thread_count() == 1
        alone = Kernel().sums(X, centres, weights)
    with threadpool_limits(2):
        np.testing.assert_array_equal(Kernel().sums(X, centres, weights), alone)
    np.testing.assert_array_equal(Kernel().sums(X[45:48], centres, weights), alone[45:48])


def test_repeated_sparse_entries_are_summed_and_the_input_is_left_alone():
    X = sparse.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3, 3]), shape=(2, 2))
    dense = np.array([[2.0, 4.0], [0.0, 0.0]])
    np.testing.assert_allclose(Kernel().matrix(X, dense), reference(Kernel(), dense, dense))
    assert X.indices.tolist() == [1, 0, 1]
    assert dense.flags.writeable


def test_no_centres_sum_to_zero_and_wrong_shapes_are_refused():
    assert Kernel().sums(np.ones((2, 3)), np.ones((0, 3)), np.ones(0)).tolist() == [0, 0]
    with pytest.raises(ValueError, match="do not fit"):
        Kernel().sums(np.ones((2, 3)), np.ones((4, 2)), np.ones(4))


@pytest.mark.parametrize("failure", ["import", "compile"])
def test_without_the_compiled_loop_the_values_are_the_same(failure, monkeypatch):
    if failure == "import":
        monkeypatch.setitem(sys.modules, "veilfit.learners.kernel.sweep", None)
    else:
        monkeypatch.setattr("veilfit.learners.kernel.sweep._sweep", numba.njit(lambda *_: undefined))  # noqa: F821
    with pytest.warns(VeilfitWarning, match="slower"):
        plain = kernels._evaluator.__wrapped__()
    monkeypatch.setattr(kernels, "_evaluator", lambda: plain)
    monkeypatch.setattr(kernels, "_PLAIN_BLOCK_PAIRS", 100)
    X, Y, weights = (np.random.default_rng(n).normal(size=(n, 4)) for n in (31, 9, 9))
    for kernel, left, right in product(KERNELS, FORMATS[::2], FORMATS[::2]):
        expected = reference(kernel, X, Y)
        np.testing.assert_allclose(kernel.matrix(left(X), right(Y)), expected, atol=1e-11)
        np.testing.assert_allclose(kernel.sums(left(X), right(Y), weights), expected @ weights, atol=1e-11)
