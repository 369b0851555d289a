import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from veilfit.learners.counts.basis import choose_basis


def basis_of(X, categorical=False):
    return choose_basis(X, np.ones(X.shape[0]), np.full(X.shape[1], categorical))


def test_a_number_is_interpolated_between_knots_and_held_level_beyond_them():
    rng = np.random.default_rng(0)
    basis, _ = basis_of(rng.lognormal(size=(500, 1)))
    knots, new = basis.terms[0].knots, np.append(rng.lognormal(size=200), [-1e300, 1e300])
    heights = rng.normal(size=basis.n_cells)
    np.testing.assert_allclose(basis.design(new[:, None]) @ heights, np.interp(new, knots, heights[:-1]))


def test_the_tail_beyond_a_spike_gets_knots():
    basis, _ = basis_of(np.append(np.zeros(9900), np.arange(1, 101))[:, None])
    assert np.diff(basis.terms[0].knots).max() < 15


def test_a_category_of_one_row_is_not_stored_and_shares_the_cell_of_unseen_ones():
    basis, _ = basis_of(np.array([[0.0], [0], [1], [2], [2]]), categorical=True)
    cells = basis.design(np.array([[0.0], [2], [1], [7], [np.nan]])).toarray()
    np.testing.assert_array_equal(cells, np.eye(3)[[0, 1, 2, 2, 2]])


def test_rare_columns_of_a_sparse_matrix_take_one_cell_each():
    X = sparse.csr_array(([4.0, 4.0, 2.0], ([0, 1, 2], [0, 0, 2])), shape=(100, 3))
    basis, _ = basis_of(X)
    new = sparse.csr_array([[2.0, 5.0, 0.0], [400.0, 0.0, np.nan]])
    np.testing.assert_allclose(basis.design(new).toarray(), [[0.5, 0], [1, 0]])


@given(arrays(float, (12, 2), elements=st.floats(allow_infinity=False)), st.booleans())
def test_the_spread_is_the_variance_of_the_shapes_whatever_the_numbers(X, categorical):
    basis, prior = basis_of(X, categorical)
    design = basis.design(X)
    np.testing.assert_allclose(design.sum(axis=1), len(basis.terms))
    assert prior.families.shape == (2, prior.shapes.shape[1])
    # Spreading a row over two knots can only lower the variance.
    assert (design @ prior.shapes).toarray().var(axis=0).sum() <= prior.spread + 1e-6 < 100
