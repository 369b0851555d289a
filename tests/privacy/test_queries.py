"""The ledger on its own, asked by a caller that is careless or greedy."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from veilfit.privacy import mechanisms
from veilfit.privacy import queries as ledger_module
from veilfit.privacy.accountant import Accountant
from veilfit.privacy.axes import Additive, Cross, Grid, Intervals, Levels
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.queries import UNIT, Ledger
from veilfit.releases.methods.synthetic.method import public_view
from veilfit.tables.formats import memory
from veilfit.tables.reading import training_rows
from veilfit.tables.source import open_labelled

CLASSES = ("a", "b", "c")


def opened(table, n_classes=2, epsilon=1.0):
    public, _ = public_view(training_rows(*open_labelled(table, "y")))
    axes = tuple(Intervals(column, np.array([0.5, 1.5])) for column in public.schema)
    return Ledger(public, Accountant(Guarantee("differential privacy", epsilon, 1e-6))), Grid(
        axes, Levels(public.target, CLASSES[:n_classes])
    )


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"u": rng.integers(0, 3, 300), "v": rng.integers(0, 3, 300), "y": rng.choice(CLASSES, 300)}
    )


def test_it_cannot_overspend(table):
    ledger, grid = opened(table)
    ledger.row_count(0.6 * ledger.rho)
    for query in (
        lambda rho: ledger.row_count(rho),
        lambda rho: ledger.counts("counts", grid, Cross.each([4, 4]), rho),
        lambda rho: ledger.frequent("classes", [grid.label.column], rho, 1e-8),
        lambda rho: ledger.telling(grid, [True, True], np.ones(2), 1, rho),
    ):
        with pytest.raises(RuntimeError, match="does not cover"):
            query(0.41 * ledger.rho)
    with pytest.raises(RuntimeError, match="does not cover"):
        ledger.frequent("classes", [grid.label.column], 0.01 * ledger.rho, 6e-7)
    assert len(ledger.accountant.charges) == 1
    assert ledger.left == pytest.approx(0.4 * ledger.rho)


class Exact:
    """Stands in for the noise, to show the sums."""

    def __init__(self, scale):
        pass

    def map(self, sensitivity):
        return 0.0

    def __call__(self, values):
        return values


@pytest.fixture(scope="module")
def neighbours(table):
    """Ledgers on a table and on each of its neighbours with one of three rows."""
    rows = [{"u": 0, "v": 2, "y": "a"}, {"u": 1, "v": math.nan, "y": "b"}, {"u": 2, "v": 2, "y": "c"}]
    tables = [table[:20], *(pd.concat([table[:20], pd.DataFrame([row])]) for row in rows)]
    return {k: [opened(own, k) for own in tables] for k in (2, 3)}


@given(
    n_classes=st.sampled_from([2, 3]),
    weights=arrays(float, (8, 3), elements=st.floats(-3, 3) | st.floats()),
    bases=arrays(float, (2, 4, 3), elements=st.floats(-1e6, 1e6)),
)
def test_no_model_or_basis_lets_a_row_add_more_than_one_unit(neighbours, n_classes, weights, bases):
    crosses = Cross.each([4, 4])
    model = Additive(crosses, weights[:, :n_classes])
    with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
        patch.setattr(mechanisms, "gaussian", Exact)
        first, *others = (
            ledger.residuals(grid, model, crosses, bases, 1e-3).values
            for ledger, grid in neighbours[n_classes]
        )
    assert all((((other - first) * UNIT**2) ** 2).sum() <= UNIT**4 for other in others)


def test_counts_match_pandas_however_the_rows_are_read(table, monkeypatch):
    mechanisms.rho_for(1.0, 5e-7)
    monkeypatch.setattr(mechanisms, "gaussian", Exact)
    monkeypatch.setattr(memory, "batch_rows", lambda _: 70)
    pair = Cross((0, 1), (np.array([0, 1, 2, 2]), np.array([0, 1, 1, 1])))
    expected = pd.crosstab([table["u"], table["v"] > 0], table["y"])[["a", "b"]]
    for values, codes in ((10**6, 10**6), (0, 10**6), (0, 0)):
        monkeypatch.setattr(ledger_module, "_HELD_VALUES", values)
        monkeypatch.setattr(ledger_module, "_HELD_CODES", codes)
        ledger, grid = opened(table)
        np.testing.assert_array_equal(ledger.counts("pairs", grid, [pair], 1e-3)[0].values, expected)


def test_a_value_must_be_above_the_threshold_that_opendp_charges_for(table):
    # At this epsilon the noise is 0. One is taken off each count, and the threshold is 2.
    towns = ["common"] * 290 + ["four"] * 4 + ["three"] * 3 + ["two"] * 2 + ["one"]
    ledger, _ = opened(table, epsilon=1000.0)
    public, _ = public_view(training_rows(*open_labelled(table.assign(town=towns), "y")))
    found = Ledger(public, Accountant(Guarantee("differential privacy", 1000.0, 1e-6))).frequent(
        "towns", [public.schema["town"]], ledger.rho / 2, 1e-7
    )
    assert found == [{"common": 290, "four": 4}]
