"""Which values the nodes in a release stand for, to someone who attacks it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from veilfit.releases.methods.anonymize.cell_map import CellMap
from veilfit.releases.methods.anonymize.hierarchy import UNLISTED, Hierarchy, ListedHierarchy, RuleHierarchy
from veilfit.releases.methods.anonymize.histogram import Floats, Integers, Mask
from veilfit.releases.methods.anonymize.rules import parse_rule
from veilfit.releases.methods.anonymize.tree import read_trees
from veilfit.storage.recognition import MANIFEST
from veilfit.storage.state import Stored
from veilfit.tables.schema import Column
from veilfit.tables.spelling import fold


@dataclass(frozen=True, eq=False)
class NodeContents:
    """Each array's last axis, or the first of `ends`, follows some nodes."""

    depths: Integers
    or_missing: Mask
    ends: Floats
    sets: Mask
    """Category by node."""


def known_hierarchies(
    options: Mapping[str, Any], details: Mapping[str, Any], mapping: object
) -> Mapping[str, Hierarchy]:
    """Return the key's hierarchies or, with no key, what the manifest shows of them."""
    if isinstance(mapping, CellMap):
        return mapping.hierarchies
    known: dict[str, Hierarchy] = {}
    given = {fold(name): str(text) for name, text in dict(options.get("hierarchy") or {}).items()}
    for name, tree in read_trees(Stored(details, MANIFEST), details.get("quasi_identifiers", ())).items():
        if rule := parse_rule(text := given.get(fold(name), "")):
            known[name] = RuleHierarchy(tree, text, rule)
        else:
            known[name] = ListedHierarchy(tree, np.arange(len(tree)), np.full(len(tree), np.nan), UNLISTED)
    return known


def node_contents(hierarchy: Hierarchy, column: Column, texts: Sequence[str]) -> NodeContents:
    """A value that the hierarchy does not place could be under any node, but one that is named for another value."""
    tree = hierarchy.tree
    nodes = np.array([tree.places.get(fold(text), 0) for text in texts], dtype=np.int64)
    values = np.append(np.arange(len(column.categories or ()) if column.kind != "boolean" else 2), np.nan)
    own = hierarchy.nodes(column, pd.DataFrame({column.name: column.from_numbers(values)}))[:, None]
    holds = ((nodes <= own) & (own < tree.stops[nodes])) | ((own == UNLISTED) & ~np.isin(nodes, own))
    return NodeContents(
        tree.depths[nodes], holds[-1], np.where(nodes[:, None] > 0, tree.ranges[nodes], np.nan), holds[:-1]
    )
