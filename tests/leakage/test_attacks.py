from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from veilfit.leakage import assessment
from veilfit.leakage.alignment import align, are_principal
from veilfit.leakage.evidence import Subject
from veilfit.leakage.linear import Affine, Codec, regress
from veilfit.leakage.people import People, choose_panel, fingerprints
from veilfit.leakage.row_threats import weigh_counts
from veilfit.leakage.search import match_rows, nearest_points
from veilfit.releases.forms import NEW_ROWS
from veilfit.tables.features.encoding import Encoding
from veilfit.tables.schema import Column, Schema

SCHEMA = Schema(
    (
        Column("age", "integer", has_missing=True),
        Column("pay", "number"),
        Column("job", "category", tuple("abcde"), has_missing=True),
        Column("smokes", "boolean"),
        Column("weight", "number"),
    )
)
LABEL = Column("y", "category", ("no", "yes"))
seeds = st.integers(0, 10**6)


def people(rng, n):
    age = rng.integers(18, 80, n).astype(float)
    values = np.column_stack(
        [
            age,
            age * rng.lognormal(size=n),
            age // 20 + rng.integers(0, 2, n),
            rng.random(n) < 0.3,
            rng.random(n),
        ]
    )
    labels = (age + rng.normal(0, 10, n) > 55).astype(np.int64)
    values[:, [0, 2]] = np.where(rng.random((n, 2)) < 0.05, np.nan, values[:, [0, 2]])
    return People(values, labels)


def verdicts(released, members, control, rng):
    table = SCHEMA.from_numbers(released.values).assign(y=LABEL.from_numbers(released.labels))
    panel = choose_panel(SCHEMA, LABEL, members, control, (), rng)
    found = assessment.assess(Subject(NEW_ROWS, table), panel, None, rng)
    return [verdict.word for verdict in found.verdicts.values()]


@pytest.mark.parametrize(("members", "controls"), [(300, 300), (400, 25)])
def test_a_fresh_sample_is_seldom_exposed(members, controls):
    rng = np.random.default_rng(0)
    trials = [verdicts(*(people(rng, n) for n in (members, members, controls)), rng) for _ in range(60)]
    assert np.mean(["exposed" in words for words in trials]) <= 0.05


def test_a_few_copied_rows_are_found():
    rng = np.random.default_rng(0)
    members, control, fresh = (people(rng, 2000) for _ in range(3))
    assert verdicts(fresh, members, control, rng) == ["no_leak_found"] * 3
    fresh.values[-40:], fresh.labels[-40:] = members.values[-40:], members.labels[-40:]
    assert verdicts(fresh, members, control, rng) == ["exposed"] * 3


def test_disguised_copies_are_found():
    rng = np.random.default_rng(0)
    members, control = people(rng, 1000), people(rng, 1000)
    jittered = members.values + rng.normal(0, 0.01, (1000, 5)) * [0, 50, 0, 0, 1]
    rescaled = members.values * [3, 0.001, 1, 1, 7] + [500, 0, 0, 0, -9]
    for values in (jittered, rescaled):
        assert verdicts(People(values, members.labels), members, control, rng) == ["exposed"] * 3
    unlabelled = People(members.values, rng.permutation(members.labels))
    assert verdicts(unlabelled, members, control, rng) == ["exposed", "no_leak_found", "exposed"]
    shuffled = People(rng.permuted(members.values, axis=0), members.labels)
    assert verdicts(shuffled, members, control, rng)[2] == "exposed"


def test_an_attack_that_fails_is_inconclusive(monkeypatch):
    def failing(*_):
        raise ValueError("a private value")

    monkeypatch.delenv("VEILFIT_DEBUG", raising=False)
    monkeypatch.setattr("veilfit.leakage.new_row_threats.restore", failing)
    rng = np.random.default_rng(0)
    assert verdicts(*(people(rng, 1000) for _ in range(3)), rng) == ["inconclusive"] * 3
    assert "private" not in assessment.failure(ValueError("a private value"))


@given(seeds, st.integers(1, 60))
def test_the_search_agrees_with_brute_force(seed, n_rows):
    rng = np.random.default_rng(seed)
    panel, rows = (
        choose_panel(SCHEMA, LABEL, people(rng, 12), people(rng, 12), (), rng),
        people(rng, n_rows).values,
    )
    targets, found = panel.targets.values, match_rows(panel, rows)
    gaps = np.abs(targets[:, None] - rows) / np.where(panel.categorical, 1, 2 * panel.spread)
    costs = np.where((gaps == 0) | (np.isnan(targets[:, None]) & np.isnan(rows)), 0, np.fmin(gaps + 0.15, 1))
    total = costs.sum(axis=2)
    np.testing.assert_allclose(total[np.arange(24), found.rows], total.min(axis=1), atol=1e-4)
    for person, column in product(range(24), range(5)):
        rest = total[person] - costs[person, :, column]
        allowed = np.nan_to_num(rows[rest <= rest.min() + 1e-3, column], nan=-1)
        assert np.nan_to_num(found.guesses[person, column], nan=-1) in allowed


