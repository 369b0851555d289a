"""A label's classes: how numbers are cut into them, and when numbers cannot be classes as they stand."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from veilfit.errors import InputError
from veilfit.tables import limits
from veilfit.tables.schema import Column, classes_between

_FEW_NUMBERS, _MANY_NUMBERS = 10, 20
"""Up to the first, any numbers may be grades or codes. Past the second, codes count up from 0 or 1."""
_THIN_TAIL = 0.05
"""The share of the rows in the top third of a count's values. Codes, even sorted by frequency, have more there."""


def cut_label(column: Column, cuts: tuple[float, ...]) -> Column:
    """Return a column of numbers as a label whose classes lie between thresholds."""
    if column.kind not in ("number", "integer"):
        raise InputError(
            f'The label "{column.name}" has cuts in the schema, but only a label of numbers can be cut into classes.'
        )
    classes = classes_between(cuts)
    return replace(
        column, kind="category", categories=classes, ordered=True, cuts=cuts, bounds=None, sparse=False
    )


def with_gaps(label: Column) -> Column:
    """Have "NA", which R writes for a missing value, mean that a row has no label, unless the classes are listed."""
    return label if label.categories is not None else replace(label, missing=(*label.missing, "NA"))


def public_label(label: Column) -> Column:
    """Keep of a label its classes, and what is needed to find them in new rows."""
    return Column(
        label.name,
        "category",
        label.categories,
        coded_as=label.coded_as,
        decimal=label.decimal if label.cuts else None,
        missing=label.missing,
        ordered=label.ordered,
        cuts=label.cuts,
        aliases=label.aliases,
        lacks_classes=label.lacks_classes,
    )


def is_quantity(classes: Sequence[str], counts: ArrayLike) -> bool:
    """Tell counts and measurements from numbers that stand for classes. `classes` are numbers, in order.

    >>> digits = [str(digit) for digit in range(26)]
    >>> is_quantity(digits, [100] * 26), is_quantity(digits, [0.7**n for n in range(26)])
    (False, True)
    """
    values, sizes = np.array([float(name) for name in classes]), np.asarray(counts)
    if len(values) <= _FEW_NUMBERS:
        return False
    are_codes = values[0] in (0, 1) and values[-1] - values[0] < 1.1 * len(values)
    return bool(
        (values != np.floor(values)).any()
        or sizes[-(len(values) // 3) :].sum() < _THIN_TAIL * sizes.sum()
        or (len(values) > _MANY_NUMBERS and not are_codes)
    )


def quantity_as_label(name: str, evidence: str = "it has many different values") -> InputError:
    return InputError(
        f'The label "{name}" seems to be a count or a measurement, not a set of classes: {evidence}. Give it cuts in '
        '--schema: cuts = [7] makes the classes "under 7" and "7 or more". If each number is a class, list them '
        "all under categories there."
    )


def with_declared_classes(label: Column) -> Column:
    """Give a label the classes that its schema or its type settles, if either does."""
    if label.categories is None:
        return replace(label, categories=("false", "true")) if label.coded_as == "boolean" else label
    if not 2 <= len(label.categories) <= limits.CLASSES:
        raise InputError(f'--schema must list from 2 to {limits.CLASSES:,} classes of "{label.name}".')
    return label
