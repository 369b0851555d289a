import json
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import veilfit

CELL = st.sampled_from(["a", "b", None])


def test_table_2_of_paper_1(cli):
    """Yuan, Yang, Zhang and Yu (2014) give it as 2-anonymous and 2-diverse."""
    cells = [("[1,5]", "M", "[10k,15k]"), ("[6,10]", "M", "[15k,20k]"), ("[11,20]", "F", "[20k,25k]")]
    table = pd.DataFrame([cell for cell in cells for _ in range(2)], columns=["年龄", "性别", "邮编"])
    table["疾病"] = ["胃溃疡", "消化不良", "肺炎", "支气管炎", "流感", "肺炎"]
    table.to_csv("table.csv", index=False)
    quasi = ("--quasi", "年龄", "--quasi", "性别", "--quasi", "邮编")
    result = cli("check", "table.csv", *quasi, "--sensitive", "疾病", "--json")
    assert json.loads(result.stdout) == {"k": 2, "l": 2, "classes": 3}


@given(st.lists(st.tuples(CELL, st.sampled_from([1.5, 2.0, None]), CELL), min_size=1, max_size=30))
def test_equals_a_plain_count_with_missing_as_a_value(rows):
    classes = defaultdict(list)
    for *quasi, sensitive in rows:
        classes[tuple(quasi)].append(sensitive)
    found = veilfit.check(pd.DataFrame(rows, columns=list("xyz")), quasi=["x", "y"], sensitive="z")
    assert found.to_dict() == {
        "k": min(map(len, classes.values())),
        "l": min(len(set(values)) for values in classes.values()),
        "classes": len(classes),
    }


def test_a_column_of_numbers_and_bands(cli):
    Path("table.csv").write_text("age,b\n" + "".join(f"{age},x\n" * 2 for age in range(20, 40)) + "90+,x\n")
    assert json.loads(cli("check", "table.csv", "--quasi", "age", "--json").stdout) == {
        "k": 1,
        "l": None,
        "classes": 21,
    }


def test_a_row_whose_values_are_all_suppressed_is_a_class(cli):
    Path("table.csv").write_text("age,ill\n30,a\n30,b\n*,a\n")
    assert json.loads(cli("check", "table.csv", "--quasi", "age", "--json").stdout)["k"] == 1


def test_declared_bounds_do_not_raise_k():
    table = {"age": [90, 90, 104]}
    assert veilfit.check(table, quasi="age", schema={"columns": {"age": {"bounds": [0, 90]}}}).k == 1


@pytest.mark.parametrize(
    ("common", "other", "k", "warning"),
    [
        ("250.1", "250.10", 1, "they would give k = 10"),
        ("", "unknown", 1, None),
        ("2024-01-01 12:00Z", "2024-01-01 13:00+01:00", 1, "they would give k = 10"),
        ("F", " f", 10, "k is 1"),
    ],
)
def test_cells_count_as_a_recipient_sees_them(cli, common, other, k, warning):
    Path("table.csv").write_text("code,b\n" + f"{common},x\n" * 9 + f"{other},x\n")
    result = cli("check", "table.csv", "--quasi", "code", "--json")
    assert json.loads(result.stdout)["k"] == k
    assert warning is None or warning in result.stderr
