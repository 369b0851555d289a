"""Whether a model gives real people the right risks: overall, by tenth, and in the strongest columns' subgroups.

A risk is misstated if it is wrong by a fifth, and by more than chance explains. Chance here is the luck of the real
people's outcomes, and that of a real sample as large as the one that the model learnt from.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
from scipy import special

from veilfit.arrays import Floats, Integers, Mask
from veilfit.study.histograms import FEWEST_PEOPLE, OTHER
from veilfit.study.real_rows import RealRows

FALSE_ALARMS = 0.01
WORST_RATIO = 1.2
_SMALLEST_GAP = 0.01
"""Among the tenths and subgroups, a smaller gap in risk changes no decision, whatever its ratio."""
_COLUMNS = 15
_FEWEST_PEOPLE = 3 * FEWEST_PEOPLE
_TENTHS = 10


@dataclass(frozen=True)
class Risk:
    """The mean predicted risk in a group of real people, beside how often they had the outcome."""

    column: str | None
    group: str
    predicted: float
    observed: float
    rows: int
    margin: float
    """The gap that chance allows."""
    misstated: bool


@dataclass(frozen=True)
class Risks:
    overall: Risk
    tenths: tuple[Risk, ...]
    """From the lowest predicted risk to the highest. Equal risks stay together, so there may be fewer than ten."""
    subgroups: tuple[Risk, ...]

    @property
    def misstated(self) -> list[Risk]:
        """Everyone's first, then the subgroups' and the tenths', each from the widest gap."""
        kinds = ([self.overall], self.subgroups, self.tenths)
        ranked = (sorted(kind, key=lambda risk: -abs(risk.predicted - risk.observed)) for kind in kinds)
        return [risk for kind in ranked for risk in kind if risk.misstated]


@dataclass(frozen=True, eq=False)
class _Scored:
    predicted: Floats
    is_case: Mask
    persons: Integers
    weights: Floats
    reach: float
    """How many standard errors chance allows."""
    learnt_from: float

    def risk(self, column: str | None, group: str, rows: Mask, among: Mask) -> Risk:
        weights = self.weights[rows] / self.weights[rows].sum()
        predicted, observed = float(weights @ self.predicted[rows]), float(weights @ self.is_case[rows])
        residuals = self.is_case[rows] - self.predicted[rows] - (observed - predicted)
        clustered = np.square(np.bincount(self.persons[rows], weights * residuals)).sum()
        # A small group may have no case, and its residuals then show no variance at all.
        middle = (predicted + observed) / 2
        variance = max(clustered, middle * (1 - middle) * (weights @ weights))
        margin = self.reach * float(np.sqrt(variance * (1 + self.weights[among].sum() / self.learnt_from)))
        gap, smaller = abs(predicted - observed), min(predicted, observed, 1 - predicted, 1 - observed)
        matters = gap > (WORST_RATIO - 1) * smaller and (gap > _SMALLEST_GAP or rows.all())
        return Risk(
            column, group, predicted, observed, int(rows.sum()), margin, bool(matters and gap > margin)
        )

    def is_enough(self, rows: Mask) -> bool:
        return bool(np.count_nonzero(np.bincount(self.persons[rows])) >= _FEWEST_PEOPLE)


def check_risks(real: RealRows, score: Callable[[pd.DataFrame], Floats], learnt_from: int) -> Risks:
    """Test a model that `learnt_from` so many rows. `score` gives typed rows a probability of each class.

    A group's mean risk is tested on the members and the control together. The tenths use the control alone,
    since a model may rank the people whom it learnt from better than it should.
    """
    members, control = real.members, real.control
    subgroups = list(_subgroups(real))
    scored = _Scored(
        np.concatenate([score(side.rows)[:, real.positive] for side in (members, control)]),
        np.append(real.is_case(members.rows), real.is_case(control.rows)),
        np.append(members.persons, control.persons + len(members.persons)),
        np.append(members.weights, control.weights),
        -special.ndtri(FALSE_ALARMS / 2 / (1 + _TENTHS + len(subgroups))),
        min(learnt_from, members.weights.sum()),
    )
    everyone = np.ones(len(scored.predicted), dtype=bool)
    is_new = np.arange(len(everyone)) >= len(members.rows)
    edges = np.quantile(scored.predicted[is_new], np.arange(1, _TENTHS) / _TENTHS, method="inverted_cdf")
    tenth = np.where(is_new, edges.searchsorted(scored.predicted), -1)
    tenths = [(f"tenth {place + 1}", tenth == place) for place in range(_TENTHS)]
    return Risks(
        scored.risk(None, "everyone", everyone, everyone),
        tuple(scored.risk(None, name, rows, is_new) for name, rows in tenths if scored.is_enough(rows)),
        tuple(scored.risk(*group, everyone) for group in subgroups if scored.is_enough(group[2])),
    )


def _subgroups(real: RealRows) -> Iterator[tuple[str, str, Mask]]:
    for name, bins in islice(real.strongest.items(), _COLUMNS):
        places = np.concatenate([bins.places(rows[name]) for rows in real.plain])
        for place, group in enumerate(bins.names):
            if group != OTHER and not (places == place).all():
                yield name, group, places == place
