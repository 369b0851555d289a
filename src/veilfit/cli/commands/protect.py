"""`veilfit protect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from veilfit.cli.options import (
    KEEP,
    METHOD_OPTIONS,
    READING,
    Data,
    Force,
    Person,
    Scheduler,
    Seed,
    command,
)
from veilfit.cli.terminal import after_charging, say
from veilfit.errors import counted
from veilfit.releases.registry import METHODS


@command(KEEP, *METHOD_OPTIONS, *READING)
def protect(
    data: Data,
    method: Annotated[
        str, typer.Option(help=" ".join(f"{name}: {entry.summary}." for name, entry in METHODS.items()))
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The release's folder, to hand over.")],
    label: Annotated[
        str | None,
        typer.Option(metavar="COL", help="The column to predict. synthetic and anonymize do without one."),
    ] = None,
    key: Annotated[
        Path | None, typer.Option(help="The key's file, to keep (the output's name with .key).")
    ] = None,
    format: Annotated[str, typer.Option(help="csv or parquet.")] = "csv",
    person: Person = None,
    budget: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Charge the release to this budget, or refuse it.")
    ] = None,
    seed: Seed = None,
    scheduler: Scheduler = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Turn a private table into a release and a key."""
    from veilfit.jobs.protect import protect
    from veilfit.releases.release import check_destination
    from veilfit.storage.outputs import input_paths

    folder, key = check_destination(
        output, key, format, force, input_paths(data, budget, options.get("schema"))
    )
    release = protect(
        data,
        label=label,
        method=method,
        person=person,
        budget=budget,
        seed=seed,
        scheduler=scheduler,
        **options,
    )
    with after_charging(budget):
        release.save(folder, key=key, format=format, force=force)
    for note in release.notes:
        say(note)
    say(f"Guarantee: {release.guarantee}." + ("" if release.guarantee == "none" else f" {release.statement}"))
    advice = "The key may be shared too." if release.key and release.key.covered else "Keep the key."
    say(
        f"Wrote the release {folder} ({counted(release.manifest.n_rows, 'row')}), and its key {key}. {advice}"
    )
