"""Measuring what one existing release gives away."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from veilfit import progress
from veilfit.errors import InputError, check_seed, counted, listing, warn
from veilfit.jobs.compare import MOST_ROWS
from veilfit.leakage.assessment import assess, failure
from veilfit.leakage.evidence import SECRETS, Subject
from veilfit.leakage.people import People, Prints, choose_panel, fingerprints
from veilfit.leakage.score_threats import holds
from veilfit.releases.forms import NEW_ROWS, RowMap
from veilfit.releases.key import Key, open_key
from veilfit.releases.release import Release, read_release, release_dataset
from veilfit.report.report import Report
from veilfit.storage.atomic import PathName
from veilfit.storage.recognition import MANIFEST
from veilfit.study.bench import (
    Bench,
    baseline,
    examine,
    majority_accuracy,
    method_of,
    noting,
    sensitive_columns,
    train_on_rows,
)
from veilfit.study.outside_tables import open_alike, read_control, read_foreign
from veilfit.study.sampling import draw, standing_in
from veilfit.study.summary import EXTERNAL, Outcome, Summary
from veilfit.tables.dataset import Dataset, concatenate
from veilfit.tables.reading import training_rows
from veilfit.tables.schema import Declared, Schema
from veilfit.tables.schema_file import SchemaLike
from veilfit.tables.source import Source, open_source
from veilfit.tables.spelling import find_name, name_positions

_MOST_CELLS, _SMALLEST_SAMPLE = 10_000_000, 2_000


def audit(
    release: Any,
    *,
    original: Any,
    control: Any,
    label: str,
    key: Key | PathName | None = None,
    sensitive: Sequence[str] | str = (),
    seed: int | None = None,
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    schema: SchemaLike | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Report:
    """Measure what a release gives away about the people that it was made from.

    Parameters
    ----------
    release : Release, path or table
        A release or its folder, or any tool's table in the original columns. All of it is searched.
    original : path or table
        The rows that it was made from, and no others.
    control : path or table
        Other people from the same population. A few thousand are needed to rule a leak out.
    label : str
        The label's column.
    key : Key or path, optional
        Without it, the key of a `Release` is used, or else rebuilt from `original` where that is possible.
    sensitive : list of str, optional
        Columns that must stay secret. They are always measured, and named in the conclusion.
    seed : int, optional
        Makes the run repeatable.
    drop, columns, schema, sheet, encoding
        As for `read_table`. They describe `original`, and the other two tables where those need them.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> table = load_wine(as_frame=True).frame
    >>> report = audit(table[::2], original=table[::2], control=table[1::2], label="target", seed=0)
    >>> report.to_dict()["methods"][0]["verdicts"]
    {'attributes': 'exposed', 'label': 'exposed', 'membership': 'exposed'}
    """
    check_seed(seed)
    if not isinstance(label, str | int):
        raise InputError("Name the label's column with --label.")
    if isinstance(release, str | PathLike) and (Path(release) / MANIFEST).exists():
        release = read_release(Path(release))
    ours = release if isinstance(release, Release) else None
    opened = _key(ours, key)
    reading: dict[str, Any] = {"columns": columns, "sheet": sheet, "encoding": encoding}
    source = open_source(original, drop=drop, schema=schema, **reading)
    dataset = _original(source, find_name(label, source.names, "--label"), ours, opened)
    target = dataset.target
    named = [name for name in sensitive_columns(sensitive, dataset.schema, target) if name != target.name]
    for_original, for_control, for_panel, for_attacks = np.random.default_rng(seed).spawn(4)

    most = int(np.clip(_MOST_CELLS // len(dataset.schema), _SMALLEST_SAMPLE, MOST_ROWS))
    others = open_alike(control, dataset, reading)
    test, attributes = read_control(standing_in(others, draw(others, most, for_control)[0]), dataset)
    training, prints, digest = _scan(dataset, most, for_original)
    members, outsiders = (People.of(attributes, target, rows) for rows in (training, test))
    panel = choose_panel(attributes, target, members, outsiders, named, for_panel, whole=(prints, digest))
    if ours and ours.manifest.form.one_row_each and ours.manifest.n_rows != dataset.n_rows:
        sizes = f"The release has {counted(ours.manifest.n_rows, 'row')} and the original {dataset.n_rows:,}"
        panel = replace(
            panel, limitations=(*panel.limitations, f"{sizes}, so it was made from another table.")
        )
    if ours is None and (unlabelled := _unlabelled(dataset)):
        # veilfit's own methods leave such rows out, but another tool may have copied them.
        limitation = (
            f"The original has {counted(unlabelled, 'row')} with no label, which the attacks do not aim at."
        )
        panel = replace(panel, limitations=(*panel.limitations, limitation))
    for remark in filter(None, [panel.overlap, *panel.limitations]):
        warn(remark)
    bench, notes = Bench(panel, test, seed), [*panel.notes, *panel.limitations]
    if len(training) < dataset.n_rows:
        notes.append(
            f"The targets and the baseline come from a random {len(training):,} of the original's rows."
        )

    with progress.task("Attacking the release"):
        if ours is None:
            outcome = _of_table(open_alike(release, dataset, reading), dataset, bench, for_attacks)
        else:
            mapping = opened.mapping if opened else _rebuilt(ours, dataset, training, notes)
            outcome = examine(
                ours, mapping, bench, for_attacks, claimed=ours.key is None, n_rows=ours.manifest.n_rows
            )
    raw = baseline(bench, training, notes)
    summary = Summary(
        verb="audit",
        table=source.origin,
        label=target.name,
        columns=tuple(attributes.names[place] for place in panel.columns),
        sensitive=tuple(named),
        hide=SECRETS,
        members=dataset.n_rows,
        outsiders=len(test),
        baseline=raw,
        majority_accuracy=majority_accuracy(target, training, test),
        outcomes=(outcome,),
        notes=tuple(notes),
    )
    return Report(summary)


def _key(release: Release | None, given: Key | PathName | None) -> Key | None:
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


def _original(source: Source, label: str, release: Release | None, key: Key | None) -> Dataset:
    """Type the original table, in the columns that the release was made from."""
    if release is None:
        return training_rows(source, label)
    manifest, form = release.manifest, release.manifest.form
    if name_positions([manifest.label.name], [label])[0] < 0:
        raise InputError(f'The release\'s label is "{manifest.label.name}", not "{label}". Check --label.')
    if key is None and not form.named_columns:
        return training_rows(source, label)
    stored = key.schema if key else manifest.schema
    if absent := [name for name in stored.names if name not in source.names]:
        raise InputError(
            f"The release was made from {listing(absent)}, which the original lacks. An audit must cover all that "
            "is released, so check --original and --drop."
        )
    kinds = {column.name: column.kind for column in stored}
    if key is None and form.decoder:
        kinds |= manifest.details.get("quasi_identifiers", {})
    # A column that was declared a category when the release was made must be read as one again.
    categories = {
        name: replace(source.declared.get(name, Declared()), kind="category")
        for name in stored.names
        if kinds[name] == "category"
    }
    names = [name for name in source.names if name in kinds or name == label]
    dataset = training_rows(replace(source, names=names, declared=source.declared | categories), label)
    if key is not None and key.mapping is not None:
        # The key's map counts categories in its own order.
        columns = (replace(dataset.schema[c.name], categories=c.categories) for c in key.schema)
        return replace(dataset, schema=Schema(tuple(columns)))
    return dataset


def _unlabelled(dataset: Dataset) -> int:
    if not dataset.target.has_missing:
        return 0
    return sum(replace(dataset.select([]), labelled_only=False).map(len)) - dataset.n_rows


def _rebuilt(release: Release, dataset: Dataset, rows: pd.DataFrame, notes: list[str]) -> RowMap | None:
    """Run the method on the original again for its key's map, and keep that if it gives the released rows."""
    manifest, form = release.manifest, release.manifest.form
    if not form.needs_key:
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


