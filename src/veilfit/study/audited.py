"""The original table of an audit: typed as the release had it, and made into targets beside the control."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from veilfit.errors import InputError, counted, listing, warn
from veilfit.leakage.people import Integers, Original, Panel, People, Prints, choose_panel
from veilfit.leakage.score_threats import holds
from veilfit.releases.forms import RowMap
from veilfit.releases.key import Key, open_key
from veilfit.releases.release import Release, release_dataset
from veilfit.storage.atomic import PathName
from veilfit.study.bench import method_of, noting
from veilfit.study.outside_tables import count_unlabelled, read_control
from veilfit.study.sampling import draw, standing_in
from veilfit.tables.dataset import Dataset, concatenate
from veilfit.tables.reading import training_rows
from veilfit.tables.schema import Column, Declared, Schema
from veilfit.tables.source import Source
from veilfit.tables.spelling import name_positions

_MOST_ROWS, _MOST_CELLS, _SMALLEST_SAMPLE = 40_000, 10_000_000, 2_000
"""Limits on the control, and on the rows that the baseline is trained on."""
_CENSUS_CELLS = 30_000_000
"""A larger original is searched whole for exact copies, and by a sample for near ones."""


@dataclass(frozen=True, eq=False)
class Sides:
    """The members and the control."""

    panel: Panel
    training: pd.DataFrame
    """The original's typed rows, or a sample of its people."""
    training_persons: Integers | None
    test: pd.DataFrame
    test_persons: Integers | None
    notes: tuple[str, ...]


