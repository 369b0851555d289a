import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from veilfit import C45Classifier, InputError

WEKA = Path("/usr/share/java/weka.jar")


@pytest.fixture
def golf():
    """The running example of Quinlan's book."""
    table = pd.DataFrame(
        {
            "outlook": ["sunny"] * 5 + ["overcast"] * 4 + ["rain"] * 5,
            "temperature": [75, 80, 85, 72, 69, 72, 83, 64, 81, 71, 65, 75, 68, 70],
            "humidity": [70, 90, 85, 95, 70, 90, 78, 65, 75, 80, 70, 80, 80, 96],
            "windy": [{"y": "yes", "n": "no"}[letter] for letter in "yynnnynynyynnn"],
        }
    )
    return table, np.where(np.isin(np.arange(14), [1, 2, 3, 9, 10]), "stay", "play")


def test_the_golf_tree_is_quinlans(golf):
    assert C45Classifier().fit(*golf).export_text().splitlines() == [
        "outlook = overcast: play (4)",
        "outlook = rain",
        "|   windy = no: play (3)",
        "|   windy = yes: stay (2)",
        "outlook = sunny",
        "|   humidity <= 75: play (2)",
        "|   humidity > 75: stay (3)",
    ]


def test_a_missing_value_is_shared_among_the_branches(golf):
    table, y = golf
    table.loc[5, "outlook"] = None
    text = C45Classifier(confidence=0.5).fit(table, y).export_text()
    assert f"overcast: play ({3 + 3 / 13:.2f})" in text
    assert f"humidity > 75: stay ({3 + 5 / 13:.2f}/{5 / 13:.2f})" in text


@pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")
def test_unseen_and_missing_categories_follow_every_branch_and_columns_match_by_name(golf):
    rows = pd.DataFrame({"windy": "no", "humidity": 90, "temperature": 70, "outlook": ["fog", None]})
    assert_allclose(C45Classifier().fit(*golf).predict_proba(rows), [[9 / 14, 5 / 14]] * 2)


def test_a_table_with_nothing_to_learn_gives_one_leaf():
    assert C45Classifier().fit(np.zeros((5, 2)), list("aaabb")).export_text() == "a (5/2)"


@pytest.mark.parametrize(
    "options", [{"confidence": 0}, {"confidence": 0.7}, {"min_samples_leaf": 0}, {"min_samples_leaf": 0.1}]
)
def test_bad_options_are_named(golf, options):
    with pytest.raises(InputError, match=next(iter(options))):
        C45Classifier(**options).fit(*golf)


@pytest.mark.skipif(not (WEKA.exists() and shutil.which("java")), reason="needs Debian's weka")
def test_probabilities_equal_j48s(tmp_path):
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(3000, 3)).round(1), rng.integers(0, [3, 5, 12], (3000, 3))
    signal = numbers[:, 0] + numbers[:, 1] * (codes[:, 0] - 1) + codes[:, 2] % 3 + rng.normal(size=3000)
    table = pd.DataFrame(numbers, columns=list("abc")).join(
        pd.DataFrame(codes, columns=list("def")).map("v{}".format)
    )
    table, y = table.mask(rng.random(table.shape) < 0.1), np.digitize(signal, [0, 2])
    kinds = ["numeric"] * 3 + ["{" + ",".join(sorted(table[name].dropna().unique())) + "}" for name in "def"]
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in zip(table, kinds, strict=True))
    for name, part in (("train", slice(2000)), ("test", slice(2000, None))):
        rows = table.assign(y=y)[part].to_csv(header=False, index=False, na_rep="?")
        (tmp_path / f"{name}.arff").write_text(f"@relation r\n{header}@attribute y {{0,1,2}}\n@data\n{rows}")
    command = ["java", "-cp", WEKA, "weka.classifiers.trees.J48", "-t", "train.arff", "-T", "test.arff"]
    output = subprocess.check_output([*command, "-p", "0", "-distribution"], cwd=tmp_path, text=True)
    expected = [line.split()[-1].replace("*", "").split(",") for line in output.splitlines() if ":" in line]
    found = C45Classifier().fit(table[:2000], y[:2000]).predict_proba(table[2000:])
    assert_allclose(found, np.array(expected, dtype=float), atol=1e-3)
