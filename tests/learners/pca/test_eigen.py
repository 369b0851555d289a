import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from veilfit.errors import InputError
from veilfit.learners.pca.eigen import SOLVERS, Projection, principal_axes
from veilfit.learners.pca.moments import Moments
from veilfit.storage.state import Stored

forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
solvers = pytest.mark.parametrize("solver", SOLVERS)


def table(count, width, density=0.6):
    rng = np.random.default_rng(0)
    mixed = rng.normal(size=(count, 4)) @ rng.normal(size=(4, width)) + rng.normal(1, 1, (count, width))
    return mixed * (rng.random((count, width)) < density)


def assert_scores_are_scikit_learns(scores, X):
    expected = PCA(scores.shape[1], svd_solver="full").fit_transform(StandardScaler().fit_transform(X))
    expected *= np.sqrt((len(X) - 1) / len(X)) * np.sign((expected * scores).sum(axis=0))
    assert_allclose(scores, expected, atol=1e-8)


@forms
@solvers
@pytest.mark.parametrize(
    ("count", "width", "most"),
    [(200, 12, None), (9, 30, None), (40, 1100, None), (120, 1100, 5), (2, 1, None)],
)
def test_scores_equal_scikit_learns(form, solver, count, width, most):
    X = table(count, width)
    moments = Moments.of(form(X[: count // 3])).merge(Moments.of(form(X[count // 3 :])))
    axes = principal_axes(moments, 0.85, most, solver)
    scores = axes.transform(form(X))
    assert_scores_are_scikit_learns(scores, X)
    assert_allclose(scores.var(axis=0, ddof=1), axes.eigenvalues)
    assert axes.rank == min(count - 1, width)


@pytest.mark.parametrize("most", [4, 200])
def test_wide_sparse_input_with_more_rows_than_columns(most):
    X = table(1200, 1010, density=0.02)
    X[:, 5] += 1e6
    rows = sparse.csr_array(X)
    assert_scores_are_scikit_learns(principal_axes(Moments.of(rows), 0.85, most).transform(rows)[:, :4], X)


@pytest.mark.parametrize("threshold", [0.01, 0.5, 0.85, 0.99])
def test_the_fewest_components_past_the_threshold_are_kept(threshold):
    axes = principal_axes(Moments.of(table(200, 12)), threshold)
    assert axes.eigenvalues[:-1].sum() / 12 <= threshold < axes.eigenvalues.sum() / 12


@forms
@solvers
@pytest.mark.parametrize(("copies", "most"), [(2, None), (400, None), (400, 6)])
def test_null_components_are_dropped(form, solver, copies, most):
    X = np.column_stack([np.tile(table(80, 3), copies), np.full(80, 0.1), np.zeros(80)])
    axes = principal_axes(Moments.of(form(X)), 1.0, most, solver)
    assert axes.rank == len(axes.eigenvalues) == 3
    assert not axes.components[:, -2:].any()
    assert_scores_are_scikit_learns(axes.transform(form(X)), X)


@forms
@solvers
def test_scale_row_order_form_and_solver_change_no_score_or_sign(form, solver):
    X = table(100, 4)
    X = np.column_stack([X, X[:, 0] > 0, X[:, 0] <= 0])
    scaled = X * [1e-200, 1e200, 1, 3, 1e-9, 7]
    axes = principal_axes(Moments.of(form(scaled[::-1])), 1.0, None, solver)
    assert_allclose(axes.transform(form(scaled)), principal_axes(Moments.of(X), 1.0).transform(X), atol=1e-10)


def test_tables_without_variance_or_past_the_limit_are_refused():
    with pytest.raises(InputError, match="constant"):
        principal_axes(Moments.of(np.ones((5, 2))))
    with pytest.raises(InputError, match="max_components"):
        principal_axes(Moments.of(sparse.eye_array(20_000)))


def test_a_stored_projection_gives_the_same_scores():
    X = table(50, 6)
    axes = principal_axes(Moments.of(X))
    assert_array_equal(Projection.from_state(Stored(axes.to_state()), 6).transform(X), axes.transform(X))


@pytest.mark.parametrize(
    "change", [{"scale": np.zeros(6)}, {"mean": np.zeros(5)}, {"eigenvalues": np.ones(1)}, {"rank": 7}]
)
def test_an_inconsistent_projection_is_refused(change):
    state = principal_axes(Moments.of(table(50, 6))).to_state()
    with pytest.raises(InputError, match="damaged"):
        Projection.from_state(Stored(state | change), 6)


@pytest.mark.parametrize(("count", "width", "most"), [(700, 1200, 30), (1300, 1010, 30), (700, 1200, None)])
@pytest.mark.parametrize("steep", [False, True])
def test_word_counts_with_repeated_rows_and_a_flat_or_steep_spectrum(count, width, most, steep):
    rng = np.random.default_rng(0)
    X = rng.poisson(np.outer(rng.lognormal(0, 0.7, count), 2 / np.arange(5, width + 5))).astype(float)
    X[-80:] = X[:80]
    X[:, : 300 * steep] = X[:, :1]
    axes = principal_axes(Moments.of(sparse.csr_array(X)), 0.85, most)
    standard = StandardScaler().fit_transform(X)
    correlation = standard.T @ standard / count
    assert_allclose(
        axes.eigenvalues, np.linalg.eigvalsh(correlation)[::-1][: len(axes.eigenvalues)], rtol=1e-10
    )
    assert_allclose(axes.components @ correlation, axes.eigenvalues[:, None] * axes.components, atol=1e-9)
    assert_allclose(axes.components @ axes.components.T, np.eye(len(axes.eigenvalues)), atol=1e-9)
