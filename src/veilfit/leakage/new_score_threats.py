"""Attacks on scores that are said to be no one's. Their key may be handed over, so every attacker has it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from veilfit.leakage.copies import near_copies
from veilfit.leakage.evidence import Estimate, Evidence, Gap, Links, Subject
from veilfit.leakage.linear import Codec, regress
from veilfit.leakage.people import Panel, People
from veilfit.leakage.score_threats import KNOWN_ROWS, MOST_WIDTH
from veilfit.leakage.search import nearest_points
from veilfit.leakage.statistics import Floats
from veilfit.tables.features.encoding import Encoding
from veilfit.tables.schema import Schema

_BLOCK_ROWS, _MOST_POPULATION, _FEWEST_ROWS = 20_000, 4_000, 3
_MOST_CATEGORIES = 50


def attack_new_scores(subject: Subject, panel: Panel, rng: np.random.Generator) -> Iterator[Evidence]:
    """Look for each person's scores, and read the released ones back into rows by regression."""
    if (mapping := subject.mapping) is None:
        yield Gap("Its key rests on noise, so it cannot be rebuilt, and the attacks need it. Pass --key.")
        return
    points, labels = (
        subject.table[mapping.schema.names].to_numpy(np.float64),
        panel.label.codes(subject.table),
    )

    def as_scores(values: Floats) -> Floats:
        blocks = (values[start : start + _BLOCK_ROWS] for start in range(0, len(values), _BLOCK_ROWS))
        return np.vstack(
            [mapping.apply(panel.schema.from_numbers(rows)).to_numpy(np.float64) for rows in blocks]
        )

    census, numeric = panel.census.mapped(as_scores), np.zeros(points.shape[1], dtype=bool)
    yield from near_copies("key", census, People(points, labels), numeric, panel.label.name, rng)
    found, distances = nearest_points(points, as_scores(panel.targets.values))
    yield Estimate("key", panel, links=Links(-distances, labels[found]))

    panel, population = panel.lending()
    codec, outside = Codec(_encoding(panel), panel.schema), population[:_MOST_POPULATION].values
    if len(outside) < _FEWEST_ROWS:
        yield Gap("There are too few other people to give an attacker any rows.")
        return

    def read_with(rows: Floats) -> Floats:
        return codec.decode(regress(as_scores(rows), codec.encode(rows)), points)

    known = outside[: KNOWN_ROWS[-1]]
    yield Estimate("known_rows", panel, rows=read_with(known), known_rows=len(known))
    yield Estimate("population", panel, rows=read_with(outside))


def _encoding(panel: Panel) -> Encoding:
    """Encode the measured columns, with their commonest categories. A few scores cannot give back the others."""
    columns, most = [], min(_MOST_CATEGORIES, max(MOST_WIDTH // len(panel.columns), 2))
    for place in panel.columns:
        column, codes = panel.schema.columns[place], panel.targets.values[:, place]
        if len(names := column.categories or ()) > most:
            common = np.argsort(-np.bincount(codes[~np.isnan(codes)].astype(np.int64)))[:most]
            column = replace(column, categories=tuple(names[code] for code in common), has_missing=True)
        columns.append(column)
    return Encoding.of(Schema(tuple(columns)), panel.frame(panel.targets))
