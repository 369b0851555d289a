"""`veilfit compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from veilfit.cli.options import (
    KEEP,
    READING,
    Data,
    Force,
    Label,
    OutputFolder,
    Person,
    Seed,
    Sensitive,
    command,
)
from veilfit.cli.terminal import say


@command(KEEP, *READING)
def compare(
    data: Data,
    label: Label,
    output: OutputFolder,
    method: Annotated[list[str] | None, typer.Option(help="A method to try; repeat for more (all).")] = None,
    sensitive: Sensitive = None,
    hide: Annotated[
        list[str] | None, typer.Option(help="attributes, label or membership; repeat for more (all three).")
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="Judge usefulness, effects and risks by this class.")
    ] = None,
    max_epsilon: Annotated[float | None, typer.Option(metavar="E", help="Try no larger epsilon.")] = None,
    budget: Annotated[
        Path | None, typer.Option(help="Try only what this budget has left. Nothing is charged.")
    ] = None,
    person: Person = None,
    seed: Seed = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Measure each method's usefulness and leakage, and recommend one."""
    from veilfit.jobs.compare import compare
    from veilfit.report.report import check_destination

    check_destination(output, force, [data])
    chosen: dict[str, Any] = {"hide": hide} if hide else {}
    report = compare(
        data,
        label=label,
        method=method or (),
        sensitive=sensitive or (),
        positive=positive,
        max_epsilon=max_epsilon,
        budget=budget,
        person=person,
        seed=seed,
        **chosen,
        **reading,
    )
    report.save(output, force=force)
    say(f"{report}\n\nThe full report is {output / 'report.html'}")
