"""A plain logistic model as it is stored."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from veilfit.learners.logistic.terms import Term, design_matrix, read_terms, terms_state
from veilfit.learners.logits import probabilities
from veilfit.storage.state import State, Stored

_BLOCK_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class LogisticPredictor:
    """Each class's log odds against the first class are a sum of terms, in the columns' units."""

    kind: ClassVar[str] = "logistic"
    probabilistic: ClassVar[bool] = True
    embeds_rows: ClassVar[bool] = False

    terms: tuple[Term, ...]
    coefficients: NDArray[np.float64]
    """Of shape (n_classes - 1, 1 + n_terms). Each row starts with its intercept."""
    covariance: NDArray[np.float64] | None
    """That of ``coefficients.ravel()``, from every source of error. None if no honest one can be given."""
    caveat: str = ""
    """What the intervals allow for, or why there are none, in whole sentences."""

    def withheld(self, reason: str) -> Self:
        """Return the same model with no intervals."""
        return replace(self, covariance=None, caveat=reason)

    def scores(self, X: Any) -> NDArray[np.float64]:
        step = _BLOCK_CELLS // (1 + len(self.terms))
        logits = np.zeros((X.shape[0], 1 + len(self.coefficients)))
        for start in range(0, X.shape[0], step):
            rows = slice(start, start + step)
            logits[rows, 1:] = design_matrix(self.terms, X[rows]) @ self.coefficients.T
        return probabilities(logits)

    def contrast(self, positive: int, against: int) -> tuple[NDArray[np.float64], NDArray[np.float64] | None]:
        """Return each term's effect on the log odds of one class against another, and its standard error."""
        signs = np.zeros(1 + len(self.coefficients))
        signs[positive], signs[against] = 1, -1
        effects = (signs[1:] @ self.coefficients)[1:]
        if self.covariance is None:
            return effects, None
        blocks = self.covariance.reshape(*self.coefficients.shape, *self.coefficients.shape)
        variances = np.einsum("a,atbt,b->t", signs[1:], blocks, signs[1:])
        return effects, np.sqrt(np.maximum(variances[1:], 0))

    def to_state(self) -> State:
        return {
            **terms_state(self.terms),
            "coefficients": self.coefficients,
            "covariance": self.covariance,
            "caveat": self.caveat,
        }

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> Self:
        terms = read_terms(stored, n_features)
        coefficients = stored.floats("coefficients", (n_classes - 1, 1 + len(terms)))
        stored.require(np.abs(coefficients).max() < 1e100, "its coefficients are too large")
        covariance = None
        if stored.has("covariance"):
            covariance = stored.floats("covariance", (coefficients.size, coefficients.size))
            stored.require((covariance.diagonal() >= 0).all(), "a variance is negative")
        return cls(terms, coefficients, covariance, stored.text("caveat"))
