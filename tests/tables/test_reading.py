import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from veilfit import InputError, VeilfitWarning, read_table
from veilfit.tables.reading import conform, for_training, infer
from veilfit.tables.source import open_source


@pytest.mark.parametrize("holder", ["polars", "arrow", "parquet", "csv", "xlsx"])
def test_every_holder_gives_the_same_table(people, holder, tmp_path):
    path = tmp_path / f"people.{holder}"
    if holder in ("polars", "arrow"):
        held = pl.from_pandas(people) if holder == "polars" else pa.table(people)
    else:
        getattr(people, "to_excel" if holder == "xlsx" else f"to_{holder}")(held := path, index=False)
    pd.testing.assert_frame_equal(read_table(held), read_table(people))
    kinds = [column.kind for column in infer(open_source(held)).schema]
    assert kinds == ["integer", "number", "category", "boolean", "date", "category"]


def test_adult_as_published_equals_pandas_reading(data_dir, adult, adult_columns):
    table = read_table(data_dir / "adult/adult.data.gz", columns=adult_columns)
    pd.testing.assert_frame_equal(table.astype(object), adult[0].astype(object))


@pytest.mark.parametrize("zero_based", [True, False])
def test_svmlight_stays_sparse(tmp_path, zero_based):
    matrix = sparse.random_array((30, 12), density=0.4, format="csr", random_state=0)
    dump_svmlight_file(matrix.toarray(), np.arange(30) % 2, str(tmp_path / "a"), zero_based=zero_based)
    table = read_table(tmp_path / "a")
    assert table.columns[0] == ("x0" if zero_based else "x1")
    np.testing.assert_allclose(table.drop(columns="label").sparse.to_coo().toarray(), matrix.toarray())
    assert table["label"].tolist() == [0, 1] * 15


def test_a_schema_file_clips_and_pools(tmp_path):
    (tmp_path / "schema.toml").write_text(
        '[columns.Age]\nbounds = [0, 100]\nmissing = [999]\n[columns.ward]\ncategories = ["A", "B"]\n'
        '[columns.code]\ntype = "category"\n[columns.seen]\nbounds = [2020-01-01, 2020-12-31]\n'
    )
    given = {"age": [5, 140, 999], "ward": ["a", "B", "C"], "code": [1, 2, 1], "seen": ["2021-05-01"] * 3}
    with pytest.warns(VeilfitWarning, match="outside its declared"):
        table = read_table(given, schema=tmp_path / "schema.toml")
    assert table["age"].tolist() == [5, 100, pd.NA]
    assert table["ward"].cat.codes.tolist() == [0, 1, -1]
    assert table["code"].tolist() == ["1", "2", "1"]
    assert table["seen"][0] == pd.Timestamp("2020-12-31")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[columns.age\n", "not valid TOML"),
        ("[age]\ntype = 'number'", r"such as \[columns.age\]"),
        ("[columns.agee]\ntype = 'number'", 'Did you mean "age"'),
        ("[columns.age]\nbound = [0, 1]", 'Did you mean "bounds"'),
        ("[columns.age]\ntype = 'intger'", 'Did you mean "integer"'),
        ("[columns.age]\nbounds = [9, 1]", "lower one first"),
        ("[columns.age]\nbounds = [0, inf]", "finite"),
        ("[columns.age]\nbounds = 3", "two numbers"),
        ("[columns.ward]\ncategories = ['a', 'a']", "each category once"),
        ("[columns.weight]\ntype = 'integer'", "not all its values are whole"),
        ("[columns.ward]\ntype = 'number'", "should hold numbers"),
    ],
)
def test_a_faulty_schema_is_refused(people, tmp_path, text, cause):
    (tmp_path / "schema.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_table(people, schema=tmp_path / "schema.toml")


def test_row_numbers_that_pandas_saved_are_left_out(people, tmp_path):
    people.to_csv(tmp_path / "a.csv")
    assert for_training(open_source(tmp_path / "a.csv"), "outcome").columns.names == list(people)


def test_rows_with_no_label_are_counted(people):
    people.loc[:6, "outcome"] = None
    with pytest.warns(VeilfitWarning, match="Left out 7 rows with no label"):
        dataset = for_training(open_source(people), "outcome")
    assert dataset.n_rows == len(dataset.collect()) == len(people) - 7


@pytest.mark.parametrize(
    ("label", "cause"), [("outcom", 'Did you mean "outcome"'), ("one", "one class"), ("weight", "cuts")]
)
def test_a_label_that_cannot_be_learnt(people, label, cause):
    with pytest.raises(InputError, match=cause):
        for_training(open_source(people.assign(one="a")), label)


def test_one_row_is_read_by_the_stored_types(tmp_path):
    """Alone, each of these cells would be typed another way."""
    header, row = "dose;zip;seen;ward\n", "1.250;10001;01/02/2024;NA\n"
    (tmp_path / "all.csv").write_text(header + row + "2.500,5;02134;31/01/2024;B\n")
    (tmp_path / "one.csv").write_text(header.upper() + row)
    trained = infer(open_source(tmp_path / "all.csv"))
    alone = conform(open_source(tmp_path / "one.csv"), trained.schema).collect()
    assert alone.iloc[0].tolist() == [1250, "10001", pd.Timestamp("2024-02-01"), "NA"]
    np.testing.assert_array_equal(
        trained.schema.numbers(alone), trained.schema.numbers(trained.collect())[:1]
    )


def test_a_code_that_a_spreadsheet_took_zeros_from_still_matches():
    schema = infer(open_source({"zip": ["02134", "10001"]})).schema
    assert conform(open_source({"zip": [2134]}), schema).collect()["zip"].tolist() == ["02134"]


def test_an_absent_column_is_named_with_its_nearest(people):
    schema = infer(open_source(people)).schema
    with pytest.raises(InputError, match=r'lacks the column "weight". Did you mean "wieght"'):
        conform(open_source(people.rename(columns={"weight": "wieght"})), schema)


def test_a_first_row_taken_for_the_header_is_not_quoted(tmp_path):
    (tmp_path / "a.csv").write_text("Ann,measles,yes\nBo,mumps,no\n")
    with pytest.raises(InputError, match="pass --columns") as caught:
        for_training(open_source(tmp_path / "a.csv"), "outcome")
    assert "measles" not in str(caught.value)
