"""The time and memory of every verb, in Python and as a command, each beside its peer.

    python benchmarks/verbs.py [PART ...] [--verb TEXT ...]

A part is a table (small, usual, large, wide, sparse, classes), or one of: targets, memory, paper, stream. The
default is the tables and the targets. --verb keeps the rows whose names
hold that text. Times are processor time on one thread, and this needs Linux.
"""

import os

# The libraries read these as they load, here and in each command.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"))

import argparse
import gzip
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import invented
import numpy as np
import pandas as pd
import peers
from harness import adult, command_cost, cpu_timed, data_path, header, python_cost, row
from sklearn.datasets import dump_svmlight_file

import veilfit

USUAL_ROWS = 10_000
TABLES = {
    "small": lambda: invented.mixed(2 * 100),
    "usual": lambda: invented.mixed(2 * USUAL_ROWS),
    "large": lambda: invented.mixed(20 * USUAL_ROWS),
    "wide": lambda: invented.measurements(2 * 1_000, 500),
    "sparse": invented.words,
    "classes": lambda: invented.many_classes(2 * USUAL_ROWS),
}
"""Half of the rows are the table, and the others are the audit's control."""
NOT_RUN = dict.fromkeys(("large", "wide", "classes"), ("compare",)) | {
    "sparse": ("compare", "schema", "check", "protect noise", "protect wavelet", "protect anonymize")
}
"""`compare` repeats the other verbs many times over. The others do not suit 8,713 columns of word counts."""
OUT = Path("out/file")
TURNS, ENOUGH_SECONDS = 3, 1.0
VEILFIT = [sys.executable, "-m", "veilfit"]


@dataclass(frozen=True)
class Job:
    name: str
    command: str
    python: Callable[[], object]
    peer_name: str
    peer: Callable[[], object]


def flags(options: dict) -> str:
    listed = {name: value if isinstance(value, list) else [value] for name, value in options.items()}
    return " ".join(
        f"--{name.replace('_', '-')} {each}" for name, values in listed.items() for each in values
    )


def jobs(data: Path, control: Path, is_wanted: Callable[[str], bool]) -> Iterator[Job]:
    """Yield each verb's job on a table in the current folder. What a job starts from is made just before it."""
    is_sparse, quasi = data.suffix == ".svm", ["v0", "v1"]
    label = "label" if is_sparse else "y"
    table = f"{data} --label {label}"
    copying = "pandas: shuffled copy", partial(peers.shuffled_copy, data, OUT)
    boosting = "LightGBM", partial(peers.boost, data)
    regression = "scikit-learn: logistic", partial(peers.logistic, data)
    methods = {
        "pca": {"max_components": peers.SPARSE_COMPONENTS} if is_sparse else {},
        "noise": {},
        "wavelet": {},
        "anonymize": {"quasi": quasi},
        "groups": {"group_size": 10},
        "labels": {"epsilon": 3},
        "synthetic": {"epsilon": 3},
    }
    # A few rows cannot pay for finding their classes under a guarantee.
    classes = [str(name).removesuffix(".0") for name in np.unique(peers.labelled(data)[1])]
    Path("schema.toml").write_text(f"[columns.{label}]\ncategories = {classes}\n")
    declared = {"schema": "schema.toml"}

    def protect(method: str, folder: str | Path, format: str) -> None:
        options = methods[method] | declared
        veilfit.protect(data, label=label, method=method, **options).save(folder, format=format)

    def train(source: str | Path, **options) -> None:
        veilfit.train(source, seed=0, **options).save(OUT)

    @cache
    def release(method: str) -> str:
        protect(method, method, "csv")
        return method

    @cache
    def trained() -> tuple:
        veilfit.train(data, label=label, classifier="boost", seed=0).save("model")
        return partial(veilfit.load, "model"), peers.boost(data)

    yield Job(
        "split",
        f"split {table} -o {OUT}",
        partial(veilfit.split, data, OUT, label=label),
        "scikit-learn",
        partial(peers.split, data, OUT),
    )
    describing = "pandas: describe", partial(peers.describe, data)
    yield Job("schema", f"schema {data} -o {OUT}.toml", partial(veilfit.schema, data), *describing)
    yield Job(
        "check",
        f"check {data} --sensitive y {flags({'quasi': quasi})}",
        partial(veilfit.check, data, quasi=quasi, sensitive="y"),
        "pandas: groupby",
        partial(peers.group_sizes, data, quasi),
    )
    for method, options in methods.items():
        format = "parquet" if method == "pca" else "csv"
        yield Job(
            f"protect {method}",
            f"protect {table} --method {method} {flags(options | declared)} --format {format} -o {OUT}",
            partial(protect, method, OUT, format),
            *(("scikit-learn", partial(peers.pca_release, data, OUT)) if method == "pca" else copying),
        )
    for name, options, peer in (
        ("train", {}, boosting),
        ("train logistic", {"classifier": "logistic"}, regression),
        ("train --epsilon", {"epsilon": 3} | declared, regression),
    ):
        command = f"train {table} {flags(options)} --seed 0 -o {OUT}"
        yield Job(name, command, partial(train, data, label=label, **options), *peer)
    for method in ("pca", "groups", "labels"):
        if is_wanted(name := f"train on {method}"):
            yield Job(name, f"train {release(method)} --seed 0 -o {OUT}", partial(train, method), *boosting)
    if is_wanted("transform"):
        rows = peers.encoded(data)[0]
        yield Job(
            "transform",
            f"transform {data} --key {release('pca')}.key -o {OUT}.parquet",
            lambda: veilfit.load("pca.key").transform(data),
            "scikit-learn",
            partial(peers.transform, peers.scaled_pca(rows).fit(rows), data),
        )
    if any(map(is_wanted, ("predict", "evaluate", "explain", "export"))):
        model, trees = trained()
        for verb, words, python, *peer in (
            ("predict", f"{data} -o {OUT}.csv", lambda: model().predict_proba(data), "", peers.predict),
            ("evaluate", data, lambda: model().evaluate(data), "", peers.evaluate),
            ("explain", "", lambda: str(model().explain()), ": SHAP", peers.contributions),
            ("export", f"-o {OUT}.onnx", lambda: model().export(f"{OUT}.onnx"), ": as JSON", peers.as_json),
        ):
            yield Job(
                verb, f"{verb} model {words}", python, f"LightGBM{peer[0]}", partial(peer[1], trees, data)
            )
    if is_wanted("audit"):
        given = {"original": data, "control": control, "label": label, "key": "pca.key", "seed": 0}
        command = f"audit {release('pca')} {flags(given)} -o {OUT}"
        yield Job("audit", command, lambda: veilfit.audit("pca", **given).save(OUT), *boosting)
    options = {"method": ["pca", "labels"], "max_epsilon": 1, "seed": 0}
    command = f"compare {table} {flags(options)} -o {OUT}"
    yield Job("compare", command, lambda: veilfit.compare(data, label=label, **options).save(OUT), *boosting)
    yield Job(
        "budget",
        f"budget {OUT}.json --epsilon 1",
        partial(veilfit.budget, f"{OUT}.json", epsilon=1),
        "writing a file",
        partial(OUT.write_text, "{}"),
    )


