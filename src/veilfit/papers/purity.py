"""The second paper's Figures 1 and 2: one ball, and a cloud whose purity p runs from 0.1 to 0.9.

The paper gives the counts but not the geometry, and tests on members alone. Here members fill the unit
disc and outsiders a ring around it, and new outsiders are tested too, since G needs both.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from veilfit import EnclosingBall
from veilfit.papers.meb_protocol import Floats, paper_gammas
from veilfit.papers.processes import run_jobs
from veilfit.papers.results import COLOURS, Result, figure, find, markdown_table, write_page

_PURITIES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_QUICK_PURITIES, _PICTURED_PURITY = (0.5, 0.8), 0.8
_DRAWS, _FOLDS = 10, 5
_KNOWN, _TEST_MEMBERS, _OUTSIDERS, _TEST_OUTSIDERS = 70, 30, 30, 300
_DISC, _RING = (0.0, 1.0), (1.2, 2.0)

_METHODS = {
    "uncalibrated": "before calibration",
    "calibrated": "after calibration",
    "calibrated_soft": "calibrated, and soft",
}
_METRICS = {"member_accuracy": "members accepted", "outsider_accuracy": "outsiders rejected", "g_mean": "G"}


@dataclass(frozen=True)
class _Draw:
    """Training rows: the known members, then the cloud's members, then its outsiders."""

    X: Floats
    cloud: NDArray[np.bool_]
    purity: float


def run(folder: Path, *, data: Path | None, quick: bool, seed: int) -> list[Result]:
    """Measure each ball on ten draws per purity. The rows are generated, so `data` is not read."""
    rng, purities = np.random.default_rng(seed), _QUICK_PURITIES if quick else _PURITIES
    jobs = [
        partial(_measure, _generate(purity, rng), own)
        for purity in purities
        for own in rng.spawn(1 if quick else _DRAWS)
    ]
    measured = run_jobs(jobs, "Accuracy against purity", parallel=not quick)
    scores = np.reshape(measured, (len(purities), -1, len(_METHODS), len(_METRICS)))
    results = [
        Result.of("purity", f"p={purity}", method, metric, scores[place, :, row, column])
        for place, purity in enumerate(purities)
        for row, method in enumerate(_METHODS)
        for column, metric in enumerate(_METRICS)
    ]
    _write_tables(folder / "purity.md", results, purities)
    _plot_curves(folder / "purity.png", results, purities)
    _plot_balls(folder / "purity_balls.png", _generate(_PICTURED_PURITY, rng), rng)
    return results


def _scatter(count: int, radii: tuple[float, float], rng: np.random.Generator) -> Floats:
    """Draw points uniformly between two circles."""
    inner, outer = radii
    distances, angles = np.sqrt(rng.uniform(inner**2, outer**2, count)), rng.uniform(0, 2 * np.pi, count)
    return np.column_stack([distances * np.cos(angles), distances * np.sin(angles)])


def _generate(purity: float, rng: np.random.Generator) -> _Draw:
    hidden = round(_OUTSIDERS * purity / (1 - purity))
    X = np.vstack([_scatter(_KNOWN + hidden, _DISC, rng), _scatter(_OUTSIDERS, _RING, rng)])
    return _Draw(X, np.arange(len(X)) >= _KNOWN, hidden / (hidden + _OUTSIDERS))


def _fit(method: str, gamma: float, draw: _Draw) -> EnclosingBall:
    if method == "uncalibrated":
        return EnclosingBall(gamma).fit(draw.X)
    # The soft ball may leave out as many rows as the cloud is known to have outsiders.
    nu = (1 - draw.purity) * draw.cloud.mean() if method == "calibrated_soft" else None
    return EnclosingBall(gamma, nu).fit(draw.X, cloud=draw.cloud, proportion=draw.purity)


