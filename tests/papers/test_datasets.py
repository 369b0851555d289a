"""Fetching is tested against a server on the loopback address, with stand-ins for scikit-learn's fetchers."""

import gzip
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from veilfit import InputError
from veilfit.papers import datasets, publishers


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def offline(**_):
    raise URLError("no route to host")


@pytest.fixture(autouse=True)
def publish(tmp_path, monkeypatch):
    """Replace every publisher, and give a function that puts a file on the server."""
    site = tmp_path / "site"
    site.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(publishers, "UCI", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(publishers, "fetch_kddcup99", offline)
    monkeypatch.setattr(publishers, "fetch_openml", offline)

    def put(path, content):
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_bytes(content)

    yield put
    server.shutdown()
    server.server_close()


def text(table, sep=","):
    return table.to_csv(header=False, index=False, sep=sep, na_rep="?").encode()


def as_published(name, table):
    """Undo a set's derivation, by its publisher's description of the files."""
    X, positive = table.drop(columns="label").copy(), table["label"] == 1

    def classed(one, other, *dropped):
        return pd.concat([X.assign(c=np.where(positive, one, other)), *(X[:5].assign(c=c) for c in dropped)])

    if name == "arrhythmia":
        whole = pd.concat([classed(1, 10), X[:5].assign(x11=np.nan, c=1)])
        whole.insert(13, "x14", np.nan)
        return {"arrhythmia/arrhythmia.data": text(whole)}
    if name == "spectf":
        whole = pd.concat([positive.astype(int), X], axis=1)
        return {"spect/SPECTF.train": text(whole[:80]), "spect/SPECTF.test": text(whole[80:])}
    return {
        "breast_cancer": {
            "breast-cancer-wisconsin/breast-cancer-wisconsin.data": text(classed(4, 2).reset_index())
        },
        "sonar": {"undocumented/connectionist-bench/sonar/sonar.all-data": text(classed("M", "R"))},
        "pendigits": {"pendigits/pendigits.tra": text(classed(1, 0, 8)).replace(b",", b", ")},
        "waveform": {"waveform/waveform.data.Z": gzip.compress(text(classed(0, 1, 2)), 1)},
        "landsat": {
            "statlog/satimage/sat.trn": text(classed(1, 7)[:2000], " "),
            "statlog/satimage/sat.tst": text(classed(1, 7, 3)[2000:], " "),
        },
        "wine": {},
    }[name]


@pytest.mark.parametrize("name", [name for name in datasets.MEB_SETS if name != "biomed"])
def test_each_small_set_is_derived_from_its_publishers_layout(name, data_dir, publish):
    expected = datasets.load_meb(name, data_dir)
    for path, content in as_published(name, expected).items():
        publish(path, content)
    assert_array_equal(datasets.load_meb(name, None), expected)


def test_biomed_loses_its_identifiers_and_incomplete_rows(data_dir, monkeypatch):
    expected = datasets.load_meb("biomed", data_dir)
    frame = expected.set_axis(["Age_of_patient", "ml", "m2", "m3", "m4", "class"], axis=1)
    frame = pd.concat([frame, frame[:15].assign(m3=np.nan)]).assign(Observation_number=1)
    frame["class"] = frame["class"].map({1: "normal", -1: "carrier"}).astype("category")
    monkeypatch.setattr(publishers, "fetch_openml", lambda **_: SimpleNamespace(frame=frame))
    assert_array_equal(datasets.load_meb("biomed", None), expected)


def test_kdd99_is_written_back_as_the_contests_text(monkeypatch):
    cells, labels = np.array([[0, b"tcp", 0.11]], dtype=object), np.array([b"smurf."], dtype=object)
    monkeypatch.setattr(publishers, "fetch_kddcup99", lambda **_: (cells, labels))
    (path,) = datasets.locate([datasets.KDD99_FILE], None)
    assert gzip.decompress(path.read_bytes()) == b"0,tcp,0.11,smurf.\n"


def test_adult_is_fetched_once_and_then_read_from_the_cache(data_dir, adult, publish):
    for name in datasets.ADULT_FILES:
        publish(name.removesuffix(".gz"), gzip.decompress((data_dir / name).read_bytes()))
    datasets.locate(datasets.ADULT_FILES, None)
    publish("adult/adult.data", b"changed")
    pd.testing.assert_frame_equal(datasets.load_adult(None), pd.concat(adult, ignore_index=True))


def test_offline_the_message_names_every_file_to_supply():
    with pytest.raises(InputError, match=r"no route.*10_percent.gz.*biomed.csv.*--data"):
        datasets.locate([datasets.KDD99_FILE, "meb/biomed.csv"], None)


@pytest.mark.parametrize("content", [None, b"", b"<html>Sign in</html>", b"not,the\ntable,either\n"])
def test_a_failed_download_leaves_nothing_in_the_cache(publish, content):
    if content is not None:
        publish("pendigits/pendigits.tra", content)
    with pytest.raises(InputError, match=r"Could not fetch meb/pendigits\.csv"):
        datasets.load_meb("pendigits", None)
    assert not list(datasets.cache_folder().rglob("*.*"))


@pytest.mark.parametrize("content", ["", "a,label\n1,1\n", "a,label\nword,1\n", ("1," * 13 + "1\n") * 179])
def test_a_file_that_is_not_the_published_table_is_refused(tmp_path, content):
    (tmp_path / "meb").mkdir()
    (tmp_path / "meb/wine.csv").write_text(content)
    with pytest.raises(InputError, match="not the published data set"):
        datasets.load_meb("wine", tmp_path)
