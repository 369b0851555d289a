"""Each column's domain, found from a bare table and compared with the law that made the column."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from veilfit.privacy.axes import Quantity
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.reading import open_private
from veilfit.synthesis.classes import find_classes
from veilfit.synthesis.domain.search import find_domains
from veilfit.tables.source import open_labelled

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")

LEVELS = (np.arange(2_000) + 0.5) / 2_000


def found(columns, noise, schema=None, y=None, by_class=False):
    """Find the domains with a budget that would give one count of each column this much noise."""
    frame = pd.DataFrame(columns)
    frame["y"] = np.arange(len(frame)) % 2 if y is None else y
    declared = {"columns": {"y": {"categories": [0, 1]}} | (schema or {})}
    source, label = open_labelled(frame, "y", schema=declared, strict=True)
    table = open_private(source, label, Guarantee("differential privacy", 300, 1e-6, "row"), 1_000)
    quantities, rho = [Quantity(column) for column in table.schema], len(columns) / (2 * noise**2)
    classes, places = find_classes(table), range(len(columns))
    left, split = table.left, rho / 2 * by_class
    domains = find_domains(table, quantities, places, table.declared, classes, rho - split, by_class=split)
    assert left - table.left == pytest.approx(rho)
    return dict(zip(columns, domains, strict=True))


def distance(domain, values):
    return stats.ks_2samp(domain.quantiles(LEVELS), values, method="asymp").statistic


@pytest.mark.parametrize(("noise", "most"), [(100, 0.13), (20, 0.04), (2, 0.012)])
def test_the_error_falls_with_the_noise(noise, most):
    rng = np.random.default_rng(0)
    columns = {
        "bell": rng.normal(170, 9, 2_000).round(1),
        "skewed": rng.lognormal(3, 1, 2_000).round(),
        "signed": rng.normal(0, 2, 2_000).round(2),
        "two": rng.normal(rng.choice([20, 60], 2_000), 5).round(),
        "visits": rng.poisson(2, 2_000),
    }
    assert (
        np.median([distance(domain, columns[name]) for name, domain in found(columns, noise).items()]) < most
    )


def test_bins_grow_with_what_the_noise_allows_until_each_age_has_one():
    age = {"age": np.random.default_rng(0).integers(0, 90, 9_000)}
    few, more, each = (found(age, noise)["age"].n_values for noise in (300, 30, 1))
    assert few < more < each == 90


@settings(max_examples=8)
@given(
    st.lists(st.integers(1, 99), min_size=1, max_size=4, unique=True),
    st.sampled_from([3, 150]),
    st.booleans(),
)
def test_no_bin_straddles_a_declared_cut(cuts, noise, is_whole):
    values, cuts = np.random.default_rng(0).uniform(0, 100, 2_000), sorted(cuts)
    domain = found({"x": values.round() if is_whole else values}, noise, {"x": {"cuts": cuts}})["x"]
    cells = np.arange(domain.n_values)
    first, last = (np.digitize(domain.draw(cells, np.full(len(cells), u)), cuts) for u in (1e-9, 1 - 1e-9))
    assert (first == last).all()
    assert domain.cuts_at == tuple(np.flatnonzero(np.diff(first)) + 1)


def test_a_clear_step_is_found_and_a_declared_one_holds():
    rng, n = np.random.default_rng(0), 2_000
    months = pd.date_range("2015-01-01", periods=90, freq="MS")
    columns = {
        "salary": rng.integers(20, 150, n) * 1_000,
        "dose": rng.integers(1, 200, n) / 4,
        "pressure": rng.integers(45, 90, n) * 2,
        "heaped": np.where(rng.random(n) < 0.7, rng.integers(1, 20, n) * 5, rng.integers(1, 99, n)),
        "single": rng.normal(70, 9, n).round(1).astype(np.float32),
        "declared": rng.normal(70, 9, n),
        "first": rng.choice(months, n),
        "last": rng.choice(months - pd.Timedelta(days=1), n),
        "monday": rng.choice(pd.date_range("2020-01-06", periods=150, freq="7D"), n),
    }
    values = {
        name: d.quantiles(LEVELS) for name, d in found(columns, 10, {"declared": {"step": 0.3}}).items()
    }
    steps = {"salary": 1_000, "dose": 0.25, "pressure": 2, "heaped": 1, "single": 0.1, "declared": 0.3}
    for name, step in steps.items():
        assert np.gcd.reduce((values[name] * 100).round(6).astype(int)) == round(step * 100)
    first, last, monday = (pd.to_datetime(values[name], unit="s") for name in ("first", "last", "monday"))
    assert first.is_month_start.all()
    assert last.is_month_end.all()
    assert set(monday.day_name()) == {"Monday"}


def test_a_long_tail_keeps_its_mean_and_tells_how_rough_that_is():
    rng = np.random.default_rng(0)
    costs = {
        f"cost{i}": (rng.lognormal(5, 1.3, 4_000) * (rng.random(4_000) < 0.3)).round(2) for i in range(12)
    }
    domains = found(
        costs | {"age": rng.integers(20, 80, 4_000)}, 10, {key: {"bounds": [0, 50000]} for key in costs}
    )
    ratios = [domains[name].quantiles(LEVELS).mean() / values.mean() for name, values in costs.items()]
    assert np.mean(ratios) == pytest.approx(1, abs=0.12)
    assert np.mean([domains[name].mean_error for name in costs]) == pytest.approx(np.std(ratios), rel=2)
    assert domains["age"].mean_error == 0


def test_complete_columns_gain_no_gaps_beside_columns_that_have_them():
    rng = np.random.default_rng(0)
    full = {f"full{i}": rng.integers(0, 50, 1_000) for i in range(8)} | {"sex": rng.choice(["F", "M"], 1_000)}
    gappy = {f"gappy{i}": np.where(rng.random(1_000) < 0.3, np.nan, 7) for i in range(4)}
    missing = [d.shares[d.n_values :].sum() for d in found(full | gappy, 15).values()]
    assert missing[: len(full)] == [0] * len(full)
    assert missing[len(full) :] == pytest.approx([0.3] * len(gappy), abs=0.08)


def test_a_few_declared_integers_each_keep_a_cell_whatever_the_noise():
    flags = {f"flag{i}": np.arange(100) % 2 for i in range(8)}
    domains = found(flags, 100, {key: {"type": "integer", "bounds": [0, 1]} for key in flags}).values()
    assert all(domain.low.tolist() == [0, 1] for domain in domains)
    assert np.median([domain.shares.min() for domain in domains]) > 0.3


def test_counting_by_class_gives_each_class_its_own_distribution():
    rng, y = np.random.default_rng(0), np.arange(2_000) < 600
    values = np.where(y, rng.integers(5, 11, 2_000), rng.integers(1, 4, 2_000))
    gappy = np.where(y & (rng.random(2_000) < 0.5), np.nan, 1)
    score, lab = found({"score": values, "lab": gappy}, 15, y=y.astype(int), by_class=True).values()
    assert score.by_class[score.low >= 4].sum(axis=0) == pytest.approx([0, 0.3], abs=0.04)
    assert lab.by_class[-1] == pytest.approx([0, 0.15], abs=0.04)
