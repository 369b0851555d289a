"""A count has a sensitivity of 1 only if an axis gives each row one cell, from that row alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from veilfit.privacy.axes import Intervals, Precision, Quantity
from veilfit.tables.schema import Column
from veilfit.tables.steps import candidate_steps

A, B, C = (Column(name, "number") for name in "abc")
AXES = [
    Precision(Quantity(A), tuple(candidate_steps("number", False)[0])),
    Precision(Quantity(A), tuple(candidate_steps("date", True)[0])),
    Intervals(Quantity(A, (B, C)), np.array([0.5, 2, 30])),
]
VALUES = st.floats(allow_infinity=False) | st.integers(-400, 400).map(lambda n: n / 4) | st.just(np.nan)


@pytest.mark.parametrize("axis", AXES)
@given(st.lists(st.tuples(VALUES, VALUES, VALUES), min_size=2, max_size=5))
@example([(31.0, np.nan, 30.0), (0.25, 0.0, 0.0), (0.0, 1.0, np.nan)])
def test_a_rows_cell_does_not_depend_on_the_other_rows(axis, rows):
    frame = pd.DataFrame(rows, columns=list("abc"))
    cells = axis.cells(frame)
    assert cells.tolist() == [axis.cells(frame[row : row + 1])[0] for row in range(len(frame))]
    assert 0 <= cells.min() <= cells.max() < axis.size
