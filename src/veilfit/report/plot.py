"""Usefulness against ε and against leakage, as inline SVG."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from veilfit.report.labels import Box, Label, box_of, scattered, stacked
from veilfit.study.summary import Outcome, Summary
from veilfit.study.usefulness import CHANCE, Utility

_INK, _GREY, _RULE, _LEADER = "#1c2430", "#5b6676", "#e6e9ee", "#a8b0bc"
_MARKS = {"passes": ("o", "#13795b"), "exposed": ("X", "#c0392b"), "inconclusive": ("D", "#b7791f")}
_LINES = (("o", "#13795b"), ("s", "#1f5c9e"), ("^", "#8a4fa3"), ("D", "#b7791f"))
_STYLE: dict[str, Any] = {"svg.fonttype": "none", "text.parse_math": False}
_FAR = 0.9
"""Points past this crowd together, so their names stand in the margin."""
_NEAR_CHANCE = 0.65
_UNWANTED = re.compile(
    r'<style.*?</style>|<!--.*?-->| id="(figure|axes|patch|line2d|text|[xy]tick|matplotlib)[^"]*"', re.DOTALL
)


@dataclass(frozen=True)
class _Point:
    name: str
    least: float
    most: float
    auc: float
    status: str
    best: bool


def _status(summary: Summary, outcome: Outcome) -> str:
    return "exposed" if summary.exposes(outcome) else "passes" if summary.passes(outcome) else "inconclusive"


def trade_off(summary: Summary, *, narrow: bool) -> str | None:
    """Draw for a desktop, or for a phone, where numbers stand for the names. None if there is no point."""
    points = []
    for number, outcome in enumerate(summary.outcomes, 1):
        auc, leakage = outcome.utility.auc if outcome.utility else None, outcome.leakage(summary.hide)
        if auc is not None and leakage:
            name, best = str(number) if narrow else outcome.title, outcome is summary.recommended
            points.append(_Point(name, *leakage, auc, _status(summary, outcome), best))
    if not points:
        return None
    size, width, height = (11, 290, 300) if narrow else (9, 720, 330)
    far = [point for point in points if point.least > _FAR]

    def draw(axes: Axes) -> None:
        axes.set_xlim(-0.04, 1.03)
        axes.set_xticks(np.linspace(0, 1, 6), [str(tick) for tick in range(0, 101, 20)])
        axes.set_xlabel(
            "Leakage, in points" + ("" if narrow else ": the best attack's gain on members"), color=_GREY
        )
        taken = _frame(axes, summary, [point.auc for point in points], size)
        for point in points:
            marker, colour = _MARKS[point.status]
            axes.plot([point.least, point.most], [point.auc] * 2, color=colour, alpha=0.3, lw=2.5)
            axes.plot(point.least, point.auc, marker, color=colour, ms=9, mec="white", mew=0.7, zorder=4)
            if point.best:
                _ring(axes, point.least, point.auc, colour)
        _name(axes, points, far, taken, size)

    return _svg(draw, "AUC against leakage", (width, height), size, [point.name for point in far])


def curve(summary: Summary, *, narrow: bool) -> str | None:
    """Draw each method's AUC against ε: of the releases that pass or, if none does, of all that have an ε."""
    rated = [
        (outcome.assessment.proof.epsilon, outcome.utility, outcome)
        for outcome in summary.outcomes
        if outcome.assessment.proof and outcome.utility and outcome.utility.interval
    ]
    rated = sorted([each for each in rated if summary.passes(each[2])] or rated, key=lambda each: each[0])
    if len(epsilons := sorted({epsilon for epsilon, _, _ in rated})) < 2:
        return None
    methods = list(dict.fromkeys(o.method for o in summary.outcomes if any(o is each[2] for each in rated)))
    size, width, height = (11, 290, 260) if narrow else (9, 720, 250)

    def draw(axes: Axes) -> None:
        axes.set_xlim(np.log(epsilons[0]) - 0.3, np.log(epsilons[-1]) + 0.3)
        axes.set_xticks(np.log(epsilons), [f"{epsilon:g}" for epsilon in epsilons])
        axes.set_xlabel("ε: smaller is more private", color=_GREY)
        _frame(axes, summary, [end for _, utility, _ in rated for end in _ends(utility)], size)
        names = []
        for place, method in enumerate(methods):
            # A little apart, so that the intervals at one ε do not cover each other.
            shift, (marker, colour) = 0.07 * (place - (len(methods) - 1) / 2), _LINES[place % len(_LINES)]
            own = [(np.log(e) + shift, utility, o) for e, utility, o in rated if o.method == method]
            across, heights = [x for x, _, _ in own], [utility.estimate.mean for _, utility, _ in own]
            axes.plot(across, heights, marker=marker, color=colour, lw=1.5, ms=6, zorder=4)
            for x, utility, outcome in own:
                axes.plot(
                    [x, x], utility.interval or (), color=colour, alpha=0.25, lw=5, solid_capstyle="butt"
                )
                axes.plot([x] * len(utility.aucs), utility.aucs, "_", color=colour, ms=8, mew=0.8)
                if outcome is summary.recommended:
                    _ring(axes, x, utility.estimate.mean, colour)
            names.append(Label(method, *axes.transData.transform((across[-1], heights[-1]))))
        left, bottom, right, top = axes.bbox.extents
        for place, name in enumerate(stacked(names, (left, bottom, right - 6, top), size)):
            x, y = axes.transData.inverted().transform((name.x, name.y))
            axes.text(x, y, name.text, va="center", color=_LINES[place % len(_LINES)][1], weight="bold")

    return _svg(draw, "AUC against epsilon", (width, height), size, methods)


