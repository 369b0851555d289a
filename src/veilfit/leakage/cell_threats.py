"""Attacks on generalised rows, whose cells are ranges, sets and the nodes of hierarchies."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from veilfit.errors import counted, listing
from veilfit.leakage.evidence import Check, Disclosure, Estimate, Evidence, Gap, Links, Subject
from veilfit.leakage.people import Integers, Mask, Panel
from veilfit.leakage.statistics import Floats, Rates
from veilfit.releases.methods.anonymize.cell_text import read_ranges, read_set
from veilfit.releases.methods.anonymize.hierarchy import Hierarchy
from veilfit.releases.methods.anonymize.node_contents import known_hierarchies, node_contents
from veilfit.tables.schema import Column

_BLOCK_CELLS = 2**20
_MOST_TARGETS = 2_000


@dataclass(frozen=True, eq=False)
class _Cells:
    """One column's distinct cells. An unchanged value is a range with equal ends."""

    of_row: Integers
    guess: Floats
    or_missing: Mask
    ends: Floats | None = None
    sets: Mask | None = None
    """Category by cell."""
    depths: Integers | None = None
    """For nodes of a hierarchy."""

    def outside(self, values: Floats, spread: float) -> Floats:
        """Return how far each value lies outside each cell, from 0 to 1."""
        absent = np.isnan(values)
        if self.sets is not None:
            cost = 1.0 - self.sets[np.where(absent, 0, values).astype(np.int64)]
        else:
            assert self.ends is not None
            gap = np.maximum(self.ends[:, 0] - values[:, None], values[:, None] - self.ends[:, 1]) / spread
            cost = np.where(gap <= 1e-7, 0.0, np.fmin(gap + 0.1, 1))
        cost[absent] = ~self.or_missing
        return cost.astype(np.float32)


def _read(column: Column, table: pd.DataFrame, generalised: bool, seen: Floats) -> _Cells:
    if not generalised:
        values, of_row = np.unique(column.numbers(table), return_inverse=True)
        return _Cells(of_row, values, np.isnan(values), np.column_stack([values, values]))
    codes, distinct = pd.factorize(table[column.name].astype(object))
    texts, of_row = list(distinct), np.where(codes < 0, len(distinct), codes)
    if column.kind not in ("category", "boolean"):
        ends, or_missing = read_ranges(texts, column.kind)
        ends = np.vstack([ends, [np.nan, np.nan]])
        guess = np.rint(ends.mean(axis=1)) if column.is_whole else ends.mean(axis=1)
        return _Cells(of_row, guess, np.append(or_missing, True), ends)
    places = {name: place for place, name in enumerate(column.categories or ("false", "true"))}
    sets = np.zeros((len(places) + 1, len(texts) + 1), dtype=bool)
    only_missing: list[str | None] = [None]
    for cell, members in enumerate([*map(read_set, texts), only_missing]):
        sets[[places.get(member, -1) if member is not None else -1 for member in members], cell] = True
    common = np.bincount(np.nan_to_num(seen, nan=len(places)).astype(np.int64), minlength=len(sets)) + 1
    best = (sets * common[:, None]).argmax(axis=0)
    return _Cells(of_row, np.where(best == len(places), np.nan, best), sets[-1], sets=sets[:-1])


def _read_nodes(column: Column, table: pd.DataFrame, hierarchy: Hierarchy, seen: Floats) -> _Cells:
    of_row, texts = pd.factorize(table[column.name].astype(object).fillna(""))
    nodes, present = node_contents(hierarchy, column, list(texts)), seen[~np.isnan(seen)]
    if column.is_category:
        common = np.bincount(present.astype(np.int64), minlength=len(nodes.sets)) + 1
        guess = (nodes.sets * common[:, None]).argmax(axis=0).astype(np.float64)
        return _Cells(of_row, guess, nodes.or_missing, sets=nodes.sets, depths=nodes.depths)
    middle = np.nan_to_num(nodes.ends.mean(axis=1), nan=np.median(present) if len(present) else 0)
    ends = np.where(np.isnan(nodes.ends), [-np.inf, np.inf], nodes.ends)
    return _Cells(
        of_row, np.rint(middle) if column.is_whole else middle, nodes.or_missing, ends, depths=nodes.depths
    )


