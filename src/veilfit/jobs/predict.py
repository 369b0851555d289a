"""The verbs that stream a file through a key or a model: transform, predict and evaluate."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from veilfit.jobs.cluster import connected
from veilfit.jobs.loading import open_model
from veilfit.models.ids import copied_column
from veilfit.models.model import Model
from veilfit.models.scoring import Scores, batch_scores, decide, evaluated, predictions
from veilfit.releases.key import open_key, transformed
from veilfit.storage.outputs import Output, check, input_paths, writing
from veilfit.tables.formats.writing import output_format, to_arrow, write_table
from veilfit.tables.source import open_source

if TYPE_CHECKING:
    from veilfit.models.results import Evaluation


def transform_file(
    data: Path, key: Path, output: Path, *, force: bool, scheduler: str | None, **reading: Any
) -> int:
    """Write the rows in the release's columns, and return how many there are."""
    opened = open_key(key)
    with connected(open_source(data, **reading).with_blank_rows(), scheduler) as source:
        file = Output(output, "table of transformed rows", force, (*source.paths, key))
        return _write(map(to_arrow, transformed(opened, source)), file)


def predict_file(
    model: Path,
    data: Path,
    key: Path | None,
    output: Path,
    *,
    force: bool,
    scheduler: str | None,
    id: str | None = None,
    positive: str | None = None,
    threshold: float | None = None,
    group_by: str | None = None,
    counts: Path | None = None,
    **reading: Any,
) -> int:
    """Write each row's prediction, with probabilities where the model has them, and return how many there are."""
    opened = open_model(model)
    decision = decide(opened, positive, threshold)
    with connected(open_source(data, **reading).with_blank_rows(), scheduler) as source:
        file = Output(
            output, "table of predictions", force, (*source.paths, *input_paths(model, key, counts))
        )
        check(file)
        batches = predictions(
            opened, decision, batch_scores(opened, source, key, group_by, counts, reading.get("encoding"))
        )
        tables = (_prediction_table(opened, *batch) for batch in batches)
        return _write(tables if id is None else copied_column(source, id).before(tables), file)


def evaluate_file(
    model: Path,
    data: Path,
    key: Path | None,
    label: str | None,
    *,
    scheduler: str | None,
    by: Sequence[str] = (),
    positive: str | None = None,
    threshold: float | None = None,
    **reading: Any,
) -> "Evaluation":
    opened = open_model(model)
    with connected(open_source(data, **reading), scheduler) as source:
        return evaluated(opened, source, key, label, positive, threshold, by)


def _prediction_table(model: Model, codes: Any, scores: Scores) -> pa.Table:
    columns = {"prediction": model.classes[codes]}
    if model.predictor.probabilistic:
        columns |= {f"p_{name}": scores[:, code] for code, name in enumerate(model.label.categories or ())}
    return to_arrow(pd.DataFrame(columns))


def _write(tables: Iterable[pa.Table], output: Output) -> int:
    format = output_format(Path(output.path))
    with writing(output) as (draft,):
        return write_table(draft, tables, format)
