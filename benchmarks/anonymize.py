"""`anonymize`: its accuracy on Adult and the clinical tables, and its time on a million rows.

Run with "accuracy" or "speed".
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import adult, data_path, measured

import veilfit

# Model-labelled groups of Adult's values. Each key is the path from a group up to the root.
GROUPS = {
    "workclass": {
        ("Private sector",): "Private",
        ("Self-employed",): "Self-emp-inc Self-emp-not-inc",
        ("Government",): "Federal-gov State-gov Local-gov",
        ("No pay",): "Without-pay Never-worked",
    },
    "education": {
        ("Primary", "No diploma"): "Preschool 1st-4th 5th-6th 7th-8th",
        ("Secondary", "No diploma"): "9th 10th 11th 12th",
        ("No degree", "Diploma"): "HS-grad Some-college",
        ("Associate", "Diploma"): "Assoc-voc Assoc-acdm",
        ("Undergraduate", "University"): "Bachelors",
        ("Graduate", "University"): "Masters Doctorate Prof-school",
    },
    "marital-status": {
        ("Spouse present",): "Married-civ-spouse Married-AF-spouse",
        ("No spouse present",): "Never-married Divorced Separated Widowed Married-spouse-absent",
    },
    "occupation": {
        ("Office",): "Exec-managerial Prof-specialty Tech-support Adm-clerical Sales",
        ("Manual",): "Craft-repair Machine-op-inspct Handlers-cleaners Transport-moving Farming-fishing",
        ("Service",): "Other-service Priv-house-serv Protective-serv Armed-Forces",
    },
    "race": {(): "White Black Asian-Pac-Islander Amer-Indian-Eskimo Other"},
    "sex": {(): "Female Male"},
}
QUASI = ["age", *GROUPS]


def hierarchies(folder: Path) -> dict[str, str]:
    for name, groups in GROUPS.items():
        lines = (";".join([value, *path, "*"]) for path, values in groups.items() for value in values.split())
        (folder / f"{name}.csv").write_text("\n".join(lines) + "\n")
    return {"age": "bands:5", **{name: str(folder / f"{name}.csv") for name in GROUPS}}


def report(title: str, train: pd.DataFrame, test: pd.DataFrame, label: str, **options: object) -> None:
    release = veilfit.protect(train, label=label, method="anonymize", seed=0, **options)
    found, details = veilfit.train(release, seed=0).evaluate(test, release.key), release.manifest.details
    cells = release.table.groupby(list(details["quasi_identifiers"]), observed=True, dropna=False)[label]
    print(
        f"{title}: accuracy {found.accuracy:.1%}, AUC {found.auc:.3f}, {details['classes']:,} cells, "
        f"{details['suppressed'] / len(train):.1%} suppressed, "
        f"{(cells.transform('nunique') == 1).mean():.0%} of rows in cells of one class",
        flush=True,
    )


def accuracy(folder: Path) -> None:
    train, test = adult()
    seven = {"quasi": QUASI, "hierarchy": hierarchies(folder), "suppress": 0.01}
    report("Adult, seven with hierarchies", train, test, "income", **seven)
    report("Adult, seven with hierarchies, t 0.2", train, test, "income", t=0.2, **seven)
    report("Adult, every attribute", train, test, "income")
    for name, label, person in (("nhanes", "stroke", None), ("visits", "admitted", "id")):
        table = pd.read_csv(data_path(f"clinical/{name}.csv.gz"))
        people = pd.factorize(table[person] if person else table.index)[0]
        for seed in range(3):
            held_out = (np.random.default_rng(seed).random(people.max() + 1) < 0.25)[people]
            report(
                f"{name}, every attribute, split {seed}",
                table[~held_out],
                table[held_out],
                label,
                person=person,
            )


def speed(folder: Path, n_rows: int = 1_000_000) -> None:
    rng = np.random.default_rng(0)
    # Independent columns, so that nearly every row differs and the cuts go all the way down to k.
    table = pd.DataFrame(
        {
            "age": rng.integers(0, 100, n_rows),
            "sex": rng.choice(["F", "M"], n_rows),
            "zip": rng.choice([f"{code:05}" for code in rng.integers(0, 100_000, 5000)], n_rows),
            "icd": np.char.add(
                rng.choice(list("CEFIJKMN"), n_rows), (rng.zipf(1.3, n_rows) % 900 + 100).astype(str)
            ),
            "admitted": np.datetime64("2015-01-01") + rng.integers(0, 3650, n_rows).astype("timedelta64[D]"),
            "ward": rng.choice([f"ward {number}" for number in range(30)], n_rows),
            "weight": rng.normal(75, 14, n_rows).round(1),
        }
    )
    table["outcome"] = rng.random(n_rows) < table["age"] / 1000
    table.to_csv(folder / "all.csv", index=False)
    table[: n_rows // 10].to_csv(folder / "tenth.csv", index=False)
    rules = ("age=bands:5", "zip=prefix", "icd=prefix", "admitted=date")
    nested = [*(word for rule in rules for word in ("--hierarchy", rule)), "--suppress", "0.01"]
    runs = {
        "a tenth of the rows": ("tenth.csv", []),
        "all rows": ("all.csv", []),
        "all rows, four hierarchies and suppression": ("all.csv", nested),
    }
    for number, (title, (name, options)) in enumerate(runs.items()):
        program = [sys.executable, "-m", "veilfit", "protect", folder / name]
        words = ["--label", "outcome", "--method", "anonymize", "-o", folder / str(number), *options]
        seconds, megabytes = measured([*program, *words])
        print(f"{title}: {seconds:.1f} s, {megabytes:,.0f} MB", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", veilfit.VeilfitWarning)
    with tempfile.TemporaryDirectory() as scratch:
        {"accuracy": accuracy, "speed": speed}[sys.argv[1]](Path(scratch))
