"""Estimates from noisy counts, against other ways to compute them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import optimize

from veilfit.synthesis.estimates import denoised, low_rank, with_total


@given(arrays(float, 5, elements=st.floats(-50, 50)), arrays(float, 5, elements=st.floats(0.5, 4)))
def test_counts_with_a_total_are_the_least_squares_ones(counts, variances):
    root = 1 / np.sqrt(variances)
    best, _ = optimize.nnls(np.vstack([np.diag(root), np.full(5, 1e4)]), np.append(counts * root, 30e4))
    np.testing.assert_allclose(with_total(counts, variances, 30), best, atol=1e-3)


@pytest.mark.parametrize("truth", [np.full(200, 50.0), np.tile([200.0, 0, 0, 0], 50)])
def test_denoising_beats_the_noisy_counts_whether_or_not_the_guess_is_right(truth):
    noisy = truth + np.random.default_rng(0).normal(0, 30, 200)
    assert np.abs(denoised(noisy, 30, np.full(200, 50.0)) - truth).sum() < 0.6 * np.abs(noisy - truth).sum()


def test_low_rank_finds_a_pattern_and_drops_pure_noise():
    rng = np.random.default_rng(0)
    pattern, noise = 5 * np.outer(*rng.normal(size=(2, 30))), rng.normal(0, 4, (30, 30))
    assert np.linalg.norm(low_rank(pattern + noise, 4) - pattern) < 0.4 * np.linalg.norm(noise)
    assert np.linalg.norm(low_rank(noise, 4)) < 0.1 * np.linalg.norm(noise)
