"""`veilfit demo`: the whole job, as the commands that a user would type."""

import shlex
from itertools import count
from pathlib import Path

import typer

from veilfit.cli.terminal import say
from veilfit.storage.outputs import Output, writing

_TABLES = ("patients.csv", "new-patients.csv")


def run_demo(app: typer.Typer, folder: Path | None, force: bool) -> None:
    if folder is None:
        names = (Path("veilfit-demo" if number == 1 else f"veilfit-demo-{number}") for number in count(1))
        folder = next(name for name in names if force or not name.exists())
    patients, new_patients = (folder / name for name in _TABLES)
    write_tables(patients, new_patients, force)
    release, key, model = folder / "release", folder / "release.key", folder / "model.veilfit"

    def run(story: str, *words: str | Path, output: Path | None = None) -> None:
        arguments = [*map(str, words), *(["-o", str(output), *["--force"] * force] if output else [])]
        say(f"\n# {story}\n$ {shlex.join(['veilfit', *arguments])}")
        if status := app(arguments, standalone_mode=False):
            raise typer.Exit(status)

    say(
        "The data: 569 Wisconsin breast-cancer records (Wolberg, Street and Mangasarian), as scikit-learn ships them."
    )
    owner = (patients, "--label", "diagnosis", "--seed", "0")
    run("The owner asks what each method costs and gives away.", "compare", *owner, output=folder / "report")
    run(
        "These records are public, so the owner makes paper 1's release, whatever it leaks.",
        *("protect", *owner, "--method", "pca"),
        output=release,
    )
    run("The analyst trains on the release alone.", "train", release, "--seed", "0", output=model)
    using = (model, new_patients, "--key", key)
    run("The owner uses the model on new patients.", "predict", *using, output=folder / "predictions.csv")
    run("Their diagnoses are known, so the model can be scored.", "evaluate", *using)
    say(f"\nNow open {folder / 'report' / 'report.html'}")


def write_tables(patients: Path, new_patients: Path, force: bool = False) -> None:
    from sklearn.datasets import load_breast_cancer

    records = load_breast_cancer(as_frame=True)
    table = records.data.assign(diagnosis=records.target_names[records.target]).sample(frac=1, random_state=0)
    files = (Output(path, "table", force, columns=list(table)) for path in (patients, new_patients))
    with writing(*files) as drafts:
        table[100:].to_csv(drafts[0], index=False)
        table[:100].to_csv(drafts[1], index=False)
