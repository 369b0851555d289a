import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilfit.counts.bands import fit_together, parse_bands


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("20-29", [20, 29], [19.9, 30]),
        ("Aged 20 to 29 years", [20, 29], [19.9, 30]),
        ("20 to under 30", [20, 29.9], [30]),
        ("65+", [65, math.inf], [64.9]),
        ("85 years and over", [85], [84]),
        ("over 65", [65.1], [65]),
        ("≥ 65", [65], [64.9]),
        ("Under 5", [-1, 4.9], [5]),
        ("<=5", [5], [5.1]),
        ("-10--5", [-10, -5], [-4]),
        ("$10,000 to $14,999", [10_000, 14_999], [15, 15_000]),
        ("[20,30)", [20], [30]),
        ("Y_LT30", [29.9], [30]),
        ("Y30-49", [30, 49], [50]),
        ("Y30T49", [30, 49], [50]),
        ("Y_GE65", [65], [64.9]),
        ("Y7", [7], [8]),
        ("7", [7], [7.1]),
    ],
)
def test_bands_hold_what_their_words_say(text, inside, outside):
    (band,) = parse_bands([text])
    assert all(band.low <= value <= band.high for value in inside)
    assert not any(band.low <= value <= band.high for value in outside)


def test_text_that_is_no_band():
    assert set(parse_bands(["Oct-14", "10k-20k", "not over 5", "30-20", "young", "1-2-3"])) == {None}


@given(
    st.lists(st.floats(), min_size=2, max_size=2, unique=True).filter(lambda e: e[0] < e[1]), st.booleans()
)
def test_an_interval_of_pandas_holds_the_ends_that_pandas_says(ends, right):
    interval = pd.Interval(*ends, closed="right" if right else "left")
    (band,) = parse_bands([str(interval)])
    assert [band.low <= end <= band.high for end in ends] == [end in interval for end in ends]


@pytest.mark.parametrize(
    ("texts", "values", "expected"),
    [
        (["20-29", "30-39", "50+"], [29.5, 30, 45], [0, 1, -1]),
        (["20-30", "30-40"], [29.9, 30, 40], [0, 1, 1]),
        (["0", "0-10"], [0, 0.1], [0, 1]),
        (["18.5-24.9", "25-29.9", "30.5+"], [24.95, 30.2], [0, -1]),
    ],
)
def test_loose_bands_meet_but_leave_real_gaps(texts, values, expected):
    bands, _ = fit_together(parse_bands(texts))
    holders = [np.flatnonzero([b.low <= value <= b.high for b in bands]).tolist() or [-1] for value in values]
    assert holders == [[place] for place in expected]
