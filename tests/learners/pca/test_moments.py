from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from veilfit.errors import InputError
from veilfit.learners.pca.moments import WIDE, Moments

forms = pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.coo_matrix])


def table(count=60, width=5, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(1, 1, (count, width)) * (rng.random((count, width)) < np.linspace(0.3, 1, width))


def in_batches(X, cuts, form):
    return reduce(Moments.merge, (Moments.of(form(part)) for part in np.split(X, sorted(cuts))))


@forms
@given(cuts=st.lists(st.integers(0, 60), max_size=6))
def test_any_split_into_batches_gives_numpys_moments(form, cuts):
    X = table()
    moments = in_batches(X, cuts, form)
    assert moments.count == 60
    assert_allclose(moments.mean, X.mean(axis=0), atol=1e-14)
    assert_allclose(moments.std, X.std(axis=0, ddof=1), rtol=1e-13)
    assert_allclose(moments.correlation(), np.corrcoef(X.T), atol=1e-13)


@forms
def test_extreme_scales_change_no_correlation(form):
    X, scale = table(), np.array([1e-200, 1e200, 1, 1e-300, 1e300])
    moments = in_batches(X * scale, [1, 30], form)
    assert_allclose(moments.std / scale, X.std(axis=0, ddof=1), rtol=1e-13)
    assert_allclose(moments.correlation(), np.corrcoef(X.T), atol=1e-13)


@forms
def test_columns_far_from_the_origin_lose_no_digits(form):
    X = np.round(table() * 8)
    moments = in_batches(X + 1e15, [7, 30], form)
    assert_allclose(moments.std, X.std(axis=0, ddof=1), rtol=1e-13)
    assert_allclose(moments.correlation(), np.corrcoef(X.T), atol=1e-13)
    assert moments.mean[0] == float(sum(map(Fraction, X[:, 0] + 1e15)) / 60)


@forms
def test_constant_columns_are_found_exactly(form):
    X = np.tile([0.1, 0, 1e200, 1e-200, 0.1], (60, 1))
    X[41, 4] = np.nextafter(0.1, 1)
    moments = in_batches(X, [7, 30], form)
    assert_array_equal(moments.std > 0, [False, False, False, False, True])
    assert_array_equal(moments.mean[:4], X[0, :4])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_wide_rows_are_kept_only_while_smaller_than_their_correlations(form):
    X = table(1800, WIDE + 1)
    few, many = in_batches(X[:50], [20], form), in_batches(X, [600, 1200], form)
    assert few.products is None
    assert many.batches == ()
    assert_allclose(few.correlation(), np.corrcoef(X[:50].T), atol=1e-12)
    assert_allclose(many.correlation(), np.corrcoef(X.T), atol=1e-12)


@forms
@pytest.mark.parametrize("width", [5, WIDE + 1])
@pytest.mark.parametrize("cell", [np.nan, np.inf])
def test_cells_that_are_not_finite_are_refused(form, width, cell):
    X = table(width=width)
    X[3, 1] = cell
    with pytest.raises(InputError, match="NaN or infinity"):
        Moments.of(form(X))


def test_repeated_sparse_entries_add_up_and_the_input_is_untouched():
    X = sparse.csr_array(([1.0, 2.0, 5.0], [0, 0, 0], [0, 2, 3]), shape=(2, 1))
    assert_allclose(Moments.of(X).std, [np.sqrt(2)])
    assert_array_equal(X.data, [1, 2, 5])


@pytest.mark.filterwarnings("error")
def test_stripes_on_two_threads_equal_numpy():
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    with threadpool_limits(2):
        found = Moments.of(X * [1, 1e200, 1e-200])
    np.testing.assert_allclose(found.correlation(), np.corrcoef(X.T), atol=1e-12)
