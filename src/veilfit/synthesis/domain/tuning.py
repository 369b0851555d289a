"""The tuned numbers of the search for domains. No guarantee rests on them.

They were chosen on a hundred columns of public tables, at signal-to-noise ratios from 8 to 1,000.
An amount of rows is in standard deviations of the noise.
"""

from dataclasses import dataclass

from veilfit.synthesis.tuning import Wanted

_NOISE = 1 / 20


@dataclass(frozen=True)
class Prior:
    """What a column of numbers is expected to be like."""

    shape: float = 1.0
    interval: float = 0.3
    heap: float = 0.01
    flag: float = 1.0
    """The odds that an effect is of a given family, an interval, a given round number, or 0 or 1 or both."""
    clear: float = 1.2
    """The log odds that an effect needs. While counts are still to come, it needs only the opposite."""
    usual_sizes: tuple[float, float] = (0.1, 300.0)
    decade: float = 1.2
    remote: float = 8.0
    negative: float = 3.0
    nonzero: float = 1.5
    alone: float = 4.0
    """Log odds against rows: for each power of ten from the usual sizes, and at most; below 0; anywhere but at 0;
    and in one interval that no shape explains."""
    body: float = 0.05
    reach: float = 3e-4
    bulk: float = 0.15
    """Quantiles: where a family with no end is anchored, where it is cut off, and where a density's bulk starts."""
    misfit: float = 0.04
    """The part of a count that the effects need not explain."""
    stiffness: float = 10.0
    """The precision of the factor by which other effects make room for one."""
    negligible: float = 0.01
    support: float = 0.62
    """Beside the likeliest: the chance of a candidate that is ignored, and that of a place at which an effect ends."""
    roughness: tuple[float, ...] = (0.1, 0.3, 1.0, 2.5)
    """The relative errors of the shapes' counts that are tried."""
    empty: float = 0.3
    """An interval is empty if the counts push it below this part of the shapes' count."""
    tail: float = 0.05
    """The rows that are cut off each end."""
    finer_step: float = 2.5
    odd_step: float = 4.0
    """Log odds against a plain step that is finer than the usual one, and against any other step."""
    heaped: float = 0.6
    heaped_odds: float = 0.03
    step_misfit: float = 0.1
    strays: float = 0.002
    """Of the values: the part on a coarser step, and the odds of that; the parts misplaced on a step, and off it."""


@dataclass(frozen=True)
class Search:
    """How the counts are asked and read. A share is of what a column has left."""

    first = Wanted(_NOISE, 0.1, 0.45)
    """For the magnitudes of numbers, and the commonest names of categories."""
    steps = Wanted(_NOISE, 0.02, 0.1)
    bins = Wanted(_NOISE, 0.3, first.most)
    aside: float = 0.15
    """For frequent numbers, for a first count of categories, and for the grid of a column that has a base."""
    deeper: float = 0.75
    most_deeper: float = 10.0
    """For the deeper search for names: of what all the columns have left, and in times a column's own part."""
    category: float = 0.75
    unmodelled: float = 0.25
    """What a column of categories gets beside one of numbers, and all unmodelled columns beside the others."""
    long_tail: float = 8.0
    most_for_tail: float = 4.0
    """A column gets more budget, up to so many times, as its largest values exceed its mean by the first factor."""
    visible: float = 0.1
    """Frequent numbers and odd steps are looked for if this part of the values would show."""
    crowded: float = 0.45
    """While one interval holds this part of the values, another round follows."""
    paired: float = 1.4
    likely: float = 2.0
    clear: float = 3.4
    certain: float = 5.0
    """The rows that must show: for "yes" beside "no", for a deeper search, for a cell, and on a whole scale."""
    counted_bins: tuple[float, float] = (1.5, 2.0)
    final_bins: tuple[float, float] = (0.75, 1.5)
    """The least rows that a bin aims at, and about the bins for each root of the signal-to-noise ratio."""
    round_edge: int = 5
    round_appeal: float = 0.3
    """A bin starts at a multiple of so many steps, as rules on ages do, if that moves it less than this part."""


PRIOR, SEARCH = Prior(), Search()
MOST_BINS, MOST_CATEGORIES = 100, 1_000
