"""`veilfit check`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from veilfit.cli.options import (
    READING,
    Json,
    Person,
    command,
)
from veilfit.cli.terminal import say


@command(*READING)
def check(
    table: Annotated[Path, typer.Argument(help="Any table, or a release's folder.")],
    quasi: Annotated[list[str], typer.Option(metavar="COL", help="A quasi-identifier; repeat for more.")],
    sensitive: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that l and t are measured on.")
    ] = None,
    person: Person = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Measure a table's k, l and t, and its risk of re-identification."""
    from veilfit.jobs.check import check

    result = check(table, quasi=quasi, sensitive=sensitive, person=person, **reading)
    say(json.dumps(result.to_dict()) if as_json else result)
