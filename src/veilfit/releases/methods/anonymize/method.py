"""The `anonymize` release: k-anonymity, l-diversity and t-closeness by Mondrian partitioning."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Real

import numpy as np
import pandas as pd

from veilfit.errors import InputError, counted, listing, warn
from veilfit.privacy.guarantee import Guarantee, Unit
from veilfit.releases import forms
from veilfit.releases.method import Method, Protected, check_option
from veilfit.releases.methods.anonymize.anonymity import (
    Anonymity,
    Requirement,
    Sensitive,
    classes_of,
    measure,
)
from veilfit.releases.methods.anonymize.cell_map import CellMap
from veilfit.releases.methods.anonymize.cell_text import describe, is_set
from veilfit.releases.methods.anonymize.dimensions import Dimension, Nested, Ordered, Unordered, points, weigh
from veilfit.releases.methods.anonymize.hierarchy import Hierarchy
from veilfit.releases.methods.anonymize.hierarchy_option import WithHierarchies, read_with_hierarchies
from veilfit.releases.methods.anonymize.histogram import Histogram, Integers
from veilfit.releases.methods.anonymize.mondrian import can_cut, partition
from veilfit.releases.methods.anonymize.partition import Partition
from veilfit.releases.methods.anonymize.rare_values import warn_of_rare_values
from veilfit.releases.methods.anonymize.suppression import suppress
from veilfit.releases.methods.anonymize.tree import trees_state
from veilfit.storage.state import Stored
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import Source
from veilfit.tables.verbatim import passed_through

MOST_ROWS, MOST_QUASI, MOST_CELLS = 2_000_000, 1_000, 50_000_000
_ROUND_TS = [*(digits / 10**places for places in (5, 4, 3, 2) for digits in range(10, 100)), 1.0]


@dataclass(frozen=True)
class Anonymize(Method):
    name = "anonymize"
    form = forms.CELLS
    draws = needs_label = False
    trials = ({"k": 10}, {"k": 50})

    k: int = 10
    l: int = 2  # noqa: E741 - the field's own name for it
    diversity: str = "distinct"
    quasi: tuple[str, ...] = ()
    sensitive: str | None = None
    t: float | None = None
    hierarchy: Mapping[str, str] | None = None
    suppress: float | None = None

    def __post_init__(self) -> None:
        check_option("k", self.k, 2, whole=True)
        check_option("l", self.l, 1, whole=True)
        if self.t is not None:
            check_option("t", self.t, 0, 1)
        if self.suppress is not None and not (
            isinstance(self.suppress, Real) and 0 <= float(self.suppress) < 1
        ):
            raise InputError(
                f"--suppress must be a share from 0 to below 1, such as 0.01 for 1%, not {self.suppress!r}."
            )
        if self.diversity not in ("distinct", "share"):
            raise InputError(f'--diversity must be distinct or share, not "{self.diversity}".')
        if isinstance(self.sensitive, list | tuple):
            if len(self.sensitive) > 1:
                raise InputError("anonymize takes one --sensitive column.")
            object.__setattr__(self, "sensitive", next(iter(self.sensitive), None))

    def codes(self) -> tuple[str, ...]:
        return tuple(self.hierarchy or ())

    def read(self, source: Source, label: str | None) -> Dataset:
        return (
            read_with_hierarchies(source, label, self.hierarchy)
            if self.hierarchy
            else super().read(source, label)
        )

    def protect(self, dataset: Dataset, rng: np.random.Generator) -> Protected:
        label = dataset.label
        sensitive = label if self.sensitive is None else dataset.columns.find(self.sensitive, "--sensitive")
        if sensitive is None and (self.l > 1 or self.t is not None):
            return self._only_k().protect(dataset, rng)
        quasi, hidden = self._quasi_identifiers(dataset, sensitive), sensitive.name if sensitive else None
        if self.hierarchy and not isinstance(dataset, WithHierarchies):
            raise InputError("A release with hierarchies cannot be made again from its manifest.")
        table = dataset.collect()
        hierarchies = dataset.hierarchies(table, self.k) if isinstance(dataset, WithHierarchies) else {}
        cuts = {name: known.cuts for name, known in dataset.source.declared.items()}
        dimensions = [_dimension(c, table, hierarchies.get(c.name), cuts.get(c.name, ())) for c in quasi]
        requirement = self._requirement(dataset, sensitive, table)
        weigh(dimensions, label.codes(table) if label else np.zeros(len(table), dtype=np.int64))
        tree, rows, cells = self._divide(dimensions, requirement, hidden)
        for column, each in zip(quasi, dimensions, strict=True):
            if isinstance(each, Ordered) and each.crossings(Histogram.of(cells, each.codes[rows])).any():
                raise InputError(
                    f'The cuts of column "{column.name}" cannot all be kept: between some of them and those of other '
                    "columns, the people are too few or too alike for a cell. Remove a cut, or lower --k or --l."
                )
        mapping = _cell_map(dataset.schema, quasi, dimensions, hierarchies, tree, rows, cells)

        unchanged = dataset.columns.without(*quasi.names).names
        copied = passed_through(dataset, unchanged)
        kept, people = table.iloc[rows], None if requirement.people is None else requirement.people[rows]
        released = mapping.generalised(kept, mapping.texts[cells])
        if label is not None:
            released = released.assign(**{label.name: kept[label.name]})
        found = self._verified(
            released,
            quasi.names,
            replace(requirement.sensitive, codes=requirement.sensitive.codes[rows]) if sensitive else None,
            people,
        )
        found = replace(found, suppressed=len(table) - len(rows))
        if len(copied.schema):
            warn(
                f"These columns go out unchanged, and the guarantee does not cover them: {listing(unchanged, 50)}."
            )
            released = released.assign(**copied.collect()[copied.schema.names].iloc[rows])
        for column in dataset.schema.without(*hierarchies):
            if column.is_category or column.name in unchanged:
                warn_of_rare_values(column, kept, people, in_sets=column.name not in unchanged)
        if found.largest_share == 1:
            warn(
                f'In some cells everyone has the same "{hidden}", which is therefore disclosed for them. '
                "--l 2 prevents that."
            )
        trees = {
            name: each.tree.above(mapping.texts[:, quasi.names.index(name)])
            for name, each in hierarchies.items()
        }
        return Protected(
            rows=[released[dataset.columns.names]],
            n_rows=len(released),
            schema=Schema(
                tuple(c if c.name in quasi.names else copied.schema[c.name] for c in mapping.schema)
            ),
            label=label,
            guarantee=self._guarantee(quasi.names, unchanged, hidden, found),
            key_schema=mapping.original,
            mapping=mapping,
            details={
                "quasi_identifiers": {column.name: column.kind for column in quasi},
                "unchanged": unchanged,
                "sensitive": hidden,
                **found.to_dict(),
                "hierarchies": trees_state(trees),
            },
            notes=(
                f"Checked: {counted(found.classes, 'cell')}, k = {found.k}{' people' * (people is not None)}"
                + (f', l = {found.l} and t = {found.t:.3g} for "{hidden}".' if hidden else "."),
                *([_suppression_note(label, table, rows)] if self.suppress else []),
            ),
        )

    def _only_k(self) -> "Anonymize":
        """With neither a label nor a sensitive column, l and t have nothing to protect."""
        if replace(self, l=Anonymize.l, diversity=Anonymize.diversity, t=None) != self:
            raise InputError("--l, --diversity and --t protect one column. Name it with --sensitive.")
        warn("With no --label or --sensitive, only --k holds, so everyone in a cell may share a secret.")
        return replace(self, l=1)

    def _quasi_identifiers(self, dataset: Dataset, sensitive: Column | None) -> Schema:
        exempt = {column.name for column in (sensitive, dataset.label) if column is not None}
        named = {dataset.columns.find(name, "--quasi").name for name in self.quasi}
        nested = {dataset.columns.find(name, "--hierarchy").name for name in self.hierarchy or ()}
        for role, names in (("be --quasi", named), ("have a --hierarchy", nested)):
            if clash := names & exempt:
                raise InputError(
                    f"{listing(sorted(clash))} is the label or the sensitive column, so it cannot {role}."
                )
        chosen = named | nested if named else set(dataset.schema.without(*exempt).names)
        quasi = Schema(tuple(column for column in dataset.schema if column.name in chosen))
        if not len(quasi):
            raise InputError("No attribute is left to be a quasi-identifier. Choose another --sensitive.")
        subject, remedy = (
            "For anonymize, which works in memory, the table",
            "Use fewer, or --method synthetic.",
        )
        limits.check(dataset.n_rows, MOST_ROWS, subject, "rows", remedy)
        limits.check(
            len(quasi), MOST_QUASI, subject, "quasi-identifiers", "Name the few that matter with --quasi."
        )
        limits.check(dataset.n_rows * len(dataset.schema), MOST_CELLS, subject, "values", remedy)
        return quasi

    def _requirement(self, dataset: Dataset, column: Column | None, table: pd.DataFrame) -> Requirement:
        """Return what each cell must meet, after making sure that the whole table meets it."""
        people = None if dataset.source.person is None else dataset.people()
        if self.k > (units := len(table) if people is None else int(people.max()) + 1):
            held = (
                counted(units, "row")
                if people is None
                else f"{units:,} {'person' if units == 1 else 'people'}"
            )
            raise InputError(f"The table has {held}, so --k can be at most that.")
        if column is None:
            unknown = Sensitive(np.full(len(table), -1), ordered=False)
            return Requirement(self.k, people, unknown, unknown.distribution())
        sensitive, wanted = Sensitive.of(column, table), self.l
        counts = np.bincount(sensitive.codes[sensitive.codes >= 0], minlength=1)
        if self.diversity == "distinct":
            most, fault = int(np.count_nonzero(counts)), "has too few different values"
        else:
            most, fault = int(counts.sum() // max(counts.max(), 1)), "has a value that is too common"
        if wanted > max(most, 1):
            raise InputError(
                f'Column "{column.name}" {fault} for --l {wanted}. With this table, l can be at most {most}.'
            )
        if self.t is not None and not counts.any():
            raise InputError(f'Column "{column.name}" has no values for --t. Choose another --sensitive.')
        share = 1 / wanted if self.diversity == "share" else 1.0
        return Requirement(
            self.k, people, sensitive, sensitive.distribution(), wanted * (wanted > 1), share, self.t
        )

    def _divide(
        self, dimensions: Sequence[Dimension], requirement: Requirement, sensitive: str | None
    ) -> tuple[Partition, Integers, Integers]:
        """Return the tree of cuts, the rows that are released, and each one's cell."""
        rows = np.arange(len(dimensions[0].codes))
        # 0.29 of 100 rows is 29, and in binary just under it.
        fewest = len(rows) - int(Fraction(str(self.suppress or 0)) * len(rows))
        # The table's own outliers go first, before the cuts spend a cell on them.
        rows = rows[suppress(dimensions, rows, np.zeros_like(rows), requirement, len(rows) - fewest)]
        requirement = replace(requirement, whole=requirement.sensitive.distribution(rows))
        tree, cells = partition(dimensions, rows, requirement)
        if self.t is not None and not cells.any() and can_cut(dimensions, rows, replace(requirement, t=None)):
            place = bisect_left(
                _ROUND_TS,
                True,
                key=lambda t: t > (self.t or 0) and can_cut(dimensions, rows, replace(requirement, t=t)),
            )
            raise InputError(
                f'Column "{sensitive}" cannot meet --t {self.t:g} unless all the rows share one cell, which would '
                f"tell nothing. The first cut is possible at --t {_ROUND_TS[place]:g}, and finer cells need more."
            )
        stays = suppress(dimensions, rows, cells, requirement, len(rows) - fewest)
        return tree, rows[stays], cells[stays]

    def _verified(
        self, released: pd.DataFrame, quasi: list[str], sensitive: Sensitive | None, people: Integers | None
    ) -> Anonymity:
        """Count the output by its texts, as a recipient would, with no use of the partition."""
        found, wanted = measure(classes_of(released[name] for name in quasi), sensitive, people), self.l
        too_alike = wanted > 1 and (found.l or 0) < wanted
        too_common = self.diversity == "share" and (found.largest_share or 0) > 1 / wanted
        if found.k < self.k or too_alike or too_common or (found.t or 0) > (self.t or 1):
            raise RuntimeError(
                "The generalised table failed its own check of k, l and t, so nothing is released."
            )
        return found

    def _guarantee(
        self, quasi: list[str], unchanged: list[str], sensitive: str | None, found: Anonymity
    ) -> Guarantee:
        unit: Unit = found.unit
        others = counted(self.k - 1, "other") if unit == "row" else f"rows of {self.k - 1:,} other people"
        if unit == "person" and self.k == 2:
            others = "one row of another person"
        terms = [f"Each row has the same {listing(quasi, 50)} as at least {others} (k = {self.k})."]
        if sensitive is None:
            terms.append("All of them may have the same value in any column, which is then disclosed.")
        elif self.l > 1 and self.diversity == "distinct":
            terms.append(
                f'Among them are at least {self.l} different values of "{sensitive}", not counting missing ones, '
                "though one may be far the commonest."
            )
        elif self.l > 1:
            terms.append(
                f'Among them, no value of "{sensitive}" has a share above 1/{self.l} of the known ones.'
            )
        elif self.t is None or found.largest_share == 1:
            terms.append(f'All of them may have the same "{sensitive}", which is then disclosed.')
        if self.t is not None:
            terms.append(
                f'Their known values of "{sensitive}" are within an earth mover\'s distance of {self.t:g} of the '
                "whole release's."
            )
        if found.suppressed:
            terms.append(f"The release leaves out {counted(found.suppressed, 'row')} with unusual values.")
        terms += [
            "This holds against someone who knows only those columns"
            + (
                ", if each person has one row."
                if unit == "row"
                else " of one row, and cannot link a person's rows."
            ),
            f"{listing(unchanged, 50) or 'No column'} {'go' if len(unchanged) > 1 else 'goes'} out unchanged.",
            "The ends of a range and the members of a set are real values. It does not hide who is in the table, "
            "and two releases of the same people can be combined to undo it.",
        ]
        return Guarantee("k-anonymity", unit=unit, terms=" ".join(terms))

    @classmethod
    def read_mapping(cls, stored: Stored, key_schema: Schema) -> CellMap:
        return CellMap.from_state(stored, key_schema)


