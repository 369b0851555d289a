import numpy as np
import pytest
from scipy import sparse

from veilfit.learners.likelihoods.groups import CountedGroups
from veilfit.learners.trees.boosting import BinnedRows, LikelihoodBooster
from veilfit.tables.features.mixed import Features

TRAINING = np.arange(300) < 240


def problem(n_classes):
    X = np.random.default_rng(0).normal(size=(1200, 3))
    X[:, 2] = np.arange(1200) % 7
    labels = np.minimum((X[:, 0] > 0) * (1 + (X[:, 2] % 2 == 0)), n_classes - 1)
    return X, np.eye(n_classes)[labels].reshape(300, 4, -1).sum(axis=1)


def boost(X, counts, n_rounds):
    groups = CountedGroups(np.arange(0, 1201, 4), np.ones(1200), counts, np.zeros(300))
    rows = BinnedRows(Features(X, (None,) * (X.shape[1] - 1) + (tuple("abcdefg"),), ()), 1000)
    booster = LikelihoodBooster(
        rows, groups, TRAINING, np.zeros((1200, groups.n_logits)), np.random.default_rng(0)
    )
    history = [(booster.logits.copy(), booster.losses)]
    for _ in range(n_rounds):
        booster.advance()
        history.append((booster.logits.copy(), booster.losses))
    return booster, history


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("is_wide", [False, True])
def test_stored_trees_give_the_logits_that_were_judged(n_classes, is_wide):
    X, counts = problem(n_classes)
    if is_wide:
        X = sparse.hstack([sparse.csr_array((1200, 1500)), sparse.csr_array(X)], format="csr")
    booster, history = boost(X, counts, 12)
    for n_rounds in (1, 7, 12):
        forest, shift = booster.trees(n_rounds, 0.5)
        np.testing.assert_allclose(forest.raw_scores(X) + shift, history[n_rounds][0] / 2, atol=1e-8)
    held_out = [losses[~TRAINING].sum() for _, losses in history]
    assert held_out[-1] < 0.6 * held_out[0]


def test_held_out_counts_do_not_reach_the_trees():
    X, counts = problem(2)
    altered = np.where(TRAINING[:, None], counts, counts[:, ::-1])
    np.testing.assert_array_equal(boost(X, counts, 5)[0].logits, boost(X, altered, 5)[0].logits)


def test_constant_columns_cannot_be_split():
    assert not BinnedRows(Features(np.ones((50, 2)), (None, None), ())).can_split
