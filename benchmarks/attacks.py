"""The attacks: how often they raise a false alarm, what they find, and how fast the search for copies is.

python benchmarks/attacks.py alarms [TABLE ...] | copies | models | scores | scale
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from harness import adult, data_path, timed
from scipy import stats
from sklearn.neighbors import NearestNeighbors

import veilfit
from veilfit.leakage.assessment import assess
from veilfit.leakage.evidence import Subject
from veilfit.leakage.people import Original, People, choose_panel
from veilfit.releases.forms import NEW_ROWS
from veilfit.tables.features.encoding import Encoding
from veilfit.tables.reading import training_rows
from veilfit.tables.source import open_source

WORDS = ("exposed", "inconclusive", "no_leak_found")
ALARMS = {
    "adult": [(200, 200, 100), (2000, 2000, 40), (10_000, 500, 20)],
    "nhanes": [(200, 200, 200), (1700, 1700, 40)],
    "visits": [(200, 200, 300), (2000, 2000, 60)],
}
"""For each table: the people in the original and in the release, those in the control, and the trials."""


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def read(name: str) -> pd.DataFrame:
    if name == "adult":
        return pd.concat(adult(), ignore_index=True)
    return pd.read_csv(data_path(f"clinical/{name}.csv.gz"))


class Population:
    """A table from which disjoint samples of people are drawn. Its last column is the label."""

    def __init__(self, table: pd.DataFrame) -> None:
        dataset = training_rows(open_source(table, person="id" if "id" in table else None), table.columns[-1])
        self.schema, self.label, self.rows = dataset.schema, dataset.target, dataset.collect()
        self.persons = dataset.people()
        self.people = People.of(self.schema, self.label, self.rows, self.persons if "id" in table else None)

    def split(self, sizes: list[int], rng: np.random.Generator) -> list[People]:
        parts = np.searchsorted(np.cumsum(sizes), rng.permutation(self.persons.max() + 1), "right")
        return [self.people[parts[self.persons] == part] for part in range(len(sizes))]

    def verdict(self, released: People, members: People, control: People, rng: np.random.Generator) -> str:
        """Return the worst of the three verdicts."""
        panel = choose_panel(self.schema, self.label, members, control, (), rng, whole=Original.of(members))
        found = assess(Subject(NEW_ROWS, panel.frame(released)), panel, None, rng)
        return next(word for word in WORDS if word in {verdict.word for verdict in found.verdicts.values()})

    def nearest(self, rows: People, queries: People) -> np.ndarray:
        """The peer: scikit-learn's distances to the closest row, on standardised numbers and indicators."""
        encoding = Encoding.of(self.schema, self.rows)
        points, asked = (encoding.encode(self.schema.from_numbers(some.values)) for some in (rows, queries))
        scale = np.maximum(points.std(axis=0), 1)
        return NearestNeighbors(n_neighbors=1).fit(points / scale).kneighbors(asked / scale)[0].ravel()


def alarms(*names: str) -> None:
    """Audit fresh samples, for which `exposed` is a false alarm."""
    header("table", "people", "control", "trials", *WORDS)
    for name in names or ["adult"]:
        population, rng = Population(read(name)), np.random.default_rng(0)
        for size, controls, trials in ALARMS[name]:
            words = [
                population.verdict(*population.split([size, size, controls], rng), rng) for _ in range(trials)
            ]
            row(
                name, f"{size:,}", f"{controls:,}", trials, *(f"{words.count(w) / trials:.1%}" for w in WORDS)
            )


def copies(trials: int = 5) -> None:
    """Hide some members among fresh rows, beside the usual test of the distances to the closest released row."""
    rng = np.random.default_rng(0)
    header("table", "the release", "copies", f"exposed, of {trials}", "closest-distance test")
    for name, size in (("adult", 2000), ("nhanes", 1700)):
        population = Population(read(name))
        numeric = np.array([column.kind in ("number", "integer") for column in population.schema])
        spread = np.nanstd(population.people.values, axis=0) * numeric
        disguises: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
            "as it is": (20, lambda values: values),
            "numbers jittered by 2% of a deviation": (
                40,
                lambda v, s=spread: v + rng.normal(0, 0.02, v.shape) * s,
            ),
            "numbers times −3, plus 7": (40, lambda v, n=numeric: np.where(n, 7 - 3 * v, v)),
        }
        for disguise, (count, apply) in disguises.items():
            exposed = flagged = 0
            for _ in range(trials):
                fresh, members, control = population.split([size - count, size, size], rng)
                released = People.joined(fresh, members[:count]).mapped(apply)
                exposed += population.verdict(released, members, control, rng) == "exposed"
                distances = (population.nearest(released, side) for side in (members, control))
                flagged += stats.mannwhitneyu(*distances, alternative="less").pvalue < 0.025
            row(name, disguise, count, exposed, flagged)


