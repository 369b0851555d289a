"""Finding the classes and categories that the owner did not declare."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from veilfit.errors import InputError
from veilfit.privacy.axes import Levels
from veilfit.privacy.domain.cells import Domain
from veilfit.privacy.mechanisms import deviation
from veilfit.privacy.queries import Ledger
from veilfit.tables.schema import Column
from veilfit.tables.spelling import fold

_DELTA_SHARE = 0.1


def rho_to_find(rows: float, delta: float) -> float:
    """Return the cost of a threshold that a value held by this many rows passes half of the time."""
    return (special.ndtri(delta) / max(rows, 1)) ** 2 / 2


def find_classes(ledger: Ledger, label: Column) -> Levels:
    """Return the declared classes, or else those that enough rows have."""
    if label.categories is not None:
        return Levels(label, label.categories)
    if label.coded_as == "boolean":
        return Levels(label, ("false", "true"))
    count = ledger.row_count(0.01 * ledger.rho)
    n_rows, delta = max(count.values[0], count.deviation), _DELTA_SHARE * ledger.delta
    rho = min(max(rho_to_find(n_rows / 5, delta), 0.02 * ledger.rho), 0.28 * ledger.rho)
    (found,) = ledger.frequent("classes", [label], rho, delta)
    # A rare class is often the one that matters, so look harder if rows are left over.
    unnamed, too_few = n_rows - sum(found.values()), len(_spellings(found)) < 2
    if too_few or unnamed > 2.5 * np.hypot(count.deviation, deviation(rho) * np.sqrt(len(found))):
        most = 0.55 if too_few else 0.35 if unnamed > n_rows / 10 else 0.15
        more = min(rho_to_find(unnamed / 12, delta), most * ledger.left)
        if too_few or more > rho:
            found |= ledger.frequent("classes", [label], max(more, rho), delta)[0]
    names = _spellings(found)
    if len(names) < 2:
        raise InputError(
            f'The table is too small to find two classes of "{label.name}" privately at this epsilon. '
            "List the classes in --schema, or raise --epsilon."
        )
    return Levels(label, names if label.coded_as == "category" else tuple(sorted(names, key=float)))


def released_label(classes: Levels) -> Column:
    """Return the label as it is published. Whether its numbers are whole rests on the classes found."""
    column = replace(classes.column, categories=classes.names, has_missing=False)
    if column.coded_as not in ("integer", "number"):
        return column
    whole = all(float(name).is_integer() and abs(float(name)) < 2**53 for name in classes.names)
    return replace(column, coded_as="integer" if whole else "number")


def category_domains(
    ledger: Ledger, columns: Sequence[Column], rho: float, delta: float, most: int
) -> list[Domain]:
    """Return each column's declared categories, or else up to `most` that enough rows have."""
    undeclared = [column for column in columns if column.categories is None]
    found = iter(ledger.frequent("categories", undeclared, rho, delta) if undeclared else ())
    return [
        Domain.of_levels(column, column.categories or _spellings(next(found), most)) for column in columns
    ]


def _spellings(counts: Mapping[str, int], most: int | None = None) -> tuple[str, ...]:
    """Of spellings that differ only in letter case or spacing, keep the one with the largest noisy count."""
    commonest: dict[str, str] = {}
    for name, _ in Counter(counts).most_common():
        commonest.setdefault(fold(name), name)
    return tuple(sorted(list(commonest.values())[:most], key=fold))
