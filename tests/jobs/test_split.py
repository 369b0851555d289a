import csv
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import veilfit
from veilfit import InputError, VeilfitWarning
from veilfit.jobs.split import set_aside


def records(path, separator=","):
    with open(path, newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream, delimiter=separator))


@given(st.integers(2, 300), st.floats(0.01, 0.99), st.integers(0, 2**32 - 1))
def test_each_class_is_divided_to_within_a_person_or_so(n_people, share, seed):
    rng = np.random.default_rng(seed)
    people = np.repeat(np.arange(n_people), rng.integers(1, 5, n_people))
    classes = rng.choice([-1, 0, 1, 2], n_people, p=[0.05, 0.7, 0.2, 0.05])
    chosen = set_aside(people, classes[people], share, rng)
    assert 0 < chosen.sum() < n_people
    assert abs(chosen.sum() - share * n_people) <= 1
    for code in np.unique(classes):
        assert abs(chosen[classes == code].sum() - chosen.mean() * np.sum(classes == code)) < 1


def test_everyone_is_as_likely_to_be_set_aside():
    people, rng = np.repeat(np.arange(20), np.arange(20) % 3 + 1), np.random.default_rng(0)
    rates = np.mean([set_aside(people, (people < 3).astype(int), 0.25, rng) for _ in range(2000)], axis=0)
    assert np.abs(rates - 0.25).max() < 0.04


def test_people_stay_whole_and_a_rare_class_in_proportion(cli):
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(400), rng.integers(1, 6, 400)))
    spelled = [f"p{n}" if place % 2 else f"P-{n:04} " for place, n in enumerate(ids)]
    table = pd.DataFrame({"who": spelled, "row": range(len(ids)), "ill": rng.random(len(ids)) < 0.05})
    table.to_csv("t.csv", index=False)
    said = cli("split", "t.csv", "-o", "out", "--label", "ill", "--person", "who", "--seed", 1).stdout
    train, test = pd.read_csv("out/train.csv"), pd.read_csv("out/test.csv")
    assert "of 300 people" in said
    assert not set(ids[train["row"]]) & set(ids[test["row"]])
    assert test["row"].is_monotonic_increasing
    assert pd.concat([train, test]).sort_values("row", ignore_index=True).equals(table)
    assert abs(test["ill"].sum() - table["ill"].sum() / 4) <= 2
    assert Path("out/test.csv").stat().st_mode & 0o077 == 0

    assert "--force" in cli("split", "t.csv", "-o", "out", status=2).stderr
    cli("split", "t.csv", "-o", "out", "--label", "ill", "--person", "who", "--seed", 1, "--force")
    assert pd.read_csv("out/test.csv").equals(test)


@pytest.mark.parametrize("separator", [",", ";"])
def test_each_cell_keeps_its_text(tmp_path, separator):
    texts = [
        "007",
        "250.10",
        "1e3",
        "NA",
        "",
        "1,250",
        "a;b",
        'say "no"',
        "++",
        "-",
        "+44 20 7946",
        "31/01/24",
    ]
    texts += ["12345678901234567890", "Zürich ", "<5", "'=SUM(A1)"]
    rows = [[text, "ab"[n % 2]] for n, text in enumerate(texts)]
    with open(tmp_path / "t.csv", "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows([["cell, as typed", "y"], *rows])
    made = veilfit.split(tmp_path / "t.csv", tmp_path / "out", label="y")
    train, test = records(made.train, separator), records(made.test, separator)
    assert train[0] == test[0] == ["cell, as typed", "y"]
    assert sorted(train[1:] + test[1:]) == sorted(rows)


def test_a_workbook_reads_the_same_after_it_and_starts_no_formula(tmp_path, people):
    people.assign(row=range(len(people)), ward=people["ward"].replace("Oncology", "@Oncology")).to_excel(
        tmp_path / "t.xlsx", index=False
    )
    made = veilfit.split(tmp_path / "t.xlsx", tmp_path, label="outcome")
    joined = pd.concat(map(veilfit.read_table, (made.train, made.test))).sort_values("row", ignore_index=True)
    pd.testing.assert_frame_equal(joined, veilfit.read_table(tmp_path / "t.xlsx"))
    assert "'@Oncology" in {row[2] for row in records(made.test)}


def test_parquet_keeps_its_types(tmp_path):
    table = pa.table(
        {
            "row": pa.array(range(40), pa.int8()),
            "cost": [Decimal("250.10")] * 40,
            "day": pa.array(range(40), pa.int32()).cast(pa.date32()),
            "y": pa.array(["a", "b"] * 20).dictionary_encode(),
        }
    )
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=7)
    made = veilfit.split(tmp_path / "t.parquet", tmp_path / "out", label="y", test=0.5)
    joined = pa.concat_tables(map(pq.read_table, (made.train, made.test)))
    assert joined.schema == table.schema
    assert sorted(joined.to_pylist(), key=lambda row: row["row"]) == table.to_pylist()


def test_a_label_with_cuts_is_divided_by_its_bands(tmp_path):
    table = {"row": range(200), "days": np.arange(200) / 10}
    made = veilfit.split(table, tmp_path, label="days", schema={"columns": {"days": {"cuts": [19.2]}}})
    assert np.sum(pd.read_csv(made.test)["days"] >= 19.2) == 2


def test_what_would_go_wrong_later_is_said_now(tmp_path):
    table = {"note": ["a\nb"] * 40, "patient_id": [f"P{n // 2}" for n in range(40)], "y": ["a"] * 39 + ["b"]}
    with pytest.warns(VeilfitWarning) as said:
        veilfit.split(table, tmp_path, label="y")
    for remedy in ("--format parquet", "--person", "only one of the two files"):
        assert any(remedy in str(warning.message) for warning in said)
    made = veilfit.split(table, tmp_path, format="parquet")
    assert set(pd.read_parquet(made.test)["note"]) == {"a\nb"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": 25}, "--test"),
        ({"test": float("nan")}, "--test"),
        ({"label": "z"}, 'no column "z"'),
        ({"label": "y", "person": "y"}, "cannot be the label"),
        ({"person": "site"}, "only one value"),
        ({"format": "xlsx"}, "--format"),
    ],
)
def test_refusals_write_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        veilfit.split({"site": ["a"] * 4, "y": list("abab")}, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_rows_with_no_id_stay_together(tmp_path):
    with pytest.warns(VeilfitWarning, match="empty in 9 rows"):
        made = veilfit.split({"who": [None] * 9 + list("abcdefg"), "x": range(16)}, tmp_path, person="who")
    assert made.people == (6, 2)
    assert sorted(pd.read_csv(side)["who"].isna().sum() for side in (made.train, made.test)) == [0, 9]


def test_the_table_itself_is_never_replaced(tmp_path, people):
    people.to_csv(tmp_path / "train.csv", index=False)
    with pytest.raises(InputError, match="one of the inputs"):
        veilfit.split(tmp_path / "train.csv", tmp_path, force=True)