def test_the_hidden_column_breaks_no_tie():
    rng = np.random.default_rng(0)
    panel = choose_panel(SCHEMA, LABEL, people(rng, 200), people(rng, 200), (), rng)
    rows = np.tile(people(rng, 1).values, (50, 1))
    rows[:, 4] = rng.random(50)
    assert len(set(match_rows(panel, rows).guesses[:, 4])) == 1


@given(seeds)
def test_nearest_points_are_scipys(seed):
    rng = np.random.default_rng(seed)
    points, queries, bias = rng.normal(size=(50, 4)), rng.normal(size=(20, 4)), rng.random(50)
    expected = (cdist(queries, points, "sqeuclidean") + bias).min(axis=1)
    np.testing.assert_allclose(nearest_points(points, queries, bias)[1], expected, atol=1e-4)


@given(seeds)
def test_decoding_undoes_encoding_but_for_the_categories_that_a_key_lacks(seed):
    values = people(np.random.default_rng(seed), 40).values
    known = Schema(tuple(replace(c, categories=tuple("eca")) if c.is_category else c for c in SCHEMA))
    codec = Codec(Encoding.of(known, SCHEMA.from_numbers(values)), SCHEMA)
    width, expected = codec.encoding.width, values.copy()
    expected[np.isin(values[:, 2], [1, 3]), 2] = np.nan
    same = Affine(np.zeros(width), np.eye(width), np.zeros(width))
    np.testing.assert_array_equal(codec.decode(same, codec.encode(values)), expected)


def test_the_noise_filter_is_wieners():
    rows = np.random.default_rng(0).normal(size=(200, 3)) @ [[1, 1, 0], [0, 1, 2], [0, 0, 0.1]]
    covariance = np.cov(rows, rowvar=False, bias=True)
    expected = np.linalg.solve(covariance + 0.25 * np.eye(3), covariance)
    np.testing.assert_allclose(regress(rows, rows, noise=0.5).weights, expected, atol=1e-10)


def test_axes_are_recovered_from_other_peoples_rows():
    rng = np.random.default_rng(0)
    rows = rng.exponential(size=(3000, 6)) ** 2 @ (np.linspace(3, 1, 6)[:, None] * rng.normal(size=(6, 10)))
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    pca = PCA(4).fit(rows[:1500])
    scores = pca.transform(rows[:1500]) * [1, -1, -1, 1]
    assert are_principal(scores)
    assert not are_principal(rows)
    assert (np.diag(pca.components_ @ align(rows[1500:], scores)) * [1, -1, -1, 1] > 0.97).all()


def test_weighing_counts_agrees_with_enumeration():
    rng, size = np.random.default_rng(0), 8
    chance = rng.beta(1, 1.5, (150, size))
    totals = (rng.random(chance.shape) < chance).sum(axis=1)
    ways = np.array(list(product((0, 1), repeat=size)))
    weights = np.where(ways, chance[:, None], 1 - chance[:, None]).prod(axis=2) * (
        ways.sum(axis=1) == totals[:, None]
    )
    exact = (weights @ ways / weights.sum(axis=1, keepdims=True) > 0.5).ravel()
    prior, counts = (
        np.column_stack([1 - chance.ravel(), chance.ravel()]),
        np.column_stack([size - totals, totals]),
    )
    found = weigh_counts(prior, np.arange(150).repeat(size), counts.astype(float), 0)
    assert np.mean(found == exact) > 0.98 > np.mean(prior.argmax(axis=1) == exact)


def test_targets_have_no_double_among_the_other_members():
    rng = np.random.default_rng(0)
    pool = people(rng, 1500)
    members, outsiders = pool[rng.integers(0, 1500, 1000)], pool[rng.integers(0, 1500, 1000)]
    panel = choose_panel(SCHEMA, LABEL, members, outsiders, (), rng)
    weights = list(members.values[:, 4])
    assert {weights.count(value) for value in panel.members.values[:, 4]} == {1}
    assert {weights.count(value) for value in panel.control.values[:, 4]} == {0}
    kept, lent = panel.lending()
    assert len(kept.outsiders) + len(lent) == 1000
    assert abs(len(kept.control) - len(panel.control) / 2) <= 1


def test_fingerprints_survive_text_but_tell_large_numbers_apart():
    assert len(set(fingerprints(np.array([[0.1 + 0.2, 0.0, np.nan], [0.3, -0.0, -np.nan]])))) == 1
    assert len(set(fingerprints(np.array([[1e14], [1e14 + 1], [np.nan]])))) == 3
