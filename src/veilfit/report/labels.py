"""Placing the names of a plot's points so that they do not cover each other. All lengths are in points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""

_REACHES = (9, 15, 24, 36, 50, 68, 90)


@dataclass(frozen=True)
class Label:
    text: str
    x: float
    y: float
    align: str = "left"
    led: bool = False
    """Whether it is far enough from its point to need a line."""


def box_of(x: float, y: float, text: str, size: float) -> Box:
    """Return roughly the room that text centred here takes. The reader's browser chooses the font."""
    half = 0.29 * size * len(text) + 1
    return x - half, y - 0.62 * size, x + half, y + 0.62 * size


def _overlap(these: NDArray[np.float64], those: NDArray[np.float64]) -> float:
    low = np.maximum(these[:, None, :2], those[None, :, :2])
    high = np.minimum(these[:, None, 2:], those[None, :, 2:])
    return float((high - low).clip(0).prod(axis=2).sum())


def stacked(labels: Sequence[Label], frame: Box, size: float) -> list[Label]:
    """Put names in a column right of the frame, in their points' order and as near their heights as can be."""
    if not labels:
        return []
    order, steps = np.argsort([label.y for label in labels]), 1.25 * size * np.arange(len(labels))
    base = isotonic_regression(np.array([label.y for label in labels])[order] - steps).x
    heights = (base.clip(frame[1], frame[3] - steps[-1] - size / 2) + steps)[np.argsort(order)]
    return [replace(label, x=frame[2] + 8, y=y, led=True) for label, y in zip(labels, heights, strict=True)]


def scattered(labels: Sequence[Label], taken: Sequence[Box], frame: Box, size: float) -> list[Label]:
    """Put each name in turn in the nearest free place around its point."""
    used, placed = np.array(taken), []
    for label in labels:
        half, options = box_of(0, 0, label.text, size)[2], []
        for reach, angle in product(_REACHES, np.radians([0, 180, *np.arange(11.25, 360, 22.5)])):
            step, side = reach * np.array([np.cos(angle), np.sin(angle)]), np.sign(np.cos(angle))
            x, y = np.array([label.x, label.y]) + step
            box = np.array([box_of(x + side * half, y, label.text, size)])
            dots = np.array([label.x, label.y]) + np.arange(9, reach, 3)[:, None] / reach * step
            line = np.hstack([dots - 1, dots + 1])
            clash = _overlap(box, used) + _overlap(box, box) - _overlap(box, np.array([frame]))
            cost = 5 * clash + 3 * _overlap(line, used) + reach + 2 * abs(np.sin(angle))
            moved = Label(label.text, x, y, "left" if side > 0 else "right", reach > _REACHES[1])
            options.append((cost, moved, np.vstack([box, line])))
        _, moved, room = min(options, key=lambda option: option[0])
        placed.append(moved)
        used = np.vstack([used, room])
    return placed
