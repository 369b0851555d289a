"""From a row's scores to its predicted class."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, listing, suggestion, warn
from veilfit.tables.spelling import category_positions, spell

_ROWS_FOR_EACH_CLASS = 20
"""In fewer rows, a class that is never predicted may simply be absent."""


@dataclass(frozen=True)
class Decision:
    """Predict the class at `positive` from a probability of `threshold` up, and otherwise the best of the rest.

    With no `positive`, predict the best of all.

    >>> Decision(positive=1, threshold=0.2).codes(np.array([[0.8, 0.2], [0.9, 0.1]]))
    array([1, 0])
    """

    positive: int | None = None
    threshold: float = 0.0

    @classmethod
    def of(cls, classes: Sequence[str], positive: Any, threshold: Any) -> Self:
        """Check the two options as a user gave them."""
        if positive is None and threshold is None:
            return cls()
        if positive is None or threshold is None:
            raise InputError("--positive and --threshold go together. Give both, or neither.")
        if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise InputError(
                f"--threshold must be a probability from 0 to 1, such as 0.1, not {threshold!r}."
            )
        return cls(find_class(classes, positive), float(threshold))

    def codes(self, scores: NDArray[np.float64]) -> NDArray[np.int64]:
        if self.positive is None:
            return scores.argmax(axis=1)
        rest = np.where(np.arange(scores.shape[1]) == self.positive, -np.inf, scores).argmax(axis=1)
        return np.where(scores[:, self.positive] >= self.threshold, self.positive, rest)


def find_class(classes: Sequence[str], positive: Any, holder: str = "The model") -> int:
    """Return the place of the class that --positive names."""
    name = spell(positive.item() if isinstance(positive, np.generic) else positive)
    (code,) = category_positions([name], classes)
    if code < 0:
        raise InputError(f'{holder} has no class "{name}" (--positive). {suggestion(name, classes)}')
    return code


def warn_of_unpredicted(
    classes: Sequence[str], predicted: NDArray[np.int64], probabilistic: bool, support: Any = None
) -> None:
    """Name the classes that no row was given. `support` counts their true rows, where those are known."""
    n_rows = int(predicted.sum())
    expected = n_rows >= _ROWS_FOR_EACH_CLASS * len(classes) if support is None else support > 0
    never = [classes[code] for code in np.flatnonzero((predicted == 0) & expected).tolist()]
    if never:
        remedy = (
            "A rare class is seldom the most likely one: use its probability, or set --positive and --threshold."
            if probabilistic
            else "For a rare class, train a classifier that gives probabilities."
        )
        warn(f"The model never predicts {listing(never)} in these {counted(n_rows, 'row')}. {remedy}")
