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
    assert json.loads(result.stdout) == {
        "k": 2,
        "l": 2,
        "classes": 3,
        "t": pytest.approx(2 / 3),
        "suppressed": 0,
        "risk": {"unique": 0, "highest": 0.5, "mean": 0.5},
    }


@given(
    st.lists(
        st.tuples(CELL, st.sampled_from([1.5, 2.0, None]), CELL, st.integers(0, 5)), min_size=1, max_size=30
    )
)
def test_equals_a_plain_count_of_people(rows):
    people, values = defaultdict(set), defaultdict(set)
    for *quasi, sensitive, person in rows:
        people[tuple(quasi)].add(person)
        values[tuple(quasi)] |= {sensitive} - {None}
    risks = [
        max(1 / len(some) for some in people.values() if person in some) for person in {r[3] for r in rows}
    ]
    found = veilfit.check(
        pd.DataFrame(rows, columns=list("xyzp")), quasi=["x", "y"], sensitive="z", person="p"
    )
    assert (found.k, found.l) == (min(map(len, people.values())), min(map(len, values.values())))
    assert found.to_dict()["risk"] == pytest.approx(
        {"unique": risks.count(1) / len(risks), "highest": max(risks), "mean": sum(risks) / len(risks)}
    )


def test_the_salaries_of_the_paper_on_t_closeness():
    """Li, Li and Venkatasubramanian (2007): {3, 4, 5} is 0.375 from the nine salaries, and their better table 0.167."""
    for salaries, t in (([3, 4, 5, 6, 11, 8, 7, 9, 10], 0.375), ([3, 5, 9, 6, 11, 8, 4, 7, 10], 1 / 6)):
        table = {"zip": list("aaabbbccc"), "salary": salaries}
        assert veilfit.check(table, quasi="zip", sensitive="salary").t == pytest.approx(t)


def test_ordered_categories_have_the_ordered_distance_in_a_table_and_in_its_release():
    table = pd.DataFrame(
        {"age": [1, 1, 2, 2, 3, 3], "health": ["Poor"] * 2 + ["Fair"] * 2 + ["Good"] * 2, "y": [0, 1] * 3}
    )
    schema = {"columns": {"health": {"categories": ["Poor", "Fair", "Good"], "ordered": True}}}
    release = veilfit.protect(
        table, label="y", method="anonymize", k=2, l=1, sensitive="health", schema=schema
    )
    measured = [(table, {}), (table, {"schema": schema}), (release, {})]
    found = [veilfit.check(rows, quasi="age", sensitive="health", **reading).t for rows, reading in measured]
    assert found == pytest.approx([2 / 3, 1 / 2, 1 / 2])


def test_spellings_of_one_value_do_not_add_to_l():
    table = pd.DataFrame({"age": [1] * 4, "ill": pd.Categorical(["Flu", "flu", "flu ", None])})
    assert veilfit.check(table, quasi="age", sensitive="ill").l == 1


def test_a_column_of_numbers_and_bands(cli):
    Path("table.csv").write_text("age,b\n" + "".join(f"{age},x\n" * 2 for age in range(20, 40)) + "90+,x\n")
    found = json.loads(cli("check", "table.csv", "--quasi", "age", "--json").stdout)
    assert (found["k"], found["l"], found["t"], found["classes"]) == (1, None, None, 21)


@pytest.mark.parametrize(("last", "k", "suppressed"), [("*,*****", 2, 1), ("*,10***", 1, 0), ("*,", 1, 0)])
def test_only_a_row_that_is_starred_throughout_is_suppressed(cli, last, k, suppressed):
    Path("table.csv").write_text(f"age,zip\n30,10***\n30,10***\n{last}\n")
    found = json.loads(cli("check", "table.csv", "--quasi", "age", "--quasi", "zip", "--json").stdout)
    assert (found["k"], found["suppressed"]) == (k, suppressed)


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
