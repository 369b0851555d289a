import numpy as np
import pytest
from scipy import optimize, special

from veilfit.learners.randomised.likelihood import ReleasedLabels, per_class


def transitions(n_classes, flip_rate):
    return np.where(np.eye(n_classes, dtype=bool), 1 - flip_rate, flip_rate / (n_classes - 1))


@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_the_loss_and_its_derivatives_follow_from_the_matrix_of_transitions(n_classes):
    rng = np.random.default_rng(0)
    labels = ReleasedLabels(rng.integers(n_classes, size=6), n_classes, 0.3)
    logits = rng.normal(0, 2, (6, labels.n_logits))

    def chances(flat):
        return special.softmax(per_class(flat.reshape(logits.shape)), axis=1) @ transitions(n_classes, 0.3)

    def plain(flat):
        return -np.log(chances(flat)[range(6), labels.codes]).sum()

    loss, gradient = labels.loss(logits)
    assert loss == pytest.approx(plain(logits))
    np.testing.assert_allclose(gradient.ravel(), optimize.approx_fprime(logits.ravel(), plain), atol=1e-5)
    # The Fisher information is the mean squared gradient, over the classes that might be released.
    squares = [ReleasedLabels(np.full(6, c), n_classes, 0.3).loss(logits)[1] ** 2 for c in range(n_classes)]
    np.testing.assert_allclose(labels.information(logits), np.einsum("ic,cij->ij", chances(logits), squares))


def test_the_true_shares_are_recovered_and_stay_positive():
    true = np.array([0.9, 0.08, 0.02])
    codes = np.repeat(range(3), np.rint(10**6 * true @ transitions(3, 0.4)).astype(int))
    np.testing.assert_allclose(ReleasedLabels(codes, 3, 0.4).shares(), true, atol=1e-4)
    assert 0 < ReleasedLabels(np.repeat([0, 1], [90, 10]), 2, 0.3).shares()[1] < 0.05
