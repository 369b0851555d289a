"""Each entry of a schema has its obvious reading, or is refused."""

import datetime

import numpy as np
import pandas as pd
import pytest

from veilfit import InputError, read_table
from veilfit.tables.schema_file import read_schema


def declared(**entry):
    return read_schema({"columns": {"v": entry}})["v"]


def read(cells, **entry):
    return read_table({"v": cells}, schema={"columns": {"v": entry}}).v.astype(object).map(str).tolist()


def test_cuts_step_and_identifier_are_read():
    known = declared(cuts=[15, 65], step=0.25)
    assert (known.cuts, known.step, known.implied, known.identifier) == ((15, 65), 0.25, "number", False)
    assert declared(identifier=True).identifier
    assert declared(cuts=[datetime.date(1970, 1, 11)]).cuts == (10,)
    assert declared(step=0.1, bounds=[0.3, 0.3]).step == 0.1


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"cuts": 7}, "list of thresholds"),
        ({"cuts": []}, "list of thresholds"),
        ({"cuts": [7, 7]}, "above the one before"),
        ({"cuts": [float("nan")]}, "finite"),
        ({"cuts": [True]}, "own type"),
        ({"cuts": [0], "bounds": [0, 9]}, "both sides"),
        ({"cuts": [7], "categories": ["a"]}, "only numbers"),
        ({"step": 0}, "above 0"),
        ({"step": "1"}, "above 0"),
        ({"step": 0.5, "type": "integer"}, "decimal places"),
        ({"step": 0.25, "decimals": 1}, "decimal places"),
        ({"step": 7, "type": "date"}, "column of numbers"),
        ({"step": 10, "bounds": [1, 9]}, "no multiple"),
        ({"identifier": "yes"}, "true or false"),
        ({"type": "date", "bounds": [0, 20_000]}, "own type"),
        ({"type": "time", "bounds": [0, 3600]}, "own type"),
        ({"bounds": [0, datetime.date(2024, 1, 1)]}, "own type"),
    ],
)
def test_an_entry_with_no_clear_meaning_is_refused(entry, message):
    with pytest.raises(InputError, match=message):
        declared(**entry)


def test_bounds_may_be_years_or_hours_and_cover_all_of_their_last_day():
    dates = ["2019-05-05", "2021-03-04", "2030-01-01"]
    expected = ["2020-01-01 00:00:00", "2021-03-04 00:00:00", "2024-12-31 00:00:00"]
    assert read(dates, type="date", bounds=[2020, 2024]) == expected
    assert read(["09:30", "23:59", "01:00"], type="time", bounds=[6, 24]) == [
        "09:30:00",
        "23:59:00",
        "06:00:00",
    ]
    year = [datetime.date(2024, 1, 1), datetime.date(2024, 12, 31)]
    assert read(["2024-12-31 15:00"], bounds=year) == ["2024-12-31 15:00:00"]
    assert read(["2025-01-01"], bounds=year) == ["2024-12-31 00:00:00"]


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (["999.0", "5"], 999),
        (["9,999", "5.5"], 9999),
        (["99,9", "5,5"], 99.9),
        (["-9.00", "5"], "-9"),
        (np.float32([99.9, 5]), 99.9),
        (np.array([999, 5]), 999.0),
        (pd.to_datetime(["1900-01-01", "2020-01-01"]), "1900-01-01"),
        (["31.12.9999", "01.02.2020"], datetime.date(9999, 12, 31)),
        (["00:00:00", "09:30:00"], "00:00"),
        (["9.0", "x", "y"], 9),
    ],
)
def test_a_missing_code_matches_by_value(cells, code):
    found = read_table({"v": cells}, schema={"columns": {"v": {"missing": [code]}}}).v
    assert found.isna().tolist()[:2] == [True, False]


def test_a_value_that_only_looks_like_the_missing_code_stays():
    assert read(["9,999", "5,5"], missing=[9999]) == ["9.999", "5.5"]
    assert read(["250.10", "V01"], missing=["250.1"]) == ["250.10", "V01"]


def test_the_zeros_of_a_code_count_unless_it_was_stored_as_a_number():
    assert read(["008.45", "8.45", "250.10", "250.1"]) == ["008.45", "8.45", "250.10", "250.1"]
    assert read(["250.1", "8.45"], categories=["250.10", "008.45"]) == ["nan", "008.45"]
    assert read([250.1], categories=["250.10", "008.45"]) == ["250.10"]
    assert read(["0.50", "1.0"], categories=[0.5, 1]) == ["0.5", "1"]


def test_a_column_declared_twice_or_dates_with_bounds_of_numbers_are_refused():
    with pytest.raises(InputError, match='"age" twice'):
        read_table({"age": [50]}, schema={"columns": {"age": {"missing": [9]}, "Age": {"bounds": [0, 9]}}})
    with pytest.raises(InputError, match='add type = "date"'):
        read(["2021-03-04"], bounds=[2020, 2024])


@pytest.mark.parametrize("entry", [{"bounds": [100, 250]}, {"categories": ["short", "tall"]}])
def test_an_entry_that_no_value_agrees_with_is_refused(entry):
    with pytest.raises(InputError, match="its declared"):
        read([1.6, 1.8] * 10, **entry)
