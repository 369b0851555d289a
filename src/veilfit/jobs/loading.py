"""Opening a release, a key or a model."""

from pathlib import Path

from veilfit.models.model import Model, read_model
from veilfit.releases.key import Key, read_key
from veilfit.releases.release import Release, read_release
from veilfit.storage.archive import read_archive
from veilfit.storage.atomic import PathName


def load(path: PathName) -> Release | Key | Model:
    """Open a release's folder, a key or a model. Nothing in a file is ever run as code.

    A file that is damaged, or of a newer format, raises `InputError`.
    """
    if Path(path).is_dir():
        return read_release(Path(path))
    kind, stored = read_archive(Path(path))
    return read_key(stored) if kind == "key" else read_model(stored)


def open_model(path: PathName) -> Model:
    return read_model(read_archive(Path(path), "model")[1])
