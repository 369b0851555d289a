"""Each query, asked as greedily as a caller can, on neighbours that are chosen to move it most."""

import importlib
import itertools
import pkgutil
import warnings
from fractions import Fraction
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from veilfit import privacy
from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Grid, Intervals, Levels, Marginal, Quantity
from veilfit.privacy.gradients import Curvature, FactorSums, Gradient, Vectors
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.queries import (
    BestPredictor,
    Choice,
    Counts,
    Query,
    Scatters,
    Tables,
    VectorSums,
    WorstMarginal,
)
from veilfit.privacy.table import PrivateTable
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import open_source

U, V, Y = Column("u", "number"), Column("v", "number"), Column("y", "category")
GRID = Grid(tuple(Intervals(Quantity(column), np.array([0.5])) for column in (U, V)), Levels(Y, ("a", "b")))
EACH = tuple(Marginal.of([3, 3, 2], place) for place in range(2))
WITH_CLASS = [Marginal.of([3, 3, 2], place, 2) for place in range(2)]


def long_vectors(codes):
    return codes[:, -1].astype(np.int64), np.where(codes[:, :2], 30.0, -40.0)


def long_features(form, frame):
    yield form(np.where(frame[["u", "v", "u"]].to_numpy(float), 30.0, -40.0))


def large_factors(scores, labels, lengths):
    return np.column_stack([scores[:, 0], 70.0 - 140 * labels])


DENSE, SPARSE = (
    Vectors(partial(long_features, form), GRID.classes, 3) for form in (np.array, sparse.csr_array)
)
TABLES = Tables(GRID, WITH_CLASS)
QUESTIONS = [
    Counts("", GRID, WITH_CLASS[0]),
    *(BestPredictor(TABLES, [2, 0], 0, share) for share in (0.1, 9, -9)),
    WorstMarginal(TABLES, [np.zeros((3, 2)), np.full((3, 2), 99.0)], np.zeros(2)),
    *(kind("", DENSE, np.ones((3, 1)), large_factors) for kind in (Gradient, FactorSums, Curvature)),
    Gradient("", SPARSE, np.ones((3, 1)), large_factors),
    VectorSums("", GRID, long_vectors, 2),
    Scatters("", GRID, long_vectors, 2),
]
"""Each kind of question, with fields that let one row move it as far as possible. A new kind needs a line here."""

QUERIES = {
    f"{type(question).__name__}-{place}": partial(
        PrivateTable.ask if isinstance(question, Query) else PrivateTable.choose,
        **{"query" if isinstance(question, Query) else "choice": question},
        rho=1.0,
    )
    for place, question in enumerate(QUESTIONS)
} | {"frequent": lambda table: table.frequent("", [Quantity(U), Quantity(Y)], 1.0, 1e-7)}


class Recorder:
    """Stands for the accountant, and notes each exact answer with the sensitivity that is claimed for it."""

    rho = delta = 1.0

    def __init__(self, unit):
        self.guarantee, self.asked = Guarantee("differential privacy", 1, 1e-6, unit), []

    def divided(self, *weightings):
        return [self for _ in weightings]

    def gaussian(self, purpose, exact, squared_sensitivity, rho):
        self.asked.append((exact.ravel(), 2, squared_sensitivity**0.5, False))
        return Noisy(exact.astype(float), 1.0)

    def select(self, purpose, scores, sensitivity, rho, *, monotonic=True):
        self.asked.append((scores, np.inf, sensitivity, monotonic))
        return 0

    def frequent(self, purpose, counts, rho, delta):
        self.asked.append((np.array([counts.get(key, 0) for key in (0, 1, "a", "b")]), 1, 1, False))
        return {}


