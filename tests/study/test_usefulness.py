import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.metrics import roc_auc_score

from veilfit.study.recommendation import contenders, recommend
from veilfit.study.usefulness import Run, Utility


def run(auc, labels, noise, people=None):
    """Score two normal classes whose true AUC is `auc`."""
    scores = noise + labels * 2**0.5 * special.ndtri(auc)
    return Run.of(
        np.column_stack([-scores, scores]), labels, np.arange(len(labels)) if people is None else people
    )


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_the_auc_is_scikit_learns(seed, n_classes):
    rng = np.random.default_rng(seed)
    labels, scores = np.arange(40) % n_classes, rng.integers(0, 4, (40, n_classes)).astype(float)
    expected = np.mean([roc_auc_score(labels == code, scores[:, code]) for code in range(n_classes)])
    assert Run.of(scores, labels, np.arange(40)).auc == pytest.approx(expected)


def test_the_influences_are_the_jackknifes():
    labels, noise = (np.arange(60) < 20).astype(int), np.random.default_rng(0).normal(size=60)
    whole = run(0.8, labels, noise)
    for row, size in ((0, 20), (59, 40)):
        without = run(0.8, np.delete(labels, row), np.delete(noise, row))
        assert whole.influence[row] == pytest.approx((whole.auc - without.auc) * (size - 1) / size)


@pytest.mark.parametrize(
    ("auc", "cases", "rows_each"), [(0.5, 3, 1), (0.95, 5, 1), (0.8, 40, 1), (0.8, 10, 5)]
)
def test_the_interval_covers_the_true_auc(auc, cases, rows_each):
    rng, people = np.random.default_rng(0), np.repeat(np.arange(200), rows_each)
    labels = (people < cases).astype(int)
    runs = [run(auc, labels, rng.normal(size=200)[people], people) for _ in range(150)]
    low, high = np.array([Utility("", (each,)).interval for each in runs]).T
    assert np.mean((low <= auc) & (auc <= high)) >= 0.94
    assert cases < 10 or np.mean(high - low) < 1.5 * 3.92 * np.std([each.auc for each in runs])


def repeated(aucs, n=6000, cases=3000, seed=None):
    """One run for each true AUC, on the same people. A seed gives the models errors of their own."""
    labels, noise = (np.arange(n) < cases).astype(int), np.random.default_rng(0).normal(size=n)
    own = np.random.default_rng(seed).normal(size=n) if seed else noise
    return Utility("", tuple(run(auc, labels, 0.8 * noise + 0.6 * own if seed else noise) for auc in aucs))


def test_testing_the_same_people_again_does_not_narrow_the_interval():
    assert repeated([0.8] * 5).interval == pytest.approx(repeated([0.8]).interval)
    assert np.ptp(repeated([0.7, 0.9, 0.8]).interval) > 0.3


def test_one_very_rare_class_does_not_hide_what_is_learnt_of_the_others():
    labels = np.append(np.arange(900) % 6, 6)
    scores = np.eye(7)[labels] * 3 + np.random.default_rng(0).normal(size=(901, 7))
    assert Utility("", (Run.of(scores, labels, np.arange(901)),)).beats_chance(0.001)


def chosen(candidates):
    return recommend(candidates, lambda epsilon: (epsilon,), float).chosen


def test_a_real_loss_is_accepted_only_if_it_is_negligible():
    assert chosen({3: repeated([0.91] * 3), 1: repeated([0.905] * 3), 0.3: repeated([0.89] * 3)}) == 1
    assert chosen({3: repeated([0.999] * 3), 1: repeated([0.99] * 3)}) == 3


def test_a_small_loss_that_may_be_luck_is_accepted():
    best, other = repeated([0.8] * 3, cases=60, seed=1), repeated([0.8] * 3, cases=60, seed=1)
    worse = next(
        found
        for seed in range(2, 50)
        if 0.017 < best.auc - (found := repeated([0.78] * 3, cases=60, seed=seed)).auc < 0.025
    )
    assert chosen({3: best, 1: worse}) == chosen({3: best, 1: other}) == 1


def test_a_release_does_not_win_by_being_too_noisy_to_tell_apart():
    steady, erratic = repeated([0.8] * 5), repeated([0.85, 0.65, 0.84, 0.7, 0.86])
    lead = steady.lead_over(erratic)
    assert lead.mean < lead.margin(0.95)
    assert chosen({1: steady, 0.3: erratic}) == 1


def test_luck_is_seldom_recommended_however_many_releases_are_tried():
    rng, labels = np.random.default_rng(0), (np.arange(200) < 10).astype(int)
    picks = [
        chosen({place + 1: Utility("", (run(0.5, labels, rng.normal(size=200)),)) for place in range(8)})
        for _ in range(30)
    ]
    assert sum(pick is not None for pick in picks) <= 1


def test_a_loose_epsilon_needs_a_gain_beyond_the_noise_however_large_it_looks():
    loose, tight = repeated([0.8] * 5), repeated([0.8, 0.68, 0.79, 0.7, 0.8])
    lead = loose.lead_over(tight)
    assert 0.03 < lead.mean < lead.margin(0.95)
    assert chosen({3: loose, 1: tight}) == 1


def test_the_auc_of_a_named_class_is_its_own():
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(0, 3, 200), rng.random((200, 3))
    assert Run.of(scores, labels, np.arange(200), 2).auc == pytest.approx(
        roc_auc_score(labels == 2, scores[:, 2])
    )


def test_only_releases_that_could_win_are_repeated():
    aucs = {(3, "loose"): 0.913, (1, "best"): 0.91, (1, "worse"): 0.85, (0.3, "tight"): 0.88}
    found = contenders({name: repeated([auc]) for name, auc in aucs.items()}, lambda name: name[:1])
    assert found == [(1, "best"), (0.3, "tight")]
