import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pytest

from veilfit import InputError, read_table

TABLE = pd.DataFrame({"n": np.arange(9), "kind": list("abcabcabc")})


def test_parts_may_differ_in_format_and_in_the_order_and_case_of_names(tmp_path):
    TABLE[:3].to_csv(tmp_path / "part-0.csv", index=False)
    TABLE[3:6][["kind", "n"]].rename(columns=str.upper).to_csv(tmp_path / "part-1.csv.gz", index=False)
    TABLE[6:].to_parquet(tmp_path / "part-2.parquet")
    for name in ("_SUCCESS", "part-3.csv"):
        (tmp_path / name).touch()
    assert read_table(tmp_path).to_dict("list") == TABLE.to_dict("list")


def test_parts_with_no_header_are_refused_and_not_quoted(tmp_path):
    (tmp_path / "1.csv").write_text("Ann,flu\nBo,cold\n")
    (tmp_path / "2.csv").write_text("Cy,gout\n")
    with pytest.raises(InputError, match=r"2\.csv does not have the same columns.*--columns") as caught:
        read_table(tmp_path)
    assert not any(value in str(caught.value) for value in ("Ann", "flu", "Cy", "gout"))
    assert len(read_table(tmp_path, columns="name,illness")) == 3


@pytest.mark.parametrize("format", ["parquet", "csv", "feather"])
def test_hive_partitions_come_back_as_arrow_wrote_them(tmp_path, format):
    table = TABLE.assign(site=["a/b", "c=d é", np.nan] * 3, year=[2023] * 4 + [2024] * 5)
    pyarrow.dataset.write_dataset(
        pa.table(table), tmp_path, format=format, partitioning=["year", "site"], partitioning_flavor="hive"
    )
    found = read_table(tmp_path).sort_values("n", ignore_index=True)
    pd.testing.assert_frame_equal(found[list(table)].astype(table.dtypes), table)
    one = read_table(tmp_path / "year=2023")
    assert (sorted(one["n"]), set(one["year"])) == ([0, 1, 2, 3], {2023})


def test_other_folders_are_refused(tmp_path):
    (tmp_path / "old").mkdir()
    with pytest.raises(InputError, match="holds another folder"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("log", "name"),
    [("_delta_log/0.json", "Delta Lake"), (".hoodie/x", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_a_table_whose_log_knows_the_deleted_rows_is_refused(tmp_path, log, name):
    for file in (tmp_path / log, tmp_path / "site=a" / "0.parquet"):
        file.parent.mkdir()
        TABLE.to_parquet(file)
    for folder in (tmp_path, tmp_path / "site=a"):
        with pytest.raises(InputError, match=name):
            read_table(folder)


def test_svmlight_parts_give_every_column_of_every_part(tmp_path):
    for name, text in {"1.svm": "1 0:5 1:2\n", "2.svm": "", "3.svm": "0 3:7\n"}.items():
        (tmp_path / name).write_text(text)
    assert read_table(tmp_path).to_dict("list") == {
        "x0": [5, 0],
        "x1": [2, 0],
        "x2": [0, 0],
        "x3": [0, 7],
        "label": [1, 0],
    }
