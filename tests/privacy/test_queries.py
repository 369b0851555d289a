"""The queries on their own, asked by a caller that is careless or greedy."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from veilfit.privacy import rows as rows_module
from veilfit.privacy.accountant import Accountant, Noisy
from veilfit.privacy.axes import Grid, Intervals, Levels, Marginal, Quantity
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.queries import BestPredictor, Counts, Scatters, Tables, VectorSums
from veilfit.privacy.reading import read_privately
from veilfit.privacy.table import PrivateTable
from veilfit.tables.formats import memory
from veilfit.tables.source import open_labelled

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")

CLASSES = ("a", "b", "c")
EACH = tuple(Marginal.of([4, 4], place) for place in range(2))


class Exact(Accountant):
    """Adds no noise, to show the sums."""

    def gaussian(self, purpose, exact, squared_sensitivity, rho):
        return Noisy(exact.astype(float), 1.0)


def opened(table, n_classes=2, accountant=Exact, epsilon=1.0):
    person = "id" if "id" in table else None
    guarantee = Guarantee("differential privacy", epsilon, 1e-6, "person" if person else "row")
    schema = {"columns": {"y": {"type": "category"}}}
    source, label = open_labelled(table, "y", person=person, schema=schema, strict=True)
    dataset, size = read_privately(source, label, Accountant(guarantee))
    axes = tuple(Intervals(Quantity(column), np.array([0.5, 1.5])) for column in dataset.schema)
    return PrivateTable(dataset, accountant(guarantee), size), Grid(
        axes, Levels(dataset.target, CLASSES[:n_classes])
    )


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"u": rng.integers(0, 3, 300), "v": rng.integers(0, 3, 300), "y": rng.choice(CLASSES, 300)}
    )


def test_sides_weigh_their_rows_and_only_rows_of_full_weight_name_values():
    queries, grid = opened(pd.DataFrame({"u": [0, 1, 1, 2, 2], "y": ["a", "b", "b", "a", "a"]}))
    queries._accountant.frequent = lambda _, counts, *cost: dict(counts)
    assert queries.histograms("", grid, 1)[0].values.tolist() == [1, 2, 2, 0]
    first, both = queries.divided(grid.classes, 0, (Fraction(1), Fraction(0)), (Fraction(1, 4), Fraction(1)))
    assert first.histograms("", grid, 1)[0].values.tolist() == [1, 0, 2, 0]
    assert both.histograms("", grid, 1)[0].values.tolist() == [0.25, 2, 0.5, 0]
    named = [side.frequent("", [grid.axes[0].quantity], 1, 1) for side in (first, both)]
    assert named == [[{0: 1, 2: 2}], [{1: 2}]]


def test_it_cannot_overspend(table):
    queries, grid = opened(table, accountant=Accountant)
    rho, label = queries.left, [Quantity(grid.classes.column)]
    queries.histograms("first", grid, 0.3 * rho)
    for query in (
        lambda cost: queries.ask(Counts("counts", grid, EACH[0]), cost),
        lambda cost: queries.frequent("classes", label, cost, 1e-8),
        lambda cost: queries.choose(
            BestPredictor(Tables(grid, [Marginal.of([4, 4, 2], 0, 2)]), [3], 0, 0.5), cost
        ),
    ):
        with pytest.raises(RuntimeError, match="does not cover"):
            query(0.41 * rho)
    with pytest.raises(RuntimeError, match="does not cover"):
        queries.frequent("classes", label, 0.01 * rho, 6e-7)
    assert queries.left == pytest.approx(0.4 * rho)


@pytest.fixture(scope="module")
def neighbours(table):
    """Queries on a table and on its neighbours with one more row; and the same with one more person."""
    rows = pd.DataFrame({"u": [0, 1, 2], "v": [2, math.nan, 2], "y": CLASSES})
    by_row = [table[:20], *(pd.concat([table[:20], rows[place : place + 1]]) for place in range(3))]
    people = table[:20].assign(id=np.arange(20) // 3)
    added = [rows.assign(id=9), rows.iloc[[0] * 7].assign(id=9), rows.iloc[[1] * 800].assign(id=9)]
    by_person = [people, *(pd.concat([own, people]) for own in added)]
    return {
        (k, p): [opened(own, k) for own in tables]
        for k in (2, 3)
        for p, tables in enumerate((by_row, by_person))
    }


def moves(opened_tables, ask):
    with np.errstate(all="ignore"):
        first, *others = (ask(queries, grid).values for queries, grid in opened_tables)
    return [np.linalg.norm(other - first) for other in others]


SETTINGS = st.tuples(st.sampled_from([2, 3]), st.sampled_from([0, 1]))


@given(setting=SETTINGS, vectors=arrays(float, (4, 3), elements=st.floats(-1, 1) | st.floats()))
def test_no_vector_lets_a_unit_add_more_than_one(neighbours, setting, vectors):
    def rule(codes):
        return codes[:, 1] % 2, vectors[codes[:, 0]]

    for query in (VectorSums, Scatters):
        found = moves(
            neighbours[setting], lambda q, grid, query=query: q.ask(query("sums", grid, rule, 2), 1e-3)
        )
        assert max(found) <= 1 + 1e-12


def test_sums_and_scatters_match_numpy(table):
    queries, grid = opened(table, 3)
    points = np.array([[0.1, -0.2], [0.6, 0.3], [3.0, 4.0], [0, 0]])
    clipped = np.array([[0.1, -0.2], [0.6, 0.3], [0.6, 0.8]])[table["u"]]
    members = [clipped[table["y"] == name] for name in CLASSES]

    def rule(codes):
        return codes[:, -1], points[codes[:, 0]]

    np.testing.assert_allclose(
        queries.ask(VectorSums("", grid, rule, 3), 1).values, [m.sum(axis=0) for m in members], rtol=0.01
    )
    np.testing.assert_allclose(
        queries.ask(Scatters("", grid, rule, 3), 1).values, [m.T @ m for m in members], rtol=0.01
    )


@pytest.mark.parametrize("by_person", [False, True])
def test_counts_match_pandas_however_the_rows_are_read(table, monkeypatch, by_person):
    monkeypatch.setattr(memory, "batch_rows", lambda _: 70)
    monkeypatch.setattr(rows_module, "_BATCH_ROWS", 50)
    ids = pd.Series(np.arange(300) % 80 if by_person else np.arange(300))
    pair = Marginal((0, 1, 2), (np.array([0, 1, 2, 2]), np.array([0, 1, 1, 1]), np.arange(2)))
    expected = pd.crosstab(
        [table["u"], table["v"] > 0], table["y"], 1 / ids.map(ids.value_counts()), aggfunc="sum"
    )
    for values, codes in ((10**6, 10**6), (0, 1_000), (0, 0)):
        monkeypatch.setattr(rows_module, "_HELD_VALUES", values)
        monkeypatch.setattr(rows_module, "_HELD_BYTES", codes)
        queries, grid = opened(table.assign(id=ids) if by_person else table)
        for _ in range(2):
            found = queries.ask(Counts("pairs", grid, pair), 1e-3).values
            np.testing.assert_allclose(found.reshape(6, 2), expected[["a", "b"]])


def test_queries_with_one_encoding_share_a_pass_and_answers_remember_them(table, monkeypatch):
    queries, grid = opened(table)
    encode, passes = Grid.encode, []
    monkeypatch.setattr(Grid, "encode", lambda *given: passes.append(1) or encode(*given))
    asked = [Counts("", grid, marginal) for marginal in EACH]
    answers = [*queries.ask_all(asked, 1e-3), queries.ask(asked[0], 1e-3)]
    assert [answer.query for answer in answers] == [*asked, asked[0]]
    assert len(passes) == 1


def test_a_query_from_outside_the_package_is_refused(table):
    class Careless(Counts):
        sensitivity = 0

    queries, grid = opened(table)
    with pytest.raises(TypeError, match=r"defined in veilfit\.privacy"):
        queries.ask(Careless("", grid, EACH[0]), 1e-3)


def test_a_value_must_be_above_the_threshold_that_opendp_charges_for(table):
    # At this epsilon the noise is 0. One is taken off each count, and the threshold is 2.
    towns = ["common"] * 290 + ["four"] * 4 + ["three"] * 3 + ["two"] * 2 + ["one"]
    queries, grid = opened(table.assign(y=towns), accountant=Accountant, epsilon=1000.0)
    found = queries.frequent("towns", [Quantity(grid.classes.column)], queries.left / 2, 1e-7)
    assert found == [{"common": 290, "four": 4}]
