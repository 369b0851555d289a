"""Each query, asked as greedily as a caller can, on neighbours that are chosen to move it most."""

import itertools
from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd
import pytest

from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Additive, Grid, Intervals, Levels, Marginal, Quantity
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.queries import Queries
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import open_source

U, V, Y = Column("u", "number"), Column("v", "number"), Column("y", "category")
GRID = Grid(tuple(Intervals(Quantity(column), np.array([0.5])) for column in (U, V)), Levels(Y, ("a", "b")))
EACH = tuple(Marginal.of([3, 3, 2], place) for place in range(2))
WITH_CLASS = [Marginal.of([3, 3, 2], place, 2) for place in range(2)]
SURE = [Additive(EACH, np.tile([sign * 50.0, 0], (6, 1))) for sign in (1, -1)]


def long_vectors(codes):
    return codes[:, -1].astype(np.int64), np.where(codes[:, :2], 30.0, -40.0)


QUERIES = {
    "counts": lambda q: q.counts("", GRID, WITH_CLASS, 1.0),
    "histograms": lambda q: q.histograms("", GRID, 1.0),
    "frequent": lambda q: q.frequent("", [Quantity(U), Quantity(Y)], 1.0, 1e-7),
    "predictive_axes": lambda q: [
        q.predictive_axes(GRID, [2, 0], np.array([s, 0]), [0], 1) for s in (0.1, 9, -9)
    ],
    "candidates": lambda q: [
        (found := q.candidates(GRID, WITH_CLASS)).measure(0, 1.0),
        found.worst([np.zeros((3, 2)), np.full((3, 2), 99.0)], np.zeros(2))(np.arange(2), 1.0),
    ],
    "best_model": lambda q: q.best_model(GRID, SURE, np.zeros(2), 1.0),
    "residuals": lambda q: q.residuals(GRID, SURE[0], EACH, [np.eye(3) * 9, np.ones((3, 2)) * 9], 1.0),
    "sums": lambda q: q.sums("", GRID, long_vectors, (2, 2), 1.0),
    "scatters": lambda q: q.scatters("", GRID, long_vectors, (2, 2), 1.0),
}


class Recorder:
    """Stands for the accountant, and notes each exact answer with the sensitivity that is claimed for it."""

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
    return Queries(Dataset(source, Schema((U, V)), Y, len(rows)), Recorder(unit))


def asked(query, unit, added, weights=None):
    queries = opened(unit, added)
    if weights:
        (queries,) = queries.divided(Levels(Y, ("a",)), 0, weights)
    queries.accountant.asked = []
    QUERIES[query](queries)
    return queries.accountant.asked


def test_every_query_is_covered():
    public = {name for name, value in vars(Queries).items() if callable(value) and name[0] != "_"}
    assert public == {*QUERIES, "divided"}  # That one asks nothing itself.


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
