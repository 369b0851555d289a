"""`veilfit explain`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from veilfit.cli.options import Force, Json, ModelFile, command
from veilfit.cli.terminal import say
from veilfit.errors import InputError


@command()
def explain(
    model: ModelFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the model's card, as an .html page.")
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The class whose odds are shown (the rarest).")
    ] = None,
    as_json: Json = False,
    force: Force = False,
) -> None:
    """Show which columns matter to a model, and how."""
    from veilfit.jobs.loading import open_model
    from veilfit.storage.outputs import Output, check

    if output is not None:
        if output.suffix.lower() not in (".html", ".htm"):
            raise InputError(
                f"-o writes a web page, so name it like {output.stem}.html. For JSON, use --json."
            )
        check(Output(output, "explanation", force, [model]))
    explanation = open_model(model).explain(positive=positive)
    if output is not None:
        explanation.save(output, force=force)
    say(json.dumps(explanation.to_dict(), allow_nan=False) if as_json else explanation)
    if output is not None:
        say(f"Wrote the model's card to {output}.", err=as_json)
