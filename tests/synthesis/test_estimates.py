"""Estimates from noisy counts, against other ways to compute them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import integrate, optimize, stats

from veilfit.synthesis.estimates import denoised, log_odds_of_rows, with_total


@pytest.mark.parametrize("noisy", [-20.0, 0.0, 15.0, 60.0])
def test_the_odds_of_rows_match_their_integral(noisy):
    held = integrate.quad(lambda n: stats.expon.pdf(n, scale=40) * stats.norm.pdf(noisy, n, 10), 0, 200)[0]
    assert log_odds_of_rows(noisy, 10, 40) == pytest.approx(np.log(held / stats.norm.pdf(noisy, 0, 10)))


@given(arrays(float, 5, elements=st.floats(-50, 50)), arrays(float, 5, elements=st.floats(0.5, 4)))
def test_counts_with_a_total_are_the_least_squares_ones(counts, variances):
    root = 1 / np.sqrt(variances)
    best, _ = optimize.nnls(np.vstack([np.diag(root), np.full(5, 1e4)]), np.append(counts * root, 30e4))
    np.testing.assert_allclose(with_total(counts, variances, 30), best, atol=1e-3)


@pytest.mark.parametrize("truth", [np.full(200, 50.0), np.tile([200.0, 0, 0, 0], 50)])
def test_denoising_beats_the_noisy_counts_whether_or_not_the_guess_is_right(truth):
    noisy = truth + np.random.default_rng(0).normal(0, 30, 200)
    assert np.abs(denoised(noisy, 30, np.full(200, 50.0)) - truth).sum() < 0.6 * np.abs(noisy - truth).sum()
