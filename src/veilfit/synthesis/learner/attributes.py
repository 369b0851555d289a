"""What the learner knows of one column: its knots, how the rows lie among them, and the effects that it may have."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import linalg

from veilfit.arrays import Floats
from veilfit.privacy.axes import Levels, Quantity
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.estimates import matern
from veilfit.synthesis.learner.tuning import PRIOR
from veilfit.tables.schema import SECONDS_A_DAY, Column

_FEW_CELLS = 12
"""A column with fewer gets three knots in each."""
_COMMON = 0.03
"""The share of the rows from which a category enters the kernel."""
_FAINT = 5e-5
"""The variance below which a shape is not worth a feature."""
_MOST_ORDERED = 200


@dataclass(frozen=True, eq=False)
class Attribute:
    """A column's *slots* are its knots or categories, and last a missing value."""

    column: Column
    """As the model reads it."""
    quantity: Quantity
    knots: Floats
    shares: Floats
    """Of the rows, for each slot."""
    other: float = np.nan
    """The code of a category with no name of its own."""
    weight: float = 1.0
    """The prior variance of its effects, beside other columns'."""

    @classmethod
    def of(cls, domain: Domain) -> Self:
        n_values, column = domain.n_values, domain.column
        missing = domain.shares[n_values:].sum()
        if column.is_category:
            codes = np.arange(len(column.categories or ()) or 1, dtype=np.float64)
            shares = np.bincount(domain.low[:n_values].astype(int), domain.shares[:n_values], len(codes))
            other = codes[-1] if domain.other else np.nan
            return cls(column, domain.quantity, codes, np.append(shares, missing), other)
        if not n_values:
            return cls(column, domain.quantity, np.zeros(1), np.array([0.0, 1.0]))
        within = np.array([0.1, 0.5, 0.9] if n_values < _FEW_CELLS else [0.5])
        cells = np.repeat(np.arange(n_values), len(within))
        knots, slots = np.unique(domain.draw(cells, np.tile(within, n_values)), return_inverse=True)
        present = np.bincount(slots, domain.shares[cells] / len(within)).astype(np.float64)
        return cls(column, domain.quantity, knots / _unit(domain.quantity), np.append(present, missing))

    def for_new_rows(self) -> Self:
        """Read the column as the table had it. A model reads an unseen category as missing, so "other" joins that."""
        names = self.column.categories if self.column.is_category else None
        if np.isnan(self.other):
            return replace(self, column=replace(self.quantity.column, categories=names))
        column = replace(self.quantity.column, categories=(names or ())[:-1])
        shares = (
            np.append(self.shares[:-2], self.shares[-2:].sum()) if column.categories else np.array([0, 1.0])
        )
        return type(self)(column, self.quantity, self.knots[: len(shares) - 1], shares)

    def with_least_missing(self, share: float) -> Self:
        """Allow for gaps and rare categories that the noisy counts hid. A feature that no row has does no harm."""
        if self.shares[-1] >= share:
            return self
        return replace(self, shares=np.append(self._present * (1 - share), share))

    def values(self, frame: pd.DataFrame) -> Floats:
        if not self.column.is_category:
            return self.quantity.values(frame) / _unit(self.quantity)
        names = self.column.categories or ()
        codes = np.array([*range(len(names)), self.other, np.nan])
        return codes[Levels(self.quantity.column, names).cells(frame)]

    @property
    def is_ordered(self) -> bool:
        is_short = self.column.ordered and len(self.knots) <= _MOST_ORDERED
        return (is_short or not self.column.is_category) and bool(self.shares[:-1].any())

    @cached_property
    def _present(self) -> Floats:
        return self.shares[:-1] / self.shares[:-1].sum()

    @cached_property
    def _places(self) -> Floats:
        """Each knot's place from 0 to 1: between its rank, with room for a thin tail, and its value."""
        widths = np.sqrt(self._present) + 1e-9
        ranks = widths.cumsum() - widths / 2
        low, high = np.interp([0.01, 0.99], self._present.cumsum() - self._present / 2, self.knots / 2)
        values = (self.knots.clip(2 * low, 2 * high) / 2 - low) / (high - low or 1)
        return (
            PRIOR.rank_weight * (ranks - ranks[0]) / (np.ptp(ranks) or 1) + (1 - PRIOR.rank_weight) * values
        )

    def shapes(self) -> Floats:
        """Return centred features of the slots. With standard normal coefficients they make the prior's effects."""
        n_slots = len(self.shares)
        if not self.is_ordered:
            held = np.flatnonzero(self.shares * (1 - self.shares) * PRIOR.level > _FAINT)
            return np.sqrt(PRIOR.level) * ((np.arange(n_slots)[:, None] == held) - self.shares[held])
        # Where most rows have one value, such as 0, the few others may each mean something of their own.
        jitter = PRIOR.jitter / max(1 - self._present.max(), 2 * PRIOR.jitter)
        places, jitter = self._places, PRIOR.level / 4 if self.column.is_category else jitter
        curve = PRIOR.trend * np.outer(places, places) + PRIOR.bend * matern(places, PRIOR.reach)
        # A missing value has the mean effect, and one of its own if any rows have it.
        slots = np.vstack([np.eye(n_slots - 1), self._present])
        covariance = slots @ (curve + jitter * np.eye(n_slots - 1)) @ slots.T
        covariance[-1, -1] += PRIOR.level
        centring, roots = np.eye(n_slots) - self.shares, np.sqrt(self.shares)
        covariance = centring @ covariance @ centring.T
        variances, vectors = linalg.eigh(roots[:, None] * covariance * roots)
        kept = variances > _FAINT
        return covariance @ (roots[:, None] * vectors[:, kept]) / np.sqrt(variances[kept])

    def coordinates(self) -> Floats:
        """Return each slot's centred position, between which the kernel measures distances."""
        if self.is_ordered:
            return np.append(self._places - self._present @ self._places, 0)[:, None]
        common = np.flatnonzero(self.shares > _COMMON)
        return PRIOR.level_distance * ((np.arange(len(self.shares))[:, None] == common) - self.shares[common])


def _unit(quantity: Quantity) -> int:
    """A domain measures timestamps in seconds, and a model in days."""
    return SECONDS_A_DAY if quantity.column.kind == "datetime" else 1
