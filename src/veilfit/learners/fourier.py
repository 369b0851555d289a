"""The private learner's stored model: curves, a Gaussian kernel that holds no row, and slopes for sparse columns."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from veilfit.arrays import Floats, Integers
from veilfit.learners.additive.curves import Curves, dense_columns
from veilfit.learners.logits import logit_count, probabilities
from veilfit.storage.state import State, Stored

_BLOCK_ROWS = 2_048


def unit_rows(X: Any) -> sparse.csr_array:
    """Damp large values by a logarithm, and scale each row to a length of 1. A missing value counts as 0.

    >>> unit_rows(np.array([[3.0, 0.0], [-7.0, 7.0], [np.nan, 0.0]])).toarray().round(2)
    array([[ 1.  ,  0.  ],
           [-0.71,  0.71],
           [ 0.  ,  0.  ]])
    """
    rows = sparse.csr_array(X, dtype=np.float64, copy=True)
    values = np.nan_to_num(rows.data)
    rows.data = np.sign(values) * np.log1p(np.abs(values))
    lengths = np.sqrt(rows.power(2) @ np.ones(rows.shape[1]))
    rows.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(rows.indptr))
    return rows


@dataclass(frozen=True, eq=False)
class FourierModel:
    """A row's logits are the intercepts and three sums, any of which may be empty.

    - Each of the `curved` columns has an effect, read off its curve.
    - Each of those also adds to some angles, in the same way. Their cosines and sines are random Fourier
      features of a Gaussian kernel, which catch interactions.
    - The `sloped` columns are scaled together by `unit_rows`, and each has a slope.
    """

    kind: ClassVar[str] = "private"
    probabilistic: ClassVar[bool] = True
    embeds_rows: ClassVar[bool] = False

    intercepts: Floats
    curved: Integers
    curves: Curves
    effects: Floats
    """Of shape (n_slots, n_logits)."""
    angles: Floats
    """Of shape (n_slots, n_angles)."""
    amplitudes: Floats
    """Of shape (2 * n_angles, n_logits): the cosines' and then the sines'."""
    sloped: Integers
    slopes: Floats

    def scores(self, X: Any) -> Floats:
        return probabilities(self.logits(X))

    def logits(self, X: Any) -> Floats:
        """Score rows in the form of `Features.values`."""
        logits = np.tile(self.intercepts, (X.shape[0], 1))
        if len(self.sloped):
            logits += unit_rows(X[:, self.sloped]) @ self.slopes
        for start in range(0, len(logits) if len(self.curved) else 0, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            slots = self.curves.weights(dense_columns(X[rows], self.curved))
            angles = slots @ self.angles
            logits[rows] += (
                slots @ self.effects + np.hstack([np.cos(angles), np.sin(angles)]) @ self.amplitudes
            )
        return logits

    def to_state(self) -> State:
        return {
            name: value for name, value in vars(self).items() if name != "curves"
        } | self.curves.to_state()

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> Self:
        curved, sloped = (
            stored.integers(name, (None,), high=n_features - 1) for name in ("curved", "sloped")
        )
        curves, n_logits = Curves.from_state(stored, len(curved)), logit_count(n_classes)
        angles = stored.floats("angles", (int(curves.slot_starts[-1]), None))
        model = cls(
            stored.floats("intercepts", (n_logits,)),
            curved,
            curves,
            stored.floats("effects", (len(angles), n_logits)),
            angles,
            stored.floats("amplitudes", (2 * angles.shape[1], n_logits)),
            sloped,
            stored.floats("slopes", (len(sloped), n_logits)),
        )
        parts = model.intercepts, model.effects, model.angles, model.amplitudes, model.slopes
        stored.require(all((np.abs(part) < 1e100).all() for part in parts), "its logits are too large")
        return model
