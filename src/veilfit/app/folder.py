"""The working folder. Every path that the app reads, writes or gives to a job is checked here."""

import hashlib
import json
import os
import re
import secrets
import shutil
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, Any, cast

from veilfit.errors import InputError

TABLE_ENDINGS = (
    *(".csv", ".tsv", ".tab", ".txt", ".csv.gz", ".tsv.gz", ".xlsx", ".xlsm", ".parquet", ".pq", ".feather"),
    *(".arrow", ".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt"),
)
UPLOAD_BYTES = 500_000_000
_NAME_BYTES = 150
"""File systems allow 255, and the app adds endings."""


@dataclass(frozen=True)
class Folder:
    """Files are named by their path from `root`, with forward slashes."""

    root: Path

    def path(self, name: str) -> Path:
        """Return a file's place, or refuse one that lies outside, as through a link."""
        if not self.holds(name):
            raise InputError(f"{name} leads out of the working folder, and the app stays inside it.")
        return self.root / name

    def holds(self, name: str) -> bool:
        return "\0" not in name and Path(os.path.realpath(self.root / name)).is_relative_to(self.root)

    def has(self, name: str) -> bool:
        return self.holds(name) and os.path.exists(self.root / name)

    def is_taken(self, name: str) -> bool:
        return os.path.lexists(self.root / name)

    def is_copy(self, name: str, stream: IO[bytes]) -> bool:
        """Tell whether a file holds the same bytes as a stream, which is left at its start."""
        if not self.path(name).is_file():
            return False
        with self.path(name).open("rb") as file:
            ours, theirs = (
                hashlib.file_digest(cast(Any, each), "sha256").digest() for each in (file, stream)
            )
        stream.seek(0)
        return ours == theirs

    def files(self, endings: tuple[str, ...]) -> list[str]:
        """Name the files at the top of the folder that have one of some endings."""
        names = (name for name in os.listdir(self.root) if name.lower().endswith(endings))
        # Excel keeps a hidden ~$ file beside a workbook that is open.
        visible = (name for name in names if name.isprintable() and not name.startswith((".", "~$")))
        return sorted((n for n in visible if self.holds(n) and (self.root / n).is_file()), key=str.casefold)

    def unused(self, pattern: str, *others: str, taken: Collection[str] = ()) -> str:
        """Put for the "#" in `pattern` the lowest number that gives a new name, there and in the `others`."""
        candidates = ([_numbered(each, number) for each in (pattern, *others)] for number in count(1))
        return next(
            names[0]
            for names in candidates
            if not any(name in taken or self.is_taken(name) for name in names)
        )

    def read(self, name: str) -> dict[str, Any]:
        """Return what a JSON or TOML file holds, or nothing if there is no such file."""
        try:
            text = self.path(name).read_text(encoding="utf-8-sig")
            return tomllib.loads(text) if name.endswith(".toml") else dict(json.loads(text))
        except FileNotFoundError:
            return {}
        except InputError:
            raise
        except (ValueError, TypeError, RecursionError):
            raise InputError(
                f"{name} is damaged. Correct it, or delete it and enter its contents again."
            ) from None

    def write(self, name: str, contents: str | dict[str, Any] | IO[bytes]) -> None:
        """Replace a file in one step. Only its owner can read it."""
        target = self.path(name)
        target.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft = target.with_name(f".{secrets.token_hex(6)}.partial")
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
                if isinstance(contents, dict):
                    contents = json.dumps(contents, indent=1, default=lambda moment: moment.isoformat())
                if isinstance(contents, str):
                    stream.write(contents.encode(errors="replace"))
                else:
                    shutil.copyfileobj(contents, stream)
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)


def _numbered(pattern: str, number: int) -> str:
    """Replace the last "#", since a table's own name may have one."""
    return str(number).join(pattern.rsplit("#", 1))


def plain_name(uploaded: str) -> str:
    r"""Reduce the name that came with a file to one that is safe in any folder, keeping its letters.

    >>> plain_name("..\\..\\Zürich: 2024.csv"), plain_name("/etc/.-x.csv")
    ('Zürich_ 2024.csv', 'x.csv')
    """
    name = re.split(r"[/\\]", uploaded)[-1]
    name = "".join(c if c.isprintable() and c not in '<>:"|?*' else "_" for c in name)
    return name.encode()[-_NAME_BYTES:].decode(errors="ignore").lstrip(".-~ ")
