"""`compare` and `audit`: what they find, how often they are wrong, and how long they take.

python benchmarks/compare.py adult|calibration|scale|demo
"""

import json
import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import adult, measured
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from veilfit.leakage.assessment import assess
from veilfit.leakage.evidence import Subject
from veilfit.leakage.people import People, choose_panel, fingerprints
from veilfit.releases.forms import NEW_ROWS
from veilfit.tables.reading import for_training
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


def timed_compare(table: Path) -> dict:
    """Print a row of the cost of `compare`, beside that of reading the file and fitting one LightGBM model."""
    folder = table.with_suffix("")
    seconds, megabytes = measured(
        [*VEILFIT, "compare", table, "--label", "income", "--seed", "0", "-o", folder]
    )
    peer_seconds, peer_megabytes = measured([sys.executable, "-c", LIGHTGBM, table])
    row(
        f"{int(table.stem):,}",
        f"{seconds:.0f}",
        f"{seconds / peer_seconds:.1f}",
        f"{megabytes:.0f}",
        f"{megabytes / peer_megabytes:.1f}",
    )
    return json.loads((folder / "report.json").read_text(encoding="utf-8"))


def cost_header() -> None:
    header("rows", "seconds", "× one LightGBM fit", "peak MB", "× LightGBM's")


def on_adult(folder: Path) -> None:
    train, _ = adult()
    train.to_csv(table := folder / f"{len(train)}.csv", index=False)
    cost_header()
    report = timed_compare(table)
    header("release", "accuracy", "AUC", "attributes", "label", "membership")
    row(
        "original rows",
        f"{report['baseline']['accuracy']:.1%}",
        f"{report['baseline']['auc']:.3f}",
        "",
        "",
        "",
    )
    for entry in report["methods"]:
        options = ", ".join(f"{k} {v:g}" for k, v in entry["options"].items() if not isinstance(v, str))
        figures = f"{entry['accuracy']:.1%}", f"{entry['auc']:.3f}"
        row(f"`{entry['method']}`, {options}", *figures, *entry["verdicts"].values())
    print(f"\nRecommended: {report['recommended']}")

    pca, noise = (next(e for e in report["methods"] if e["method"] == name) for name in ("pca", "noise"))
    read = {(a["threat"], a["column"]): a for a in pca["attacks"] if a["risk"] == "reconstruction"}
    header("against `pca`, the attacker has", "sex", "control", "occupation", "control")
    threats = [("the key", "key", None), ("other people's rows", "population", None)]
    for name, threat, known in [
        *threats,
        *((f"{n} known rows", "known_rows", n) for n in ("10", "100", "1000")),
    ]:
        found = [read[threat, column] for column in ("sex", "occupation")]
        found = [attack["by_known_rows"][known] if known else attack for attack in found]
        row(name, *(f"{attack[side]:.1%}" for attack in found for side in ("success", "control")))

    widths = pd.DataFrame(noise["widths"]).query("column in ('age', 'fnlwgt', 'hours-per-week')")
    means = widths.groupby(["threat", "confidence"])["width"].mean()
    header("`noise`, σ = 1", "width at 50%", "width at 95%")
    row("normal distribution", *(f"{2 * stats.norm.ppf(0.5 + c / 2):.2f}" for c in (0.5, 0.95)))
    for name, threat in (("unfiltered (the key)", "key"), ("filtered (other people's rows)", "population")):
        row(name, f"{means[threat, 0.5]:.2f}", f"{means[threat, 0.95]:.2f}")


def calibration(_: Path) -> None:
    """Audit tables that hold a known share of the original, beside the usual test of closest distances."""
    table = pd.concat(adult(), ignore_index=True)
    dataset = for_training(open_source(table), "income")
    frame, rng = dataset.collect(), np.random.default_rng(0)
    everyone = People.of(dataset.schema, dataset.target, frame)
    numbers = make_column_selector(dtype_include="number")
    points = make_column_transformer(
        (StandardScaler(), numbers), remainder=OneHotEncoder(sparse_output=False), sparse_threshold=0
    ).fit_transform(table.drop(columns="income").fillna("?"))
    header("rows", "copied", "trials", "exposed", "inconclusive", "no leak found", "closest-distance test")
    for size, share, trials in [
        (200, 0, 400),
        (2000, 0, 200),
        (2000, 0.01, 40),
        (2000, 0.02, 40),
        (2000, 1, 10),
    ]:
        outcomes, flagged = [], []
        for _ in range(trials):
            members, control, fresh = rng.choice(len(frame), (3, size), replace=False)
            released = np.append(members[: round(share * size)], fresh[round(share * size) :])
            inside, outside = everyone[members], everyone[control]
            whole = fingerprints(inside.values), inside.digest()
            panel = choose_panel(dataset.schema, dataset.target, inside, outside, (), rng, whole=whole)
            found = assess(Subject(NEW_ROWS, frame.iloc[released]), panel, None, rng)
            words = {verdict.word for verdict in found.verdicts.values()}
            outcomes.append(next(w for w in ("exposed", "inconclusive", "no_leak_found") if w in words))
            search = NearestNeighbors(n_neighbors=1).fit(points[released])
            distances = (search.kneighbors(points[rows])[0].ravel() for rows in (members, control))
            flagged.append(stats.mannwhitneyu(*distances, alternative="less").pvalue < 0.025)
        shares = (outcomes.count(word) / trials for word in ("exposed", "inconclusive", "no_leak_found"))
        row(f"{size:,}", f"{share:.0%}", trials, *(f"{s:.1%}" for s in shares), f"{np.mean(flagged):.1%}")


def scale(folder: Path) -> None:
    """Resample Adult to two million rows, with fresh weights so that the rows do not repeat."""
    rng, n_rows = np.random.default_rng(0), 2_000_000
    train, table = adult()[0], folder / f"{n_rows}.csv"
    for part in range(20):
        rows = train.sample(n_rows // 20, replace=True, random_state=part)
        rows["fnlwgt"] += rng.integers(0, 10_000, len(rows))
        rows.to_csv(table, index=False, header=part == 0, mode="a")
    cost_header()
    timed_compare(table)


def demo(folder: Path) -> None:
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "cache")
    header("`veilfit demo`", "seconds", "peak MB")
    for name in ("first run", "later runs"):
        row(name, *(f"{figure:.0f}" for figure in measured([*VEILFIT, "demo", "-o", folder / name])))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"adult": on_adult, "calibration": calibration, "scale": scale, "demo": demo}
    with tempfile.TemporaryDirectory() as scratch:
        parts[sys.argv[1] if sys.argv[1:] else "adult"](Path(scratch))
