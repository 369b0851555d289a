"""The noise that is drawn is the noise that is charged.

OpenDP takes no seed. Each margin is at least five standard errors, so a correct build fails once in a million runs.
"""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import special, stats

from veilfit.privacy.accountant import Accountant, LabelAccountant
from veilfit.privacy.guarantee import Guarantee

N = 3_000


def whole(epsilon=1000.0, delta=1e-6):
    return Accountant(Guarantee("differential privacy", epsilon, delta))


def of_labels(epsilon=1000.0, delta=1e-6):
    return LabelAccountant(Guarantee("label differential privacy", epsilon, delta))


def assert_share(count, n, chance):
    assert stats.binomtest(int(count), n, chance).pvalue > 1e-7


@pytest.fixture(autouse=True, params=[pytest.param("OpenDP", marks=pytest.mark.real_noise), "seeded"])
def source_of_noise():
    """Check OpenDP's draws, and by the same rules the seeded ones that stand in for them in other tests."""


def test_gaussian_noise_has_the_variance_that_is_charged():
    account, exact = whole(), np.arange(N).reshape(-1, 3) * 1000
    noisy = account.gaussian("counts", exact, 4, 0.005)
    assert account.charges[0].loss == pytest.approx(0.005) == account.rho - account.left
    assert noisy.deviation == pytest.approx(20)
    assert np.sqrt(np.mean((noisy.values - exact) ** 2)) == pytest.approx(20, rel=0.07)


def test_laplace_noise_has_the_variance_that_is_charged(monkeypatch):
    monkeypatch.setattr("veilfit.privacy.accountant._CHUNK", 700)
    account, exact = of_labels(), np.arange(N).reshape(-1, 3) * 1000
    noisy = account.laplace("counts", exact, 4, 0.5)
    assert account.charges[0].loss == pytest.approx(0.5) == 1000 - account.left
    assert noisy.deviation == pytest.approx(stats.dlaplace(1 / 8).std())
    assert np.abs(noisy.values - exact).mean() == pytest.approx(8, rel=0.1)


@pytest.mark.parametrize("monotonic", [True, False])
def test_selection_has_the_odds_that_are_charged(monotonic):
    account, scores = whole(), np.array([0, 12 if monotonic else 24])
    chosen = [account.select("choice", scores, 3, 1 / 32, monotonic=monotonic) for _ in range(300)]
    assert account.charges[0].loss == pytest.approx(1 / 32)
    # Rho is epsilon squared over 8, so a lead of four sensitivities is worth 2 in the log odds.
    assert_share(sum(chosen), 300, special.expit(2))


@pytest.mark.parametrize(("start", "loss", "deviation"), [(whole, 0.005, 10), (of_labels, 0.2, 14.14)])
def test_counts_that_pass_a_threshold_have_the_noise_that_is_charged(start, loss, deviation):
    account = start()
    found = account.frequent("values", {f"é{n}": 10_000 for n in range(N)}, loss, 1e-7)
    assert account.charges[0].loss == pytest.approx(loss)
    assert list(found) == sorted(f"é{n}" for n in range(N))
    assert np.sqrt(np.mean((np.array([*found.values()]) - 10_000) ** 2)) == pytest.approx(deviation, rel=0.12)


@pytest.mark.parametrize(("start", "loss", "new_values"), [(whole, 0.5, 1), (of_labels, 2.0, 2)])
def test_the_rarest_value_that_can_pass_does_so_within_the_delta_that_is_charged(start, loss, new_values):
    account = start(delta=0.5)
    assert account.frequent("values", {str(n): 1 for n in range(N)}, loss, 0.1) == {}
    passed = len(account.frequent("values", {str(n): 2 for n in range(N)}, loss, 0.1))
    assert 0 < account.charges[1].delta <= 0.1
    chance = 1 - (1 - account.charges[1].delta) ** (1 / new_values)
    assert stats.binomtest(passed, N, chance, alternative="greater").pvalue > 1e-7


