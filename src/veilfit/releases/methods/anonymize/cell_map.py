"""The key's map from a row's quasi-identifiers to those of its cell."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from veilfit.errors import warn
from veilfit.releases.methods.anonymize.dimensions import points
from veilfit.releases.methods.anonymize.hierarchy import UNLISTED, Hierarchy, read_stored_hierarchy
from veilfit.releases.methods.anonymize.histogram import Integers
from veilfit.releases.methods.anonymize.partition import Partition
from veilfit.storage.columns import read_columns, schema_state
from veilfit.storage.state import State, Stored
from veilfit.tables.schema import Column, Schema


@dataclass(frozen=True, eq=False)
class CellMap:
    """A new row may lie outside every cell. It takes the ranges and sets of the one that the cuts lead it to.

    A node of a hierarchy would then misstate its value, so it takes the lowest node that holds both.
    """

    original: Schema
    described: Schema
    """The quasi-identifiers. Those with no hierarchy have their cells' texts as categories."""
    tree: Partition
    texts: Integers
    """For each cell and quasi-identifier, its node or the place of its text; -1 if it holds only missing values."""
    hierarchies: Mapping[str, Hierarchy]

    @cached_property
    def schema(self) -> Schema:
        replaced = {column.name: column for column in self.described}
        replaced |= {
            name: Column(name, "category", each.tree.names) for name, each in self.hierarchies.items()
        }
        return Schema(tuple(replaced.get(column.name, column) for column in self.original))

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        names, nodes = self.described.names, {name: self._nodes(name, frame) for name in self.hierarchies}
        located = [nodes[name] if name in nodes else points(self.original[name], frame) for name in names]
        texts = self.texts[self.tree.cells(np.column_stack(located))]
        for name, own in nodes.items():
            place = names.index(name)
            texts[:, place] = self.hierarchies[name].tree.common_ancestor(texts[:, place], own)
        return self.generalised(frame, texts)

    def without(self, name: str) -> "CellMap":
        return self if name in self.described.names else replace(self, original=self.original.without(name))

    def generalised(self, frame: pd.DataFrame, texts: Integers) -> pd.DataFrame:
        """Return the attributes of some rows, given each one's row of `texts`."""
        cells = {
            name: self.schema[name].from_numbers(own)
            for name, own in zip(self.described.names, texts.T, strict=True)
        }
        return pd.DataFrame(
            {name: cells.get(name, frame[name]) for name in self.original.names}, index=frame.index
        )

    def _nodes(self, name: str, frame: pd.DataFrame) -> Integers:
        nodes = self.hierarchies[name].nodes(self.original[name], frame)
        if (nodes == UNLISTED).any():
            warn(
                f'Column "{name}" has values that its hierarchy does not list. They get its most general node.'
            )
        return np.maximum(nodes, 0)

    def to_state(self) -> State:
        return {
            "generalised": schema_state(self.described),
            "tree": self.tree.to_state(),
            "texts": self.texts,
            "hierarchies": [{"column": name, **each.to_state()} for name, each in self.hierarchies.items()],
        }

    @classmethod
    def from_state(cls, stored: Stored, original: Schema) -> "CellMap":
        described = read_columns(stored, "generalised", closed=True)
        known = set(described.names) <= set(original.names) and all(c.is_category for c in described)
        stored.require(known, "a quasi-identifier is not a column")
        hierarchies = {}
        for entry in stored.children("hierarchies") if stored.has("hierarchies") else ():
            name = entry.text("column", described.names)
            hierarchies[name] = read_stored_hierarchy(entry, original[name])
        listed = all(c.categories is not None for c in original.without(*hierarchies) if c.is_category)
        stored.require(listed, "a column lacks its categories")
        texts = stored.integers("texts", (None, len(described)), low=-1)
        tree = Partition.from_state(stored.child("tree"), len(described), len(texts))
        mapping = cls(original, described, tree, texts, hierarchies)
        counts = [len(mapping.schema[name].categories or ()) for name in described.names]
        stored.require((texts < counts).all(), "a cell has no text")
        return mapping
