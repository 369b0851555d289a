"""Rows as the features that the private learner fits, and fitted coefficients as a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
    def of(cls, attributes: Sequence[Attribute], sloped: Schema) -> Self:
        """Return a basis with no kernel. The shapes together have a variance of 1."""
        if not attributes:
            none, curves = np.zeros((0, 0)), Curves(np.zeros(0), np.zeros(1, int))
            return cls((), curves, none, np.zeros(0, int), none, np.zeros(0), sloped)
        shares = np.concatenate([each.shares for each in attributes])
        blocks = [np.sqrt(each.weight) * each.shapes() for each in attributes]
        shapes = linalg.block_diag(*blocks)
        variances = shares @ shapes**2
        kept = np.sort(np.argsort(-variances)[: SIZES.shapes])
        owners = np.concatenate(
            [
                2 * place + (each.is_ordered & (np.arange(block.shape[1])[::-1] >= PRIOR.broad_shapes))
                for place, (each, block) in enumerate(zip(attributes, blocks, strict=True))
            ]
        )[kept]
        shapes = shapes[:, kept] / np.sqrt(variances[kept].sum() or 1)
        curves = Curves.of([each.knots for each in attributes])
        return cls(attributes, curves, shapes, owners, np.zeros((len(shares), 0)), np.zeros(0), sloped)

    def with_kernel(self, simulated: Floats, whitening: float, rng: np.random.Generator) -> Self:
        """Add waves with a variance of 1. `whitening`, from 0 to 1, stretches the axes along which rows vary little."""
        slots = self.curves.weights(simulated)
        coordinates = linalg.block_diag(*(each.coordinates() for each in self.attributes))
        points = slots @ coordinates
        if len(set(self.owners // 2)) < 2 or not points.any():
            return self
        variances, axes = linalg.eigh(points.T @ points / len(points))
        stretches = (variances + PRIOR.least_axis * variances.mean()) ** (-whitening / 2)
        bandwidth = min(PRIOR.bandwidth / np.sqrt(len(self.attributes)), PRIOR.widest_band)
        stretches *= np.sqrt(bandwidth / (variances @ stretches**2))
        angles = coordinates @ (axes * stretches) @ _orthogonal_normals(len(axes), SIZES.angles, rng)
        return replace(self, angles=angles, wave_means=_waves(slots, angles).mean(axis=0) / UNIT)

    @property
    def parts(self) -> Integers:
        """Number each feature's part: the constant, the kernel, the sparse columns, and then the `owners`."""
        sizes = len(self.wave_means), len(self.sloped)
        return np.concatenate([[0], 3 + self.owners, np.repeat([1, 2], sizes)])

    def covariance(self, simulated: Floats) -> Floats:
        """Return the dense features' second moments in some simulated rows."""
        if not self.attributes:
            return np.ones((1, 1))
        slots = self.curves.weights(simulated)
        waves = (_waves(slots, self.angles) / UNIT - self.wave_means) / self._wave_length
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

    def _project_dense(self, matrix: Floats, frame: pd.DataFrame) -> Iterator[Floats]:
        constant, effects, amplitudes = self._tables(matrix)
        if not self.attributes:
            yield np.tile(constant, (len(frame), 1))
            return
        slots = self.curves.weights(np.column_stack([each.values(frame) for each in self.attributes]))
        amplitudes = on_grid(amplitudes) / UNIT
        for start in range(0, max(len(frame), 1), _BLOCK_ROWS):
            block = slots[start : start + _BLOCK_ROWS]
            yield block @ effects + _waves(block, self.angles) @ amplitudes + constant


def _waves(slots: Any, angles: Floats) -> Floats:
    """Return rows' cosines and sines as integers, whose products `on_grid` makes exact."""
    angles = (slots @ angles).astype(np.float32)
    return np.rint(np.hstack([np.cos(angles), np.sin(angles)]) * UNIT).astype(np.float64)


def _orthogonal_normals(width: int, count: int, rng: np.random.Generator) -> Floats:
    """Draw standard normal columns in orthogonal sets, which approximate a kernel better than independent ones."""
    sets = [
        linalg.qr(rng.normal(size=(width, min(width, count))), mode="economic")[0]
        for _ in range(0, count, width)
    ]
    return np.hstack(sets)[:, :count] * np.sqrt(rng.chisquare(width, count))
