"""A random sample of a table's rows, drawn in one pass and kept as the file spelled them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from veilfit import progress
from veilfit.tables.cells import Cells, batch_rows
from veilfit.tables.dataset import Dataset
from veilfit.tables.formats.memory import LoadedPart
from veilfit.tables.people import person_ids
from veilfit.tables.source import Source, run_here


def draw(source: Source, most: int, rng: np.random.Generator) -> tuple[list[Cells], int]:
    """Return up to `most` rows, each as likely as any other, and the number of rows in the table.

    Each row gets a random key, and those with the least keys stay. Memory holds at most about twice `most`.
    The keys of one person's rows lie together, so people stay whole, but for the last one to fit.
    """
    held: list[tuple[Cells, NDArray[np.float64]]] = []
    n_rows, limit = 0, np.inf
    salt = "" if source.person is None else rng.bytes(8).hex()

    def below(cells: Cells, keys: NDArray[np.float64]) -> tuple[Cells, NDArray[np.float64]]:
        rows = np.flatnonzero(keys <= limit)
        return (cells, keys) if len(rows) == len(keys) else (cells.take(rows), keys[rows])

    def thin(allowed: int) -> None:
        nonlocal held, limit
        if sum(len(keys) for _, keys in held) > allowed:
            limit = float(np.partition(np.concatenate([keys for _, keys in held]), most - 1)[most - 1])
            held = [below(*batch) for batch in held]

    with progress.task("Reading the table") as advance:
        for cells in (cells for part in source.parts for cells in part.batches()):
            n_rows += len(cells.lines)
            keys = rng.random(len(cells.lines))
            if source.person is not None:
                keys += _person_keys(cells, source.person, salt)
            held.append(below(cells, keys))
            thin(2 * most)
            advance(len(cells.lines))
    thin(most)
    return [cells for cells, keys in held if len(keys)], n_rows


def _person_keys(cells: Cells, person: str, salt: str) -> NDArray[np.float64]:
    """Hash each row's id to a whole number, which a float holds with room for a fraction."""
    ids = person_ids(cells.column(person)).fill_null("").to_numpy(zero_copy_only=False)
    return (pd.util.hash_array(ids, hash_key=salt) >> np.uint64(32)).astype(np.float64)


def standing_in(source: Source, batches: Sequence[Cells]) -> Source:
    """Return a source that types these rows as it would its own, with the same separator and line numbers."""
    return replace(source, runner=lambda function, _: map(function, batches))


def only(dataset: Dataset, batches: Sequence[Cells], kept: NDArray[np.bool_]) -> Dataset:
    """Return some rows of these batches as a table in memory, with the columns of `dataset`."""
    ends = np.cumsum([len(cells.lines) for cells in batches])
    pieces = [
        cells.take(np.flatnonzero(mask))
        for cells, mask in zip(batches, np.split(kept, ends[:-1]), strict=True)
        if mask.any()
    ]
    part = LoadedPart(dataset.source.parts[0].names, tuple(_joined(pieces)))
    source = replace(dataset.source, parts=(part,), runner=run_here)
    return replace(dataset, source=source, n_rows=int(kept.sum()))


def _joined(pieces: Sequence[Cells]) -> list[Cells]:
    """Join the many small batches that sampling leaves, since each is typed again on every pass."""

    def types(cells: Cells) -> object:
        if all(isinstance(values, pa.Array) for values in cells.columns.values()):
            return [(name, values.type) for name, values in cells.columns.items()]
        return id(cells)

    joined = []
    for _, group in groupby(pieces, types):
        first, *rest = run = list(group)
        if not rest:
            joined.append(first)
            continue
        columns = {name: pa.concat_arrays([cells.columns[name] for cells in run]) for name in first.columns}
        whole = Cells(columns, np.concatenate([cells.lines for cells in run]), first.place)
        places, step = np.arange(len(whole.lines)), batch_rows(len(columns))
        joined += [whole.take(places[start : start + step]) for start in range(0, len(places), step)]
    return joined
