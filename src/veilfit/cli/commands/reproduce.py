"""`veilfit reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from veilfit.cli.options import (
    Force,
    OutputFolder,
    Seed,
    command,
)
from veilfit.cli.terminal import say
from veilfit.errors import counted


@command()
def reproduce(
    experiment: Annotated[str, typer.Argument(help="adult, kdd99, meb, purity or all.")],
    output: OutputFolder,
    data: Annotated[
        Path | None, typer.Option(help="A folder of the data sets (fetched from their publishers).")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A small run, whose figures mean little.")] = False,
    seed: Seed = None,
    force: Force = False,
) -> None:
    """Rerun the two papers' experiments."""
    from veilfit.errors import check_seed
    from veilfit.papers.run import reproduce
    from veilfit.storage.outputs import Output, check, writing_files

    check_seed(seed)
    check(Output(output / "results.json", "results", force))
    with writing_files(output, "results", force) as folder:
        results = reproduce(experiment, folder, data=data, quick=quick, seed=seed)
        for page in sorted(folder.glob("*.md")):
            say(page.read_text(encoding="utf-8"))
    say(
        f"Wrote {counted(len(results), 'result')} to {output / 'results.json'}, beside the tables and figures."
    )
