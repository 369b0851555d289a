"""A file as people save it gives the clean file's table, or a message that names the cause."""

import bz2
import gzip
import lzma

import pandas as pd
import pytest

from veilfit import InputError, VeilfitWarning, read_table
from veilfit.tables.reading import infer
from veilfit.tables.source import open_source

CLEAN = """\
age,pay,ward,seen,zip
34,1234.5,Renal unit,2024-01-31,02134
51,20000,Oncology,2023-12-05,10001
,0.25,Renal unit,2024-02-13,02134
67,-3,,2022-07-04,00501
"""
EXPECTED = {
    "age": [34, 51, None, 67],
    "pay": [1234.5, 20000.0, 0.25, -3.0],
    "ward": ["Renal unit", "Oncology", "Renal unit", None],
    "seen": [pd.Timestamp(day) for day in ("2024-01-31", "2023-12-05", "2024-02-13", "2022-07-04")],
    "zip": ["02134", "10001", "02134", "00501"],
}


def values(table):
    return {
        name: [None if pd.isna(v) else v for v in column.astype(object)] for name, column in table.items()
    }


def swapped(**changes):
    """Return the clean file with some columns' cells rewritten."""
    rows = [line.split(",") for line in CLEAN.splitlines()]
    for name, cells in changes.items():
        for row, cell in zip(rows[1:], cells, strict=True):
            row[rows[0].index(name)] = f'"{cell}"'
    return "\n".join(map(",".join, rows))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16 with its mark": CLEAN.replace(",", "\t").encode("utf-16"),
    "big-endian UTF-16, gzipped": gzip.compress(("\ufeff" + CLEAN).encode("utf-16-be")),
    "UTF-32 with its mark": CLEAN.encode("utf-32"),
    "header repeated by joining files": CLEAN.replace("\n,0.25", "\n\ufeffage,pay,ward,seen,zip\n,0.25"),
    "gzip under any name": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "comma and space": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "stated separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 1).replace("\n", "\r\n", 2),
    "no final line end": CLEAN.rstrip(),
    "title": "Ward survey\n\n" + CLEAN,
    "title with a comma": "Ward survey, spring\n" + CLEAN,
    "padded title": "Ward survey,,,,\n,,,,\n" + CLEAN,
    "comment": "# exported on Monday\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "empty column at the end": CLEAN.replace("\n", ",\n"),
    "empty column in front": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "totals": CLEAN + "Total,21231.75,,,\n",
    "spaces in the header": CLEAN.replace("age,pay", " age , pay", 1),
    "thousands": swapped(pay=["1,234.5", "20,000", "0.25", "-3"]),
    "European thousands": swapped(pay=["1.234,5", "20.000", "0,25", "-3"]),
    "spaced thousands": swapped(pay=["1\u202f234,5", "20\u00a0000", "0,25", "−3"]),
    "currency": swapped(pay=["$1,234.50", "$20,000.00", "$0.25", "($3.00)"]),
    "currency after": swapped(pay=["1234,5 €", "20000 €", "0,25 €", "-3 €"]),
    "percent": swapped(pay=["1234.5%", "20000%", "0.25%", "-3%"]),
    "full-width digits": swapped(age=["３４", "５１", "", "６７"]),
    **{
        f"missing as {word}": swapped(age=["34", "51", word, "67"])
        for word in ["?", "NA", "n/a", "NULL", "-", "None", "#N/A"]
    },
    "category in other case": swapped(ward=["Renal unit", "Oncology", " renal  UNIT", "N/A"]),
    "day first": swapped(seen=["31/01/2024", "05/12/2023", "13/02/2024", "04/07/2022"]),
    "month first": swapped(seen=["1/31/2024", "12/5/2023", "2/13/2024", "7/4/2022"]),
    "dotted dates": swapped(seen=["31.01.2024", "5.12.2023", "13.02.2024", "04.07.2022"]),
    "named months": swapped(seen=["31 Jan 2024", "December 5, 2023", "13-FEB-2024", "4th July 2022"]),
    "Chinese dates": swapped(seen=["2024年1月31日", "2023年12月5日", "2024/2/13", "2022-07-04 00:00:00"]),
}


