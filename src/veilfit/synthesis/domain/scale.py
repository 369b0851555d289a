"""What is known of a column of numbers, dates or times before it is counted. Places are indices of its step."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import special

from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Floats, Quantity
from veilfit.synthesis.domain.tuning import PRIOR, SEARCH
from veilfit.tables.schema import SECONDS_A_DAY, Column, Declared
from veilfit.tables.steps import Step, candidate_steps, first_step

_DAYS, _LARGEST = (-719_162.0, 2_932_896.0), 1e301
"""The years 1 to 9999, and the largest number."""
_ROUND = np.outer(10.0 ** np.arange(-6, 12), np.arange(1, 10))
_MAGNITUDES = np.union1d(_ROUND[:, [0, 1, 4]], np.logspace(-300, 300, 31)) * (
    1 + np.finfo(np.float32).eps.item()
)
"""Just above 1, 2, 5, 10 and so on, since a scale often ends at one of those."""
_YEARS = np.arange("1900", "2061", 5, dtype="datetime64[Y]").astype("datetime64[D]").astype(float)
_FEW_VALUES, _BOUNDED_MARKS = 16, 5


def limits(column: Column) -> tuple[float, float]:
    """Return the least and the greatest `measure` that a release may hold."""
    natural = {"date": _DAYS, "datetime": _DAYS, "time": (0, SECONDS_A_DAY - 1), "boolean": (0, 1)}
    low, high = column.bounds or natural.get(column.kind, (-_LARGEST, _LARGEST))
    return max(low, -_LARGEST) * _unit(column), min(high, _LARGEST) * _unit(column)


def _unit(column: Column) -> int:
    return SECONDS_A_DAY if column.kind == "datetime" else 1


def declared_step(column: Column, known: Declared) -> Step:
    """Return the finest grid that the column's type and the schema allow."""
    size = known.step or (0 if known.decimals is None else 10.0**-known.decimals)
    return Step(size if column.kind == "number" else max(size, 1))


def subdivided(low: Floats, high: Floats, parts: int) -> Floats:
    """Split intervals evenly, or by ratios if their ends differ tenfold."""
    places, signs = np.linspace(0, 1, parts + 1)[1:-1, None], np.sign(low)
    with np.errstate(all="ignore"):
        start, stop = np.log10(np.abs([low, high]))
        by_ratio, ratios = (
            (signs == np.sign(high)) & (np.abs(stop - start) > 1),
            10 ** (places * (stop - start)),
        )
        return np.where(
            by_ratio & (start > -np.log10(_LARGEST)), low * ratios, low + places * (high - low)
        ).ravel()