def _grouped(columns: list[_Cells]) -> tuple[Integers, Integers]:
    """Return one row of each set of rows that are equal in these columns, and each row's set."""
    codes = np.column_stack([cells.of_row for cells in columns])
    _, first, sets = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    return first, sets.ravel()


def _commonest(sets: Integers, values: Integers) -> tuple[Integers, Mask]:
    """Return each set's commonest value, and whether it has no other."""
    pairs, counts = np.unique(np.column_stack([sets, values]), axis=0, return_counts=True)
    kinds = np.bincount(pairs[:, 0])
    return pairs[np.lexsort((counts, pairs[:, 0]))[np.cumsum(kinds) - 1], 1], kinds == 1


def attack_cells(subject: Subject, panel: Panel, rng: np.random.Generator) -> Iterator[Evidence]:
    """Find the cell that holds each person, and read what it shows."""
    panel, quasi = panel.limited(_MOST_TARGETS), subject.generalised
    targets = panel.targets
    manifest = subject.release.manifest if subject.release else None
    nested = known_hierarchies(manifest.options, manifest.details, subject.mapping) if manifest else {}
    columns = [
        _read_nodes(column, subject.table, nested[column.name], seen)
        if column.name in nested
        else _read(column, subject.table, column.name in quasi, seen)
        for column, seen in zip(panel.schema, targets.values.T, strict=True)
    ]
    if unchanged := [name for name in panel.schema.names if name not in quasi]:
        yield Disclosure("attributes", f"It publishes {listing(unchanged)} unchanged.")
    first, alike = _grouped(columns)
    # A node holds its children's values too, so the lowest nodes are tried first.
    depths = sum((c.depths[c.of_row[first]] for c in columns if c.depths is not None), np.zeros(len(first)))
    found, cost = _locate(columns, first[np.argsort(-depths, kind="stable")], panel)
    # The ends of a range are real values, so to be at one is a sign of being a member.
    at_ends = np.zeros(len(targets))
    for cells, values in zip(columns, targets.values.T, strict=True):
        if cells.ends is not None and cells.depths is None:
            at_ends += (cells.ends[cells.of_row[found]] == values[:, None]).any(axis=1)
    labels = panel.label.codes(subject.table)
    links = Links(np.where(cost > 0, -cost, at_ends), _commonest(alike, labels)[0][alike[found]])
    rows = np.column_stack([cells.guess[cells.of_row] for cells in columns])
    yield Estimate("release_only", panel, rows[panel.sides(found)[0]], rows, links)
    left_out = manifest.suppressed / manifest.n_original if manifest else 0
    if np.mean(panel.sides(cost)[0] > 0) > 0.1 + left_out:
        yield Gap("The original's rows do not fit the release's cells, so it was made from another table.")

    _, cell = _grouped(
        [cells for cells, name in zip(columns, panel.schema.names, strict=True) if name in quasi]
    )
    shown, uniform = _commonest(cell, labels)
    right = (uniform[cell[found]]) & (shown[cell[found]] == targets.labels)
    yield Check(
        "release_only", "label", panel.label.name, "uniform in its cell", Rates.of(*panel.sides(right))
    )
    if uniform.any():
        people = counted(int(uniform[cell].sum()), "row")
        yield Disclosure("label", f"Cells with only one class disclose the label of {people}.")
    for place in panel.columns:
        if (name := panel.schema.names[place]) in unchanged:
            shown, uniform = _commonest(cell, columns[place].of_row)
            right = uniform[cell[found]] & (
                columns[place].guess[shown[cell[found]]] == targets.values[:, place]
            )
            yield Check(
                "release_only", "inference", name, "uniform in its cell", Rates.of(*panel.sides(right))
            )


def _locate(columns: list[_Cells], rows: Integers, panel: Panel) -> tuple[Integers, Floats]:
    """Return the one of these rows that each target lies least far outside, and how far."""
    values, step = panel.targets.values, max(_BLOCK_CELLS // len(rows), 1)
    spreads = np.where(panel.categorical, 1.0, panel.spread)
    found, costs = np.empty(len(values), np.int64), np.empty(len(values))
    for start in range(0, len(values), step):
        block = slice(start, start + step)
        total = np.zeros((len(values[block]), len(rows)), np.float32)
        for cells, some, spread in zip(columns, values[block].T, spreads, strict=True):
            total += cells.outside(some, spread).take(cells.of_row[rows], axis=1)
        found[block], costs[block] = rows[total.argmin(axis=1)], total.min(axis=1)
    return found, costs
