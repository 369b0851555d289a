"""One density from all the noisy counts of a column. This is post-processing.

The prior says that a column is the sum of a few simple shapes, roughened. The shapes are fitted as a sum of
single effects (Wang, Sarkar, Carbonetto and Stephens, 2020), and the roughness by maximum entropy. So with much
noise the density is a bell or a heap or two, and with little it follows the counts.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import special, stats

from veilfit.privacy.axes import Floats
from veilfit.synthesis.domain.scale import Scale, subdivided
from veilfit.synthesis.domain.tuning import PRIOR
from veilfit.synthesis.estimates import surprise
from veilfit.tables.steps import Step

_FAMILIES = [stats.uniform, stats.powerlaw(1 / 2), stats.arcsine, stats.expon, stats.gumbel_r, stats.t(3)]
_FAMILIES += [stats.norm, stats.norm]
_FLAT, _LOG = 0, len(_FAMILIES) - 1
"""The last family is on a log scale."""
_LEVELS = (1 - np.cos(np.linspace(0, np.pi, 121))) / 2
_ANCHORS = _LEVELS[5::10]
"""The quantiles at which a family is tabulated, and those of a density between which shapes are tried."""
_MOST_EFFECTS, _SWEEPS, _PIECES, _TINY = 8, 3, 4, 1e-9


@dataclass(frozen=True, eq=False)
class Density:
    """Rows in intervals of a step's indices. An interval holds its low end, and not its high one."""

    low: Floats
    high: Floats
    counts: Floats

    @classmethod
    def of(cls, edges: Floats, counts: Floats) -> "Density":
        held = counts > _TINY * counts.max(initial=0)
        return cls(edges[:-1][held], edges[1:][held], counts[held])

    @classmethod
    def summed(cls, parts: list["Density"], *edges: Floats) -> "Density":
        """Add densities whose intervals may overlap, and split the sum at some more edges."""
        joined = np.unique(np.concatenate([*edges, *(end for own in parts for end in (own.low, own.high))]))
        return cls.of(joined, np.diff([own.below(joined) for own in parts]).sum(axis=0))

    @cached_property
    def ranks(self) -> Floats:
        return np.append(0, self.counts.cumsum())

    @property
    def total(self) -> float:
        return float(self.ranks[-1])

    def below(self, places: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((places[:, None] - self.low) / (self.high - self.low)).clip(0, 1) @ self.counts

    def at(self, ranks: Floats) -> Floats:
        """Return the places below which so many rows lie."""
        cells = np.searchsorted(self.ranks[1:-1], ranks)
        parts = ((ranks - self.ranks[cells]) / self.counts[cells]).clip(0, 1)
        return self.low[cells] + parts * (self.high - self.low)[cells]

    def tail_ratio(self, rows: float) -> float:
        """Return the size of the values beyond which so many rows lie, over the mean size."""
        ends = self.at(np.array([rows, self.total - rows]).clip(0, self.total))
        mean = np.abs(self.low / 2 + self.high / 2) @ (self.counts / self.total)
        return float(np.abs(ends).max() / max(mean, np.finfo(float).tiny))


@dataclass(frozen=True, eq=False)
class Measured(Density):
    """Noisy counts of intervals that may overlap. The last is the whole scale."""

    variances: Floats

    def evidence(self, scale: Scale) -> Floats:
        """Return about the log odds that each interval but the last holds rows."""
        fits = self.counts * np.abs(self.counts) / self.variances / 2
        return (fits - scale.rarity(self.low, self.high) - PRIOR.alone)[:-1]


def fit_density(seen: Measured, scale: Scale, earlier: Density, *, final: bool) -> Density:
    """Estimate the density. An `earlier` one says where to try shapes."""
    if not earlier.total:
        counts = special.softmax(special.log_expit(seen.evidence(scale))) * seen.counts[:-1].clip(1)
        earlier = Density.summed([Density(seen.low[:-1], seen.high[:-1], counts)])
    shaped = _shaped(seen, scale, earlier, final)
    # What that leaves in an interval, such as a code far from the other values, is kept if it is clear.
    rest = replace(seen, counts=seen.counts - shaped.below(seen.high) + shaped.below(seen.low))
    clear = np.flatnonzero(rest.evidence(scale) > (2 * final + 1) * PRIOR.clear)
    parts = [shaped, Density(rest.low[clear], rest.high[clear], rest.counts[clear])]
    return _roughened(
        Density.summed(parts, seen.low, seen.high, scale.marks), seen, PRIOR.tail * (not scale.is_bounded)
    )


def _shaped(seen: Measured, scale: Scale, earlier: Density, final: bool) -> Density:
    """Return the posterior mean of the sum of shapes, on and around an earlier density."""
    # A heap would draw all the anchors to itself.
    is_single, rest = earlier.high <= scale.step.after(earlier.low), earlier.total - earlier.counts.max()
    most = np.where(is_single & (rest > 0), PRIOR.bulk * rest, np.inf)
    earlier = replace(earlier, counts=np.minimum(earlier.counts, most))
    marks, anchors = scale.marks, scale.within(earlier.at(_ANCHORS * earlier.total))
    near = np.searchsorted(marks, anchors[[0, 1, -2, -1]]) - np.arange(2)[:, None]
    anchors = np.union1d(anchors, marks.take(near, mode="clip"))
    hull = marks.take(np.searchsorted(marks, anchors[[0, -1]]) + np.array([-2, 2]), mode="clip")
    rows = np.flatnonzero((seen.high > hull[0]) & (seen.low < hull[1]))
    low, high, counts = seen.low[rows].clip(*hull), seen.high[rows].clip(*hull), seen.counts[rows]
    shapes, priors = _candidates(low[:-1], high[:-1], anchors, scale, earlier)
    edges = np.unique([*low, *high, *scale.zero.clip(*hull)])
    below = _below(shapes, edges, scale)
    design = below[:, np.searchsorted(edges, high)] - below[:, np.searchsorted(edges, low)]
    errors = np.sqrt(seen.variances[rows] + np.append(PRIOR.misfit * counts[:-1], 0) ** 2)
    effects = _single_effects(design / errors, counts / errors, priors, (2 * final - 1) * PRIOR.clear)

    used, width = effects.any(axis=0), anchors[-1] - anchors[0]
    shapes, effects, around = shapes[used], effects[:, used], anchors[[0, -1]] + np.array([-width, width])
    edges = np.unique(np.concatenate([edges, marks, around, *shapes.T[:2]]).clip(*hull))
    edges = np.union1d(edges, scale.within(subdivided(edges[:-1], edges[1:], _PIECES)))
    shares = np.diff(_below(shapes, edges, scale))
    masses, reached = effects @ shares, effects @ (shares > 0)
    kept = masses * (reached >= final * PRIOR.support * reached.max(axis=1, keepdims=True))
    return Density.of(edges, masses.sum(axis=1) / kept.sum(axis=1).clip(_TINY) @ kept)


def _candidates(
    starts: Floats, stops: Floats, anchors: Floats, scale: Scale, earlier: Density
) -> tuple[Floats, Floats]:
    """List what an effect may be, as two anchors and a family, with its prior log odds."""
    heaps = scale.heaps[(scale.heaps >= anchors[0]) & (scale.heaps < anchors[-1])]
    parts = [
        (starts, stops, _FLAT, np.log(PRIOR.interval) + special.log_softmax(-scale.rarity(starts, stops))),
        (heaps, heaps + 1, _FLAT, np.log(PRIOR.heap) + np.isin(heaps + 1, scale.marks)),
    ]
    if scale.step == Step(1) and starts.min() <= 0 and stops.max() > 1:
        parts.append((np.array([0, 0, 1]), np.array([1, 2, 2]), _FLAT, np.log(PRIOR.flag)))
    low, high = (anchors[ends] for ends in np.triu_indices(len(anchors), 1))
    odds = np.log(PRIOR.shape) + special.log_softmax(-scale.rarity(low, high))
    for family in range(len(_FAMILIES)):
        # A shape with two ends is likely only if they are round numbers. Log-normal ones are the commonest.
        own = odds + (_quantiles(family)[-1] <= 1) * (np.isin([low, high], scale.marks).sum(axis=0) - 2)
        valid = (family != _LOG) | ((low > scale.zero[1] / 2) & (high - low > PRIOR.reach * high))
        parts.append((low[valid], high[valid], family, own[valid] + (family == _LOG)))
    table = np.vstack([np.column_stack(np.broadcast_arrays(*part)) for part in parts])
    # The further a shape reaches from the bulk of the rows, the less likely it is.
    first, last = earlier.at(np.array([PRIOR.bulk, 1 - PRIOR.bulk]) * earlier.total)
    far, width = np.maximum(first - table[:, 0], table[:, 1] - last), 2 * (scale.step.after(last) - first)
    remoteness = (np.log(width + far.clip(0)) - np.log(width)).clip(max=PRIOR.alone)
    return table[:, :-1], table[:, -1] - remoteness


@cache
def _quantiles(family: int) -> Floats:
    """Tabulate a family, with its anchors at 0 and 1."""
    law, is_open = _FAMILIES[family], np.isinf(_FAMILIES[family].support())
    anchors, ends = (np.abs([0, 1] - level * is_open) for level in (PRIOR.body, PRIOR.reach))
    low, high = law.ppf(anchors)
    return (law.ppf(np.interp(_LEVELS, [0, 1], ends)) - low) / (high - low)


def _below(shapes: Floats, edges: Floats, scale: Scale) -> Floats:
    """Return the share of each shape below some edges."""
    below, half = np.empty((len(shapes), len(edges))), (scale.step.size > 0) / 2
    for family in np.unique(shapes[:, 2]).astype(int):
        ends = (*shapes[own := shapes[:, 2] == family].T[:2, :, None], edges)
        with np.errstate(all="ignore"):
            low, high, places = (np.log((x - half).clip(0)) if family == _LOG else x for x in ends)
            below[own] = np.interp((places - low) / (high - low), _quantiles(family), _LEVELS)
    # A shape stays within the edges, and crosses 0 only if its anchors lie on both sides.
    zero = below.take(np.searchsorted(edges, scale.zero), axis=1, mode="clip")
    start = np.where(shapes[:, :1] >= 0, zero[:, :1], below[:, :1])
    stop = np.where(shapes[:, 1:2] <= scale.zero[1], zero[:, 1:], below[:, -1:])
    return ((below - start) / (stop - start).clip(_TINY)).clip(0, 1)


def _single_effects(design: Floats, counts: Floats, priors: Floats, needed: float) -> Floats:
    """Return each effect's expected rows in each candidate. The design and the counts have a noise of 1."""
    effects, fits = np.zeros((_MOST_EFFECTS, len(design))), np.zeros((_MOST_EFFECTS, len(counts)))
    squares = (design**2).sum(axis=1)
    for _ in range(_SWEEPS):
        for place in range(_MOST_EFFECTS):
            # The other effects may shrink or grow together, to make room for this one.
            others = fits.sum(axis=0) - fits[place]
            slope, residuals = others / (others @ others + PRIOR.stiffness), counts - others
            deviations = (squares - (design @ others) * (design @ slope)).clip(_TINY**2) ** -0.5
            scores = design @ (residuals - others * (slope @ residuals)) * deviations
            lead, lag = scores.clip(0), 1 - scores.clip(max=0)
            # About the log odds and the mean size of each candidate, given a log-uniform prior on its size.
            odds, sizes = priors + lead**2 / 2 - np.log((2 + lead) * lag), lead + 1 / (lag + lead**2)
            chances = np.exp(odds - odds.max())
            is_kept = place == 0 or odds.max() + np.log(chances.sum()) > needed
            chances[chances < PRIOR.negligible] = 0
            effect = is_kept * sizes * deviations * chances / chances.sum()
            factor = max(1 + slope @ (residuals - (fit := effect @ design)), 0)
            effects, fits = effects * factor, fits * factor
            effects[place], fits[place] = effect, fit
            if not fits[place:].any():
                break
    return effects[effects.any(axis=1)]


def _roughened(base: Density, seen: Measured, tail: float) -> Density:
    """Move the density toward the counts, as far as they show it to be wrong."""
    design = (base.low >= seen.low[:, None]) & (base.low < seen.high[:, None])
    rows, guess = design.any(axis=1), base.counts
    design, counts, errors = design[rows], seen.counts[rows], np.sqrt(seen.variances[rows])
    expected, noise = design @ guess, np.diag(errors**2)
    # Each piece varies with the smallest counted interval that holds it, and by chance.
    sizes = np.where(design, expected[:, None], np.inf).min(axis=0)
    covariance = (design * guess * sizes) @ design.T
    roughness = min(PRIOR.roughness, key=lambda r: surprise(counts - expected, r**2 * covariance + noise))
    estimate, spreads = guess, roughness**2 * sizes + 1
    for _ in range(2 * _SWEEPS):
        lifts = np.log(estimate / guess)
        gaps = counts - design @ (estimate * (1 - lifts))
        pulls = np.linalg.solve((design * estimate * spreads) @ design.T + noise, gaps) @ design
        moves = spreads * pulls - lifts
        estimate = estimate * np.where(moves > 0, 1 + moves, np.exp(moves.clip(-2, 0)))
    is_empty = (design @ estimate < PRIOR.empty * expected) & (counts < 2 * errors)
    kept = estimate * ~design[is_empty].any(axis=0)
    held = (kept > 0) & (np.minimum(kept.cumsum(), kept[::-1].cumsum()[::-1]) > tail * errors[-1])
    return Density(base.low[held], base.high[held], kept[held]) if held.any() else base
