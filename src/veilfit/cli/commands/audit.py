"""`veilfit audit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from veilfit.cli.options import (
    READING,
    Force,
    KeyFile,
    Label,
    OutputFolder,
    Person,
    Seed,
    Sensitive,
    command,
)
from veilfit.cli.terminal import say


@command(*READING)
def audit(
    release: Annotated[
        Path, typer.Argument(help="A release's folder, a model, or any tool's table in the original columns.")
    ],
    original: Annotated[Path, typer.Option(help="The table that it was made from.")],
    control: Annotated[Path, typer.Option(help="Other people from the same population.")],
    label: Label,
    output: OutputFolder,
    key: KeyFile = None,
    sensitive: Sensitive = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="Judge usefulness, effects and risks by this class.")
    ] = None,
    person: Person = None,
    seed: Seed = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Measure what an existing release or a model gives away."""
    from veilfit.jobs.audit import audit
    from veilfit.report.report import check_destination

    check_destination(output, force, [release, original, control])
    report = audit(
        release,
        original=original,
        control=control,
        label=label,
        key=key,
        sensitive=sensitive or (),
        positive=positive,
        person=person,
        seed=seed,
        **reading,
    )
    report.save(output, force=force)
    say(f"{report}\n\nThe full report is {output / 'report.html'}")
