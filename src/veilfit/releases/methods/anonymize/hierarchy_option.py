"""Reading a table with the hierarchies that --hierarchy names."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

import pandas as pd

from veilfit.errors import InputError, counted
from veilfit.releases.methods.anonymize.hierarchy import UNLISTED, Hierarchy, ListedHierarchy, RuleHierarchy
from veilfit.releases.methods.anonymize.hierarchy_file import HierarchyFile, read_hierarchy
from veilfit.releases.methods.anonymize.rules import Prefixes, Rule, parse_rule
from veilfit.tables.dataset import Dataset
from veilfit.tables.reading import training_rows
from veilfit.tables.schema import Column, Declared
from veilfit.tables.source import Source
from veilfit.tables.spelling import find_name
from veilfit.tables.types.conversion import typed


@dataclass(frozen=True, kw_only=True)
class WithHierarchies(Dataset):
    given: Mapping[str, tuple[str, Rule | HierarchyFile]]
    """For some columns, the option's value and what it names."""

    def hierarchies(self, table: pd.DataFrame, k: int) -> dict[str, Hierarchy]:
        """Fit each hierarchy to the collected rows, and refuse a value that its file does not list."""
        fitted: dict[str, Hierarchy] = {}
        for column in (column for column in self.schema if column.name in self.given):
            text, given = self.given[column.name]
            if not isinstance(given, HierarchyFile):
                fitted[column.name] = RuleHierarchy.fit(text, given, column, table)
                continue
            if column.is_category:
                # The whole tree is published, so the spelling of a rarer value would show that someone has it.
                sizes = table[column.name].value_counts()
                given = given.respelled(list(sizes.index[sizes >= k]))
            fitted[column.name] = listed = ListedHierarchy.fit(given, column)
            if (unlisted := listed.nodes(column, table) == UNLISTED).any():
                raise InputError(
                    f'Column "{column.name}" has {counted(table[column.name][unlisted].nunique(), "value")} missing '
                    f"from its hierarchy, {given.name}. The first is in {self._first_unlisted(listed, column)}. "
                    "Give each value a line in that file."
                )
        return fitted

    def _first_unlisted(self, hierarchy: ListedHierarchy, column: Column) -> str:
        for cells in (cells for part in self.source.parts for cells in part.batches()):
            unlisted = (
                hierarchy.nodes(column, pd.DataFrame({column.name: typed(cells.column(column.name), column)}))
                == UNLISTED
            )
            if self.label is not None:
                unlisted &= ~pd.isna(typed(cells.column(self.label.name), self.label))
            if unlisted.any():
                return cells.where(int(unlisted.argmax()))
        return self.source.origin


def read_with_hierarchies(source: Source, label: str | None, option: Mapping[str, str]) -> Dataset:
    """Type a table. A column of codes stays text, since 250.10 is not 250.1, and may have a value for each row."""
    given: dict[str, tuple[str, Rule | HierarchyFile]] = {}
    codes = []
    for asked, text in option.items():
        if (name := find_name(asked, source.names, "--hierarchy")) in given:
            raise InputError(f'--hierarchy names column "{name}" twice. Give each column one.')
        rule = None if os.path.isfile(text) else parse_rule(text)
        given[name] = text, (found := rule or read_hierarchy(Path(text), name))
        is_label = label is not None and name == find_name(label, source.names, "--label")
        if not is_label and (
            found.holds_codes() if isinstance(found, HierarchyFile) else isinstance(found, Prefixes)
        ):
            codes.append(name)
    as_text = {
        name: replace(source.declared.get(name, Declared()), kind="category", bounds=None) for name in codes
    }
    # A table needs one attribute that is not taken for an id.
    ids = codes[: max(len(source.names) - 2, 0)]
    dataset = training_rows(
        replace(source, declared=source.declared | as_text), label, ids, partly=label is None
    )
    return WithHierarchies(
        **{field.name: getattr(dataset, field.name) for field in fields(Dataset)}, given=given
    )