def written(name: str) -> list[Path]:
    """Write a table and its control in the current folder."""
    table = TABLES[name]()
    paths = [Path(half + (".svm" if name == "sparse" else ".csv")) for half in ("data", "control")]
    for first, path in enumerate(paths):
        if name == "sparse":
            dump_svmlight_file(table[0][first::2], table[1][first::2], str(path), zero_based=False)
        else:
            table[first::2].to_csv(path, index=False)
    return paths


def least(measure: Callable, work, turns: int = TURNS) -> tuple[float, float]:
    """Return the least seconds and megabytes of a few runs, or of one that is long. Each has an empty folder."""
    costs = []
    while len(costs) < turns and sum(seconds for seconds, _ in costs) < ENOUGH_SECONDS:
        shutil.rmtree(OUT.parent, ignore_errors=True)
        OUT.parent.mkdir()
        costs.append(measure(work))
    return tuple(np.min(costs, axis=0))


def on_table(name: str, verbs: list[str], *, warming: bool = False) -> None:
    """Print a row for each verb. With `warming`, only load the modules and compiled loops that it needs."""

    def is_wanted(job: str) -> bool:
        is_left_out = job in NOT_RUN.get(name, ()) or (job in ("budget", "compare") and warming)
        is_left_out |= job == "budget" and name != "small"
        return not is_left_out and any(text in job for text in verbs)

    if not warming:
        header(name, "Command, s", "MB", "Python, s", "+MB", "Peer", "s", "+MB", "Peer ÷ Python")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for job in (job for job in jobs(*written(name), is_wanted) if is_wanted(job.name)):
            try:
                ours, theirs = (
                    least(python_cost, w, 1 if warming else TURNS) for w in (job.python, job.peer)
                )
            except veilfit.InputError as error:
                if not warming:
                    row(job.name, f"refused: {error}")
                continue
            if not warming:
                command = least(command_cost, [*VEILFIT, *job.command.split()], 1)
                cells = [f"{seconds:.3g} | {megabytes:.0f}" for seconds, megabytes in (command, ours, theirs)]
                row(job.name, *cells[:2], job.peer_name, cells[2], f"{theirs[0] / ours[0]:.2g}")


def race(name: str, ours: Callable, theirs: Callable, turns: int = TURNS, repeats: int = 1) -> None:
    """Print the medians and the least ratio. The two take turns, so that a busy spell slows both."""
    OUT.parent.mkdir(exist_ok=True)
    seconds = np.array([[cpu_timed(work, repeats)[0] for work in (ours, theirs)] for _ in range(turns)])
    report_race(name, seconds)


