"""The commands. Each imports what it needs when it runs, so that help is instant."""

import json
import signal
from pathlib import Path
from typing import Annotated, Any

import typer

from veilfit.cli.options import (
    METHOD_OPTIONS,
    READING,
    Data,
    Force,
    Json,
    KeyFile,
    Label,
    OutputFile,
    OutputFolder,
    Scheduler,
    Seed,
    Sensitive,
    command,
    keep_apart,
)
from veilfit.cli.terminal import say
from veilfit.errors import counted, warn
from veilfit.releases.registry import METHODS

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
ModelFile = Annotated[Path, typer.Argument(help="A model that `train` wrote.")]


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


@command(app)
def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder to work in (a new one).")
    ] = None,
    force: Force = False,
) -> None:
    """Run the whole job offline on public breast-cancer records."""
    from veilfit.cli.demo import run_demo

    run_demo(app, output, force)


@command(app, *READING)
def compare(
    data: Data,
    label: Label,
    output: OutputFolder,
    method: Annotated[list[str] | None, typer.Option(help="A method to try; repeat for more (all).")] = None,
    sensitive: Sensitive = None,
    hide: Annotated[
        list[str] | None, typer.Option(help="attributes, label or membership; repeat for more (all three).")
    ] = None,
    seed: Seed = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Measure each method's accuracy and leakage, and recommend one."""
    from veilfit.jobs.compare import compare
    from veilfit.report.report import check_destination

    check_destination(output, force)
    chosen: dict[str, Any] = {"hide": hide} if hide else {}
    report = compare(
        data, label=label, method=method or (), sensitive=sensitive or (), seed=seed, **chosen, **reading
    )
    report.save(output, force=force)
    say(f"{report}\n\nThe full report is {output / 'report.html'}")


@command(app, *METHOD_OPTIONS, *READING)
def protect(
    data: Data,
    label: Label,
    method: Annotated[
        str, typer.Option(help=" ".join(f"{name}: {entry.summary}." for name, entry in METHODS.items()))
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The release's folder, to hand over.")],
    key: Annotated[
        Path | None, typer.Option(help="The key's file, to keep (the output's name with .key).")
    ] = None,
    format: Annotated[str, typer.Option(help="csv or parquet.")] = "csv",
    seed: Seed = None,
    scheduler: Scheduler = None,
    force: Force = False,
    **options: Any,
) -> None:
    """Turn a private table into a release and a key."""
    from veilfit.jobs.protect import protect
    from veilfit.releases.release import check_destination

    folder, key = check_destination(output, key, format, force)
    keep_apart([folder, key], [data, options.get("schema")])
    release = protect(data, label=label, method=method, seed=seed, scheduler=scheduler, **options)
    release.save(folder, key=key, format=format, force=force)
    for note in release.notes:
        say(note)
    say(f"Guarantee: {release.guarantee}." + ("" if release.guarantee == "none" else f" {release.statement}"))
    say(
        f"Wrote the release {folder} ({counted(release.manifest.n_rows, 'row')}), and its key {key}. Keep the key."
    )


@command(app, *READING)
def train(
    data: Annotated[Path, typer.Argument(help="A release's folder, or a table.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model's file.")],
    classifier: Annotated[str, typer.Option(help="auto, svm, c45, bp, boost, ball or proportion.")] = "auto",
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="A table's label; with --counts, may have gaps.")
    ] = None,
    group_by: Annotated[
        str | None, typer.Option(metavar="COL", help="The column of each row's group.")
    ] = None,
    counts: Annotated[Path | None, typer.Option(help="Each group's counts, shares or percentages.")] = None,
    seed: Seed = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Train on a release, a labelled table, or rows with counts."""
    from veilfit.jobs.train import train
    from veilfit.storage.atomic import check_output

    keep_apart([check_output(output, force)], [data, counts, reading.get("schema")])
    model = train(
        data, classifier=classifier, label=label, group_by=group_by, counts=counts, seed=seed, **reading
    )
    model.save(output, force=force)
    for note in model.notes:
        say(note)
    held = (
        "It embeds training rows: guard it as you would them."
        if model.embeds_rows
        else "It embeds no training rows."
    )
    say(f"Wrote the {model.classifier} model {output}. {held}")


@command(app, *READING)
def transform(
    data: Data,
    key: Annotated[Path, typer.Option(help="The release's key.")],
    output: OutputFile,
    scheduler: Scheduler = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Map new rows into a release's columns."""
    from veilfit.jobs.files import transform_file

    keep_apart([output], [data, key, reading.get("schema")])
    n_rows = transform_file(data, key, output, force=force, scheduler=scheduler, **reading)
    warn(
        "These rows have no noise and no guarantee, and whoever also knows them can work out the key from them."
    )
    say(f"Wrote {counted(n_rows, 'row')} to {output}.")


@command(app, *READING)
def predict(
    model: ModelFile,
    data: Data,
    output: OutputFile,
    key: KeyFile = None,
    scheduler: Scheduler = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Predict the class of each new row, in order."""
    from veilfit.jobs.files import predict_file

    keep_apart([output], [model, data, key, reading.get("schema")])
    n_rows = predict_file(model, data, key, output, force=force, scheduler=scheduler, **reading)
    say(f"Wrote {counted(n_rows, 'prediction')} to {output}.")


@command(app, *READING)
def evaluate(
    model: ModelFile,
    data: Data,
    key: KeyFile = None,
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="The true labels (as named in training).")
    ] = None,
    as_json: Json = False,
    scheduler: Scheduler = None,
    **reading: Any,
) -> None:
    """Measure a model on labelled rows."""
    from veilfit.jobs.files import evaluate_file

    result = evaluate_file(model, data, key, label, scheduler=scheduler, **reading)
    say(json.dumps(result.to_dict()) if as_json else result)


@command(app, *READING)
def audit(
    release: Annotated[
        Path, typer.Argument(help="A release's folder, or any tool's table in the original columns.")
    ],
    original: Annotated[Path, typer.Option(help="The table that it was made from.")],
    control: Annotated[Path, typer.Option(help="Other people from the same population.")],
    label: Label,
    output: OutputFolder,
    key: KeyFile = None,
    sensitive: Sensitive = None,
    seed: Seed = None,
    force: Force = False,
    **reading: Any,
) -> None:
    """Measure what an existing release gives away."""
    from veilfit.jobs.audit import audit
    from veilfit.report.report import check_destination

    check_destination(output, force)
    if output.resolve().is_relative_to(release.resolve()):
        keep_apart([output], [release])
    report = audit(
        release,
        original=original,
        control=control,
        label=label,
        key=key,
        sensitive=sensitive or (),
        seed=seed,
        **reading,
    )
    report.save(output, force=force)
    say(f"{report}\n\nThe full report is {output / 'report.html'}")


@command(app, *READING)
def check(
    table: Annotated[Path, typer.Argument(help="Any table, or a release's folder.")],
    quasi: Annotated[list[str], typer.Option(metavar="COL", help="A quasi-identifier; repeat for more.")],
    sensitive: Annotated[
        str | None, typer.Option(metavar="COL", help="The column whose diversity counts.")
    ] = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Count a table's k-anonymity and l-diversity."""
    from veilfit.jobs.check import check

    result = check(table, quasi=quasi, sensitive=sensitive, **reading)
    say(json.dumps(result.to_dict()) if as_json else result)


@command(app)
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
    from veilfit.jobs.protect import check_seed
    from veilfit.papers.run import reproduce
    from veilfit.storage.atomic import check_output, staged_files

    check_seed(seed)
    check_output(output / "results.json", force)
    with staged_files(output) as folder:
        results = reproduce(experiment, folder, data=data, quick=quick, seed=seed)
        for page in sorted(folder.glob("*.md")):
            say(page.read_text(encoding="utf-8"))
    say(
        f"Wrote {counted(len(results), 'result')} to {output / 'results.json'}, beside the tables and figures."
    )


def main() -> None:
    # Being told to stop then unwinds like Ctrl-C, which removes what was half written.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    app(prog_name="veilfit")
