"""The questions that a `PrivateTable` answers. Each is a sum of exact integers over the weighted rows.

A question states how far one row of weight 1 can move it. The table multiplies that by what a unit's rows weigh
together, and calibrates the noise to the product. The bound must hold whatever the caller puts in the fields,
provided that each rule there looks at one row alone. That cannot be checked here, so those rules are trusted too.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.privacy.axes import Codes, Floats, Grid, Integers, Marginal, count

SCALE = 1024
"""What 1 becomes where a fraction is rounded to an integer."""

Batch = tuple[NDArray[Any], ...]


class Encoding(Protocol):
    """A public rule that turns each row into numbers, from that row alone. It may run on another machine."""

    def encode(self, frame: pd.DataFrame) -> tuple[NDArray[np.bool_], Batch]:
        """Mark the rows that count, and return arrays that hold those."""


class Statistic(ABC):
    """An exact sum over the rows, which never leaves the table. Those with one `encoding` object share a pass."""

    encoding: Encoding

    @abstractmethod
    def exact(self, batch: Batch, weights: Integers) -> Integers:
        """Sum each row's part times its weight. Integers of up to `SCALE` squared add up exactly, in floats too."""


class Query(Statistic):
    """A statistic that is answered with Gaussian noise."""

    purpose: str
    """For the account in release.json."""

    @property
    @abstractmethod
    def sensitivity(self) -> int:
        """The greatest L2 norm of one row's part. The answer is given in this unit."""


class Choice(ABC):
    """Scores that rest on a statistic. The answer is the place of a high one, by the exponential mechanism."""

    purpose: ClassVar[str]
    monotonic: ClassVar[bool]
    """Whether a row moves all the scores in the same direction."""
    statistic: Statistic

    @property
    @abstractmethod
    def sensitivity(self) -> int:
        """The most that a row of weight 1 moves a score."""

    @abstractmethod
    def scores(self, exact: Integers, unit_weight: int) -> Integers:
        """Score each option. `unit_weight` is what a unit's rows weigh together."""


@dataclass(frozen=True, eq=False)
class Counts(Query):
    """The rows in each cell of a table. A row adds 1 to one cell."""

    purpose: str
    encoding: Grid
    marginal: Marginal
    sensitivity = 1

    def exact(self, batch: Batch, weights: Integers) -> Integers:
        return count([self.marginal], batch[0], weights)[0]


@dataclass(frozen=True, eq=False)
class VectorSums(Query):
    """The rows' vectors, summed by group. Each is clipped to a length of 1, and adds to one group."""

    purpose: str
    encoding: Grid
    vectors: Callable[[Codes], tuple[Integers, Floats]]
    """A public rule that gives each row a group and a vector, from that row alone."""
    n_groups: int
    sensitivity: ClassVar[int] = SCALE

    def exact(self, batch: Batch, weights: Integers) -> Integers:
        groups, vectors = self.vectors(batch[0])
        clipped = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)
        whole = bounded(clipped, SCALE, SCALE**2).astype(np.float64)
        return rounded([self._sum(whole[groups == g], weights[groups == g]) for g in range(self.n_groups)])

    def _sum(self, vectors: Floats, weights: Integers) -> Floats:
        return weights @ vectors


class Scatters(VectorSums):
    """The same for the vectors' outer products, whose Frobenius norm is the vector's squared length."""

    sensitivity = SCALE**2

    def _sum(self, vectors: Floats, weights: Integers) -> Floats:
        return vectors.T @ (vectors * weights[:, None])


@dataclass(frozen=True, eq=False)
class Tables(Statistic):
    """Several tables of counts, flat and end to end, to choose among."""

    encoding: Grid
    marginals: Sequence[Marginal]

    def exact(self, batch: Batch, weights: Integers) -> Integers:
        return np.concatenate([table.ravel() for table in count(self.marginals, batch[0], weights)])

    @property
    def starts(self) -> Integers:
        return np.cumsum([0, *(marginal.size for marginal in self.marginals[:-1])])


@dataclass(frozen=True, eq=False)
class WorstMarginal(Choice):
    """Each table scores its L1 distance from what is expected, plus a bonus. A row moves that by 1, up or down."""

    statistic: Tables
    expected: Sequence[Floats]
    bonuses: Floats
    purpose, monotonic, sensitivity = "choice of marginals", False, 1

    def scores(self, exact: Integers, unit_weight: int) -> Integers:
        expected = rounded(np.concatenate([table.ravel() for table in self.expected]) * unit_weight)
        distances = np.add.reduceat(np.abs(exact - expected), self.statistic.starts)
        return distances + rounded(self.bonuses * unit_weight)


@dataclass(frozen=True, eq=False)
class BestPredictor(Choice):
    """Each table of an axis by class scores the rows that its best rule for telling one class gets right.

    A rule picks out cells: any of the unordered ones, and those on one side of a cut. A row of the class weighs 1
    less its share, and another row its share.
    """

    statistic: Tables
    n_ordered: Sequence[int]
    target: int
    share: float
    purpose, monotonic = "choice of columns", True

    @property
    def sensitivity(self) -> int:
        return max(self._share, SCALE - self._share)

    @property
    def _share(self) -> int:
        return int(np.clip(self.share * SCALE, 1, SCALE - 1))

    def scores(self, exact: Integers, unit_weight: int) -> Integers:
        tables = zip(np.split(exact, self.statistic.starts[1:]), self.statistic.marginals, strict=True)
        return np.array(
            [self._best(t.reshape(m.shape), self.n_ordered[p]) for p, (t, m) in enumerate(tables)]
        )

    def _best(self, table: Integers, n_ordered: int) -> int:
        inside = (SCALE - self._share) * table[:, self.target]
        outside = self._share * (table.sum(axis=1) - table[:, self.target])
        below = np.cumsum(np.append(0, (inside - outside)[:n_ordered]))
        cut = max(below.max(), (below[-1] - below).max())
        return int(outside.sum() + cut + (inside - outside)[n_ordered:].clip(0).sum())


def rounded(values: Any) -> Integers:
    return np.rint(values).astype(np.int64)


def bounded(vectors: Floats, scale: int, most: Any) -> Integers:
    """Scale vectors to integers, toward 0, and drop any whose squared length is above `most`.

    The bound is checked in integers, so it holds whatever the caller's rule and the rounding.
    """
    whole = (np.nan_to_num(vectors).clip(-1, 1) * scale).astype(np.int64)
    whole[(whole**2).sum(axis=1) > most] = 0
    return whole
