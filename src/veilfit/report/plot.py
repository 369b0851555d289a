"""Accuracy against leakage, as inline SVG."""

import io
import re
from dataclasses import dataclass
from itertools import product

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from veilfit.report.summary import Outcome, Summary

_INK, _GREY, _RULE = "#1c2430", "#5b6676", "#e6e9ee"
_MARKS = {"passes": ("o", "#13795b"), "exposed": ("X", "#c0392b"), "inconclusive": ("D", "#b7791f")}
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "text.usetex": False,
    "font.family": "DejaVu Sans",
}
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class _Point:
    name: str
    least: float
    most: float
    accuracy: float
    status: str
    best: bool


def status(summary: Summary, outcome: Outcome) -> str:
    return "exposed" if summary.exposes(outcome) else "passes" if summary.passes(outcome) else "inconclusive"


def plot(summary: Summary, *, narrow: bool) -> str | None:
    """Draw for a desktop, or for a phone, where numbers stand for the names. None if there is no point."""
    points = []
    for number, outcome in enumerate(summary.outcomes, 1):
        if outcome.utility and (leakage := outcome.leakage(summary.hide)):
            name = f"{outcome.method} {outcome.strength}" if summary.verb == "compare" else outcome.method
            name = str(number) if narrow and summary.verb == "compare" else name
            best = outcome is summary.recommended
            points.append(_Point(name, *leakage, outcome.utility.accuracy, status(summary, outcome), best))
    if not points:
        return None
    size = 10.5 if narrow else 9.5
    with matplotlib.rc_context({**_STYLE, "font.size": size, "svg.hashsalt": f"veilfit{narrow}"}):
        figure = Figure((3.9, 4.0) if narrow else (9.6, 4.7), dpi=72)
        FigureCanvasSVG(figure)
        axes = figure.add_axes((0.17, 0.14, 0.81, 0.84) if narrow else (0.075, 0.115, 0.915, 0.87))
        taken = _frame(axes, summary, points, size, narrow)
        for point in points:
            marker, colour = _MARKS[point.status]
            axes.plot([point.least, point.most], [point.accuracy] * 2, color=colour, alpha=0.3, lw=2.5)
            axes.plot(point.least, point.accuracy, marker, color=colour, ms=9, mec="white", mew=0.7, zorder=4)
            if point.best:
                axes.plot(point.least, point.accuracy, "o", mfc="none", mec=colour, ms=16, mew=1.5, zorder=4)
        _label(axes, points, taken, size)
        drawn = io.StringIO()
        figure.savefig(
            drawn,
            format="svg",
            transparent=True,
            metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")),
        )
    svg = drawn.getvalue()
    box = re.search(r'viewBox="[^"]*"', svg)
    assert box is not None
    body = svg[svg.index(">", svg.index("<svg")) + 1 :]
    body = re.sub(
        r'<style.*?</style>|<!--.*?-->| id="(figure|axes|patch|line2d|text|[xy]tick|matplotlib)[^"]*"',
        "",
        body,
        flags=re.S,
    )
    return f'<svg {box.group()} role="img" aria-label="Accuracy against leakage. The table above has the figures.">{body}'


def _frame(axes: Axes, summary: Summary, points: list[_Point], size: float, narrow: bool) -> list[Box]:
    """Draw the axes and the two baselines, and return the room that their names take."""
    lines = {"commonest class": summary.majority_accuracy}
    if summary.baseline:
        lines["original rows"] = summary.baseline.accuracy
    heights = [*lines.values(), *(point.accuracy for point in points)]
    margin = max(0.12 * (max(heights) - min(heights)), 0.01)
    axes.set(xlim=(-0.05, 1.06), ylim=(min(heights) - margin, max(heights) + margin))
    axes.set_xticks(np.linspace(0, 1, 6), [str(points) for points in range(0, 101, 20)])
    low, high = axes.get_ylim()
    ticks = [
        t
        for t in MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high)
        if max(low, 0) <= t <= min(high, 1.0001)
    ]
    axes.set_yticks(ticks)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if high - low > 0.04 else 1))
    axes.set_xlabel(
        "Leakage, in points" + ("" if narrow else ": the best attack's gain on members"), color=_GREY
    )
    axes.set_ylabel("Accuracy on new people", color=_GREY)
    axes.tick_params(length=0, labelcolor=_GREY)
    axes.grid(color=_RULE, lw=0.8)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    taken = []
    for name, height in lines.items():
        above = height == max(lines.values()) and (
            name == "original rows" or len(set(lines.values())) == len(lines)
        )
        text = f"{name}, {height:.1%}"
        axes.axhline(height, color=_GREY, lw=1, ls=(0, (5, 3)))
        axes.annotate(
            text,
            (0.4, height),
            (0, 9 if above else -9),
            textcoords="offset points",
            ha="center",
            va="center",
            color=_GREY,
        )
        x, y = axes.transData.transform((0.4, height))
        taken.append(_box(x, y + (9 if above else -9), text, size))
    return taken


def _box(x: float, y: float, text: str, size: float) -> Box:
    half = 0.29 * size * len(text) + 2
    return x - half, y - 0.65 * size, x + half, y + 0.65 * size


def _overlap(a: Box, b: Box) -> float:
    return max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))


def _label(axes: Axes, points: list[_Point], taken: list[Box], size: float) -> None:
    """Put each name in the nearest free place, with a line to its point if that is not close."""
    places = [axes.transData.transform((point.least, point.accuracy)) for point in points]
    for point, (x, y) in zip(points, places, strict=True):
        radius = 9 if point.best else 6
        taken.append((x - radius, y - radius, x + radius, y + radius))
        taken.append((x, y - 1, axes.transData.transform((point.most, 0))[0], y + 1))
    frame: Box = tuple(axes.bbox.extents)
    for point, (x, y) in sorted(
        zip(points, places, strict=True), key=lambda pair: (not pair[0].best, -pair[1][1])
    ):
        half, options = _box(0, 0, point.name, size)[2], []
        for reach, angle in product((10, 16, 26, 38, 52, 70, 90), np.radians(np.arange(0, 360, 22.5))):
            dx, dy, side = reach * np.cos(angle), reach * np.sin(angle), np.sign(round(np.cos(angle), 3))
            rise = 0.5 * size * np.sign(dy) * (side == 0)
            box = _box(x + dx + side * half, y + dy + rise, point.name, size)
            clash = sum(_overlap(box, other) for other in taken) + _overlap(box, box) - _overlap(box, frame)
            leader = [
                (x + dx * t - 1, y + dy * t - 1, x + dx * t + 1, y + dy * t + 1)
                for t in np.arange(10, reach, 3) / reach
            ]
            crossed = sum(_overlap(step, other) for step in leader for other in taken)
            options.append(
                (
                    5 * clash + 3 * crossed + reach + 2 * abs(np.sin(angle)),
                    dx,
                    dy,
                    rise,
                    side,
                    reach,
                    box,
                    leader,
                )
            )
        _, dx, dy, rise, side, reach, box, leader = min(options, key=lambda option: option[0])
        taken += [box, *leader]
        axes.annotate(
            point.name,
            (point.least, point.accuracy),
            (dx, dy + rise),
            textcoords="offset points",
            ha=("right", "center", "left")[int(side) + 1],
            va="center",
            color=_INK,
            weight="bold" if point.best else "normal",
        )
        if reach > 16:
            end = axes.transData.inverted().transform((x + dx * 0.92, y + dy * 0.92))
            axes.plot([point.least, end[0]], [point.accuracy, end[1]], color="#a8b0bc", lw=0.7)
