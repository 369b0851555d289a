import json

import numpy as np
import pandas as pd
import pytest

import veilfit
from veilfit import InputError, VeilfitWarning

PATHS = {
    f"{chapter}{block}.{last}": [
        f"{chapter}{block}.{last}",
        f"block {chapter}{block}",
        f"chapter {chapter}",
        "*",
    ]
    for chapter in "EIJ"
    for block in range(10, 16)
    for last in range(9)
}
SECRET = "Q99.9"


def protect(table, **options):
    return veilfit.protect(table, label="outcome", method="anonymize", **options)


def diagnoses(n_rows, seed, codes=tuple(PATHS)):
    rng = np.random.default_rng(seed)
    icd = pd.Series(rng.choice(codes, n_rows))
    outcome = (icd.str[0] == "I") ^ (rng.random(n_rows) < 0.05)
    return pd.DataFrame({"icd": icd, "age": rng.integers(18, 90, n_rows), "outcome": outcome})


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "tree.csv").write_bytes(text.encode(encoding))
        return tmp_path / "tree.csv"

    return write


@pytest.fixture
def tree(write):
    return write(
        "".join(";".join(path) + "\n" for path in [*PATHS.values(), [SECRET, "block Q", "chapter Q", "*"]])
    )


def test_each_cell_is_an_ancestor_of_its_rows_value_for_new_rows_too(tree, tmp_path):
    seen = [code for code in PATHS if not code.endswith("8") and "15" not in code]
    table, new = diagnoses(600, 0, seen).assign(row=np.arange(600)), diagnoses(600, 1).assign(row=0)
    protect(table, quasi="age", hierarchy={"ICD": tree}, keep="row").save(tmp_path / "release")
    released, key = veilfit.load(tmp_path / "release").table, veilfit.load(tmp_path / "release.key")
    pairs = [*zip(table["icd"][released["row"]], released["icd"], strict=True)]
    pairs += zip(new["icd"], key.transform(new)["icd"], strict=True)
    assert all(node in PATHS[code] for code, node in pairs)
    assert released["icd"].nunique() > 10
    manifest = (tmp_path / "release" / "release.json").read_text(encoding="utf-8")
    assert not any(word in manifest for word in (SECRET, "chapter Q", str(tmp_path)))
    with pytest.warns(VeilfitWarning, match='"icd" has values that its hierarchy does not list'):
        assert key.transform(new[:1].assign(icd="Z00"))["icd"].tolist() == ["*"]


@pytest.mark.parametrize("given", ["file", "prefix"])
def test_a_model_carries_what_it_learnt_of_a_chapter_to_codes_that_it_never_saw(tree, tmp_path, given):
    table = diagnoses(600, 0, [code for code in PATHS if "15" not in code])
    release = protect(table, hierarchy={"icd": tree if given == "file" else given})
    veilfit.train(release, classifier="c45").save(tmp_path / "model")
    new = diagnoses(300, 1, [code for code in PATHS if "15" in code])
    assert veilfit.load(tmp_path / "model").evaluate(new, release.key).accuracy > 0.9


@pytest.mark.parametrize("with_key", [True, False])
def test_an_audit_finds_each_persons_node(tree, tmp_path, with_key):
    table = diagnoses(600, 0)
    protect(table, hierarchy={"icd": tree, "age": "bands:10"}, suppress=0.05, l=1).save(tmp_path / "r")
    key = tmp_path / "r.key" if with_key else None
    report = veilfit.audit(
        tmp_path / "r", original=table, control=diagnoses(600, 1), label="outcome", key=key, seed=0
    )
    assert "another table" not in json.dumps(report.to_dict())
    assert report.to_dict()["methods"][0]["verdicts"]["label"] == "exposed"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("a;x;*\nb;x;*\nc;c;*\n", "utf-8"),
        ('"a", "x"\r\n\r\n b,X\r\nc,c\r\n,,\r\n', "utf-8-sig"),
        ("a\tx\t*\nb\tx\t*\nc\t\t*\nc\t\t*", "utf-16"),
        ("A;x;*\nb;x;*\nc;*;*\n?;x;*\nd,e;x;*\n", "utf-8"),
    ],
)
def test_files_as_people_save_them(write, text, encoding):
    table = {"code": list("abcc") * 6, "outcome": [0, 1, 1] * 8}
    assert (
        sorted(protect(table, hierarchy={"code": write(text, encoding)}).table["code"])
        == ["c"] * 12 + ["x"] * 12
    )


