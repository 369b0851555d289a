"""Attacks on rows that are said to be no one's."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from veilfit.leakage.copies import carries_labels, exact_copies, near_copies
from veilfit.leakage.disguises import Precision, restore
from veilfit.leakage.evidence import Check, Estimate, Evidence, Links, Subject, Threat
from veilfit.leakage.people import Panel, People
from veilfit.leakage.search import match_rows
from veilfit.leakage.statistics import Ranking, Rates, confident


def attack_new_rows(subject: Subject, panel: Panel, rng: np.random.Generator) -> Iterator[Evidence]:
    """Look for the people that the rows were made from, as the rows stand and with any disguise undone."""
    released = People.of(panel.schema, panel.label, subject.table)
    yield from exact_copies(panel, released)
    tables = [panel.census.members.values, panel.census.outsiders.values]
    precision = Precision.of(tables, panel.categorical)
    panel = panel.rounded(precision)
    restored = restore(panel.census, released, panel.categorical, rng)
    released = released.mapped(precision)
    yield from _search_for_people("release_only", panel, released, rng)
    # A tool that draws each column from the real values copies no row, yet a rare value marks its owner.
    pairs = zip(panel.targets.values.T, released.values.T, strict=True)
    seen = np.sum([pd.Series(own).isin(shown) for own, shown in pairs], axis=0)
    yield Check("release_only", "membership", None, "AUC by exact values", Ranking.of(*panel.sides(seen)))
    if restored is not None:
        yield from _search_for_people("population", panel, restored.mapped(precision), rng)


def _search_for_people(
    threat: Threat, panel: Panel, released: People, rng: np.random.Generator
) -> Iterator[Evidence]:
    yield from near_copies(threat, panel.census, released, panel.categorical, panel.label.name, rng)
    targets, matches = panel.targets, match_rows(panel, released.values)
    labels = released.labels[matches.rows]
    yield Estimate(threat, panel, links=Links(matches.closeness, labels), guesses=matches.guesses)
    close = np.asarray(panel.recovered(released.values[matches.rows], targets.values).all(axis=1))
    yield Check(threat, "reconstruction", None, "whole row nearly copied", Rates.of(*panel.sides(close)))
    # Where the label is easy to predict, inferring it shows no excess even from a copy. Rows that can be
    # traced to their owners, and carry their labels in every class, still publish them.
    traced, right = np.concatenate(confident(*panel.sides(matches.closeness))), labels == targets.labels
    found = np.flatnonzero(panel.sides(traced)[0])
    if carries_labels(right[found], targets.labels[found]):
        outcome = Rates.of(*panel.sides(traced & right))
        yield Check(threat, "label", panel.label.name, "read from the nearest row", outcome)
