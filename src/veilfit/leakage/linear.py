"""Affine maps between encoded rows and scores, and the rounding of encoded rows to valid values."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg

from veilfit.leakage.statistics import Floats
from veilfit.learners.pca.moments import dense
from veilfit.tables.features.encoding import Encoding
from veilfit.tables.schema import Column, Schema

_PENALTIES = 10.0 ** np.arange(-8, 2.5, 0.5)
_BLOCK_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Affine:
    origin: Floats
    weights: Floats
    centre: Floats

    def __call__(self, rows: Floats) -> Floats:
        return (rows - self.origin) @ self.weights + self.centre


def deviations(rows: Floats) -> Floats:
    spread = rows.std(axis=0)
    return np.where(spread > 1e-12 * np.abs(rows).max(axis=0), spread, 1.0)


def regress(inputs: Floats, outputs: Floats, noise: float = 0.0) -> Affine:
    """Fit a ridge regression whose penalty is chosen by leaving each row out.

    With `noise`, it will be applied to inputs that carry noise of that deviation, which these do not. That
    gives the Bayes linear estimate: each principal direction is shrunk by its share of signal.
    """
    origin, centre, n_rows = inputs.mean(axis=0), outputs.mean(axis=0), len(inputs)
    left, sizes, right = linalg.svd(inputs - origin, full_matrices=False, lapack_driver="gesvd")
    wanted = (outputs - centre) / deviations(outputs)
    along, power = left.T @ wanted, sizes**2

    def left_out_error(penalty: float) -> float:
        kept = power / (power + penalty)
        freedom = np.maximum(1 - 1 / n_rows - left**2 @ kept, 1e-12)
        return float(np.abs((wanted - (left * kept) @ along) / freedom[:, None]).mean())

    scale = max(float(power.mean()), 1e-300)
    penalty = n_rows * noise**2 if noise else min(_PENALTIES * scale, key=left_out_error)
    return Affine(origin, (right.T * (sizes / (power + penalty))) @ (left.T @ (outputs - centre)), centre)


@dataclass(frozen=True, eq=False)
class Codec:
    """Between rows as the `Schema.numbers` of `schema` and an encoding, which may know fewer categories."""

    encoding: Encoding
    schema: Schema

    def encode(self, values: Floats) -> Floats:
        return dense(self.encoding.encode(self.schema.from_numbers(values)))

    def decode(self, decoder: Affine, scores: Floats) -> Floats:
        """Map scores to encoded rows, and round those to valid values."""
        values = np.full((len(scores), len(self.schema)), np.nan)
        places = {name: place for place, name in enumerate(self.schema.names)}
        step = max(_BLOCK_CELLS // self.encoding.width, 1)
        for start in range(0, len(scores), step):
            encoded = decoder(scores[start : start + step])
            for column, block in self.encoding.blocks():
                values[start : start + step, places[column.name]] = self._rounded(column, encoded[:, block])
        return values

    def _rounded(self, column: Column, encoded: Floats) -> Floats:
        if column.is_category:
            known = pd.Index(self.schema[column.name].categories or (), dtype=object)
            codes = np.append(known.get_indexer(list(column.categories or ())), -1)[encoded.argmax(axis=1)]
            return np.where(codes < 0, np.nan, codes)
        numbers = np.rint(encoded[:, 0]) if column.is_whole else encoded[:, 0]
        numbers = numbers.clip(0, 1) if column.kind == "boolean" else numbers
        return np.where(encoded[:, -1] > 0.5, np.nan, numbers) if column.has_missing else numbers
