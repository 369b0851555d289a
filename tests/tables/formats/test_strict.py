"""Under a guarantee, a line is a row, and splits into cells, whatever the other lines and the label hold."""

import numpy as np
import pytest

from veilfit import InputError, VeilfitWarning
from veilfit.tables.source import open_labelled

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


def test_a_totals_row_stays_and_the_owner_is_told(rows):
    with pytest.warns(VeilfitWarning, match="looks like a totals row"):
        assert len(rows(["ward,ill", "a,0", "b,1", "Total,1"])) == 3


@pytest.mark.parametrize("attributes", ["1,Total", ",", "age,ward"])
def test_no_label_decides_whether_its_line_is_a_row(rows, attributes):
    counts = {
        len(rows(["age,ward,ill", "1,a,0", f"{attributes},{label}"], public_attributes=True))
        for label in ["", "1", "unsure", "ill"]
    }
    assert len(counts) == 1
