import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import make_moons

from veilfit import EnclosingBall, HyperballPerceptron, InputError


@given(
    n_rows=st.sampled_from([2, 5, 60, 1300]),
    width=st.integers(1, 5),
    gamma=st.sampled_from([1e-4, 0.1, 3.0]),
    decimals=st.sampled_from([0, 8]),
    form=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_each_ball_holds_its_class_and_is_nearly_the_smallest(n_rows, width, gamma, decimals, form):
    X, y = np.random.default_rng(width).normal(size=(n_rows, width)).round(decimals), np.arange(n_rows) % 2
    model = HyperballPerceptron(gamma).fit(form(X), y)
    assert (model.membership(form(X))[np.arange(n_rows), y] >= 0.5).all()
    for code in (0, 1):
        least = EnclosingBall(gamma).fit(X[y == code]).radius_ ** 2
        assert least * (1 - 1e-5) - 1e-12 <= model.radius_[code] ** 2 <= least * 1.02 + 1e-12


def test_the_defaults_separate_two_moons():
    X, y = make_moons(600, noise=0.1, random_state=0)
    assert HyperballPerceptron().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.95


def test_missing_labels_are_refused():
    with pytest.raises(InputError, match="missing labels"):
        HyperballPerceptron().fit([[0], [1], [2]], ["a", None, "b"])
