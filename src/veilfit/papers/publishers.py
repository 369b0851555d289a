"""Fetching each data set from its publisher, and deriving the table that the paper used."""

import gzip
import http.client
import io
import secrets
import subprocess
import urllib.request
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import fetch_kddcup99, fetch_openml, load_wine

UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_OPENML_BIOMED = 481
_TIMEOUT_SECONDS = 60


class FetchError(Exception):
    """A publisher could not be reached, or sent something else. The text is a reason, with no full stop."""


def fetch(name: str, folder: Path) -> None:
    """Write one of `datasets.FILES` under `folder`, whole or not at all."""
    target = folder / name
    draft = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        content = _RECIPES[name]()
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(gzip.compress(content, compresslevel=6) if name.endswith(".gz") else content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except (OSError, http.client.HTTPException) as error:
        raise FetchError(str(getattr(error, "reason", None) or error).rstrip(".")) from error
    except (ValueError, LookupError, subprocess.CalledProcessError) as error:
        raise FetchError("what arrived is not the published table") from error


def _download(path: str) -> bytes:
    with urllib.request.urlopen(f"{UCI}/{path}", timeout=_TIMEOUT_SECONDS) as response:
        content = response.read()
    if content.lstrip().startswith(b"<"):
        raise FetchError("a web page arrived instead of the table")
    if path.endswith(".Z"):  # Python's library has no reader for the format of Unix compress.
        return subprocess.run(["gzip", "-dc"], input=content, capture_output=True, check=True).stdout
    return content


def _uci(*paths: str, sep: str = ",") -> pd.DataFrame:
    parts = [pd.read_csv(io.BytesIO(_download(path)), sep=sep, header=None, na_values="?") for path in paths]
    return pd.concat(parts, ignore_index=True)


def _two_classes(features: pd.DataFrame, positive: pd.Series) -> bytes:
    table = pd.DataFrame(features.to_numpy(float)).rename(columns=lambda index: f"x{index + 1}")
    return table.assign(label=np.where(positive, 1, -1)).to_csv(index=False).encode()


def _pair(table: pd.DataFrame, positive: object, negative: object) -> bytes:
    """Keep the rows of two of the classes in the last column."""
    table = table[table.iloc[:, -1].isin([positive, negative])]
    if table.empty:
        raise ValueError("Neither class occurs.")
    return _two_classes(table.iloc[:, :-1], table.iloc[:, -1] == positive)


def _kdd99() -> bytes:
    cells, labels = fetch_kddcup99(percent10=True, return_X_y=True)
    return b"".join(
        b",".join(cell if isinstance(cell, bytes) else str(cell).encode() for cell in (*row, label)) + b"\n"
        for row, label in zip(cells, labels, strict=True)
    )


def _arrhythmia() -> bytes:
    # The 14th attribute is missing in most rows.
    table = _uci("arrhythmia/arrhythmia.data").drop(columns=13).dropna()
    return _two_classes(table.iloc[:, :-1], table.iloc[:, -1] == 1)


def _biomed() -> bytes:
    table = fetch_openml(data_id=_OPENML_BIOMED, as_frame=True).frame
    table = table[["Age_of_patient", "ml", "m2", "m3", "m4", "class"]].dropna()
    return _pair(table, "normal", "carrier")


def _spectf() -> bytes:
    table = _uci("spect/SPECTF.train", "spect/SPECTF.test")
    return _two_classes(table.iloc[:, 1:], table[0] == 1)


def _wine() -> bytes:
    features, cultivar = load_wine(return_X_y=True, as_frame=True)
    return _two_classes(features, cultivar > 0)


_RECIPES: dict[str, Callable[[], bytes]] = {
    "adult/adult.data.gz": lambda: _download("adult/adult.data"),
    "adult/adult.test.gz": lambda: _download("adult/adult.test"),
    "kdd99/kddcup.data_10_percent.gz": _kdd99,
    "meb/arrhythmia.csv": _arrhythmia,
    "meb/breast_cancer.csv": lambda: _pair(
        _uci("breast-cancer-wisconsin/breast-cancer-wisconsin.data").drop(columns=0), 4, 2
    ),
    "meb/biomed.csv": _biomed,
    "meb/sonar.csv": lambda: _pair(_uci("undocumented/connectionist-bench/sonar/sonar.all-data"), "M", "R"),
    "meb/pendigits.csv": lambda: _pair(_uci("pendigits/pendigits.tra"), 1, 0),
    "meb/waveform.csv": lambda: _pair(_uci("waveform/waveform.data.Z"), 0, 1),
    "meb/landsat.csv": lambda: _pair(
        _uci("statlog/satimage/sat.trn", "statlog/satimage/sat.tst", sep=" "), 1, 7
    ),
    "meb/spectf.csv": _spectf,
    "meb/wine.csv": _wine,
}
