import numpy as np
import pytest
from sklearn.datasets import make_circles

from veilfit.learners.network import NetworkClassifier


@pytest.mark.parametrize("count", [100, 1500])
def test_it_learns_a_boundary_that_is_not_linear(count):
    X, y = make_circles(count + 500, noise=0.08, factor=0.4, random_state=0)
    assert NetworkClassifier(random_state=0).fit(X[500:] * 2, y[500:]).score(X[:500] * 2, y[:500]) > 0.97


def test_an_interrupt_inside_scikit_learn_is_not_swallowed(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("sklearn.neural_network._multilayer_perceptron.gen_batches", interrupt)
    with pytest.raises(KeyboardInterrupt):
        NetworkClassifier().fit(np.zeros((1200, 2)), np.arange(1200) % 2)