def models() -> None:
    """Audit models of nhanes, half of which is the control."""
    table = read("nhanes").sample(frac=1, random_state=0)
    members, control = table[::2], table[1::2]
    synthetic = veilfit.protect(members, label="stroke", method="synthetic", epsilon=1)
    trained = {
        name: veilfit.train(members, label="stroke", classifier=name, seed=0)
        for name in ("boost", "c45", "svm")
    }
    header("model", "AUC by confidence", "among the rarest class", "attributes", "label", "membership")
    for name, model in {**trained, "of a synthetic release": veilfit.train(synthetic, seed=0)}.items():
        (found,) = veilfit.audit(model, original=members, control=control, label="stroke", seed=0).to_dict()[
            "methods"
        ]
        aucs = {attack["measure"]: f"{attack['success']:.2f}" for attack in found["attacks"]}
        figures = (aucs.get(f"AUC{among}, by confidence", "") for among in ("", " among the rarest class"))
        row(name, *figures, *found["verdicts"].values())


def scores() -> None:
    """What comes back from Adult's principal components, and from added noise."""
    train, test = adult()
    pca, noise = (
        veilfit.audit(
            veilfit.protect(train, label="income", method=method, seed=0),
            original=train,
            control=test,
            label="income",
            seed=0,
        ).to_dict()["methods"][0]
        for method in ("pca", "noise")
    )
    recovered = {(a["threat"], a["column"]): a for a in pca["attacks"] if a["risk"] == "reconstruction"}
    header("against `pca`, the attacker has", "sex", "control", "occupation", "control")
    threats = [("the key", "key", None), ("other people's rows", "population", None)]
    for name, threat, known in [
        *threats,
        *((f"{n} known rows", "known_rows", n) for n in ("10", "100", "1000")),
    ]:
        found = [recovered[threat, column] for column in ("sex", "occupation")]
        found = [attack["by_known_rows"][known] if known else attack for attack in found]
        row(name, *(f"{attack[side]:.1%}" for attack in found for side in ("success", "control")))

    widths = pd.DataFrame(noise["widths"]).query("column in ('age', 'fnlwgt', 'hours-per-week')")
    means = widths.groupby(["threat", "confidence"])["width"].mean()
    print()
    header("`noise`, σ = 1", "width at 50%", "width at 95%")
    row("normal distribution", *(f"{2 * stats.norm.ppf(0.5 + c / 2):.2f}" for c in (0.5, 0.95)))
    for name, threat in (("unfiltered (the key)", "key"), ("filtered (other people's rows)", "population")):
        row(name, f"{means[threat, 0.5]:.2f}", f"{means[threat, 0.95]:.2f}")


def scale(rows: str = "1000000") -> None:
    """Hide 40 members among a million fresh rows, and run every attack against a million members."""
    population, rng, n_rows = Population(read("adult")), np.random.default_rng(0), int(rows)
    numeric = np.flatnonzero([column.kind == "integer" for column in population.schema])

    def drawn(size: int) -> People:
        """Adult's rows, each with numbers from other rows, so that people do not repeat."""
        people = population.people[rng.integers(len(population.people), size=size)]
        values = people.values
        values[:, numeric] = rng.permuted(values[:, numeric], axis=0)
        values[:, population.schema.names.index("fnlwgt")] += rng.integers(0, 10_000, size)
        return replace(people, values=values)

    population.verdict(drawn(200), drawn(200), drawn(200), rng)  # Compiles the search.
    members, control = drawn(n_rows), drawn(10_000)
    released = People.joined(drawn(n_rows - 40), members[:40])
    seconds, word = timed(lambda: population.verdict(released, members, control, rng))
    few, some = (timed(lambda n=n: population.nearest(members[:100_000], released[:n]))[0] for n in (1, 1001))
    peer = (some - few) * n_rows / 1000 * n_rows / min(n_rows, 100_000)
    header(
        "rows on each side",
        "verdict",
        "seconds",
        "scikit-learn's exact search, scaled from 1,000 × 100,000 rows",
        "ratio",
    )
    row(f"{n_rows:,}", word, f"{seconds:.0f}", f"{peer:,.0f}", f"{peer / seconds:.0f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"alarms": alarms, "copies": copies, "models": models, "scores": scores, "scale": scale}
    parts[sys.argv[1] if sys.argv[1:] else "alarms"](*sys.argv[2:])
