"""A column's hierarchy: its tree, and the way from each value to a node."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from veilfit.errors import InputError
from veilfit.releases.methods.anonymize.hierarchy_file import HierarchyFile
from veilfit.releases.methods.anonymize.rules import Rule, parse_rule
from veilfit.releases.methods.anonymize.tree import ROOT, Floats, Integers, Node, Tree
from veilfit.storage.state import State, Stored
from veilfit.tables.schema import Column
from veilfit.tables.spelling import ALWAYS_MISSING, MISSING_UNLESS_CATEGORY, category_positions, fold

UNLISTED = -1


def _distinct(column: Column, frame: pd.DataFrame) -> tuple[list[Any], Integers]:
    """Return a column's texts or numbers, and each row's place among them, which is -1 if it is missing."""
    if column.is_category:
        values = frame[column.name].astype("category").array.remove_unused_categories()
        return list(values.categories), values.codes.astype(np.int64)
    places, numbers = pd.factorize(column.numbers(frame))
    return numbers.tolist(), places


@dataclass(frozen=True, eq=False)
class RuleHierarchy:
    """The tree holds the paths of the table's values. A new value goes as far down its path as the tree does."""

    tree: Tree
    text: str
    rule: Rule

    @classmethod
    def fit(cls, text: str, rule: Rule, column: Column, frame: pd.DataFrame) -> "RuleHierarchy":
        if column.kind not in rule.kinds:
            raise InputError(
                f'--hierarchy {text} needs the type {" or ".join(rule.kinds)}, and column "{column.name}" has the '
                f"type {column.kind}. Choose another hierarchy, or declare the type in --schema."
            )
        paths = ([Node(ROOT), *rule.path(value, column)] for value in _distinct(column, frame)[0])
        return cls(Tree.of([[Node(ROOT)], *paths]), text, rule)

    def nodes(self, column: Column, frame: pd.DataFrame) -> Integers:
        """Return each row's lowest node. A missing value has the root."""
        values, of_row = _distinct(column, frame)
        paths = (self.rule.path(value, column) for value in values)
        lowest = [
            max((self.tree.places.get(fold(node.name), 0) for node in path), default=0) for path in paths
        ]
        return np.array([*lowest, 0])[of_row]

    def to_state(self) -> State:
        return {"nodes": self.tree.to_state(), "rule": self.text}


@dataclass(frozen=True, eq=False)
class ListedHierarchy:
    """The whole tree of a file."""

    tree: Tree
    listed: Integers
    """The nodes that are values."""
    numbers: Floats
    """Those values, in a column of numbers or dates."""
    missing: int
    """The node of a missing value."""

    @classmethod
    def fit(cls, file: HierarchyFile, column: Column) -> "ListedHierarchy":
        numbers = (
            np.full(len(file.values), np.nan)
            if column.is_category
            else file.numbers(replace(column, bounds=None))
        )
        tree = file.tree(numbers)
        nodes = np.array([tree.places[fold(path[-1])] for path in file.paths])
        words = ALWAYS_MISSING.union(
            map(fold, column.missing), () if column.is_category else MISSING_UNLESS_CATEGORY
        )
        absent = np.array([fold(value) in words for value in file.values])
        listed, first = np.unique(nodes[~absent], return_index=True)
        return cls(tree, listed, numbers[~absent][first], int(nodes[absent][0]) if absent.any() else 0)

    def nodes(self, column: Column, frame: pd.DataFrame) -> Integers:
        """Return each row's lowest node, or `UNLISTED`."""
        values, of_row = _distinct(column, frame)
        if column.is_category:
            places = category_positions(values, [self.tree.names[node] for node in self.listed])
        else:
            by_number = {number: place for place, number in enumerate(self.numbers.tolist())}
            places = [by_number.get(value, -1) for value in values]
        return np.append(np.append(self.listed, UNLISTED)[places], self.missing)[of_row]

    def to_state(self) -> State:
        return {
            "nodes": self.tree.to_state(),
            "listed": self.listed,
            "numbers": self.numbers,
            "missing": self.missing,
        }


Hierarchy = RuleHierarchy | ListedHierarchy


def read_stored_hierarchy(stored: Stored, column: Column) -> Hierarchy:
    tree = Tree.from_state(stored)
    if stored.has("rule"):
        rule = parse_rule(text := stored.text("rule"))
        stored.require(rule and column.kind in rule.kinds, "a hierarchy's rule does not fit its column")
        assert rule is not None
        return RuleHierarchy(tree, text, rule)
    listed = stored.integers("listed", (None,), high=len(tree) - 1)
    numbers = stored.floats("numbers", (len(listed),), finite=False)
    return ListedHierarchy(tree, listed, numbers, stored.integer("missing", high=len(tree) - 1))
