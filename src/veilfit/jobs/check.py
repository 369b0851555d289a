"""The k and l of any table."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from veilfit.errors import InputError
from veilfit.releases.anonymity import Anonymity, measure
from veilfit.releases.manifest import MANIFEST
from veilfit.releases.release import Release, read_release
from veilfit.tables.reading import infer
from veilfit.tables.source import open_source
from veilfit.tables.spelling import find_name


def check(
    table: Any, *, quasi: Sequence[str] | str, sensitive: str | None = None, **reading: Any
) -> Anonymity:
    """Measure a table's k-anonymity and l-diversity. A missing value counts as a value of its own.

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
    return measure(infer(source, lenient=True).collect(), known, hidden)
