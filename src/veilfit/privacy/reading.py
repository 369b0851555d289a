"""Reading a table inside the proof: a line moves its own row and noisy counts, and nothing else.

The columns come from the header, the schema, the types that the format stores, and a noisy vote. Each cell is
then read by its column alone, and counts as missing if it does not fit. Warnings rest on the exact rows, and go
only to the owner.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from veilfit.errors import InputError, counted, warn
from veilfit.privacy.accountant import Accountant, Noisy
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.identifiers import refuse_identifiers
from veilfit.privacy.table import PrivateTable
from veilfit.privacy.vote import TUNING, Vote
from veilfit.privacy.width import with_private_width
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.label import cut_label
from veilfit.tables.reading import training_rows
from veilfit.tables.rules import check_rules, resolve_rules
from veilfit.tables.schema import WIDER, Column, Declared, Kind, Schema, class_column
from veilfit.tables.source import Source, run_here
from veilfit.tables.spelling import find_name
from veilfit.tables.types.conversion import is_sparse
from veilfit.tables.types.inference import dates_as_numbers
from veilfit.tables.types.looks import Look, looks_of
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
    columns, guessed = _settle(source, label, accountant)
    target = _label(columns.pop(label), source.declared.get(label, Declared())) if label else None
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
    label = _label_name(source, label)
    known = source.declared.get(label, Declared())
    if any(find_name(name, source.names, "--group-by") == label for name in ids):
        raise InputError("--group-by cannot be the label: each group would disclose its members' label.")
    without_rules = {name: replace(own, at_least=None, only_if=()) for name, own in source.declared.items()}
    names = [name for name in source.names if name != label]
    attributes = training_rows(replace(source, names=names, declared=without_rules), None, ids, partly=True)
    target = _label(
        _column(label, known.kind or (known.implied if known.cuts else None) or "category", known), known
    )
    _check_cells(source, [target])
    kept = {label, *attributes.source.names}
    source = replace(attributes.source, names=[name for name in source.names if name in kept])
    return replace(attributes, source=source, label=target)


def _check_cells(
    source: Source, columns: Sequence[Column], guessed: Collection[str] = ()
) -> tuple[int, dict[str, int]]:
    """Do as `report_misfits`, and warn too of rows that are no known person's."""
    everyone = Dataset(source, Schema(()), None, 0)
    if source.person is not None and (nameless := int((everyone.person_ids() == "").sum())):
        warn(
            f'Left out {counted(nameless, "row")} with no id in column "{source.person}" (--person), since a '
            "guarantee cannot cover a row that could be anyone's. To use them, fill in the ids."
        )
    return report_misfits(source, columns, guessed)


def _label_name(source: Source, label: str | None) -> str:
    if label is None:
        raise InputError("Name the column to predict with --label.")
    return find_name(label, source.names, "--label")


def _settle(source: Source, label: str | None, accountant: Accountant) -> tuple[dict[str, Column], set[str]]:
    """Return every column, and the names of those whose notation the vote did not settle."""
    declared = {name: source.declared.get(name, Declared()) for name in source.names}
    first = next(run_here(lambda cells: cells, source.parts), None)
    if first is None:
        raise InputError(f"{source.origin} has no rows.")
    stored = source.stored_kinds()
    kinds = {name: known.kind or known.implied or stored[name] for name, known in declared.items()}
    kinds |= {name: kind for name, kind in _kinds_by_rules(declared, kinds).items() if kinds[name] is None}
    texts = [name for name in declared if stored[name] in (None, "category") and kinds[name] != "category"]
    everyone = Dataset(source, Schema(()), None, 0)
    vote = Vote(source, texts, everyone.known_people() if texts and source.person else None)
    # A format that stores numbers as numbers has a reason to store a column as text.
    default: Kind = "category" if any(stored.values()) else "number"
    unknown = {name: "category" if name == label else default for name in texts if kinds[name] is None}
    years = [name for name, known in declared.items() if known.may_mean_years]
    voted = vote.kinds(accountant, unknown | {name: "number" for name in years if name in texts}, label)
    if dated := [name for name in years if voted.get(name, stored[name]) == "datetime"]:
        raise dates_as_numbers(dated[0])
    columns = {name: _column(name, kinds[name] or voted[name], known) for name, known in declared.items()}
    for name, column in columns.items():
        if column.kind == "number" and is_sparse(first.column(name)):
            columns[name] = replace(column, sparse=True)

    numbers = [n for n in texts if columns[n].kind in ("number", "integer") and declared[n].decimal is None]
    commas = vote.leads(accountant, "decimal marks", numbers, Look.DECIMAL_COMMA, Look.DECIMAL_POINT)
    dates = [n for n in texts if columns[n].kind in ("date", "datetime") and declared[n].day_first is None]
    days = vote.leads(accountant, "order of dates", dates, Look.DAY_FIRST, Look.MONTH_FIRST)
    has_comma, guessed_marks = _notation(commas, source.separator == ";")
    day_first, guessed_orders = _notation(days, sum(days.values()) > 0)
    columns |= {name: replace(columns[name], decimal="," if has_comma[name] else ".") for name in numbers}
    columns |= {name: replace(columns[name], day_first=day_first[name]) for name in dates}
    return columns, guessed_marks | guessed_orders


def _kinds_by_rules(declared: Mapping[str, Declared], kinds: Mapping[str, Kind | None]) -> dict[str, Kind]:
    """Return the types that the rules leave no doubt about, so that an unlucky vote does not get a rule refused."""
    implied: dict[str, Kind] = {}
    for name, known in declared.items():
        for other, values in known.only_if:
            if Look.TEXT in looks_of(values):
                implied[other] = "category"
        if known.at_least is not None and (kind := kinds[name] or kinds[known.at_least]):
            implied |= dict.fromkeys((name, known.at_least), WIDER.get(kind, kind))
    return implied


def _notation(leads: Mapping[str, float], otherwise: bool) -> tuple[dict[str, bool], set[str]]:
    """Choose between two notations. A column in doubt follows the others if they agree, and is guessed if not."""
    settled = {name: lead > 0 for name, lead in leads.items() if abs(lead) > TUNING.certain}
    if len(habits := set(settled.values())) == 1:
        return dict.fromkeys(leads, habits.pop()), set()
    return dict.fromkeys(leads, otherwise) | settled, leads.keys() - settled.keys()


def _column(name: str, kind: Kind, known: Declared) -> Column:
    return Column(
        name,
        kind,
        known.categories,
        known.bounds,
        has_missing=True,
        decimal=known.decimal,
        day_first=known.day_first,
        missing=known.missing,
        ordered=known.ordered,
        lenient=True,
        aliases=known.aliases,
    )


def _label(column: Column, known: Declared) -> Column:
    """Make a column a category whose classes keep its type."""
    if known.cuts:
        return cut_label(column, known.cuts)
    coded_as: Kind = column.kind if column.kind in ("integer", "number", "boolean") else "category"
    if known.categories is not None:
        coded_as = class_column(column.name, known.categories).coded_as
    return replace(column, kind="category", coded_as=coded_as, bounds=None, sparse=False, day_first=None)
