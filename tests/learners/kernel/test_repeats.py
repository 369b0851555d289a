import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from veilfit.learners.kernel.repeats import find_repeats


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@given(arrays(float, st.tuples(st.integers(1, 30), st.integers(1, 3)), elements=st.integers(-1, 1)))
def test_agrees_with_numpys_unique(form, X):
    repeats = find_repeats(form(X), least_share=0)
    np.testing.assert_array_equal(X[repeats.originals][repeats.sets], X)
    assert len(repeats.originals) == len(np.unique(X, axis=0))


def test_rows_that_only_project_alike_stay_apart():
    X = np.array([[1e30, 1.0], [1e30, 2.0], [1e30, 1.0]])
    assert find_repeats(X).sets.tolist() == [0, 1, 0]
