"""`veilfit app`."""

from pathlib import Path
from typing import Annotated

import typer

from veilfit.cli.options import command
from veilfit.cli.terminal import say


@command()
def app(
    folder: Annotated[Path, typer.Argument(help="The folder to work in. It is made if need be.")] = Path(),
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", show_default=False, help="The port (any free one).")
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Do the owner's whole job in a browser, on this computer only."""
    from veilfit.app.server import serve

    def announce(address: str) -> None:
        say(address)
        say("veilfit is running at that address, which is for you alone. Press Ctrl-C to stop it.", err=True)

    serve(folder, port, browser=not no_browser, announce=announce)
