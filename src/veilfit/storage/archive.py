"""Keys and models on disk: a zip file of one JSON document and the .npy arrays that it points to."""

import json
import math
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from veilfit.errors import InputError
from veilfit.storage.state import State, Stored
from veilfit.tables import limits

FORMAT = 3
"""The version of the release, key and model formats. A reader opens its own and every earlier one."""

DOCUMENT_BYTES = 64_000_000
_DOCUMENT = "contents.json"
_ARRAY = "$array"
_MEMBERS = 10_000
_DEPTH = 16
_RATIO, _ALLOWANCE = 200, 64_000_000


def write_archive(path: Path, kind: str, state: State, *, private: bool = False) -> None:
    """Write a new file. The same state always gives the same bytes."""
    arrays: list[np.ndarray] = []

    def pointer(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A {type(value).__name__} cannot be stored.")
        arrays.append(value)
        return {_ARRAY: f"{len(arrays)}.npy"}

    document = json.dumps(
        {"veilfit": kind, "format": FORMAT, **state}, default=pointer, allow_nan=False
    ).encode()
    limits.check(len(document), DOCUMENT_BYTES, f"The {kind}", "bytes of names and settings")
    limits.check(
        sum(array.nbytes for array in arrays), limits.UNPACKED_BYTES - DOCUMENT_BYTES, f"The {kind}", "bytes"
    )
    descriptor = os.open(
        path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600 if private else 0o666
    )
    # Nothing is compressed, so no file of ours comes near the limit on expansion.
    with open(descriptor, "wb") as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), document)
        for number, array in enumerate(arrays, 1):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w") as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_archive(path: Path, wanted: str | None = None) -> tuple[str, Stored]:
    """Open a key or a model, and return which it is with its contents."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a {wanted or 'key or model'}.")
    try:
        stream = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        with stream, zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
            limits.check(len(members), _MEMBERS, path.name, "members")
            most = min(limits.UNPACKED_BYTES, max(_ALLOWANCE, _RATIO * path.stat().st_size))
            limits.check(sum(member.file_size for member in members), most, path.name, "bytes when unpacked")
            limits.check(archive.getinfo(_DOCUMENT).file_size, DOCUMENT_BYTES, path.name, "bytes of JSON")
            if any(
                member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members
            ):
                raise NotImplementedError
            with archive.open(_DOCUMENT) as document:
                stored = parse_document(document.read(DOCUMENT_BYTES), path.name, ("key", "model"))
            kind = stored.text("veilfit")
            if wanted not in (None, kind):
                raise InputError(f"{path.name} is a {kind}, not a {wanted}.")
            return kind, Stored(_with_arrays(stored.values, archive, set(), stored, 0), path.name)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        KeyError,
        EOFError,
        ValueError,
        RuntimeError,
        OSError,
        OverflowError,
    ):
        raise InputError(
            f"{path.name} is not a veilfit {wanted or 'key or model'}, or it is damaged or cut off. Ask for a new copy."
        ) from None


def parse_document(data: bytes, origin: str, kinds: tuple[str, ...]) -> Stored:
    """Parse the JSON of a release, key or model, and refuse a format that is newer than this veilfit."""
    try:
        values = json.loads(data)
    except (ValueError, RecursionError):
        values = None
    stored = Stored(values, origin)
    stored.require(isinstance(values, dict), "its JSON cannot be read")
    if (version := stored.integer("format", low=1)) > FORMAT:
        raise InputError(
            f"{origin} has format {version}, and this veilfit reads up to {FORMAT}. Upgrade veilfit."
        )
    stored.text("veilfit", kinds)
    return stored


def _with_arrays(value: Any, archive: zipfile.ZipFile, taken: set[str], file: Stored, depth: int) -> Any:
    if not isinstance(value, dict | list):
        return value
    file.require(depth < _DEPTH, "it is nested too deeply")
    if isinstance(value, list):
        return [_with_arrays(item, archive, taken, file, depth + 1) for item in value]
    if _ARRAY not in value:
        return {name: _with_arrays(item, archive, taken, file, depth + 1) for name, item in value.items()}
    name = Stored(value, file.origin).text(_ARRAY)
    file.require(name not in taken, "an array is used twice")
    taken.add(name)
    with archive.open(name) as member:
        file.require(npy.read_magic(member) == (1, 0), "an array has an unknown layout")
        try:
            shape, _, dtype = npy.read_array_header_1_0(member)
        except Exception:  # NumPy parses the header as Python, and lets the tokenizer's errors through.
            raise ValueError from None
        # NumPy allocates what the header claims, so hold the claim against the bytes that are there.
        size = archive.getinfo(name).file_size - member.tell()
        honest = min(shape, default=0) >= 0 and math.prod(shape) * dtype.itemsize == size
        file.require(
            dtype.kind in "fiub" and honest and max(shape, default=0) < 2**31,
            "an array does not match its header",
        )
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)
