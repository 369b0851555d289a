"""Trying every release method on a table, to learn what each costs and what it gives away."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from veilfit import progress
from veilfit.errors import InputError, check_seed, counted, suggestion
from veilfit.leakage.assessment import Assessment, failure
from veilfit.leakage.evidence import SECRETS, Secret
from veilfit.leakage.people import Mask, People, choose_panel
from veilfit.leakage.score_threats import MOST_WIDTH
from veilfit.releases.making import make_release
from veilfit.releases.registry import METHODS, create, entry
from veilfit.report.report import Report
from veilfit.study.bench import Bench, baseline, examine, majority_accuracy, noting, sensitive_columns, trees
from veilfit.study.commands import python_call, shell_command
from veilfit.study.sampling import draw, only, standing_in
from veilfit.study.summary import Outcome, Summary
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.features.encoding import encoded_width
from veilfit.tables.reading import training_rows
from veilfit.tables.schema_file import SchemaLike
from veilfit.tables.source import open_labelled

HELD_OUT = 0.3
MOST_ROWS, FEWEST_ROWS = 40_000, 10

MOST_COLUMNS = 2_500

_SMALLEST_SAMPLE = 1_000
_MOST_CELLS, _MOST_ENCODED, _MOST_WORK = 1_000_000, 4_500_000, 7_000_000
"""Limits on a sample's cells: as they are, encoded, and times the trees in a round of boosting."""


