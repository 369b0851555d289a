"""The first paper's Experiment I (Figures 1–3): three classifiers on Adult, raw and after CPPPCA."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from veilfit import CorrelationPCA, progress
from veilfit.papers.datasets import load_adult
from veilfit.papers.results import Result, figure, find, markdown_table, write_page
from veilfit.papers.scoring import PRIVATE_MODEL, PRIVATE_PCA, Draw, Metrics, summarise

CLASSIFIERS = {"c45": "C4.5", "svm": "SVM", "bp": "Network"}
THRESHOLD = 0.85
"""veilfit's default. The paper gives none."""

_RATES = {
    "precision_<=50K": "Precision, ≤50K",
    "recall_<=50K": "Recall, ≤50K",
    "precision_>50K": "Precision, >50K",
    "recall_>50K": "Recall, >50K",
}
_FORMS = {"raw": "raw", "pca": "CPPPCA", "private_pca": PRIVATE_PCA}
_SECRETS = ("sex", "race", "marital-status", "occupation", "native-country")
_ADVERSARIES = {"guess": "guessing the commonest value", "pca": "from the scores and the key"}


@dataclass(frozen=True)
class Plan:
    training_rows: int
    test_rows: int
    draws: int
    thresholds: tuple[float, ...]
    sweep_draws: int
    """How many of the draws are also used for the thresholds other than `THRESHOLD`."""


FULL = Plan(6000, 3000, draws=5, thresholds=(0.1, 0.3, 0.5, 0.7, THRESHOLD, 0.95), sweep_draws=2)
QUICK = Plan(200, 300, draws=1, thresholds=(0.3, THRESHOLD), sweep_draws=1)


def run(folder: Path, *, data: Path | None, quick: bool, seed: int) -> list[Result]:
    """Write ``adult.md`` and two figures."""
    plan = QUICK if quick else FULL
    draws = draw_rows(load_adult(data), plan, seed)
    steps = [
        (draw, classifier, threshold)
        for index, draw in enumerate(draws)
        for threshold in (None, *(plan.thresholds if index < plan.sweep_draws else [THRESHOLD]))
        for classifier in CLASSIFIERS
    ]
    scores: dict[tuple[str, float | None], list[Metrics]] = defaultdict(list)
    for draw, classifier, threshold in progress.track(steps, "Adult"):
        metrics = (
            draw.score(classifier)
            if threshold is None
            else draw.score(classifier, "pca", threshold=threshold)
        )
        scores[classifier, threshold].append(metrics)

    results = []
    for name in progress.track(list(CLASSIFIERS), "Adult, with a guarantee"):
        raw, private = scores[name, None], [draw.score_private(name) for draw in draws]
        results += summarise("adult", "adult", f"{name}_raw", raw)
        for form, projected in (("pca", scores[name, THRESHOLD]), ("private_pca", private)):
            results += summarise("adult", "adult", f"{name}_{form}", projected)
            pairs = zip(raw, projected, strict=True)
            changes = [after["accuracy"] - before["accuracy"] for before, after in pairs]
            results.append(Result.of("adult", "adult", f"{name}_{form}", "accuracy_change", changes))
        for threshold in (None, *plan.thresholds):
            accuracies = [metrics["accuracy"] for metrics in scores[name, threshold][: plan.sweep_draws]]
            method = f"{name}_raw" if threshold is None else f"{name}_pca"
            results.append(Result.of("adult", "adult", method, _sweep_metric(threshold), accuracies))
    alone = [draw.score_private(None) for draw in progress.track(draws, "Adult, a private model")]
    results += summarise("adult", "adult", "private_model", alone)
    for method, recover in (("guess", guessed), ("pca", recovered)):
        results += summarise("adult", "adult", method, (recover(draw.training) for draw in draws))
    _write_tables(results, plan, folder / "adult.md")
    _draw_rates(results, folder / "adult_rates.png")
    _draw_sweep(results, plan.thresholds, folder / "adult_threshold.png")
    return results


def draw_rows(table: pd.DataFrame, plan: Plan, seed: int) -> list[Draw]:
    """Draw training and test rows from the complete ones. No row serves twice, in any draw."""
    rng, size = np.random.default_rng(seed), plan.training_rows + plan.test_rows
    rows = table.dropna().sample(plan.draws * size, random_state=rng)
    parts = (rows.iloc[start : start + size] for start in range(0, len(rows), size))
    return [
        Draw(
            part.iloc[: plan.training_rows],
            part.iloc[plan.training_rows :],
            "income",
            int(rng.integers(2**32)),
        )
        for part in parts
    ]


