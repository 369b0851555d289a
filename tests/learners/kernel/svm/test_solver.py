import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from veilfit.learners.kernel.kernels import Kernel
from veilfit.learners.kernel.svm.grid import Choice, Grid, climb
from veilfit.learners.kernel.svm.solver import fit_machine, held_out_decisions


def moons(count, seed=0):
    X, labels = make_moons(count, noise=0.3, random_state=seed)
    return X, 2.0 * labels - 1


@given(seed=st.integers(0, 100), C=st.sampled_from([0.01, 0.3, 10, 300]), gamma=st.sampled_from([0.1, 2, 50]))
def test_the_duality_gap_closes(seed, C, gamma):
    X, signs = moons(80, seed)
    machine, matrix = fit_machine(Kernel("rbf", gamma), X, signs, C), rbf_kernel(X, gamma=gamma)
    weights = machine.weights
    assert abs(weights.sum()) < 1e-9 * C
    assert ((signs * weights >= 0) & (signs * weights <= C)).all()
    norm = weights @ matrix @ weights
    primal = norm / 2 + C * np.maximum(1 - signs * (matrix @ weights + machine.intercept), 0).sum()
    assert primal - (weights @ signs - norm / 2) <= 1e-3 * C * len(X)


@pytest.mark.parametrize(("count", "gamma"), [(3300, 1.0), (3300, 300.0)])
def test_a_problem_larger_than_a_block_agrees_with_libsvm(count, gamma):
    X, signs = moons(count)
    expected = SVC(C=3, gamma=gamma, tol=1e-5).fit(X, signs).decision_function(X)
    # A tolerance bounds the margins of the support vectors. Other rows may be off by several times as much.
    assert_allclose(fit_machine(Kernel("rbf", gamma), X, signs, 3, 1e-4).decisions, expected, atol=2e-3)
    assert fit_machine(Kernel("rbf", gamma), X, signs, 3).violation <= 1e-3


@pytest.mark.parametrize(("count", "gamma"), [(200, 1), (900, 1), (500, 2000)])
def test_held_out_rows_get_the_decisions_of_a_machine_that_never_saw_them(count, gamma):
    X, signs = moons(count)
    training, Cs = np.arange(count) % 4 > 0, np.array([0.1, 0.3, 7, 100, 300])
    found = held_out_decisions(rbf_kernel(X, gamma=gamma), signs, training, Cs)
    for C, decisions in zip(Cs, found, strict=True):
        expected = SVC(C=C, gamma=gamma, tol=1e-6).fit(X[training], signs[training]).decision_function(X)
        assert_allclose(decisions, expected, rtol=0.01, atol=0.03)


def test_the_grids_decisions_approach_libsvms_as_the_tolerance_falls():
    X, signs = moons(900)
    found = held_out_decisions(
        rbf_kernel(X, gamma=1), signs, np.full(900, True), np.array([0.1, 1, 10]), 1e-7
    )
    expected = SVC(C=10, gamma=1, tol=1e-7).fit(X, signs).decision_function(X)
    assert_allclose(found[-1], expected, atol=5e-4)


@pytest.mark.parametrize("count", [40, 500])
def test_a_class_that_is_absent_from_training_is_never_predicted(count):
    X, signs = moons(count)
    assert_allclose(held_out_decisions(rbf_kernel(X), signs, signs < 0, np.array([1.0, 4.0])), -1)


def test_climbing_leaves_a_kernel_that_is_too_smooth_and_stops_before_one_that_is_too_sharp():
    X, signs = moons(1200)
    training, grid = np.arange(1200) < 600, Grid(np.array([1.0]), np.array([0.05, 2, 1e5]))
    labels, start = (signs > 0).astype(int), Choice((0, 0), np.zeros((0, 1)), np.zeros(0, int))
    assert climb(X, labels, training, ~training, grid, start, np.full((1, 3), True)).cell == (0, 1)
    assert climb(X, labels, training, ~training, grid, start, np.array([[True, False, True]])) is start
