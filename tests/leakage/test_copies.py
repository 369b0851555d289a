import numpy as np
import pytest

from veilfit.leakage.assessment import assess
from veilfit.leakage.copies import _links_beyond_chance
from veilfit.leakage.disguises import Precision
from veilfit.leakage.evidence import Subject
from veilfit.leakage.linkage import Linked, Ranks, link
from veilfit.leakage.people import People, choose_panel
from veilfit.leakage.verdicts import Proof
from veilfit.releases.forms import NEW_ROWS
from veilfit.tables.schema import Column, Schema

SCHEMA = Schema(tuple(Column(name, "number") for name in ("age", "pay", "bmi", "sugar", "pulse")))
LABEL, NUMERIC = Column("y", "category", ("no", "yes")), np.zeros(5, bool)
EXPOSED = ["exposed"] * 3


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def people(rng, n):
    measured = rng.normal([26, 5.5, 70], [4, 1, 9], (n, 3)).round(1)
    values = np.column_stack([rng.integers(18, 80, n), rng.lognormal(10, 0.5, n).round(2), measured])
    return People(values, rng.integers(0, 2, n))


def assessed(released, members, control, proof=None):
    rng = np.random.default_rng(1)
    panel = choose_panel(SCHEMA, LABEL, members, control, (), rng).limited(600)
    return assess(Subject(NEW_ROWS, panel.frame(released)), panel, proof, rng)


def words(*arguments):
    return [verdict.word for verdict in assessed(*arguments).verdicts.values()]


def test_links_agree_with_the_definition(rng):
    real, released = rng.integers(0, 9, (2, 20, 3)).astype(float)
    real[0, 0] = released[0, 0] = np.nan
    both, categorical, persons = np.vstack([real, released]), np.array([False, False, True]), np.arange(20)

    def chance(column, a, b):
        values = both[:, column]
        if np.isnan(a) or np.isnan(b):
            return np.isnan(values).mean() if np.isnan(a) and np.isnan(b) else 1
        if a == b or categorical[column]:
            return np.mean(values == a) if a == b else 1
        between = np.mean((values > min(a, b)) & (values < max(a, b)))
        return min(2 * between + 1.5 * np.isin(values, [a, b]).mean(), 1)

    costs = np.log([[np.prod([chance(c, one[c], two[c]) for c in range(3)]) for two in real] for one in both])
    costs[persons, persons] = np.inf
    found, least = link(Ranks.of([real, released], categorical), persons, persons, rng), np.sort(costs)
    np.testing.assert_allclose(costs[np.arange(40), found.rows], least[:, 0], atol=1e-4)
    np.testing.assert_allclose(found.margins, least[:, 1] - least[:, 0], atol=1e-4)


def test_the_trees_find_copies_with_a_replaced_cell(rng):
    real, persons = people(rng, 5000).values, np.arange(5000)
    copies = real[:200].copy()
    copies[np.arange(200), rng.integers(0, 5, 200)] = -1
    found = link(Ranks.of([real, copies], NUMERIC), persons, persons, rng)
    assert np.mean(found.rows[5000:] == persons[:200]) > 0.9


def test_copies_too_few_for_the_control_to_show_are_found(rng):
    members, control, fresh = people(rng, 10_000), people(rng, 600), people(rng, 600)
    richest = members[np.argsort(-members.values[:, 1])[:8]]
    assert "exposed" not in words(fresh, members, control)
    assert words(People.joined(fresh, richest), members, control) == EXPOSED


@pytest.mark.parametrize("copies", [0, 34])
def test_exact_copies_are_found_where_strangers_are_sometimes_equal_too(copies, rng):
    """Both the real rows and the released have 200 links of margin 9 by chance, and 20 equal rows of margin 5."""
    census = choose_panel(SCHEMA, LABEL, people(rng, 2000), people(rng, 20), (), rng).census
    margins = np.tile(np.repeat([9.0, 5.0, 0.0], [200, 20, 1800]), 2)
    planted = np.arange(len(margins)) >= len(margins) - copies
    linked = Linked(np.arange(len(margins)) % 2000, np.where(planted, 9, margins))
    found = _links_beyond_chance(census, linked, planted | (margins == 5))
    assert np.array_equal(found, planted) if copies else found is None


def test_copies_of_people_who_repeat_are_found(rng):
    twice = people(rng, 40)
    members = People.joined(people(rng, 600), twice, twice)
    assert words(People.joined(people(rng, 600), twice), members, people(rng, 600)) == EXPOSED


@pytest.mark.parametrize(
    ("scale", "shift"),
    [(-1, 0), ([1, 1, -1, -1, -1], [0, 0, 52, 11, 140]), ([12, 0.001, -2.2, 18, 1], [6, 0, 0, 1, -70])],
)
def test_scaled_and_reflected_copies_are_found_among_fresh_rows(scale, shift, rng):
    members, control, fresh = (people(rng, 600) for _ in range(3))
    released = People.joined(fresh, members[:60])
    assert words(released.mapped(lambda values: values * scale + shift), members, control) == EXPOSED
    assert "exposed" not in words(fresh.mapped(lambda values: values * scale + shift), members, control)


def test_reflected_copies_are_found_among_plain_rows(rng):
    members, control, fresh = (people(rng, 600) for _ in range(3))
    assert words(People.joined(fresh, members[:300].mapped(np.negative)), members, control) == EXPOSED


def test_typical_rows_are_not_taken_for_copies(rng):
    def coarse(n, spread):
        return People(rng.normal(0, spread, (n, 5)).round(), rng.integers(0, 2, n))

    assert "exposed" not in words(coarse(3000, 1.5), coarse(3000, 3), coarse(600, 3))


@pytest.mark.parametrize("narrow", [lambda v: v.astype(np.float32).astype(float), lambda v: v.round(1)])
def test_a_control_of_another_precision_shows_no_leak(narrow, rng):
    def precise():
        return people(rng, 600).mapped(lambda values: values + rng.integers(0, 10, values.shape) / 100)

    assert "exposed" not in words(precise().mapped(narrow), precise().mapped(narrow), precise())


def test_precision_leaves_fine_numbers_apart(rng):
    values = rng.normal([0, 1e9, 0], [1, 1, 1e-12], (50, 3))
    np.testing.assert_array_equal(Precision.of([values], NUMERIC[:3])(values), values)


def visits(rng, n, each=4):
    some = people(rng, n)
    values = some.values.repeat(each, axis=0)
    values[:, 4] = rng.normal(70, 9, len(values)).round(1)
    return People(values, some.labels.repeat(each), np.arange(n).repeat(each))


def test_rates_count_people_and_a_guarantee_for_a_row_does_not_cover_them(rng):
    members, control, fresh = visits(rng, 100), visits(rng, 80), people(rng, 100)
    for unit, guaranteed in (("row", False), ("person", True)):
        found = assessed(fresh, members, control, Proof(("membership",), 1, 0, False, unit))
        assert (found.verdicts["membership"].word == "guaranteed") is guaranteed
        assert {(a.check.outcome.members, a.check.outcome.controls) for a in found.attacks} == {(100, 80)}
