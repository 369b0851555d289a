"""The k and l of any table."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from veilfit.errors import InputError, warn
from veilfit.releases.methods.anonymize.anonymity import Anonymity, measure
from veilfit.releases.release import Release, read_release
from veilfit.storage.recognition import MANIFEST
from veilfit.tables.reading import infer
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import open_source
from veilfit.tables.spelling import find_name, fold


def check(
    table: Any, *, quasi: Sequence[str] | str, sensitive: str | None = None, **reading: Any
) -> Anonymity:
    """Measure a table's k-anonymity and l-diversity. A missing value counts as a value of its own.

    Quasi-identifiers are compared as they are written, but for letter case and spacing.

    Parameters
    ----------
    table : Release, path or table
    quasi : list of str
        The columns that someone could know about a person.
    sensitive : str, optional
        The column whose diversity is counted.
    **reading
        The options of `read_table`.

    Examples
    --------
    >>> table = {"age": ["[1, 5]", "[1, 5]", "[6, 9]", "[6, 9]"], "ill": ["flu", "cold", "flu", "flu"]}
    >>> check(table, quasi="age", sensitive="ill").to_dict()
    {'k': 2, 'l': 1, 'classes': 2}
    """
    if isinstance(table, str | PathLike) and (Path(table) / MANIFEST).exists():
        table = read_release(Path(table))
    source = open_source(table.table if isinstance(table, Release) else table, **reading)
    known = [
        find_name(name, source.names, "--quasi") for name in ([quasi] if isinstance(quasi, str) else quasi)
    ]
    if not known:
        raise InputError("Name at least one quasi-identifier with --quasi.")
    hidden = None if sensitive is None else find_name(sensitive, source.names, "--sensitive")
    # Declared bounds and categories would clip and pool values that the table shows apart, and overstate k.
    declared = {name: replace(d, bounds=None, categories=None) for name, d in source.declared.items()}
    source = replace(
        source, names=[name for name in source.names if name in (*known, hidden)], declared=declared
    )
    dataset = infer(source, lenient=True)
    # Reading two cells as one value raises k and lowers l, so each is counted in the way that claims less.
    typed = dataset.collect()
    written = replace(
        dataset, schema=Schema(tuple(Column(name, "category") for name in set(known)))
    ).collect()
    exact = measure(written, known, None)
    folded = pd.DataFrame({place: written[name].map(fold, "ignore") for place, name in enumerate(known)})
    cells = list(folded.columns)
    found = measure(
        folded.assign(sensitive=typed[hidden]) if hidden else folded, cells, hidden and "sensitive"
    )
    if exact.k < found.k:
        warn(f"If values that differ only in letter case or spacing mean different things, k is {exact.k:,}.")
    if (by_value := measure(typed, known, None)).k > found.k:
        warn(
            "Some numbers, dates or missing values are written in two ways, such as 250.1 and 250.10, and count as "
            f"different. Written in one way, they would give k = {by_value.k:,}."
        )
    return found