@dataclass(frozen=True)
class Scale:
    quantity: Quantity
    known: Declared
    step: Step

    @property
    def is_bounded(self) -> bool:
        column = self.quantity.column
        return not self.quantity.bases and (column.bounds is not None or column.kind in ("time", "boolean"))

    @property
    def is_calendar(self) -> bool:
        return not self.quantity.bases and self.quantity.column.kind in ("date", "datetime")

    @property
    def is_listed(self) -> bool:
        """Whether the values are so few that they act as declared categories."""
        return bool(self.step.size and self.ends[1] - self.ends[0] <= _FEW_VALUES)

    @cached_property
    def ends(self) -> Floats:
        low, high = (0, _LARGEST) if self.quantity.bases else limits(self.quantity.column)
        low, high = self.step.indices(np.array([low, np.nextafter(high, np.inf)]))
        return np.array([low, max(high, self.step.after(low))])

    def within(self, places: Floats) -> Floats:
        return self.step.rounded(places).clip(*self.ends)

    @cached_property
    def zero(self) -> Floats:
        return self.within(np.append(0, self.step.after(np.zeros(1))))

    @cached_property
    def cuts(self) -> Floats:
        return self.within(self.step.indices(np.array(self.known.cuts) * _unit(self.quantity.column)))

    @cached_property
    def marks(self) -> Floats:
        """The edges of the first count, from limit to limit."""
        if self.is_listed:
            return np.arange(self.ends[0], self.ends[1] + 1)
        values = np.array([*-_MAGNITUDES, 0, np.nextafter(0, 1), *_MAGNITUDES])
        marks = [self.step.indices(_YEARS * _unit(self.quantity.column) if self.is_calendar else values)]
        if self.is_bounded:
            # Values beyond a bound are counted at it.
            inside = self.step.after(self.ends * [1, -1]) * [1, -1]
            marks += [np.linspace(self.ends[0], self.ends[1], _BOUNDED_MARKS), inside]
        return np.unique(self.within(np.concatenate([self.ends, self.cuts, *marks])))

    @cached_property
    def heaps(self) -> Floats:
        """The round numbers that many rows might share."""
        return np.unique(self.step.indices(_ROUND[self.step.holds(_ROUND) & (self.step.size > 0)]))

    def rarity(self, low: Floats, high: Floats) -> Floats:
        """Return the prior log odds against rows in some intervals."""
        sizes = np.abs(self.step.values(np.array([low, high - (self.step.size > 0)]))).max(axis=0)
        if self.is_calendar:
            return PRIOR.remote * (not self.is_bounded) * (sizes > _YEARS[-1] * _unit(self.quantity.column))
        least, most = PRIOR.usual_sizes
        most = np.abs(self.step.values(self.ends)).max() if self.is_bounded else most * max(self.step.size, 1)
        logs = np.log10(
            np.array([sizes, sizes.clip(least * (most if self.is_bounded else 1), most)]).clip(1 / _LARGEST)
        )
        rarity = np.minimum(PRIOR.decade * np.abs(logs[0] - logs[1]), PRIOR.remote) + PRIOR.nonzero
        return (rarity + PRIOR.negative * (low < 0) * (not self.is_bounded)) * (sizes > np.nextafter(0, 1))

    def steps(self, noise: float) -> dict[Step, float]:
        """List the grids that may show through noise of this part of the values, with the log odds against each."""
        if self.known.step or self.is_listed:
            return {self.step: 0}
        every, plain = candidate_steps(self.quantity.column.kind, self.is_calendar)
        against = {step: PRIOR.finer_step * (step != plain[0]) for step in plain}
        low, high = self.step.values(self.ends)
        steps = [own for own in every if self.step.is_finer(own) and own.above(low) < high]
        steps = [own for own in steps if noise < SEARCH.visible or own in plain]
        return {step: against.get(step, PRIOR.odd_step) for step in steps} or {self.step: 0}


@cache
def _natural_shares(steps: tuple[Step, ...]) -> Floats:
    """For values spread over each step, return the share whose coarsest step is each of them."""
    counts = np.array([np.bincount(first_step(steps, step.sample()), minlength=len(steps)) for step in steps])
    # A step holds every coarser one that lies on it, however seldom its values do.
    counts += [[step.is_finer(other) for other in steps] for step in steps]
    return counts / counts.sum(axis=1, keepdims=True)


def step_likelihoods(steps: tuple[Step, ...], noisy: Noisy, n_values: float) -> Floats:
    """Return the log likelihood of each step: values are spread over it, or heaped on a coarser one too."""
    shares = _natural_shares(steps)
    means, is_on = (1 - PRIOR.heaped) * shares[:, None] + PRIOR.heaped * shares, shares[:, None] > 0
    misfits = np.where(is_on, PRIOR.step_misfit * (PRIOR.step_misfit + means), PRIOR.strays**2)
    variances = (noisy.deviation / n_values) ** 2 + misfits
    fits = (noisy.values[: len(steps)] / n_values - means) ** 2 / variances + np.log(variances)
    odds = np.eye(len(steps)) + PRIOR.heaped_odds * (is_on >= (shares > 0)).all(axis=2)
    return special.logsumexp(-fits.sum(axis=2) / 2, b=odds, axis=1)
