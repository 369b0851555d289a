"""The `anonymize` release: k-anonymity and l-diversity by Mondrian partitioning."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, listing, warn
from veilfit.privacy.guarantee import Guarantee
from veilfit.releases import forms
from veilfit.releases.forms import with_label
from veilfit.releases.method import Method, Protected, check_option
from veilfit.releases.methods.anonymize.anonymity import Anonymity, measure
from veilfit.releases.methods.anonymize.cell_text import describe, is_set
from veilfit.releases.methods.anonymize.mondrian import Partition, Rows, partition
from veilfit.storage.columns import read_columns, schema_state
from veilfit.storage.state import State, Stored
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import Column, Schema
from veilfit.tables.verbatim import passed_through

MOST_ROWS, MOST_QUASI, MOST_CELLS = 2_000_000, 1_000, 50_000_000


@dataclass(frozen=True, eq=False)
class CellMap:
    """Replaces a row's quasi-identifiers by those of the cell that it falls in."""

    original: Schema
    generalised: Schema
    """The quasi-identifiers, each with its cells' texts as categories."""
    tree: Partition
    texts: NDArray[np.int64]
    """For each cell and quasi-identifier, the place of its text, or -1 if it holds only missing values."""

    @cached_property
    def schema(self) -> Schema:
        replaced = {column.name: column for column in self.generalised}
        return Schema(tuple(replaced.get(column.name, column) for column in self.original))

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        quasi = Schema(tuple(self.original[name] for name in self.generalised.names))
        texts = self.texts[self.tree.cells(quasi.numbers(frame))]
        cells = {c.name: c.from_numbers(texts[:, place]) for place, c in enumerate(self.generalised)}
        return pd.DataFrame(
            {name: cells.get(name, frame[name]) for name in self.original.names}, index=frame.index
        )

    def to_state(self) -> State:
        return {
            "generalised": schema_state(self.generalised),
            "tree": self.tree.to_state(),
            "texts": self.texts,
        }


