"""The k, l and t of any table."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from veilfit.errors import InputError, one_or_more, warn
from veilfit.releases.manifest import Manifest
from veilfit.releases.methods.anonymize.anonymity import Anonymity, Sensitive, classes_of, measure
from veilfit.releases.release import Release, read_release
from veilfit.storage.recognition import MANIFEST
from veilfit.tables.dataset import Dataset
from veilfit.tables.identifiers.gate import warn_of_repeated_ids
from veilfit.tables.reading import infer
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.source import Source, open_source
from veilfit.tables.spelling import find_name, fold


def check(
    table: Any,
    *,
    quasi: Sequence[str] | str,
    sensitive: str | None = None,
    person: str | None = None,
    **reading: Any,
) -> Anonymity:
    """Measure a table's k-anonymity, l-diversity and t-closeness, and its risk of re-identification.

    Quasi-identifiers are compared as they are written, but for letter case and spacing; a missing one counts as a
    value of its own. A row that has only asterisks in all of them is suppressed, and is in no class.

    Parameters
    ----------
    table : Release, path or table
    quasi : list of str
        The columns that someone could know about a person.
    sensitive : str, optional
        The column on which l and t are measured. Its missing values do not count.
    person : str, optional
        Rows with one value in this column are one person. Then k and the risk count people.
    **reading
        The options of `read_table`.

    Examples
    --------
    >>> table = {"age": ["[1, 5]", "[1, 5]", "[6, 9]", "[6, 9]"], "ill": ["flu", "cold", "flu", "flu"]}
    >>> found = check(table, quasi="age", sensitive="ill")
    >>> found.k, found.l, found.t, found.risk.highest
    (2, 1, 0.25, 0.5)
    """
    if isinstance(table, str | PathLike) and (Path(table) / MANIFEST).exists():
        table = read_release(Path(table))
    manifest = table.manifest if isinstance(table, Release) else None
    source = open_source(table.table if manifest else table, person=person, **reading)
    warn_of_repeated_ids(source)
    known = [find_name(name, source.names, "--quasi") for name in one_or_more(quasi)]
    if not known:
        raise InputError("Name at least one quasi-identifier with --quasi.")
    hidden = None if sensitive is None else find_name(sensitive, source.names, "--sensitive")
    dataset = _read(source, known, hidden, manifest)
    people = None if person is None else dataset.people()
    # Reading two cells as one value raises k and lowers l, so each is counted in the way that claims less.
    typed = dataset.collect()
    written = replace(
        dataset, schema=Schema(tuple(Column(name, "category") for name in set(known)))
    ).collect()
    starred = np.logical_and.reduce(
        [written[name].map(lambda text: not text.strip("*"), "ignore").eq(True) for name in known]
    )
    found = measure(
        classes_of(written[name].map(fold, "ignore") for name in known),
        None if hidden is None else Sensitive.of(dataset.schema[hidden], typed),
        people,
        starred,
    )
    exact, by_value = (
        measure(classes_of(rows[n] for n in known), None, people, starred) for rows in (written, typed)
    )
    if exact.k < found.k:
        warn(f"If values that differ only in letter case or spacing mean different things, k is {exact.k:,}.")
    if by_value.k > found.k:
        warn(
            "Some numbers, dates or missing values are written in two ways, such as 250.1 and 250.10, and count as "
            f"different. Written in one way, they would give k = {by_value.k:,}."
        )
    if manifest is None:
        return found
    if manifest.guarantee.unit == "person":
        warn(
            "A release does not say whose each row is, so these figures count rows. Its own k counts people."
        )
    return replace(found, suppressed=found.suppressed + manifest.suppressed)


def _read(source: Source, quasi: list[str], sensitive: str | None, manifest: Manifest | None) -> Dataset:
    declared = dict(source.declared)
    if manifest is not None and sensitive is not None and sensitive not in declared:
        # Whether the distance is ordered depends on the type, and a release says what it is.
        stated = {column.name: column for column in (*manifest.schema, manifest.stated_label) if column}.get(
            sensitive
        )
        if stated and stated.is_category and (stated.ordered or stated.coded_as == "category"):
            declared[sensitive] = Declared("category", stated.categories, ordered=stated.ordered)
    for name, known in declared.items():
        # Declared bounds and categories would clip and pool values that the table shows apart, and overstate k.
        if not (known.ordered and name == sensitive):
            declared[name] = replace(known, bounds=None, categories=None, ordered=False)
    names = [name for name in source.names if name in (*quasi, sensitive)]
    return infer(replace(source, names=names, declared=declared), lenient=True)
