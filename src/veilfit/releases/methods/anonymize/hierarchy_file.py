"""Reading a hierarchy in ARX's format: a line for each value, from the value to its most general node."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from veilfit.errors import InputError
from veilfit.releases.methods.anonymize.tree import MOST_LEVELS, ROOT, Floats, Node, Tree
from veilfit.tables import limits
from veilfit.tables.formats.text import TextFile
from veilfit.tables.schema import Column
from veilfit.tables.spelling import ALWAYS_MISSING, MISSING_UNLESS_CATEGORY, category_positions, fold
from veilfit.tables.types.conversion import typed

MOST_CHARACTERS = 50_000_000


@dataclass(frozen=True)
class HierarchyFile:
    name: str
    values: tuple[str, ...]
    paths: tuple[tuple[str, ...], ...]
    """From the root to each value. That of a missing value stops at its parent, since a cell cannot name it."""

    def numbers(self, column: Column) -> Floats:
        """Read the values as a column's cells are read."""
        return column.numbers(pd.DataFrame({column.name: typed(pa.array(self.values), column)}))

    def respelled(self, spellings: Sequence[str]) -> "HierarchyFile":
        """Name values as a table spells them. A spreadsheet may have taken the zeros from 02134 in only one file."""
        places = category_positions(spellings, self.values)
        taken = {fold(name) for path in self.paths for name in path}
        new = {
            self.values[place]: name
            for name, place in zip(spellings, places, strict=True)
            if place >= 0 and (fold(name) not in taken or fold(name) == fold(self.values[place]))
        }
        paths = (
            (*path[:-1], new.get(value, value)) if path[-1] == value else path
            for value, path in zip(self.values, self.paths, strict=True)
        )
        return replace(self, values=tuple(new.get(value, value) for value in self.values), paths=tuple(paths))

    def tree(self, numbers: Floats) -> Tree:
        return Tree.of(
            [Node(name, number, number) for name in path]
            for path, number in zip(self.paths, numbers.tolist(), strict=True)
        )

    def holds_codes(self) -> bool:
        """Tell whether the values must be matched as text: they are not dates, nor numbers in bands."""
        real = np.array(
            [fold(value) not in ALWAYS_MISSING | MISSING_UNLESS_CATEGORY for value in self.values]
        )
        dates = (Column("", "datetime", day_first=first) for first in (False, True))
        if any(not np.isnan(self.numbers(column)[real]).any() for column in dates):
            return False
        for decimal in ".,":
            numbers = self.numbers(Column("", "number", decimal=decimal))
            ordered = np.unique(numbers[real])
            # 250.1 and 250.10 are two codes.
            if not np.isnan(ordered).any() and len(ordered) == len(set(np.array(self.values)[real])):
                tree = self.tree(numbers)
                own = np.sort(
                    [
                        tree.places[fold(path[-1])]
                        for path, is_real in zip(self.paths, real, strict=True)
                        if is_real
                    ]
                )
                below = np.searchsorted(own, tree.stops) - np.searchsorted(own, np.arange(len(tree)))
                between = np.searchsorted(ordered, tree.ranges[:, 1], "right") - np.searchsorted(
                    ordered, tree.ranges[:, 0]
                )
                return bool((between > below).any())
        return True


def read_hierarchy(path: Path, column: str) -> HierarchyFile:
    origin = f'The hierarchy of "{column}", {path.name},'
    lines = _lines(path, origin)
    paths = {
        number: [name for name in reversed(fields) if fold(name) not in ALWAYS_MISSING]
        for number, fields in lines.items()
    }
    tops = {fold(names[0]): names[0] for names in paths.values() if names}
    root = next(iter(tops.values())) if len(tops) == 1 else ROOT
    parents: dict[str, tuple[str | None, int]] = {fold(root): (None, next(iter(lines)))}
    for number, names in paths.items():
        # ARX repeats a name to fill the levels that a short branch lacks.
        names[:] = [root, *(name for above, name in pairwise([root, *names]) if fold(name) != fold(above))]
        for above, name in pairwise(names):
            parent, first = parents.setdefault(fold(name), (fold(above), number))
            if parent != fold(above):
                raise InputError(
                    f"{origin} line {number:,}, gives the node in field {lines[number].index(name) + 1} another "
                    f"parent than line {first:,} does. A node has one parent, so correct it or rename one of the two."
                )
    return HierarchyFile(
        path.name, tuple(fields[0] for fields in lines.values()), tuple(map(tuple, paths.values()))
    )


def _lines(path: Path, origin: str) -> dict[int, list[str]]:
    """Return the fields of each line that is not blank, by its number."""
    if not path.is_file():
        raise InputError(
            f"{origin} is not a file. Give a file's path, or one of the rules prefix, bands:WIDTH and date."
        )
    try:
        with TextFile.at(path, None).open() as stream:
            text = stream.block(MOST_CHARACTERS + 1)
    except (InputError, OSError):
        raise InputError(f"{origin} cannot be read as text. Save it as CSV in UTF-8.") from None
    limits.check(len(text), MOST_CHARACTERS, origin, "characters")
    # Where two separators fit alike, the commas are part of the nodes, as in "[10, 20[".
    readings = (_split(text, separator, origin) for separator in "\t;,")
    lines = max(readings, key=lambda lines: sum(len(fields) > 1 for fields in lines.values()))
    if not lines:
        raise InputError(f"{origin} is empty.")
    first = next(iter(lines))
    for number, fields in lines.items():
        if len(fields) < 2:
            raise InputError(
                f"{origin} line {number:,}, has only one field. Give the value and then each more general "
                "node, separated by semicolons or commas."
            )
        if len(fields) != len(lines[first]):
            raise InputError(
                f"{origin} line {number:,}, has {len(fields)} fields, and line {first:,} has {len(lines[first])}. "
                "Give every line all the levels; a short branch may repeat a name."
            )
    limits.check(len(lines[first]), MOST_LEVELS, origin, "levels")
    return lines


def _split(text: str, separator: str, origin: str) -> dict[int, list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        records = ((reader.line_num, [field.strip() for field in record]) for record in reader)
        return {number: fields for number, fields in records if any(fields)}
    except csv.Error:
        raise InputError(f"{origin} line {reader.line_num:,}, is too long or has an open quote.") from None
