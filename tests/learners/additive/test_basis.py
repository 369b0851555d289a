import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from veilfit.learners.additive.basis import design_of
from veilfit.tables.features.mixed import Features


def design(X, categories=None):
    return design_of(Features(X, (categories,) * X.shape[1], ()), np.ones(X.shape[0]))


def test_a_number_is_interpolated_between_knots_and_held_level_beyond_them():
    rng = np.random.default_rng(0)
    curves = design(X := rng.lognormal(size=(500, 1))).curves
    new, heights = np.append(rng.lognormal(size=200), [-1e300, 1e300]), rng.normal(size=len(curves.knots) + 1)
    np.testing.assert_allclose(
        curves.weights(new[:, None]) @ heights, np.interp(new, curves.knots, heights[:-1])
    )
    assert X.min() < curves.knots[0] < curves.knots[-1] < X.max()


def test_the_tail_beyond_a_spike_gets_knots():
    assert np.diff(design(np.append(np.zeros(9900), np.arange(1, 101))[:, None]).curves.knots).max() < 15


def test_a_category_of_one_row_has_no_effect():
    shapes = design(np.array([[0.0], [0], [1], [2], [2]]), tuple("abc")).shapes
    np.testing.assert_array_equal(shapes.toarray(), np.eye(4)[:, [0, 2]])


def test_rare_columns_of_a_sparse_matrix_take_one_shape_each():
    found = design(sparse.csr_array(([4.0, 4.0, 2.0], ([0, 1, 2], [0, 0, 2])), shape=(100, 3)))
    new = sparse.csr_array([[2.0, 5.0, 0.0], [400.0, 0.0, np.nan]])
    np.testing.assert_allclose((found.curves.weights(new) @ found.shapes).toarray(), [[0.5, 0], [1, 0]])


@given(arrays(float, (12, 3), elements=st.just(0.0) | st.floats(allow_infinity=False)), st.booleans())
def test_the_model_gives_the_centred_logits_that_were_fitted_whatever_the_numbers(X, is_sparse):
    found = design(sparse.csr_array(X) if is_sparse else X)
    coefficients = np.random.default_rng(0).normal(size=(len(found.centre) + 1, 2))
    logits, model = found.logits(coefficients), found.model("linear", coefficients)
    np.testing.assert_allclose(logits.mean(axis=0), coefficients[-1], atol=1e-9)
    np.testing.assert_allclose(model.logits(X), logits, atol=1e-9)
    np.testing.assert_allclose(model.logits(sparse.csr_array(X)), logits, atol=1e-9)
    # Spreading a row over two knots can only lower the variance.
    assert (found.slots @ found.shapes).toarray().var(axis=0).sum() <= found.spread + 1e-6 < 100
