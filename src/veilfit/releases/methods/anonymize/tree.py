"""The nodes of a generalisation hierarchy."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilfit.storage.state import State, Stored
from veilfit.tables.spelling import fold

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

ROOT = "*"
MOST_LEVELS = 32


class Node(NamedTuple):
    name: str
    low: float = math.nan
    """With `high`, the range that a node of numbers or dates covers, in the units of `Column.numbers`."""
    high: float = math.nan


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in depth-first order from the root, so that each subtree is a run of consecutive numbers.

    A node is known by its name, whatever its letter case, since a release shows nothing else of it.

    >>> tree = Tree.of([[Node("*"), Node("b")], [Node("*"), Node("a"), Node("a1")]])
    >>> tree.names, tree.stops.tolist()
    (('*', 'a', 'a1', 'b'), [4, 3, 3, 4])
    """

    names: tuple[str, ...]
    parents: Integers
    """-1 for the root."""
    ranges: Floats

    @classmethod
    def of(cls, paths: Iterable[Sequence[Node]]) -> "Tree":
        """Join paths that start at one root. A node's range is the widest that any of them gives it."""
        nodes: dict[tuple[str, ...], Node] = {}
        for path in paths:
            key: tuple[str, ...] = ()
            for node in path:
                known = nodes.setdefault(key := (*key, fold(node.name)), node)
                if node.low < known.low or node.high > known.high or math.isnan(known.low):
                    nodes[key] = Node(known.name, min(node.low, known.low), max(node.high, known.high))
        places = {key: place for place, key in enumerate(sorted(nodes))}
        return cls(
            tuple(nodes[key].name for key in places),
            np.array([places.get(key[:-1], -1) for key in places]),
            np.array([nodes[key][1:] for key in places], dtype=np.float64),
        )

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def places(self) -> Mapping[str, int]:
        """Each node's number, by its folded name."""
        return {fold(name): place for place, name in enumerate(self.names)}

    @cached_property
    def depths(self) -> Integers:
        depths = [0]
        for parent in self.parents[1:].tolist():
            depths.append(depths[parent] + 1)
        return np.array(depths)

    @cached_property
    def ancestors(self) -> Integers:
        """Each node's ancestor at each depth. Past its own depth, and there is always one more, it is itself."""
        table = np.tile(np.arange(len(self))[:, None], self.depths.max() + 2)
        for depth in range(1, table.shape[1]):
            level = np.flatnonzero(self.depths == depth)
            table[level, :depth] = table[self.parents[level], :depth]
        return table

    @cached_property
    def stops(self) -> Integers:
        """The number after the last of each node's subtree."""
        stops = np.zeros(len(self), dtype=np.int64)
        np.maximum.at(stops, self.ancestors, np.arange(1, len(self) + 1)[:, None])
        return stops

    def common_ancestor(self, first: Integers, second: Integers) -> Integers:
        """Return the lowest node that holds both of each pair."""
        paths = self.ancestors[first]
        return paths[np.arange(len(paths)), (paths == self.ancestors[second]).sum(axis=1) - 1]

    def above(self, nodes: Integers) -> "Tree":
        """Return only these nodes and their ancestors. The root loses its range, which the rarest values set."""
        kept = np.unique(self.ancestors[np.append(nodes, 0)])
        parents = np.append(-1, np.searchsorted(kept, self.parents[kept[1:]]))
        ranges = np.vstack([[np.nan, np.nan], self.ranges[kept[1:]]])
        return Tree(tuple(self.names[place] for place in kept), parents, ranges)

    def to_state(self) -> list[State]:
        return [
            {"name": name}
            | ({} if parent < 0 else {"parent": self.names[parent]})
            | ({} if math.isnan(low) else {"low": low, "high": high})
            for name, parent, (low, high) in zip(self.names, self.parents, self.ranges.tolist(), strict=True)
        ]

    @classmethod
    def from_state(cls, stored: Stored) -> "Tree":
        """Read the entry "nodes"."""
        places: dict[str, int] = {}
        parents: list[int] = []
        ranges, path = [], [-1]
        for node in stored.children("nodes"):
            name, parent = node.text("name"), places[node.text("parent", places)] if places else -1
            fits = name not in places and parent in path[: MOST_LEVELS + 1]
            stored.require(fits, "a hierarchy is not a tree")
            places[name] = len(parents)
            path = [*path[: path.index(parent) + 1], len(parents)]
            parents.append(parent)
            ranges.append([node.number(end) if node.has("low") else math.nan for end in ("low", "high")])
        stored.require(places, "a hierarchy has no nodes")
        return cls(tuple(places), np.array(parents), np.array(ranges, dtype=np.float64))


def trees_state(trees: Mapping[str, Tree]) -> list[State]:
    return [{"column": name, "nodes": tree.to_state()} for name, tree in trees.items()]


def read_trees(stored: Stored, columns: Collection[str]) -> dict[str, Tree]:
    """Read the entry "hierarchies" of a manifest's details or of a decoder, if there is one."""
    entries = stored.children("hierarchies") if stored.has("hierarchies") else []
    return {entry.text("column", columns): Tree.from_state(entry) for entry in entries}
