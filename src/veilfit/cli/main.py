"""The program: its version, its demo and its list of commands."""

import atexit
import gc
import signal
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from veilfit.cli.commands import (
    audit,
    budget,
    check,
    compare,
    explain,
    export,
    predict,
    protect,
    reproduce,
    schema,
    split,
    train,
)
from veilfit.cli.commands.app import app as app_command
from veilfit.cli.options import (
    Force,
    command,
)
from veilfit.cli.terminal import say

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


class _Command(TyperCommand):
    """Refuses an option that is given twice, where the parser would let the last one win in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple:
                ctx.fail(f"{option.opts[0]} is given {times} times. Give it once.")
        return super().parse_args(ctx, args)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"veilfit {version('veilfit')}")
        raise typer.Exit


@app.callback()
def _veilfit(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train a classifier on data you may not see, and know what leaks. Start with `veilfit demo`."""


@command()
def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder to work in (a new one).")
    ] = None,
    force: Force = False,
) -> None:
    """Run the whole job offline on public breast-cancer records."""
    from veilfit.cli.demo import run_demo

    run_demo(app, output, force)


for function in (
    *(
        demo,
        app_command,
        split.split,
        schema.schema,
        compare.compare,
        protect.protect,
        budget.budget,
        train.train,
    ),
    *(explain.explain, export.export, predict.transform, predict.predict, predict.evaluate),
    *(audit.audit, check.check, reproduce.reproduce),
):
    app.command(cls=_Command)(function)


def main() -> None:
    # Being told to stop then unwinds like Ctrl-C, which removes what was half written.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    # Importing the libraries makes a great many objects, which the collector would otherwise visit again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Once glibc has freed a block this large, it reuses smaller ones instead of asking the system for each batch's.
    bytes(30_000_000)
    app(prog_name="veilfit")