def report_race(name: str, seconds: np.ndarray) -> None:
    ratios = seconds[:, 1] / seconds[:, 0]
    row(
        name,
        *(f"{s:.3g}" for s in np.median(seconds, axis=0)),
        f"{np.median(ratios):.2f} ({ratios.min():.2f})",
    )


def model_targets(name: str, table: pd.DataFrame) -> None:
    labels = table.pop(table.columns[-1]).to_numpy()
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    X, y, test, truth = table[:15_000], labels[:15_000], table[15_000:], labels[15_000:]
    fits = partial(veilfit.train, X, label=y, seed=0), partial(peers.fit_trees, X, y)
    model, peer = (fit() for fit in fits)
    accuracies = " and ".join(f"{(each.predict(test) == truth).mean():.1%}" for each in (model, peer))
    race(f"`train`, {name}: accuracy {accuracies}", *fits, turns=2)
    for size, rows, repeats in (
        ("one row", test[:1], 50),
        ("20,000 rows", test.sample(20_000, replace=True), 1),
    ):
        calls = (partial(each.predict_proba, rows) for each in (model, peer))
        race(f"`predict_proba`, {size}, {name}", *calls, repeats=repeats)
    model.save("model", force=True)
    test[:1000].to_csv("new.csv", index=False)
    predicting = [*VEILFIT, "predict", "model", "new.csv", "-o", f"{OUT}.csv"]
    commands = predicting, [sys.executable, "-c", "import pandas, pyarrow"]
    seconds = [[least(command_cost, command, 1)[0] for command in commands] for _ in range(TURNS)]
    report_race(f"`veilfit predict`, 1,000 rows, {name}", np.array(seconds))


def file_targets(name: str, table: pd.DataFrame) -> None:
    def release() -> None:
        with tempfile.TemporaryDirectory() as folder:
            veilfit.protect(path, label="y", method="pca").save(Path(folder, "release"), format="parquet")

    table.to_csv(path := Path("long.csv"), index=False)
    race(f"`read_table`, {name}", partial(veilfit.read_table, path), partial(peers.read, path))
    race(f"`protect --method pca`, {name}", release, partial(peers.pca_release, path, OUT))


def targets() -> None:
    header("Work", "veilfit, s", "Peer, s", "Peer ÷ veilfit (least)")
    model_targets("26 classes", invented.many_classes(20_000))
    model_targets("Adult", adult()[0])
    resampled = adult()[0].sample(400_000, replace=True, random_state=0)
    file_targets("Adult", resampled.rename(columns={"income": "y"}))
    file_targets("20 measurements", invented.measurements(400_000, 20))


def commands(*runs: tuple[str, str]) -> None:
    for name, command in runs:
        seconds, megabytes = command_cost([*VEILFIT, *command.split()])
        row(name, f"{seconds:.1f}", f"{megabytes:,.0f}")


def memory() -> None:
    header("`train` on 200,000 rows", "Seconds", "Peak MB")
    areas = {"method": "anonymize", "quasi": ["area0", "area1", "area2"], "keep": ["area0", "area1", "area2"]}
    for name, table, options in (
        ("`labels`, 30 columns", invented.measurements(200_000, 30), {"method": "labels", "epsilon": 1}),
        ("`anonymize`, three columns of 18,000 categories", invented.postcodes(200_000, 18_000), areas),
    ):
        veilfit.protect(table, label="y", **options).save(folder := options["method"], format="parquet")
        commands((name, f"train {folder} --seed 0 -o {folder}.veilfit"))


def paper() -> None:
    header("sms_spam, with the paper's defaults", "Seconds", "Peak MB")
    shutil.copy(data_path("sparse/sms_spam.svm.gz"), "sms.svm.gz")
    commands(
        ("`protect --method pca`", "protect sms.svm.gz --label label --method pca -o sms"),
        ("`train`", "train sms --seed 0 -o sms.veilfit"),
    )


def stream() -> None:
    header("`protect --method pca` on KDD Cup 99", "Seconds", "Peak MB")
    names = ",".join([*pd.read_csv(data_path("kdd99/columns.csv")).iloc[:-1, 0], "label"]).encode() + b"\n"
    rows = gzip.decompress(data_path("kdd99/kddcup.data_10_percent.gz").read_bytes())
    for copies in (1, 10):
        with Path("kdd.csv").open("wb") as file:
            file.writelines([names, *[rows] * copies])
        n_rows = copies * rows.count(b"\n")
        commands(
            (f"{n_rows:,} rows", f"protect kdd.csv --label label --method pca --format parquet -o {copies}")
        )


def main() -> None:
    others = {part.__name__: part for part in (targets, memory, paper, stream)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=[*TABLES, "targets"], metavar="PART")
    parser.add_argument("--verb", nargs="+", default=[""], metavar="TEXT")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*TABLES, *others}:
        parser.error(f"there is no part {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    if TABLES.keys() & options.parts:
        on_table("small", options.verb, warming=True)
    for part in options.parts:
        if part in TABLES:
            on_table(part, options.verb)
        else:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                others[part]()


if __name__ == "__main__":
    main()
