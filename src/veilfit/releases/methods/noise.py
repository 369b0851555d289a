"""The `noise` release: standardised attributes plus Gaussian noise (ASN; Agrawal and Srikant, 2000)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from veilfit.releases.method import Protected, check_option
from veilfit.releases.methods.scores import ScoreMethod, StandardMap, release_scores
from veilfit.storage.state import Stored
from veilfit.tables.dataset import Dataset
from veilfit.tables.features.encoding import pool_rare_categories
from veilfit.tables.formats.decimals import rounded
from veilfit.tables.schema import Schema


@dataclass(frozen=True)
class Noise(ScoreMethod):
    """The key standardises new rows and adds no noise, which would only make predictions worse."""

    name = "noise"
    trials = ({"sigma": 1.0}, {"sigma": 3.0})

    sigma: float = 1.0

    def __post_init__(self) -> None:
        check_option("sigma", self.sigma, 0, 1e6)

    def protect(self, dataset: Dataset, rng: np.random.Generator) -> Protected:
        dataset = pool_rare_categories(dataset)
        weakness = (
            "Much of the noise can be filtered out by the correlations between columns, and rare values stand "
            "out from it."
        )
        clean = release_scores(dataset, StandardMap.fit(dataset), weakness)

        def noisy() -> Iterator[pd.DataFrame]:
            for frame in clean.rows:
                scores = frame[clean.schema.names].to_numpy()
                scores = rounded(scores + rng.normal(0, self.sigma, scores.shape))
                scores = pd.DataFrame(scores, index=frame.index, columns=clean.schema.names, copy=False)
                yield pd.concat([scores, frame[[dataset.target.name]]], axis=1)

        return replace(clean, rows=noisy(), details={"noise_scale": float(self.sigma)})

    @classmethod
    def read_mapping(cls, stored: Stored, key_schema: Schema) -> StandardMap:
        return StandardMap.from_state(stored, key_schema)
