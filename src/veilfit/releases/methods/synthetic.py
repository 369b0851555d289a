"""The `synthetic` method, and what it tells the owner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from veilfit.errors import listing, warn
from veilfit.privacy.table import PrivateTable
from veilfit.releases import forms
from veilfit.releases.method import Protected
from veilfit.releases.methods.new_rows import NewRows
from veilfit.synthesis.classes import find_classes
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.domain.tuning import MOST_CATEGORIES
from veilfit.synthesis.fitting import fit
from veilfit.synthesis.rules import check_possible
from veilfit.tables.schema import Schema

_ROUGH_RANGE = 0.008
"""The noise in a bin, as a part of a column's values, from which its ends are too rough to pass in silence."""
_MANY_OTHERS, _ROUGH_MEAN = 0.05, 0.07


@dataclass(frozen=True)
class Synthetic(NewRows):
    name = "synthetic"
    form = forms.NEW_ROWS
    needs_label = False
    most_attributes = 1_000
    terms = "These rows are new, and stand for no one."

    def protect(self, table: PrivateTable, rng: np.random.Generator) -> Protected:
        check_possible(table.schema, table.label, table.declared)
        classes = find_classes(table)
        generator = fit(table, classes, rng)
        domains, sizes, order = generator.domains, self.class_sizes(classes), table.names
        self.warn_of_size(table, classes, [domains[place] for place in generator.modelled])
        lost = [d for d in domains if not d.n_values or (d.is_constant and not d.quantity.bases)]
        empty = {c.name: replace(c, categories=None) for c in generator.columns if c.categories == ()}
        return Protected(
            rows=(frame[order] for frame in generator.batches(sizes, rng)),
            n_rows=int(sizes.sum()),
            schema=generator.columns.without(table.label.name) if table.label else generator.columns,
            label=table.label and classes.column,
            guarantee=table.guarantee,
            key_schema=Schema(tuple(empty.get(column.name, column) for column in table.schema)),
            details=table.details()
            | {
                "noisy_size": round(classes.n_rows),
                "placeholder_columns": [d.column.name for d in lost],
            },
            notes=_warn_of_columns(domains, lost, classes.n_rows),
        )


def _warn_of_columns(domains: Sequence[Domain], lost: Sequence[Domain], n_rows: float) -> tuple[str, ...]:
    """Name every column that is not faithful, with the remedy, and return lesser notes."""

    def named(some: Sequence[Domain]) -> str:
        return listing((domain.column.name for domain in some), most=len(some))

    for is_category, key in ((True, "categories"), (False, "bounds")):
        if own := [domain for domain in lost if domain.column.is_category == is_category]:
            warn(
                f"These columns come out constant or empty: {named(own)}. Too few rows have any other value for it "
                f"to be found privately. To keep them, declare their {key} in --schema, or raise --epsilon."
            )
    kept = [domain for domain in domains if domain not in lost]
    if rough := [domain for domain in kept if _has_rough_range(domain, n_rows)]:
        warn(
            f"The range of these columns is only roughly known, so some values may lie well outside it: "
            f"{named(rough)}. To rule that out, declare their bounds in --schema."
        )
    if tailed := [domain for domain in kept if domain.mean_error > _ROUGH_MEAN]:
        warn(
            f"A few large values make up much of the sum of these columns, so their mean in the release may be off "
            f"by a tenth or more: {named(tailed)}. A larger --epsilon, or fewer columns, would help."
        )
    if many := [d for d in kept if len(d.quantity.column.categories or ()) > MOST_CATEGORIES]:
        warn(
            f'Of {named(many)}, only the {MOST_CATEGORIES:,} commonest categories stay. The rest become "other".'
        )
    if many := [domain for domain in kept if domain.other > _MANY_OTHERS and domain not in many]:
        warn(
            f'In {named(many)}, many rows have a category that is too rare to name privately, and become "other". '
            "To keep them, declare the categories in --schema."
        )
    few = [domain for domain in kept if 0 < domain.other <= _MANY_OTHERS]
    return (f'The rarest categories of {named(few)} are released as "other".',) if few else ()


def _has_rough_range(domain: Domain, n_rows: float) -> bool:
    column, values = domain.quantity.column, slice(domain.n_values)
    open_ended = column.bounds is None and column.kind not in ("category", "boolean", "time")
    return open_ended and domain.noise > _ROUGH_RANGE * n_rows * domain.shares[values].sum()
