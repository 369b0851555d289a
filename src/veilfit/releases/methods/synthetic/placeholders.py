"""Tables with more columns than the budget can model: which to keep, and what to put in the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from veilfit.privacy.axes import Floats, Grid, Hashed, Intervals, Levels
from veilfit.privacy.domain.bins import narrowed
from veilfit.privacy.domain.categories import rho_to_find
from veilfit.privacy.domain.scales import limits, magnitudes, rho_for_median, typical_values
from veilfit.privacy.queries import Ledger
from veilfit.tables.schema import Column, Schema

MOST_MODELLED = 150
_COLUMN_NEEDS = 600
"""Of rows squared times rho, which is the square of the table's size over the noise."""


@dataclass(frozen=True)
class Placeholder:
    """A column that the budget does not reach. It holds one typical value, or NaN for none."""

    column: Column
    value: float = np.nan


def choose_columns(ledger: Ledger, schema: Schema, classes: Levels, totals: Floats) -> list[Column]:
    """Return all the attributes, or the most telling ones if the budget would be spread too thin."""
    affordable = int(np.clip(totals.sum() ** 2 * ledger.left / _COLUMN_NEEDS, 1, MOST_MODELLED))
    # Choosing has a cost of its own, which a few columns too many do not repay.
    if len(schema) <= min(1.5 * affordable, MOST_MODELLED):
        return list(schema)
    cuts = magnitudes(8 if len(schema) * len(totals) <= 5_000 else 1, octaves=64)
    axes = tuple(Hashed(column) if column.is_category else Intervals(column, cuts) for column in schema)
    weights = np.sqrt(np.quantile(totals, 0.5, method="lower") / totals)
    ordered = [not column.is_category for column in schema]
    chosen = ledger.telling(Grid(axes, classes), ordered, weights, affordable, 0.2 * ledger.left)
    return [schema.columns[place] for place in sorted(chosen)]


def find_placeholders(
    ledger: Ledger, columns: Sequence[Column], undeclared: set[str], classes: Levels, n_rows: float
) -> list[Placeholder]:
    """Give each column a typical value, if that is cheap."""
    numeric = [column for column in columns if not column.is_category]
    categorical = [column for column in columns if column.is_category]
    most, found = 0.3 * ledger.left, {}
    if numeric and len(numeric) * rho_for_median(n_rows, 6.5) <= most:
        rho = min(max(len(numeric) * rho_for_median(n_rows, 9), 0.05 * most), most)
        for column, value in zip(numeric, typical_values(ledger, numeric, classes, rho), strict=True):
            found[column.name] = _rounded(column, value, column.name in undeclared)
        most -= rho
    delta = 0.3 * ledger.delta
    if categorical and (rho := len(categorical) * rho_to_find(n_rows / 5, delta / len(categorical))) <= most:
        for column, counts in zip(
            categorical, ledger.frequent("categories", categorical, rho, delta), strict=True
        ):
            if counts:
                commonest = max(counts, key=counts.__getitem__)
                names = column.categories or (commonest,)
                found[column.name] = Placeholder(replace(column, categories=names), names.index(commonest))
    return [found.get(column.name) or Placeholder(column) for column in columns]


def _rounded(column: Column, value: float, may_be_whole: bool) -> Placeholder:
    """Prefer a whole value, which is valid whether or not the column has fractions."""
    if may_be_whole and (value == 0 or 1 <= abs(value) < 2**53):
        column = narrowed(column)
    low, high = (0, 1) if column.kind == "boolean" else limits(column)
    if column.is_whole:
        return Placeholder(column, np.clip(np.rint(value), np.ceil(low), np.floor(high)))
    return Placeholder(column, np.clip(float(f"{value:.3g}"), low, high))
