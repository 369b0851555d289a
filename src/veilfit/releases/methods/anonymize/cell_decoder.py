"""Generalised cells as numbers that a classifier can learn from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.arrays import sparse
from veilfit.errors import InputError
from veilfit.releases.methods.anonymize.anonymity import classes_of
from veilfit.releases.methods.anonymize.cell_text import is_set, read_ranges, read_set
from veilfit.releases.methods.anonymize.tree import Tree, read_trees, trees_state
from veilfit.storage.columns import read_columns, schema_state
from veilfit.storage.state import State, Stored
from veilfit.tables import limits
from veilfit.tables.features.mixed import Features
from veilfit.tables.schema import KINDS, Column, Kind, Schema
from veilfit.tables.spelling import fold

_MOST_MEMBERS = 256
_FEWEST_ROWS, _SMALL_TABLE = 5, 200
_COMMON_SHARE = 0.05
_MOST_DENSE, _WIDENING = 10_000_000, 4


@dataclass(frozen=True, eq=False)
class CellDecoder:
    """A range becomes its two ends. A set becomes each member's share of it. Both get a mark for missing values.

    A hierarchy's node becomes the ends of its range or, for categories, its share in each node of the tree: all of
    it in itself and its ancestors, and equal parts in its children. So a code's rows inform its chapter's.
    """

    released: Schema
    """The columns that `apply` takes."""
    quasi: Schema
    """The quasi-identifiers' original types, with the categories that the cells mention most."""
    trees: Mapping[str, Tree]

    @classmethod
    def fit(cls, table: pd.DataFrame, schema: Schema, details: Stored) -> "CellDecoder":
        kinds = details.child("quasi_identifiers")
        details.require(
            kinds.values and set(kinds.values) <= set(schema.names), "a quasi-identifier is not a column"
        )
        quasi, trees = [], read_trees(details, kinds.values)
        cells = classes_of(table[name] for name in kinds.values)
        for name in kinds.values:
            kind = cast(Kind, kinds.text(name, KINDS))
            details.require(schema[name].is_category, "a quasi-identifier does not hold cells")
            if is_set(kind) and name in trees:
                quasi.append(Column(name, "category", _largest_nodes(trees[name], table[name].array)))
            elif is_set(kind):
                quasi.append(Column(name, "category", _common_members(table[name], cells)))
            else:
                quasi.append(Column(name, kind))
        # New rows fall in cells that are read for what they say, not looked up among those seen here.
        opened = (Column(c.name, "category") if c.name in kinds.values else c for c in schema)
        decoder = cls(Schema(tuple(opened)), Schema(tuple(quasi)), trees)
        limits.check(len(decoder.schema), limits.COLUMNS, "The decoded release", "columns")
        return decoder

    @cached_property
    def _unchanged(self) -> Mapping[str, Column]:
        """By their new names, which are positions, so that no user's name can clash with a derived one."""
        return {str(place): column for place, column in enumerate(self.released.without(*self.quasi.names))}

    @cached_property
    def schema(self) -> Schema:
        columns = [replace(column, name=name) for name, column in self._unchanged.items()]
        for column in self.quasi:
            width = (len(column.categories or ()) if column.is_category else 2) + 1
            columns += [
                Column(
                    str(len(columns) + offset), "number", has_missing=not column.is_category and offset == 0
                )
                for offset in range(width)
            ]
        return Schema(tuple(columns))

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        unchanged = pd.DataFrame(
            {name: frame[c.name] for name, c in self._unchanged.items()}, index=frame.index
        )
        numbers = np.hstack([table[codes] for table, codes in self._decoded(frame)])
        decoded = pd.DataFrame(numbers, index=frame.index, columns=self.schema.names[len(self._unchanged) :])
        return pd.concat([unchanged, decoded], axis=1)

    def matrix(self, frame: pd.DataFrame) -> Any:
        """Sets decode to many columns of mostly zeros, so a large table's matrix is sparse."""
        if len(frame) * len(self.schema) <= _MOST_DENSE or len(self.schema) <= _WIDENING * len(self.released):
            return Features.of(self.schema, self.apply(frame)).values
        unchanged = sparse.csr_array(Schema(tuple(self._unchanged.values())).numbers(frame))
        decoded = (sparse.csr_array(table)[codes] for table, codes in self._decoded(frame))
        return sparse.hstack([unchanged, *decoded], format="csr")

    def _decoded(self, frame: pd.DataFrame) -> Iterator[tuple[NDArray[np.float64], NDArray[np.int64]]]:
        """Yield each quasi-identifier's distinct cells as numbers, and each row's place among them."""
        for column in self.quasi:
            cells = frame[column.name].astype("category").array.remove_unused_categories()
            yield _decode(column, list(cells.categories), self.trees.get(column.name)), cells.codes

    @cached_property
    def original(self) -> Schema:
        return Schema((*self._unchanged.values(), *self.quasi))

    def from_original(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        parts = [values[:, : len(self._unchanged)]]
        for column, exact in zip(self.quasi, values[:, len(self._unchanged) :].T, strict=True):
            absent = np.isnan(exact)
            if column.is_category:
                cells = self._members(column)
                parts.append(
                    np.vstack([cells, np.zeros(len(cells))])[np.where(absent, -1, exact).astype(int)]
                )
            else:
                parts += [exact, exact]
            parts.append(absent)
        return np.column_stack(parts)

    def to_original(self, decoded: NDArray[np.float64]) -> NDArray[np.float64]:
        """A range gives its middle, and a set or a node one of its narrowest members, at random."""
        start, rng = len(self._unchanged), np.random.default_rng(0)
        parts = [decoded[:, :start]]
        for column in self.quasi:
            width = len(column.categories or ()) if column.is_category else 2
            cells, start = decoded[:, start : start + width], start + width + 1
            if column.is_category:
                narrowest = (self._members(column) == 1).sum(axis=0) == 1
                totals = np.cumsum(np.column_stack([cells * narrowest, np.full(len(cells), 1e-9)]), axis=1)
                drawn = (totals < rng.random((len(cells), 1)) * totals[:, -1:]).sum(axis=1)
                parts.append(np.where(drawn < width, drawn, np.nan))
            else:
                parts.append(cells.mean(axis=1).round() if column.is_whole else cells.mean(axis=1))
        return np.column_stack(parts)

    def _members(self, column: Column) -> NDArray[np.float64]:
        """Decode each of a quasi-identifier's categories as a cell of its own."""
        names, tree = column.categories or (), self.trees.get(column.name)
        return np.eye(len(names)) if tree is None else _shares_in_nodes(tree, *2 * [_nodes(tree, names)])

    def to_state(self) -> State:
        return {"quasi": schema_state(self.quasi), "hierarchies": trees_state(self.trees)}

    @classmethod
    def from_state(cls, stored: Stored, schema: Schema) -> "CellDecoder":
        quasi = read_columns(stored, "quasi", closed=True)
        cells = {column.name for column in schema if column.is_category}
        stored.require(set(quasi.names) <= cells, "a quasi-identifier does not hold cells")
        return cls(schema, quasi, read_trees(stored, quasi.names))


def _common_members(texts: pd.Series, cells: NDArray[np.int64]) -> tuple[str, ...]:
    """Name the members with the largest shares of the rows. A rare one could be read from the model's file.

    A set does not say how many of its rows have a member, only that each cell with that set has one.
    """
    shares: dict[str, float] = defaultdict(float)
    certain: dict[str, int] = defaultdict(int)
    for text, n_rows, n_cells in (
        pd.Series(cells).groupby(texts.array, observed=True).agg(["size", "nunique"]).itertuples()
    ):
        for member in filter(None, members := read_set(text)):
            shares[member] += n_rows / len(members) / len(texts)
            certain[member] += n_rows if len(members) == 1 else n_cells
    fewest = _FEWEST_ROWS if len(texts) >= _SMALL_TABLE else 2
    common = [member for member in shares if certain[member] >= fewest or shares[member] >= _COMMON_SHARE]
    return tuple(sorted(sorted(common, key=lambda member: (-shares[member], member))[:_MOST_MEMBERS]))


def _nodes(tree: Tree, texts: Iterable[str]) -> NDArray[np.int64]:
    """Return the node that each text names, or -1."""
    return np.array([tree.places.get(fold(text), -1) for text in texts], dtype=np.int64)


def _largest_nodes(tree: Tree, cells: pd.Categorical) -> tuple[str, ...]:
    """Name the nodes below the root that hold the most rows."""
    nodes = np.append(_nodes(tree, cells.categories), -1)[cells.codes]
    before = np.append(0, np.cumsum(np.bincount(nodes[nodes >= 0], minlength=len(tree))))
    held = before[tree.stops] - before[:-1]
    return tuple(
        tree.names[node] for node in np.sort(np.argsort(-held, kind="stable")[1 : _MOST_MEMBERS + 1])
    )


def _shares_in_nodes(tree: Tree, nodes: NDArray[np.int64], wanted: NDArray[np.int64]) -> NDArray[np.float64]:
    # A node's weight is its share of the root, if each node is divided equally among its children.
    steps = np.append(0, np.log(np.bincount(tree.parents[1:])[tree.parents[1:]]))
    is_step = np.arange(tree.ancestors.shape[1]) <= tree.depths[:, None]
    log_weight = -(steps[tree.ancestors] * is_step).sum(axis=1)
    own = nodes[:, None]
    inside, around = (wanted <= own) & (own < tree.stops[wanted]), (own < wanted) & (wanted < tree.stops[own])
    return inside + around * np.exp(np.minimum(log_weight[wanted] - log_weight[own], 0))


def _decode(column: Column, texts: list[str], tree: Tree | None) -> NDArray[np.float64]:
    """Decode each distinct cell once. The last row of the table is for an empty cell, whose code is -1."""
    if tree is not None:
        if ((nodes := _nodes(tree, texts)) < 0).any():
            raise InputError(
                f'Column "{column.name}" should hold nodes of its hierarchy. For rows in the original columns, '
                "pass the release's --key."
            )
        nodes = np.append(nodes, 0)
        wanted = _nodes(tree, column.categories or ())
        known = _shares_in_nodes(tree, nodes, wanted) if column.is_category else tree.ranges[nodes]
        table = np.column_stack([known, nodes == 0])
    elif column.is_category:
        places = {name: place for place, name in enumerate(column.categories or ())}
        table = np.zeros((len(texts) + 1, len(places) + 1))
        for row, members in enumerate(map(read_set, texts)):
            for member in members:
                if member is None or member in places:
                    table[row, -1 if member is None else places[member]] = 1 / len(members)
    else:
        ends, or_missing = read_ranges(texts, column.kind)
        if not np.isfinite(ends).all():
            raise InputError(
                f'Column "{column.name}" should hold ranges such as [20, 29]. For rows in the original columns, '
                "pass the release's --key."
            )
        table = np.vstack([np.column_stack([ends, or_missing]), np.full(3, np.nan)])
    table[-1, -1] = 1
    return table
