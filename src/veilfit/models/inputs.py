"""Typed rows as the matrix that a classifier takes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.arrays import sparse
from veilfit.releases.forms import Decoder
from veilfit.storage.columns import encoding_state, read_encoding
from veilfit.storage.state import State, Stored
from veilfit.tables import limits
from veilfit.tables.features.direct import DirectReader
from veilfit.tables.features.encoding import Encoding, encoded_width
from veilfit.tables.features.mixed import Features
from veilfit.tables.schema import Schema

MOST_VALUES = 500_000_000
"""Training holds the rows in memory, at about 24 bytes for each value."""


@dataclass(frozen=True, eq=False)
class CodedInput:
    """For trees, which take category codes and missing values as they are."""

    schema: Schema

    @property
    def width(self) -> int:
        return len(self.schema)

    def matrix(self, frame: pd.DataFrame) -> Any:
        return Features.of(self.schema, frame).values

    @cached_property
    def direct(self) -> DirectReader:
        return DirectReader(self.schema)

    def to_state(self) -> State:
        return {"kind": "coded"}


@dataclass(frozen=True, eq=False)
class ScaledInput:
    """For classifiers that measure distances: indicators as they are, and numbers on a common scale."""

    encoding: Encoding
    centre: NDArray[np.float64]
    scale: NDArray[np.float64]
    """0 for a column that never varied in training. It is ignored, or any other value would seem far away."""

    @classmethod
    def fit(cls, schema: Schema, frame: pd.DataFrame, *, one_scale: bool) -> "ScaledInput":
        """With `one_scale`, the columns are already comparable, and their relative sizes carry meaning."""
        from veilfit.learners.pca.moments import Moments, divisor  # Prediction does without it.

        encoding = Encoding.of(schema, frame)
        matrix = encoding.encode(frame)
        if schema.is_sparse:
            # Centring would fill the zeros in.
            return cls(encoding, np.zeros(encoding.width), abs(matrix).max(axis=0).toarray().ravel())
        centre, scale = np.zeros(encoding.width), np.ones(encoding.width)
        for column, block in encoding.blocks():
            if column.kind not in ("category", "boolean"):
                moments = Moments.of(matrix[:, [block.start]])
                centre[block.start], scale[block.start] = moments.mean[0], divisor(moments.std)[0]
        common = np.sqrt(np.mean(scale**2)) if one_scale else scale
        return cls(encoding, centre, np.where(matrix.max(axis=0) > matrix.min(axis=0), common, 0.0))

    @property
    def width(self) -> int:
        return self.encoding.width

    def matrix(self, frame: pd.DataFrame) -> Any:
        matrix, scale = self.encoding.encode(frame), np.where(self.scale > 0, self.scale, np.inf)
        if sparse.issparse(matrix):
            matrix.data /= scale[matrix.indices]
        else:
            matrix -= self.centre
            matrix /= scale
        return matrix

    def to_state(self) -> State:
        return {"kind": "scaled", **encoding_state(self.encoding), "centre": self.centre, "scale": self.scale}


Input = CodedInput | ScaledInput


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Typed rows, encoded only in the ways that a classifier asks for."""

    given: Schema
    rows: pd.DataFrame
    decoder: Decoder | None
    one_scale: bool

    @property
    def schema(self) -> Schema:
        return self.decoder.schema if self.decoder else self.given

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.decoder.apply(self.rows) if self.decoder else self.rows

    @cached_property
    def features(self) -> Features:
        if self.decoder is None:
            return Features.of(self.schema, self.rows)
        categories = tuple(column.categories or None for column in self.schema)
        return Features(self.decoder.matrix(self.rows), categories, tuple(self.schema.names))

    @cached_property
    def _scaled(self) -> ScaledInput:
        n_values = 0 if self.schema.is_sparse else len(self.rows) * encoded_width(self.schema)
        limits.check(
            n_values, MOST_VALUES, "The encoded table", "values", "Use --classifier boost or proportion."
        )
        return ScaledInput.fit(self.schema, self.frame, one_scale=self.one_scale)

    def input(self, kind: str) -> Input:
        return CodedInput(self.schema) if kind == "coded" else self._scaled

    def matrix(self, kind: str) -> Any:
        return self.features if kind == "coded" else self._scaled.matrix(self.frame)


def read_input(stored: Stored, schema: Schema, kind: str) -> Input:
    stored.text("kind", (kind,))
    stored.require(
        all(c.categories is not None for c in schema if c.is_category), "a column lacks its categories"
    )
    if kind == "coded":
        return CodedInput(schema)
    encoding = read_encoding(stored, schema)
    scale = stored.floats("scale", (encoding.width,))
    stored.require((scale >= 0).all(), "a column's scale is negative")
    return ScaledInput(encoding, stored.floats("centre", (encoding.width,)), scale)
