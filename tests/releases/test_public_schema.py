"""What the schema says, and how the owner's cells were read, travel with a release and its models."""

import numpy as np
import pandas as pd
import pytest

import veilfit
from veilfit.cli.terminal import say

RNG = np.random.default_rng(0)
N = 3000
AGE = RNG.integers(18, 90, N)
TABLE = pd.DataFrame(
    {
        "age": np.where(RNG.random(N) < 0.3, 999, AGE),
        "sex": RNG.integers(2, size=N),
        "y": np.where(AGE + RNG.normal(0, 5, N) > 60, "yes", "no"),
    }
)
COLUMNS = {
    "age": {"missing": [999], "bounds": [18, 90]},
    "sex": {"categories": ["F", "M"], "aliases": {"0": "F", "1": "M"}},
    "y": {"categories": ["no", "yes"]},
}


def model_of(table, method, folder, **columns):
    release = veilfit.protect(table, label="y", method=method, schema={"columns": COLUMNS | columns})
    release.save(folder / "release")
    veilfit.train(folder / "release", classifier="linear").save(folder / "m")
    return veilfit.load(folder / "m")


@pytest.mark.parametrize("method", ["synthetic", "labels"])
def test_a_model_knows_the_missing_codes_bounds_and_aliases(tmp_path, method):
    model = model_of(TABLE, method, tmp_path)
    coded = model.predict_proba({"age": [999, 500], "sex": [0, 1]})
    np.testing.assert_array_equal(coded, model.predict_proba({"age": [None, 90], "sex": ["F", "M"]}))
    assert model.schema["sex"].aliases


def test_a_model_reads_the_table_that_its_release_came_from_as_protect_did(tmp_path):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(300, size=N), "D")
    crp = np.where(RNG.random(N) < 0.3, "<5", [f"{n},250" for n in RNG.integers(5, 99, N)])
    TABLE.assign(crp=crp, seen=days.strftime("%d/%m/%Y")).to_csv(
        path := tmp_path / "t.csv", sep=";", index=False
    )
    model = model_of(path, "synthetic", tmp_path, crp={"decimal": ","}, seen={"day_first": True})
    with pytest.warns(veilfit.VeilfitWarning, match="counts as missing"):
        found = model.predict_proba(path)
    clean = TABLE.assign(crp=pd.to_numeric(pd.Series(crp).str.replace(",", "."), errors="coerce"), seen=days)
    np.testing.assert_allclose(found, model.predict_proba(clean))


def test_a_keys_output_lines_up_with_its_input(tmp_path):
    key = veilfit.protect(TABLE[:200], label="y", method="pca").key
    (tmp_path / "new.csv").write_text('age;sex\r\n"";""\r\n30;1\r\n;\r\n')
    assert len(key.transform(tmp_path / "new.csv")) == 3


@pytest.mark.parametrize("mark", ["\u202e", "\u2066", "\u200f", "\U000e0041"])
def test_a_name_cannot_reverse_or_hide_text(tmp_path, capsys, mark):
    table = TABLE[:200].rename(columns={"age": f"a{mark}ge"})
    release = veilfit.protect(table, label="y", method="anonymize")
    release.save(tmp_path / "release")
    say(release.statement)
    shown = capsys.readouterr().out + (tmp_path / "release" / "README.md").read_text(encoding="utf-8")
    assert mark in release.statement
    assert mark not in shown
