"""`veilfit export`."""

from pathlib import Path
from typing import Annotated

import typer

from veilfit.cli.options import Force, ModelFile, command
from veilfit.cli.terminal import say
from veilfit.errors import listing


@command()
def export(
    model: ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
    key: Annotated[
        Path | None,
        typer.Option(help="The key of a pca release with --epsilon, to take the original columns."),
    ] = None,
    force: Force = False,
) -> None:
    """Write a model as ONNX, to run without veilfit."""
    from veilfit.jobs.loading import open_model

    opened = open_model(model)
    opened.export(output, key, force=force)
    say(f'Wrote {output}. The columns of its output "probabilities" are {listing(opened.classes, 20)}.')
