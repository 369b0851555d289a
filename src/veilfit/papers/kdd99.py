"""The first paper's Experiment II (Tables 3–4): an SVM on KDD Cup 99 after CPPPCA, WT and ASN."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import MinMaxScaler

from veilfit import progress
from veilfit.papers.datasets import load_kdd99
from veilfit.papers.results import Result, figure, find, markdown_table, write_page
from veilfit.papers.scoring import PRIVATE_MODEL, PRIVATE_PCA, Draw, Metrics, summarise

Sizes = Mapping[str, tuple[int, int]]

TABLE_3: Sizes = {
    "normal": (900, 960),
    "dos": (3700, 3790),
    "probing": (600, 800),
    "r2l": (300, 398),
    "u2r": (30, 22),
}
"""Each class's training and test rows."""

_ATTACKS = {"dos": "Dos", "probing": "Probing", "u2r": "U2R", "r2l": "R2L"}
_RATES = [f"{rate}_{attack}" for attack in _ATTACKS for rate in ("precision", "recall")]

TABLE_4 = {
    "pca": dict(zip(_RATES, (93, 92, 91, 89, 51, 46, 45, 44), strict=True)),
    "wavelet": dict(zip(_RATES, (89, 89, 88, 87, 46, 45, 40, 40), strict=True)),
    "noise": dict(zip(_RATES, (90, 88, 89, 86, 49, 44, 39, 38), strict=True)),
}

METHODS = {
    "pca": "CPPPCA",
    "private_pca": PRIVATE_PCA,
    "private_model": PRIVATE_MODEL,
    "wavelet": "WT",
    "noise": "ASN",
    "noise_standardized": "ASN, standardised",
    "raw": "unprotected",
}
"""The paper adds its noise to values in [0, 1]. veilfit's `noise` release standardises them first."""

_DATASETS = {"kdd99": "Rows as they are", "kdd99_distinct": "Repeated rows removed"}
_DRAWS = 5
_NOISY_DRAWS = 3  # The SVM takes several times as long on noisy rows.


def run(folder: Path, *, data: Path | None, quick: bool, seed: int) -> list[Result]:
    """Write ``kdd99.md`` and a figure."""
    sizes = dict.fromkeys(TABLE_3, (20, 20)) if quick else TABLE_3
    table, rng = load_kdd99(data), np.random.default_rng(seed)
    draws = {
        dataset: [draw_rows(rows, sizes, rng) for _ in range(1 if quick else _DRAWS)]
        for dataset, rows in zip(_DATASETS, (table, table.drop_duplicates()), strict=True)
    }
    steps = [
        (dataset, method, draw)
        for dataset in draws
        for method in METHODS
        for draw in draws[dataset][: _NOISY_DRAWS if method.startswith("noise") else None]
    ]
    scores: dict[tuple[str, str], list[Metrics]] = defaultdict(list)
    for dataset, method, draw in progress.track(steps, "KDD Cup 99"):
        scores[dataset, method].append(_score(draw, method))

    results = []
    for (dataset, method), metrics in scores.items():
        results += summarise(
            "kdd99", dataset, method, metrics, TABLE_4.get(method) if dataset == "kdd99" else None
        )
    for dataset in draws:
        results.append(
            Result.of("kdd99", dataset, "raw", "test_rows_seen", map(_percent_seen, draws[dataset]))
        )
    _write_tables(results, sizes, len(draws["kdd99"]), folder / "kdd99.md")
    _draw_rates(results, folder / "kdd99_rates.png")
    return results


def draw_rows(table: pd.DataFrame, sizes: Sizes, rng: np.random.Generator) -> Draw:
    """Draw each class's rows, number the text attributes, and scale by the training rows (equation 12)."""
    parts = [table[table["label"] == name].sample(sum(sizes[name]), random_state=rng) for name in sizes]
    training = pd.concat(part.iloc[: sizes[name][0]] for name, part in zip(sizes, parts, strict=True))
    test = pd.concat(part.iloc[sizes[name][0] :] for name, part in zip(sizes, parts, strict=True))
    scaler = MinMaxScaler().set_output(transform="pandas").fit(_numbered(training))
    training, test = (
        scaler.transform(_numbered(rows)).assign(label=rows["label"]) for rows in (training, test)
    )
    return Draw(training.sample(frac=1, random_state=rng), test, "label", int(rng.integers(2**32)))


