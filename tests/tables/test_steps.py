"""Grids of values, against decimal arithmetic and pandas' calendar."""

from decimal import ROUND_CEILING, Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilfit.tables.steps import Step


@given(st.sampled_from(["0.001", "0.1", "0.25", "0.3", "7", "1000"]), st.decimals(-(10**6), 10**6, places=4))
def test_rounding_up_to_a_step_is_exact(size, value):
    step, exact = Step(float(size)), (value / Decimal(size)).quantize(1, ROUND_CEILING) * Decimal(size)
    assert step.above(np.array([float(value)])).tolist() == [float(exact)]
    assert step.holds(np.array([float(exact)])).all()


@pytest.mark.parametrize(
    ("step", "offset"),
    [
        (Step(1, day=1), pd.offsets.MonthBegin()),
        (Step(1, -1, day=1), pd.offsets.MonthEnd()),
        (Step(3, day=1), pd.offsets.QuarterBegin(startingMonth=1)),
        (Step(12, -1, day=1), pd.offsets.YearEnd()),
        (Step(7, 4), pd.offsets.Week(weekday=0)),
    ],
)
def test_calendar_steps_are_those_of_pandas(step, offset):
    days = np.arange(-800.0, 800)
    dates = pd.to_datetime(days, unit="D")
    assert pd.to_datetime(step.above(days), unit="D").tolist() == [*map(offset.rollforward, dates)]
    assert step.holds(days).tolist() == [*map(offset.is_on_offset, dates)]
