"""Whether a release keeps each column's effect on the outcome.

One logistic model is fitted to the real rows and to the released ones. An odds ratio is misstated if the two differ
by more than the real rows and a second real sample would, allowing for how many ratios there are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from veilfit.arrays import Floats, Mask
from veilfit.learners.logistic.fitting import LogisticFit, fit_terms
from veilfit.learners.logistic.terms import MISSING, NUMBER, Term, plain_terms
from veilfit.models.odds import ratio, readable_step, term_names
from veilfit.study.histograms import FEWEST_PEOPLE
from veilfit.study.real_rows import RealRows
from veilfit.tables.features.mixed import Features
from veilfit.tables.schema import Column, Schema

FALSE_ALARMS = 0.02
"""How often a second real sample may get any mark."""
_FEWEST_CASES = 20
_CASES_FOR_EACH_TERM, _FEWEST_TERMS, _MOST_TERMS = 8, 12, 50
_MOST_LEVELS, _LEVEL_CASES = 8, 5
"""A category gets a term if it is among so many commonest, and its share of the cases would be so many rows."""
_CARRYING_CASES = 3
_MOST_VARIANCE = 4.0
"""A release's own standard error counts as a second sample's, up to this many times the variance expected."""


@dataclass(frozen=True)
class Effect:
    """One adjusted odds ratio, in the real rows and in the released ones. A number's is for one unit."""

    column: str
    level: str | None
    reference: str | None
    real: float
    released: float | None
    """None where the term never varies in the release."""
    expected: tuple[float, float]
    """The range in which a second real sample's ratio would lie."""
    misstated: bool
    step: float
    """The number of units over which a number's ratio is easiest to read."""
    error: float
    """How far apart the two are, in log odds over `step`."""
    is_flag: bool
    """Whether the column holds only 0 and 1."""

    def over_step(self, odds_ratio: float) -> float:
        return ratio(self.step * np.log(odds_ratio))


