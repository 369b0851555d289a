"""Trying every release method on a table, to learn what each costs and what it gives away."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from veilfit.errors import InputError, check_seed, suggestion, warn
from veilfit.jobs.budget import budget_path
from veilfit.leakage.evidence import SECRETS, Secret
from veilfit.models.decision import find_class
from veilfit.releases.method import check_option
from veilfit.releases.registry import METHODS, entry
from veilfit.report.report import Report
from veilfit.storage.atomic import PathName
from veilfit.study.bench import noting, sensitive_columns
from veilfit.study.commands import python_call, shell_command
from veilfit.study.limits import Limits
from veilfit.study.recommendation import TOLERANCES
from veilfit.study.splits import Sample
from veilfit.study.summary import Summary
from veilfit.study.trials import Study
from veilfit.tables import limits
from veilfit.tables.identifiers.gate import admit, screen, warn_of_repeated_ids
from veilfit.tables.schema_file import SchemaLike
from veilfit.tables.source import open_labelled

MOST_ROWS, MOST_COLUMNS = 40_000, 2_500


def compare(
    table: Any,
    *,
    label: Any,
    method: Sequence[str] | str = (),
    sensitive: Sequence[str] | str = (),
    hide: Sequence[str] | str = SECRETS,
    positive: Any = None,
    max_epsilon: float | None = None,
    budget: PathName | None = None,
    person: str | None = None,
    seed: int | None = None,
    keep: Sequence[str] | str = (),
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    schema: SchemaLike | None = None,
    sheet: str | None = None,
    hidden: str | None = None,
    encoding: str | None = None,
) -> Report:
    """Measure each release method's usefulness and leakage, and recommend one.

    Releases are made from 70% of the people. The others test the models, and are the attacks' control. Those that
    pass are made again on other splits. Of the most useful, the one with the strongest privacy is recommended, or
    none if none predicts better than chance. The report also says what a private model would score, with no release.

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
    positive : optional
        The class whose AUC, odds ratios and risks are judged. By default the AUC is the mean over the classes, and
        the rest is for the rarest.
    max_epsilon : float, optional
        Try no larger epsilon.
    budget : path, optional
        Try only what this budget can still pay for, and name it in the command. Nothing is charged.
    person : str, optional
        Rows with one value in this column are one person, who is never both trained on and tested on. The methods
        protect that person as a whole.
    keep : list of str, optional
        Columns to use although they look like identifiers, or like a copy of the label.
    seed : int, optional
        Makes the run repeatable, except for noise that a guarantee rests on.
    drop, columns, schema, sheet, hidden, encoding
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
    if max_epsilon is not None:
        check_option("max_epsilon", max_epsilon, 1e-6, 1e6)
    reading = {
        "person": person,
        "drop": drop,
        "columns": columns,
        "schema": schema,
        "sheet": sheet,
        "hidden": hidden,
        "encoding": encoding,
    }
    source, label_name = open_labelled(table, label, **reading)
    allowed = Limits(max_epsilon, None if budget is None else budget_path(budget), label_name, source.person)
    trials, left_out = allowed.trials(names)
    remedy = "Compare on fewer columns, or make one release and check it with `veilfit audit`."
    limits.check(len(source.names), MOST_COLUMNS, "For compare, the table", "columns", remedy)
    source = screen(admit(source, label_name, keep), label_name)
    rng, doubts = np.random.default_rng(seed), list[str]()
    with noting(doubts):
        warn_of_repeated_ids(source, left_out_only=True)
    for doubt in doubts:
        warn(doubt)

    sample = Sample.draw(source, label_name, MOST_ROWS, rng)
    target = sample.dataset.target
    secret_columns = sensitive_columns(sensitive, sample.dataset.schema, target)
    named = tuple(name for name in secret_columns if name != target.name)
    secrets |= {"attributes"} if named else set()
    secrets |= {"label"} if target.name in secret_columns else set()
    to_hide = tuple(secret for secret in SECRETS if secret in secrets)
    chosen = None if positive is None else find_class(target.categories or (), positive, "The label")
    study = Study(sample, named, to_hide, seed, int(rng.integers(2**63)), chosen)
    summary = study.run(trials)

    def spelled(method: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
        options = {**options, **reading, "keep": keep, "budget": budget}
        command = shell_command(table, target.name, method, options)
        return {"command": command, "call": python_call(table, label, method, options)}

    outcomes = tuple(replace(each, **spelled(each.method, each.chosen or {})) for each in summary.outcomes)
    summary = replace(summary, outcomes=outcomes, notes=(*doubts, *left_out, *summary.notes))
    # Its noise takes no seed, so it joins only reports that hold such noise already.
    is_noisy = any(each.epsilon is not None for each in summary.outcomes)
    if is_noisy and (guarantee := allowed.for_model(_epsilon_of_model(summary))):
        summary = study.with_private_model(summary, guarantee)
    if model := summary.private_model:
        summary = replace(summary, private_model=replace(model, **spelled(None, {"epsilon": model.epsilon})))
    return Report(summary)


def _epsilon_of_model(summary: Summary) -> float:
    """Match the recommended release, where that has the same kind of guarantee."""
    best = summary.recommended
    is_alike = best is not None and best.guarantee == "differential privacy"
    return (best.epsilon if best and is_alike else None) or TOLERANCES.tight_epsilon


def _secrets(hide: Sequence[str] | str) -> set[Secret]:
    given = [hide] if isinstance(hide, str) else list(hide)
    for name in given:
        if name not in SECRETS:
            raise InputError(f'--hide cannot be "{name}". {suggestion(str(name), SECRETS)}')
    if not given:
        raise InputError("--hide needs at least one of attributes, label and membership.")
    return {secret for secret in SECRETS if secret in given}