@dataclass(frozen=True)
class Anonymize(Method):
    name = "anonymize"
    form = forms.CELLS
    trials = ({"k": 10}, {"k": 50, "l": 2})

    k: int = 10
    l: int | None = None  # noqa: E741 - the field's own name for it
    diversity: str = "distinct"
    quasi: tuple[str, ...] = ()
    sensitive: str | None = None

    def __post_init__(self) -> None:
        check_option("k", self.k, 2, whole=True)
        if self.l is not None:
            check_option("l", self.l, 1, whole=True)
        if self.diversity not in ("distinct", "share"):
            raise InputError(f'--diversity must be distinct or share, not "{self.diversity}".')
        if self.diversity == "share" and self.l is None:
            raise InputError("--diversity share needs --l: no sensitive value may have a share above 1/l.")
        if isinstance(self.sensitive, list | tuple):
            if len(self.sensitive) > 1:
                raise InputError("anonymize takes one --sensitive column.")
            object.__setattr__(self, "sensitive", next(iter(self.sensitive), None))

    def protect(self, dataset: Dataset, rng: np.random.Generator) -> Protected:
        sensitive = (
            dataset.target if self.sensitive is None else dataset.columns.find(self.sensitive, "--sensitive")
        )
        quasi = self._quasi_identifiers(dataset, sensitive)
        table = dataset.collect()
        values = quasi.numbers(table)
        allowed = self._diversity_rule(sensitive, table)
        tree, cells = partition(values, np.array([is_set(column.kind) for column in quasi]), self.k, allowed)
        described = [
            pd.Categorical([describe(column, values[rows, place]) for rows in cells])
            for place, column in enumerate(quasi)
        ]
        generalised = Schema(
            tuple(
                Column(n, "category", tuple(texts.categories))
                for n, texts in zip(quasi.names, described, strict=True)
            )
        )
        mapping = CellMap(
            dataset.schema, generalised, tree, np.column_stack([texts.codes for texts in described])
        )
        released = with_label(mapping, dataset.target.name, table)[dataset.columns.names]
        found = self._verified(released, quasi.names, sensitive.name)
        unchanged = dataset.columns.without(*quasi.names).names
        if len(unchanged) > 1:
            warn(
                f"These columns go out unchanged, and the guarantee does not cover them: {listing(unchanged, 50)}."
            )
        copied = passed_through(dataset, unchanged)
        return Protected(
            rows=[released.assign(**copied.collect()[copied.schema.names])],
            n_rows=len(released),
            schema=Schema(
                tuple(c if c.name in quasi.names else copied.schema[c.name] for c in mapping.schema)
            ),
            label=dataset.target,
            guarantee=self._guarantee(quasi.names, unchanged, sensitive.name),
            key_schema=dataset.schema,
            mapping=mapping,
            details={
                "quasi_identifiers": {column.name: column.kind for column in quasi},
                "unchanged": unchanged,
                "sensitive": sensitive.name,
                **found.to_dict(),
            },
            notes=(
                f'Checked: {counted(found.classes, "cell")}, k = {found.k}, l = {found.l} for "{sensitive.name}".',
            ),
        )

    def _quasi_identifiers(self, dataset: Dataset, sensitive: Column) -> Schema:
        named = {dataset.columns.find(name, "--quasi").name for name in self.quasi}
        if clash := named & {sensitive.name, dataset.target.name}:
            raise InputError(
                f"{listing(sorted(clash))} is the label or the sensitive column, so it cannot be --quasi."
            )
        chosen = named or set(dataset.schema.without(sensitive.name).names)
        quasi = Schema(tuple(column for column in dataset.schema if column.name in chosen))
        if not len(quasi):
            raise InputError("No attribute is left to be a quasi-identifier. Choose another --sensitive.")
        if self.k > dataset.n_rows:
            raise InputError(f"The table has {counted(dataset.n_rows, 'row')}, so --k can be at most that.")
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

    def _diversity_rule(self, sensitive: Column, table: pd.DataFrame) -> Callable[[Rows], bool]:
        """Return the test that a cell's rows must pass, after making sure that the whole table passes it."""
        wanted = self.l or 1
        if wanted == 1:
            return lambda _: True
        codes, _ = pd.factorize(table[sensitive.name])

        def diversity(rows: Rows) -> int:
            _, counts = np.unique(codes[rows], return_counts=True)
            return len(counts) if self.diversity == "distinct" else len(rows) // int(counts.max())

        if (most := diversity(np.arange(len(table)))) < wanted:
            reason = (
                "has too few different values"
                if self.diversity == "distinct"
                else "has a value that is too common"
            )
            raise InputError(
                f'Column "{sensitive.name}" {reason} for --l {wanted}. With this table, l can be at most {most}.'
            )
        return lambda rows: diversity(rows) >= wanted

    def _verified(self, released: pd.DataFrame, quasi: list[str], sensitive: str) -> Anonymity:
        """Count the output as a recipient would, with no use of the partition."""
        found, wanted = measure(released, quasi, sensitive), self.l or 1
        too_common = self.diversity == "share" and (found.largest_share or 1) > 1 / wanted
        if found.k < self.k or (found.l or 0) < wanted or too_common:
            raise RuntimeError(
                "The generalised table failed its own check of k and l, so nothing is released."
            )
        if found.largest_share == 1:
            warn(
                f'In some cells everyone has the same "{sensitive}", which is therefore disclosed for them. '
                "--l 2 prevents that."
            )
        return found

    def _guarantee(self, quasi: list[str], unchanged: list[str], sensitive: str) -> Guarantee:
        claim = f"Each row has the same {listing(quasi, 50)} as at least {counted(self.k - 1, 'other')} (k = {self.k})."
        if (self.l or 1) == 1:
            claim += f' All of them may have the same "{sensitive}", which is then disclosed.'
        elif self.diversity == "distinct":
            claim += (
                f' Among them are at least {self.l} different values of "{sensitive}" (a missing value counts as '
                "one), though one may be far the commonest."
            )
        else:
            claim += f' Among them, no value of "{sensitive}" has a share above 1/{self.l}.'
        limit = (
            f" This holds against someone who knows only those columns, if each person has one row. "
            f"{listing(unchanged, 50)} {'goes' if len(unchanged) == 1 else 'go'} out unchanged. "
            "The ends of a range and the members of a set are real values. It does not hide who is in the table, "
            "and two releases of the same people can be combined to undo it."
        )
        return Guarantee("k-anonymity", terms=claim + limit)

    @classmethod
    def read_mapping(cls, stored: Stored, key_schema: Schema) -> CellMap:
        generalised = read_columns(stored, "generalised", closed=True)
        known = set(generalised.names) <= set(key_schema.names) and all(c.is_category for c in generalised)
        stored.require(known, "a quasi-identifier is not a column")
        texts = stored.integers("texts", (None, len(generalised)), low=-1)
        stored.require((texts < [len(c.categories or ()) for c in generalised]).all(), "a cell has no text")
        tree = Partition.from_state(stored.child("tree"), len(generalised), len(texts))
        return CellMap(key_schema, generalised, tree, texts)
