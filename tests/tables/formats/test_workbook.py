"""A sheet is read as it looks, or the owner is told where it is not."""

import datetime
import warnings
import zipfile

import openpyxl
import pandas as pd
import pytest

from veilfit import InputError, VeilfitWarning, read_table
from veilfit.tables.reading import infer
from veilfit.tables.source import open_source

DAY = datetime.datetime(2024, 1, 31)
ROWS = [["east", 31, 1.234, DAY, "02134"], ["east", 42, 0.5, DAY, "10001"], ["west", 53, 2.0, DAY, "00501"]]
NAMES = ["ward", "age", "dose", "seen", "zip"]


@pytest.fixture
def sheet():
    """The header is in row 3, and the people are in rows 4 to 6."""
    sheet = openpyxl.Workbook().active
    sheet.title = "Patients"
    for row in [["Ward survey"], [], NAMES, *ROWS]:
        sheet.append(row)
    return sheet


@pytest.fixture
def saved(sheet, tmp_path):
    def saved():
        sheet.parent.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return saved


def test_a_title_merged_over_the_table_is_skipped(sheet, saved):
    sheet.merge_cells("A1:E1")
    sheet.parent.create_sheet("Empty")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = read_table(saved())
    assert [str(warning.message) for warning in caught] == ["a.xlsx: skipped 1 line above the table."]
    assert (list(table), table.to_numpy().tolist()) == (NAMES, ROWS)


def test_one_of_several_sheets_must_be_named(sheet, saved):
    sheet.parent.create_sheet("Notes").append(["a", "b"])
    with pytest.raises(InputError, match=r'"Patients", "Notes".*--sheet'):
        read_table(saved())
    with pytest.raises(InputError, match='Did you mean "Patients"'):
        read_table(saved(), sheet="Patient")
    assert list(read_table(saved(), sheet="patients")) == NAMES


def test_a_merged_cell_holds_for_each_of_its_rows(sheet, saved):
    sheet.merge_cells("A4:A5")
    assert read_table(saved()).to_numpy().tolist() == ROWS
    with pytest.raises(InputError, match=r"merged cells in row 4\. Under a guarantee"):
        open_source(saved(), strict=True, label="ward")


@pytest.mark.parametrize("cells", ["A3:A4", "B3:C3"])
def test_merged_cells_in_the_header_are_refused(sheet, saved, cells):
    sheet.merge_cells(cells)
    with pytest.raises(InputError, match="merged cells in row 3, in the header"):
        read_table(saved())


def add_hidden_sheet(sheet):
    other = sheet.parent.create_sheet("Visits")
    other.append(["a", "b"])
    other.sheet_state = "hidden"


UNSEEN = {
    'hidden sheets: "Visits"': add_hidden_sheet,
    '"Patients" is read': lambda sheet: sheet.parent.create_sheet("Notes", 0).append(["Ages are in years."]),
    "error cells such as #DIV/0!, from cell C5": lambda sheet: sheet.cell(5, 3, "#VALUE!"),
    "formulas with no saved result, from cell C6": lambda sheet: sheet.cell(6, 3, "=1+1"),
    "merged cells that span columns": lambda sheet: sheet.merge_cells("B5:C5"),
}


@pytest.mark.parametrize("remark", UNSEEN)
def test_what_cannot_be_seen_is_pointed_out(sheet, saved, remark):
    UNSEEN[remark](sheet)
    with pytest.warns(VeilfitWarning, match=remark):
        assert len(read_table(saved())) == 3


def test_durations_are_seconds(sheet, saved):
    for row, hours in enumerate([2.5, 26, 0], 4):
        sheet.cell(row, 3, datetime.timedelta(hours=hours))
    assert read_table(saved())["dose"].tolist() == [9000, 93600, 0]


def test_a_blank_row_keeps_its_place_when_asked(sheet, saved):
    sheet.insert_rows(5)
    assert len(read_table(saved())) == 3
    ages = infer(open_source(saved()).with_blank_rows()).collect()["age"]
    assert [None if pd.isna(age) else age for age in ages] == [31, None, 42, 53]


def test_a_zipped_csv_file_is_no_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "a,b\n1,2\n")
    with pytest.raises(InputError, match="zip archive"):
        read_table(tmp_path / "a.zip")


def test_hidden_cells_are_refused_until_the_owner_says(sheet, saved):
    sheet.row_dimensions[5].hidden = sheet.column_dimensions["B"].hidden = True
    with pytest.raises(
        InputError, match=r'1 hidden or filtered row, from row 5, and 1 hidden column \("B"\)'
    ):
        read_table(saved())
    assert read_table(saved(), hidden="read").to_numpy().tolist() == ROWS
    shown = [[row[0], *row[2:]] for row in (ROWS[0], ROWS[2])]
    assert read_table(saved(), hidden="skip").to_numpy().tolist() == shown
    assert len(infer(open_source(saved(), hidden="skip").with_blank_rows()).collect()) == 2
    with pytest.raises(InputError, match='"skip" or "read"'):
        read_table(saved(), hidden="no")


def test_a_group_of_hidden_columns_is_skipped_whole_and_empty_ones_do_not_matter(sheet, saved):
    sheet.column_dimensions.group("G", "XFD", hidden=True)
    sheet.row_dimensions[2].hidden = True
    assert read_table(saved()).to_numpy().tolist() == ROWS
    sheet.column_dimensions.group("B", "D", hidden=True)
    assert list(read_table(saved(), hidden="skip")) == ["ward", "zip"]


def test_a_shown_row_keeps_a_value_merged_from_a_hidden_one(sheet, saved):
    sheet.merge_cells("A4:A5")
    sheet.row_dimensions[4].hidden = True
    assert read_table(saved(), hidden="skip").to_numpy().tolist() == ROWS[1:]


@pytest.mark.parametrize(("value", "form"), [(9_999_999_999, "[h]:mm:ss"), (-1e300, "yyyy-mm-dd")])
def test_a_duration_or_date_too_large_to_read_is_one_missing_cell(sheet, saved, value, form):
    sheet["C4"], sheet["C4"].number_format = value, form
    sheet["B4"], sheet["B4"].number_format = 9_999_999_999, '#,##0 "days";[Red]0'
    with pytest.warns(VeilfitWarning, match="too large"):
        table = read_table(saved())
    assert (table.dose.isna().tolist(), table.age[0]) == ([True, False, False], 9_999_999_999)


def test_text_that_looks_like_the_sheets_own_markup_is_text(sheet, saved):
    sheet["A4"] = text = '<c r="ABCDEF12"><row r="5" hidden="1">'
    assert read_table(saved()).ward[0] == text
