import io
import json
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy

from veilfit import InputError
from veilfit.storage.archive import FORMAT, read_archive, write_archive

START = {"veilfit": "model", "format": FORMAT}
POINTER = {**START, "weights": {"$array": "1.npy"}}


def array_bytes(array, **options):
    np.save(stream := io.BytesIO(), array, **options)
    return stream.getvalue()


def claiming(shape):
    npy.write_array_header_1_0(
        stream := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return stream.getvalue()


def test_is_plain_json_and_npy_and_repeatable(tmp_path):
    for name in "ab":
        write_archive(tmp_path / name, "model", {"weights": np.arange(3.0)})
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    with np.load(tmp_path / "a", allow_pickle=False) as members:
        assert json.loads(members["contents.json"]) == POINTER
        assert members["1"].tolist() == [0, 1, 2]
    assert read_archive(tmp_path / "a")[1].floats("weights", (3,)).tolist() == [0, 1, 2]


FAULTY = {
    "newer": ({**START, "format": FORMAT + 1}, b"", "Upgrade veilfit"),
    "a key": ({**START, "veilfit": "key"}, b"", "is a key, not a model"),
    "not an object": ("[1]", b"", "JSON cannot be read"),
    "nested past Python's limit": ("[" * 200_000, b"", "JSON cannot be read"),
    "nested": ({**START, "a": json.loads("[" * 50 + "]" * 50)}, b"", "nested too deeply"),
    "absent array": ({**START, "a": {"$array": "2.npy"}}, b"", "damaged"),
    "array used twice": ({**POINTER, "b": {"$array": "1.npy"}}, array_bytes(np.ones(2)), "used twice"),
    "objects": (POINTER, array_bytes(np.array([{}]), allow_pickle=True), "does not match its header"),
    "huge header": (POINTER, claiming((10**6, 10**6)), "does not match its header"),
    "huge and empty": (POINTER, claiming((10**12, 0)), "does not match its header"),
    "expands": (POINTER, None, "bytes when unpacked"),
}


@pytest.mark.parametrize("fault", FAULTY)
def test_refuses(tmp_path, fault):
    document, array, cause = FAULTY[fault]
    with zipfile.ZipFile(tmp_path / "a", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("contents.json", document if isinstance(document, str) else json.dumps(document))
        archive.writestr("1.npy", bytes(70_000_000) if array is None else array)
    with pytest.raises(InputError, match=cause):
        read_archive(tmp_path / "a", "model")
