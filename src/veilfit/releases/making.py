"""Running a method on a typed table, to give a release with its key."""

import hashlib
import json
import secrets
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from veilfit.releases.key import Key
from veilfit.releases.manifest import Manifest
from veilfit.releases.method import Method
from veilfit.releases.registry import METHODS
from veilfit.releases.release import Release
from veilfit.storage.shuffle import ShuffledRows
from veilfit.tables.dataset import Dataset
from veilfit.tables.formats.writing import to_arrow
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import Source

_SALT_ROWS = 256


def make_release(source: Source, label_name: str | None, method: Method, seed: int | None) -> Release:
    """Protect a labelled table."""
    dataset = method.read(source, label_name)
    options = json.loads(json.dumps(asdict(method), default=lambda value: value.tolist()))
    for option in METHODS[method.name].options:
        if option.type is dict and options.get(option.name):
            # The owner's folders are no part of a release.
            options[option.name] = {
                name: Path(file).name for name, file in dict(options[option.name]).items()
            }
    for_method, for_order, for_id = _generator(dataset, method, options, seed).spawn(3)
    protected = method.protect(dataset, for_method)
    label = protected.label
    rows = ShuffledRows(
        (to_arrow(label.restored(frame)) for frame in protected.rows), protected.n_rows, for_order
    )
    # A repeated run gives the same id only if it gives the same key. Noisy runs never repeat, and a random
    # id keeps their seed out of the release.
    noisy = protected.guarantee.epsilon is not None
    identity = [
        method.name,
        options,
        protected.mapping and protected.mapping.to_state(),
        for_id.bytes(32).hex(),
    ]
    release_id = secrets.token_hex(12) if noisy else _digest(identity).hex()[:24]
    manifest = Manifest(
        method=method.name,
        options=options,
        guarantee=protected.guarantee,
        statement=protected.guarantee.statement,
        release_id=release_id,
        n_rows=rows.n_rows,
        schema=Schema(tuple(Column(column.name, column.kind) for column in protected.schema)),
        label=Column(label.name, "category", label.categories, coded_as=label.coded_as),
        group_column=None if protected.counts is None else protected.counts.index.name,
        details=protected.details,
    )
    key = Key(
        method.name,
        release_id,
        protected.key_schema,
        manifest.label,
        protected.mapping,
        protected.key_is_covered,
    )
    return Release(manifest, rows, protected.counts, key, protected.notes)


def _digest(state: Any) -> bytes:
    def summary(array: Any) -> str:
        return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()

    return hashlib.sha256(json.dumps(state, default=summary).encode()).digest()


def _generator(
    dataset: Dataset, method: Method, options: dict[str, Any], seed: int | None
) -> np.random.Generator:
    """Return a generator that a recipient cannot rebuild by guessing the seed.

    People choose seeds such as 0 and 42, and whoever had the generator could undo the shuffle and subtract
    the noise of `noise`. So the table's first attributes, in their private order, are mixed in. The label
    never is; nor is anything for new rows, which may depend on the table only through private queries.

    The method and its options are mixed in too, or two releases made with one seed could be joined row by row.
    """
    if not method.takes_seed:
        return np.random.default_rng()
    if seed is None or not method.form.one_row_each:
        return np.random.default_rng(seed)
    schema = Schema(tuple(c for c in dataset.schema if not c.is_category or c.categories is not None))
    salt = hashlib.sha256(_digest([method.name, options]))
    left = _SALT_ROWS
    for frame in dataset.batches_here():
        head = schema.numbers(frame[:left])
        salt.update(np.nan_to_num(head + 0.0).tobytes())
        if not (left := left - len(head)):
            break
    return np.random.default_rng([seed, int.from_bytes(salt.digest())])
