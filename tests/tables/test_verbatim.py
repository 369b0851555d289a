"""What `anonymize`, `groups` and `labels` pass through keeps its text, and still reads as it did."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from veilfit import VeilfitWarning, check, load, protect, read_table

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")

CELLS = {
    "icd": ["250.10", "250.1", "401.90", ""],
    "account": ["-9007199254740993", "-9007199254740995"] * 2,
    "seen": ["2024-03-01T23:30:00-05:00", "2024-03-02T08:00:00+09:00"] * 2,
    "born": ["31/01/1980", "02/06/1975"] * 2,
    "day": ["20240131", "20240229"] * 2,
    "change": ["-1.50", "2.00", "-0.25", "1e3"],
    "fee": ["1.250", "0,5"] * 2,
    "smokes": ["TRUE", "FALSE"] * 2,
}
METHODS = {
    "anonymize": {"quasi": ["age"]},
    "groups": {"group_size": 10},
    "labels": {"epsilon": 1, "schema": {"columns": {"ill": {"categories": [0, 1]}}}},
}


def patients(**columns):
    return pd.DataFrame({"age": np.arange(40), "ill": np.arange(40) % 2, **columns})


def rows(frame, names):
    return sorted(map(str, frame[list(names)].to_numpy().tolist()))


@pytest.fixture
def file(tmp_path):
    patients(**{name: cells * 10 for name, cells in CELLS.items()}).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.parametrize("method", METHODS)
def test_a_csv_release_holds_the_text_and_reads_as_the_table(file, method, tmp_path):
    protect(file, label="ill", method=method, seed=1, **METHODS[method]).save(tmp_path / "r")
    written, given = (pd.read_csv(p, dtype=str, na_filter=False) for p in (tmp_path / "r/data.csv", file))
    assert rows(written, CELLS) == rows(given, CELLS)
    typed = read_table(file)
    typed["seen"] = typed.seen.dt.tz_localize("UTC")
    assert rows(load(tmp_path / "r").table, CELLS) == rows(typed, CELLS)


def test_parquet_has_types_where_they_lose_nothing(file, tmp_path):
    release = protect(file, label="ill", method="groups", group_size=10)
    release.save(tmp_path / "r", format="parquet")
    stored = pq.read_schema(tmp_path / "r/data.parquet")
    assert [name for name in CELLS if stored.field(name).type == "string"] == ["icd", "account", "seen"]
    assert rows(load(tmp_path / "r").table, CELLS) == rows(release.table, CELLS)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_stored_zones_and_digits_stay(format, tmp_path):
    visit = pd.date_range("2024-01-01 09:00", periods=40, tz="Asia/Tokyo", unit="us")
    table = patients(visit=visit, long=2**53 + 1 + np.arange(40))
    schema = {"columns": {"long": {"type": "number"}}}
    release = protect(table, label="ill", method="anonymize", quasi=["age"], schema=schema, keep="long")
    release.save(tmp_path / "r", format=format)
    written = getattr(pd, f"read_{format}")(tmp_path / f"r/data.{format}").astype(str)
    assert sorted(written.visit) == visit.astype(str).tolist()
    assert sorted(map(int, written.long)) == table.long.tolist()
    assert sorted(load(tmp_path / "r").table.visit.astype(str)) == visit.astype(str).tolist()
    with pytest.warns(VeilfitWarning, match='"visit" are converted to UTC'):
        protect(table, label="ill", method="anonymize", quasi=["visit"], drop="long")


def test_the_schema_holds_for_passed_columns_too(tmp_path):
    table = patients(pay=["10,50", "9000,25", "999", "n/a"] * 10)
    schema = {"columns": {"pay": {"bounds": [0, 100.5], "missing": [999]}}}
    protect(table, label="ill", method="groups", schema=schema).save(tmp_path / "r")
    assert set(pd.read_csv(tmp_path / "r/data.csv", dtype=str, na_filter=False).pay) == {"10,50", "100,5", ""}


def test_spellings_do_not_add_to_l():
    table = patients(illness=pd.Categorical(["Flu", "flu"] * 10 + ["gout", "asthma"] * 10))
    table["band"] = table.age // 20
    assert check(table, quasi="band", sensitive="illness").l == 1
