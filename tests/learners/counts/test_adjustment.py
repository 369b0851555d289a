import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from veilfit.learners.counts.adjustment import adjust_to_counts


def test_it_agrees_with_iterative_proportional_fitting():
    shares, counts = np.random.default_rng(0).dirichlet(np.ones(3), 12), np.array([7.0, 1.0, 4.0])
    fitted = shares.copy()
    for _ in range(500):
        fitted *= counts / fitted.sum(axis=0)
        fitted /= fitted.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(adjust_to_counts(shares, np.zeros(12, int), counts[None]), fitted, atol=1e-7)


@given(st.integers(0, 999), st.integers(2, 9), st.sampled_from([0.003, 0.1, 5]))
def test_any_counts_are_met_however_wrong_the_model(seed, n_classes, concentration):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(n_classes, concentration), 200)
    groups = np.minimum(rng.geometric(0.15, 200), 30) - 2
    counts, sums = np.zeros((2, 30, n_classes))
    np.add.at(counts, (groups, rng.integers(n_classes, size=200)), 1)
    before = shares.copy()
    adjusted = adjust_to_counts(shares, groups, counts[:-1])
    np.add.at(sums, groups, adjusted)
    np.testing.assert_allclose(sums[:-1], counts[:-1], atol=1e-6)
    np.testing.assert_allclose(adjusted.sum(axis=1), 1)
    np.testing.assert_array_equal(adjusted[groups < 0], shares[groups < 0])
    np.testing.assert_array_equal(shares, before)
