import datetime
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from veilfit import InputError, VeilfitWarning, read_table, train
from veilfit.tables.source import open_source

LABELS = {"sex": {1: "male", 2: "female"}, "age": {90: "90 or more"}}
TABLE = pd.DataFrame({"sex": [1, 2, 2, 1], "age": [30, 90, 41, 52], "ward": ["a", "b", "a", "b"]})


def cells(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.fixture(params=[pyreadstat.write_dta, pyreadstat.write_sav])
def labelled(request, tmp_path):
    def labelled(table):
        request.param(table, str(tmp_path / "t"), variable_value_labels=LABELS)
        return tmp_path / "t"

    return labelled


@pytest.mark.parametrize("format", ["dta", "sav", "por", "xport"])
def test_numbers_text_and_dates(tmp_path, format):
    day = datetime.date(2024, 1, 31)
    table = pd.DataFrame({"DOSE": [0.25, np.nan], "WARD": ["east", ""], "SEEN": [day, day]})
    getattr(pyreadstat, f"write_{format}")(table, str(tmp_path / "t"))
    found = {name: cells(column) for name, column in read_table(tmp_path / "t").items()}
    assert found == {"DOSE": [0.25, None], "WARD": ["east", None], "SEEN": [pd.Timestamp(day)] * 2}


@pytest.mark.parametrize("version", [114, 118])
def test_a_stata_file_from_pandas(tmp_path, version):
    table = pd.DataFrame({"dose": np.float32([0.35, 19.99]), "ward": pd.Categorical(["west", "east"])})
    table.to_stata(tmp_path / "t", write_index=False, version=version)
    assert read_table(tmp_path / "t").to_dict("list") == {"dose": [0.35, 19.99], "ward": ["west", "east"]}


def test_labels_replace_codes_only_where_every_value_has_one(labelled):
    with pytest.warns(VeilfitWarning, match='only some values of "age" have a label'):
        table = read_table(labelled(TABLE))
    assert (cells(table.sex), cells(table.age)) == (["male", "female", "female", "male"], [30, 90, 41, 52])


def test_the_schema_chooses_between_codes_and_labels(labelled):
    schema = {"columns": {"sex": {"categories": [1, 2]}, "age": {"type": "category"}}}
    table = read_table(labelled(TABLE), schema=schema)
    assert (cells(table.sex), cells(table.age)) == (["1", "2", "2", "1"], ["30", "90 or more", "41", "52"])


def test_a_row_alone_is_read_as_in_training(labelled):
    table = pd.concat([TABLE] * 10).assign(ward=lambda rows: np.where(rows.age > 60, "old", "young"))
    model = train(labelled(table), label="ward", classifier="c45")
    assert list(model.predict(labelled(table[1:2]))) == ["old"]


def test_under_a_guarantee_no_row_decides_how_another_is_read(labelled):
    def first_age(table):
        return next(open_source(labelled(table), strict=True).parts[0].batches()).column("age")[0].as_py()

    assert first_age(TABLE[1:2]) == first_age(TABLE[1:]) == "90 or more"


def test_declared_missing_codes_are_missing(tmp_path):
    table = pd.DataFrame({"age": [30, 98, 99, -1], "ward": ["a", "X", "b", "a"]})
    ranges = {"age": [{"lo": 98, "hi": 99}, -1], "ward": ["X"]}
    pyreadstat.write_sav(table, str(tmp_path / "t.sav"), missing_ranges=ranges)
    found = read_table(tmp_path / "t.sav")
    assert (cells(found.age), cells(found.ward)) == ([30, None, None, None], ["a", None, "b", "a"])
    table = pd.DataFrame({"age": [30, "a", 41]})
    options = {"missing_user_values": {"age": ["a"]}, "variable_value_labels": {"age": {"a": "refused"}}}
    pyreadstat.write_dta(table, str(tmp_path / "t.dta"), **options)
    assert cells(read_table(tmp_path / "t.dta").age) == [30, None, 41]


def test_without_the_extra_the_message_names_it(labelled, monkeypatch):
    path = labelled(TABLE)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"(Stata|SPSS).*\[stats\]"):
        read_table(path)


@pytest.mark.parametrize(
    ("format", "display", "number", "moment"),
    [
        ("dta", "%tm", 700, "2018-05-01"),
        ("dta", "%tq", -1, "1959-10-01"),
        ("dta", "%th", 121, "2020-07-01"),
        ("dta", "%tw", 60 * 52 + 2, "2020-01-15"),
        ("dta", "%ty", 2020, "2020-01-01"),
        ("dta", "%tdnn/dd/CCYY", 366, "1961-01-01"),
        ("dta", "%tcCCYY-NN-DD_HH:MM", 86_401_000, "1960-01-02 00:00:01"),
        ("sav", "MOYR8", 18 * 86_400, "1582-11-01"),
        ("xport", "YYQ6.", 91, "1960-04-01"),
        ("xport", "DTDATE9.", 86_400, "1960-01-02"),
    ],
)
def test_a_period_is_the_date_it_starts_on_and_a_far_one_is_missing(
    tmp_path, format, display, number, moment
):
    write = getattr(pyreadstat, f"write_{format}")
    write(
        pd.DataFrame({"A": [number, 1e17], "B": [1, 2]}), str(tmp_path / "t"), variable_format={"A": display}
    )
    with pytest.warns(VeilfitWarning, match="outside the years"):
        assert cells(read_table(tmp_path / "t").A) == [pd.Timestamp(moment), None]
    assert read_table(tmp_path / "t", schema={"columns": {"A": {"type": "number"}}}).A[0] == number


def test_a_duration_does_not_wrap_round_at_a_day(tmp_path):
    for seconds, expected in ((3_600.0, datetime.time(1)), (90_000.0, 90_000)):
        pyreadstat.write_sav(
            pd.DataFrame({"a": [seconds]}), str(tmp_path / "t"), variable_format={"a": "TIME8"}
        )
        assert cells(read_table(tmp_path / "t").a) == [expected]


@pytest.mark.parametrize("format", ["dta", "por", "xport"])
def test_the_limit_on_cells_holds_whether_or_not_a_file_states_its_rows(tmp_path, monkeypatch, format):
    getattr(pyreadstat, f"write_{format}")(pd.DataFrame({"A": np.ones(500), "B": 2.0}), str(tmp_path / "t"))
    monkeypatch.setattr("veilfit.tables.limits.STATS_CELLS", 2_000)
    assert len(read_table(tmp_path / "t")) == 500
    monkeypatch.setattr("veilfit.tables.limits.STATS_CELLS", 999)
    with pytest.raises(InputError, match="the limit is 999"):
        read_table(tmp_path / "t")


@pytest.mark.parametrize("known", [{}, {"type": "integer"}])
def test_a_code_for_no_answer_is_no_age(tmp_path, known):
    table = pd.DataFrame({"age": [30.0, 99, 90]})
    pyreadstat.write_dta(
        table, str(tmp_path / "t"), variable_value_labels={"age": {99: "Refused", 90: "90+"}}
    )
    assert cells(read_table(tmp_path / "t", schema={"columns": {"age": known}}).age) == [30, None, 90]
    listed = {"columns": {"age": {"categories": [30, 90, 99]}}}
    assert cells(read_table(tmp_path / "t", schema=listed).age) == ["30", "99", "90"]
