"""Affine maps between encoded rows and scores, and the rounding of encoded rows to valid values."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from veilfit.leakage.statistics import Floats
from veilfit.tables.features.encoding import Encoding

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


def encode(encoding: Encoding, values: Floats) -> Floats:
    """Encode rows given as `Schema.numbers`, in the layout of `Encoding.encode`."""
    encoded = np.zeros((len(values), encoding.width))
    for (column, block), numbers in zip(encoding.blocks(), values.T, strict=True):
        if column.is_category:
            absent = ~(numbers < len(column.categories or ()))
            encoded[np.flatnonzero(~absent), block.start + numbers[~absent].astype(np.int64)] = 1
        else:
            absent = np.isnan(numbers)
            encoded[:, block.start] = np.where(absent, encoding.means.get(column.name, 0.0), numbers)
        if column.has_missing:
            encoded[:, block.stop - 1] = absent
    return encoded


def decode(encoding: Encoding, decoder: Affine, scores: Floats) -> Floats:
    """Map scores to encoded rows, and round those to valid values."""
    values, step = np.empty((len(scores), len(encoding.schema))), max(_BLOCK_CELLS // encoding.width, 1)
    for start in range(0, len(scores), step):
        encoded = decoder(scores[start : start + step])
        for place, (column, block) in enumerate(encoding.blocks()):
            if column.is_category:
                best = encoded[:, block].argmax(axis=1)
                numbers = np.where(best < len(column.categories or ()), best, np.nan)
            else:
                numbers = np.rint(encoded[:, block.start]) if column.is_whole else encoded[:, block.start]
                numbers = numbers.clip(0, 1) if column.kind == "boolean" else numbers
                if column.has_missing:
                    numbers = np.where(encoded[:, block.stop - 1] > 0.5, np.nan, numbers)
            values[start : start + step, place] = numbers
    return values
