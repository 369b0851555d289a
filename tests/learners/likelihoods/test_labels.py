import numpy as np
import pytest
from scipy import optimize, special

from veilfit.learners.likelihoods.labels import Labels


def transitions(n_classes, flip_rate):
    return np.where(np.eye(n_classes, dtype=bool), 1 - flip_rate, flip_rate / (n_classes - 1))


@pytest.mark.parametrize("flip_rate", [0, 0.3])
@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_the_loss_and_its_derivatives_follow_from_the_matrix_of_transitions(n_classes, flip_rate):
    rng = np.random.default_rng(0)
    labels = Labels(rng.integers(n_classes, size=6), n_classes, flip_rate)
    logits = rng.normal(0, 2, (6, labels.n_logits))

    def chances(flat):
        return special.softmax(
            flat.reshape(logits.shape) * ([0, 1] if n_classes == 2 else 1), axis=1
        ) @ transitions(n_classes, flip_rate)

    def plain(flat):
        return -np.log(chances(flat)[range(6), labels.codes]).sum()

    loss, gradient = labels.loss(logits)
    assert loss.sum() == pytest.approx(plain(logits))
    np.testing.assert_allclose(gradient.ravel(), optimize.approx_fprime(logits.ravel(), plain), atol=1e-5)
    # The Fisher information is the mean squared gradient, over the classes that might be released.
    squares = [Labels(np.full(6, c), n_classes, flip_rate).loss(logits)[1] ** 2 for c in range(n_classes)]
    np.testing.assert_allclose(
        labels.information_roots(logits) ** 2, np.einsum("ic,cij->ij", chances(logits), squares)
    )


def test_the_true_shares_are_recovered_and_stay_positive():
    true = np.array([0.9, 0.08, 0.02])
    codes = np.repeat(range(3), np.rint(10**6 * true @ transitions(3, 0.4)).astype(int))
    np.testing.assert_allclose(Labels(codes, 3, 0.4).overall_shares(), true, atol=1e-4)
    assert 0 < Labels(np.repeat([0, 1], [90, 10]), 2, 0.3).overall_shares()[1] < 0.05