def _numbered(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the attributes, with each text value as its place in alphabetical order."""
    attributes = rows.drop(columns="label")
    texts = attributes.select_dtypes("category").items()
    return attributes.assign(
        **{name: text.cat.reorder_categories(sorted(text.cat.categories)).cat.codes for name, text in texts}
    )


def _score(draw: Draw, method: str) -> Metrics:
    if method.startswith("private"):
        return draw.score_private("svm" if method == "private_pca" else None)
    if method == "noise":
        attributes = draw.training.drop(columns="label")
        noisy = attributes + np.random.default_rng(draw.seed).standard_normal(attributes.shape)
        return replace(draw, training=noisy.assign(label=draw.training["label"])).score("svm")
    return draw.score("svm", None if method == "raw" else method.removesuffix("_standardized"))


def _percent_seen(draw: Draw) -> float:
    """Return the share of the test rows that are also training rows."""
    return 100 * len(draw.test.merge(draw.training.drop_duplicates())) / len(draw.test)


def _write_tables(results: Sequence[Result], sizes: Sizes, n_draws: int, path: Path) -> None:
    header = ["Method", *(f"{title} {rate}" for title in _ATTACKS.values() for rate in "PR"), "Accuracy"]
    blocks = []
    for dataset, heading in _DATASETS.items():
        rows: list[list[object]] = []
        for method, title in METHODS.items():
            found = [find(results, dataset=dataset, method=method, metric=m) for m in (*_RATES, "accuracy")]
            rows.append([title, *found])
            if found[0].paper is not None:
                rows.append([f"*{title}, paper*", *(f"*{result.paper}*" for result in found[:-1]), ""])
        seen = find(results, dataset=dataset, metric="test_rows_seen")
        blocks += [
            f"## Table 4: {heading.lower()}",
            f"{seen.value:.0f}% of the test rows are also training rows.",
            markdown_table(header, rows),
        ]
    write_page(
        path,
        "# KDD Cup 99: CPPPCA, WT and ASN",
        f"Precision (P) and recall (R) in percent, as mean ± standard deviation. "
        f"Draws: {n_draws}, and for ASN {min(n_draws, _NOISY_DRAWS)}. "
        f"{PRIVATE_PCA} and {PRIVATE_MODEL} are not the paper's: they are differentially private in the scaled "
        "rows, and no seed fixes their noise.",
        "## Table 3: rows in each draw",
        markdown_table(["Class", "Training", "Test"], [[name, *counts] for name, counts in sizes.items()]),
        *blocks,
        "![Precision and recall](kdd99_rates.png)",
    )


def _draw_rates(results: Sequence[Result], path: Path) -> None:
    places, width = np.arange(len(_RATES)), 0.8 / len(METHODS)
    with figure(path, 10, 5.4) as drawing:
        panels = drawing.subplots(len(_DATASETS), sharex=True)
        for axes, (dataset, heading) in zip(panels, _DATASETS.items(), strict=True):
            for index, (method, title) in enumerate(METHODS.items()):
                rates = [find(results, dataset=dataset, method=method, metric=metric) for metric in _RATES]
                centres = places + (index - (len(METHODS) - 1) / 2) * width
                axes.bar(centres, [rate.value for rate in rates], width, label=title)
                if rates[0].paper is not None:
                    axes.plot(centres, [rate.paper for rate in rates], "k_", markersize=13, markeredgewidth=2)
            axes.set(title=heading, ylabel="%", ylim=(0, 102))
        panels[0].set_title(f"{_DATASETS['kdd99']} (black marks: the paper's Table 4)")
        panels[-1].set_xticks(
            places, [f"{t}\n{rate}" for t in _ATTACKS.values() for rate in ("precision", "recall")]
        )
        drawing.legend(
            *panels[-1].get_legend_handles_labels(), loc="outside lower center", ncols=(len(METHODS) + 1) // 2
        )
