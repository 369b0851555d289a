"""Under a guarantee, a line is a row, and splits into cells, whatever the other lines and the label hold."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from veilfit import InputError, VeilfitWarning
from veilfit.privacy.accountant import Accountant
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.reading import read_privately
from veilfit.tables.source import open_labelled, open_source

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.VeilfitWarning")


@pytest.fixture
def rows(tmp_path):
    def rows(lines, **options):
        (path := tmp_path / "t.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        source, _ = open_labelled(path, "ill", strict=True, **options)
        batches = [cells for part in source.parts for cells in part.batches()]
        return [
            row
            for cells in batches
            for row in zip(*(cells.column(name).to_pylist() for name in source.names), strict=True)
        ]

    return rows


CELLS = [
    "",
    " ",
    "1",
    " 2",
    '"3,5"',
    ' "x"',
    '5"',
    '"a"b',
    '"a""b"',
    "Total",
    "a;b;c;d",
    "x\ty",
    "'=1",
    "#",
    "ill",
]
CELLS += ["age", "\ufeffz", '""', "ward", "é", '" y"', "a|b"]


@pytest.mark.parametrize("header", [["age,ward,ill"], ["Survey", "", ",age,ill"], []])
def test_any_line_reads_the_same_alone_as_among_others(rows, header):
    rng = np.random.default_rng(0)
    options = {} if header else {"columns": "age,ward,ill"}
    above = header or ["0,a,no"] * 3
    for _ in range(10):
        lines = [",".join(rng.choice(CELLS, 3)) if rng.random() < 0.9 else "" for _ in range(6)]
        skipped = len(rows(above, **options))
        alone = [row for line in lines for row in rows([*above, line], **options)[skipped:]]
        assert rows([*above, *lines], **options)[skipped:] == alone


def test_a_stray_quote_swallows_no_rows(rows):
    lines = ["age,ward,ill", "1,a,no", '2,bay 5",no']
    assert len(rows(lines)) == 2
    with pytest.raises(InputError, match="line 2: a quote is not closed on its line"):
        rows([lines[0], '3,"east,no', *lines[1:]])


def test_thin_first_rows_are_no_title(rows):
    lines = ["no,,,,"] * 20 + ["no,1,2,3,a"] * 20
    assert len(rows(lines, columns="ill,a,b,c,d")) == 40


def test_a_title_is_told_from_the_header_by_the_label(rows):
    assert rows(["Ward survey, spring", "", "a;b;c;Ill", "1,5;2;3;no"]) == [("1,5", "2", "3", "no")]


def test_the_rows_do_not_outvote_the_header_on_the_separator(rows):
    assert rows(["ward,ill", *["a;b;c,no"] * 9])[0] == ("a;b;c", "no")


def test_with_no_header_two_fitting_separators_are_refused(rows):
    with pytest.raises(InputError, match="more than one separator"):
        rows(["1,2,no", *["1,5;2,5;no"] * 9], columns="a,b,ill")


@pytest.mark.parametrize("cell", ["[[1]]", "<html>", "$FL2", "ASCII SPSS PORT FILE"])
def test_no_value_passes_for_another_format(rows, cell):
    assert rows([f"{cell},no"], columns="a,ill") == rows(["a,ill", f"{cell},no"]) == [(cell, "no")]


def test_a_totals_row_is_left_out_by_its_own_line(rows):
    with pytest.warns(VeilfitWarning, match="line 3 looks like a totals row"):
        found = rows(["ward,ill", "a,0", "Total,0", "Total,no", "Totally,1", "b,1", "Grand total:,1"])
    assert [ward for ward, _ in found] == ["a", "Total", "Totally", "b"]


def typed_privately(table, label="ill", **columns):
    source, _ = open_labelled(table, label, strict=True, schema={"columns": columns})
    accountant = Accountant(Guarantee("differential privacy", 50.0, 1e-6))
    return read_privately(source, label, accountant)[0].collect()


@pytest.mark.parametrize("irregular", ["", "\n"])
def test_a_cell_past_the_limit_is_missing(tmp_path, irregular):
    (path := tmp_path / "t.csv").write_text(f"ward,ill\na,no\n{irregular}{'x' * 140_000},no\n")
    with pytest.warns(VeilfitWarning, match="more than 100,000 characters"):
        assert typed_privately(path, ward={"type": "category"}).ward.isna().tolist() == [False, True]


def test_a_cell_is_not_the_header_of_a_part_whose_folder_holds_the_label(tmp_path):
    (tmp_path / "cancer=yes").mkdir()
    (tmp_path / "cancer=yes" / "0.csv").write_text("history\nasthma;cancer\ngout;cancer\n")
    found = typed_privately(tmp_path, "cancer", history={"type": "category"})
    assert found.history.tolist() == ["asthma;cancer", "gout;cancer"]


@pytest.mark.parametrize("odd", ["nan 1:5", "what 1:5", "1,2 1:x", "? 2:1 1:5 junk"])
def test_an_odd_line_of_svmlight_changes_no_other(tmp_path, odd):
    (path := tmp_path / "t.txt").write_text(f"{odd}\n1 1:0.1 2:3\n0 qid:4 2:1e-7 # note\n")
    source, _ = open_labelled(path, "label", public_attributes=True)
    (cells,) = source.parts[0].batches()
    assert cells.column("label").to_pylist() == [None, 1, 0]
    assert [list(cells.column(name))[1:] for name in ("x1", "x2")] == [[0.1, 0], [3, 1e-7]]


@pytest.mark.parametrize("odd", [b"Z\xfcrich", "\ud800", 7, [1]])
def test_an_odd_object_respells_no_other_cell(odd):
    table = pd.DataFrame({"town": pd.Series([b"Bern", "Basel", odd], dtype=object), "ill": "no"})
    assert typed_privately(table, town={"type": "category"}).town.tolist()[:2] == ["Bern", "Basel"]


def test_no_row_of_an_array_of_objects_sets_its_type():
    day = datetime.datetime(2024, 1, 31)
    for other in (day, "x"):
        for table in (np.array([[day], [other]], object), {"x1": np.array([day, other], object)}):
            assert open_source(table, strict=True).stored_kinds() == {"x1": None}


@pytest.mark.parametrize("first", [pa.nulls(1), pa.array([None], pa.float64())])
@pytest.mark.parametrize("n_rows", [0, 1])
def test_a_folders_types_come_from_the_schemas_of_all_its_parts(tmp_path, first, n_rows):
    pq.write_table(pa.table({"age": pa.nulls(1), "drug": first})[:n_rows], tmp_path / "0.parquet")
    pq.write_table(pa.table({"age": [50], "drug": ["statin"]}), tmp_path / "1.parquet")
    assert open_source(tmp_path, strict=True).stored_kinds() == {"age": "number", "drug": None}
