import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.svm import OneClassSVM

from veilfit import EnclosingBall, InputError, VeilfitWarning
from veilfit.learners.kernel.ball import dual

KERNELS = [
    {"kernel": "rbf", "gamma": 0.4},
    {"kernel": "linear"},
    {"kernel": "poly", "gamma": 0.3, "degree": 2, "coef0": 1.0},
]
each_kernel = pytest.mark.parametrize("options", KERNELS, ids=lambda options: options["kernel"])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def gram(options, X, Y=None):
    return pairwise_kernels(X, Y, metric=options["kernel"], filter_params=True, **options)


def solve_primal(features, cloud, proportion, nu):
    """Equation 14 by SLSQP, over the centre, r² and the slacks."""
    m, d = features.shape
    costs = np.r_[np.zeros(d), 1, np.full(m, 1 / (nu * m) if nu else 0)]
    inside = {
        "type": "ineq",
        "fun": lambda z: z[d] + z[d + 1 :] - ((features - z[:d]) ** 2).sum(axis=1),
        "jac": lambda z: np.c_[2 * (features - z[:d]), np.ones(m), np.eye(m)],
    }
    u, target = np.r_[features[cloud].sum(axis=0), np.zeros(m + 1)], proportion * cloud.sum() ** 2 / m
    calibrated = {"type": "eq", "fun": lambda z: z @ u - target, "jac": lambda z: u}
    found = minimize(
        lambda z: z @ costs,
        np.r_[features.mean(axis=0), 50, np.zeros(m)],
        jac=lambda z: costs,
        bounds=[(None, None)] * (d + 1) + [(0, None if nu else 0)] * m,
        constraints=[inside, calibrated] if cloud.any() else [inside],
        method="SLSQP",
        options={"ftol": 1e-13, "maxiter": 500},
    )
    return found.x[:d], found.x[d]


@each_kernel
@pytest.mark.parametrize("nu", [None, 0.27])
@pytest.mark.parametrize(("n_cloud", "proportion"), [(0, 0.5), (12, 0.85), (12, 0.0), (20, 1.0)])
def test_equals_a_general_solver_on_the_primal(options, nu, n_cloud, proportion):
    X, cloud = normal(26, 3) + 0.5, np.arange(20) < n_cloud
    values, vectors = np.linalg.eigh(gram(options, X))
    features = vectors[:, values > 1e-10] * np.sqrt(values[values > 1e-10])
    centre, squared_radius = solve_primal(features[:20], cloud, proportion, nu)

    ball = EnclosingBall(nu=nu, **options).fit(X[:20], cloud=cloud, proportion=proportion)
    assert ball.radius_**2 == pytest.approx(squared_radius, rel=1e-5)
    expected = squared_radius - ((features - centre) ** 2).sum(axis=1)
    np.testing.assert_allclose(ball.decision_function(X), expected, atol=1e-5 * squared_radius)


@each_kernel
@pytest.mark.parametrize("n_rows", [30, 1500])
def test_the_centre_meets_the_clouds_constraint(options, n_rows):
    X, cloud = normal(n_rows, 4) + 0.3, np.arange(n_rows) % 3 > 0
    ball = EnclosingBall(**options).fit(X, cloud=cloud, proportion=0.85)
    K, alpha = gram(options, X), np.zeros(n_rows)
    alpha[ball.support_] = ball.dual_coef_
    similarity, target = K @ cloud, 0.85 * cloud.sum() ** 2 / n_rows
    weights = alpha + cloud * (target - alpha @ similarity) / (similarity @ cloud)
    # d² = k(x, x) - 2 c·φ(x) + |c|², so the scores themselves give c·u.
    products = (K.diagonal() + weights @ K @ weights + ball.score_samples(X)) / 2
    assert products[cloud].sum() == pytest.approx(target, abs=1e-8)


