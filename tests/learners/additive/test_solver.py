import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression

from veilfit.learners.additive.basis import Design
from veilfit.learners.additive.solver import AdditiveFit, solve
from veilfit.learners.likelihoods.groups import CountedGroups
from veilfit.learners.likelihoods.labels import Labels
from veilfit.learners.likelihoods.likelihood import Likelihood, Tuning
from veilfit.learners.logits import probabilities


def grouped(labels, size):
    counts = np.eye(labels.max() + 1)[labels].reshape(len(labels) // size, size, -1).sum(axis=1)
    return CountedGroups(
        np.arange(0, len(labels) + 1, size), np.ones(len(labels)), counts, np.zeros(len(counts))
    )


def plain_design(X):
    """The diagonal curvature takes each row to lie at a slot, so a small table has a slot for each."""
    n_rows, n = X.shape
    slots, shapes = (sparse.eye_array(n_rows), X) if n_rows < 1000 else (X, np.eye(n))
    return Design(None, sparse.csr_array(slots), sparse.csc_array(shapes), np.zeros(n), np.arange(n)[None], n)


def draw(n_rows, slopes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, len(slopes)))
    return X, (X @ slopes + rng.gumbel(size=(n_rows, slopes.shape[1]))).argmax(axis=1)


def fitted(X, likelihood, variance, most_steps=500):
    design = plain_design(X)
    start = AdditiveFit.start(design, likelihood.overall_shares(), Tuning(intercept_variance=1e4))
    return solve(design, likelihood, start.under(np.full(X.shape[1], variance)), most_steps)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("variance", [0.01, 1.0])
def test_labels_and_groups_of_one_give_logistic_regression(n_classes, variance):
    X, labels = draw(600, np.random.default_rng(1).normal(size=(5, n_classes)))
    # Weighing the rows is the same as setting C, which newer versions of scikit-learn rename.
    weights = np.full(len(X), variance)
    expected = LogisticRegression(tol=1e-8).fit(X, labels, sample_weight=weights).predict_proba(X)
    for likelihood in (grouped(labels, 1), Labels(labels, n_classes)):
        found = probabilities(plain_design(X).logits(fitted(X, likelihood, variance).coefficients))
        np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("is_diagonal", [True, False])
@pytest.mark.parametrize(("n_rows", "n_columns", "n_classes"), [(800, 5, 2), (800, 5, 3), (160, 40, 2)])
def test_it_reaches_the_optimum_that_scipy_finds(n_rows, n_columns, n_classes, is_diagonal, monkeypatch):
    X, labels = draw(n_rows, np.random.default_rng(1).normal(size=(n_columns, n_classes)))
    if is_diagonal:
        monkeypatch.setattr(CountedGroups, "curvature", Likelihood.curvature)
    # With more columns than groups, a weak prior leaves several optima.
    fit = fitted(X, groups := grouped(labels, 8), 0.5 if n_columns == 5 else 0.05)
    design = np.column_stack([X, np.ones(n_rows)])

    def objective(flat):
        coefficients = flat.reshape(fit.coefficients.shape)
        losses, gradient = groups.loss(design @ coefficients)
        pull = coefficients / np.append(fit.variances, 1e4)[:, None]
        return losses.sum() + np.vdot(coefficients, pull) / 2, (design.T @ gradient + pull).ravel()

    best = optimize.minimize(objective, np.zeros(fit.coefficients.size), jac=True, method="L-BFGS-B")
    assert fit.converged
    assert objective(fit.coefficients.ravel())[0] == pytest.approx(best.fun, abs=0.05)


@pytest.mark.parametrize("size", [2, 4, 32])
def test_slopes_are_neither_flattened_nor_inflated(size):
    slopes = np.array([2.0, -1.0, 0.0])
    X, labels = draw(48_000, np.column_stack([0 * slopes, slopes]))
    fit = fitted(X, grouped(labels, size), 100.0)
    np.testing.assert_allclose(fit.coefficients[:-1, 0], slopes, rtol=0.02 * size**0.5, atol=0.01 * size**0.5)


def test_the_update_moves_the_prior_to_the_columns_that_matter():
    slopes = np.zeros((20, 2))
    slopes[:2, 1] = 2
    X, labels = draw(2400, slopes)
    even, design = fitted(X, groups := grouped(labels, 8), 0.2), plain_design(X)
    variances = even.updated_variances(even.variances, [np.arange(20)] * 3, keep_level=True)
    assert variances[:2].min() > 5 * variances[2:].max()
    uneven = solve(design, groups, even.under(variances))
    errors = [np.linalg.norm(fit.coefficients[:-1, 0] - slopes[:, 1]) for fit in (uneven, even)]
    assert errors[0] < errors[1]


def test_running_out_of_steps_is_reported():
    X, labels = draw(800, np.array([[0.0, 3.0]]))
    assert not fitted(X, grouped(labels, 8), 4.0, most_steps=1).converged