def _ends(utility: Utility) -> list[float]:
    return [*(utility.interval or ()), *utility.aucs]


def _ring(axes: Axes, x: float, y: float, colour: str) -> None:
    axes.plot(x, y, "o", mfc="none", mec=colour, ms=15, mew=1.5, zorder=4)


def _svg(
    draw: Callable[[Axes], None], title: str, shape: tuple[int, int], size: float, names: list[str]
) -> str:
    """Draw on new axes, with room on their right for some names."""
    width, height = shape
    margin = max((box_of(0, 0, name, size)[2] * 2 + 10 for name in names), default=4)
    style = {**_STYLE, "font.size": size, "svg.hashsalt": f"{title} {width}"}
    with matplotlib.style.context(["default", style]):
        figure, drawn = Figure((width / 72, height / 72), dpi=72), io.StringIO()
        FigureCanvasSVG(figure)
        draw(figure.add_axes((52 / width, 38 / height, 1 - (52 + margin) / width, 1 - 44 / height)))
        nothing = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(drawn, format="svg", transparent=True, metadata=nothing)
    svg = drawn.getvalue()
    body = _UNWANTED.sub("", svg[svg.index(">", svg.index("<svg")) + 1 :])
    return f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{title}. The table has the figures.">{body}'


def _frame(axes: Axes, summary: Summary, heights: list[float], size: float) -> list[Box]:
    """Draw the AUC's axis, the original rows' AUC and, if it is near, chance. Return the room that their names take."""
    lines = {"chance": CHANCE} if min(heights) < _NEAR_CHANCE else {}
    if summary.baseline and summary.baseline.auc is not None:
        lines[f"original rows, {summary.baseline.auc:.3f}"] = summary.baseline.auc
    heights = [*lines.values(), *heights]
    margin = max(0.12 * (max(heights) - min(heights)), 0.01)
    low, high = axes.set_ylim(min(heights) - margin, max(heights) + margin)
    ticks = MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high)
    axes.set_yticks([tick for tick in ticks if max(low, 0) <= tick <= min(high, 1.0001)])
    axes.set_ylabel("AUC on new people", color=_GREY)
    axes.tick_params(length=0, labelcolor=_GREY)
    axes.grid(color=_RULE, lw=0.8)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    taken = []
    for text, height in lines.items():
        lift = (
            9 if height == max(lines.values()) and (text != "chance" or len(set(lines.values())) > 1) else -9
        )
        axes.axhline(height, color=_GREY, lw=1, ls=(0, (5, 3)))
        place: dict[str, Any] = {"xycoords": axes.get_yaxis_transform(), "textcoords": "offset points"}
        axes.annotate(text, (0.4, height), (0, lift), ha="center", va="center", color=_GREY, **place)
        x, y = axes.get_yaxis_transform().transform((0.4, height))
        taken += [(axes.bbox.x0, y - 0.3, axes.bbox.x1, y + 0.3), box_of(x, y + lift, text, size)]
    return taken


def _name(axes: Axes, points: list[_Point], far: list[_Point], taken: list[Box], size: float) -> None:
    def label(point: _Point) -> Label:
        return Label(point.name, *axes.transData.transform((point.least, point.auc)))

    for point in points:
        mark, radius = label(point), 8 if point.best else 5
        end = axes.transData.transform((point.most, 0))[0]
        taken += [(mark.x - radius, mark.y - radius, mark.x + radius, mark.y + radius)]
        taken += [(mark.x, mark.y - 1, end, mark.y + 1)]
    left, bottom, right, top = axes.bbox.extents
    frame = (left, bottom, right, top)
    near = sorted((point for point in points if point not in far), key=lambda p: (not p.best, -p.auc))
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
            axes.plot([point.least, x], [point.auc, y], color=_LEADER, lw=0.7, clip_on=False)
