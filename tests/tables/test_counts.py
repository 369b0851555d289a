import pandas as pd
import pytest

from veilfit import InputError
from veilfit.tables.counts import read_totals

SIZES = pd.Series({"007": 10, "b": 20, "12": 8}).rename_axis("ward")
COUNTS = {"007": {"ill": 3, "well": 7}, "b": {"ill": 20, "well": 0}, "12": {"ill": 2, "well": 6}}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "counts.csv").write_text(text.replace(" / ", "\n"), encoding="utf-8")
        return read_totals(tmp_path / "counts.csv", SIZES, None, None)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "ward,ill,well / 007,3,7 / b,20,0 / 12,2,6",
        "well,WARD,ill / 6,12,2 / 0,B,20 / 7,7,3",
        "id;ill;well / 007;3;7 / b;20; / 12;2;6",
        "ward,ill,well,Total / 007,3,7,10 / b,20,0,20 / 12,2,6,8 / Total,25,13,38",
        "ward,name,ill,well / 007,North,3,7 / b,South,20,0 / 12,East,2,6",
        "Counts by ward / ward,ill,well /  / 007,3,7 / b,20,0 / 12,2,6",
        "ward,outcome,n / 007,ill,3 / 007,well,7 / b,ill,20 / 12,well,6 / 12,ill,2",
        "n,outcome,ward / 3,ill,007 / 7,well,007 / 20,ILL,b / 6,well,12 / 2,ill,12",
    ],
)
def test_counts_as_people_have_them(read, text):
    totals = read(text)
    assert not totals.are_shares
    assert totals.table.to_dict("index") == COUNTS


@pytest.mark.parametrize(
    "text",
    [
        "ward,ill,well / 007,0.3,0.7 / b,1,0 / 12,0.25,0.75",
        "ward,ill,well / 007,30,70 / b,100,0 / 12,25,75",
        "ward;ill;well / 007;30,0 %;70,0 % / b;100 %;0 % / 12;25 %;75 %",
        "ward,ill,well,size / 007,0.3,0.7,10 / b,1,0,20 / 12,0.25,0.75,8",
        "ward,outcome,share / 007,ill,30% / 007,well,70% / b,ill,100% / 12,well,75% / 12,ill,25%",
    ],
)
def test_shares_and_percentages(read, text):
    totals = read(text)
    assert totals.are_shares
    counts = totals.table.div(totals.table.sum(axis=1), axis=0).mul(SIZES, axis=0)
    assert counts.round(9).to_dict("index") == COUNTS


def test_long_form_with_numbered_classes(read):
    totals = read("ward,class,n / 007,0,7 / 007,1,3 / b,0,0 / b,1,20 / 12,0,6 / 12,1,2")
    assert totals.table["1"].to_dict() == {"007": 3, "b": 20, "12": 2}


def test_a_class_named_n_is_not_a_total(read):
    assert list(read("ward,Y,N / 007,5,5 / b,10,10 / 12,4,4").table) == ["Y", "N"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ward,ill,well / 007,3,7 / ,20,0", "no group id"),
        (
            "ward,ill,well / 007,3,7 / b,20,0 / 12,<5,6",
            r'line 4: column "ill" holds text.*plain number[^-]*$',
        ),
        ("ward;ill;well / 007;1.300;7 / b;20;0", r"thousands separator\. Write each count"),
        ("ward,outcome,n / 007,ill,3 / 007,ill,7 / b,well,2", 'more than once for group "007"'),
        ("ward,outcome,n / 007,ill,3 / 007,,7 / b,well,2", "no class"),
    ],
)
def test_faults_are_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
