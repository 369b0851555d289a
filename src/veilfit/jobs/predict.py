"""The verbs that stream a file through a key or a model: transform, predict and evaluate."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from veilfit.jobs.cluster import connected
from veilfit.jobs.loading import open_model
from veilfit.models.evaluation import Evaluation
from veilfit.models.model import Model, Scores, evaluated, scored
from veilfit.releases.key import open_key, transformed
from veilfit.storage.atomic import check_output, staged
from veilfit.tables.formats.writing import to_arrow, write_table
from veilfit.tables.source import open_source


def transform_file(
    data: Path, key: Path, output: Path, *, force: bool, scheduler: str | None, **reading: Any
) -> int:
    """Write the rows in the release's columns, and return how many there are."""
    check_output(output, force)
    opened = open_key(key)
    with connected(open_source(data, **reading), scheduler) as source:
        return _write(transformed(opened, source), output)


def predict_file(
    model: Path,
    data: Path,
    key: Path | None,
    output: Path,
    *,
    force: bool,
    scheduler: str | None,
    **reading: Any,
) -> int:
    """Write each row's prediction, with probabilities where the model has them, and return how many there are."""
    check_output(output, force)
    opened = open_model(model)
    with connected(open_source(data, **reading), scheduler) as source:
        return _write(scored(opened, source, key, partial(_predictions, opened)), output)


def evaluate_file(
    model: Path, data: Path, key: Path | None, label: str | None, *, scheduler: str | None, **reading: Any
) -> Evaluation:
    opened = open_model(model)
    with connected(open_source(data, **reading), scheduler) as source:
        return evaluated(opened, source, key, label)


def _predictions(model: Model, scores: Scores, rows: pd.DataFrame) -> pd.DataFrame:
    columns = {"prediction": model.classes[scores.argmax(axis=1)]}
    if model.predictor.probabilistic:
        columns |= {f"p_{name}": scores[:, code] for code, name in enumerate(model.label.categories or ())}
    return pd.DataFrame(columns)


def _write(frames: Iterable[pd.DataFrame], output: Path) -> int:
    with staged(output) as (draft,):
        return write_table(
            draft, map(to_arrow, frames), "parquet" if output.suffix.lower() == ".parquet" else "csv"
        )
