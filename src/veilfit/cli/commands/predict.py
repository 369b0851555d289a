"""`veilfit transform`, `predict` and `evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from veilfit.cli.options import (
    READING,
    Data,
    Force,
    Json,
    KeyFile,
    ModelFile,
    OutputFile,
    Scheduler,
    command,
    keep_apart,
)
from veilfit.cli.terminal import say
from veilfit.errors import counted, warn


@command(*READING)
def transform(
    data: Data,
    key: Annotated[Path, typer.Option(help="The release's key.")],
    output: OutputFile,
    scheduler: Scheduler = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Map new rows into a release's columns."""
    from veilfit.jobs.predict import transform_file

    keep_apart([output], [data, key, reading.get("schema")])
    n_rows = transform_file(data, key, output, force=force, scheduler=scheduler, **reading)
    warn(
        "These rows have no noise and no guarantee, and whoever also knows them can work out the key from them."
    )
    say(f"Wrote {counted(n_rows, 'row')} to {output}.")


@command(*READING)
def predict(
    model: ModelFile,
    data: Data,
    output: OutputFile,
    key: KeyFile = None,
    scheduler: Scheduler = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Predict the class of each new row, in order."""
    from veilfit.jobs.predict import predict_file

    keep_apart([output], [model, data, key, reading.get("schema")])
    n_rows = predict_file(model, data, key, output, force=force, scheduler=scheduler, **reading)
    say(f"Wrote {counted(n_rows, 'prediction')} to {output}.")


@command(*READING)
def evaluate(
    model: ModelFile,
    data: Data,
    key: KeyFile = None,
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="The true labels (as named in training).")
    ] = None,
    as_json: Json = False,
    scheduler: Scheduler = None,
    **reading: Any,
) -> None:
    """Measure a model on labelled rows."""
    from veilfit.jobs.predict import evaluate_file

    result = evaluate_file(model, data, key, label, scheduler=scheduler, **reading)
    say(json.dumps(result.to_dict()) if as_json else result)
