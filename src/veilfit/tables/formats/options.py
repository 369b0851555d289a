"""What a caller has said about how to read a file."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """`veilfit.read_table` describes the first three, and `open_source` the rest."""

    columns: Sequence[str] | None = None
    sheet: str | None = None
    encoding: str | None = None
    strict: bool = False
    label: str | None = None
    public_attributes: bool = False
