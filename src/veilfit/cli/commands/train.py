"""`veilfit train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from veilfit.cli.options import (
    KEEP,
    READING,
    Force,
    Person,
    Scheduler,
    Seed,
    command,
)
from veilfit.cli.terminal import after_charging, say
from veilfit.errors import listing


@command(KEEP, *READING)
def train(
    data: Annotated[list[Path], typer.Argument(help="A release's folder, several to pool, or a table.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model's file.")],
    classifier: Annotated[
        str, typer.Option(help="auto, linear, logistic, boost, svm, c45, bp, ball or proportion.")
    ] = "auto",
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="A table's label; with --counts, may have gaps.")
    ] = None,
    epsilon: Annotated[
        float | None, typer.Option(metavar="E", help="Train on a private table, under differential privacy.")
    ] = None,
    delta: Annotated[float | None, typer.Option(metavar="D", help="The guarantee's delta (1e-6).")] = None,
    person: Person = None,
    budget: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --epsilon, charge the model to this budget, or refuse it."),
    ] = None,
    group_by: Annotated[
        str | None, typer.Option(metavar="COL", help="The column of each row's group.")
    ] = None,
    counts: Annotated[
        list[Path] | None,
        typer.Option(
            help="A table of counts or shares. Without --group-by, repeat it for overlapping tables."
        ),
    ] = None,
    noise_sd: Annotated[
        float, typer.Option(metavar="S", help="The standard deviation of the noise on each count.")
    ] = 0.0,
    out_of: Annotated[
        str | None, typer.Option(metavar="COL", help="The column of the counts that counts everyone.")
    ] = None,
    seed: Seed = None,
    scheduler: Scheduler = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Train on a release, a labelled table or rows with counts; or privately, with --epsilon."""
    from veilfit.jobs.train import train
    from veilfit.models.model import model_output
    from veilfit.storage.outputs import check, input_paths

    check(model_output(output, force, input_paths(data, *(counts or ()), budget, reading.get("schema"))))
    model = train(
        data,
        classifier=classifier,
        label=label,
        epsilon=epsilon,
        delta=delta,
        person=person,
        budget=budget,
        scheduler=scheduler,
        group_by=group_by,
        counts=counts or None,
        noise_sd=noise_sd,
        out_of=out_of,
        seed=seed,
        **reading,
    )
    with after_charging(budget):
        model.save(output, force=force)
    say(f"The classes are {listing(model.classes, 20)}.")
    for note in model.notes:
        say(note)
    held = (
        "It embeds training rows: guard it as you would them."
        if model.embeds_rows
        else "It embeds no training rows."
    )
    say(f"Wrote the {model.classifier} model {output}. {held}")
    if model.claim is not None:
        say(model.statement)
    elif model.guarantee == "none" and model.method is None and not counts:
        say(
            "It has no privacy guarantee. If the rows are private and the model is to leave, train with --epsilon."
        )
