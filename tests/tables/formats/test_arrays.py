"""Parquet, Feather and tables in memory keep their values, whatever type holds them."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from veilfit import InputError, VeilfitWarning, protect, read_table, train
from veilfit.tables.source import open_source

CLINIC = pd.DataFrame({"age": np.arange(40) + 20, "dose": np.sin(np.arange(40)), "ill": ["no", "yes"] * 20})


@pytest.fixture(params=["parquet", "feather", "memory"])
def stored(request, tmp_path):
    def stored(table):
        table = pa.table(table)
        if request.param == "memory":
            return table
        (pq.write_table if request.param == "parquet" else pyarrow.feather.write_feather)(
            table, tmp_path / "t"
        )
        return tmp_path / "t"

    return stored


def test_old_timestamps_do_not_wrap_round(tmp_path):
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1)]
    pq.write_table(pa.table({"end": days}), tmp_path / "t", use_deprecated_int96_timestamps=True)
    assert read_table(tmp_path / "t")["end"].tolist() == days


def test_a_decimal_is_the_nearest_float_and_a_long_one_is_not_rounded(stored):
    fees = [f"{cents / 100:.2f}" for cents in range(1, 2001)]
    assert read_table(stored({"fee": list(map(Decimal, fees))}))["fee"].tolist() == list(map(float, fees))
    for code in ("9007199254740993", "12345678901234567891"):
        assert str(read_table(stored({"code": [Decimal(code)]}))["code"][0]) == code


@pytest.mark.parametrize("cells", [[[1], [2, 3]], [{"a": 1}, {"a": 2}]])
def test_a_type_with_no_rule_matters_only_if_its_column_is_read(stored, cells):
    table = stored({"age": [1, 2], "odd": cells})
    assert read_table(table, drop="odd")["age"].tolist() == [1, 2]
    with pytest.raises(InputError, match=r'"odd" has the type.*--drop'):
        read_table(table)


def test_bytes_that_are_no_text_change_no_other_cell(stored):
    assert read_table(stored({"town": [b"Bern", b"Z\xfcrich"]})).town.tolist() == ["Bern", "Z\\xfcrich"]


def test_a_uuid_is_its_text(stored):
    token = uuid.UUID(int=2**127 + 5)
    assert read_table(stored({"id": pa.array([token.bytes], pa.uuid())}))["id"].tolist() == [str(token)]


def test_periods_are_dates_and_bands_are_categories(stored):
    months, bands = pd.period_range("2020-01", periods=2, freq="M"), pd.cut([30, 50], [0, 40, 60])
    expected = {"month": [pd.Timestamp("2020-01"), pd.Timestamp("2020-02")], "band": ["(0, 40]", "(40, 60]"]}
    frame = pd.DataFrame({"month": months, "band": bands})
    assert read_table(frame).to_dict("list") == expected
    assert read_table(stored(frame.astype({"band": bands.categories.dtype}))).to_dict("list") == expected


@pytest.mark.parametrize("name", [None, "__null_dask_index__", "record"])
def test_a_stored_index_is_never_published(stored, name):
    table = stored(CLINIC.set_axis(pd.Index(np.arange(40) ** 2, name=name)))
    assert list(protect(table, label="ill", method="groups", group_size=10).table) == ["age", "dose", "group"]


def test_a_named_index_is_pointed_out_and_can_be_kept(stored):
    table = stored(CLINIC.set_index("age").sample(frac=1, random_state=0))
    with pytest.warns(VeilfitWarning, match='Left out "age", saved as the table'):
        assert "age" not in open_source(table).without_indexes().names
    assert (
        "age" in open_source(table, schema={"columns": {"age": {"type": "integer"}}}).without_indexes().names
    )


def test_any_integer_names_a_column():
    table = CLINIC.set_axis([10, 5, 7], axis=1)
    assert list(train(table, label=table.columns[-1], classifier="c45").classes) == ["no", "yes"]
    for drop in (10, np.int64(10), table.columns[:1]):
        assert list(read_table(table, drop=drop)) == ["5", "7"]
