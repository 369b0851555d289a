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
)
from veilfit.cli.terminal import say
from veilfit.errors import counted, warn

Positive = Annotated[str | None, typer.Option(metavar="CLASS", help="The class that --threshold applies to.")]
Threshold = Annotated[
    float | None, typer.Option(metavar="P", help="Predict the --positive class from this probability up.")
]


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
    id: Annotated[
        str | None, typer.Option("--id", metavar="COL", help="A column to copy to the output.")
    ] = None,
    positive: Positive = None,
    threshold: Threshold = None,
    group_by: Annotated[
        str | None, typer.Option(metavar="COL", help="The column of each row's group, for --counts.")
    ] = None,
    counts: Annotated[
        Path | None, typer.Option(help="Each group's known counts. Its probabilities will add up to them.")
    ] = None,
    scheduler: Scheduler = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Predict the class of each new row, in order."""
    from veilfit.jobs.predict import predict_file

    options: dict[str, Any] = {
        "id": id,
        "positive": positive,
        "threshold": threshold,
        "group_by": group_by,
        "counts": counts,
    }
    n_rows = predict_file(model, data, key, output, force=force, scheduler=scheduler, **options, **reading)
    say(f"Wrote {counted(n_rows, 'prediction')} to {output}.")


@command(*READING)
def evaluate(
    model: ModelFile,
    data: Data,
    key: KeyFile = None,
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="The true labels (as named in training).")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Give the figures for each value of this column; repeat for more."),
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The class to headline, and to apply --threshold to.")
    ] = None,
    threshold: Threshold = None,
    as_json: Json = False,
    scheduler: Scheduler = None,
    **reading: Any,
) -> None:
    """Measure a model on labelled rows."""
    from veilfit.jobs.predict import evaluate_file

    result = evaluate_file(
        model,
        data,
        key,
        label,
        scheduler=scheduler,
        by=by or (),
        positive=positive,
        threshold=threshold,
        **reading,
    )
    say(json.dumps(result.to_dict()) if as_json else result)
