"""The `pca` release: principal-component scores (CPPPCA; Yuan, Yang, Zhang and Yu, 2014)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, suggestion, warn
from veilfit.learners.pca.eigen import SOLVERS, Projection, principal_axes
from veilfit.releases.method import Protected, check_option
from veilfit.releases.methods.scores import ScoreMap, ScoreMethod, fit_moments, release_scores
from veilfit.storage.columns import read_encoding
from veilfit.storage.state import State, Stored
from veilfit.tables.dataset import Dataset
from veilfit.tables.features.encoding import pool_rare_categories
from veilfit.tables.schema import Schema

_BLOCK_CELLS = 2**17
"""Scores that stay in a core's cache."""


@dataclass(frozen=True, eq=False)
class ComponentMap(ScoreMap):
    prefix = "pc"
    projection: Projection

    @property
    def width(self) -> int:
        return len(self.projection.eigenvalues)

    def scores(self, encoded: Any) -> NDArray[np.float64]:
        return self.projection.transform(encoded)

    def score_blocks(self, frame: pd.DataFrame) -> Iterator[NDArray[np.float64]]:
        if not self.encoding.is_mostly_indicators():
            yield from super().score_blocks(frame)
            return
        # Numbers are centred first, so that a large mean costs no digits. Indicators are centred by a shift.
        projection, numbers = (
            self.projection,
            [b.start for c, b in self.encoding.blocks() if not c.is_category],
        )
        loadings = np.ascontiguousarray((projection.components / projection.scale).T)
        shift = np.delete(projection.mean, numbers) @ np.delete(loadings, numbers, axis=0)
        rows, step = self.encoding.encode_sparsely(frame, projection.mean), max(_BLOCK_CELLS // self.width, 1)
        for start in range(0, len(frame), step):
            scores = rows[start : start + step] @ loadings
            scores -= shift
            yield scores

    def to_state(self) -> State:
        return {**super().to_state(), "projection": self.projection.to_state()}


@dataclass(frozen=True)
class Pca(ScoreMethod):
    name = "pca"
    draws = False
    trials = ({"threshold": 0.85}, {"threshold": 0.5})

    threshold: float = 0.85
    max_components: int | None = None
    solver: str = "eigh"

    def __post_init__(self) -> None:
        check_option("threshold", self.threshold, 0, 1)
        if self.max_components is not None:
            check_option("max_components", self.max_components, 1, whole=True)
        if self.solver not in SOLVERS:
            raise InputError(f'There is no solver "{self.solver}". {suggestion(str(self.solver), SOLVERS)}')

    def protect(self, dataset: Dataset, rng: np.random.Generator) -> Protected:
        dataset = pool_rare_categories(dataset)
        encoding, moments = fit_moments(dataset)
        mapping = ComponentMap(
            encoding, principal_axes(moments, self.threshold, self.max_components, self.solver)
        )
        if mapping.width == mapping.projection.rank:
            warn(
                "This release keeps every component, so it is only a rotation of the table and hides nothing. "
                "Lower --threshold, or set --max-components."
            )
        weakness = (
            "Most attributes can be recovered from the scores by anyone who has the key, some rows with their "
            "scores, or other people's rows from the same population."
        )
        share = mapping.projection.eigenvalues.sum() / (moments.std > 0).sum()
        note = f"Kept {counted(mapping.width, 'component')} of {encoding.width:,}, with {share:.0%} of the variance."
        return replace(release_scores(dataset, mapping, weakness), notes=(note,))

    @classmethod
    def read_mapping(cls, stored: Stored, key_schema: Schema) -> ComponentMap:
        encoding = read_encoding(stored, key_schema)
        projection = Projection.from_state(stored.child("projection"), encoding.width)
        return ComponentMap(encoding, projection, rounds=stored.has("rounds"))