def _dimension(
    column: Column, table: pd.DataFrame, hierarchy: Hierarchy | None, cuts: Sequence[float]
) -> Dimension:
    if hierarchy is not None and cuts:
        raise InputError(
            f'Column "{column.name}" has cuts in the schema and a --hierarchy, and each would set its ranges. Keep one.'
        )
    if hierarchy is not None:
        return Nested(hierarchy.nodes(column, table), hierarchy.tree)
    if is_set(column.kind) and not column.ordered:
        return Unordered(points(column, table))
    return Ordered(points(column, table), cuts)


def _cell_map(
    attributes: Schema,
    quasi: Schema,
    dimensions: Sequence[Dimension],
    hierarchies: Mapping[str, Hierarchy],
    tree: Partition,
    rows: Integers,
    cells: Integers,
) -> CellMap:
    """Describe each cell by the rows that it holds."""
    described, texts = [], []
    for column, dimension in zip(quasi, dimensions, strict=True):
        found = Histogram.of(cells, dimension.codes[rows])
        if isinstance(dimension, Nested):
            described.append(Column(column.name, "category", ()))
            texts.append(dimension.cell_nodes(found))
        else:
            own = describe(column, dimension.points, found)
            described.append(Column(column.name, "category", tuple(own.categories)))
            texts.append(own.codes.astype(np.int64))
    # A hierarchy can place values that the table does not have, so its column's categories are left open.
    opened = (replace(c, categories=None, ordered=False) if c.name in hierarchies else c for c in attributes)
    return CellMap(Schema(tuple(opened)), Schema(tuple(described)), tree, np.column_stack(texts), hierarchies)


def _suppression_note(label: Column | None, table: pd.DataFrame, rows: Integers) -> str:
    if len(rows) == len(table):
        return "Suppressed no rows, since that would have made no cell much finer."
    note = f"Suppressed {len(table) - len(rows):,} of {counted(len(table), 'row')}."
    if label is None:
        return note
    codes, names = label.codes(table), label.categories or ()
    before, after = (np.bincount(some, minlength=len(names)) for some in (codes, codes[rows]))
    by_class = ", ".join(
        f'{had - has:,} of "{name}" ({1 - has / had:.1%})'
        for name, had, has in zip(names, before, after, strict=True)
        if had
    )
    return f"{note} By class: {by_class}."
