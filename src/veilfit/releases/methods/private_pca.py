"""The `pca` release with an epsilon: new scores along private principal axes, with a key that may be shared."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from veilfit.errors import InputError, counted, listing, warn
from veilfit.privacy.axes import Axis, Floats, Grid, Integers, Intervals, Levels, Quantity
from veilfit.privacy.table import PrivateTable
from veilfit.releases import forms
from veilfit.releases.method import Protected, check_option
from veilfit.releases.methods.new_rows import NewRows
from veilfit.storage.state import State, Stored
from veilfit.synthesis import tuning
from veilfit.synthesis.classes import find_classes
from veilfit.synthesis.columns import modelled_columns
from veilfit.synthesis.domain.search import find_domains
from veilfit.synthesis.embedding import embed
from veilfit.synthesis.mixture import Mixture, fit_mixture
from veilfit.synthesis.sampling import class_batches
from veilfit.tables import limits
from veilfit.tables.schema import Column, Schema

_DIGITS = 4


@dataclass(frozen=True, eq=False)
class CellMap:
    """Gives a row the sum of its cells' scores. A value outside the range that was found counts as its end."""

    axes: tuple[Axis, ...]
    table: Floats

    @cached_property
    def schema(self) -> Schema:
        return Schema(tuple(Column(f"pc{index + 1}", "number") for index in range(self.table.shape[1])))

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            embed(self.axes, self.table, Grid(self.axes, None).codes(frame)), columns=self.schema.names
        )

    def to_state(self) -> State:
        cuts = [axis.cuts if isinstance(axis, Intervals) else np.empty(0) for axis in self.axes]
        return {
            "n_cuts": np.array([len(own) for own in cuts]),
            "cuts": np.concatenate(cuts),
            "cell_scores": self.table,
        }

    @classmethod
    def of(cls, schema: Schema, cuts: list[Floats], table: Floats) -> "CellMap":
        pairs = zip(schema, cuts, strict=True)
        return cls(
            tuple(
                Levels(c, c.categories or ()) if c.is_category else Intervals(Quantity(c), own)
                for c, own in pairs
            ),
            table,
        )

    @classmethod
    def from_state(cls, stored: Stored, schema: Schema) -> "CellMap":
        sizes = stored.integers("n_cuts", (len(schema),), high=10_000)
        cuts = np.split(stored.floats("cuts", (int(sizes.sum()),)), sizes.cumsum()[:-1])
        found = cls.of(schema, cuts, stored.floats("cell_scores", (None, None)))
        fits = len(found.table) == sum(axis.size for axis in found.axes) and found.table.size > 0
        stored.require(
            fits and all((np.diff(own) > 0).all() for own in cuts), "its cells do not fit their scores"
        )
        return found


@dataclass(frozen=True)
class PrivatePca(NewRows):
    name = "pca"
    form = forms.NEW_SCORES
    trials = ({"epsilon": 1.0},)
    most_attributes = limits.ENCODED_WIDTH
    terms = "These scores are new, and stand for no one. The same guarantee covers the key, so it may be shared too."

    threshold: float = 1.0
    max_components: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_option("threshold", self.threshold, 0, 1)
        if self.max_components is not None:
            check_option("max_components", self.max_components, 1, whole=True)

    def protect(self, table: PrivateTable, rng: np.random.Generator) -> Protected:
        assert table.label is not None
        if table.label.name in (f"pc{index + 1}" for index in range(tuning.MOST_COMPONENTS)):
            raise InputError(
                f'The label is named "{table.label.name}", like a column of the release. Rename it.'
            )
        classes = find_classes(table)
        quantities = [Quantity(column) for column in table.schema]
        quantities = [
            quantities[place] for place in modelled_columns(table, quantities, classes, tuning.MOST_SCORED)
        ]
        queries = table.select([q.column.name for q in quantities])
        rho = tuning.SCORE_DOMAINS * queries.left
        domains = find_domains(queries, quantities, range(len(quantities)), table.declared, classes, rho)
        self.warn_of_size(table, classes, domains)
        if empty := [domain.column.name for domain in domains if not domain.n_values]:
            warn(
                f"The scores leave out {listing(empty)}, since too few rows have a value for it to be found "
                "privately. Declare types, bounds or categories in --schema, or raise --epsilon."
            )
        domains = [domain for domain in domains if domain.n_values] or domains[:1]
        mixture = fit_mixture(
            queries, domains, classes, queries.left, rng, self.threshold, self.max_components
        )

        axes = mixture.embedding.axes
        read = [
            replace(a.column, categories=a.names) if isinstance(a, Levels) else d.quantity.column
            for a, d in zip(axes, domains, strict=True)
        ]
        cuts = [axis.cuts if isinstance(axis, Intervals) else np.empty(0) for axis in axes]
        mapping = CellMap.of(Schema(tuple(read)), cuts, mixture.embedding.table @ mixture.axes)
        if (
            sum(column.is_category for column in table.schema) > len(table.schema) / 2
            or len(table.schema) == 1
        ):
            warn(
                "Scores suit tables of many numeric columns. On this one, --method synthetic is likely to do better."
            )
        sizes, kept = self.class_sizes(classes), counted(len(mapping.schema), "component")
        return Protected(
            rows=_batches(mixture, mapping.schema, classes.column, sizes, rng),
            n_rows=int(sizes.sum()),
            schema=mapping.schema,
            label=classes.column,
            guarantee=table.guarantee,
            key_schema=Schema(tuple(read)),
            mapping=mapping,
            details=table.details(),
            notes=(f"Kept {kept}, with about {mixture.explained:.0%} of the variance.",),
            chosen_from=table.schema.names,
            key_is_covered=True,
        )

    @classmethod
    def read_mapping(cls, stored: Stored, key_schema: Schema) -> CellMap:
        return CellMap.from_state(stored, key_schema)


def _batches(
    mixture: Mixture, schema: Schema, label: Column, sizes: Integers, rng: np.random.Generator
) -> Iterator[pd.DataFrame]:
    columns = Schema((*schema, label))
    for classes in class_batches(sizes, len(columns)):
        yield columns.from_numbers(np.column_stack([mixture.scores(classes, rng).round(_DIGITS), classes]))
