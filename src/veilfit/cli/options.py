"""The options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from veilfit.cli.terminal import reporting
from veilfit.errors import flag
from veilfit.releases.registry import METHODS

Data = Annotated[
    Path,
    typer.Argument(
        help="A table: CSV, TSV, Parquet, Feather, xlsx, Stata, SPSS, SAS, svmlight, or a folder of parts."
    ),
]
Label = Annotated[str, typer.Option(metavar="COL", help="The column to predict.")]
Person = Annotated[
    str | None,
    typer.Option(metavar="COL", help="Rows with one value here are one person. It is never released."),
]
Force = Annotated[bool, typer.Option("--force", help="Replace veilfit's earlier output.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[
    int | None, typer.Option(help="Makes the run repeatable, except for noise that a guarantee rests on.")
]
ModelFile = Annotated[Path, typer.Argument(help="A model that `train` wrote.")]
KeyFile = Annotated[Path | None, typer.Option("--key", help="The release's key.")]
Sensitive = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="A column to keep secret; repeat for more.")
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS|local", help="Process the batches on a Dask cluster, or on this machine's cores."
    ),
]
OutputFile = Annotated[
    Path, typer.Option("--output", "-o", help="The file to write: .csv, .tsv, .csv.gz, .parquet or .feather.")
]
OutputFolder = Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")]


def _parameter(name: str, kind: Any, help: str, metavar: str | None = None) -> inspect.Parameter:
    option = typer.Option(flag(name), help=help, metavar=metavar)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


READING = (
    _parameter("drop", list[str], "A column to leave out; repeat for more.", "COL"),
    _parameter("columns", str, "The column names of a file with no header.", "A,B,C"),
    _parameter("schema", Path, "A TOML file of types, bounds and categories."),
    _parameter("sheet", str, "The sheet of a workbook."),
    _parameter("hidden", str, "What to do with a sheet's hidden rows and columns.", "skip|read"),
    _parameter("encoding", str, "The text encoding (UTF-8)."),
)

KEEP = _parameter(
    "keep", list[str], "A column that only looks like an identifier or the label; repeat for more.", "COL"
)

METHOD_OPTIONS = tuple(
    _parameter(
        option.name,
        list[str] if option.metavar else option.type,
        f"{', '.join(name for name, entry in METHODS.items() if option in entry.options)}: {option.help}",
        option.metavar,
    )
    for option in dict.fromkeys(option for entry in METHODS.values() for option in entry.options)
)


def command(*shared: inspect.Parameter) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Make a command. Those of the `shared` options that the user gives arrive in its ``**`` parameter."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(function)
        own = [p for p in signature.parameters.values() if p.kind is not inspect.Parameter.VAR_KEYWORD]
        optional = {parameter.name for parameter in shared}

        @wraps(function)
        def run(**arguments: Any) -> None:
            with reporting():
                function(**{k: v for k, v in arguments.items() if k not in optional or v not in (None, [])})

        vars(run)["__signature__"] = signature.replace(parameters=[*own, *shared])
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
        return run

    return register