def read_sides(
    dataset: Dataset,
    control: Source,
    sensitive: Sequence[str],
    release: Release | None,
    rng: np.random.Generator,
) -> Sides:
    """Read both tables and choose the targets. Warn of whatever would make a pass mean little."""
    for_original, for_control, for_panel = rng.spawn(3)
    most = int(np.clip(_MOST_CELLS // len(dataset.schema), _SMALLEST_SAMPLE, _MOST_ROWS))
    test, persons, schema = read_control(standing_in(control, draw(control, most, for_control)[0]), dataset)
    training, training_persons, members, whole = _scan(dataset, most, for_original)
    outsiders = People.of(schema, dataset.target, test, persons)
    panel = choose_panel(schema, dataset.target, members, outsiders, sensitive, for_panel, whole=whole)
    panel = replace(panel, limitations=(*panel.limitations, *_mismatches(dataset, release)))
    for remark in filter(None, [panel.overlap, *panel.limitations]):
        warn(remark)
    notes = [*panel.notes, *panel.limitations]
    if len(training) < dataset.n_rows:
        notes.append(f"The baseline comes from a random {len(training):,} of the original's rows.")
    if len(members) < dataset.n_rows:
        notes.append(
            f"Exact copies were sought for every row of the original, and near copies for a random {len(members):,}."
        )
    return Sides(panel, training, training_persons, test, persons, tuple(notes))


def _mismatches(dataset: Dataset, release: Release | None) -> list[str]:
    if release and release.manifest.form.one_row_each:
        released = release.manifest.n_rows
        # Rows in the original columns are looked up one by one. Some may be withheld, and some have no label.
        least = 0 if release.manifest.form.named_columns else dataset.n_rows
        if released < least or (
            released > dataset.n_rows and released > dataset.n_rows + count_unlabelled(dataset)
        ):
            sizes = f"The release has {counted(released, 'row')} and the original {dataset.n_rows:,}"
            return [f"{sizes}, so it was made from another table."]
    return []


def _summarised(dataset: Dataset, frame: pd.DataFrame) -> tuple[pd.DataFrame, People, Prints, int]:
    people = People.of(dataset.schema, dataset.target, frame)
    return frame, people, people.prints, people.digest()


def _scan(
    dataset: Dataset, most: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, Integers | None, People, Original]:
    """Return about `most` typed rows and their persons, the members to search for, and a trace of every row."""
    persons, named = dataset.people(), dataset.source.person is not None
    lots = rng.random(persons.max() + 1)[persons]
    sizes = np.minimum([most, max(_CENSUS_CELLS // len(dataset.schema), most)], len(lots))
    typed, searched = (lots <= limit for limit in np.partition(lots, sizes - 1)[sizes - 1])
    frames, parts, prints, digest, start = [], [], [], 0, 0
    for frame, people, some, part in dataset.map(partial(_summarised, dataset), "Reading the original"):
        batch = slice(start, start + len(frame))
        frames.append(frame[typed[batch]])
        parts.append(people[searched[batch]])
        prints.append(some)
        digest, start = (digest + part) % 2**64, batch.stop
    members = replace(People.joined(*parts), persons=persons[searched] if named else None)
    whole = Original(np.concatenate(prints), persons, digest)
    return concatenate(frames), persons[typed] if named else None, members, whole


def key_of(release: Release | None, given: Key | PathName | None) -> Key | None:
    """Return the key that was given, or the one that a release in memory has."""
    if given is None:
        return release.key if release else None
    if release is None:
        raise InputError(
            "--key goes with a release's folder. A table from another tool is audited without one."
        )
    key = open_key(given)
    if (key.release_id, key.method) != (release.manifest.release_id, release.method):
        raise InputError("This key does not belong to the release. Pass that release's key.")
    return key


def release_columns(release: Release, key: Key | None) -> Schema | None:
    """Return the columns of the original that a release was made from, if that can be told."""
    manifest = release.manifest
    if key is not None:
        return key.schema
    if not manifest.form.named_columns:
        return None
    kinds = manifest.details.get("quasi_identifiers", {})
    return Schema(
        tuple(
            replace(column, kind=kinds.get(column.name, column.kind), categories=None)
            for column in manifest.schema
        )
    )


def read_original(source: Source, label: str, stored_label: Column | None, stored: Schema | None) -> Dataset:
    """Type the original table, in the columns that a release or a model has stored."""
    if stored_label is not None and name_positions([stored_label.name], [label])[0] < 0:
        raise InputError(f'Its label is "{stored_label.name}", not "{label}". Check --label.')
    declared = dict(source.declared)
    for column in stored or ():
        if column.name in source.names:
            declared[column.name] = _as_it_was_read(column, declared.get(column.name, Declared()))
    if stored_label is not None:
        known = declared.get(label, Declared())
        missing = (*known.missing, *stored_label.missing)
        declared[label] = replace(known, missing=missing, cuts=known.cuts or stored_label.cuts)
    if stored is None:
        return training_rows(replace(source, declared=declared), label)
    if absent := [name for name in stored.names if name not in source.names]:
        raise InputError(
            f"It was made from {listing(absent)}, which the original lacks. An audit must cover all that "
            "is handed over, so check --original and --drop."
        )
    names = [name for name in source.names if name in stored.names or name == label]
    return training_rows(replace(source, names=names, declared=declared), label)


def _as_it_was_read(column: Column, known: Declared) -> Declared:
    """Add to what the schema declares now that which held when the release or the model was made."""
    known = replace(known, missing=(*known.missing, *column.missing), lenient=column.lenient)
    if column.is_category:
        return replace(known, kind="category")
    if column.bounds and not known.bounds:
        return replace(known, kind=known.kind or column.kind, bounds=column.bounds)
    return known


def rebuilt_map(release: Release, dataset: Dataset, rows: pd.DataFrame, notes: list[str]) -> RowMap | None:
    """Run the method on the original again for its key's map, and keep that if it gives the released rows."""
    manifest, form = release.manifest, release.manifest.form
    if not (form.needs_key and form.one_row_each):
        return None
    try:
        with noting([]):
            mapping = method_of(release).protect(dataset, np.random.default_rng(0)).mapping
    except InputError:
        return None
    if mapping is None or mapping.schema.names != manifest.schema.names:
        return None
    expected, table = mapping.apply(rows[:200]), release_dataset(release).collect()[manifest.schema.names]
    if not form.named_columns:
        fits = holds(table.to_numpy(float), expected.to_numpy(float), manifest.details.get("noise_scale", 0))
    else:
        fits = all(
            expected[name].isin([*table[name].unique(), np.nan]).all() for name in manifest.schema.names
        )
    if fits:
        notes.append("No key was given, so it was rebuilt from the original and the options in release.json.")
    return mapping if fits else None
