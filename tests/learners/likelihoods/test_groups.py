from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from veilfit.learners.likelihoods.groups import CountedGroups
from veilfit.learners.logits import probabilities

seeds, class_numbers = st.integers(0, 2**32 - 1), st.integers(2, 5)


def one_group(counts, weights, noise=0.0):
    return CountedGroups(
        np.array([0, len(weights)]), np.array(weights, float), np.array([counts], float), np.array([noise])
    )


def random_logits(rng, n_rows, n_classes):
    return rng.normal(size=(n_rows, 1 if n_classes == 2 else n_classes))


def softmax(logits):
    return special.softmax(np.hstack([0 * logits, logits]) if logits.shape[1] == 1 else logits, axis=1)


def enumerate_labellings(logits):
    """Return every labelling of the rows, one-hot, and its probability."""
    shares = softmax(logits)
    labellings = np.array(list(product(range(shares.shape[1]), repeat=len(shares))))
    return np.eye(shares.shape[1])[labellings], shares[np.arange(len(shares)), labellings].prod(axis=1)


def beside_enumeration(counts, noise, logits):
    """Return the errors of the loss and of its gradient."""
    labellings, chances = enumerate_labellings(logits)
    misses = ((labellings.sum(axis=1) - counts) ** 2).sum(axis=1)
    chances = chances * (np.exp(-misses / (2 * noise)) if noise else misses == 0)
    posterior = np.tensordot(chances / chances.sum(), labellings, 1)
    losses, gradient = CountedGroups.loss(one_group(counts, np.ones(len(logits)), noise), logits)
    expected = (softmax(logits) - posterior)[:, -logits.shape[1] :]
    return losses[0] + np.log(chances.sum()), np.abs(gradient - expected).max()


@given(seeds, class_numbers, st.integers(1, 6), st.sampled_from([1, 8]))
def test_a_small_group_has_the_sum_over_all_labellings(seed, n_classes, size, scale):
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(size, np.ones(n_classes) / n_classes)
    errors = beside_enumeration(counts, 0, scale * random_logits(rng, size, n_classes))
    np.testing.assert_allclose(errors, 0, atol=1e-9)


@pytest.mark.parametrize("counts", [(7, 1), (4, 4), (1, 1), (2, 2, 2), (4, 1, 1), (0, 2, 4), (2, 1, 1, 2)])
def test_noisy_counts_are_close_to_the_sum_over_all_labellings(counts):
    rng = np.random.default_rng(0)
    errors = [beside_enumeration(counts, 2, random_logits(rng, sum(counts), len(counts))) for _ in range(10)]
    of_losses, of_gradients = np.transpose(errors)
    assert np.ptp(of_losses) < 0.1  # The loss is defined up to a constant.
    assert of_gradients.max() < 0.03


@pytest.mark.parametrize("counts", [(246, 10), (10, 22), (11, 21), (40, 24), (6, 6, 6), (30, 12, 0, 1)])
def test_larger_groups_are_close_to_the_convolution_of_their_rows(counts):
    rng, gaps = np.random.default_rng(0), []
    for _ in range(8):
        logits = random_logits(rng, sum(counts), len(counts))
        chances = np.zeros(np.add(counts, 2))  # Index 0 stays empty, so that nothing rolls around.
        inner = (slice(1, None),) * len(counts)
        chances[(1,) * len(counts)] = 1
        for shares in softmax(logits):
            chances[inner] = sum(
                share * np.roll(chances, 1, axis)[inner] for axis, share in enumerate(shares)
            )
        losses, _ = CountedGroups.loss(one_group(counts, np.ones(len(logits))), logits)
        gaps.append(losses[0] + np.log(chances.flat[-1]))
    assert np.ptp(gaps) < 0.03


def test_a_large_group_of_like_rows_is_binomial():
    logits = np.linspace(-4, 2, 7)
    losses = [
        CountedGroups.loss(one_group((700, 300), [1000]), np.array([[logit]]))[0][0] for logit in logits
    ]
    exact = -stats.binom.logpmf(300, 1000, special.expit(logits))
    assert np.ptp(losses - exact) < 1e-4


