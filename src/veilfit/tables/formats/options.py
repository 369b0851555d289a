"""What a caller has said about how to read a file."""

import codecs
import io
from collections.abc import Sequence
from dataclasses import dataclass

from veilfit.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """`veilfit.read_table` describes the first four, and `open_source` the rest."""

    columns: Sequence[str] | None = None
    sheet: str | None = None
    encoding: str | None = None
    hidden: str | None = None
    strict: bool = False
    label: str | None = None
    public_attributes: bool = False
    titled: bool = True
    """Whether, under a guarantee, a title may stand above the header."""

    def __post_init__(self) -> None:
        if self.hidden not in (None, "skip", "read"):
            raise InputError('--hidden must be "skip" or "read".')
        try:
            io.TextIOWrapper(io.BytesIO(), codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(
                f'"{self.encoding}" is not a text encoding. Try utf-8, cp1252, gb18030 or utf-16.'
            ) from None