@dataclass(frozen=True, eq=False)
class EffectCheck:
    real: RealRows

    def effects(self, released: pd.DataFrame, flip_rate: float = 0.0) -> tuple[Effect, ...]:
        """Compare typed rows with the members. `flip_rate` is the chance that a label of two classes was changed."""
        released = released[self.real.schema.columns[-1].codes(released) >= 0]
        if self._fit is None or not (is_case := self.real.is_case(released)).any() or is_case.all():
            return ()
        fit, schema = self._fit, self._schema
        found = _refitted(fit.predictor.terms, schema.numbers(released), is_case, flip_rate)
        real, errors = fit.predictor.contrast(1, 0)
        listed = [
            at for at, term in enumerate(fit.predictor.terms) if self._is_listed(term, fit.undetermined[at])
        ]
        if errors is None or not listed:
            return ()
        estimates, own_errors = np.transpose(
            [found.get(fit.predictor.terms[at], (0.0, 0.0)) for at in listed]
        )
        variances = errors[listed] ** 2
        second = variances * max(self.real.members.weights.sum() / len(released), 1)
        spreads = np.sqrt(variances + np.clip(own_errors**2, second, _MOST_VARIANCE * second))
        margins = spreads * _critical_value(np.abs(estimates - real[listed]) / spreads)
        effects = []
        for at, estimate, margin in zip(listed, estimates, margins, strict=True):
            term = fit.predictor.terms[at]
            step, values = 1.0, self._members[:, term.column]
            if term.level == NUMBER:
                step = readable_step(np.ptp(np.nanquantile(values, [0.025, 0.975])))
            effects.append(
                Effect(
                    *term_names(term, schema),
                    real=ratio(real[at]),
                    released=ratio(estimate) if term in found else None,
                    expected=(ratio(real[at] - margin), ratio(real[at] + margin)),
                    misstated=bool(abs(estimate - real[at]) > margin),
                    step=step,
                    error=float(step * abs(estimate - real[at])),
                    is_flag=bool(np.isin(values[~np.isnan(values)], (0, 1)).all()),
                )
            )
        return tuple(effects)

    @cached_property
    def _cases(self) -> int:
        """The people on the rarer side of the outcome."""
        is_case, persons = self.real.is_case(self.real.members.rows), self.real.members.persons
        return min(len(np.unique(persons[side])) for side in (is_case, ~is_case))

    @cached_property
    def _schema(self) -> Schema:
        """The strongest columns that the cases can afford, in the table's order. Rare categories count as missing."""
        room = np.clip(self._cases // _CASES_FOR_EACH_TERM, _FEWEST_TERMS, _MOST_TERMS)
        chosen = {}
        for name in self.real.strongest:
            column = self.real.schema[name]
            if column.is_category:
                column = Column(name, "category", tuple(self._common(column)))
            if 0 < (n_terms := len(column.categories or ()) - 1 if column.is_category else 1) <= room:
                chosen[name], room = column, room - n_terms
        return Schema(tuple(chosen[name] for name in self.real.schema.names if name in chosen))

    def _common(self, column: Column) -> Iterator[str]:
        members, names = self.real.members, column.categories or ()
        codes = column.codes(members.rows)
        people = pd.Series(members.persons[codes >= 0]).groupby(codes[codes >= 0]).nunique()
        least = max(_LEVEL_CASES * (members.persons.max() + 1) / self._cases, FEWEST_PEOPLE)
        return (names[code] for code in sorted(people[people >= least].nlargest(_MOST_LEVELS).index))

    @cached_property
    def _members(self) -> Floats:
        return self._schema.numbers(self.real.members.rows)

    @cached_property
    def _fit(self) -> LogisticFit | None:
        if self._cases < _FEWEST_CASES or not len(self._schema):
            return None
        members, labels = self.real.members, self.real.is_case(self.real.members.rows).astype(np.int64)
        features = Features(
            self._members, tuple(c.categories for c in self._schema), tuple(self._schema.names)
        )
        terms = plain_terms(features, labels)
        return fit_terms(terms, self._members, labels, weights=members.weights, people=members.persons)

    def _is_listed(self, term: Term, undetermined: bool) -> bool:
        """A rare flag, or a number with a few huge values, is adjusted for. Its own ratio is far from normal."""
        if undetermined or term.level == MISSING:
            return False
        values = term.of(self._members[:, term.column])
        squares = np.square((values - values.mean()) / np.ptp(values))
        # For a flag, this is about the share of the rows that have it.
        carried_by = squares.mean() ** 2 / np.square(squares).mean()
        return bool(carried_by * self._cases >= _CARRYING_CASES)


def _critical_value(statistics: Floats) -> float:
    """Return the z beyond which a difference counts, by Benjamini and Hochberg's procedure.

    If nothing is misstated, it errs no more often than Bonferroni's. If much is, it finds more of it.
    """
    bounds = -special.ndtri(FALSE_ALARMS / 2 * np.arange(1, len(statistics) + 1) / len(statistics))
    return float(bounds[np.flatnonzero(np.sort(statistics)[::-1] > bounds).max(initial=0)])


def _refitted(
    terms: Sequence[Term], values: Floats, is_case: Mask, flip_rate: float
) -> dict[Term, tuple[float, float]]:
    """Return the log odds ratio and the standard error of each term that varies in these rows."""
    varying = [term for term in terms if np.ptp(term.of(values[:, term.column]).astype(float))]
    people = np.arange(len(values))
    predictor = fit_terms(
        varying, values, is_case.astype(np.int64), people=people, flip_rate=flip_rate
    ).predictor
    estimates, errors = predictor.contrast(1, 0)
    errors = np.full(len(estimates), np.inf) if errors is None else errors
    return dict(zip(predictor.terms, zip(estimates.tolist(), errors.tolist(), strict=True), strict=True))
