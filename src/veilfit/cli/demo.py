"""`veilfit demo`: the whole job, as the commands that a user would type."""

import shlex
from itertools import count
from pathlib import Path

import typer

from veilfit.cli.terminal import say
from veilfit.storage.outputs import Output, writing

_HELD_OUT = 100
_GUARANTEED = {
    "private-scores": ("pca", "Paper 1 with a guarantee: new scores, under differential privacy."),
    "private-labels": (
        "labels",
        "Paper 2's setting with a guarantee: the attributes go out, and labels are randomised.",
    ),
}


def run_demo(app: typer.Typer, folder: Path | None, force: bool) -> None:
    if folder is None:
        names = (Path("veilfit-demo" if number == 1 else f"veilfit-demo-{number}") for number in count(1))
        folder = next(name for name in names if force or not name.exists())
    patients, new_patients, schema = write_inputs(folder, force)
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
    story = "The owner asks what three of the methods cost and give away. This is the slow step."
    methods = ("--method", "pca", "--method", "labels", "--method", "synthetic")
    run(story, "compare", *owner, "--schema", schema, *methods, output=folder / "report")
    run(
        "Paper 1's release, as published. It has no guarantee, but these records are public.",
        *("protect", *owner, "--method", "pca"),
        output=release,
    )
    run("The analyst trains on the release alone.", "train", release, "--seed", "0", output=model)
    using = (model, new_patients, "--key", key)
    run("The owner uses the model on new patients.", "predict", *using, output=folder / "predictions.csv")
    run("Their diagnoses are known, so the model can be scored.", "evaluate", *using)

    for name, (method, story) in _GUARANTEED.items():
        release, key, model = folder / name, folder / f"{name}.key", folder / f"{name}.veilfit"
        options = ("--label", "diagnosis", "--schema", schema, "--method", method, "--epsilon", "1")
        run(story, "protect", patients, *options, output=release)
        run("The analyst trains on it.", "train", release, "--seed", "0", output=model)
        run(
            "The noise is never seeded, so these figures vary.", "evaluate", model, new_patients, "--key", key
        )

    model, card = folder / "private-model.veilfit", folder / "private-model.html"
    run(
        "Often the recipient needs only a model. This one has the guarantee itself, and no rows leave.",
        *("train", patients, "--label", "diagnosis", "--schema", schema, "--epsilon", "1"),
        output=model,
    )
    run("It needs no key.", "evaluate", model, new_patients)
    run("Its card is made from the model alone, so it may go with it.", "explain", model, output=card)
    say(f"\nNow open {folder / 'report' / 'report.html'} and {card}")


def write_inputs(folder: Path, force: bool = False) -> tuple[Path, Path, Path]:
    """Write the owner's table, a table of other patients, and a schema of what is public about both."""
    from sklearn.datasets import load_breast_cancer

    records = load_breast_cancer(as_frame=True)
    table = records.data.assign(diagnosis=records.target_names[records.target]).sample(frac=1, random_state=0)
    declared = [
        "# A veilfit schema: what anyone may know about these records.",
        "[columns]",
        'diagnosis = { categories = ["benign", "malignant"] }',
        *(f'"{name}" = {{ type = "number" }}' for name in records.data),
    ]
    patients, new_patients, schema = (
        folder / name for name in ("patients.csv", "new-patients.csv", "schema.toml")
    )
    tables = (Output(path, "demo table", force) for path in (patients, new_patients))
    with writing(*tables, Output(schema, "schema", force)) as drafts:
        table[_HELD_OUT:].to_csv(drafts[0], index=False)
        table[:_HELD_OUT].to_csv(drafts[1], index=False)
        drafts[2].write_text("\n".join(declared) + "\n", encoding="utf-8")
    return patients, new_patients, schema
