"""The key, which maps new rows into a release's columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from veilfit.errors import InputError, counted
from veilfit.releases.forms import RowMap, with_label
from veilfit.releases.manifest import read_label
from veilfit.releases.registry import METHODS
from veilfit.storage.archive import read_archive, write_archive
from veilfit.storage.atomic import PathName
from veilfit.storage.columns import column_state, read_columns, schema_state
from veilfit.storage.outputs import Output, writing
from veilfit.storage.state import Stored
from veilfit.tables import limits
from veilfit.tables.dataset import concatenate
from veilfit.tables.reading import conform
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import Source, open_source
from veilfit.tables.spelling import name_positions


@runtime_checkable
class Divisible(Protocol):
    """A map that passes some columns through, and can do without them."""

    def without(self, name: str) -> RowMap: ...


@dataclass(frozen=True, eq=False, repr=False)
class Key:
    """What the owner keeps of a release. Whoever has it can undo a `pca`, `noise` or `wavelet` release.

    Attributes
    ----------
    method : str
        The release method.
    release_id : str
        Shared with the release and with the models trained on it.
    covered : bool
        Whether the release's guarantee covers the key too, so that the owner may hand it over.
    """

    method: str
    release_id: str
    schema: Schema
    label: Column | None
    mapping: RowMap | None
    covered: bool = False
    inputs: tuple[Path, ...] = ()
    """The files that it was made from, which it may not replace. They are not saved."""
    places: tuple[int, ...] = ()
    n_columns: int = 0
    """If the key uses only some of the table's attributes: the place of each, and how many there were."""

    def __repr__(self) -> str:
        return f"<veilfit key to the {self.method} release {self.release_id}>"

    def transform(self, rows: Any, **reading: Any) -> pd.DataFrame:
        """Return new rows in the release's columns, in their order, with their label if they have one.

        No noise is added, and the result has no guarantee. `reading` takes the options of `read_table`.
        """
        return concatenate(transformed(self, open_source(rows, **reading).with_blank_rows()))

    def save(self, path: PathName, *, force: bool = False) -> None:
        """Write the key to a file that only its owner can read."""
        with writing(Output(path, "key", force, self.inputs)) as (draft,):
            write_key(self, draft)


def narrowed(key: Key, source: Source, *, labelled: bool) -> Source:
    """Pick the key's columns out of an array that is as wide as the original. Its label, if any, is the last."""
    if source.named or not key.places:
        return source
    if len(source.names) != key.n_columns + labelled:
        found = counted(len(source.names) - labelled, "column")
        raise InputError(f"The array has {found}, but {key.n_columns:,} are expected.")
    return replace(
        source, names=[*(source.names[place] for place in key.places), *source.names[key.n_columns :]]
    )


def transformed(key: Key, source: Source) -> Iterator[pd.DataFrame]:
    """Yield `Key.transform` of each batch."""
    label = key.label
    if label is not None and name_positions([*key.schema.names, label.name], source.names)[-1] < 0:
        label = None
    dataset = conform(narrowed(key, source, labelled=label is not None), key.schema, label)
    if key.mapping is None:
        return dataset.map(pd.DataFrame, "Transforming")
    return dataset.map(
        partial(with_label, key.mapping, label.name) if label else key.mapping.apply, "Transforming"
    )


def for_label(key: Key, label: Column) -> Key:
    """Return the key of a release that has no label as it would be with this one."""
    if key.label is not None:
        return key
    mapping = key.mapping.without(label.name) if isinstance(key.mapping, Divisible) else key.mapping
    return replace(key, schema=key.schema.without(label.name), label=label, mapping=mapping)


def write_key(key: Key, path: Path) -> None:
    state = {
        "method": key.method,
        "release_id": key.release_id,
        "covered": key.covered,
        "columns": schema_state(key.schema),
        "label": key.label and column_state(key.label),
        "mapping": key.mapping and key.mapping.to_state(),
        "places": np.array(key.places) if key.places else None,
        "n_columns": key.n_columns or None,
    }
    write_archive(path, "key", state, private=True)


def open_key(key: Key | PathName) -> Key:
    return key if isinstance(key, Key) else read_key(read_archive(Path(key), "key")[1])


def read_key(stored: Stored) -> Key:
    covered = stored.has("covered") and stored.flag("covered")
    # Only a method that ran with an epsilon has a covered key, and the epsilon's size does not matter here.
    method = METHODS[stored.text("method", METHODS)].load({"epsilon": 1} if covered else None)
    has_mapping = method.form.needs_key
    schema, label = (
        read_columns(stored, closed=not method.form.named_columns),
        read_label(stored),
    )
    stored.require(
        label is None or (label.is_category and label.name not in schema.names),
        "its label is not a column of classes",
    )
    mapping = method.read_mapping(stored.child("mapping"), schema) if has_mapping else None
    key = Key(method.name, stored.text("release_id"), schema, label, mapping, covered)
    if not stored.has("places"):
        return key
    n_columns = stored.integer("n_columns", len(schema), limits.SPARSE_COLUMNS)
    places = stored.integers("places", (len(schema),), high=n_columns - 1)
    return replace(key, places=tuple(places.tolist()), n_columns=n_columns)