@each_kernel
@given(
    n_rows=st.sampled_from([1, 2, 3, 17, 120, 600]),
    width=st.integers(1, 6),
    nu=st.sampled_from([None, 0.01, 0.25, 0.9, 1.0]),
    cloud_share=st.sampled_from([0, 0.5, 1]),
    proportion=st.floats(0, 1),
    decimals=st.sampled_from([0, 8]),
)
def test_kkt_conditions(options, n_rows, width, nu, cloud_share, proportion, decimals):
    X = np.abs(normal(n_rows, width, seed=width)).round(decimals) + 1
    cloud = np.arange(n_rows) < cloud_share * n_rows
    ball = EnclosingBall(nu=nu, **options).fit(X, cloud=cloud, proportion=proportion)
    alpha, cap = np.zeros(n_rows), np.inf if nu is None else 1 / (nu * n_rows)
    alpha[ball.support_] = ball.dual_coef_
    margins, slack = ball.decision_function(X), 1e-5 * ball.radius_**2 + 1e-10

    assert alpha.sum() == pytest.approx(1)
    assert (alpha >= 0).all()
    assert (alpha <= cap * (1 + 1e-12)).all()
    assert (margins[alpha < cap * (1 - 1e-9)] >= 0).all()
    assert (margins[alpha > 1e-12] <= slack).all()
    assert 0 <= ball.dual_gap_ <= slack


@pytest.mark.parametrize("nu", [0.01, 0.1, 0.6])
def test_the_soft_ball_is_libsvms_one_class_svm(nu):
    X, new = normal(4000, 5) * [1, 1, 2, 2, 3], 2 * normal(50, 5, seed=1)
    ball, peer = EnclosingBall(nu=nu).fit(X), OneClassSVM(nu=nu, tol=1e-6).fit(X)
    expected = 2 * peer.decision_function(new) / (nu * len(X))
    np.testing.assert_allclose(ball.decision_function(new), expected, atol=1e-5)
    assert np.mean(ball.predict(X) == -1) <= nu


def test_more_free_weights_than_one_block_holds(monkeypatch):
    X = normal(900, 10)
    roomy = EnclosingBall(gamma=0.6).fit(X)
    monkeypatch.setattr(dual, "LARGEST_BLOCK", 450)
    assert len(roomy.support_) > 450
    np.testing.assert_allclose(
        EnclosingBall(gamma=0.6).fit(X).score_samples(X), roomy.score_samples(X), atol=1e-5
    )


