import gzip

import openpyxl
import pandas as pd
import pytest
from scipy import sparse

from veilfit import InputError, TableEncoder, read_table
from veilfit.tables import limits

PAST = {
    "columns": (
        lambda: ",".join(f"c{n}" for n in range(limits.COLUMNS + 1)).encode() + b"\n",
        "50,001 columns",
    ),
    "cell": (lambda: b"a,b\n1,x\n2," + b"x" * (limits.CELL_LENGTH + 1), "line 3.*longer than"),
    "line": (lambda: b"a,b\n" + b"x," * limits.LINE_LENGTH, "line 2 is longer than"),
    "svmlight index": (lambda: b"1 1:1 2000000000:1\n", "columns, and the limit"),
}


@pytest.mark.parametrize("what", PAST)
def test_text_past_a_limit(tmp_path, what):
    content, cause = PAST[what]
    (tmp_path / "a").write_bytes(content())
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "a")


def test_a_gzip_file_that_expands_without_end(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "GZIP_ALLOWANCE", 100_000)
    (tmp_path / "a").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 1_000_000))
    with pytest.raises(InputError, match="unpacks to more than"):
        read_table(tmp_path / "a")


def test_a_workbook_with_one_far_cell(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="17,179,869,184 cells"):
        read_table(tmp_path / "a.xlsx")


def test_a_sparse_matrix_too_wide():
    with pytest.raises(InputError, match="columns, and the limit"):
        read_table(sparse.csr_array((2, 10**9)))


def test_an_encoding_too_wide(monkeypatch):
    monkeypatch.setattr(limits, "ENCODED_WIDTH", 5)
    with pytest.raises(InputError, match="encoded table has 6 columns"):
        TableEncoder().fit(pd.DataFrame({"a": list("abcdef")}))
