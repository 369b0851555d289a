import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

from veilfit.leakage.statistics import Ranking, Rates, confident, exact_interval, interval_width

scores = st.lists(st.integers(0, 6), min_size=1, max_size=150).map(lambda some: np.array(some, dtype=float))


@given(st.integers(1, 500), st.floats(0, 1), st.sampled_from([0.05, 1e-4]))
def test_exact_interval_is_scipys(tries, share, alpha):
    hits = round(share * tries)
    expected = stats.binomtest(hits, tries).proportion_ci(1 - alpha)
    assert exact_interval(hits, tries, alpha) == pytest.approx(tuple(expected), abs=1e-8)


@pytest.mark.parametrize(("members", "controls"), [(40, 40), (8, 150), (150, 8)])
def test_interval_of_an_excess_covers_the_truth(members, controls):
    # Every outcome is enumerated, so this is the exact chance of a miss on each side.
    alpha = 0.01
    ends = np.array(
        [
            [Rates(a, members, b, controls).interval(alpha) for b in range(controls + 1)]
            for a in range(members + 1)
        ]
    )
    for p, q in [(0.01, 0.01), (0.1, 0.1), (0.5, 0.5), (0.97, 0.97), (0.6, 0.4), (0.2, 0.01)]:
        chance = np.outer(
            stats.binom.pmf(range(members + 1), members, p), stats.binom.pmf(range(controls + 1), controls, q)
        )
        # The interval is approximate. It is safe where it decides whether there is a leak at all.
        allowed = alpha / 2 if p == q else 1.5 * alpha
        assert chance[ends[..., 0] > p - q].sum() <= allowed
        assert chance[ends[..., 1] < p - q].sum() <= allowed


@given(scores, scores)
def test_ranking_and_confident_hits_are_scikit_learns(members, control):
    truth, both = [1] * len(members) + [0] * len(control), np.append(members, control)
    ranking = Ranking.of(members, control)
    assert ranking.success == pytest.approx(roc_auc_score(truth, both))
    low, high = ranking.interval(0.05)
    assert -0.5 - 1e-12 <= low <= ranking.success - 0.5 <= high <= 0.5 + 1e-12
    false, true, _ = roc_curve(truth, both, drop_intermediate=False)
    assert confident(members, control)[0].mean() == pytest.approx(true[false <= 0.01].max())


def test_interval_of_an_auc_covers_the_truth():
    rng = np.random.default_rng(0)
    for shift in (0, 1):
        truth = stats.norm.cdf(shift / 2**0.5) - 0.5
        found = [
            Ranking.of(rng.normal(shift, 1, 90), rng.normal(0, 1, 30)).interval(0.05) for _ in range(400)
        ]
        assert np.mean([low <= truth <= high for low, high in found]) > 0.925


def test_only_what_privacy_forbids_contradicts_it():
    # Randomised response at epsilon 1 is right with chance e / (1 + e), which is as far as the bound goes.
    most = round(100_000 * np.e / (1 + np.e))
    assert not Rates(most, 100_000, 100_000 - most, 100_000).contradicts(1, 0, 0.05)
    assert Rates(most, 100_000, 100_000 - most, 100_000).contradicts(0.9, 0, 0.05)
    assert Rates(100, 1000, 0, 1000).contradicts(1, 1e-6, 0.05)
    assert Rates(1000, 1000, 900, 1000).contradicts(1, 1e-6, 0.05)
    assert not Ranking(0.73, 10**5, 10**5).contradicts(1, 0, 0.05)
    assert Ranking(0.75, 10**5, 10**5).contradicts(1, 0, 0.05)


def test_gaussian_errors_have_the_published_widths():
    errors = stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000, scale=2)
    assert interval_width(errors, 0.5) == pytest.approx(1.349 * 2, abs=0.01)
    assert interval_width(errors, 0.95) == pytest.approx(3.92 * 2, abs=0.01)