def compare(
    table: Any,
    *,
    label: Any,
    method: Sequence[str] | str = (),
    sensitive: Sequence[str] | str = (),
    hide: Sequence[str] | str = SECRETS,
    seed: int | None = None,
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    schema: SchemaLike | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Report:
    """Measure each release method's accuracy and leakage, and recommend one.

    Releases are made from 70% of the rows. The others test the models, and are the attacks' control.

    Parameters
    ----------
    table : path or table
        Anything that `read_table` takes. A large table is sampled as it is read.
    label : str or array
        The label's column, or the labels themselves.
    method : list of str, optional
        The methods to try, each at a few strengths. The default is all.
    sensitive : list of str, optional
        Columns that must stay secret. They are always measured, and named in the conclusion.
    hide : list of {"attributes", "label", "membership"}
        What a release must not expose to be recommended.
    seed : int, optional
        Makes the run repeatable, except for noise that a guarantee rests on.
    drop, columns, schema, sheet, encoding
        As for `read_table`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> report = compare(load_wine(as_frame=True).frame, label="target", method="pca", seed=0)
    >>> report.to_dict()["methods"][0]["verdicts"]["attributes"]
    'exposed'
    """
    check_seed(seed)
    names = list(dict.fromkeys([method] if isinstance(method, str) else method or ())) or list(METHODS)
    for name in names:
        entry(name)
    secrets = _secrets(hide)
    reading = {"drop": drop, "columns": columns, "schema": schema, "sheet": sheet, "encoding": encoding}
    source, label_name = open_labelled(table, label, **reading)
    remedy = "Compare on fewer columns, or make one release and check it with `veilfit audit`."
    limits.check(len(source.names), MOST_COLUMNS, "For compare, the table", "columns", remedy)
    for_rows, for_panel, for_attacks = np.random.default_rng(seed).spawn(3)

    most = int(np.clip(_MOST_CELLS // len(source.names), _SMALLEST_SAMPLE, MOST_ROWS))
    batches, n_rows = draw(source, most, for_rows)
    dataset = training_rows(standing_in(source, batches), label_name)
    attributes, target = dataset.schema, dataset.target
    secret_columns = sensitive_columns(sensitive, attributes, target)
    named = [name for name in secret_columns if name != target.name]
    secrets |= {"attributes"} if named else set()
    secrets |= {"label"} if target.name in secret_columns else set()

    frame = replace(dataset, labelled_only=False, n_rows=min(n_rows, most)).collect()
    inside, outside = _split(dataset, target.codes(frame), for_rows)
    training, test = frame[inside].reset_index(drop=True), frame[outside].reset_index(drop=True)
    insiders, outsiders = (People.of(attributes, target, rows) for rows in (training, test))
    panel = choose_panel(attributes, target, insiders, outsiders, named, for_panel)
    bench, members = Bench(panel, test, seed), only(dataset, batches, inside)
    notes = [*panel.notes, *panel.doubts]
    labelled, used = round(n_rows * dataset.n_rows / len(frame)), len(training) + len(test)
    if used < labelled:
        notes.append(
            f"The table has {n_rows:,} rows, of which a random {used:,} were used. Releases of the whole table "
            "may be more accurate, and may leak differently: check the one that you make with `veilfit audit`."
        )

    outcomes, trials = [], [(name, options) for name in names for options in _trials(name)]
    with progress.task("Comparing the methods", len(trials) + 1) as advance:
        raw = baseline(bench, training, notes)
        advance(1)
        for name, options in trials:
            with progress.task(f"Trying {name}"):
                outcome = _try(name, options, members, bench, labelled, for_attacks.spawn(1)[0])
            command = shell_command(table, target.name, name, {**options, **reading})
            call = python_call(table, label, name, {**options, **reading})
            outcomes.append(replace(outcome, chosen=options, command=command, call=call))
            advance(1)
    summary = Summary(
        verb="compare",
        table=source.origin,
        label=target.name,
        columns=tuple(attributes.names[place] for place in panel.columns),
        sensitive=tuple(named),
        hide=tuple(secret for secret in SECRETS if secret in secrets),
        members=len(training),
        outsiders=len(test),
        baseline=raw,
        majority_accuracy=majority_accuracy(target, training, test),
        outcomes=tuple(outcomes),
        notes=tuple(notes),
    )
    return Report(summary)


def _secrets(hide: Sequence[str] | str) -> set[Secret]:
    given = [hide] if isinstance(hide, str) else list(hide)
    for name in given:
        if name not in SECRETS:
            raise InputError(f'--hide cannot be "{name}". {suggestion(str(name), SECRETS)}')
    if not given:
        raise InputError("--hide needs at least one of attributes, label and membership.")
    return {secret for secret in SECRETS if secret in given}


def _split(dataset: Dataset, labels: np.ndarray, rng: np.random.Generator) -> tuple[Mask, Mask]:
    """Choose the members and the held-out rows, with no regard to their values, so that the two are alike."""
    if dataset.n_rows < FEWEST_ROWS:
        raise InputError(
            f"{dataset.source.origin} has {counted(dataset.n_rows, 'labelled row')}. A comparison needs "
            f"{FEWEST_ROWS}, and some thousands to rule a leak out."
        )
    schema = dataset.schema
    most = min(_MOST_ENCODED // encoded_width(schema), _MOST_WORK // (len(schema) * trees(dataset.target)))
    rows = rng.permutation(np.flatnonzero(labels >= 0))[: max(most, _SMALLEST_SAMPLE)]
    inside, outside = np.zeros((2, len(labels)), dtype=bool)
    cut = round(HELD_OUT * len(rows))
    outside[rows[:cut]], inside[rows[cut:]] = True, True
    return inside, outside


def _trials(name: str) -> Sequence[Mapping[str, Any]]:
    try:
        return METHODS[name].load().trials
    except (ImportError, AttributeError):
        return ({},)  # It fails again when it is tried, and the report says so.


def _try(
    name: str,
    options: Mapping[str, Any],
    members: Dataset,
    bench: Bench,
    n_rows: int,
    rng: np.random.Generator,
) -> Outcome:
    notes: list[str] = []
    try:
        method = create(name, options)
        if not method.form.named_columns and (width := encoded_width(members.schema)) > MOST_WIDTH:
            raise InputError(
                f"The attacks on scores take up to {MOST_WIDTH:,} encoded columns, not {width:,}."
            )
        with noting(notes):
            release = make_release(members.source, members.target.name, method, bench.seed)
        mapping = release.key.mapping if release.key else None
        outcome = examine(release, mapping, bench, rng, claimed=False, n_rows=n_rows)
    except Exception as error:
        reason = failure(error)
        return Outcome(name, options, "none", "", None, Assessment.untested(reason), error=reason)
    return replace(outcome, notes=tuple(dict.fromkeys([*notes, *outcome.notes])))
