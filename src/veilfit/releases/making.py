"""Running a method on a typed table, to give a release with its key."""

import hashlib
import json
import secrets
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from veilfit.errors import InputError
from veilfit.releases.key import Key
from veilfit.releases.manifest import READING_FIELDS, Manifest
from veilfit.releases.method import Method
from veilfit.releases.registry import METHODS
from veilfit.releases.release import Release
from veilfit.storage.order import CanonicalRows
from veilfit.storage.outputs import input_paths
from veilfit.storage.shuffle import ShuffledRows
from veilfit.tables.dataset import Dataset
from veilfit.tables.formats.writing import to_arrow
from veilfit.tables.label import public_label
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.source import Source


def make_release(source: Source, label_name: str | None, method: Method, seed: int | None) -> Release:
    """Protect a table."""
    if label_name is None and method.needs_label:
        raise InputError(
            "Name the column to predict with --label. Only synthetic and anonymize do without one."
        )
    dataset = method.read(source, label_name)
    options, files = _public_options(method)
    seed = seed if method.takes_seed else None
    # Whoever guesses the seed has these two, so nothing private may rest on them.
    for_order, for_id = np.random.default_rng(seed).spawn(2)
    protected = method.protect(dataset, _generator(dataset, method, options, seed))
    label = protected.label
    batches = (to_arrow(label.restored(frame) if label else frame) for frame in protected.rows)
    rows: CanonicalRows | ShuffledRows
    release_id = secrets.token_hex(12)
    if seed is not None and method.form.one_row_each:
        rows = CanonicalRows(batches, protected.n_rows, for_order, computed=not method.form.named_columns)
        if protected.guarantee.epsilon is None:
            # A repeated run gives the same id only if it gives the same rows and the same key.
            mapping = protected.mapping and protected.mapping.to_state()
            identity = [method.name, options, mapping, rows.fingerprint, for_id.bytes(32).hex()]
            release_id = _digest(identity).hex()[:24]
    else:
        rows = ShuffledRows(batches, protected.n_rows, for_order)
    as_read = {column.name: column for column in protected.key_schema if method.form.named_columns}
    manifest = Manifest(
        method=method.name,
        options=options,
        guarantee=protected.guarantee,
        statement=protected.guarantee.statement,
        release_id=release_id,
        n_rows=rows.n_rows,
        schema=Schema(tuple(_published(c, as_read.get(c.name), source.declared) for c in protected.schema)),
        stated_label=label and public_label(label),
        group_column=None if protected.counts is None else protected.counts.index.name,
        details=protected.details,
    )
    inputs = (*source.paths, *input_paths(files))
    key = Key(
        method.name,
        release_id,
        protected.key_schema,
        manifest.stated_label,
        protected.mapping,
        protected.key_is_covered,
        inputs,
        tuple(map(protected.chosen_from.index, protected.key_schema.names)) if protected.chosen_from else (),
        len(protected.chosen_from),
    )
    return Release(manifest, rows, protected.counts, key, protected.notes, inputs)


def _public_options(method: Method) -> tuple[dict[str, Any], list[str]]:
    """Return a method's options as JSON, and the files that they name. The owner's folders are left out."""
    options, files = json.loads(json.dumps(asdict(method), default=lambda value: value.tolist())), []
    for option in METHODS[method.name].options:
        if option.type is dict and options.get(option.name):
            paths = dict(options[option.name])
            options[option.name] = {name: Path(path).name for name, path in paths.items()}
            files += list(paths.values())
    return options, files


def _published(column: Column, as_read: Column | None, declared: Mapping[str, Declared]) -> Column:
    """Keep of a column what is needed to read it, and to read new rows as the owner's were: `as_read`.

    Under differential privacy all of that was declared, or settled with noise.
    """
    # Declared categories keep the order in which they were listed.
    is_listed = column.ordered or column.categories == declared.get(column.name, Declared()).categories
    public = Column(
        column.name, column.kind, column.categories if is_listed else None, ordered=column.ordered
    )
    if as_read is not None and as_read.is_category == column.is_category:
        public = replace(public, **{name: getattr(as_read, name) for name in READING_FIELDS})
    if column.verbatim:
        notation = {name: getattr(column, name) for name in ("decimal", "day_first", "zone")}
        return replace(public, verbatim=True, **notation)
    return public


def _digest(state: Any) -> bytes:
    def summary(array: Any) -> str:
        return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()

    return hashlib.sha256(json.dumps(state, default=summary).encode()).digest()


def _generator(
    dataset: Dataset, method: Method, options: dict[str, Any], seed: int | None
) -> np.random.Generator:
    """Return a generator for the method that a recipient cannot rebuild by guessing the seed.

    People choose seeds such as 0 and 42, and whoever had the generator could subtract the noise of `noise`.
    So every row's attributes, in their private order, are mixed in. The label never is; nor is anything for
    new rows, which may depend on the table only through private queries.

    The method and its options are mixed in too, or the noise of two releases with one seed would cancel.
    """
    if seed is None or not (method.draws and method.form.one_row_each):
        return np.random.default_rng(seed)
    schema = Schema(tuple(c for c in dataset.schema if not c.is_category or c.categories is not None))
    salt = hashlib.sha256(_digest([method.name, options]))
    for values in dataset.map(partial(_as_bytes, schema), "Seeding"):
        salt.update(values)
    return np.random.default_rng([seed, int.from_bytes(salt.digest())])


def _as_bytes(schema: Schema, frame: pd.DataFrame) -> bytes:
    return np.nan_to_num(schema.numbers(frame) + 0.0).tobytes()
