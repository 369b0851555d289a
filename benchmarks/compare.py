"""`compare`: how good its recommendations are, how honest its intervals, and how long it takes.

python benchmarks/compare.py adult|nhanes|shuffled|marks|coverage [RUNS [FIRST]]
"""

import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import adult, data_path, measured
from scipy import special
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import veilfit
from veilfit.study.bench import Holdout, train_on_rows
from veilfit.study.effects import EffectCheck
from veilfit.study.real_rows import RealRows, Side
from veilfit.study.risks import check_risks
from veilfit.study.usefulness import Run, Utility
from veilfit.tables.reading import training_rows
from veilfit.tables.schema import Schema
from veilfit.tables.source import open_source

VEILFIT = [sys.executable, "-m", "veilfit"]
LIGHTGBM = (
    "import sys, lightgbm, pandas as pd; t = pd.read_csv(sys.argv[1]); y = t.pop('income');"
    "t = t.astype(dict.fromkeys(t.select_dtypes(exclude='number'), 'category'));"
    "lightgbm.LGBMClassifier(verbose=-1).fit(t, y)"
)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def runs(default: int) -> range:
    count, first = int(sys.argv[2]) if sys.argv[2:] else default, int(sys.argv[3]) if sys.argv[3:] else 1
    return range(first - 1, first - 1 + count)


def timed_compare(table: Path, peer: list[str | Path], peer_name: str) -> dict:
    """Print the cost of the whole command beside a peer's, and return its report."""
    folder = table.with_suffix("")
    ours = measured([*VEILFIT, "compare", table, "--label", "income", "--seed", "0", "-o", folder])
    theirs = measured(peer)
    header("", "seconds", "peak MB of the largest process")
    row("`compare`", *(f"{figure:.0f}" for figure in ours))
    row(peer_name, *(f"{figure:.0f}" for figure in theirs))
    row("ratio", *(f"{a / b:.2f}" for a, b in zip(ours, theirs, strict=True)))
    return json.loads((folder / "report.json").read_text(encoding="utf-8"))


def title(entry: dict) -> str:
    shown = ("threshold", "sigma", "level", "k", "l", "group_size", "epsilon")
    names = ["epsilon"] if entry["guarantee"] == "differential privacy" else shown
    return ", ".join(
        [f"`{entry['method']}`", *(f"{n} {entry['options'][n]:g}" for n in names if n in entry["options"])]
    )


def figures(entry: dict) -> list[object]:
    if entry["auc"] is None:
        return [""] * 4
    interval = "{:.3f} to {:.3f}".format(*entry["auc_interval"])
    return [f"{entry['auc']:.3f}", interval, len(entry["auc_runs"]), f"{entry['accuracy']:.1%}"]


def on_adult(folder: Path) -> None:
    adult()[0].to_csv(table := folder / "adult.csv", index=False)
    report = timed_compare(table, [sys.executable, "-c", LIGHTGBM, table], "one LightGBM fit")
    header("release", "AUC", "95% interval", "runs", "accuracy", "attributes", "label", "membership")
    row("original rows", *figures(report["baseline"]), "", "", "")
    for entry in report["methods"]:
        row(
            title(entry) + " (recommended)" * entry["recommended"],
            *figures(entry),
            *entry["verdicts"].values(),
        )
    model = report["private_model"]
    row(f"a model alone, epsilon {model['epsilon']:g}", *figures(model), "", "", "")


def recommendation(table: pd.DataFrame, seed: int) -> dict | None:
    """Try the two methods that can pass on all three secrets. The others publish a row for each person."""
    report = veilfit.compare(table, label="stroke", method=["synthetic", "pca"], seed=seed).to_dict()
    return next((entry for entry in report["methods"] if entry["recommended"]), None)


def nhanes(_: Path) -> None:
    """Follow the recommendation on three quarters of the table, and test its model on the other quarter."""
    table = pd.read_csv(data_path("clinical/nhanes.csv.gz"))
    header("run", "recommended", "AUC in the report", "95% interval", "AUC on unseen rows")
    for seed in runs(10):
        seen, unseen = train_test_split(table, test_size=0.25, stratify=table["stroke"], random_state=seed)
        if (entry := recommendation(seen, seed)) is None:
            row(seed + 1, "none", "", "", "")
            continue
        release = veilfit.protect(seen, label="stroke", method=entry["method"], **entry["options"])
        model = veilfit.train(release, seed=seed)
        risk = model.predict_proba(unseen, key=release.key)[:, list(model.classes).index("yes")]
        row(
            seed + 1,
            title(entry),
            *figures(entry)[:2],
            f"{roc_auc_score(unseen['stroke'] == 'yes', risk):.3f}",
        )