def _tuned(method: str, draw: _Draw, rng: np.random.Generator) -> EnclosingBall:
    """Choose the bandwidth by cross-validation, without the cloud's labels.

    The share of the cloud that a ball accepts is p a⁺ + (1 - p)(1 - a⁻), and the known members give a⁺.
    """
    folds = rng.permutation(len(draw.X)) % _FOLDS

    def estimated_g(gamma: float) -> float:
        accepted = np.empty(len(folds), dtype=bool)
        for held in folds == np.arange(_FOLDS)[:, None]:
            ball = _fit(method, gamma, _Draw(draw.X[~held], draw.cloud[~held], draw.purity))
            accepted[held] = ball.predict(draw.X[held]) == 1
        members = accepted[~draw.cloud].mean()
        outsiders = 1 - (accepted[draw.cloud].mean() - draw.purity * members) / (1 - draw.purity)
        return float(np.sqrt(members * np.clip(outsiders, 0, 1)))

    return _fit(method, max(paper_gammas(draw.X), key=estimated_g), draw)


def _measure(draw: _Draw, rng: np.random.Generator) -> list[list[float]]:
    """Return each method's metrics, in per cent."""
    members, outsiders = _scatter(_TEST_MEMBERS, _DISC, rng), _scatter(_TEST_OUTSIDERS, _RING, rng)
    scores = []
    for method in _METHODS:
        ball = _tuned(method, draw, rng)
        accepted, rejected = np.mean(ball.predict(members) == 1), np.mean(ball.predict(outsiders) == -1)
        scores.append([100 * accepted, 100 * rejected, 100 * np.sqrt(accepted * rejected)])
    return scores


def _curve(results: list[Result], purities: tuple[float, ...], method: str, metric: str) -> list[Result]:
    return [find(results, dataset=f"p={purity}", method=method, metric=metric) for purity in purities]


def _write_tables(path: Path, results: list[Result], purities: tuple[float, ...]) -> None:
    blocks = ["# Hu and Wang (2012), Figure 2", "Per cent: mean ± standard deviation over the draws."]
    for metric, title in _METRICS.items():
        columns = [_curve(results, purities, method, metric) for method in _METHODS]
        blocks += [
            f"## {title.capitalize()}",
            markdown_table(["p", *_METHODS], zip(purities, *columns, strict=True)),
        ]
    images = ["![Accuracy against purity](purity.png)", "![The three balls on one draw](purity_balls.png)"]
    write_page(path, *blocks, *images)


def _plot_curves(path: Path, results: list[Result], purities: tuple[float, ...]) -> None:
    with figure(path, 10, 3.6) as drawing:
        panels = drawing.subplots(1, len(_METRICS), sharey=True)
        for axes, (metric, title) in zip(panels, _METRICS.items(), strict=True):
            for method, label in _METHODS.items():
                curve = _curve(results, purities, method, metric)
                means, spreads = np.array([(point.value, point.sd or 0) for point in curve]).T
                axes.plot(purities, means, "o-", markersize=4, label=label)
                axes.fill_between(purities, means - spreads, means + spreads, alpha=0.12)
            axes.set(title=title, xlabel="purity of the cloud, p", ylim=(0, 102))
        panels[0].set_ylabel("per cent, ± one standard deviation")
        drawing.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def _plot_balls(path: Path, draw: _Draw, rng: np.random.Generator) -> None:
    """Draw the three balls at one bandwidth, the calibrated ball's, so that only the method differs."""
    gamma = _tuned("calibrated", draw, rng).gamma_
    ticks = np.linspace(-2.6, 2.6, 200)
    grid = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
    kinds = [
        ("known member", draw.X[:_KNOWN], "D", COLOURS[0]),
        ("member in the cloud", draw.X[_KNOWN:-_OUTSIDERS], "+", COLOURS[2]),
        ("outsider in the cloud", draw.X[-_OUTSIDERS:], "o", COLOURS[4]),
    ]
    with figure(path, 10, 4.1) as drawing:
        panels = drawing.subplots(1, len(_METHODS), sharey=True)
        for axes, (method, title) in zip(panels, _METHODS.items(), strict=True):
            margins = _fit(method, gamma, draw).decision_function(grid).reshape(len(ticks), -1)
            axes.contourf(ticks, ticks, margins, levels=[0, np.inf], colors=["#e8e8e8"])
            axes.contour(ticks, ticks, margins, levels=[0], colors=["#444444"], linewidths=1)
            for label, points, marker, colour in kinds:
                axes.plot(*points.T, marker, color=colour, markersize=3.5, label=label)
            axes.set(title=title, aspect="equal")
        drawing.suptitle(f"The ball (shaded) at p = {draw.purity:.1f} and gamma = {gamma:.2g}", fontsize=11)
        drawing.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
