"""Text files, gzipped or not, read in blocks of whole lines."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from veilfit.errors import InputError
from veilfit.tables import limits

BLOCK_CHARACTERS = 4_000_000


class Lines:
    """An open text file that counts its lines and keeps to the limits."""

    def __init__(self, stream: TextIO, name: str, most: float) -> None:
        self._stream, self._name, self._left = stream, name, most
        self.count = 0
        """The lines read so far."""

    def block(self, characters: int = BLOCK_CHARACTERS) -> str:
        """Read about this many characters, up to the end of a line. Gives "" at the end of the file."""
        start, rest = self._stream.read(characters), self._stream.readline(limits.LINE_LENGTH + 1)
        # Files that were joined end to end have a byte-order mark at each joint.
        text = (start + rest).replace("\ufeff", "")
        if text and not text.endswith("\n"):
            text += "\n"
        if "\0" in text:
            raise InputError(
                f"{self._name} holds NUL characters, so it is not plain text. If it is UTF-16, pass --encoding utf-16."
            )
        self.count += text.count("\n")
        self._left -= len(text)
        if len(rest) > limits.LINE_LENGTH:
            raise InputError(
                f"{self._name} line {self.count:,} is longer than {limits.LINE_LENGTH:,} characters."
            )
        if self._left < 0:
            raise InputError(
                f"{self._name} unpacks to more than {limits.GZIP_RATIO} times its size, which is the limit. "
                "If you trust it, unpack it first."
            )
        return text

    def __iter__(self) -> Iterator[str]:
        return iter(lambda: self.block(0), "")


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str | None
    """None for UTF-8, or for what a byte-order mark says."""
    gzipped: bool

    @classmethod
    def at(cls, path: Path, encoding: str | None) -> "TextFile":
        with path.open("rb") as stream:
            return cls(path, encoding, stream.read(2) == b"\x1f\x8b")

    @property
    def size(self) -> int:
        return self.path.stat().st_size * (10 if self.gzipped else 1)

    def first_bytes(self, count: int) -> bytes:
        """Return the start of the file, unpacked."""
        with self._bytes() as stream:
            return stream.read(count)

    @contextmanager
    def open(self) -> Iterator[Lines]:
        most = max(limits.GZIP_ALLOWANCE, limits.GZIP_RATIO * self.path.stat().st_size)
        encoding = self.encoding or json.detect_encoding(self.first_bytes(4))
        try:
            with self._bytes() as stream, io.TextIOWrapper(stream, encoding) as text:
                yield Lines(text, self.path.name, most)
        except UnicodeError:
            raise InputError(
                f"{self.path.name} is not {encoding} text. Name its encoding with --encoding (such as cp1252, "
                "gb18030 or utf-16), or save it as UTF-8."
            ) from None

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        try:
            with (gzip.open if self.gzipped else open)(self.path, "rb") as stream:
                yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{self.path.name} is a damaged or cut-off gzip file.") from None
