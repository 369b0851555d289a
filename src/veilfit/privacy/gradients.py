"""The private learner's questions: sums of each row's features times factors, such as its residuals.

A row's features and its factors each become an integer vector whose length is checked. Their outer product has
the product of those lengths, so the bound holds for any rule that looks at one row alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from veilfit.arrays import Floats, Integers, Mask
from veilfit.privacy.axes import Levels
from veilfit.privacy.queries import Batch, Query

UNIT = 2**14
"""The length of a unit vector, in integers."""
_BLOCK = 512
"""So few rows stay in the processor's cache, and their weighted sums are exact in floating point."""


@dataclass(frozen=True, eq=False)
class Vectors:
    """Each row's features, shortened to a length of at most 1. A row of no known class does not count."""

    features: Callable[[pd.DataFrame], Iterator[Any]]
    """A public rule that yields the rows' vectors in blocks, each vector from its own row alone."""
    classes: Levels
    width: int

    def encode(self, frame: pd.DataFrame) -> tuple[Mask, Batch]:
        labels = self.classes.cells(frame)
        kept = labels < len(self.classes.names)
        blocks, lengths = zip(*map(_unit_vectors, self.features(frame)), strict=True)
        rows: Any = (
            sparse.vstack(blocks, "csr")[kept] if sparse.issparse(blocks[0]) else np.vstack(blocks)[kept]
        )
        arrays = (rows.data, rows.indices, rows.indptr) if sparse.issparse(rows) else (rows,)
        return kept, (labels[kept], np.concatenate(lengths)[kept], *arrays)

    def blocks(self, batch: Batch) -> Iterator[tuple[slice, Any]]:
        """Yield runs of a batch's rows, with their integer vectors as floats. There is one run at least."""
        labels, _, *arrays = batch
        if len(arrays) > 1:
            yield slice(None), sparse.csr_array(tuple(arrays), (len(labels), self.width), dtype=np.float64)
            return
        for start in range(0, max(len(labels), 1), _BLOCK):
            yield (run := slice(start, start + _BLOCK)), arrays[0][run].astype(np.float64)


@dataclass(frozen=True, eq=False)
class Gradient(Query):
    """The sum of each row's vector times its factors. The answer has a row for each feature."""

    purpose: str
    encoding: Vectors
    coefficients: Floats
    factors: Callable[[Floats, Integers, Floats], Floats]
    """A public rule from a row's scores, its class, and what its vector was divided by. Clipped to a length of 1."""
    sensitivity: ClassVar[int] = UNIT**2

    def exact(self, batch: Batch, weights: Integers) -> Integers:
        labels, lengths, *_ = batch
        total: Any = 0
        coefficients = on_grid(self.coefficients) / UNIT
        for run, vectors in self.encoding.blocks(batch):
            scores = vectors @ coefficients * lengths[run, None]
            factors, _ = _unit_vectors(self.factors(scores, labels[run], lengths[run]))
            total = total + self._sum(vectors, factors.astype(np.float64), weights[run, None])
        return total

    def _sum(self, vectors: Any, factors: Floats, weights: Integers) -> Integers:
        return (vectors.T @ (factors * weights)).astype(np.int64)


class FactorSums(Gradient):
    """The sum of the factors alone, such as the rows' losses."""

    sensitivity = UNIT

    def _sum(self, vectors: Any, factors: Floats, weights: Integers) -> Integers:
        return (factors * weights).sum(axis=0).astype(np.int64)


class Curvature(Gradient):
    """For each factor, the upper triangle of the sum of each dense vector's outer product times that factor.

    The whole product has the vector's squared length as its norm. Each entry off the diagonal stands for two, so
    it may count 7/5 times, which is below the root of 2. Fewer bits keep the sums within 64.
    """

    sensitivity = 5 * (UNIT // 32) ** 3
    OFF_DIAGONAL: ClassVar[float] = 7 / 5

    def _sum(self, vectors: Any, factors: Floats, weights: Integers) -> Integers:
        vectors, factors = np.trunc(vectors / 32), np.trunc(factors / 32)
        rows, columns = np.triu_indices(vectors.shape[1])
        sums = [((vectors * each[:, None]).T @ vectors)[rows, columns] for each in (factors * weights).T]
        return np.array(sums).astype(np.int64) * np.where(rows == columns, 5, 7)


def on_grid(matrix: Floats) -> Floats:
    """Round each column to 24 bits of its largest value.

    Its product with integers of up to `UNIT` is then exact. A rounded product would depend on the order in which
    the linear algebra library adds, and so on a row's place among the others.
    """
    steps = np.ldexp(1.0, np.frexp(np.abs(matrix).max(axis=0, initial=1e-30))[1] - 24)
    return np.rint(matrix / steps) * steps


def _unit_vectors(vectors: Any) -> tuple[Any, Floats]:
    """Return integer vectors no longer than `UNIT`, and what each was divided by to reach a length of 1."""
    is_sparse = sparse.issparse(vectors)
    # Rounding moves each entry by up to a half, and this leaves room for that.
    room = 1 - np.sqrt(np.diff(vectors.indptr) if is_sparse else vectors.shape[1]) / (2 * UNIT)
    with np.errstate(all="ignore"):
        lengths = np.fmax(np.sqrt(_squares(vectors)) / room, 1)
        scaled = vectors * (UNIT / lengths)[:, None]
        whole = sparse.csr_array(scaled).rint() if is_sparse else np.rint(scaled, out=scaled)
    return _within(whole, UNIT).astype(np.int16), np.fmin(lengths, 1e100)


def _within(whole: Any, length: int) -> Any:
    """Zero each vector that is too long or not finite. The check is on integers, so it holds whatever came before."""
    fits = _squares(whole) <= length**2
    if sparse.issparse(whole):
        whole.data[~np.repeat(fits, np.diff(whole.indptr))] = 0
    else:
        whole[~fits] = 0
    return whole


def _squares(vectors: Any) -> Floats:
    if sparse.issparse(vectors):
        return vectors.power(2) @ np.ones(vectors.shape[1])
    return np.square(vectors, order="C").sum(axis=1)
