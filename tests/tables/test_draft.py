"""The drafted schema: it changes nothing as it stands, and what it suggests is true of the table."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from veilfit import InputError, read_table, schema
from veilfit.cli.main import app
from veilfit.tables.draft import suggestions


@pytest.fixture
def stays():
    rng, n = np.random.default_rng(0), 400
    admitted = pd.Timestamp("2021-03-01") + pd.to_timedelta(rng.integers(0, 700, n), "D")
    smoked = rng.choice(["yes", "no"], n)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 84, n),
            "weight": rng.normal(70, 9, n).round(1),
            "admitted": admitted.strftime("%d/%m/%Y"),
            "discharged": admitted + pd.to_timedelta(rng.integers(0, 14, n), "D"),
            "ever smoked": smoked,
            "packs": np.where(smoked == "yes", rng.integers(0, 4, n), np.nan),
            'odd "name"\n.é': ["kuru", *rng.choice(['a "b"\n#', "c\\d\x7f"], n - 1)],
        }
    )


def uncommented(text):
    return tomllib.loads(re.sub(r"(?m)^# (?=\w+ = |  \"|\]$)", "", text))


def test_the_draft_holds_types_and_no_value(stays):
    text = schema(stays)
    drafted = tomllib.loads(text)
    assert list(drafted["columns"]) == list(stays)
    assert {key for entry in drafted["columns"].values() for key in entry} == {"type", "day_first"}
    pd.testing.assert_frame_equal(read_table(stays, schema=drafted), read_table(stays))
    assert "PUBLIC" in text
    assert "kuru" not in text


def test_the_suggestions_are_the_rules_that_made_the_table(stays):
    drafted = uncommented(schema(stays))
    columns = drafted["columns"]
    rules = {
        name: entry[key] for name, entry in columns.items() for key in ("at_least", "only_if") if key in entry
    }
    assert rules == {"discharged": "admitted", "packs": {"ever smoked": ["yes"]}}
    assert (columns["age"]["bounds"], columns["weight"]["decimals"]) == ([10, 90], 1)
    pd.testing.assert_frame_equal(read_table(stays[1:], schema=drafted), read_table(stays[1:]))


def test_a_rule_that_a_late_row_breaks_is_not_suggested(stays, monkeypatch):
    monkeypatch.setattr(suggestions, "_SAMPLE_ROWS", 300)
    stays.loc[399, "discharged"] = pd.Timestamp("2020-01-01")
    assert "at_least" not in schema(stays)


@pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")
def test_identifiers_and_unreadable_columns_get_only_a_remark(stays):
    stays = stays.assign(who=[f"Person {n}" for n in range(400)], patient_id=np.arange(400) // 2)
    stays["age"] = ["forty", *stays.age[1:]]
    text = schema(stays)
    assert not {"who", "patient_id", "age"} & set(uncommented(text)["columns"])
    assert all(remedy in text for remedy in ("--drop", "--person", "holds text"))
    assert "forty" not in text


def test_the_command_writes_a_private_file_and_replaces_only_a_draft(stays, tmp_path):
    data, output = tmp_path / "t.parquet", tmp_path / "s.toml"
    stays.to_parquet(data)
    result = CliRunner().invoke(app, ["schema", str(data), "-o", str(output)])
    assert (result.exit_code, "public" in result.output) == (0, True)
    assert output.stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="--force"):
        schema(data, output)
    assert schema(data, output, force=True) == output.read_text()
    output.write_text("[columns.age]\n")
    with pytest.raises(InputError, match="not an earlier"):
        schema(data, output, force=True)
