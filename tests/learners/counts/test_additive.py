import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression

from veilfit.learners.counts.additive import AdditiveFit, AdditiveProblem
from veilfit.learners.counts.basis import Prior
from veilfit.learners.counts.likelihood import CountedGroups, count_loss, probabilities


def linear_problem(X, labels, size):
    n_rows, n_columns = X.shape
    counts = np.eye(labels.max() + 1)[labels].reshape(n_rows // size, size, -1).sum(axis=1)
    groups = CountedGroups(np.arange(0, n_rows + 1, size), np.ones(n_rows), counts, np.zeros(len(counts)))
    prior = Prior(sparse.eye_array(n_columns, format="csr"), np.tile(np.arange(n_columns), (2, 1)), n_columns)
    return AdditiveProblem(sparse.csr_array(X), prior, groups)


def draw(n_rows, slopes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, len(slopes)))
    return X, (X @ slopes + rng.gumbel(size=(n_rows, slopes.shape[1]))).argmax(axis=1)


def solve(problem, variance):
    start = problem.start()
    variances = np.append(np.full(len(start.variances) - 1, variance), 1e4)
    fit = problem.solve(AdditiveFit(start.coefficients, variances), most_steps=500)
    assert fit.converged
    return fit


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("variance", [0.01, 1.0])
def test_groups_of_one_give_logistic_regression(n_classes, variance):
    X, labels = draw(600, np.random.default_rng(1).normal(size=(5, n_classes)))
    problem = linear_problem(X, labels, 1)
    # Weighing the rows is the same as setting C, which newer versions of scikit-learn rename.
    weights = np.full(len(X), variance)
    expected = LogisticRegression(tol=1e-8).fit(X, labels, sample_weight=weights).predict_proba(X)
    found = probabilities(problem.logits(solve(problem, variance).coefficients))
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("is_small", [True, False])
@pytest.mark.parametrize(("n_rows", "n_columns", "n_classes"), [(800, 5, 2), (800, 5, 3), (160, 40, 2)])
def test_it_reaches_the_optimum_that_scipy_finds(n_rows, n_columns, n_classes, is_small):
    X, labels = draw(n_rows, np.random.default_rng(1).normal(size=(n_columns, n_classes)))
    problem = linear_problem(X, labels, 8)
    problem.is_small = is_small
    # With more columns than groups, a weak prior leaves several optima.
    fit = solve(problem, 0.5 if n_columns == 5 else 0.05)
    design = np.column_stack([X, np.ones(n_rows)])

    def objective(flat):
        coefficients = flat.reshape(fit.coefficients.shape)
        losses, gradient = count_loss(problem.groups, design @ coefficients)
        pull = coefficients / fit.variances[:, None]
        return losses.sum() + np.vdot(coefficients, pull) / 2, (design.T @ gradient + pull).ravel()

    best = optimize.minimize(objective, np.zeros(fit.coefficients.size), jac=True, method="L-BFGS-B")
    assert objective(fit.coefficients.ravel())[0] == pytest.approx(best.fun, abs=0.05)


@pytest.mark.parametrize("size", [2, 4, 32])
def test_slopes_are_neither_flattened_nor_inflated(size):
    slopes = np.array([2.0, -1.0, 0.0])
    X, labels = draw(48_000, np.column_stack([0 * slopes, slopes]))
    fit = solve(linear_problem(X, labels, size), 100.0)
    np.testing.assert_allclose(fit.coefficients[:-1, 0], slopes, rtol=0.02 * size**0.5, atol=0.01 * size**0.5)


def test_reweighing_moves_the_prior_to_the_columns_that_matter():
    slopes = np.zeros((20, 2))
    slopes[:2, 1] = 2
    problem = linear_problem(*draw(2400, slopes), 8)
    even = problem.solve(problem.start())
    uneven = problem.reweigh(even, 1.0)
    assert uneven.variances[:2].min() > 5 * uneven.variances[2:-1].max()
    errors = [np.linalg.norm(fit.coefficients[:-1, 0] - slopes[:, 1]) for fit in (uneven, even)]
    assert errors[0] < errors[1]


def test_running_out_of_steps_is_reported():
    problem = linear_problem(*draw(800, np.array([[0.0, 3.0]])), 8)
    assert not problem.solve(problem.start(), most_steps=1).converged
