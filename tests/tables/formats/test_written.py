"""What veilfit writes has the format that its name says, and reads back exactly."""

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veilfit import InputError
from veilfit.tables.formats.writing import output_format, write_table
from veilfit.tables.source import open_written

TEXT = st.lists(st.sampled_from([*" ,;\t|\"'\r\n=-#1é", "Total", "sep=;"]), max_size=4).map("".join)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("written") / "data.csv"


@given(st.lists(TEXT, min_size=2, max_size=2, unique=True), st.lists(st.tuples(TEXT, TEXT), min_size=1))
def test_every_name_and_cell_reads_back(path, names, rows):
    write_table(path, [pa.table(list(map(list, zip(*rows, strict=True))), names=names)], "csv")
    source = open_written(path)
    (cells,) = source.parts[0].batches()
    assert source.names == names
    assert list(zip(*(cells.column(name).to_pylist() for name in names), strict=True)) == rows


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n3\n", b"a,b\n\xff,2\n"])
def test_a_damaged_file_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        list(open_written(path).parts[0].batches())


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("p.csv.gz", pd.read_csv),
        ("p.out", pd.read_csv),
        ("p.TSV", pd.read_table),
        ("p.tsv.gz", pd.read_table),
        ("p.parquet", pd.read_parquet),
        ("p.feather", pd.read_feather),
    ],
)
def test_pandas_reads_an_output_as_its_name_says(tmp_path, name, read):
    columns = {"a,b": ["x\ty", "z"], "p": [0.25, 1 / 3]}
    write_table(tmp_path / name, [pa.table(columns)] * 2, output_format(tmp_path / name))
    assert read(tmp_path / name).to_dict("list") == {key: values * 2 for key, values in columns.items()}


@pytest.mark.parametrize("name", ["p.xlsx", "p.json", "p.csv.zip", "p.parquet.gz", "p.dta", "p.tar.gz"])
def test_a_format_that_is_not_written_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="does not write"):
        output_format(tmp_path / name)
