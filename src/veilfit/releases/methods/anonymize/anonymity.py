"""Measuring k-anonymity and l-diversity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Anonymity:
    """How well a table hides each row among those with the same quasi-identifiers (its class).

    Attributes
    ----------
    k : int
        The rows in the smallest class.
    l : int or None
        The fewest distinct sensitive values in a class.
    classes : int
        The number of classes.
    largest_share : float or None
        The largest share that one sensitive value has in a class.
    """

    k: int
    l: int | None  # noqa: E741 - the field's own name for it
    classes: int
    largest_share: float | None

    def to_dict(self) -> dict[str, int | None]:
        return {"k": self.k, "l": self.l, "classes": self.classes}

    def __str__(self) -> str:
        text = f"k = {self.k:,}: the fewest rows in a class, over {self.classes:,} of them."
        if self.l is None:
            return text
        return (
            f"{text}\nl = {self.l:,}: the fewest different sensitive values in a class. "
            f"One value has at most {self.largest_share:.1%} of a class."
        )


def measure(table: pd.DataFrame, quasi: Sequence[str], sensitive: str | None) -> Anonymity:
    """Count the classes of a table. A missing value counts as a value of its own."""
    classes = np.zeros(len(table), dtype=np.int64)
    for name in quasi:
        classes = _refined(classes, table[name])
    sizes = np.bincount(classes)
    if sensitive is None:
        return Anonymity(int(sizes.min()), None, len(sizes), None)
    _, first, counts = np.unique(_refined(classes, table[sensitive]), return_index=True, return_counts=True)
    owner = classes[first]
    return Anonymity(
        int(sizes.min()), int(np.bincount(owner).min()), len(sizes), float((counts / sizes[owner]).max())
    )


def _refined(classes: np.ndarray, values: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return pd.factorize(classes * (len(distinct) + 1) + codes + 1)[0]
