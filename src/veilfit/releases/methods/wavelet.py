"""The `wavelet` release: each row's approximation coefficients (WT; Bapna and Gangopadhyay, 2006)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pywt
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, suggestion
from veilfit.releases.method import Protected, check_option
from veilfit.releases.methods.scores import ScoreMap, ScoreMethod, StandardMap, release_scores
from veilfit.storage.state import State, Stored
from veilfit.tables.dataset import Dataset
from veilfit.tables.features.encoding import pool_rare_categories
from veilfit.tables.schema import Schema


def _deepest_level(width: int) -> int:
    return math.ceil(math.log2(width))


@dataclass(frozen=True, eq=False)
class WaveletMap(ScoreMap):
    """Filters a standardised row, read as a periodic signal, and halves its length at each level."""

    prefix = "w"
    standard: StandardMap
    low_pass: NDArray[np.float64]
    level: int
    varying: NDArray[np.int64] | None
    """The encoded columns that form the signal. Beside a constant one, a column would be its own coefficient.

    None in a key of format 1, whose signal has every column and repeats its last to reach an even length.
    """

    @property
    def width(self) -> int:
        return math.ceil((self.encoding.width if self.varying is None else len(self.varying)) / 2**self.level)

    def scores(self, encoded: Any) -> NDArray[np.float64]:
        # The key holds the filter itself, so it does not depend on PyWavelets' list of names.
        wavelet = pywt.Wavelet(filter_bank=[self.low_pass.tolist()] * 4)
        coefficients = self.standard.scores(encoded)
        if self.varying is not None:
            coefficients = coefficients[:, self.varying]
        for _ in range(self.level):
            if self.varying is not None and coefficients.shape[1] % 2:
                # PyWavelets would pair the last column with itself.
                coefficients = np.column_stack([coefficients, coefficients[:, 0]])
            coefficients, _ = pywt.dwt(coefficients, wavelet, mode="periodization", axis=1)
        return coefficients

    def to_state(self) -> State:
        return {
            **self.standard.to_state(),
            "low_pass": self.low_pass,
            "level": self.level,
            "varying": self.varying,
        }


@dataclass(frozen=True)
class Wavelet(ScoreMethod):
    name = "wavelet"
    draws = False
    trials = ({"level": 1}, {"level": 2})

    wavelet: str = "haar"
    level: int = 1

    def __post_init__(self) -> None:
        check_option("level", self.level, 1, whole=True)
        if self.wavelet not in (known := pywt.wavelist(kind="discrete")):
            raise InputError(f'There is no wavelet "{self.wavelet}". {suggestion(str(self.wavelet), known)}')

    def protect(self, dataset: Dataset, rng: np.random.Generator) -> Protected:
        dataset = pool_rare_categories(dataset)
        standard, varying = StandardMap.fit_varying(dataset)
        if self.level > (deepest := _deepest_level(max(len(varying), 1))):
            remedy = f"--level can be at most {deepest}" if deepest else "a wavelet needs at least two"
            raise InputError(f"The encoded table has {counted(len(varying), 'varying column')}, so {remedy}.")
        low_pass = np.array(pywt.Wavelet(self.wavelet).dec_lo)
        weakness = (
            "Each coefficient mixes only a few neighbouring columns, so categories can often be read straight "
            "from it, and the key or some known rows reveal more."
        )
        return release_scores(
            dataset, WaveletMap(standard.encoding, standard, low_pass, int(self.level), varying), weakness
        )

    @classmethod
    def read_mapping(cls, stored: Stored, key_schema: Schema) -> WaveletMap:
        standard, low_pass = StandardMap.from_state(stored, key_schema), stored.floats("low_pass", (None,))
        stored.require(
            2 <= len(low_pass) <= 1024 and len(low_pass) % 2 == 0, "its filter has an impossible length"
        )
        level = stored.integer("level", 1, _deepest_level(standard.width))
        varying = (
            stored.integers("varying", (None,), 0, standard.width - 1) if stored.has("varying") else None
        )
        stored.require(varying is None or len(varying) > 1, "its signal has no columns")
        return WaveletMap(standard.encoding, standard, low_pass, level, varying, rounds=standard.rounds)
