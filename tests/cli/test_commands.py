import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import veilfit
from veilfit.models.choice import LEARNERS

PROTECT = ("protect", "people.csv", "--label", "outcome", "--method", "pca")


def test_help_imports_no_numerical_library():
    for words in (["--help"], ["protect", "--help"]):
        command = [sys.executable, "-X", "importtime", "-m", "veilfit", *words]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        imported = set(re.findall(r"\| +(\w+)", result.stderr))
        assert "typer" in imported
        assert not imported & {
            "numpy",
            "scipy",
            "pandas",
            "pyarrow",
            "sklearn",
            "numba",
            "matplotlib",
            "opendp",
        }


@pytest.fixture
def trained(cli, people):
    people.to_csv("people.csv", index=False)
    protected = cli(*PROTECT, "-o", "release")
    assert "no formal privacy guarantee" in protected.stderr
    cli("train", "release", "--classifier", "boost", "-o", "model")


def test_predictions_and_their_evaluation_agree(cli, trained, people):
    cli("predict", "model", "people.csv", "--key", "release.key", "-o", "out.csv")
    predicted = pd.read_csv("out.csv")
    assert list(predicted) == ["prediction", "p_ill", "p_well"]
    found = json.loads(cli("evaluate", "model", "people.csv", "--key", "release.key", "--json").stdout)
    assert list(found) == ["accuracy", "auc", "g_mean", "classes"]
    assert list(found["classes"]["ill"])[:5] == [
        "precision",
        "recall",
        "support",
        "average_precision",
        "brier",
    ]
    assert found["accuracy"] == (predicted["prediction"] == people["outcome"]).mean()
    cli("transform", "people.csv", "--key", "release.key", "-o", "scores.parquet")
    cli("predict", "model", "scores.parquet", "-o", "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), predicted)


def test_mistakes_give_one_message_and_write_nothing(cli, trained, people):
    Path("empty.csv").touch()
    Path("cut").write_bytes(Path("model").read_bytes()[:-40])
    cli(*PROTECT, "--threshold", "0.5", "-o", "other")
    mistakes = {
        "protect people.csv --label outcom --method pca -o out": 'Did you mean "outcome"',
        "protect people.csv --label outcome --method pca --drop wieght -o out": 'Did you mean "weight"',
        "protect empty.csv --label outcome --method pca -o out": "is empty",
        "protect absent.csv --label outcome --method pca -o out": "Cannot read",
        "protect people.csv --label outcome --method pca -o release": "--force",
        "protect people.csv --label outcome --method pca -o out --format xlsx": "csv or parquet",
        "protect people.csv --label outcome --method pca -o out --key out/key": "must not be inside",
        "protect people.csv --label outcome --method pca -o out --key people.csv --force": "one of the inputs",
        "protect people.csv --label outcome --method synthetic --epsilon 0 -o out": "--epsilon",
        "train people.csv -o out": "--label",
        "train release --classifier svn -o out": 'Did you mean "svm"',
        "train people.csv --group-by ward -o out": "go together",
        "predict cut people.csv --key release.key -o out": "cut off",
        "predict model people.csv -o out": "--key",
        "predict model people.csv --key other.key -o out": "does not belong",
        "predict release.key people.csv -o out": "is a key, not a model",
        "predict model people.csv --key release.key -o people.csv --force": "one of the inputs",
        "check people.csv --quasi agee": 'Did you mean "age"',
        "reproduce adlut -o out": 'Did you mean "adult"',
    }
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    for command, cause in mistakes.items():
        result = cli(*shlex.split(command), status=2)
        (line,) = result.stderr.splitlines()
        assert cause in line
        assert not result.stdout
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*")} == before


def test_an_unexpected_failure_quotes_no_value(cli, monkeypatch):
    def fail(*_, **__):
        raise KeyError("a person's value".upper())

    monkeypatch.setattr("veilfit.jobs.check.check", fail)
    result = cli("check", "a.csv", "--quasi", "a", status=1)
    assert "KeyError" in result.stderr
    assert "A PERSON'S VALUE" not in result.stderr


def test_names_cannot_steer_the_terminal(cli):
    Path("a.csv").write_text("\x1b[2Jage,b\n1,2\n")
    assert "\x1b" not in cli("check", "a.csv", "--quasi", "zzz", status=2).stderr


def test_saved_models_predict_the_same_in_a_new_process(people, tmp_path):
    people.to_csv(tmp_path / "people.csv", index=False)
    expected = {}
    for name in LEARNERS:
        model = veilfit.train(people[:150], label="outcome", classifier=name)
        model.save(tmp_path / name)
        expected[name] = model.predict(people).tolist()
    program = (
        "import json, sys, veilfit;"
        "print(json.dumps({name: veilfit.load(name).predict('people.csv').tolist() for name in sys.argv[1:]}))"
    )
    assert (
        json.loads(subprocess.check_output([sys.executable, "-c", program, *LEARNERS], cwd=tmp_path))
        == expected
    )


def test_adult_as_published(cli, data_dir, adult_columns):
    """benchmarks/adult.py runs the slower classifiers too."""
    train, test = data_dir / "adult/adult.data.gz", data_dir / "adult/adult.test.gz"
    columns, key = ("--columns", ",".join(adult_columns)), ("--key", "release.key")
    options = ("--method", "pca", "--max-components", "15", "--seed", "0")
    cli("protect", train, *columns, "--label", "income", *options, "-o", "release")
    cli("train", "release", "--classifier", "boost", "--seed", "0", "-o", "model")
    cli("predict", "model", test, *columns, *key, "-o", "out.csv")
    found = json.loads(cli("evaluate", "model", test, *columns, *key, "--json").stdout)
    truth = pd.read_csv(test, skiprows=1, header=None, skipinitialspace=True)[14].str.rstrip(".")
    assert found["accuracy"] == (pd.read_csv("out.csv")["prediction"] == truth).mean() >= 0.83