def recovered(rows: pd.DataFrame, threshold: float = THRESHOLD) -> Metrics:
    """Test section 3.3, which holds that the scores and the axes do not reveal the attributes.

    Of the many rows that have the given scores, take the one nearest the mean, and round it to categories.
    """
    encoded = pd.get_dummies(rows.drop(columns="income"), prefix_sep="=", dtype=float)
    pca = CorrelationPCA(threshold).set_output(transform="default")
    estimate = pca.fit_transform(encoded) @ pca.components_ * pca.scale_ + pca.mean_
    metrics = {}
    for name in _SECRETS:
        block = encoded.columns.str.startswith(f"{name}=")
        right = estimate[:, block].argmax(axis=1) == encoded.to_numpy()[:, block].argmax(axis=1)
        metrics[f"recovered_{name}"] = 100 * right.mean()
    return metrics


def guessed(rows: pd.DataFrame) -> Metrics:
    """Return what `recovered` would, for someone who knows only each column's commonest value."""
    return {f"recovered_{name}": 100 * rows[name].value_counts(normalize=True).max() for name in _SECRETS}


def _sweep_metric(threshold: float | None) -> str:
    return "sweep_accuracy" if threshold is None else f"sweep_accuracy_{threshold:g}"


def _sweep(results: Sequence[Result], name: str, thresholds: Sequence[float]) -> list[Result]:
    """Return a classifier's accuracy at each threshold, and last on the raw rows."""
    projected = [find(results, method=f"{name}_pca", metric=_sweep_metric(value)) for value in thresholds]
    return [*projected, find(results, method=f"{name}_raw", metric=_sweep_metric(None))]


def _write_tables(results: Sequence[Result], plan: Plan, path: Path) -> None:
    rates = [
        [
            title,
            shown,
            *(find(results, method=f"{name}_{form}", metric=metric) for metric in (*_RATES, "accuracy")),
            ""
            if form == "raw"
            else f"{find(results, method=f'{name}_{form}', metric='accuracy_change'):.2f}",
        ]
        for name, title in CLASSIFIERS.items()
        for form, shown in _FORMS.items()
    ]
    alone = [find(results, method="private_model", metric=metric) for metric in (*_RATES, "accuracy")]
    rates.append(["Private model", PRIVATE_MODEL, *alone, ""])
    sweep = [
        [title, *(f"{result.value:.1f}" for result in _sweep(results, name, plan.thresholds))]
        for name, title in CLASSIFIERS.items()
    ]
    recovery = [
        [title, *(find(results, method=method, metric=f"recovered_{name}") for name in _SECRETS)]
        for method, title in _ADVERSARIES.items()
    ]
    write_page(
        path,
        "# Adult: raw against CPPPCA",
        f"Percentages, as mean ± standard deviation. Draws: {plan.draws}, each of {plan.training_rows:,} "
        f"training and {plan.test_rows:,} test rows. Threshold: {THRESHOLD}. The paper prints no values. "
        f"{PRIVATE_PCA} and {PRIVATE_MODEL} are not the paper's: they are differentially private, and no seed "
        "fixes their noise.",
        markdown_table(["Classifier", "Data", *_RATES.values(), "Accuracy", "Change in accuracy"], rates),
        "![Precision and recall](adult_rates.png)",
        f"## Accuracy against the threshold\n\nDraws: {plan.sweep_draws}.",
        markdown_table(["Classifier", *plan.thresholds, "raw"], sweep),
        "![Accuracy against the threshold](adult_threshold.png)",
        "## Attributes recovered",
        markdown_table(["Training rows right", *_SECRETS], recovery),
    )


def _draw_rates(results: Sequence[Result], path: Path) -> None:
    with figure(path, 10, 3.4) as drawing:
        panels = drawing.subplots(1, len(CLASSIFIERS), sharey=True)
        for number, (axes, (name, title)) in enumerate(zip(panels, CLASSIFIERS.items(), strict=True), 1):
            for shift, form, shown in ((-0.2, "raw", "raw"), (0.2, "pca", "CPPPCA")):
                rates = [find(results, method=f"{name}_{form}", metric=metric) for metric in _RATES]
                values, spreads = [rate.value for rate in rates], [rate.sd or 0 for rate in rates]
                bars = axes.bar(np.arange(len(rates)) + shift, values, 0.4, yerr=spreads, label=shown)
                axes.bar_label(bars, fmt="%.0f", fontsize=8)
            axes.set_xticks(range(len(_RATES)), [text.replace(", ", "\n") for text in _RATES.values()])
            axes.set(title=f"Figure {number}: {title}", ylim=(0, 105))
        panels[0].set_ylabel("%")
        panels[-1].legend(loc="upper right")


def _draw_sweep(results: Sequence[Result], thresholds: Sequence[float], path: Path) -> None:
    with figure(path, 6.5, 3.6) as drawing:
        axes = drawing.subplots()
        for name, title in CLASSIFIERS.items():
            *projected, raw = (result.value for result in _sweep(results, name, thresholds))
            (line,) = axes.plot(thresholds, projected, marker="o", label=title)
            axes.axhline(raw, color=line.get_color(), linestyle="--", linewidth=1)
        axes.set(title="Adult after CPPPCA (dashed: raw rows)", xlabel="Threshold", ylabel="Accuracy, %")
        drawing.legend(loc="outside right center")