KINDS = list(itertools.product([0.0, 1.0], [0.0, 1.0], "ab"))
BASE = [(str(n // 2), *kind) for n, kind in enumerate(KINDS + [(0.0, 0.0, "a"), (1.0, 1.0, "b")] * 3)]


@cache
def opened(unit, added):
    rows = pd.DataFrame([("new", *kind) for kind in added] + BASE, columns=["id", "u", "v", "y"])
    source = open_source(rows, person="id" if unit == "person" else None)
    return PrivateTable(Dataset(source, Schema((U, V)), Y, len(rows)), Recorder(unit), None)


def asked(query, unit, added, weights=None):
    queries = opened(unit, added)
    if weights:
        (queries,) = queries.divided(Levels(Y, ("a",)), 0, weights)
    queries._accountant.asked = []
    QUERIES[query](queries)
    return queries._accountant.asked


def test_every_query_is_covered():
    def kinds(base):
        return {kind for child in base.__subclasses__() for kind in (child, *kinds(child))}

    for module in pkgutil.iter_modules(privacy.__path__):
        importlib.import_module(f"veilfit.privacy.{module.name}")
    ours = {kind for kind in kinds(Query) | kinds(Choice) if kind.__module__.startswith("veilfit")}
    assert {kind for kind in ours if not kind.__abstractmethods__} == set(map(type, QUESTIONS))


@pytest.mark.parametrize("unit", ["row", "person"])
@pytest.mark.parametrize("query", QUERIES)
def test_the_worst_neighbour_comes_near_the_stated_sensitivity_and_never_passes_it(query, unit):
    sizes = [1] if unit == "row" else [7, 1_000]
    neighbours = [(kind,) * size for kind in KINDS[::2] + KINDS[5::2] for size in sizes]
    before, worst = asked(query, unit, ()), 0
    for added in neighbours + ([tuple(KINDS)] if unit == "person" else []):
        for (first, norm, claimed, monotonic), (second, *_) in zip(
            before, asked(query, unit, added), strict=True
        ):
            moved = (second - first).astype(float)
            assert not monotonic or moved.min() >= 0 or moved.max() <= 0
            worst = max(worst, np.linalg.norm(moved, norm) / claimed)
    assert 0.9 < worst <= 1


@pytest.mark.parametrize("query", QUERIES)
def test_a_row_moves_an_answer_only_as_far_as_the_weight_of_its_side(query):
    """The division knows only the class "a", so a row of "b" is of an unnamed class."""
    moved = 0
    for weights, kind in itertools.product([(1, 0), (Fraction(1, 4), 1)], KINDS):
        before, after = (asked(query, "row", added, weights) for added in ((), (kind,)))
        weight = weights[kind[-1] != "a"]
        for (first, norm, claimed, _), (second, *_) in zip(before, after, strict=True):
            distance = np.linalg.norm((second - first).astype(float), norm)
            assert distance <= weight * claimed
            moved += distance
    assert moved


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e308, 1e200, 1e-320])
def test_a_row_that_is_not_finite_stays_within_the_bound_and_moves_no_other(form, value):
    def part(rows):
        vectors = Vectors(lambda frame: [form(np.array(rows))], GRID.classes, 3)
        _, batch = vectors.encode(pd.DataFrame({"y": pd.Categorical(["a"] * len(rows))}))
        return Gradient("", vectors, np.ones((3, 1)), large_factors).exact(batch, np.ones(len(rows), int))

    usual = [[0.1, 0.0, -0.2], [3.0, 4.0, 0.0]]
    with warnings.catch_warnings(action="error"):  # What a cast makes of NaN depends on the processor.
        for odd in ([value, 0.0, 1.0], [value] * 3):
            np.testing.assert_array_equal(part([odd, *usual]), part(usual) + part([odd]))
            assert np.linalg.norm(part([odd]).astype(float)) <= Gradient.sensitivity


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("n_batches", [3, 4, 5, 6, 7, 8, 9, 17])
def test_a_sum_past_64_bits_stops_growing_and_does_not_wrap(monkeypatch, n_batches, sign):
    """Each batch stands for millions of people."""
    table, part = opened("row", ()), sign * (2**60 - 1)
    monkeypatch.setattr(Counts, "exact", lambda *_: np.array([part, 1]))
    monkeypatch.setattr(table._rows, "encoded", lambda _: [((), None)] * n_batches)
    table.ask(QUESTIONS[0], 1.0)
    expected = sign * min(abs(part) * n_batches, 2**62)
    assert table._accountant.asked[-1][0].tolist() == [expected, n_batches]