@pytest.mark.parametrize("variant", SAME)
def test_gives_the_clean_table(read, variant):
    assert values(read(SAME[variant])) == EXPECTED


REFUSED = {
    "empty": ("", "is empty"),
    "only a header": ("a,b\n", "no rows"),
    "short row": (CLEAN + "1,2\n3,4,a,2024-01-01,1\n", "line 6 has 2 cells"),
    "long row": (CLEAN + "1,2,a,b,2024-01-01,1\n", "line 6 has 6 cells"),
    "repeated name": (CLEAN.replace("pay", "age"), "Columns 1 and 2 of table.csv have the same name"),
    "no header": ("1,a\n2,a\n3,b\n", "--columns"),
    "open quote": (CLEAN.replace("Oncology", '"Oncology'), "line 3: a quote"),
    "infinity": (CLEAN.replace("20000", "inf"), 'line 3: column "pay" holds infinity'),
    "overflow": (CLEAN.replace("20000", "1e999"), "holds infinity"),
    "stray text": (CLEAN.replace("20000", "secret"), 'line 3: column "pay" holds text'),
    "day or month": (swapped(seen=["01/02/2024"] * 4), "day or the month first"),
    "two-digit year": (swapped(seen=["31/01/24"] * 4), "two-digit year"),
    "impossible date": (CLEAN.replace("2024-02-13", "2023-02-29"), 'line 4: column "seen"'),
    "point or thousands": ("a;b\n1.234;x\n2.500;y\n", "decimal mark or a thousands separator"),
    "two currencies": (swapped(pay=["$1", "€2", "$3", "$4"]), "mixes currencies"),
    "some percentages": (swapped(pay=["10%", "0.2", "30%", "5%"]), "percent sign"),
    "another encoding": (CLEAN.replace("Oncology", "Urgénces").encode("cp1252"), "--encoding"),
    "NUL": (CLEAN.replace("Oncology", "\0"), "NUL characters"),
    "no header and a repeated value": ("Ann,secret,secret\nBo,flu,cold\n", "Columns 2 and 3.*--columns"),
    "JSON": ('[{"a": "secret", "b": 1},\n{"a": "x", "b": 2}]', "JSON file"),
    "JSON lines": ('{"a": "secret", "b": 1}\n', "JSON file"),
    "web page saved as a workbook": ("<html><table><tr><td>secret", "HTML"),
    "bzip2": (bz2.compress(CLEAN.encode()), "bzip2"),
    "xz": (lzma.compress(CLEAN.encode()), "xz"),
    "pickle": (b"\x80\x04\x95 and so on", "pickle"),
    "SQLite": (b"SQLite format 3\0 and so on", "SQLite"),
    "R": (gzip.compress(b"X\n\0\0\0\3"), "R data file"),
    "gzipped Parquet": (gzip.compress(b"PAR1\x15"), "gzipped Parquet"),
    "cut-off Feather": (b"ARROW1\0\0 and no more", "Feather"),
    "cut-off Stata": (b"<stata_dta> and no more", "Stata"),
    "cut-off gzip": (gzip.compress(CLEAN.encode())[:-20], "cut-off gzip"),
    "cut-off Parquet": (b"PAR1 and no more", "Parquet"),
    "cut-off workbook": (b"PK\x03\x04 and no more", "workbook"),
}


@pytest.mark.parametrize("variant", REFUSED)
def test_names_the_cause_and_quotes_no_value(read, variant):
    content, cause = REFUSED[variant]
    with pytest.raises(InputError, match=cause) as caught:
        read(content)
    assert not any(value in str(caught.value) for value in ("secret", "Oncology", "1234.5"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "gb18030"])
def test_a_named_encoding(read, encoding):
    assert read("a,b\ncafé,1\n".encode(encoding), encoding=encoding)["a"].tolist() == ["café"]


@pytest.mark.parametrize("name", ["PAR1", "ORCID", "PARENT", "BZh", "{a}"])
def test_a_column_named_like_a_signature_is_a_column(read, name):
    assert list(read(f"{name},b\n1,2\n")) == [name, "b"]