AWKWARD = {
    "one row": normal(1, 3),
    "two rows": normal(2, 3),
    "identical": np.full((40, 3), 0.1),
    "nearly identical": 1 + 1e-13 * normal(40, 3),
    "repeats": normal(3000, 2).round(),
    "far": normal(500, 3) + 1e9,
    "mixed units": normal(500, 3) * [1e-3, 1, 1e6],
    "circle": np.c_[np.cos(np.arange(500)), np.sin(np.arange(500))],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("calibrated", [False, True])
def test_a_hard_ball_contains_every_training_row(name, kernel, calibrated):
    X = AWKWARD[name]
    cloud = (np.arange(len(X)) % 2 == 0) & calibrated
    ball = EnclosingBall(kernel=kernel).fit(X, cloud=cloud, proportion=0.9)
    assert np.isfinite(ball.radius_)
    assert (ball.predict(X) == 1).all()
    assert all(ball.predict(X[[row]]) == 1 for row in ball.support_[:5])


def test_heavy_repeats(data_dir):
    X = pd.read_csv(data_dir / "scale/skin.csv.gz").drop(columns="label")
    ball = EnclosingBall().fit(X)
    assert (ball.predict(X) == 1).all()
    assert ball.radius_ == pytest.approx(EnclosingBall(ball.gamma_).fit(X.drop_duplicates()).radius_)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_identical_rows_have_radius_zero(kernel):
    ball = EnclosingBall(kernel=kernel).fit(AWKWARD["identical"])
    assert ball.radius_ == 0
    assert ball.predict([[0.1, 0.1, 0.1], [0.1, 0.1, 0.2]]).tolist() == [1, -1]


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_moving_the_rows_changes_nothing(kernel):
    X = normal(300, 3)
    near, far = (EnclosingBall(0.5, 0.1, kernel=kernel).fit(X + shift) for shift in (0, 1e8))
    np.testing.assert_allclose(far.decision_function(X + 1e8), near.decision_function(X), atol=1e-4)


def test_a_tiny_nu_gives_the_hard_ball():
    X = normal(200, 3)
    assert EnclosingBall(nu=1e-300).fit(X).radius_ == EnclosingBall().fit(X).radius_


@each_kernel
def test_sparse_rows_give_the_same_ball(options):
    X, cloud = np.maximum(normal(500, 12) - 0.5, 0), np.arange(500) < 300
    options = {**options, "gamma": "scale"}
    dense, thin = (
        EnclosingBall(nu=0.1, **options).fit(rows, cloud=cloud, proportion=0.9)
        for rows in (X, sparse.csr_matrix(X))
    )
    assert thin.gamma_ == pytest.approx(1 / (12 * X.var()))
    np.testing.assert_allclose(thin.score_samples(sparse.csc_array(X)), dense.score_samples(X), rtol=1e-5)


def test_the_density_is_a_normal_mixture_at_half_the_kernels_variance():
    X, new = normal(60, 2), normal(9, 2, seed=1)
    ball = EnclosingBall(gamma=0.5).fit(X)
    parts = [multivariate_normal(centre, 0.5 * np.eye(2)).pdf(new) for centre in ball.support_vectors_]
    np.testing.assert_allclose(ball.density(new), ball.dual_coef_ @ parts)
    with pytest.raises(InputError, match='"rbf" for a density'):
        EnclosingBall(kernel="linear").fit(X).density(new)


def test_a_reduced_cloud_predicts_like_the_exact_one_and_reports_its_error():
    X, cloud, new = normal(3000, 8), np.arange(3000) < 2100, normal(2000, 8, seed=1)
    exact, reduced = (
        EnclosingBall(nu=0.3, max_cloud_rows=most).fit(X, cloud=cloud, proportion=0.85)
        for most in (None, 400)
    )
    assert np.mean(exact.predict(new) == reduced.predict(new)) >= 0.99
    assert exact.cloud_error_ == 0 < reduced.cloud_error_ < 0.01
    with pytest.warns(VeilfitWarning, match="raise max_cloud_rows"):
        EnclosingBall(gamma=2, max_cloud_rows=20).fit(X[:300], cloud=cloud[:300], proportion=0.85)


def test_stopping_short_warns_and_the_gap_bounds_the_error(monkeypatch):
    X = normal(500, 3)
    best = EnclosingBall().fit(X)
    monkeypatch.setattr(dual, "_ROUNDS", 0)
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        rough = EnclosingBall().fit(X)
    spread = 1 - rough.dual_coef_ @ rbf_kernel(rough.support_vectors_, gamma=rough.gamma_) @ rough.dual_coef_
    assert rough.dual_gap_ == pytest.approx(rough.radius_**2 - spread)
    assert spread < best.radius_**2 < rough.radius_**2
    assert (rough.predict(X) == 1).all()


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"cloud": [True] * 4, "proportion": 1.2}, "proportion is 1.2.*between 0 and 1"),
        ({}, {"cloud": [True] * 4, "proportion": np.nan}, "proportion is nan"),
        ({}, {"cloud": [True] * 3, "proportion": 0.9}, "length 3, but X has 4 rows"),
        ({}, {"cloud": [0, 1, 2, 3], "proportion": 0.9}, "not row numbers"),
        ({}, {"cloud": [True, None, True, True], "proportion": 0.9}, "True or False"),
        ({}, {"cloud": [True] * 4}, "without proportion"),
        ({}, {"proportion": 0.9}, "without cloud"),
        ({"kernel": "linear"}, {"cloud": [True] * 4, "proportion": 0.9}, "sum to zero"),
        ({"kernel": "poly", "degree": 900, "gamma": 9}, {}, "overflows"),
        ({"kernel": "sigmoid"}, {}, "kernel is 'sigmoid'"),
        ({"nu": 0}, {}, "nu is 0"),
        ({"gamma": -1}, {}, "gamma is -1"),
        ({"tol": 0}, {}, "tol is 0"),
        ({"coef0": -1}, {}, "coef0 is -1"),
        ({"degree": 2.5}, {}, "degree is 2.5"),
        ({"max_cloud_rows": 0}, {}, "max_cloud_rows is 0"),
    ],
)
def test_mistakes_are_named(options, arguments, message):
    with pytest.raises(InputError, match=message):
        EnclosingBall(**options).fit([[-2.0], [-1.0], [1.0], [2.0]], **arguments)


def test_values_too_large_to_square_are_refused():
    with pytest.raises(InputError, match="too large"):
        EnclosingBall().fit([[0.0], [1e200]])
