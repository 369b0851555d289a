"""What the methods share that publish an affine function of each encoded row."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.errors import InputError
from veilfit.learners.pca.moments import Moments, dense, divisor
from veilfit.learners.threads import one_blas_thread
from veilfit.privacy.guarantee import Guarantee
from veilfit.releases import forms
from veilfit.releases.method import Method, Protected
from veilfit.storage.columns import encoding_state, read_encoding
from veilfit.storage.state import State, Stored
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.features.encoding import NARROW, Encoding, encoded_width
from veilfit.tables.formats.decimals import rounded
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import Source

T = TypeVar("T")

_BATCH_CELLS = 250_000_000


@dataclass(frozen=True, eq=False)
class ScoreMap(ABC):
    """Encodes rows, and gives their scores in columns whose names say nothing of the attributes."""

    prefix: ClassVar[str]
    encoding: Encoding
    rounds: bool = field(default=True, kw_only=True)
    """Whether to round as the release was, since a tree may split at exactly a released value. Format 1 did not."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of scores."""

    @abstractmethod
    def scores(self, encoded: Any) -> NDArray[np.float64]:
        """Apply the affine function to a dense or sparse matrix of encoded rows."""

    def score_blocks(self, frame: pd.DataFrame) -> Iterator[NDArray[np.float64]]:
        return map(self.scores, self.encoding.encode_in_blocks(frame))

    def to_state(self) -> State:
        return {**encoding_state(self.encoding), "rounds": self.rounds or None}

    @cached_property
    def schema(self) -> Schema:
        return Schema(tuple(Column(f"{self.prefix}{index + 1}", "number") for index in range(self.width)))

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give the scores to nine decimals. They are in standard deviations, so further digits tell nothing."""
        remedy = "Use --method pca with --max-components."
        limits.check(len(frame) * self.width, _BATCH_CELLS, "One batch of the release", "cells", remedy)
        scores, start = np.empty((len(frame), self.width), order="F"), 0
        for block in self.score_blocks(frame):
            scores[start : (start := start + len(block))] = rounded(block) if self.rounds else block
        return pd.DataFrame(scores, columns=self.schema.names, copy=False)


@dataclass(frozen=True, eq=False)
class StandardMap(ScoreMap):
    """Standardises each encoded column."""

    prefix = "z"
    mean: NDArray[np.float64]
    scale: NDArray[np.float64]

    @classmethod
    def fit(cls, dataset: Dataset) -> "StandardMap":
        return cls.fit_varying(dataset)[0]

    @classmethod
    def fit_varying(cls, dataset: Dataset) -> tuple["StandardMap", NDArray[np.int64]]:
        """Return the map, and the encoded columns that are not constant."""
        width = encoded_width(dataset.schema)
        limits.check(width, limits.COLUMNS, "The encoded table", "columns", "Use --method pca.")
        encoding, moments = fit_moments(dataset)
        return cls(encoding, moments.mean, divisor(moments.std)), np.flatnonzero(moments.std > 0)

    @property
    def width(self) -> int:
        return self.encoding.width

    def scores(self, encoded: Any) -> NDArray[np.float64]:
        scores = dense(encoded) - self.mean
        scores /= self.scale
        return scores

    def to_state(self) -> State:
        return {**super().to_state(), "mean": self.mean, "scale": self.scale}

    @classmethod
    def from_state(cls, stored: Stored, schema: Schema) -> "StandardMap":
        encoding = read_encoding(stored, schema)
        scale = stored.floats("scale", (encoding.width,))
        stored.require((scale > 0).all(), "a column's scale is not positive")
        return cls(encoding, stored.floats("mean", (encoding.width,)), scale, rounds=stored.has("rounds"))


@dataclass(frozen=True)
class ScoreMethod(Method):
    """A method that measures the columns in one pass, and publishes each row's scores in another."""

    form = forms.SCORES

    def read(self, source: Source, label: str | None) -> Dataset:
        return super().read(source.spooled(), label)


def _mapped(dataset: Dataset, function: Callable[[pd.DataFrame], T], description: str) -> Iterator[T]:
    """Do as `Dataset.map`, leaving the cores to the batches' threads unless the table is wide."""
    with one_blas_thread() if encoded_width(dataset.schema) <= NARROW else nullcontext():
        yield from dataset.map(function, description)


def _moments(encoding: Encoding, frame: pd.DataFrame) -> Moments:
    return reduce(Moments.merge, map(Moments.of, encoding.encode_in_blocks(frame)))


def fit_moments(dataset: Dataset) -> tuple[Encoding, Moments]:
    """Return a table's encoding, and the moments of its encoded rows."""
    encoding = Encoding.fit(dataset, only_gaps=True)
    moments = reduce(Moments.merge, _mapped(dataset, partial(_moments, encoding), "Measuring the columns"))
    return encoding.completed(moments.mean), moments


def release_scores(dataset: Dataset, mapping: ScoreMap, weakness: str) -> Protected:
    """Publish each row's scores with its label. `weakness` says how the attributes can be recovered."""
    label = dataset.target
    if label.name in mapping.schema.names:
        raise InputError(f'The label is named "{label.name}", like a column of the release. Rename it.')
    terms = f"{weakness} Each person's label is published as it is. Treat the release as personal data."
    return Protected(
        rows=_mapped(dataset, partial(forms.with_label, mapping, label.name), "Transforming"),
        n_rows=dataset.n_rows,
        schema=mapping.schema,
        label=label,
        guarantee=Guarantee("none", terms=terms),
        key_schema=dataset.schema,
        mapping=mapping,
    )
