"""What holds for every method in the registry."""

import dataclasses
import json
import os

import numpy as np
import pandas as pd
import pytest

import veilfit
from veilfit import InputError, VeilfitWarning
from veilfit.releases.registry import METHODS, Option, create
from veilfit.storage import shuffle

SEED = 1_234_567_891


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    return request.param


@pytest.fixture(scope="module")
def table(make_people):
    return make_people(1500)


@pytest.fixture(scope="module")
def release(method, table):
    return veilfit.protect(table, label="outcome", method=method, seed=SEED)


def test_the_registry_lists_the_methods_own_options(method):
    entry = METHODS[method]
    assert {made_by.name for made_by in entry.classes()} == {method}
    taken = {field.name for made_by in entry.classes() for field in dataclasses.fields(made_by)}
    assert taken <= {option.name for option in entry.options}
    assert len({repr(create(method, options)) for options in entry.trials()}) == len(entry.trials())


def test_an_option_that_gives_a_file_for_each_column(tmp_path):
    option = Option("hierarchy", dict, "")
    assert option.parse(["a=x.csv", "b=year=1/y.csv"]) == {"a": "x.csv", "b": "year=1/y.csv"}
    assert option.parse({"a": tmp_path}) == option.parse(f"a={tmp_path}") == {"a": str(tmp_path)}
    for wrong in ("x.csv", "=x.csv", "a=", 3, {"a": None}, tmp_path, ["a=x", "a=y"]):
        with pytest.raises(InputError, match="--hierarchy"):
            option.parse(wrong)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_saved_files(release, table, tmp_path, format):
    release.save(tmp_path / "release", format=format)
    loaded, key = veilfit.load(tmp_path / "release"), veilfit.load(tmp_path / "release.key")
    pd.testing.assert_frame_equal(loaded.table, release.table, check_exact=True)
    pd.testing.assert_frame_equal(key.transform(table), release.key.transform(table), check_exact=True)
    assert getattr(pd, f"read_{format}")(tmp_path / "release" / f"data.{format}").shape == release.table.shape
    assert os.name != "posix" or (tmp_path / "release.key").stat().st_mode & 0o777 == 0o600
    text = (tmp_path / "release" / "release.json").read_text(encoding="utf-8")
    assert json.loads(text)["statement"] == release.statement
    assert "seed" not in json.loads(text)["options"]
    assert str(SEED) not in text


def test_the_key_may_not_go_inside_the_release(release, tmp_path):
    with pytest.raises(InputError, match="must not be inside"):
        release.save(tmp_path / "release", key=tmp_path / "release" / "key")
    assert not list(tmp_path.iterdir())


def test_a_model_of_it_beats_guessing(release, make_people):
    new = make_people(500, seed=1)
    assert veilfit.train(release, seed=0).evaluate(new, release.key).auc > 0.7


def test_says_so_if_it_has_no_guarantee(release, method, table):
    if release.guarantee == "none":
        with pytest.warns(VeilfitWarning, match="no formal privacy guarantee"):
            veilfit.protect(table, label="outcome", method=method)
    assert ("no formal privacy guarantee" in release.statement) == (release.guarantee == "none")


def test_the_order_of_the_table_does_not_show(method, table):
    ordered = table.sort_values(["outcome", "age"])
    before = ordered.copy()
    released = veilfit.protect(ordered, label="outcome", method=method).table
    pd.testing.assert_frame_equal(ordered, before)
    for name in released:
        codes = pd.factorize(released[name], sort=True)[0]
        assert codes.std() == 0 or abs(np.corrcoef(codes, np.arange(len(codes)))[0, 1]) < 0.15


def test_a_seed_repeats_the_release_from_parts_and_through_a_spill(
    release, method, table, tmp_path, monkeypatch
):
    def protect(path):
        return veilfit.protect(path, label="outcome", method=method, seed=SEED).table

    expected = release.table
    if method == "groups":
        # A file's text is released as it was written, and the order follows from what is released.
        table.to_csv(tmp_path / "whole.csv", index=False)
        expected = protect(tmp_path / "whole.csv")
        pd.testing.assert_frame_equal(
            *(each.sort_values(list(each), ignore_index=True) for each in (expected, release.table))
        )
    monkeypatch.setattr(shuffle, "RUN_BYTES", 20_000)
    (parts := tmp_path / "parts").mkdir()
    for start in range(0, len(table), 200):
        table[start : start + 200].to_csv(parts / f"{start:04}.csv", index=False)
    if "differential" in release.guarantee:
        assert not protect(parts).equals(expected)
    else:
        pd.testing.assert_frame_equal(protect(parts), expected, atol=1e-9)


def test_awkward_names_and_numbered_classes(method, table, tmp_path):
    names = {"age": "=1+1", "weight": 'kg, "net"', "ward": "<b>病房</b>", "outcome": "结果 $"}
    odd = table.assign(outcome=np.where(table["outcome"] == "ill", -1, 1), ward="@" + table["ward"])
    odd = odd.rename(columns=names)
    veilfit.protect(odd, label="结果 $", method=method).save(tmp_path / "r")
    model = veilfit.train(tmp_path / "r", classifier="proportion", seed=0)
    assert set(model.predict(odd, tmp_path / "r.key").tolist()) == {-1, 1}


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("pcaa", {}, 'Did you mean "pca"'),
        ("pca", {"sigma": 1}, "--sigma is not an option of pca"),
        ("pca", {"threshold": 85}, "--threshold must be a number above 0 and at most 1"),
        ("pca", {"max_components": 0}, "--max-components"),
        ("pca", {"solver": "jakobi"}, 'Did you mean "jacobi"'),
        ("pca", {"seed": -1}, "--seed"),
        ("pca", {"delta": 1e-6}, "--delta applies to pca only with --epsilon"),
        ("pca", {"rows": 10}, "--rows applies to pca only with --epsilon"),
        ("pca", {"person": "Outcome"}, "--person cannot be the label"),
        ("noise", {"sigma": float("nan")}, "--sigma"),
        ("wavelet", {"wavelet": "har"}, 'Did you mean "haar"'),
        ("wavelet", {"level": 9}, "--level can be at most 3"),
        ("anonymize", {"k": 401}, "400 rows, so --k can be at most that"),
        ("anonymize", {"l": 3}, "l can be at most 2"),
        ("anonymize", {"l": 2, "diversity": "share"}, "l can be at most 1"),
        ("anonymize", {"quasi": ["outcome"]}, "cannot be --quasi"),
        ("groups", {"epsilon": 0}, "--epsilon"),
        ("groups", {"epsilon": float("inf")}, "--epsilon"),
        ("groups", {"group_size": 401}, "--group-size can be at most"),
        ("groups", {"group_by": "outcome"}, "cannot be the label"),
        ("groups", {"group_by": "weight"}, r"is empty in \d+ rows"),
        ("groups", {"group_by": "ward", "group_size": 5}, "leave out --group-size"),
    ],
)
def test_options_that_cannot_work(people, name, options, cause):
    with pytest.raises(InputError, match=cause):
        veilfit.protect(people, label="outcome", method=name, **options)
