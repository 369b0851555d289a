"""Proving that veilfit wrote a file, and that no one has changed it since.

A key or a model says what it is, and a release lists its files' checksums. Any other output, such as a CSV file,
looks like a user's own, so it gets a receipt: its kind and its SHA-256, kept outside its bytes.
"""

import hashlib
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from veilfit.storage.archive import DOCUMENT_BYTES

MANIFEST, COUNTS, SHEET = "release.json", "groups.csv", "README.md"
SHEET_TITLE = "# A veilfit release"

_ARCHIVES = ("key", "model")
_SELF_DESCRIBING = (*_ARCHIVES, "release", "budget")
_HEAD_BYTES = 256
_ATTRIBUTE = "user.veilfit"


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def checksums(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each file in a folder, by name."""
    return {path.name: sha256(path) for path in sorted(folder.iterdir()) if path.is_file()}


def _manifest(folder: Path) -> dict[str, Any] | None:
    path = folder / MANIFEST
    try:
        values = (
            json.loads(path.read_bytes())
            if path.is_file() and path.stat().st_size <= DOCUMENT_BYTES
            else None
        )
    except (OSError, ValueError, RecursionError):
        return None
    return values if isinstance(values, dict) and values.get("veilfit") == "release" else None


def is_release(folder: Path) -> bool:
    return _manifest(folder) is not None


def foreign_entries(folder: Path) -> list[str]:
    """Name what a folder holds besides a release's files as they were written."""
    manifest = _manifest(folder)
    written = manifest["sha256"] if manifest and isinstance(manifest.get("sha256"), dict) else {}
    known = (".DS_Store", MANIFEST) if manifest else (".DS_Store",)

    def is_ours(entry: Path) -> bool:
        return entry.name in known or (entry.name in written and written[entry.name] == sha256(entry))

    return sorted(entry.name for entry in folder.iterdir() if not (entry.is_file() and is_ours(entry)))


def is_earlier_output(path: Path, kind: str) -> bool:
    """Tell whether veilfit wrote a file as this kind."""
    if not path.is_file():
        return False
    if kind in _ARCHIVES:
        # The first member's name follows a header of 30 bytes. So a file that was cut off is known too.
        start = rb'PK\x03\x04.{26}contents\.json\{"veilfit": "%b"' % kind.encode()
        return re.match(start, _head(path), re.DOTALL) is not None
    receipts = _receipts(path)
    return bool(receipts) and receipt(path, kind) in receipts


def receipt(path: Path, kind: str) -> bytes | None:
    """Return what will prove that a file is as it was written, or None for a kind that proves this itself."""
    return None if kind in _SELF_DESCRIBING else f"{kind} {sha256(path)}\n".encode()


def keep_receipt(path: Path, text: bytes) -> None:
    """Attach a receipt to its file. Where the system has no extended attributes, hide it beside the file."""
    if sys.platform == "linux":
        with suppress(OSError):
            return os.setxattr(path, _ATTRIBUTE, text)
    # The output is whole by now. Without a receipt, it merely cannot be replaced.
    with suppress(OSError):
        _beside(path).unlink(missing_ok=True)
        with open(_beside(path), "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
            stream.write(text)
    return None


def _receipts(path: Path) -> list[bytes]:
    found = []
    with suppress(OSError):
        found += [_head(_beside(path))] if _beside(path).is_file() else []
    if sys.platform == "linux":
        with suppress(OSError):
            found.append(os.getxattr(path, _ATTRIBUTE))
    return found


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.receipt")


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)
