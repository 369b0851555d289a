"""`veilfit budget`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from veilfit.cli.options import Json, command
from veilfit.cli.terminal import say


@command()
def budget(
    file: Annotated[Path, typer.Argument(help="One file for all the releases about a population.")],
    epsilon: Annotated[float | None, typer.Option(help="Start a budget with this limit.")] = None,
    delta: Annotated[
        float | None, typer.Option(help="The limit on the sum of the releases' deltas (1e-5).")
    ] = None,
    as_json: Json = False,
) -> None:
    """Start a privacy budget for `protect --budget`, or show what it has spent."""
    from veilfit.jobs.budget import budget

    account = budget(file, epsilon=epsilon, delta=delta)
    say(json.dumps(account.to_dict()) if as_json else account)
