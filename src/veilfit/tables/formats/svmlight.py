"""svmlight files: a label, then index:value pairs."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from veilfit.errors import InputError, warn
from veilfit.tables import limits
from veilfit.tables.cells import Cells
from veilfit.tables.formats.memory import LABEL_NAME, sparse_columns
from veilfit.tables.formats.text import TextFile

_RECORD = re.compile(r"[+-]?[\d.]+(\s+(qid|\d+):[^\s,;]+)*\s*(#.*)?")
_HUGE_TAIL = re.compile(r"[ \t][1-9][0-9]{9,}:[^\r\n]*")
"""A line from its first index of a billion or more, which the parser may not hold."""


def index_of(name: str) -> int | None:
    """Return the index that a column's name stands for, if it is such a name and within the limit."""
    is_index = re.fullmatch(r"x(0|[1-9][0-9]{0,8})", name) and int(name[1:]) <= limits.SPARSE_COLUMNS
    return int(name[1:]) if is_index else None


def is_svmlight(name: str, head: str) -> bool:
    """Tell the format by its first lines, or by the file's name where they hold no pair."""
    lines = [line.strip() for line in head.split("\n", 20)[:20] if line.strip() and not line.startswith("#")]
    records = [line for line in lines if _RECORD.fullmatch(line)]
    if not records or (records[0] != lines[0] and 2 * len(records) <= len(lines)):
        return False
    return any(":" in line for line in records) or re.search(r"\.(svm|libsvm|svmlight)\b", name) is not None


def _matrices(file: TextFile, any_index: bool, lenient: bool) -> Iterator[tuple[Any, Any]]:
    from sklearn.datasets import load_svmlight_file

    with file.open() as lines:
        for text in iter(lines.block, ""):
            text = _HUGE_TAIL.sub(" 1000000000:1", text) if any_index else text
            try:
                yield load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
            except (ValueError, OverflowError):
                fault = (
                    f"{file.path.name} has a line, at or before line {lines.count:,}, that is not a label "
                    "followed by index:value pairs in rising order."
                )
                if not lenient:
                    raise InputError(fault) from None
                warn(f"{fault} What cannot be read counts as missing.")
                mended = b"\n".join(map(_mended, text.encode().split(b"\n")))
                yield load_svmlight_file(io.BytesIO(mended), zero_based=True)


def _mended(line: bytes) -> bytes:
    """Rewrite a line with NaN for what is no number, and without what is no pair. A sound one keeps its meaning."""
    if not (words := line.partition(b"#")[0].split()):
        return b""
    pairs = {}
    for word in words[1:]:
        index, colon, value = word.partition(b":")
        with suppress(ValueError):
            if colon and 0 <= int(index) < 2**31:
                pairs[int(index)] = _number(value)
    return b" ".join([b"%a" % _number(words[0]), *(b"%d:%a" % pair for pair in sorted(pairs.items()))])


def _number(text: bytes) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


@dataclass(frozen=True)
class SvmlightPart:
    """Index i is the column "xi", so files that count from 0 and from 1 both keep their meaning."""

    file: TextFile
    first: int
    width: int
    any_index: bool = False
    """Whether the file was opened without a look at its indexes. Those outside the columns are left out."""
    lenient: bool = False
    """Whether a label or value that cannot be read is missing, and not a reason to refuse the file."""

    @classmethod
    def open(cls, file: TextFile, lenient: bool) -> "SvmlightPart":
        first, width = 1, 2
        for matrix, _ in _matrices(file, False, lenient):
            first, width = min(first, int(matrix.indices.min(initial=1))), max(width, matrix.shape[1])
            limits.check(width - 1, limits.SPARSE_COLUMNS, file.path.name, "columns")
        return cls(file, first, width, lenient=lenient)

    @property
    def names(self) -> list[str]:
        return [*(f"x{index}" for index in range(self.first, self.width)), LABEL_NAME]

    @property
    def size(self) -> int:
        return self.file.size

    def index_ranges(self) -> Iterator[NDArray[np.int64]]:
        """Yield, for each batch, its rows' least indexes and their greatest. A row with none has 1 and 0."""
        for matrix, _ in _matrices(self.file, self.any_index, self.lenient):
            ends, filled = matrix.indptr, np.diff(matrix.indptr) > 0
            ranges = np.repeat([[1], [0]], len(filled), axis=1)
            ranges[:, filled] = matrix.indices[ends[:-1][filled]], matrix.indices[ends[1:][filled] - 1]
            yield ranges

    def batches(self) -> Iterator[Cells]:
        before = 0
        for matrix, labels in _matrices(self.file, self.any_index, self.lenient):
            matrix.resize((len(labels), self.width))
            columns = [*sparse_columns(matrix[:, self.first :]), pa.array(labels, from_pandas=True)]
            lines = before + 1 + np.arange(len(labels))
            if len(labels):
                yield Cells(dict(zip(self.names, columns, strict=True)), lines, f"{self.file.path.name} row")
            before += len(labels)
