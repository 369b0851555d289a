"""The plan is a pure function, so its promises can be read off it."""

from dataclasses import astuple
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilfit.synthesis.plan import Facts, make_plan, plan_links


@given(
    counts=st.lists(st.floats(1, 1e7), min_size=1, max_size=40),
    rho=st.floats(1e-7, 1e3),
    n_columns=st.integers(1, 1_000),
    parts=st.tuples(st.floats(0, 1), st.floats(0, 1)),
    by_row=st.booleans(),
)
def test_any_table_gets_a_plan_that_can_be_run(counts, rho, n_columns, parts, by_row):
    plan = make_plan(Facts(np.array(counts), rho, n_columns, *(int(p * n_columns) for p in parts), by_row))
    assert sum(astuple(plan.shares)) == pytest.approx(1)
    assert min(astuple(plan.shares)) >= 0 < plan.shares.domains
    assert plan.n_predictors <= plan.n_modelled <= n_columns
    assert by_row or plan.control_weight is None
    assert len(counts) > 1 or not (plan.shares.learner or plan.choice or plan.n_predictors)


def test_links_grow_with_the_table_until_every_pair_has_one():
    plans = [plan_links(n_rows, [10] * 20, rho=0.01) for n_rows in (1e3, 1e4, 1e5, 1e6)]
    counts = [plan.count for plan in plans]
    assert counts == sorted(set(counts))
    assert counts[-1] == comb(20, 2)
    assert plans[-1].table_cells > plans[0].table_cells
