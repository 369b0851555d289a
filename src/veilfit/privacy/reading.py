"""Reading a table inside the proof: a line moves its own row and noisy counts, and nothing else.

The columns come from the header, the schema, the types that the format stores, and a noisy vote. Each cell is
then read by its column alone, and counts as missing if it does not fit. Warnings rest on the exact rows, and go
only to the owner.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from veilfit.errors import InputError, counted, warn
from veilfit.privacy.accountant import Accountant, Noisy
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.identifiers import refuse_identifiers
from veilfit.privacy.rows import people_of
from veilfit.privacy.table import PrivateTable
from veilfit.privacy.vote import Vote
from veilfit.privacy.width import with_private_width
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.reading import training_rows
from veilfit.tables.rules import check_rules, resolve_rules
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.source import Source
from veilfit.tables.spelling import find_name
from veilfit.tables.types.election import as_label, lenient_column, settle_columns
from veilfit.tables.types.misfits import report_misfits

_COUNT_SHARE = 0.004
"""Of rho, for the number of rows or people. At epsilon 1, its noise has a standard deviation of about 75."""


def open_private(
    source: Source, label: str | None, guarantee: Guarantee, most_attributes: int
) -> PrivateTable:
    """Open a table under a guarantee. `source` must have been opened with `strict=True`."""
    accountant = Accountant(guarantee)
    assert (guarantee.unit == "person") == (source.person is not None)
    if source.open_width:
        source = with_private_width(source, accountant, most_attributes)
    remedy = "Leave out columns with --drop, or use another method."
    limits.check(
        len(source.names) - bool(label), most_attributes, "For this method, the table", "attributes", remedy
    )
    dataset, size = read_privately(source, label, accountant)
    guarantee.warn_of_large_delta(int(dataset.people().max(initial=0)) + 1)
    refuse_identifiers(dataset, size, accountant)
    return PrivateTable(dataset, accountant, size)


def read_privately(source: Source, label: str | None, accountant: Accountant) -> tuple[Dataset, Noisy]:
    """Type a table under differential privacy, and count its labelled rows, or their people, with noise.

    The dataset's columns may be published; its `n_rows` is exact, and may not. Undeclared numbers have the kind
    "number", dates "datetime", and categories are open. Rows with no label are left out.
    """
    label = label and find_name(label, source.names, "--label")
    source = source.without_indexes(label)
    source = replace(source, declared=resolve_rules(source.declared, source.names))
    if source.names == [label]:
        raise InputError(f"{source.origin} has no attribute to learn from.")
    columns, guessed = settle_columns(source, label, partial(Vote, source, accountant))
    target = as_label(columns.pop(label), source.declared.get(label, Declared())) if label else None
    dataset = Dataset(source, Schema(tuple(columns.values())), target, 0, labelled_only=bool(label))
    check_rules(dataset.columns, source.declared)
    n_rows, kept = _check_cells(source, dataset.columns.columns, guessed)
    if (labelled := kept[label] if label else n_rows) < n_rows:
        warn(f'Left out {counted(n_rows - labelled, "row")} with no label in column "{label}".')
    dataset = replace(dataset, n_rows=labelled)
    exact = dataset.n_rows if source.person is None else dataset.known_people().max(initial=-1) + 1
    purpose = "number of rows" if source.person is None else "number of people"
    return dataset, accountant.gaussian(purpose, np.array([exact]), 1, _COUNT_SHARE * accountant.rho)


def read_with_private_labels(source: Source, label: str | None, ids: Sequence[str] = ()) -> Dataset:
    """Type a table whose attributes are public and whose labels are not. It spends nothing.

    The attributes are typed as ever, with the label's column left out. Every row stays: a label that is empty
    or does not fit is missing. Undeclared classes are open. `ids` is as for `training_rows`.
    """
    label = find_name(label, source.names, "--label")
    known = source.declared.get(label, Declared())
    if any(find_name(name, source.names, "--group-by") == label for name in ids):
        raise InputError("--group-by cannot be the label: each group would disclose its members' label.")
    without_rules = {name: replace(own, at_least=None, only_if=()) for name, own in source.declared.items()}
    names = [name for name in source.names if name != label]
    attributes = training_rows(replace(source, names=names, declared=without_rules), None, ids, partly=True)
    target = as_label(
        lenient_column(label, known.kind or (known.implied if known.cuts else None) or "category", known),
        known,
    )
    _check_cells(source, [target])
    kept = {label, *attributes.source.names}
    source = replace(attributes.source, names=[name for name in source.names if name in kept])
    return replace(attributes, source=source, label=target)


def _check_cells(
    source: Source, columns: Sequence[Column], guessed: Collection[str] = ()
) -> tuple[int, dict[str, int]]:
    """Do as `report_misfits`, and warn too of rows that are no known person's."""
    if source.person is not None and (nameless := int((people_of(source) < 0).sum())):
        warn(
            f'Left out {counted(nameless, "row")} with no id in column "{source.person}" (--person), since a '
            "guarantee cannot cover a row that could be anyone's. To use them, fill in the ids."
        )
    return report_misfits(source, columns, guessed)