@pytest.mark.parametrize(
    ("values", "given", "expected"),
    [
        (["250.1", "250.10"], "250.1;250;*\n250.10;250;*\n", ["250.1", "250.10"]),
        ([7, 31], "07;young;*\n31.0;old;*\n", ["07", "31.0"]),
        ([1, 2], "1;odd;*\n2;even;*\n3;odd;*\n", ["1", "2"]),
        ([True, False], "TRUE;*\nFALSE;*\n", ["FALSE", "TRUE"]),
        (["a", None], "a;known;*\nNULL;not known;*\n", ["a", "not known"]),
        ([1.5, None], "1.5;low;*\n", ["*", "1.5"]),
        (
            pd.to_datetime(["2020-01-31", "2021-02-01"]),
            "2020-01-31;x\n2021-02-01;y\n",
            ["2020-01-31", "2021-02-01"],
        ),
        (["02134", "10001"], "prefix:3", ["021*", "100*"]),
        (["E11.9", "E11.6"], "prefix", ["E11.6", "E11.9"]),
        (["E11.9", "I10"], "prefix:4,1", ["E11*", "I10*"]),
        ([-1, 27], "bands:5", ["[-5, -1]", "[25, 29]"]),
        ([0.3, 0.45], "bands:0.1,0.5", ["[0.3, 0.4)", "[0.4, 0.5)"]),
        (["1969-12-31", "2020-04-01"], "date", ["1969-12", "2020-04"]),
        (["1969-12-31 23:59", "2020-04-01 00:00"], "date:quarter", ["1969-Q4", "2020-Q2"]),
    ],
)
def test_the_finest_nodes(write, tmp_path, values, given, expected):
    table = pd.DataFrame({"value": list(values) * 10, "outcome": [0, 0, 1, 1] * 5})
    release = protect(table, hierarchy={"value": write(given) if "\n" in given else given})
    release.key.save(tmp_path / "key")
    assert sorted(set(release.table["value"])) == expected
    assert sorted(set(veilfit.load(tmp_path / "key").transform(table)["value"])) == expected


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (
            "a;x;*\nb;x;*\n",
            r'"code" has 1 value missing from its hierarchy, tree\.csv\. .* table\.csv line 4\.',
        ),
        (
            "a;x;p\n\nb;x;q\nzzz;y;q\n",
            r'"code", tree\.csv, line 3, gives the node in field 2 another parent than line 1',
        ),
        ("a;x;*\nb;x;*\na;y;*\n", "line 3, gives the node in field 1 another parent than line 1"),
        ("a;x;a;*\n", "another parent"),
        ("a;x;*\nb;*\n", "line 2, has 2 fields, and line 1 has 3"),
        ("a\nb\n", "line 1, has only one field"),
        ("\n\n", "is empty"),
        ("absent.csv", "is not a file"),
        ("bands", "give a width"),
        ("bands:5,12", "each divide the next"),
        ("bands:5", 'column "code" has the type category'),
        ("prefix:0", "give lengths"),
        ("date:week", "the periods are"),
    ],
)
def test_a_hierarchy_that_cannot_work(write, tmp_path, given, cause):
    (tmp_path / "table.csv").write_text("code,outcome\n" + "a,0\nb,1\nzzz,1\n" * 10)
    with pytest.raises(InputError, match=cause) as refusal:
        protect(tmp_path / "table.csv", hierarchy={"code": write(given) if "\n" in given else given})
    assert "zzz" not in str(refusal.value)


def test_a_few_strays_do_not_keep_a_branch_from_being_cut():
    table = pd.DataFrame(
        {"code": ["A1"] * 10 + ["A2"] * 20 + ["A3"] * 30 + ["B1"], "outcome": np.arange(61) % 2}
    )
    released = protect(table, hierarchy={"code": "prefix"}).table["code"]
    assert released.value_counts().to_dict() == {"A3": 30, "A2": 20, "*": 11}


def test_the_command_line(cli, tree):
    diagnoses(300, 0).to_csv("table.csv", index=False)
    words = (
        "protect",
        "table.csv",
        "--label",
        "outcome",
        "--method",
        "anonymize",
        "--t",
        "0.7",
        "--suppress",
        "0.02",
    )
    result = cli(*words, "--hierarchy", f"icd={tree}", "--hierarchy", "age=bands:10", "-o", "release")
    assert "Suppressed" in result.stdout
    assert (
        "cannot have a --hierarchy"
        in cli(*words, "--hierarchy", "outcome=prefix", "-o", "x", status=2).stderr
    )
