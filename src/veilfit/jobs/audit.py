"""Measuring what one existing release or model gives away."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from veilfit import progress
from veilfit.errors import InputError, check_seed
from veilfit.jobs.loading import load
from veilfit.leakage.evidence import SECRETS
from veilfit.models.decision import find_class
from veilfit.models.model import Model
from veilfit.releases.key import Key
from veilfit.releases.release import Release
from veilfit.report.report import Report
from veilfit.storage.atomic import PathName
from veilfit.storage.recognition import MANIFEST, is_earlier_output
from veilfit.study.audited import (
    key_of,
    read_original,
    read_sides,
    rebuilt_map,
    release_columns,
)
from veilfit.study.bench import (
    Bench,
    baseline,
    examine,
    majority_accuracy,
    sensitive_columns,
)
from veilfit.study.model_audit import examine_model, key_of_model, model_columns
from veilfit.study.outside_tables import examine_table, open_alike, open_foreign, shared_columns
from veilfit.study.summary import Summary
from veilfit.tables.identifiers.gate import warn_of_repeated_ids
from veilfit.tables.schema_file import SchemaLike
from veilfit.tables.source import open_source
from veilfit.tables.spelling import find_name


def audit(
    release: Any,
    *,
    original: Any,
    control: Any,
    label: str,
    key: Key | PathName | None = None,
    sensitive: Sequence[str] | str = (),
    positive: Any = None,
    seed: int | None = None,
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    schema: SchemaLike | None = None,
    sheet: str | None = None,
    hidden: str | None = None,
    encoding: str | None = None,
    person: str | None = None,
) -> Report:
    """Measure what a release or a model gives away about the people that it was made from.

    Parameters
    ----------
    release : Release, Model, path or table
        A release or its folder, a model or its file, or any tool's table in some or all of the original columns.
    original : path or table
        The rows that it was made from, and no others.
    control : path or table
        Other people from the same population. Ruling a leak out takes a thousand or more.
    label : str
        The label's column.
    key : Key or path, optional
        Without it, the key of a `Release` is used, or else rebuilt from `original` where that is possible.
    sensitive : list of str, optional
        Columns that must stay secret. They are always measured, and named in the conclusion.
    positive : optional
        The class whose AUC, odds ratios and risks are judged. By default the AUC is the mean over the classes, and
        the rest is for the rarest.
    seed : int, optional
        Makes the run repeatable.
    drop, columns, schema, sheet, hidden, encoding
        As for `read_table`. They describe `original` and `control`. Another tool's table is read as UTF-8.
    person : str, optional
        The column of `original` and `control` that tells whose row each is. Rates and intervals then count people.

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
    if isinstance(release, str | PathLike) and (
        (Path(release) / MANIFEST).exists() or is_earlier_output(Path(release), "model")
    ):
        release = load(release)
    ours, stored_label, stored = release if isinstance(release, Release) else None, None, None
    if isinstance(release, Model):
        opened = key_of_model(release, key)
        stored_label, stored = release.label, model_columns(release, opened)
    else:
        opened = key_of(ours, key)
        if ours is not None:
            stored_label, stored = ours.manifest.label, release_columns(ours, opened)
    reading: dict[str, Any] = {
        "columns": columns,
        "sheet": sheet,
        "hidden": hidden,
        "encoding": encoding,
        "person": person,
    }
    source = open_source(original, drop=drop, schema=schema, **reading)
    warn_of_repeated_ids(source)
    dataset = read_original(source, find_name(label, source.names, "--label"), stored_label, stored)
    target = dataset.target
    named = [name for name in sensitive_columns(sensitive, dataset.schema, target) if name != target.name]
    chosen = None if positive is None else find_class(target.categories or (), positive, "The label")
    foreign, notes = None, list[str]()
    if not isinstance(release, Release | Model):
        foreign = open_foreign(release, dataset, reading)
        dataset = shared_columns(foreign, dataset, notes)
        named = [name for name in named if name in dataset.schema.names]
    for_sides, for_attacks = np.random.default_rng(seed).spawn(2)
    sides = read_sides(dataset, open_alike(control, dataset, reading), named, ours, for_sides)
    panel, training, test = sides.panel, sides.training, sides.test
    notes += sides.notes
    persons = sides.training_persons, sides.test_persons
    bench = Bench(panel, test, seed, training, *persons, dataset.source.declared, chosen)

    with progress.task("Running the attacks"):
        if isinstance(release, Model):
            outcome = examine_model(release, opened, bench, for_attacks)
        elif foreign is not None:
            outcome = examine_table(foreign, dataset, bench, for_attacks)
        else:
            assert ours is not None
            mapping = opened.mapping if opened else rebuilt_map(ours, dataset, training, notes)
            outcome = examine(
                ours, mapping, bench, for_attacks, claimed=ours.key is None, n_rows=ours.manifest.n_rows
            )
    raw = baseline(bench, training, notes)
    summary = Summary(
        verb="audit",
        table=source.origin,
        label=target.name,
        columns=tuple(panel.schema.names[place] for place in panel.columns),
        sensitive=tuple(named),
        hide=SECRETS,
        members=dataset.n_rows,
        outsiders=len(test),
        baseline=raw,
        majority_accuracy=majority_accuracy(target, training, test),
        outcomes=(outcome,),
        notes=tuple(notes),
        person=source.person,
        outcome=bench.outcome,
        positive=chosen is not None,
    )
    return Report(summary)