def test_line_breaks_inside_quotes_survive_the_end_of_a_block(read):
    note = "first line\n" + "x" * 2000 + "\nlast line"
    table = read("n,note\n" + "".join(f'{n},"{note}"\n' for n in range(2500)))
    assert table["n"].tolist() == list(range(2500))
    assert table["note"].cat.categories.tolist() == [note]


def test_a_first_decimal_long_after_the_first_batch(read):
    padding = "y" * 90
    table = read("n,pad\n" + f"1,{padding}\n" * 50_000 + f"2.7,{padding}\n")
    assert table["n"].sum() == pytest.approx(50_002.7)


def test_none_and_na_can_be_categories(read):
    table = read("allergy,country,age\nNone,NA,3\nNuts,ZA,4\n")
    assert values(table)["allergy"] == ["None", "Nuts"]
    assert values(table)["country"] == ["NA", "ZA"]


def test_na_as_both_a_category_and_a_missing_number_is_pointed_out(read):
    content = "country,age\nNA,NA\nZA,4\n"
    with pytest.warns(VeilfitWarning, match='column "country".*marks missing numbers'):
        read(content)
    table = read(content, schema={"columns": {"country": {"missing": ["NA"]}}})
    assert values(table) == {"country": [None, "ZA"], "age": [None, 4]}


def test_values_that_differ_in_a_final_dot_are_pointed_out(read):
    with pytest.warns(VeilfitWarning, match="final dot"):
        read("a,b\nlow,1\nlow.,2\nhigh,3\n")


def test_a_category_named_total_is_not_a_totals_row(read):
    assert len(read("cover,n\nTotal,1\nPartial,2\nTotal,3\n")) == 3


def test_long_codes_are_not_rounded(read):
    codes = ["12345678901234567891", "12345678901234567892"]
    assert read(f"code,n\n{codes[0]},1\n{codes[1]},2\n")["code"].tolist() == codes


def test_the_schema_settles_what_is_ambiguous(read):
    schema = {"columns": {"a": {"decimal": ","}, "b": {"day_first": True}}}
    table = read("a;b\n1.234;01/02/2024\n", schema=schema)
    assert values(table) == {"a": [1234], "b": [pd.Timestamp("2024-02-01")]}


def test_columns_name_a_file_with_no_header_past_a_stray_line(read):
    table = read("|1x3 Cross validator\n25, Private, ?\n38, ?, 7\n", columns="age,work,hours")
    assert values(table) == {"age": [25, 38], "work": ["Private", None], "hours": [None, 7]}
    with pytest.raises(InputError, match="names 2 columns"):
        read("25,a,1\n38,b,7\n", columns="age,work")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n1,2\n,\n3,4\n\n", [1, None, 3]),
        ("a,b,c\n,\n3,4,5\n,,\n", [None, 3, None]),
        ('a\n1\n\n""\n3\n', [1, None, None, 3]),
    ],
)
def test_blank_rows_keep_their_place_when_asked(tmp_path, content, expected):
    (tmp_path / "t.csv").write_text(content)
    assert values(infer(open_source(tmp_path / "t.csv").with_blank_rows()).collect())["a"] == expected


NOTES = {
    "rule": '"---"\n"Dataset: Wards, 2024"\nCaveats:\n"2020."\n' + '"Help: see the manual"\n' * 9,
    "after a gap": "\nSource: the ward register, 2024\nSmall counts were swapped to protect the patients.\n",
    "from a spreadsheet": ",,,,\n* provisional,,,,\n2024,,,,\n",
}


@pytest.mark.parametrize("title", ["", "Wards\n\n"])
@pytest.mark.parametrize("notes", NOTES.values(), ids=NOTES)
def test_notes_below_a_table_are_left_out(tmp_path, title, notes):
    (path := tmp_path / "t.csv").write_text(title + CLEAN + notes)
    with pytest.warns(VeilfitWarning, match="notes below the table"):
        assert values(read_table(path)) == EXPECTED


@pytest.mark.parametrize("end", ["67,-3\n", "Source: a ward\n" + CLEAN.splitlines()[1] + "\n"])
def test_a_short_row_is_no_note(tmp_path, end):
    (path := tmp_path / "t.csv").write_text(CLEAN + end)
    with pytest.raises(InputError, match="line 6 has"):
        read_table(path)