@pytest.mark.parametrize(("n_classes", "n"), [(2, 20_003), (4, 4_500)])
def test_randomised_response_has_the_odds_that_are_charged(n_classes, n):
    account, labels = of_labels(), np.arange(n) % 2 * (n_classes - 1)
    released, keep = account.randomise("labels", labels, n_classes, 3, 3.0)
    assert account.charges[0].loss == pytest.approx(3)
    assert keep == pytest.approx(math.e / (math.e + n_classes - 1))
    for label in (0, n_classes - 1):
        counts = np.bincount(released[labels == label], minlength=n_classes)
        for other, count in enumerate(counts):
            assert_share(count, counts.sum(), keep if other == label else keep / math.e)


@pytest.mark.parametrize("n_classes", [2, 3, 1000])
@pytest.mark.parametrize("epsilon", [2e-6, 1e-3, 0.1, 7.7, 14.9, 15.1, 1e6])
def test_rounding_never_takes_the_last_query_past_the_budget(epsilon, n_classes):
    zeros = np.zeros(3, dtype=np.int64)
    assert of_labels(epsilon).randomise("labels", zeros, n_classes, 1, epsilon)[1] < 1
    assert of_labels(epsilon).laplace("counts", zeros, n_classes, epsilon).values.shape == (3,)


@pytest.mark.parametrize("epsilon", [0.1, 1, 10])
def test_the_whole_account_is_worth_its_guarantee(epsilon):
    account, order = whole(epsilon), 1 + np.geomspace(1e-3, 1e5, 20_000)
    # The bound of Canonne, Kamath and Steinke (2020), with the delta that thresholds cannot spend.
    slack = np.log1p(-1 / order) - np.log(order * (1e-6 - account.delta)) / (order - 1)
    assert 0.999 * epsilon < (order * account.rho + slack).min() <= epsilon


def test_a_query_that_does_not_fit_is_refused():
    counts, account, labels = np.zeros(2, dtype=np.int64), whole(1), of_labels(1)
    account.gaussian("first", counts, 1, 0.6 * account.rho)
    labels.laplace("first", counts, 1, 0.6)
    for one in (account, labels):
        one.frequent("first", {}, 0.1 * one.left, 4e-7)
    rho = 0.5 * account.rho
    for query in (
        lambda: account.gaussian("second", counts, 1, rho),
        lambda: account.select("second", counts, 1, rho),
        lambda: account.frequent("second", {}, rho, 1e-9),
        lambda: account.frequent("second", {}, rho / 9, 4e-7),
        lambda: labels.laplace("second", counts, 1, 0.5),
        lambda: labels.randomise("second", counts, 2, 1, 0.5),
        lambda: labels.frequent("second", {}, 0.5, 1e-9),
        lambda: labels.frequent("second", {}, 0.1, 4e-7),
    ):
        with pytest.raises(RuntimeError, match="does not cover the second"):
            query()


def test_each_side_pays_the_square_of_its_weight():
    whole, zeros = Accountant(Guarantee("differential privacy", 1.0, 1e-6)), np.zeros(1, np.int64)
    first, second = whole.divided((Fraction(1), Fraction(0)), (Fraction(1, 4), Fraction(1)))
    second.gaussian("a", zeros, 1, 0.8 * whole.rho)
    assert np.array([first.left, second.left, whole.left]) / whole.rho == pytest.approx([0.95, 0.2, 0.2])
    first.gaussian("b", zeros, 1, 0.94 * whole.rho)
    assert np.array([first.left, second.left, whole.left]) / whole.rho == pytest.approx([0.01, 0.16, 0.01])
    with pytest.raises(RuntimeError, match="does not cover"):
        second.gaussian("c", zeros, 1, 0.17 * whole.rho)
    for account in (whole, first, Accountant(Guarantee("differential privacy", 1.0, 1e-6, "person"))):
        with pytest.raises(RuntimeError, match="divided only once"):
            account.divided((Fraction(0), Fraction(1)))
