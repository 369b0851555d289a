"""Files of every format version open whole; damaged ones are refused."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import veilfit
from veilfit import InputError
from veilfit.storage.archive import FORMAT, read_archive, write_archive

HERE = Path(__file__).parent
VERSIONS = [HERE / str(version) for version in range(1, FORMAT + 1)]
CURRENT = VERSIONS[-1]


def files(pattern):
    return [
        pytest.param(p, id=str(p.relative_to(HERE)))
        for folder in VERSIONS
        for p in sorted(folder.glob(pattern))
    ]


def expectation(path):
    return json.loads((path.parent / "expected.json").read_text())[path.stem]


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_every_version_has_files(folder):
    assert (folder / "expected.json").is_file()


@pytest.mark.parametrize("path", files("*.veilfit"))
def test_a_stored_model_predicts_as_it_did(path):
    expected, model, key = expectation(path), veilfit.load(path), path.with_suffix(".key")
    arguments = (path.parent / expected["rows"], key if key.exists() else None)
    assert model.predict(*arguments).tolist() == expected["predictions"]
    if "first_probabilities" in expected:
        np.testing.assert_allclose(
            model.predict_proba(*arguments)[:3], expected["first_probabilities"], atol=1e-9
        )


@pytest.mark.parametrize("path", files("*.key"))
def test_a_stored_release_trains_a_model_that_its_key_serves(path):
    release = veilfit.load(path.with_suffix(""))
    assert (release.method, len(release.table)) == (path.stem.partition("-")[0], 60)
    chosen = {"label": "outcome"} if "unlabelled" in path.stem else {}
    assert veilfit.train(release, seed=0, **chosen).evaluate(path.parent / "rows.csv", path).auc > 0.55


@pytest.mark.parametrize("path", files("*.sqlite"))
def test_a_stored_budget_keeps_its_account_and_takes_a_charge(tmp_path, path):
    expected, copy = expectation(path), shutil.copy(path, tmp_path)
    account = veilfit.budget(copy).to_dict()
    assert account == expected | {"spent": pytest.approx(expected["spent"])}
    rows, options = pd.read_csv(path.parent / "rows.csv"), {}
    if path.stem == "people":
        rows, options = rows.assign(id=rows.index // 2), {"person": "id"}
    veilfit.protect(rows, label="outcome", method="pca", epsilon=50, budget=copy, **options)
    after = veilfit.budget(copy).to_dict()
    assert after["releases"][:-1] == expected["releases"]
    assert after["spent"]["epsilon"] > expected["spent"]["epsilon"]


def test_the_files_hold_the_optional_parts_of_format_2():
    def stored(name):
        return read_archive(HERE / "2" / name)[1].values

    assert stored("labels.veilfit")["predictor"]["start"]
    assert stored("svm.veilfit")["predictor"]["logit_slopes"] is not None
    assert stored("overlapping.veilfit")["predictor"]["effects"]
    assert {"rule" in each for each in stored("anonymize-hierarchy.key")["mapping"]["hierarchies"]} == {
        True,
        False,
    }
    assert stored("pca-epsilon.key")["covered"]


def places(node):
    """Yield every container in a tree of state with each of its keys."""
    for name in list(node) if isinstance(node, dict) else range(min(len(node), 4)):
        yield node, name
        if isinstance(node[name], dict | list):
            yield from places(node[name])


def spoilt(value):
    """Return wrong values to put in its place."""
    wrong = [None, "age", "", -1, 0, 2**40, 1e308, True, [], {}, [[]]]
    if isinstance(value, np.ndarray):
        extremes = (np.nan, 1e308, -1.0, 0.0) if value.dtype.kind == "f" else (-2, 0, 1, 2**31)
        wrong += [np.full(value.shape, extreme) for extreme in extremes]
        wrong += [
            value[:-1],
            value[:0],
            value[::-1],
            value.T,
            value.ravel(),
            value.astype(np.int8),
            value + 1,
        ]
    elif isinstance(value, list):
        wrong += [value[:-1], value * 2, value[::-1]]
    elif isinstance(value, int):
        wrong += [value + 1, not value]
    return wrong


def use(path, original):
    """Open a key or a model and predict with it, beside its sound partner."""
    model, key = (
        path if original.suffix == end else original.with_suffix(end) for end in (".veilfit", ".key")
    )
    return veilfit.load(model).predict(CURRENT / expectation(original)["rows"], key if key.exists() else None)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(
    st.sampled_from(sorted([*CURRENT.glob("*.veilfit"), *CURRENT.glob("*.key")])),
    st.randoms(use_true_random=True),
)
@settings(max_examples=400)
def test_an_inconsistent_key_or_model_predicts_or_is_refused(tmp_path_factory, original, random):
    kind, stored = read_archive(original)
    node, name = random.choice(list(places(stored.values)))
    node[name] = random.choice(spoilt(node[name]))
    (path := tmp_path_factory.getbasetemp() / "spoilt").unlink(missing_ok=True)
    write_archive(path, kind, stored.values)
    with suppress(InputError):
        assert len(use(path, original)) == len(expectation(original)["predictions"])


@given(st.integers(0, 2**32), st.booleans())
@settings(max_examples=100)
def test_a_changed_byte_is_refused_or_changes_nothing(tmp_path_factory, seed, cut):
    original, rng = CURRENT / "boost.veilfit", np.random.default_rng(seed)
    data = bytearray(original.read_bytes())
    data[place := rng.integers(len(data))] ^= int(rng.integers(1, 256))
    (path := tmp_path_factory.getbasetemp() / "changed").write_bytes(data[:place] if cut else data)
    with suppress(InputError):
        assert use(path, original).tolist() == expectation(original)["predictions"]


@given(
    st.sampled_from(["pca", "anonymize", "anonymize-hierarchy", "groups"]), st.randoms(use_true_random=True)
)
@settings(max_examples=60)
def test_an_inconsistent_release_trains_or_is_refused(tmp_path_factory, method, random):
    folder = shutil.copytree(CURRENT / method, tmp_path_factory.getbasetemp() / method, dirs_exist_ok=True)
    manifest = json.loads((folder / "release.json").read_text(encoding="utf-8"))
    node, name = random.choice(list(places(manifest)))
    node[name] = random.choice(spoilt(node[name]))
    (folder / "release.json").write_text(json.dumps(manifest))
    with suppress(InputError):
        assert len(veilfit.train(folder, classifier="auto" if method == "groups" else "c45").classes) == 3


def test_parquet_with_other_rows_than_stated_is_refused_on_opening(tmp_path):
    path = shutil.copytree(HERE / "2" / "noise", tmp_path / "release") / "data.parquet"
    pd.read_parquet(path).sample(1000, replace=True).to_parquet(path, index=False)
    with pytest.raises(InputError, match="1,000 rows instead of 60"):
        veilfit.load(tmp_path / "release")


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("release.json", lambda text: text.replace('"format": ', '"format": 99'), "Upgrade veilfit"),
        ("release.json", lambda text: text[:-20], "JSON cannot be read"),
        ("data.csv", lambda text: "".join(text.splitlines(True)[:-1]), "59 rows instead of 60"),
        ("data.csv", lambda text: text.replace("age", "years", 1), "differ in"),
        ("groups.csv", lambda text: text.replace("high", "hi", 1), "one column for each class"),
    ],
)
def test_a_damaged_release(tmp_path, file, change, cause):
    """Format 2 has no checksums, which would catch most of these first."""
    path = shutil.copytree(HERE / "2" / "groups", tmp_path / "release") / file
    path.write_text(change(path.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(InputError, match=cause):
        veilfit.train(tmp_path / "release")
