"""The part of a fitted classifier that a model file holds."""

from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from veilfit.storage.state import State, Stored


class Predictor(Protocol):
    """Arrays that score rows, with no object of another library among them.

    A fitted estimator keeps one as ``predictor_`` and predicts through it, so a model that was saved
    and one that was not run the same code.
    """

    embeds_rows: ClassVar[bool]
    """Whether the state holds training rows, as a kernel model's does."""

    @property
    def kind(self) -> str:
        """The classifier's name, which model files store. It never changes."""

    @property
    def probabilistic(self) -> bool:
        """Whether the scores are probabilities."""

    def scores(self, X: Any) -> NDArray[np.float64]:
        """Return one column per class. The first largest score in a row is its prediction."""

    def to_state(self) -> State: ...

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> Self:
        """Rebuild from a file, refusing any state on which `scores` could crash or hang."""
