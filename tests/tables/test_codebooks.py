"""A codebook gives a schema that reads the exports which it describes."""

import datetime
import itertools
import tomllib

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import veilfit
from veilfit import InputError, read_table
from veilfit.tables.codebooks.branching import conditions

HEADINGS = [
    *("Variable / Field Name", "Field Type", "Choices, Calculations, OR Slider Labels"),
    *("Text Validation Type OR Show Slider Number", "Text Validation Min", "Text Validation Max"),
    *("Identifier?", "Branching Logic (Show field only if...)"),
]
FIELDS = [
    ["study", "text"],
    ["intro", "descriptive"],
    ["born", "text", "", "date_dmy", "", "", "y"],
    ["contact", "text", "", "email"],
    ["story", "notes"],
    ["sex", "radio", "0, Female | 1, <b>Male</b> | 2, Other, or not said"],
    ["gave_birth", "yesno", "", "", "", "", "", "[sex] = '0' or [sex] = '2'"],
    ["drugs", "checkbox", "1, Aspirin | -9, None of these", "", "", "", "", "[sex] = '0'"],
    ["dose", "text", "", "number_2dp", "0.5", "10", "", "[drugs(1)] = '1' and [age] > 12"],
    ["seen", "text", "", "date_mdy", "2020-01-01", "2024-12-31"],
    ["left", "text", "", "date_mdy", "[seen]", "today"],
    ["children", "text", "", "integer", "0"],
    ["mood", "slider", "Sad | Happy", "number"],
]


@pytest.fixture
def dictionary(tmp_path):
    rows = [[*field, *[""] * (len(HEADINGS) - len(field))] for field in FIELDS]
    pd.DataFrame(rows, columns=HEADINGS).to_csv(tmp_path / "d.csv", index=False, encoding="utf-8-sig")
    return tmp_path / "d.csv"


def columns_of(codebook):
    return tomllib.loads(veilfit.schema(codebook=codebook))["columns"]


def test_a_redcap_dictionary_gives_types_ranges_choices_identifiers_and_branching(dictionary):
    found = columns_of(dictionary)
    assert [name for name in found if found[name].get("identifier")] == ["study", "born", "contact", "story"]
    assert "intro" not in found
    assert found["sex"]["aliases"] == {"Female": "0", "Male": "1", "Other, or not said": "2"}
    assert found["gave_birth"]["only_if"] == {"sex": ["0", "2"]}
    assert found["drugs____9"]["categories"] == ["0", "1"]
    assert "only_if" not in found["drugs___1"]
    dose = {"type": "number", "decimals": 2, "bounds": [0.5, 10], "only_if": {"drugs___1": ["1"]}}
    assert found["dose"] == dose
    assert found["seen"] == {
        "type": "date",
        "bounds": [datetime.date(2020, 1, 1), datetime.date(2024, 12, 31)],
    }
    assert (found["left"], found["children"]) == ({"type": "date", "at_least": "seen"}, {"type": "integer"})
    assert found["mood"] == {"type": "integer", "bounds": [0, 100]}


def test_its_schema_reads_an_export_of_some_columns_with_codes_or_with_labels(dictionary, tmp_path):
    veilfit.schema(codebook=dictionary, output=(schema := tmp_path / "s.toml"))
    codes = read_table({"gave_birth": ["1", "0"], "drugs___1": [0, 1], "extra": [1, 2]}, schema=schema)
    labels = {"gave_birth": ["Yes", "no"], "drugs___1": ["Unchecked", "Checked"], "extra": [1, 2]}
    pd.testing.assert_frame_equal(read_table(labels, schema=schema), codes)
    assert codes.gave_birth.tolist() == ["1", "0"]
    with pytest.raises(InputError, match="none of the schema's columns"):
        read_table({"Has she given birth?": ["Yes"]}, schema=schema)


def test_what_is_no_codebook_is_refused(dictionary, tmp_path):
    (tmp_path / "t.csv").write_text("age,sex\n1,F\n")
    with pytest.raises(InputError, match="not a codebook"):
        veilfit.schema(codebook=tmp_path / "t.csv")
    with pytest.raises(InputError, match="either a table or --codebook"):
        veilfit.schema(tmp_path / "t.csv", codebook=dictionary)
    with pytest.raises(InputError):
        veilfit.schema(codebook=dictionary, output=dictionary, force=True)


def test_a_rule_from_branching_holds_wherever_the_logic_does():
    rng, codes = np.random.default_rng(0), dict.fromkeys("abc", ("0", "1", "2"))

    def logic(depth):
        if not depth or rng.random() < 0.2:
            return (
                f"[{rng.choice(list('abc'))}] {rng.choice(['==', '==', '>=', '<', '!='])} {rng.integers(3)}"
            )
        joined = f"{logic(depth - 1)} {rng.choice(['and', 'or'])} {logic(depth - 1)}"
        return rng.choice([joined, f"({joined})", f"({joined})", f"not({joined})"])

    found = {text: conditions(text, codes) for text in (logic(2) for _ in range(200))}
    assert sum(map(bool, found.values())) > 30
    for text, rule in found.items():
        for values in itertools.product(range(3), repeat=3):
            row = dict(zip("abc", values, strict=True))
            if eval(text.replace("[", "").replace("]", ""), {}, row):
                assert all(str(row[name]) in allowed for name, allowed in rule.items()), text


@pytest.mark.parametrize("format", ["dta", "sav"])
def test_a_statistics_file_gives_the_same_schema_whatever_its_rows(tmp_path, format):
    labels = {
        "sex": {1: "male", 2: "female", 9: "Refused"},
        "age": {90: "90 or more", 998: "Refused", 999: "Don't know"},
        "pain": {0: "none", 10: "worst"},
    }
    table = pd.DataFrame(
        {"sex": [2, 9], "age": [41, 999], "pain": [3, 10], "patient_id": [1, 2]}, dtype=float
    )
    table["seen"] = datetime.date(2024, 1, 31)
    texts = []
    for rows in (table[:1], table):
        getattr(pyreadstat, f"write_{format}")(rows, str(tmp_path / "t"), variable_value_labels=labels)
        texts.append(veilfit.schema(codebook=tmp_path / "t"))
    assert texts[0] == texts[1]
    schema = tomllib.loads(texts[0])
    assert (schema["columns"]["patient_id"], schema["columns"]["seen"]) == (
        {"identifier": True},
        {"type": "date"},
    )
    for read in (read_table(tmp_path / "t", schema=schema), read_table(table, schema=schema)):
        assert (read.sex.tolist(), read.pain.tolist()) == (["female", "Refused"], [3, 10])
        assert read.age.isna().tolist() == [False, True]


def test_the_missing_codes_and_order_that_spss_declares_are_kept(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"health": [1.0]}),
        str(tmp_path / "t.sav"),
        variable_value_labels={"health": {2: "good", 1: "poor", 8: "skipped"}},
        missing_ranges={"health": [{"lo": 7, "hi": 9}]},
        variable_measure={"health": "ordinal"},
    )
    found = columns_of(tmp_path / "t.sav")["health"]
    assert (found["categories"], found["ordered"], found["missing"]) == (["poor", "good"], True, ["8"])
