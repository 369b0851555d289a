"""The second paper's Table 2: balls calibrated by clouds, against methods that see every label."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from veilfit import FuzzyBallClassifier, HyperballPerceptron
from veilfit.papers.datasets import MEB_SETS, load_meb
from veilfit.papers.meb_methods import FROM_CLOUDS, FROM_LABELS
from veilfit.papers.meb_protocol import CLASSES, g_mean, hide, split
from veilfit.papers.meb_published import PAPER_METHODS, published
from veilfit.papers.processes import run_jobs
from veilfit.papers.results import Result, figure, find, markdown_table, write_page

_SPLITS = 10
_QUICK_SETS, _QUICK_ROWS = ("biomed", "wine"), 60
_CLOUDS = ("tight", "loose")
_DIGITS = {"g_mean": 1, "train_seconds": 2, "test_seconds": 4}
"""The metrics, and the decimals that the tables show."""


@dataclass(frozen=True)
class _Outcome:
    """How one method did on one split."""

    dataset: str
    method: str
    g_mean: float
    train_seconds: float
    test_seconds: float


def run(folder: Path, *, data: Path | None, quick: bool, seed: int) -> list[Result]:
    """Run every method on ten splits of the nine sets; or if `quick`, on one split of two small samples."""
    tables = {name: load_meb(name, data) for name in (_QUICK_SETS if quick else MEB_SETS)}
    if quick:
        tables = {name: _sample(table, seed) for name, table in tables.items()}
    jobs = [
        partial(_run_split, name, table, [seed, place, repeat])
        for place, (name, table) in enumerate(tables.items())
        for repeat in range(1 if quick else _SPLITS)
    ]
    outcomes = [outcome for some in run_jobs(jobs, "Table 2", parallel=not quick) for outcome in some]

    results = [
        Result.of("meb", name, method, metric, repeats[metric], published(name, method, metric))
        for (name, method), repeats in pd.DataFrame(outcomes).groupby(["dataset", "method"], sort=False)
        for metric in _DIGITS
    ]
    _write_tables(folder / "meb.md", results, list(tables))
    _draw(folder / "meb.png", results, list(tables))
    return results


def _sample(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    return table.groupby("label").sample(_QUICK_ROWS // len(CLASSES), random_state=seed)


def _run_split(name: str, table: pd.DataFrame, seed: list[int]) -> list[_Outcome]:
    rng = np.random.default_rng(seed)
    train, test = split(table, rng)
    fits: dict[str, Callable[[], Any]] = {}
    for cloud in _CLOUDS:
        given = hide(train, rng, tight=cloud == "tight")
        fits |= {method.format(cloud): partial(fit, given) for method, fit in FROM_CLOUDS.items()}
    fits |= {method: partial(fit, train) for method, fit in FROM_LABELS.items()}

    outcomes = []
    _load_compiled_code()
    for method, fit in fits.items():
        start = time.process_time()
        model = fit()
        fitted = time.process_time()
        predicted = model.predict(test.X)
        seconds = (fitted - start, time.process_time() - fitted)
        outcomes.append(_Outcome(name, method, g_mean(test.y, predicted), *seconds))
    return outcomes


@cache
def _load_compiled_code() -> None:
    """Keep Numba's start-up out of the first split's times."""
    for learner in (FuzzyBallClassifier, HyperballPerceptron):
        learner(gamma=1.0).fit(np.arange(8.0).reshape(-1, 1) ** 2, np.arange(8) % 2)


def _mean(column: Sequence[Result]) -> Result:
    papers = [cell.paper for cell in column if cell.paper is not None]
    value, paper = fmean(cell.value for cell in column), fmean(papers) if papers else None
    return replace(column[0], dataset="mean", value=value, sd=None, paper=paper)


def _rows(results: list[Result], names: list[str], methods: list[str], metric: str) -> Iterator[list[str]]:
    """Yield a line of cells per data set, with the paper's figures in brackets, and then their means."""
    digits = _DIGITS[metric]

    def text(cell: Result) -> str:
        return f"{cell:.{digits}f}" + ("" if cell.paper is None else f" ({cell.paper:.{digits}f})")

    lines = [[find(results, dataset=name, method=m, metric=metric) for m in methods] for name in names]
    for line in (*lines, [_mean(column) for column in zip(*lines, strict=True)]):
        yield [line[0].dataset, *map(text, line)]


def _write_tables(path: Path, results: list[Result], names: list[str]) -> None:
    def table(methods: list[str], metric: str = "g_mean") -> str:
        return markdown_table(["data set", *methods], _rows(results, names, methods, metric))

    blocks = [
        "# Hu and Wang (2012), Table 2",
        "Mean ± standard deviation over the splits. The paper's figures are in brackets.",
        "## G, in per cent",
        table(list(PAPER_METHODS)),
        "![G beside the paper's, by data set and method](meb.png)",
    ]
    for cloud in _CLOUDS:
        blocks += [
            f"## G of other learners on the {cloud} clouds",
            table([m.format(cloud) for m in FROM_CLOUDS]),
        ]
    blocks += [
        "## Seconds to train",
        "Ours are processor time on one thread, and include the search for the bandwidths. "
        "The paper's are from MATLAB 2009a on a 2.6 GHz Core 2.",
        table(list(PAPER_METHODS), "train_seconds"),
        "## Seconds to test",
        table(list(PAPER_METHODS), "test_seconds"),
    ]
    write_page(path, *blocks)


def _draw(path: Path, results: list[Result], names: list[str]) -> None:
    with figure(path, 10, 1.4 + 0.3 * len(names)) as drawing:
        panels = drawing.subplots(1, len(PAPER_METHODS), sharex=True, sharey=True)
        for axes, method in zip(panels, PAPER_METHODS, strict=True):
            cells = [find(results, dataset=name, method=method, metric="g_mean") for name in names]
            values, spreads = [cell.value for cell in cells], [cell.sd or 0 for cell in cells]
            axes.errorbar(values, names, xerr=spreads, fmt="o", label="veilfit, ± one standard deviation")
            axes.plot([cell.paper for cell in cells], names, "D", markersize=4, zorder=3, label="paper")
            axes.set(title=method, xlabel="G (%)")
            axes.grid(axis="x", alpha=0.3)
        panels[0].invert_yaxis()
        drawing.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
