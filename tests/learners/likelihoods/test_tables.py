import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from veilfit import InputError
from veilfit.learners.additive.cells import Axis, CellEffects, Grid
from veilfit.learners.counts.tables import fit_tables
from veilfit.learners.likelihoods.tables import GapLoss, Marginal, Tables, censored
from veilfit.storage.state import Stored
from veilfit.tables.features.mixed import Features


def marginal(of_row, labels, n_cells, noise=0.0, grid=None):
    counts = np.column_stack([np.bincount(of_row, labels == k, n_cells + 1)[:-1] for k in (0, 1)])
    return Marginal(of_row.astype(np.int32), counts, counts, np.full(counts.shape, noise), grid)


@pytest.mark.parametrize("sizes", [(4,), (2, 3), (2, 3, 5, 6, 7)])
def test_the_loss_is_the_quadratic_form_of_its_docstring(sizes):
    rng = np.random.default_rng(0)
    labels, around, shares = rng.integers(2, size=90), rng.uniform(0.1, 0.9, (1, 90)), rng.random((1, 90))
    marginals = [marginal(rng.integers(size + 1, size=90), labels, size, 1.5) for size in sizes]
    tables = Tables(marginals, 1.0)
    value, gradient = GapLoss(tables, [], np.ones(tables.cells.size, bool), around).of_shares(shares)

    A = np.vstack([each.of_row == np.arange(len(each))[:, None] for each in marginals]).astype(float)
    V = (A * around * (1 - around)) @ A.T + (1.5 + 0.02) * np.eye(len(A))
    lower = np.linalg.inv(np.tril(V))
    Q, gaps = lower.T @ np.diag(np.diag(V)) @ lower, A @ (labels - shares[0])
    assert value == pytest.approx(gaps @ Q @ gaps / 2, rel=1e-5)
    np.testing.assert_allclose(gradient[0], -A.T @ Q @ gaps, atol=1e-5)


@pytest.mark.parametrize(("low", "high"), [(-np.inf, 4.5), (0.5, 4.5), (12.5, np.inf), (-np.inf, -20)])
def test_a_bounded_count_has_the_slope_and_curvature_of_its_likelihood(low, high):
    def log_mass(mean):
        return np.log(stats.norm.cdf(high, mean, 2) - stats.norm.cdf(low, mean, 2))

    count, share = censored(*np.array([[6.0], [4.0], [low], [high]]))
    below, at, above = map(log_mass, (5.99, 6, 6.01))
    assert share[0] * (count[0] - 6) / 4 == pytest.approx((above - below) / 0.02, rel=1e-3)
    assert share[0] / 4 == pytest.approx((2 * at - above - below) / 0.01**2, rel=1e-3)


def test_exact_tables_give_the_logistic_regression_that_sees_the_labels():
    rng = np.random.default_rng(0)
    X = np.where(
        rng.random((20_000, 3)) < 0.6, rng.integers(4, size=(20_000, 1)), rng.integers(4, size=(20_000, 3))
    )
    labels = (rng.logistic(size=len(X)) < X @ [1, -0.7, 0.4] - 1).astype(int)
    codes = np.arange(4.0)
    grids = [Grid((Axis(j, codes, codes),), np.arange(4)[:, None]) for j in range(3)]
    tables = Tables([marginal(X[:, j], labels, 4, grid=grid) for j, grid in enumerate(grids)], 1.0)
    model, _ = fit_tables(Features(X.astype(float), (tuple("abcd"),) * 3, tuple("xyz")), tables, 0)
    cells = np.hstack([np.eye(4)[column] for column in X.T])
    expected = LogisticRegression(C=100, tol=1e-8).fit(cells, labels).decision_function(cells)
    np.testing.assert_allclose(model.logits(X.astype(float))[:, 0], expected, atol=0.04)


@pytest.mark.parametrize("cells", [[[0], [0]], [[0], [3]]])
def test_a_damaged_grid_is_refused(cells):
    effects = CellEffects(Grid((Axis(0, np.arange(2.0), np.arange(2.0)),), np.array(cells)), np.zeros((2, 1)))
    with pytest.raises(InputError, match="damaged"):
        CellEffects.from_state(Stored(effects.to_state()), 1, 1)
