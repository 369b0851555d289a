"""Each column's effect on any model, found by asking the model for scores.

Invented people are drawn from the columns' marginals. Each is scored with one column set to each of its typical
values in turn. The mean change in the log odds is that column's effect (its partial dependence), and the mean
absolute change is its importance. For an additive model, both are exact however the real columns are correlated.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from veilfit import progress
from veilfit.arrays import Floats
from veilfit.models.profile import Marginal
from veilfit.tables import limits
from veilfit.tables.features.encoding import sparse_matrix

_MOST_VALUES = 40
"""Of a column with more categories, only the commonest are tried."""
_MOST_PEOPLE, _FEWEST_PEOPLE = 200, 2
_ROWS, _CELLS = 60_000, 40_000_000
"""About how much to score in all. It settles how many people there are."""
_MOST_CELLS, _BLOCK_CELLS = 5_000_000_000, 4_000_000
_SMALLEST_SCORE = 1e-3
"""Stands for a score of exactly 0, such as a pure leaf gives."""


@dataclass(frozen=True, eq=False)
class ColumnEffect:
    marginal: Marginal
    """The values that were tried."""
    log_odds: Floats
    """Of shape (n_values, n_classes): each class against the rest, less its mean over the values."""
    spread: Floats
    """For each class, the mean absolute change in one person's log odds."""


def column_effects(
    score: Callable[[Any], Floats], marginals: Sequence[Marginal], n_classes: int, *, is_sparse: bool
) -> dict[int, ColumnEffect]:
    """Return the effect of each column that varies, by its place. `score` takes rows as `Features.values` has them."""
    tried = {place: _commonest(each) for place, each in enumerate(marginals) if len(each.values) > 1}
    n_values = sum(len(each.values) for each in tried.values())
    width = (
        1 + sum(1 - each.shares[each.values == 0].sum() if is_sparse else 1 for each in marginals) + n_classes
    )
    limits.check(
        int(_FEWEST_PEOPLE * n_values * width), _MOST_CELLS, "Explaining this model", "cells to score"
    )
    affordable = min(_ROWS, _CELLS / width) // max(n_values, 1)
    people = _invented(marginals, int(np.clip(affordable, _FEWEST_PEOPLE, _MOST_PEOPLE)), is_sparse)
    effects = {}
    for block in progress.track(_blocks(tried, _BLOCK_CELLS / width / people.shape[0]), "Explaining"):
        logits = _log_odds(score(_varied(people, block))).reshape(-1, people.shape[0], n_classes)
        ends = np.cumsum([len(each.values) for each in block.values()])
        for (place, marginal), part in zip(block.items(), np.split(logits, ends[:-1]), strict=True):
            part = part - part[0]  # An unused column then has exactly no effect.
            changes = part - np.tensordot(marginal.shares, part, 1)
            spread = marginal.shares @ np.abs(changes).mean(axis=1)
            effects[place] = ColumnEffect(marginal, changes.mean(axis=1), spread)
    return effects


def _commonest(marginal: Marginal) -> Marginal:
    kept = np.argsort(-marginal.shares, kind="stable")[:_MOST_VALUES]
    return Marginal.of(marginal.values[kept], marginal.shares[kept])


def _invented(marginals: Sequence[Marginal], n_people: int, is_sparse: bool) -> Any:
    """Draw a Latin hypercube, so that few people have each column's values in their right shares."""
    rng, people = np.random.default_rng(0), np.empty((n_people, len(marginals)))
    for place, marginal in enumerate(marginals):
        if len(marginal.values) == 1:
            people[:, place] = marginal.values[0]
        else:
            levels = (rng.permutation(n_people) + rng.random()) / n_people
            people[:, place] = marginal.values[np.cumsum(marginal.shares)[:-1].searchsorted(levels)]
    return sparse.csr_array(people) if is_sparse else people


def _blocks(tried: dict[int, Marginal], most_values: float) -> Iterator[dict[int, Marginal]]:
    block, size = {}, 0
    for place, marginal in tried.items():
        block[place], size = marginal, size + len(marginal.values)
        if size >= most_values:
            yield block
            block, size = {}, 0
    if block:
        yield block


def _varied(people: Any, block: dict[int, Marginal]) -> Any:
    """Return a copy of the people for each value of each column, with that value set."""
    n_people = people.shape[0]
    values = np.repeat(np.concatenate([each.values for each in block.values()]), n_people)
    columns = np.repeat(list(block), [n_people * len(each.values) for each in block.values()])
    rows = np.arange(len(values))
    copies = people[rows % n_people]
    if not sparse.issparse(people):
        copies[rows, columns] = values
        return copies
    cells = copies.tocoo()
    kept = cells.col != columns[cells.row]
    return sparse_matrix(
        np.append(cells.row[kept], rows),
        np.append(cells.col[kept], columns),
        np.append(cells.data[kept], values),
        copies.shape,
    )


def _log_odds(scores: Floats) -> Floats:
    scores = np.where(scores > 0, scores, _SMALLEST_SCORE * scores.max(axis=1, keepdims=True))
    scores = np.maximum(scores, np.finfo(float).tiny)
    # Summed afresh for each class, since the total less a score near 1 has no digits left.
    return np.log(scores) - np.log(scores @ (1 - np.eye(scores.shape[1])))
