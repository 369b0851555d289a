"""Accuracy against leakage, as inline SVG."""

import io
import re
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from veilfit.report.labels import Box, Label, box_of, scattered, stacked
from veilfit.study.summary import Outcome, Summary

_INK, _GREY, _RULE, _LEADER = "#1c2430", "#5b6676", "#e6e9ee", "#a8b0bc"
_MARKS = {"passes": ("o", "#13795b"), "exposed": ("X", "#c0392b"), "inconclusive": ("D", "#b7791f")}
_STYLE: dict[str, Any] = {"svg.fonttype": "none", "text.parse_math": False}
_FAR = 0.9
"""Points past this crowd together, so their names stand in the margin."""
_UNWANTED = re.compile(
    r'<style.*?</style>|<!--.*?-->| id="(figure|axes|patch|line2d|text|[xy]tick|matplotlib)[^"]*"', re.DOTALL
)


@dataclass(frozen=True)
class _Point:
    name: str
    least: float
    most: float
    accuracy: float
    status: str
    best: bool


def _status(summary: Summary, outcome: Outcome) -> str:
    return "exposed" if summary.exposes(outcome) else "passes" if summary.passes(outcome) else "inconclusive"


def plot(summary: Summary, *, narrow: bool) -> str | None:
    """Draw for a desktop, or for a phone, where numbers stand for the names. None if there is no point."""
    points, comparing = [], summary.verb == "compare"
    for number, outcome in enumerate(summary.outcomes, 1):
        if outcome.utility and (leakage := outcome.leakage(summary.hide)):
            name = (str(number) if narrow else outcome.title) if comparing else outcome.method
            best = comparing and outcome is summary.recommended
            points.append(_Point(name, *leakage, outcome.utility.accuracy, _status(summary, outcome), best))
    if not points:
        return None
    size, width, height = (11, 290, 300) if narrow else (9, 720, 330)
    height = height if comparing else 200
    far = [point for point in points if comparing and point.least > _FAR]
    margin = max((box_of(0, 0, point.name, size)[2] * 2 + 10 for point in far), default=4)
    with matplotlib.style.context(["default", {**_STYLE, "font.size": size, "svg.hashsalt": str(narrow)}]):
        figure, drawn = Figure((width / 72, height / 72), dpi=72), io.StringIO()
        FigureCanvasSVG(figure)
        axes = figure.add_axes((52 / width, 38 / height, 1 - (52 + margin) / width, 1 - 44 / height))
        taken = _frame(axes, summary, points, size, narrow)
        for point in points:
            marker, colour = _MARKS[point.status]
            axes.plot([point.least, point.most], [point.accuracy] * 2, color=colour, alpha=0.3, lw=2.5)
            axes.plot(point.least, point.accuracy, marker, color=colour, ms=9, mec="white", mew=0.7, zorder=4)
            if point.best:
                axes.plot(point.least, point.accuracy, "o", mfc="none", mec=colour, ms=15, mew=1.5, zorder=4)
        _name(axes, points, far, taken, size)
        nothing = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(drawn, format="svg", transparent=True, metadata=nothing)
    svg = drawn.getvalue()
    body = _UNWANTED.sub("", svg[svg.index(">", svg.index("<svg")) + 1 :])
    description = "Accuracy against leakage. The tables below have the figures."
    return f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{description}">{body}'


def _frame(axes: Axes, summary: Summary, points: list[_Point], size: float, narrow: bool) -> list[Box]:
    """Draw the axes and the two baselines, and return the room that their names take."""
    lines = {"commonest class": summary.majority_accuracy}
    if summary.baseline:
        lines["original rows"] = summary.baseline.accuracy
    heights = [*lines.values(), *(point.accuracy for point in points)]
    margin = max(0.12 * (max(heights) - min(heights)), 0.01)
    axes.set(xlim=(-0.04, 1.03), ylim=(min(heights) - margin, max(heights) + margin))
    axes.set_xticks(np.linspace(0, 1, 6), [str(points) for points in range(0, 101, 20)])
    low, high = axes.get_ylim()
    ticks = [
        t
        for t in MaxNLocator(9, steps=[1, 2, 5, 10]).tick_values(low, high)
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
        taken.append((axes.bbox.x0, y - 0.3, axes.bbox.x1, y + 0.3))
        taken.append(box_of(x, y + (9 if above else -9), text, size))
    return taken


def _name(axes: Axes, points: list[_Point], far: list[_Point], taken: list[Box], size: float) -> None:
    def label(point: _Point) -> Label:
        return Label(point.name, *axes.transData.transform((point.least, point.accuracy)))

    for point in points:
        mark, radius = label(point), 8 if point.best else 5
        end = axes.transData.transform((point.most, 0))[0]
        taken += [(mark.x - radius, mark.y - radius, mark.x + radius, mark.y + radius)]
        taken += [(mark.x, mark.y - 1, end, mark.y + 1)]
    left, bottom, right, top = axes.bbox.extents
    frame = (left, bottom, right, top)
    near = sorted((point for point in points if point not in far), key=lambda p: (not p.best, -p.accuracy))
    places = [*scattered([*map(label, near)], taken, frame, size), *stacked([*map(label, far)], frame, size)]
    for point, place in zip([*near, *far], places, strict=True):
        x, y = axes.transData.inverted().transform((place.x, place.y))
        axes.text(
            x,
            y,
            point.name,
            ha=place.align,
            va="center",
            color=_INK,
            weight="bold" if point.best else "normal",
        )
        if place.led:
            x, y = axes.transData.inverted().transform((place.x - 2 * (place.align == "left"), place.y))
            axes.plot([point.least, x], [point.accuracy, y], color=_LEADER, lw=0.7, clip_on=False)
