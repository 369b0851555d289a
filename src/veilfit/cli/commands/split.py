"""`veilfit split`."""

from typing import Annotated, Any

import typer

from veilfit.cli.options import READING, Data, Force, OutputFolder, Seed, command
from veilfit.cli.terminal import say


@command(*READING)
def split(
    data: Data,
    output: OutputFolder,
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="Divide each class of this column in proportion.")
    ] = None,
    person: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Rows with one value here are one person, and stay together."),
    ] = None,
    test: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of the people to set aside.")
    ] = 0.25,
    format: Annotated[
        str | None, typer.Option(help="csv or parquet (Parquet for Parquet, else CSV).")
    ] = None,
    seed: Seed = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Set random people aside: write train.csv and test.csv."""
    from veilfit.jobs.split import split

    say(
        split(
            data,
            output,
            label=label,
            person=person,
            test=test,
            format=format,
            seed=seed,
            force=force,
            **reading,
        )
    )