def _summarised(dataset: Dataset, frame: pd.DataFrame) -> tuple[pd.DataFrame, Prints, int]:
    people = People.of(dataset.schema, dataset.target, frame)
    return frame, fingerprints(people.values), people.digest()


def _scan(dataset: Dataset, most: int, rng: np.random.Generator) -> tuple[pd.DataFrame, Prints, int]:
    """Return a sample of the rows, with the fingerprints and the digest of them all."""
    chosen = np.sort(rng.choice(dataset.n_rows, min(most, dataset.n_rows), replace=False))
    frames, prints, digest, start = [], [], 0, 0
    for frame, some, part in dataset.map(partial(_summarised, dataset), "Reading the original"):
        first, last = np.searchsorted(chosen, [start, start + len(frame)])
        frames.append(frame.iloc[chosen[first:last] - start])
        prints.append(some)
        digest, start = (digest + part) % 2**64, start + len(frame)
    return concatenate(frames), np.concatenate(prints), digest


def _of_table(source: Source, original: Dataset, bench: Bench, rng: np.random.Generator) -> Outcome:
    table, notes = read_foreign(source, original, bench.panel.schema, bench.test)
    panel, utility = replace(bench.panel, limitations=(*bench.panel.limitations, *notes)), None
    try:
        utility = bench.utility(train_on_rows(panel.schema, panel.label, table, bench.seed), None)
    except Exception as error:
        notes.append(f"No model could be trained on it. {failure(error)}")
    statement = "It was made by another tool, so no guarantee is known."
    assessment = assess(Subject(NEW_ROWS, table), panel, None, rng)
    return Outcome(EXTERNAL, {}, "none", statement, utility, assessment, tuple(notes))
