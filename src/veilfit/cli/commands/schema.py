"""`veilfit schema`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from veilfit.cli.options import READING, Data, Force, command
from veilfit.cli.terminal import say


@command(*(option for option in READING if option.name != "schema"))
def schema(
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="The TOML file to write.")],
    force: Force = False,
    **reading: Any,
) -> None:
    """Draft a schema of a table's columns, for you to edit."""
    from veilfit.jobs.schema import schema

    schema(data, output, force=force, **reading)
    say(f"Wrote {output}. It was copied from the data, and whatever you keep of it becomes public.")
    say(f"Check each line, then pass it with --schema {output}.")
