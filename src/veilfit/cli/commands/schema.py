"""`veilfit schema`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from veilfit.cli.options import READING, Force, command
from veilfit.cli.terminal import say


@command(*(option for option in READING if option.name != "schema"))
def schema(
    data: Annotated[Path | None, typer.Argument(help="A table to draft the schema from.")] = None,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="The TOML file to write.")],
    codebook: Annotated[
        Path | None,
        typer.Option(
            help="In place of DATA: a REDCap data dictionary, or a Stata, SPSS or SAS file's labels."
        ),
    ] = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Draft a schema of a table's columns, or make one from a codebook."""
    from veilfit.jobs.schema import schema

    schema(data, output, codebook=codebook, force=force, **reading)
    if codebook is None:
        say(f"Wrote {output}. It was copied from the data, and whatever you keep of it becomes public.")
    else:
        say(f"Wrote {output} from the codebook. No row was read.")
    say(f"Check each line, then pass it with --schema {output}.")
