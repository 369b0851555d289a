"""The papers' data sets, from a folder that the user gives or from a cache that fills itself.

Both are laid out as `FILES` says. Every table is checked against its published size, so that a wrong or
truncated file cannot pass for a failure to reproduce.
"""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from veilfit import progress
from veilfit.errors import InputError, listing
from veilfit.papers import publishers

ADULT_FILES = ("adult/adult.data.gz", "adult/adult.test.gz")
KDD99_FILE = "kdd99/kddcup.data_10_percent.gz"

MEB_SETS = {
    "arrhythmia": (420, 278, 237),
    "breast_cancer": (699, 9, 241),
    "biomed": (194, 5, 127),
    "sonar": (208, 60, 111),
    "pendigits": (1559, 16, 779),
    "waveform": (3304, 21, 1657),
    "landsat": (3041, 36, 1533),
    "spectf": (267, 44, 212),
    "wine": (178, 13, 119),
}
"""The second paper's Table 1: each set's rows, features, and rows of class 1."""

FILES = {"adult": ADULT_FILES, "kdd99": (KDD99_FILE,), "meb": tuple(f"meb/{name}.csv" for name in MEB_SETS)}
"""The files that each experiment reads."""

_ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week", "native-country"),
    "income",
]
_KDD99_CLASSES = {
    "normal": ("normal",),
    "dos": ("back", "land", "neptune", "pod", "smurf", "teardrop"),
    "probing": ("ipsweep", "nmap", "portsweep", "satan"),
    "r2l": ("ftp_write", "guess_passwd", "imap", "multihop", "phf", "spy", "warezclient", "warezmaster"),
    "u2r": ("buffer_overflow", "loadmodule", "perl", "rootkit"),
}


def load_adult(data: Path | None) -> pd.DataFrame:
    """Return all 48,842 rows of Adult. The label is "income"."""
    train, test = locate(ADULT_FILES, data)
    options = {"header": None, "skipinitialspace": True, "na_values": "?", "comment": "|"}
    parts = [_read(train, (32_561, 15), **options), _read(test, (16_281, 15), **options)]
    table = pd.concat(parts, ignore_index=True).set_axis(_ADULT_COLUMNS, axis=1)
    return table.assign(income=table["income"].astype(str).str.rstrip("."))


def load_kdd99(data: Path | None) -> pd.DataFrame:
    """Return KDD Cup 99's 10% file as "x1" to "x41", and "label" as one of five classes."""
    (path,) = locate([KDD99_FILE], data)
    table = _read(path, (494_021, 42), header=None, dtype=dict.fromkeys((1, 2, 3, 41), "category"))
    classes = {f"{attack}.": name for name, attacks in _KDD99_CLASSES.items() for attack in attacks}
    labels = table.pop(41).astype(object).map(classes)
    _require(labels.notna().all(), path, "it has a label that is not one of the 23")
    return table.rename(columns=lambda index: f"x{index + 1}").assign(label=labels)


def load_meb(name: str, data: Path | None) -> pd.DataFrame:
    """Return one of `MEB_SETS`: unscaled features, then "label", 1 or -1. breast_cancer has 16 empty cells."""
    (path,) = locate([f"meb/{name}.csv"], data)
    rows, features, positives = MEB_SETS[name]
    table = _read(path, (rows, features + 1), dtype=float)
    counts = table["label"].value_counts().to_dict() if table.columns[-1] == "label" else {}
    _require(
        counts == {1: positives, -1: rows - positives},
        path,
        f'its last column should be "label", with 1 in {positives:,} rows and -1 in the rest',
    )
    return table.astype({"label": int})


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "veilfit"


def locate(files: Sequence[str], data: Path | None) -> list[Path]:
    """Return the files' paths in `data`; or without it in the cache, fetching those that it lacks."""
    folder = cache_folder() if data is None else data
    missing = [name for name in files if not (folder / name).is_file()]
    if missing and data is not None:
        raise InputError(
            f"The folder {data} lacks {listing(missing, most=len(missing))}. "
            "Add what is missing, or leave out --data to fetch it from the publishers."
        )
    for done, name in enumerate(missing):
        try:
            with progress.task(f"Fetching {name}"):
                publishers.fetch(name, folder)
        except publishers.FetchError as error:
            raise InputError(
                f"Could not fetch {name}: {error}. Put {listing(missing[done:], most=len(missing))} in {folder}, "
                "or pass --data with a folder that holds the data sets under those names."
            ) from None
    return [folder / name for name in files]


def _read(path: Path, shape: tuple[int, int], **options: Any) -> pd.DataFrame:
    try:
        table = pd.read_csv(path, **options)
    except (OSError, EOFError, ValueError, zlib.error):
        table = None
    _require(table is not None, path, "it cannot be read as that table")
    found = "{:,} rows and {:,} columns".format(*table.shape)
    _require(table.shape == shape, path, f"it has {found}, not {shape[0]:,} and {shape[1]:,}")
    return table


def _require(condition: object, path: Path, fault: str) -> None:
    if not condition:
        raise InputError(f"{path} is not the published data set: {fault}. Replace the file, or delete it.")
