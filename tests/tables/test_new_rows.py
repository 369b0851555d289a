"""New rows are read by the stored columns: a row's value never depends on the rows around it."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from veilfit import InputError, VeilfitWarning, read_table
from veilfit.storage.columns import column_state, read_column
from veilfit.storage.state import Stored
from veilfit.tables.reading import conform, for_training, infer
from veilfit.tables.schema import KINDS, Column, Schema
from veilfit.tables.source import open_source
from veilfit.tables.types.conversion import typed

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")

NUMBERS = ["1,250", "1.250", "0,5", "0.5", "7"]
DATES = ["02/06/2024", "25/01/2024", "01/25/2024", "2024-03-04"]
ODD = [
    "",
    "NA",
    "x",
    "1e5",
    "1E400",
    "+3",
    ".5",
    "5.",
    "0x10",
    "1_0",
    "inf",
    "-nan",
    "nan(1)",
    "040",
    "(3)",
    "$4",
]
ODD += ["12%", "１２", "TRUE", "9:30", "25:00", "20240131", "20240231", "3 Jan 2024 9:00 pm", "9" * 30, "1d3"]


def saved(path, cells, separator=","):
    pd.DataFrame({"n": 1, "x": cells}).to_csv(path, sep=separator, index=False)
    return open_source(path)


def stored(source):
    return Schema(tuple(read_column(Stored(column_state(c), "test")) for c in infer(source).schema))


def first_value(schema, source):
    try:
        return conform(source, schema).collect()["x"][0]
    except InputError:
        return None


@pytest.mark.parametrize(
    ("training", "cells", "separator"),
    [(t, NUMBERS, s) for t in (["0.5"], ["0,5"], ["3"], ["1,250.5"]) for s in ",;"]
    + [([t], DATES, ",") for t in DATES[1:]],
)
def test_a_row_has_one_value_whatever_stands_below_it(tmp_path, training, cells, separator):
    schema = stored(open_source({"x": training}))
    for cell in cells[:2]:
        values = {first_value(schema, saved(tmp_path / "t.csv", [cell, other], separator)) for other in cells}
        assert len(values - {None}) <= 1


@pytest.mark.parametrize("kind", KINDS)
def test_any_cell_is_typed_the_same_alone_as_among_any_others(kind):
    rng, cells = np.random.default_rng(0), np.array(NUMBERS + DATES + ODD)
    for decimal, day_first in ((".", False), (",", True)):
        column = Column("x", kind, decimal=decimal, day_first=day_first)

        def read(texts, column=column):
            return [str(v) if pd.notna(v) else None for v in typed(pa.array(texts), column)]

        together = np.array(read(cells))
        for rows in [*np.arange(len(cells))[:, None], *rng.integers(0, len(cells), (10, 3))]:
            assert read(cells[rows]) == together[rows].tolist()


@pytest.mark.parametrize(
    ("training", "cell", "value", "conflicting"),
    [("1.6", "1,250", 1250, "0,5"), ("14/01/2024", "02/06/2024", pd.Timestamp("2024-06-02"), "01/25/2024")],
)
def test_a_cell_in_doubt_follows_training_or_is_refused(tmp_path, training, cell, value, conflicting):
    schema = stored(open_source({"x": [training]}))
    assert first_value(schema, saved(tmp_path / "one.csv", [cell])) == value
    with pytest.raises(InputError, match=r'line 2.*"x".*--schema'):
        conform(saved(tmp_path / "many.csv", [cell, conflicting]), schema)


def test_the_schema_overrules_the_stored_notation():
    schema = stored(open_source({"x": ["14/01/2024"]}))
    source = open_source({"x": ["02/06/2024", "01/25/2024"]}, schema={"columns": {"x": {"day_first": False}}})
    assert first_value(schema, source) == pd.Timestamp("2024-02-06")


@pytest.mark.parametrize(
    ("cells", "separator"), list(itertools.product([["1,250", "2,500.5"], ["1.250", "2.500,5"]], ",;\t"))
)
def test_the_training_file_reads_as_it_did(tmp_path, cells, separator):
    source = saved(tmp_path / "t.csv", cells, separator)
    assert first_value(stored(source), source) == 1250


def test_a_european_copy_of_a_clean_file_reads_alike(tmp_path):
    schema = stored(saved(tmp_path / "clean.csv", ["1.125", "0.5"]))
    assert first_value(schema, saved(tmp_path / "copy.csv", ["1,125", "0,5"], ";")) == 1.125


@pytest.mark.parametrize("held", [str, int, float])
@pytest.mark.parametrize("declared", [{}, {"type": "date"}, {"type": "date", "bounds": [20240101, 20241231]}])
def test_compact_dates(held, declared):
    table = read_table({"x": [held(20240131), held(20240229)]}, schema={"columns": {"x": declared}})
    assert table.x.tolist() == [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-02-29")]


def test_eight_digits_that_are_not_all_dates_stay_numbers_and_so_do_classes():
    dataset = for_training(open_source({"x": [20240131, 20240231], "y": [20240101, 20240102]}), "y")
    assert (dataset.schema["x"].kind, dataset.target.coded_as) == ("integer", "integer")


@pytest.mark.parametrize("held", [str, int])
@pytest.mark.parametrize("long", [2**53 + 1, -(2**53) - 1])
def test_a_long_integer_is_never_rounded_in_silence(held, long):
    table = {"x": [held(long), held(5)]}
    assert read_table(table).x[0] == str(long)
    with pytest.raises(InputError, match=r"past 2\^53"):
        read_table(table, schema={"columns": {"x": {"type": "integer"}}})
    with pytest.warns(VeilfitWarning, match=r"past 2\^53"):
        read_table(table, schema={"columns": {"x": {"type": "number"}}})
    with pytest.warns(VeilfitWarning, match=r"past 2\^53"):
        conform(open_source(table), stored(open_source({"x": [1]})))


def test_spellings_count_as_one_in_a_categorical_too():
    table = read_table(pd.DataFrame({"x": pd.Categorical(["Flu", "flu", "flu ", "gout"])}))
    assert table.x.tolist() == ["flu", "flu", "flu", "gout"]


def test_percentages_are_refused_where_their_scale_is_in_doubt():
    def read(training, new):
        return (
            conform(open_source({"v": new}), infer(open_source({"v": training})).schema).collect().v.tolist()
        )

    assert read(["12%", "30%"], ["15", "0.5"]) == [15, 0.5]
    for training, new in ((["12%", "30%"], ["0.15"]), (["0.12", "0.3"], ["15%"])):
        with pytest.raises(InputError, match="percent signs"):
            read(training, new)
