"""`veilfit train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from veilfit.cli.options import (
    READING,
    Force,
    Seed,
    command,
)
from veilfit.cli.terminal import say


@command(*READING)
def train(
    data: Annotated[Path, typer.Argument(help="A release's folder, or a table.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model's file.")],
    classifier: Annotated[str, typer.Option(help="auto, svm, c45, bp, boost, ball or proportion.")] = "auto",
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="A table's label; with --counts, may have gaps.")
    ] = None,
    group_by: Annotated[
        str | None, typer.Option(metavar="COL", help="The column of each row's group.")
    ] = None,
    counts: Annotated[Path | None, typer.Option(help="Each group's counts, shares or percentages.")] = None,
    seed: Seed = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Train on a release, a labelled table, or rows with counts."""
    from veilfit.jobs.train import train
    from veilfit.storage.outputs import Output, check, input_paths

    check(Output(output, "model", force, input_paths(data, counts, reading.get("schema"))))
    model = train(
        data, classifier=classifier, label=label, group_by=group_by, counts=counts, seed=seed, **reading
    )
    model.save(output, force=force)
    for note in model.notes:
        say(note)
    held = (
        "It embeds training rows: guard it as you would them."
        if model.embeds_rows
        else "It embeds no training rows."
    )
    say(f"Wrote the {model.classifier} model {output}. {held}")