@given(seeds, class_numbers, st.integers(1, 6))
def test_a_group_of_one_class_has_the_log_loss_of_its_rows(seed, n_classes, size):
    rng = np.random.default_rng(seed)
    logits, label = 3 * random_logits(rng, size, n_classes), rng.integers(n_classes)
    losses, _ = CountedGroups.loss(one_group(size * np.eye(n_classes)[label], np.ones(size)), logits)
    assert losses[0] == pytest.approx(-np.log(softmax(logits)[:, label]).sum(), abs=1e-9)


@given(seeds, class_numbers, st.sampled_from([0.0, 0.5, 30.0]))
def test_the_gradient_matches_finite_differences(seed, n_classes, noise):
    rng, starts = np.random.default_rng(seed), np.array([0, 1, 4, 10])
    weights = rng.integers(1, rng.choice([3, 12]), size=10)
    counts = [
        rng.multinomial(size, np.ones(n_classes) / n_classes)
        for size in np.add.reduceat(weights, starts[:-1])
    ]
    errors = rng.normal(scale=noise**0.5, size=(3, n_classes))
    counts = counts + errors - errors.mean(axis=1, keepdims=True)
    groups = CountedGroups(starts, weights.astype(float), counts, np.full(3, noise))
    logits = random_logits(rng, 10, n_classes)
    expected = optimize.approx_fprime(
        logits.ravel(), lambda flat: CountedGroups.loss(groups, flat.reshape(logits.shape))[0].sum(), 1e-6
    )
    np.testing.assert_allclose(CountedGroups.loss(groups, logits)[1].ravel(), expected, atol=1e-3)


@given(seeds, class_numbers, st.sampled_from([0.0, 2.0]))
def test_a_weight_stands_for_identical_rows(seed, n_classes, noise):
    rng = np.random.default_rng(seed)
    weights, logits = rng.integers(1, 5, size=4), random_logits(rng, 4, n_classes)
    counts = rng.multinomial(weights.sum(), np.ones(n_classes) / n_classes)
    loss, gradient = CountedGroups.loss(one_group(counts, weights, noise), logits)
    expected, by_copy = CountedGroups.loss(
        one_group(counts, np.ones(weights.sum()), noise), logits.repeat(weights, 0)
    )
    np.testing.assert_allclose(loss, expected, atol=1e-6)
    np.testing.assert_allclose(gradient, np.add.reduceat(by_copy, weights.cumsum() - weights), atol=1e-5)


@given(seeds, st.sampled_from([0, 0.5, 2, 3.3, 5, 6]))
def test_the_loops_for_two_classes_and_for_many_agree(seed, count):
    logits = np.random.default_rng(seed).normal(size=(6, 1))
    with_impossible_class = np.hstack([0 * logits, logits, 0 * logits - 50])
    loss, gradient = CountedGroups.loss(one_group((6 - count, count), np.ones(6)), logits)
    other_loss, other = CountedGroups.loss(
        one_group((6 - count, count, 0), np.ones(6)), with_impossible_class
    )
    np.testing.assert_allclose(loss, other_loss, atol=1e-4)
    np.testing.assert_allclose(gradient[:, 0], other[:, 1], atol=1e-4)


@given(seeds, class_numbers, st.sampled_from([1, 30, 1e6]), st.sampled_from([0.0, 0.01, 1e6]))
def test_extreme_logits_stay_finite(seed, n_classes, scale, noise):
    rng = np.random.default_rng(seed)
    logits = scale * random_logits(rng, 8, n_classes)
    counts = rng.multinomial(8, np.ones(n_classes) / n_classes)
    loss, gradient = CountedGroups.loss(one_group(counts, np.ones(8), noise), logits)
    assert np.isfinite(loss).all()
    assert np.abs(gradient).max() < 2
    expected = softmax(logits)
    np.testing.assert_allclose(probabilities(logits), expected, atol=1e-12)
