import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from veilfit.learners.kernel.ball.cloud import cloud_sum
from veilfit.learners.kernel.kernels import Kernel


@pytest.fixture
def cloud():
    rng = np.random.default_rng(0)
    return rng.normal(size=(900, 6)), rng.integers(0, 4, 900).astype(float)


def test_the_reduced_sum_is_the_projection_onto_its_landmarks(cloud):
    rows, counts = cloud
    reduced, K = cloud_sum(Kernel("rbf", 0.2), rows, counts, most=100), rbf_kernel(rows, gamma=0.2)
    exact, approximate = K @ counts, K[:, reduced.members] @ reduced.weights
    assert len(reduced.members) == 100
    assert (counts[reduced.members] > 0).all()
    np.testing.assert_allclose(approximate[reduced.members], exact[reduced.members], rtol=1e-4)
    error = np.sqrt(counts @ (approximate - exact) ** 2 / (counts @ exact**2))
    assert reduced.error == pytest.approx(error, rel=0.3)


def test_a_kernel_of_low_rank_is_reduced_without_loss(cloud):
    assert cloud_sum(Kernel("poly", 0.5, 2, 1.0), *cloud, most=100).error < 1e-5


def test_a_small_cloud_stays_exact(cloud):
    rows, counts = cloud
    whole = cloud_sum(Kernel(), rows, counts, most=900)
    np.testing.assert_allclose(whole.weights @ rows[whole.members], counts @ rows)
