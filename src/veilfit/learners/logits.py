"""The stored form of every additive or boosted model, whatever was known about its labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from veilfit.arrays import Floats
from veilfit.learners.additive.cells import CellEffects
from veilfit.learners.additive.curves import Curves
from veilfit.learners.trees.forest import Forest
from veilfit.storage.state import State, Stored

_BLOCK_VALUES = 2**16
_LARGEST_GAP = 60.0
"""Between two logits of a row. It keeps every probability above zero."""


def logit_count(n_classes: int) -> int:
    """Two classes have one logit, the log-odds of the second. More have one each."""
    return 1 if n_classes == 2 else n_classes


def logits_of(shares: Floats) -> Floats:
    """Return the logits of one row's probabilities."""
    logs = np.log(shares)
    return np.diff(logs) if len(shares) == 2 else logs - logs.mean()


def probabilities(logits: Floats) -> Floats:
    """Return a column for each class.

    >>> probabilities(np.array([[0.0]]))
    array([[0.5, 0.5]])
    """
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    # NumPy reduces a short last axis slowly, so few classes go first.
    odds = np.array(logits.T, order="C" if logits.shape[1] < 16 else "F")
    odds -= odds.max(axis=0)
    np.exp(np.maximum(odds, -_LARGEST_GAP, out=odds), out=odds)
    odds /= odds.sum(axis=0)
    return np.ascontiguousarray(odds.T)


@dataclass(frozen=True, eq=False)
class LogitModel:
    """A row's logits are the intercepts, plus an effect for each column, plus its cells', plus its leaves'."""

    probabilistic: ClassVar[bool] = True
    embeds_rows: ClassVar[bool] = False

    kind: str
    """The classifier that fitted it."""
    curves: Curves
    effects: Floats
    """Of shape (n_slots, n_logits)."""
    intercepts: Floats
    forest: Forest | None = None
    cells: tuple[CellEffects, ...] = ()

    @classmethod
    def flat(cls, kind: str, n_features: int, intercepts: Floats, forest: Forest | None = None) -> Self:
        """Return a model in which no column has an effect of its own."""
        curves = Curves(np.zeros(n_features), np.arange(n_features + 1))
        return cls(kind, curves, np.zeros((2 * n_features, len(intercepts))), intercepts, forest)

    def scores(self, X: Any) -> Floats:
        return probabilities(self.logits(X))

    def logits(self, X: Any) -> Floats:
        """Score rows in the form of `Features.values`."""
        logits = np.tile(self.intercepts, (X.shape[0], 1))
        width = X.shape[1] * logits.shape[1] if isinstance(X, np.ndarray) else 1
        step = max(_BLOCK_VALUES // width, 256)
        for start in range(0, len(logits) if self._has_effects else 0, step):
            logits[start : start + step] += self.curves.add_up(X[start : start + step], self.effects)
        for effects in self.cells:
            logits += effects.logits(X)
        return logits if self.forest is None else logits + self.forest.raw_scores(X)

    @cached_property
    def _has_effects(self) -> bool:
        return bool(self.effects.any())

    def rescaled(self, factor: float, shift: Floats | float = 0.0) -> Self:
        """Return the model whose logits are these, times `factor`, plus `shift`."""
        return replace(
            self,
            effects=factor * self.effects,
            intercepts=factor * self.intercepts + shift,
            forest=self.forest and replace(self.forest, leaf_values=factor * self.forest.leaf_values),
            cells=tuple(replace(effects, values=factor * effects.values) for effects in self.cells),
        )

    def to_state(self) -> State:
        return {
            "kind": self.kind,
            **self.curves.to_state(),
            "effects": self.effects,
            "intercepts": self.intercepts,
            "forest": self.forest and self.forest.to_state(),
            "cells": [effects.to_state() for effects in self.cells],
        }

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> Self:
        if not stored.has("kind"):
            stored = Stored(_from_format_2(stored, n_features, n_classes), stored.origin)
        curves, n_logits = Curves.from_state(stored, n_features), logit_count(n_classes)
        model = cls(
            stored.text("kind"),
            curves,
            stored.floats("effects", (int(curves.slot_starts[-1]), n_logits)),
            stored.floats("intercepts", (n_logits,)),
            Forest.from_state(stored.child("forest"), n_features, n_logits) if stored.has("forest") else None,
            tuple(CellEffects.from_state(each, n_features, n_logits) for each in stored.children("cells")),
        )
        parts = (model.effects, model.intercepts, *(effects.values for effects in model.cells))
        stored.require(all((np.abs(part) < 1e100).all() for part in parts), "its logits are too large")
        return model


def _from_format_2(stored: Stored, n_features: int, n_classes: int) -> State:
    """Up to format 2, `linear`, `boost` and `proportion` each had a state of their own."""
    n_logits = logit_count(n_classes)
    if stored.has("basis"):
        forests = [Forest.from_state(each, n_features, n_logits) for each in stored.children("forests")]
        return _terms_as_curves(stored, n_features, n_logits) | {
            "kind": "proportion",
            "intercepts": stored.values.get("intercept"),
            "forest": Forest.joined(forests).to_state() if forests else None,
            "cells": stored.values.get("effects") or [],
        }
    state = LogitModel.flat("linear", n_features, np.zeros(n_logits)).to_state()
    if stored.has("forest"):
        start = _from_format_2(stored.child("start"), n_features, n_classes) if stored.has("start") else state
        return start | {"kind": "boost", "forest": stored.values["forest"]}
    state |= stored.values
    if n_classes == 2:
        state["effects"] = np.diff(stored.floats("effects", (None, 2)))
        state["intercepts"] = np.diff(stored.floats("intercepts", (2,)))
    return state


def _terms_as_curves(stored: Stored, n_features: int, n_logits: int) -> State:
    """Read terms for some columns, followed by one coefficient for each rare column of a sparse matrix."""
    basis, values = stored.child("basis"), stored.floats("cell_values", (None, n_logits))
    knots, effects = [np.zeros(1)] * n_features, [np.zeros((2, n_logits))] * n_features
    for term in basis.children("terms"):
        column, listed = term.integer("column", high=n_features - 1), term.floats("knots", (None,))
        stored.require(len(values) > len(listed), "its terms do not fit their effects")
        knots[column], (effects[column], values) = listed, np.split(values, [len(listed) + 1])
        if term.flag("categorical"):  # A code that is not listed counts as missing.
            knots[column] = codes = np.unique([listed - 1, listed, listed + 1])
            slots = np.where(np.isin(codes, listed), listed.searchsorted(codes), -1)
            effects[column] = effects[column][np.append(slots, -1)]
    rare = basis.integers("rare_columns", (len(values),), high=n_features - 1)
    for column, scale, slopes in zip(rare, basis.floats("rare_scales", rare.shape), values, strict=True):
        knots[column], effects[column] = scale * np.array([-1, 0, 1]), np.outer([-1, 0, 1, 0], slopes)
    return Curves.of(knots).to_state() | {"effects": np.vstack(effects)}
