"""Rows as the features that the private learner fits, and fitted coefficients as a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from veilfit.arrays import Floats, Integers
from veilfit.learners.additive.curves import Curves
from veilfit.learners.fourier import FourierModel, unit_rows
from veilfit.privacy.gradients import UNIT, on_grid
from veilfit.synthesis.learner.attributes import Attribute
from veilfit.synthesis.learner.tuning import PRIOR, SIZES
from veilfit.tables.features.mixed import Features
from veilfit.tables.schema import Schema

_BLOCK_ROWS = 512


class Basis(Protocol):
    """Dense features, of which the first is 1, and then sparse ones."""

    def project(self, matrix: Any, frame: pd.DataFrame) -> Iterator[Any]:
        """Yield the rows' features times a matrix, in blocks. Each row's result rests on that row alone."""


def simulated_slots(attributes: Sequence[Attribute], rng: np.random.Generator) -> Floats:
    """Draw rows' values as if the columns were independent, with each slot close to its share."""
    quantiles = (np.arange(SIZES.simulated_rows) + 0.5) / SIZES.simulated_rows
    columns = [
        np.append(each.knots, np.nan)[each.shares[:-1].cumsum().searchsorted(quantiles)]
        for each in attributes
    ]
    return rng.permuted(np.reshape(columns, (len(columns), len(quantiles))), axis=1).T


@dataclass(frozen=True, eq=False)
class FourierBasis:
    """The constant, each attribute's shapes, the cosines and sines of some angles, and the sparse columns."""

    attributes: Sequence[Attribute]
    curves: Curves
    shapes: Floats
    """By slot."""
    owners: Integers
    """For each shape, twice its attribute's place, plus 1 for a fine detail of a curve."""
    angles: Floats
    wave_means: Floats
    sloped: Schema

    @classmethod
    def of(cls, attributes: Sequence[Attribute], sloped: Schema, rng: np.random.Generator) -> Self:
        """The shapes together have a variance of 1, and so have the waves before they are centred."""
        if not attributes:
            none = np.zeros((0, 0))
            return cls(
                (), Curves(np.zeros(0), np.zeros(1, int)), none, np.zeros(0, int), none, np.zeros(0), sloped
            )
        shares = np.concatenate([each.shares for each in attributes])
        blocks = [each.shapes() for each in attributes]
        shapes = linalg.block_diag(*blocks)
        variances = shares @ shapes**2
        kept = np.sort(np.argsort(-variances)[: SIZES.shapes])
        owners = np.concatenate(
            [
                2 * place + (each.is_ordered & (np.arange(block.shape[1])[::-1] >= PRIOR.broad_shapes))
                for place, (each, block) in enumerate(zip(attributes, blocks, strict=True))
            ]
        )[kept]

        coordinates = linalg.block_diag(*(each.coordinates() for each in attributes))
        spread = shares @ (coordinates**2).sum(axis=1)
        n_angles = SIZES.angles if len(set(owners // 2)) > 1 and spread > 0 and not len(sloped) else 0
        directions = _orthogonal_normals(coordinates.shape[1], n_angles, rng)
        bandwidth = min(PRIOR.bandwidth / np.sqrt(len(attributes)), PRIOR.widest_band)
        angles = coordinates @ directions * np.sqrt(bandwidth / (spread or 1))
        curves = Curves.of([each.knots for each in attributes])
        means = np.add.reduceat(shares[:, None] * np.exp(1j * angles), curves.slot_starts[:-1]).prod(axis=0)
        shapes = shapes[:, kept] / np.sqrt(variances[kept].sum() or 1)
        return cls(attributes, curves, shapes, owners, angles, np.append(means.real, means.imag), sloped)

    @property
    def parts(self) -> Integers:
        """Number each feature's part: the constant, the kernel, the sparse columns, and then the `owners`."""
        sizes = len(self.wave_means), len(self.sloped)
        return np.concatenate([[0], 3 + self.owners, np.repeat([1, 2], sizes)])

    def covariance(self, rng: np.random.Generator) -> Floats:
        """Return the dense features' second moments, if the columns were independent."""
        if not self.attributes:
            return np.ones((1, 1))
        slots = self.curves.weights(simulated_slots(self.attributes, rng))
        waves = (self._waves(slots) / UNIT - self.wave_means) / self._wave_length
        rows = np.hstack([np.ones((len(waves), 1)), slots @ self.shapes, waves], dtype=np.float32)
        return (rows.T @ rows).astype(np.float64) / len(rows)

    def project(self, matrix: Any, frame: pd.DataFrame) -> Iterator[Any]:
        if not len(self.sloped):
            yield from self._project_dense(matrix, frame)
            return
        n_dense = matrix.shape[0] - len(self.sloped)
        used = np.unique(matrix[:n_dense].indices)
        dense = np.vstack(list(self._project_dense(matrix[:n_dense][:, used].toarray(), frame)))
        spread = sparse.csr_array(dense) @ sparse.eye_array(matrix.shape[1], format="csr")[used]
        yield spread + unit_rows(Features.of(self.sloped, frame).values) @ matrix[n_dense:]

    def model(self, coefficients: Floats, curved: Integers, sloped: Integers) -> FourierModel:
        """`curved` and `sloped` are the places of those columns in the model's rows."""
        intercepts, effects, amplitudes = self._tables(coefficients)
        slopes = coefficients[len(coefficients) - len(sloped) :]
        return FourierModel(intercepts, curved, self.curves, effects, self.angles, amplitudes, sloped, slopes)

    @property
    def _wave_length(self) -> float:
        return float(np.sqrt(len(self.wave_means) / 2 - self.wave_means @ self.wave_means)) or 1.0

    def _tables(self, matrix: Floats) -> tuple[Floats, Floats, Floats]:
        """Restate the dense features' coefficients as those of 1, of the slots, and of the plain waves."""
        additive, waves, _ = np.split(matrix[1:], np.cumsum([len(self.owners), len(self.wave_means)]))
        amplitudes = waves / self._wave_length
        return matrix[0] - self.wave_means @ amplitudes, self.shapes @ additive, amplitudes

    def _waves(self, slots: Any) -> Floats:
        """Return the cosines and sines as integers, whose products `on_grid` makes exact."""
        angles = (slots @ self.angles).astype(np.float32)
        return np.rint(np.hstack([np.cos(angles), np.sin(angles)]) * UNIT).astype(np.float64)

    def _project_dense(self, matrix: Floats, frame: pd.DataFrame) -> Iterator[Floats]:
        constant, effects, amplitudes = self._tables(matrix)
        if not self.attributes:
            yield np.tile(constant, (len(frame), 1))
            return
        slots = self.curves.weights(np.column_stack([each.values(frame) for each in self.attributes]))
        amplitudes = on_grid(amplitudes) / UNIT
        for start in range(0, max(len(frame), 1), _BLOCK_ROWS):
            block = slots[start : start + _BLOCK_ROWS]
            yield block @ effects + self._waves(block) @ amplitudes + constant


def _orthogonal_normals(width: int, count: int, rng: np.random.Generator) -> Floats:
    """Draw standard normal columns in orthogonal sets, which approximate a kernel better than independent ones."""
    if not count:
        return np.zeros((width, 0))
    sets = [
        linalg.qr(rng.normal(size=(width, min(width, count))), mode="economic")[0]
        for _ in range(0, count, width)
    ]
    return np.hstack(sets)[:, :count] * np.sqrt(rng.chisquare(width, count))
