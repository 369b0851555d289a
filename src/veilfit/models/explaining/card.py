"""An explanation as one page: the model's card."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from veilfit.models.explaining.explanation import Explanation, Point
from veilfit.pages.charts import RatioAxis
from veilfit.pages.rendering import environment

_RANKED, _DRAWN, _LISTED = 15, 12, 200
"""How many columns get a bar, a picture, and a line in the list of columns."""
_DRAWN_LEVELS = 12
_FEWEST_ON_A_CURVE = 3
_LEAST_REACH = 2.0
"""A picture's axis reaches this ratio at least, so that a small effect looks small."""
_CLEAR = 25.0
"""The room that a value's name needs under a curve, in hundredths of its width."""


@dataclass(frozen=True)
class _Picture:
    """A column's effect: a curve through its numbers, and a row for each other value."""

    curve: Sequence[tuple[float, Point]]
    """Each point, after its place from 0 to 100."""
    named: Sequence[tuple[float, Point]]
    levels: Sequence[Point]
    left_out: int
    axis: RatioAxis


def to_card(explanation: Explanation) -> str:
    pictures = {name: _picture(points) for name, points in islice(explanation.effects.items(), _DRAWN)}
    rows = list(explanation.lines())
    reach = [
        end for row in rows if row.is_determined for end in (row.ratio, *np.clip(row.interval or (), 0.1, 10))
    ]
    return (
        environment("veilfit.models.explaining")
        .get_template("card.html")
        .render(
            model=explanation,
            ranked={name: explanation.importance[name] for name in islice(explanation.effects, _RANKED)},
            pictures=pictures,
            rows=rows,
            axis=RatioAxis.around(reach),
            listed=dict(islice(explanation.columns.items(), _LISTED)),
        )
    )


def _picture(points: Sequence[Point]) -> _Picture:
    numbers = [point.number for point in points if point.number is not None]
    curve, named = [], []
    if len(numbers) >= _FEWEST_ON_A_CURVE:
        places = np.interp(numbers, [numbers[0], numbers[-1]], [0, 100]).round(2).tolist()
        curve, points = list(zip(places, points, strict=False)), points[len(numbers) :]
        named = [curve[0]]
        for place, point in curve[1:-1]:
            room = max(_CLEAR, 4.0 * max(len(each.name) for each in (point, curve[0][1], curve[-1][1])))
            if named[-1][0] + room <= place <= 100 - room:
                named.append((place, point))
        named.append(curve[-1])
    commonest = sorted(points, key=lambda point: -point.share)[:_DRAWN_LEVELS]
    if len(points) > _FEWEST_ON_A_CURVE:
        levels = sorted(commonest, key=lambda point: -point.odds_ratio)
    else:
        levels = list(points)
    drawn = [point for _, point in curve] or levels
    axis = RatioAxis.around([1 / _LEAST_REACH, _LEAST_REACH, *(point.odds_ratio for point in drawn)])
    return _Picture(curve, named, levels, len(points) - len(levels), axis)