def shuffled(_: Path) -> None:
    table = pd.read_csv(data_path("clinical/nhanes.csv.gz"))
    header("run", "recommended on shuffled labels")
    for seed in runs(3):
        entry = recommendation(
            table.assign(stroke=np.random.default_rng(seed).permutation(table["stroke"])), seed
        )
        row(seed + 1, title(entry) if entry else "none")


def coverage(_: Path) -> None:
    """Draw scores of two normal classes with a known AUC. The peer is DeLong's interval over the rows."""
    rng = np.random.default_rng(0)
    header("true AUC", "cases", "rows each", "runs", "covered", "width", "DeLong: covered", "width")
    designs = [(auc, cases, 1, 1) for auc in (0.5, 0.8, 0.95) for cases in (3, 10, 60)]
    for auc, cases, each, n_runs in [*designs, (0.8, 20, 5, 1), (0.8, 20, 1, 5)]:
        people = np.repeat(np.arange(20 * cases), each)
        labels, intervals = (people < cases).astype(int), []
        for _ in runs(2000):
            # A person's rows are alike, and several runs' true AUCs have a standard deviation of .04.
            noise = 0.9 * rng.normal(size=20 * cases)[people] + 0.19**0.5 * rng.normal(size=len(people))
            truths = auc + 0.04 * rng.normal(size=n_runs) * (n_runs > 1)
            scores = [noise + labels * 2**0.5 * special.ndtri(truth) for truth in truths]
            found = Utility("", tuple(Run.of(np.column_stack([-s, s]), labels, people) for s in scores))
            parts = (found.runs[0].influence[labels == code] for code in (0, 1))
            margin = 1.96 * sum(len(part) * part.var(ddof=1) for part in parts) ** 0.5
            intervals.append([found.interval, found.aucs[0] + margin * np.array([-1, 1])])
        low, high = np.clip(intervals, 0, 1).transpose(2, 0, 1)
        shares, widths = ((low <= auc) & (auc <= high)).mean(axis=0), (high - low).mean(axis=0)
        cells = [
            text
            for share, width in zip(shares, widths, strict=True)
            for text in (f"{share:.1%}", f"{width:.2f}")
        ]
        row(auc, cases, each, n_runs, *cells)


def marks(_: Path) -> None:
    """Check a second real sample as if it were a release, for which any mark is a false alarm."""
    header("table", "rows on each side", "odds ratios", "an effect is marked", "a risk is marked")
    tables = {
        name: pd.read_csv(data_path(f"clinical/{name}.csv.gz")) for name in ("nafld", "nhanes", "visits")
    }
    for name, table in (tables | {"adult": adult()[0][:15_000]}).items():
        dataset = training_rows(open_source(table, person="id" if "id" in table else None), table.columns[-1])
        rows, persons, effects, risks = dataset.collect(), dataset.people(), [], []
        for seed in runs(100):
            lots = np.random.default_rng(seed).integers(5, size=persons.max() + 1)[persons] // 2
            members, second, control = (
                Side.of(rows[lots == lot].reset_index(drop=True), persons[lots == lot], None)
                for lot in range(3)
            )
            real = RealRows(Schema((*dataset.schema, dataset.target)), members, control, None)
            found = EffectCheck(real).effects(second.rows)
            effects.append(any(effect.misstated for effect in found))
            if seed % 4 == 0:  # Training takes most of the time.
                model = train_on_rows(dataset.schema, dataset.target, second.rows, seed)
                score = Holdout(dataset.schema, dataset.target, rows, persons).scorer(model, None, None)
                risks.append(bool(check_risks(real, score, len(second.rows)).misstated))
        row(
            name,
            f"{round(0.4 * len(rows), -2):,.0f}",
            len(found),
            *(f"{sum(m)} of {len(m)}" for m in (effects, risks)),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {
        part.__name__.removeprefix("on_"): part for part in (on_adult, nhanes, shuffled, marks, coverage)
    }
    with tempfile.TemporaryDirectory() as scratch:
        parts[sys.argv[1] if sys.argv[1:] else "adult"](Path(scratch))
